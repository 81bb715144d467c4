//! Which tokens OAUTHBEARER takes, and how it follows the provider's keys.

use std::fs;
use std::process::Command;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use odraz_sasl::scram::Hash;
use odraz_testkit::logins::SigningKey;
use serde_json::json;

use super::talk::*;
use super::*;

const NO_PAUSE: &str = "sasl.oauthbearer.jwks.endpoint.retry.backoff.max.ms=0";

fn verdict(node: &OdrazNode, token: &str) -> Option<ErrorCode> {
    code(Talk::new(&node.address("SASL_PLAINTEXT"), 1).bear(token))
}

fn base64(bytes: impl AsRef<[u8]>) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(bytes)
}

fn node_for(tokens: &TokenServer, more: &[&str]) -> OdrazNode {
    let mut settings = token_settings(tokens);
    settings.extend(
        ["sasl.enabled.mechanisms=OAUTHBEARER"].iter().chain(more).map(|&setting| setting.to_owned()),
    );
    OdrazNode::with_listeners(ODRAZ, &["SASL_PLAINTEXT"], &settings)
}

#[test]
fn only_a_signed_current_token_for_this_cluster_is_taken() {
    let node = Secured::start(&[]);
    let (tokens, now) = (&node.tokens, now_ms() / 1000);
    for (changes, expected) in [
        (json!({}), LET_IN),
        (json!({"aud": ["elsewhere", AUDIENCE], "nbf": now + 20, "exp": now as f64 + 600.5}), LET_IN),
        (json!({"exp": 1e300}), LET_IN),
        (json!({"exp": now - 31}), REFUSED),
        (json!({"exp": null}), REFUSED),
        (json!({"nbf": now + 600}), REFUSED),
        (json!({"nbf": "now"}), REFUSED),
        (json!({"iss": "elsewhere"}), REFUSED),
        (json!({"iss": null}), REFUSED),
        (json!({"aud": ["elsewhere"]}), REFUSED),
        (json!({"aud": null}), REFUSED),
        (json!({"sub": " "}), REFUSED),
        (json!({"sub": null}), REFUSED),
    ] {
        assert_eq!(verdict(&node, &tokens.mint(USER, changes.clone())), expected, "{changes}");
    }
    let (key, claims) = (tokens.key(), tokens.claims(USER));
    let mut other_key = SigningKey::new(Algorithm::Es256);
    other_key.id = key.id.clone();
    let unsigned = |alg| {
        [json!({"alg": alg, "kid": key.id}), claims.clone()].map(|part| base64(part.to_string())).join(".")
    };
    let with_public_key = Hash::Sha256.hmac(key.jwk().to_string().as_bytes(), unsigned("HS256").as_bytes());
    for token in [
        other_key.sign(&claims),
        format!("{}.", unsigned("none")),
        format!("{}.", unsigned("ES256")),
        format!("{}.{}", unsigned("HS256"), base64(with_public_key)),
        key.sign_with_header(&json!({"alg": "RS256", "kid": key.id}), &claims),
        key.sign_with_header(&json!({"alg": "ES256", "kid": key.id, "crit": ["x"]}), &claims),
    ] {
        assert_eq!(verdict(&node, &token), REFUSED, "{token}");
    }
    assert_logs(&node, &["the token has expired", "the token's issuer \"elsewhere\"", "not valid yet"]);
    assert!(!node.stderr().contains("eyJ"), "the log holds a token");
}

#[test]
fn a_new_key_counts_at_once_but_unknown_ones_do_not_flood_the_provider() {
    let node = Secured::start(&["sasl.oauthbearer.jwks.endpoint.retry.backoff.max.ms=3600000"]);
    let tokens = &node.tokens;
    // Each of the two listeners reads the keys as it starts.
    assert_becomes(2, || tokens.jwks_request_count());
    tokens.rotate_key(Algorithm::Es256);
    assert_eq!(verdict(&node, &tokens.mint(USER, json!({}))), LET_IN);
    for _ in 0..5 {
        assert_eq!(verdict(&node, &SigningKey::new(Algorithm::Es256).sign(&tokens.claims(USER))), REFUSED);
    }
    assert_eq!(tokens.jwks_request_count(), 3);
}

