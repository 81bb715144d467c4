//! The table of a client's `sasl.*` keys.

use super::Mechanism;
use crate::KeyDef;
use crate::Kind::{Boolean, Class, Double, Int, List, Long, Password, Short, String as Text};
use crate::Validator::{Any, AtLeast, Between, OneOf};
use crate::key::{key, optional};

#[rustfmt::skip]
pub const SASL_CLIENT_KEYS: &[KeyDef] = &[
    optional("sasl.mechanism", Text, OneOf(Mechanism::NAMES), "How to log in. Without it, the login module decides."),
    optional("sasl.mechanisms", Text, OneOf(Mechanism::NAMES), "librdkafka's name for `sasl.mechanism`."),
    optional("sasl.jaas.config", Password, Any, "The login module and its options, as for a Java client."),
    optional("sasl.username", Text, Any, "The user for PLAIN and SCRAM, in place of `sasl.jaas.config`."),
    optional("sasl.password", Password, Any, "That user's password."),
    optional("sasl.login.callback.handler.class", Class, Any, "Kafka's handler for OAuth, or Amazon's for IAM over OAUTHBEARER. Others are refused."),
    optional("sasl.client.callback.handler.class", Class, Any, "One of Kafka's handlers, or Amazon's for IAM. Others are refused."),
    optional("sasl.login.class", Class, Any, "One of Kafka's own classes. Others are refused."),
    optional("sasl.oauthbearer.token.endpoint.url", Text, Any, "The token server, or `file:PATH` for a file that holds a token."),
    optional("sasl.oauthbearer.client.credentials.client.id", Text, Any, "The client's ID at the token server. It wins over the option `clientId`."),
    optional("sasl.oauthbearer.client.credentials.client.secret", Password, Any, "The client's secret. It wins over the option `clientSecret`."),
    optional("sasl.oauthbearer.client.id", Text, Any, "librdkafka's name for the client's ID."),
    optional("sasl.oauthbearer.client.secret", Password, Any, "librdkafka's name for the client's secret."),
    optional("sasl.oauthbearer.scope", Text, Any, "The scope to ask for. It wins over the option `scope`."),
    optional("sasl.oauthbearer.extensions", List, Any, "`NAME=VALUE` pairs for the broker, like the options `extension_NAME`."),
    optional("sasl.oauthbearer.method", Text, OneOf(&["oidc", "default"]), "librdkafka's switch for a token server. The URL alone decides here."),
    key("sasl.oauthbearer.header.urlencode", Boolean, "false", Any, "Whether to URL-encode the client's ID and secret for the token server."),
    optional("sasl.oauthbearer.jwt.retriever.class", Class, Any, "Kafka's class for client credentials or for a file. Others are refused."),
    optional("sasl.oauthbearer.jwt.validator.class", Class, Any, "Kafka's own class for clients. Others are refused."),
    key("sasl.login.connect.timeout.ms", Int, "10000", AtLeast(1), "How long to wait for a connection to the token server."),
    key("sasl.login.read.timeout.ms", Int, "10000", AtLeast(1), "How long to wait for the token server's reply."),
    key("sasl.login.retry.backoff.ms", Long, "100", AtLeast(0), "The pause after a failed request for a token. It doubles with each failure."),
    key("sasl.login.retry.backoff.max.ms", Long, "10000", AtLeast(0), "The longest such pause."),
    key("sasl.login.refresh.window.factor", Double, "0.8", Any, "The share of a token's life after which it is replaced, from 0.5 to 1."),
    key("sasl.login.refresh.window.jitter", Double, "0.05", Any, "Up to this share is added at random, from 0 to 0.25."),
    key("sasl.login.refresh.min.period.seconds", Short, "60", Between(0, 900), "A token is kept at least this long, if its life allows."),
    key("sasl.login.refresh.buffer.seconds", Short, "300", Between(0, 3600), "A token is replaced at least this long before its end, if its life allows."),
    optional("sasl.aws.region", Text, Any, "The region of an MSK cluster, where the brokers' names do not show it. Kafka has no such key."),
    optional("sasl.aws.access.key.id", Text, Any, "An AWS access key, in place of the machine's credentials. Kafka has no such key."),
    optional("sasl.aws.secret.access.key", Password, Any, "The secret of that access key."),
    optional("sasl.aws.session.token", Password, Any, "The session token of that access key, if it is a temporary one."),
    optional("sasl.kerberos.service.name", Text, Any, "The name in the brokers' Kerberos principals, often `kafka`."),
    optional("sasl.kerberos.principal", Text, Any, "librdkafka's name for the option `principal`."),
    optional("sasl.kerberos.keytab", Text, Any, "librdkafka's name for the option `keyTab`."),
];
