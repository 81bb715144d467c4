//! Why a call failed, in words that say what to check.

use std::io;
use std::time::Duration;

use odraz_settings::Address;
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
    #[error("{address} answered in TLS; use a plaintext listener of that cluster")]
    SpeaksTls { address: Address },
    #[error("{address} closed the connection right after the handshake; it probably expects a SASL login")]
    ExpectsLogin { address: Address },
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
