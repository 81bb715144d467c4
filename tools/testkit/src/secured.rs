//! A real Kafka broker with a listener for each security protocol.

use std::num::NonZeroU32;
use std::ops::{Deref, DerefMut};

use base64::prelude::{BASE64_STANDARD, Engine};
use odraz_wire::messages::alter_user_scram_credentials::{
    AlterUserScramCredentialsRequest, ScramCredentialUpsertion,
};
use odraz_wire::messages::{SaslAuthenticateRequest, SaslHandshakeRequest};
use odraz_wire::prelude::*;
use ring::pbkdf2::{PBKDF2_HMAC_SHA256, PBKDF2_HMAC_SHA512, derive};

use crate::pki::{Authority, Identity, STORE_PASSWORD, text};
use crate::{KafkaBuilder, KafkaCluster, RawConnection, Release};

/// The users of PLAIN, and their passwords.
pub const PLAIN_USERS: [(&str, &str); 2] = [("alice", "alice-plain-secret"), ("bob", "bob-plain-secret")];

const SCRAM_ROUNDS: NonZeroU32 = NonZeroU32::new(4096).unwrap();
const PLAIN_MODULE: &str = "org.apache.kafka.common.security.plain.PlainLoginModule";
const SCRAM_MODULE: &str = "org.apache.kafka.common.security.scram.ScramLoginModule";

/// A client's `sasl.jaas.config` for PLAIN or SCRAM.
pub fn jaas(mechanism: &str, user: &str, password: &str) -> String {
    let module = if mechanism == "PLAIN" { PLAIN_MODULE } else { SCRAM_MODULE };
    format!("{module} required username=\"{user}\" password=\"{password}\";")
}

pub struct SecuredKafkaBuilder {
    kafka: KafkaBuilder,
    release: Release,
    authority: Authority,
}

impl SecuredKafkaBuilder {
    /// Signs the brokers' certificate, and is the one that they trust.
    pub fn authority(&self) -> &Authority {
        &self.authority
    }

    /// One more listener. With SASL it offers PLAIN and both kinds of SCRAM, unless a property says otherwise.
    pub fn listener(mut self, name: &str, protocol: &str) -> Self {
        self.kafka = self.kafka.listener(name, protocol);
        if !protocol.starts_with("SASL") {
            return self;
        }
        let users: String =
            PLAIN_USERS.map(|(user, password)| format!(" user_{user}=\"{password}\"")).concat();
        self.on_listener(name, "plain.sasl.jaas.config", &format!("{PLAIN_MODULE} required{users};"))
            .on_listener(name, "scram-sha-256.sasl.jaas.config", &format!("{SCRAM_MODULE} required;"))
            .on_listener(name, "scram-sha-512.sasl.jaas.config", &format!("{SCRAM_MODULE} required;"))
    }

    /// Sets a key of `server.properties`.
    pub fn property(mut self, key: &str, value: &str) -> Self {
        self.kafka = self.kafka.property(key, value);
        self
    }

    /// See [`KafkaBuilder::jvm_flag`].
    pub fn jvm_flag(mut self, flag: &str) -> Self {
        self.kafka = self.kafka.jvm_flag(flag);
        self
    }

    /// Sets a key for one listener.
    pub fn on_listener(self, name: &str, key: &str, value: &str) -> Self {
        self.property(&format!("listener.name.{}.{key}", name.to_ascii_lowercase()), value)
    }

    /// Gives one listener another certificate.
    pub fn certificate(self, name: &str, identity: &Identity) -> Self {
        self.on_listener(name, "ssl.keystore.location", text(&identity.pkcs12()))
    }

    pub fn start(self) -> SecuredKafka {
        // Kafka reads PEM from 2.7 on, which saves a run of keytool.
        let builder = if self.release == Release::V2_1 {
            let store = self.authority.jks();
            self.property("ssl.truststore.location", text(&store))
                .property("ssl.truststore.password", STORE_PASSWORD)
        } else {
            let file = self.authority.certificate_file.clone();
            self.property("ssl.truststore.location", text(&file)).property("ssl.truststore.type", "PEM")
        };
        SecuredKafka { cluster: builder.kafka.start(), authority: builder.authority }
    }
}

