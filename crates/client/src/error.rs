//! Why a call failed, in words that say what to check.

use std::io;
use std::time::Duration;

use odraz_sasl::client::LoginError;
use odraz_settings::Address;
use odraz_settings::security::sasl::Mechanism;
use odraz_tls::Failure;
use odraz_wire::DecodeError;

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error("cannot connect to {address}: {}", connect_advice(.cause))]
    Connect { address: Address, cause: io::Error },
    #[error(
        "{address} accepted the connection but did not answer as a plaintext Kafka listener does; check that \
         the port is Kafka's and that it does not expect TLS"
    )]
    NotKafka { address: Address },
    #[error(
        "{address} answered in TLS; set security.protocol to SSL or SASL_SSL, or name a plaintext listener"
    )]
    SpeaksTls { address: Address },
    #[error("{address} speaks plaintext, not TLS; name a port with TLS, or set security.protocol={protocol}")]
    SpeaksPlaintext { address: Address, protocol: &'static str },
    #[error("TLS with {address} failed: {failure}")]
    Tls { address: Address, failure: Failure },
    #[error(
        "{address} closed the connection during the TLS handshake; check that the port is Kafka's and speaks TLS"
    )]
    ClosedDuringTls { address: Address },
    #[error(
        "{address} closed the connection right after the TLS handshake; check that the port is Kafka's, and \
         whether it wants a client certificate that it trusts (ssl.keystore.location)"
    )]
    ClosedAfterTls { address: Address },
    #[error("{address} speaks TLS but did not answer as Kafka does; check that the port is Kafka's")]
    NotKafkaInTls { address: Address },
    #[error(
        "{address} expects a SASL login; set security.protocol={protocol}, sasl.jaas.config and sasl.mechanism \
         (it offers {offered})"
    )]
    ExpectsLogin { address: Address, protocol: &'static str, offered: String },
    #[error("{address} takes no SASL login; name a port with SASL, or set security.protocol={protocol}")]
    ExpectsNoLogin { address: Address, protocol: &'static str },
    #[error("{address} does not offer {mechanism}; set sasl.mechanism to one that it offers: {offered}")]
    LacksMechanism { address: Address, mechanism: Mechanism, offered: String },
    #[error("{address} refused the {mechanism} login ({reason}); check {check}")]
    LoginRefused { address: Address, mechanism: Mechanism, reason: String, check: &'static str },
    #[error("cannot log in to {address} with {mechanism}: {cause}")]
    Login { address: Address, mechanism: Mechanism, cause: LoginError },
    /// A store or a login cannot be used, or may not be.
    #[error("{0}")]
    Setup(String),
    #[error("lost the connection to {address}: {cause}")]
    Lost { address: Address, cause: io::Error },
    #[error("{address} did not answer within {} s; check the broker and the network to it", .waited.as_secs())]
    Timeout { address: Address, waited: Duration },
    #[error("{address} sent a {api} reply that cannot be read: {cause}")]
    Malformed { address: Address, api: &'static str, cause: DecodeError },
    #[error("{address} does not offer a usable version of {api}")]
    Unsupported { address: Address, api: &'static str },
    #[error("{address} belongs to cluster {found}, not to {expected}")]
    WrongCluster { address: Address, expected: String, found: String },
    #[error("the cluster does not list broker {0} now")]
    UnknownBroker(i32),
    #[error("broker {id} advertises an address that fails from here (see its advertised.listeners): {cause}")]
    Advertised { id: i32, cause: Box<ClientError> },
    #[error("no address to connect to; set bootstrap.servers")]
    NoAddress,
}

impl ClientError {
    /// Whether it is about TLS or the login, and will come again until someone changes something.
    pub fn is_lasting(&self) -> bool {
        match self {
            Self::Login { cause, .. } => !matches!(cause, LoginError::Unavailable(_)),
            Self::Advertised { cause, .. } => cause.is_lasting(),
            Self::SpeaksTls { .. }
            | Self::SpeaksPlaintext { .. }
            | Self::Tls { .. }
            | Self::ExpectsLogin { .. }
            | Self::ExpectsNoLogin { .. }
            | Self::LacksMechanism { .. }
            | Self::LoginRefused { .. }
            | Self::Setup(_) => true,
            _ => false,
        }
    }
}

fn connect_advice(cause: &io::Error) -> String {
    match cause.kind() {
        io::ErrorKind::ConnectionRefused => {
            "connection refused; check the host and port, and that the broker is running".to_owned()
        }
        io::ErrorKind::NotFound => "the host name does not resolve; check its spelling".to_owned(),
        io::ErrorKind::TimedOut => "no answer; check the address and any firewall in between".to_owned(),
        _ => cause.to_string(),
    }
}