#[test]
fn keys_outlast_an_outage_and_go_when_they_are_withdrawn() {
    let authority = Authority::new("The provider's authority");
    let tokens = TokenServer::start_https(Algorithm::Es256, &authority.server());
    let trust = format!(
        "listener.name.sasl_plaintext.oauthbearer.sasl.jaas.config=OAuthBearerLoginModule required \
         ssl.truststore.location=\"{}\";",
        text(&authority.certificate_file)
    );
    let old = tokens.mint(USER, json!({}));
    tokens.set_down(true);
    let mut node = node_for(&tokens, &[&trust, "sasl.oauthbearer.jwks.endpoint.refresh.ms=50", NO_PAUSE]);
    node.restart();
    assert_eq!(verdict(&node, &old), CLOSED, "a refusal would make a client give up");
    tokens.set_down(false);
    assert_eq!(verdict(&node, &old), LET_IN);

    tokens.set_down(true);
    assert_becomes(2, || node.stderr().matches("the keys stay as they were").count());
    assert_eq!(verdict(&node, &old), LET_IN);
    tokens.rotate_key(Algorithm::Es256);
    tokens.withdraw_old_keys();
    tokens.set_down(false);
    assert_becomes(REFUSED, || verdict(&node, &old));
}

#[test]
fn keys_come_from_a_file_and_check_what_openssl_signs() -> Outcome {
    let (tokens, dir) = (TokenServer::start(Algorithm::Es256), temp_dir("keys"));
    let openssl = |line: &str| run(Command::new("openssl").args(line.split(' ')).current_dir(&dir)).success();
    let url = format!("sasl.oauthbearer.jwks.endpoint.url=file:{}", text(&dir.path().join("jwks.json")));
    let mut node = node_for(&tokens, &[&url, "sasl.oauthbearer.sub.claim.name=client_id"]);
    assert_fails(&run(&mut node.serve_command()), 1, &["SASL_PLAINTEXT", "jwks.json"]);

    openssl("genpkey -algorithm RSA -pkeyopt rsa_keygen_bits:2048 -out rsa");
    openssl("genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-384 -out ec");
    openssl("pkey -in ec -pubout -outform DER -out point");
    let modulus = from_hex(openssl("rsa -in rsa -noout -modulus").trim().trim_start_matches("Modulus="));
    let point = fs::read(dir.path().join("point"))?;
    let (x, y) = point[point.len() - 96..].split_at(48);
    let keys = json!({"keys": [
        {"kty": "oct", "k": "c2VjcmV0"},
        {"kty": "RSA", "n": base64([&[0], &modulus[..]].concat()), "e": "AQAB"},
        {"kty": "EC", "crv": "P-384", "x": base64(x), "y": base64(y)},
    ]});
    fs::write(dir.path().join("jwks.json"), format!("\u{feff}{keys:#}\r\n"))?;
    node.restart();

    let mut claims = tokens.claims("");
    claims["client_id"] = USER.into();
    for algorithm in ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES384"] {
        let signed =
            [json!({"alg": algorithm}), claims.clone()].map(|part| base64(part.to_string())).join(".");
        fs::write(dir.path().join("signed"), &signed)?;
        let (family, bits) = algorithm.split_at(2);
        let key = match family {
            "RS" => "rsa",
            "PS" => "rsa -sigopt rsa_padding_mode:pss -sigopt rsa_pss_saltlen:digest",
            _ => "ec",
        };
        openssl(&format!("dgst -sha{bits} -sign {key} -out signature signed"));
        let signature = if family == "ES" {
            let parsed = openssl("asn1parse -inform DER -in signature");
            let numbers = parsed.lines().skip(1).filter_map(|line| line.rsplit(':').next());
            numbers.flat_map(|hex| from_hex(&format!("{hex:0>96}"))).collect()
        } else {
            fs::read(dir.path().join("signature"))?
        };
        assert_eq!(verdict(&node, &format!("{signed}.{}", base64(signature))), LET_IN, "{algorithm}");
    }
    Ok(())
}

fn from_hex(text: &str) -> Vec<u8> {
    (0..text.len()).step_by(2).map(|at| u8::from_str_radix(&text[at..at + 2], 16).unwrap()).collect()
}
