//! How the copiers reach the source. It is always filled and checked in plaintext.

use odraz_testkit::KafkaCluster;
use odraz_testkit::pki::{Authority, text};

use crate::peers::{kafka_builder, start_kafka};
use crate::topic::LEADER_ID;

const LISTENER: &str = "SSL";
/// The first choice of Java and of rustls alike. It is fixed so that every peer does the same work.
const CIPHER_SUITE: &str = "TLS_AES_256_GCM_SHA384";

pub enum Transport {
    Plaintext,
    /// Plaintext, through a proxy that stands for a long line.
    Distant,
    Tls(Box<Authority>),
}

impl Transport {
    pub fn tls() -> Self {
        Self::Tls(Authority::new("Benchmark").into())
    }

    /// With TLS, its followers use that too.
    pub fn start_source(&self) -> KafkaCluster {
        let authority = match self {
            Self::Plaintext => return start_kafka(),
            Self::Distant => return kafka_builder().behind_proxies().start(),
            Self::Tls(authority) => authority,
        };
        kafka_builder()
            .listener(LISTENER, "SSL")
            .property("inter.broker.listener.name", LISTENER)
            .property("ssl.cipher.suites", CIPHER_SUITE)
            .property("ssl.keystore.type", "PEM")
            .property("ssl.keystore.location", text(&authority.server().pem_file))
            .property("ssl.truststore.type", "PEM")
            .property("ssl.truststore.location", text(&authority.certificate_file))
            .start()
    }

    /// The leader's address for filling and checking.
    pub fn direct(source: &KafkaCluster) -> String {
        source.direct_bootstrap().split(',').next().unwrap_or_default().to_owned()
    }

    /// The leader's address for copying.
    pub fn address(&self, source: &KafkaCluster) -> String {
        match self {
            Self::Plaintext | Self::Distant => source.broker_address(LEADER_ID),
            Self::Tls(_) => source.listener(LISTENER).split(',').next().unwrap_or_default().to_owned(),
        }
    }

    pub fn trust_store(&self) -> Option<&str> {
        let Self::Tls(authority) = self else { return None };
        Some(text(&authority.certificate_file))
    }

    pub fn client_properties(&self) -> Vec<(&'static str, &str)> {
        let of_store = |store| {
            [("security.protocol", "SSL"), ("ssl.truststore.type", "PEM"), ("ssl.truststore.location", store)]
        };
        self.trust_store().into_iter().flat_map(of_store).collect()
    }
}
