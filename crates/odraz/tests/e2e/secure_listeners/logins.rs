//! The course of a login. What Odraz shares with Kafka is asserted of both.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use odraz_testkit::secured::SecuredKafka;
use odraz_wire::messages::ApiVersionsRequest;

use super::talk::*;
use super::*;

const HOUR_SESSIONS: &str = "listener.name.sasl_plaintext.plain.connections.max.reauth.ms";
const REPEATED_NONCE: Quirks = Quirks { extension: "", repeats_nonce: true };

fn assert_variants_log_in(address: &str) {
    for (mechanism, version) in
        [PLAIN, SCRAM_256, SCRAM_512].into_iter().flat_map(|name| [(name, 0), (name, 1)])
    {
        let mut talk = Talk::new(address, version);
        assert_eq!(talk.log_in(mechanism, USER, PASSWORD), Ok(()), "{mechanism} v{version}");
        assert!(talk.is_served());
        for (user, password) in [(USER, "wrong"), ("nobody", PASSWORD)] {
            let mut talk = Talk::new(address, version);
            assert_eq!(
                code(talk.log_in(mechanism, user, password)),
                if version == 0 { CLOSED } else { REFUSED }
            );
            assert!(!talk.is_served());
        }
    }
    for (extension, expected) in
        [(",tokenauth=false", LET_IN), (",other=1", LET_IN), (",tokenauth=true", REFUSED)]
    {
        for mechanism in [SCRAM_256, SCRAM_512] {
            let quirks = Quirks { extension, ..Default::default() };
            assert_eq!(
                code(Talk::new(address, 1).scram(mechanism, USER, PASSWORD, quirks)),
                expected,
                "{extension}"
            );
        }
    }
}

fn assert_order_is_kept(address: &str, plaintext_address: &str) {
    assert!(!Talk::new(address, 1).is_served());
    assert_eq!(Talk::new(address, 1).say("\0a\0b"), Err(Ending::Closed));

    let mut talk = Talk::new(address, 1);
    assert_eq!(talk.connection.call(&ApiVersionsRequest::default(), 0).error_code, ErrorCode::NONE);
    let Err(Ending::Refused(ErrorCode::UNSUPPORTED_SASL_MECHANISM, offered)) = talk.shake_hands("GSSAPI")
    else {
        panic!("GSSAPI was not refused as unsupported");
    };
    assert_mentions(&offered, &[PLAIN, SCRAM_256, SCRAM_512]);
    assert_eq!(talk.shake_hands(PLAIN), Err(Ending::Closed));

    let mut endless = Talk::new(address, 1);
    endless.log_in(SCRAM_256, USER, PASSWORD).unwrap();
    assert_eq!(endless.lifetime_ms, 0);
    for mut talk in [endless, Talk::new(plaintext_address, 1)] {
        assert_eq!(code(talk.shake_hands(SCRAM_256)), Some(ErrorCode::ILLEGAL_SASL_STATE));
        assert_eq!(code(talk.say("n,,").map(drop)), Some(ErrorCode::ILLEGAL_SASL_STATE));
        assert!(talk.is_served());
    }
}

fn assert_renewal_keeps_the_principal(address: &str) {
    let (other_user, other_password) = OTHER_PLAIN_USER;
    for (mechanism, user, password, is_let_in) in [
        (PLAIN, USER, PASSWORD, true),
        (PLAIN, USER, "wrong", false),
        (PLAIN, other_user, other_password, false),
        (SCRAM_256, USER, PASSWORD, false),
    ] {
        let mut talk = Talk::new(address, 1);
        talk.log_in(PLAIN, USER, PASSWORD).unwrap();
        assert_eq!(talk.lifetime_ms, HOUR_MS);
        assert_eq!(talk.log_in(mechanism, user, password).is_ok(), is_let_in, "{mechanism} as {user}");
        assert_eq!(talk.is_served(), is_let_in);
    }
}

fn assert_session_ends_with_the_token(address: &str, token_of_an_hour: &str) {
    let mut talk = Talk::new(address, 1);
    talk.bear(token_of_an_hour).unwrap();
    assert!((HOUR_MS / 2..=HOUR_MS).contains(&talk.lifetime_ms), "{}", talk.lifetime_ms);
    assert_eq!(code(Talk::new(address, 1).bear("no.to.ken")), REFUSED);
}

