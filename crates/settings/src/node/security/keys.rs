//! The keys that secure a node's listeners. Those of the stores are `security::tls::TLS_KEYS`.

use crate::KeyDef;
use crate::Kind::{Boolean, Class, Int, List, Long, Password, String as Text};
use crate::Validator::{Any, AtLeast, Between, OneOf};
use crate::key::{key, optional};

const A_YEAR_MS: i64 = 365 * 86_400_000;

/// Each may also stand behind `listener.name.NAME.`, and then behind a mechanism.
#[rustfmt::skip]
pub(in crate::node) static LISTENER_KEYS: &[KeyDef] = &[
    key("ssl.client.auth", Text, "none", OneOf(&["none", "requested", "required"]), "Whether clients show a certificate. For a SASL_SSL listener it counts only behind `listener.name.NAME.`."),
    key("ssl.principal.mapping.rules", Text, "DEFAULT", Any, "How a certificate's subject becomes a user, as in `RULE:^CN=([^,]*).*$/$1/L,DEFAULT`."),
    optional("sasl.enabled.mechanisms", List, Any, "Any of PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 and OAUTHBEARER."),
    optional("sasl.jaas.config", Password, Any, "Only behind `listener.name.NAME.MECHANISM.`: the users of PLAIN as `user_NAME=\"PASSWORD\"`, and the node's own login."),
    optional("sasl.server.callback.handler.class", Class, Any, "One of Kafka's own classes. Others are refused."),
    key("sasl.server.max.receive.size", Int, "524288", AtLeast(1), "The largest request before a login."),
    key("connections.max.reauth.ms", Long, "0", AtLeast(0), "How long a login lasts before the client must repeat it; 0 for no limit. One with a token ends with the token."),
    key("connection.failed.authentication.delay.ms", Int, "100", AtLeast(0), "How long a failed login waits for its answer."),
    optional("sasl.oauthbearer.jwks.endpoint.url", Text, Any, "The keys that sign tokens, as `https://HOST/PATH` or `file:PATH`."),
    key("sasl.oauthbearer.jwks.endpoint.refresh.ms", Long, "3600000", Between(1, A_YEAR_MS), "How often to read those keys again. A token with an unknown key ID hastens it."),
    key("sasl.oauthbearer.jwks.endpoint.retry.backoff.ms", Long, "100", Between(0, A_YEAR_MS), "The pause after a failure to read them. It doubles with each failure."),
    key("sasl.oauthbearer.jwks.endpoint.retry.backoff.max.ms", Long, "10000", Between(0, A_YEAR_MS), "The longest such pause, and the shortest between two hastened reads."),
    optional("sasl.oauthbearer.expected.issuer", Text, Any, "The `iss` that a token must have."),
    optional("sasl.oauthbearer.expected.audience", List, Any, "A token's `aud` must have one of these."),
    key("sasl.oauthbearer.allow.unverified.issuer", Boolean, "false", Any, "Whether the expected issuer may be left out."),
    key("sasl.oauthbearer.allow.unverified.audience", Boolean, "false", Any, "Whether the expected audience may be left out."),
    key("sasl.oauthbearer.sub.claim.name", Text, "sub", Any, "The claim that names the user."),
    key("sasl.oauthbearer.clock.skew.seconds", Int, "30", AtLeast(0), "How far the token server's clock may differ."),
];

#[rustfmt::skip]
pub(in crate::node) static NODE_WIDE_KEYS: &[KeyDef] = &[
    optional("sasl.mechanism.inter.broker.protocol", Text, Any, "How nodes log in on the brokers' listener, if it has SASL."),
    optional("sasl.mechanism.controller.protocol", Text, Any, "How nodes log in on the controller listener, if it has SASL."),
    key("connection.authentication.timeout.ms", Int, "30000", AtLeast(1), "How long a new connection has for its TLS handshake and its login. Kafka has no such key."),
    optional("sasl.scram.first.user", Text, Any, "A SCRAM user that the node adds as it starts, if the cluster has none. Kafka has no such key."),
    optional("sasl.scram.first.password", Password, Any, "That user's password."),
];
