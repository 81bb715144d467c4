use std::fs;
use std::time::Duration;

use odraz_testkit::logins::{AUDIENCE, Algorithm, CLIENT_SECRET, TokenServer};
use odraz_testkit::secured::SecuredKafka;
use serde_json::json;

use super::*;

const LISTENER: &str = "OAUTH";
const PACKAGE: &str = "org.apache.kafka.common.security.oauthbearer";

for_releases!(a_mirror_lives_on_short_tokens: V4_4; V3_9);

/// One broker serves all the cases, as it takes long to start.
fn a_mirror_lives_on_short_tokens(release: Release) -> Outcome {
    let tokens = TokenServer::start(Algorithm::Rs256);
    let kafka = SecuredKafka::builder(release)
        .jvm_flag(&tokens.java_flag())
        .jvm_flag(LOG_LOGINS)
        .listener(LISTENER, "SASL_SSL")
        .on_listener(LISTENER, "sasl.enabled.mechanisms", "OAUTHBEARER")
        .on_listener(LISTENER, "oauthbearer.connections.max.reauth.ms", "3600000")
        .on_listener(
            LISTENER,
            "oauthbearer.sasl.jaas.config",
            &format!("{PACKAGE}.OAuthBearerLoginModule required;"),
        )
        .on_listener(
            LISTENER,
            "oauthbearer.sasl.server.callback.handler.class",
            &format!("{PACKAGE}.OAuthBearerValidatorCallbackHandler"),
        )
        .property("sasl.oauthbearer.jwks.endpoint.url", &tokens.jwks_url())
        .property("sasl.oauthbearer.expected.issuer", &tokens.issuer())
        .property("sasl.oauthbearer.expected.audience", AUDIENCE);
    // The broker then knows a key of each kind.
    let rsa_key = tokens.key();
    tokens.rotate_key(Algorithm::Es256);
    let (kafka, dir) = (kafka.start(), temp_dir("tokens"));
    let node = OdrazNode::start(ODRAZ, &["--set", &format!("mirror.allowed.paths={}", dir.path().display())]);
    let create = |name: &str, topic: &str, url: &str, options: &str| {
        let settings = [
            "security.protocol=SASL_SSL".to_owned(),
            format!("ssl.truststore.location={}", kafka.authority.certificate_file.display()),
            "sasl.mechanism=OAUTHBEARER".to_owned(),
            format!("sasl.login.callback.handler.class={PACKAGE}.OAuthBearerLoginCallbackHandler"),
            format!("sasl.jaas.config={PACKAGE}.OAuthBearerLoginModule required {options};"),
            format!("sasl.oauthbearer.token.endpoint.url={url}"),
            "sasl.login.retry.backoff.max.ms=200".to_owned(),
        ];
        create(&node, name, &kafka.listener(LISTENER), topic, &settings)
    };
    let (orders, payments) = (filled_topic(&kafka, "orders", 10), filled_topic(&kafka, "payments", 10));

    let wrong = create(MIRROR, &orders, &tokens.token_url(), "clientId=standby clientSecret=mistyped-secret");
    assert_fails(&wrong, 1, &[&tokens.token_url(), "invalid_client", "ID and secret"]);

    let file = dir.path().join("token");
    let (file_url, strangers) =
        (format!("file:{}", file.display()), tokens.mint("reader", json!({"aud": "billing"})));
    fs::write(&file, &strangers)?;
    let refused = create("by-file", &payments, &file_url, "");
    assert_fails(&refused, 1, &["refused the OAUTHBEARER login", "invalid_token", "audience"]);
    fs::write(&file, rsa_key.sign(&tokens.claims("reader")) + "\n")?;
    create("by-file", &payments, &file_url, "").success();
    assert_copied(&kafka, &node, "by-file", &payments);

    tokens.set_lifetime(Duration::from_secs(3));
    let options = format!(
        "clientId=\"standby\" clientSecret=\"{CLIENT_SECRET}\" scope=\"kafka\" extension_pool=\"dr\""
    );
    create(MIRROR, &orders, &tokens.token_url(), &options).success();
    assert_copied(&kafka, &node, MIRROR, &orders);
    let (issued, renewals) =
        (tokens.issued().len(), || count_in_log(&kafka, "Successfully re-authenticated"));
    let renewed = renewals();
    produce_until(&kafka, &orders, "new tokens on old connections", || {
        tokens.issued().len() >= issued + 2 && renewals() >= renewed + 2
    });
    assert_copied(&kafka, &node, MIRROR, &orders);

    tokens.set_down(true);
    wait_for_error(&node, MIRROR, &orders, "status 503");
    produce(&kafka, &orders, 0, 0..10);
    tokens.set_down(false);
    assert_copied(&kafka, &node, MIRROR, &orders);

    let shown = [wrong.stderr, refused.stderr, node.stderr(), node.http_get("/metrics").body].concat();
    for secret in
        tokens.issued().iter().map(String::as_str).chain([CLIENT_SECRET, "mistyped-secret", &strangers])
    {
        assert!(!shown.contains(secret), "{secret} is in: {shown}");
    }
    Ok(())
}