/// Beside the plaintext listener of any [`KafkaCluster`], where the kit's clients are `User:ANONYMOUS`, it has
/// `SSL`, which requires a client certificate, `SASL_SSL` and `SASL_PLAINTEXT`. [`KafkaCluster::listener`]
/// gives their addresses.
pub struct SecuredKafka {
    cluster: KafkaCluster,
    pub authority: Authority,
}

impl Deref for SecuredKafka {
    type Target = KafkaCluster;

    fn deref(&self) -> &KafkaCluster {
        &self.cluster
    }
}

impl DerefMut for SecuredKafka {
    fn deref_mut(&mut self) -> &mut KafkaCluster {
        &mut self.cluster
    }
}

impl SecuredKafka {
    pub fn builder(release: Release) -> SecuredKafkaBuilder {
        let authority = Authority::new("Kafka's authority");
        let key_store = authority.server().pkcs12();
        SecuredKafkaBuilder { kafka: KafkaCluster::builder(release), release, authority }
            .property("ssl.keystore.type", "PKCS12")
            .property("ssl.keystore.location", text(&key_store))
            .property("ssl.keystore.password", STORE_PASSWORD)
            .property("sasl.enabled.mechanisms", "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512")
            .property("num.network.threads", "1")
            .listener("SSL", "SSL")
            .on_listener("SSL", "ssl.client.auth", "required")
            .listener("SASL_SSL", "SASL_SSL")
            .listener("SASL_PLAINTEXT", "SASL_PLAINTEXT")
    }

    /// The ID and the HMAC of a new token of the first of [`PLAIN_USERS`]. The broker needs a key for tokens.
    pub fn create_delegation_token(&self) -> (String, String) {
        let (user, password) = PLAIN_USERS[0];
        let mut connection = RawConnection::connect(&self.listener("SASL_PLAINTEXT"));
        connection.call(&SaslHandshakeRequest { mechanism: "PLAIN".into() }, 1);
        connection.call(&SaslAuthenticateRequest { auth_bytes: format!("\0{user}\0{password}").into() }, 0);
        let token = connection.call(&CreateTokenRequest { renewers: Vec::new(), max_lifetime_ms: -1 }, 1);
        assert_eq!(token.error_code, ErrorCode::NONE);
        (token.id, BASE64_STANDARD.encode(token.hmac))
    }

    /// Gives a user this password for both kinds of SCRAM. The broker takes it up a moment later.
    pub fn set_scram_user(&self, user: &str, password: &str) {
        if self.release() == Release::V2_1 {
            let config = format!("SCRAM-SHA-256=[password={password}],SCRAM-SHA-512=[password={password}]");
            let entity =
                ["--zookeeper", &self.zookeeper_address(), "--entity-type", "users", "--entity-name", user];
            let arguments = [&entity[..], &["--alter", "--add-config", &config]].concat();
            self.release().run_class("kafka.admin.ConfigCommand", &arguments).success();
            return;
        }
        let mut connection = RawConnection::connect(&self.direct_bootstrap());
        let kinds = [(1, PBKDF2_HMAC_SHA256, 32), (2, PBKDF2_HMAC_SHA512, 64)];
        for (mechanism, algorithm, length) in kinds {
            let (salt, mut salted) = (rand::random::<[u8; 16]>(), vec![0; length]);
            derive(algorithm, SCRAM_ROUNDS, &salt, password.as_bytes(), &mut salted);
            let upsertion = ScramCredentialUpsertion {
                name: user.into(),
                mechanism,
                iterations: SCRAM_ROUNDS.get() as i32,
                salt: salt.to_vec().into(),
                salted_password: salted.into(),
            };
            let request =
                AlterUserScramCredentialsRequest { upsertions: vec![upsertion], deletions: Vec::new() };
            let result = connection.call(&request, 0).results.remove(0);
            assert_eq!(result.error_code, ErrorCode::NONE, "{:?}", result.error_message);
        }
    }
}

wire_api! {
    CreateDelegationToken: CreateTokenRequest => CreateTokenResponse,
    key 38, versions 1..=1, flexible 2
}

wire_struct! {
    pub struct CreateTokenRequest {
        renewers: Vec<String>,
        max_lifetime_ms: i64,
    }
}

wire_struct! {
    pub struct CreateTokenResponse {
        error_code: ErrorCode,
        owner_type: String,
        owner_name: String,
        issued_ms: i64,
        expiry_ms: i64,
        latest_expiry_ms: i64,
        id: String,
        hmac: Bytes,
        throttle_time_ms: i32,
    }
}