#[test]
fn logins_take_the_course_that_they_take_in_kafka() {
    let node = Secured::start(&[&format!("{HOUR_SESSIONS}={HOUR_MS}")]);
    assert_variants_log_in(&node.sasl());
    assert_order_is_kept(&node.sasl(), &node.bootstrap());
    assert_renewal_keeps_the_principal(&node.sasl());
    assert_session_ends_with_the_token(&node.sasl(), &node.tokens.mint(USER, serde_json::json!({})));
    assert_eq!(code(Talk::new(&node.sasl(), 1).scram(SCRAM_256, USER, PASSWORD, REPEATED_NONCE)), LET_IN);
}

#[test]
#[ignore = "full matrix"]
fn kafka_takes_that_course_but_refuses_a_repeated_nonce() {
    let module = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule";
    let kafka = SecuredKafka::builder(Release::V4_4)
        .property(HOUR_SESSIONS, &HOUR_MS.to_string())
        .on_listener(
            "SASL_PLAINTEXT",
            "sasl.enabled.mechanisms",
            &[PLAIN, SCRAM_256, SCRAM_512, OAUTH].join(","),
        )
        .on_listener("SASL_PLAINTEXT", "oauthbearer.sasl.jaas.config", &format!("{module} required;"))
        .start();
    let address = kafka.listener("SASL_PLAINTEXT");
    kafka.set_scram_user(USER, PASSWORD);
    wait_until("the user", || Talk::new(&address, 1).log_in(SCRAM_512, USER, PASSWORD).ok());
    assert_variants_log_in(&address);
    assert_order_is_kept(&address, &kafka.bootstrap());
    assert_renewal_keeps_the_principal(&address);
    // Without a JWKS, Kafka takes unsigned tokens.
    let claims = format!(r#"{{"sub":"{USER}","exp":{}}}"#, (now_ms() + HOUR_MS) / 1000);
    let unsigned =
        [r#"{"alg":"none"}"#, &claims, ""].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part)).join(".");
    assert_session_ends_with_the_token(&address, &unsigned);
    assert_eq!(code(Talk::new(&address, 1).scram(SCRAM_256, USER, PASSWORD, REPEATED_NONCE)), REFUSED);
}

#[test]
fn an_unknown_user_looks_like_a_wrong_password() {
    let mut node = Secured::start(&[]);
    let attempt = |node: &Secured, mechanism, user| {
        let mut talk = Talk::new(&node.sasl(), 1);
        let ending = talk.log_in(mechanism, user, "wrong").unwrap_err();
        (ending, talk.challenge.split_once(",s=").map(|(_, salt_and_rounds)| salt_and_rounds.to_owned()))
    };
    for mechanism in [PLAIN, SCRAM_256, SCRAM_512] {
        let (known, unknown) = (attempt(&node, mechanism, USER), attempt(&node, mechanism, "typed-secret"));
        assert_eq!((known.0, known.1.map(|text| text.len())), (unknown.0, unknown.1.map(|text| text.len())));
    }
    let before = attempt(&node, SCRAM_256, "nobody");
    assert_ne!(before, attempt(&node, SCRAM_256, "nobody-else"));
    assert_logs(&node, &["wrong password for user \"alice\"", "there is no such user"]);
    node.restart();
    assert_eq!(before, attempt(&node, SCRAM_256, "nobody"));
    assert!(!node.stderr().contains("typed-secret"));
}

#[test]
fn a_session_that_is_not_renewed_ends() {
    let node = Secured::start(&["connections.max.reauth.ms=200"]);
    let (mut idle, mut neglectful) = (Talk::new(&node.sasl(), 1), Talk::new(&node.sasl(), 1));
    idle.log_in(SCRAM_256, USER, PASSWORD).unwrap();
    neglectful.log_in(SCRAM_256, USER, PASSWORD).unwrap();
    assert_becomes(false, || neglectful.is_served());
    assert_logs(&node, &["its session has expired"]);
    // An idle client renews its session only when it has something to send.
    assert_eq!(idle.log_in(SCRAM_256, USER, PASSWORD), Ok(()));
}
