//! Real handshakes in memory, with keys and certificates as `openssl` and `keytool` make them.

mod certificates;
mod stores;

use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use odraz_settings::security::tls::{ClientAuth, TlsSettings};
use odraz_testkit::pki::{Authority, text};
use odraz_testkit::{run, temp_dir};
use odraz_tls::rustls::{ClientConnection, Connection, ProtocolVersion, ServerConnection};
use odraz_tls::{Failure, client_config, server_config, server_name, subject};

type Pairs<'a> = &'a [(&'a str, &'a str)];

fn settings(pairs: Pairs) -> TlsSettings {
    TlsSettings::parse(&pairs.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect())
        .unwrap()
}

/// The server's end, after a handshake in which neither end objected.
fn shake(client: Pairs, host: &str, server: Pairs, auth: ClientAuth) -> Result<Connection, Failure> {
    let client = ClientConnection::new(client_config(&settings(client)).unwrap(), server_name(host).unwrap());
    let server = ServerConnection::new(server_config(&settings(server), auth).unwrap());
    let mut ends: [Connection; 2] = [client.unwrap().into(), server.unwrap().into()];
    while ends.iter().any(|end| end.wants_write()) {
        for (from, to) in [(0, 1), (1, 0)] {
            let mut bytes = Vec::new();
            ends[from].write_tls(&mut bytes).unwrap();
            let mut rest = &bytes[..];
            while !rest.is_empty() {
                ends[to].read_tls(&mut rest).unwrap();
                ends[to]
                    .process_new_packets()
                    .map_err(|error| Failure::of(&io::Error::other(error)).unwrap())?;
            }
        }
    }
    let [_, server] = ends;
    assert!(!server.is_handshaking());
    Ok(server)
}

/// A folder in which to run commands.
struct Workshop(tempfile::TempDir);

impl Workshop {
    fn new() -> Self {
        Self(temp_dir("tls"))
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn openssl(&self, line: &str) {
        run(Command::new("openssl").args(line.split(' ')).current_dir(&self.0)).success();
    }

    fn join(&self, name: &str, parts: &[&str]) -> PathBuf {
        let content: Vec<_> = parts.iter().flat_map(|part| std::fs::read(self.path(part)).unwrap()).collect();
        std::fs::write(self.path(name), content).unwrap();
        self.path(name)
    }
}

fn keys(path: &Path) -> (&'static str, &str) {
    ("ssl.keystore.location", text(path))
}

fn trusting(path: &Path) -> (&'static str, &str) {
    ("ssl.truststore.location", text(path))
}

#[test]
fn versions_and_suites_are_honoured_or_refused() {
    let authority = Authority::new("Root");
    let own = authority.server();
    let agreed = |client: (&str, &str), server: (&str, &str)| {
        let (client, server) =
            ([trusting(&authority.certificate_file), client], [keys(&own.pem_file), server]);
        let end = shake(&client, "localhost", &server, ClientAuth::None)?;
        Ok((
            end.protocol_version().unwrap(),
            end.negotiated_cipher_suite().unwrap().suite().as_str().unwrap(),
        ))
    };
    let (usual, only_1_3) = (("ssl.provider", ""), ("ssl.enabled.protocols", "tlsv1.3"));
    let suite = "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256";
    let suites = format!("TLS_RSA_WITH_AES_128_CBC_SHA, {suite}");
    assert_eq!(agreed(usual, usual), Ok((ProtocolVersion::TLSv1_3, "TLS13_AES_256_GCM_SHA384")));
    assert_eq!(agreed(usual, ("ssl.cipher.suites", &suites)), Ok((ProtocolVersion::TLSv1_2, suite)));
    assert_eq!(
        agreed(("ssl.cipher.suites", "TLS_AES_128_GCM_SHA256"), usual).unwrap().1,
        "TLS13_AES_128_GCM_SHA256"
    );
    assert_eq!(
        agreed(("ssl.enabled.protocols", "TLSv1.2,TLSv1.1,TLSv1"), usual).unwrap().0,
        ProtocolVersion::TLSv1_2
    );
    assert_eq!(agreed(("ssl.protocol", "TLSv1.2"), only_1_3), Err(Failure::NothingInCommon));
    let error = client_config(&settings(&[only_1_3, ("ssl.cipher.suites", suite)])).unwrap_err().to_string();
    assert!(error.contains("add one of TLS_AES_256_GCM_SHA384"), "{error}");
}

#[test]
fn a_listener_asks_for_certificates_as_told() {
    let authority = Authority::new("Root");
    let (own, known, stranger) =
        (authority.server(), authority.client("app"), Authority::new("Other").client("app"));
    let trust = trusting(&authority.certificate_file);
    let principal = |client: Pairs, auth| {
        let end = shake(&[&[trust], client].concat(), "127.0.0.1", &[trust, keys(&own.pem_file)], auth)?;
        Ok(end.peer_certificates().and_then(|chain| subject(&chain[0])))
    };
    assert_eq!(principal(&[keys(&known.pem_file)], ClientAuth::None), Ok(None));
    assert_eq!(principal(&[], ClientAuth::Requested), Ok(None));
    assert_eq!(principal(&[], ClientAuth::Required), Err(Failure::SentNoCertificate));
    for auth in [ClientAuth::Requested, ClientAuth::Required] {
        assert_eq!(principal(&[keys(&known.pem_file)], auth), Ok(Some("CN=app".into())));
        assert_eq!(principal(&[keys(&stranger.pem_file)], auth), Err(Failure::Untrusted));
        assert!(matches!(principal(&[keys(&authority.expired().pem_file)], auth), Err(Failure::Expired(_))));
        assert!(server_config(&settings(&[keys(&own.pem_file)]), auth).is_err());
    }
    assert_eq!(
        shake(&[], "localhost", &[keys(&own.pem_file)], ClientAuth::None).err(),
        Some(Failure::Untrusted)
    );
}
