//! Each way to get security wrong has its own message, wherever it shows.

use super::*;

pub fn each_has_its_own_message(kafka: &SecuredKafka, node: &OdrazNode) {
    let topic = filled_topic(kafka, "mistaken", 10);
    let right = Settings::of(kafka, "SASL_SSL").by_alice();
    right.create(node, "mistaken", &topic);

    let stranger = Authority::new("Stranger");
    let (own, expired, foreign) =
        (kafka.authority.client("mirror"), kafka.authority.expired(), stranger.client("mirror"));
    let at = |listener: &str, protocol: &str| {
        Settings::new(&kafka.listener(listener), protocol).trusting(&kafka.authority)
    };
    let showing = |file: &Path| at("SSL", "SSL").with_file("ssl.keystore.location", file);
    let plaintext = kafka.bootstrap();
    let mistakes: [(Settings, &[&str]); 15] = [
        (
            right.clone().login("PLAIN", ("alice", "wrong-secret")),
            &["refused the PLAIN login", "the password"],
        ),
        (
            right.clone().login("SCRAM-SHA-512", ("carol", "wrong-secret")),
            &["refused the SCRAM-SHA-512 login"],
        ),
        (at("EXPIRED", "SSL"), &["its certificate expired on 2021-01-01", "renew it"]),
        (right.clone().trusting(&stranger), &["its certificate is not trusted", "ssl.truststore.location"]),
        (at("MISNAMED", "SSL"), &["does not name the host localhost", "DNS:elsewhere.example"]),
        (at("SSL", "SSL"), &["asks for a client certificate", "ssl.keystore.location"]),
        (showing(&expired.pem_file), &["our certificate, which has expired"]),
        (showing(&foreign.pem_file), &["refused our certificate", "an authority that it trusts"]),
        (Settings::new(&plaintext, "SSL"), &["speaks plaintext", "security.protocol=PLAINTEXT"]),
        (
            at("SASL_PLAINTEXT", "SASL_SSL").by_alice(),
            &["speaks plaintext", "security.protocol=SASL_PLAINTEXT"],
        ),
        (at("SASL_SSL", "SASL_PLAINTEXT").by_alice(), &["answered in TLS", "SASL_SSL"]),
        (
            at("SASL_SSL", "SSL"),
            &["expects a SASL login", "=SASL_SSL", "PLAIN, SCRAM-SHA-256, SCRAM-SHA-512"],
        ),
        (Settings::new(&plaintext, "SASL_PLAINTEXT").by_alice(), &["takes no SASL login", "=PLAINTEXT"]),
        (
            showing(&own.pem_file).with("security.protocol", "SASL_SSL").by_alice(),
            &["takes no SASL login", "=SSL"],
        ),
        (at("RENEWING", "SASL_SSL").by_alice(), &["does not offer PLAIN", "offers: SCRAM-SHA-256"]),
    ];
    for (settings, phrases) in &mistakes {
        assert_fails(&settings.run(node, &["create", "never"]), 1, phrases);

        let mut alter = vec!["alter", "mistaken"];
        for (given, stored) in [
            ("sasl.jaas.config", "sasl.jaas.config"),
            ("ssl.keystore", "ssl.keystore.key"),
            ("ssl.keystore", "ssl.keystore.certificate.chain"),
        ] {
            if !settings.0.iter().any(|line| line.starts_with(given)) {
                alter.extend(["--unset", stored]);
            }
        }
        settings.run(node, &alter).success();
        let row = node.wait_for_row("mistaken", (&topic, 0), |row| {
            row.error_message
                .as_ref()
                .is_some_and(|error| phrases.iter().all(|phrase| error.contains(phrase)))
        });
        assert_eq!(row.lag, None);
    }
    assert!(!node.cli(&["mirror", "list"]).success().contains("never"));

    right.run(node, &["alter", "mistaken"]).success();
    produce(kafka, &topic, 0, 10..20);
    assert_copied(kafka, node, "mistaken", &topic);
}
