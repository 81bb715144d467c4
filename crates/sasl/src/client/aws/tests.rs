//! Each signature here was computed by one of Amazon's own libraries, from the same made-up keys.

use odraz_settings::security::Secret;
use serde_json::json;

use super::services::{Services, container_url};
use super::*;

const REGION: &str = "eu-central-1";
const BROKER: &str = "b-1.orders.abc123.c2.kafka.eu-central-1.amazonaws.com";
const SESSION_TOKEN: &str = "to+ken/with= ž~*";

fn keys(session_token: Option<&str>) -> AwsKeys {
    AwsKeys {
        access_key_id: "AKIDEXAMPLE".into(),
        secret_access_key: Secret::new("not/a+real=key"),
        session_token: session_token.map(Secret::new),
    }
}

fn time(text: &str) -> Timestamp {
    text.parse().unwrap()
}

#[test]
fn the_payload_is_that_of_aws_msk_iam_auth_2_3_2() {
    let mut expected = json!({
        "version": "2020_10_22",
        "host": BROKER,
        "user-agent": USER_AGENT,
        "action": "kafka-cluster:Connect",
        "x-amz-algorithm": "AWS4-HMAC-SHA256",
        "x-amz-credential": "AKIDEXAMPLE/20261225/eu-central-1/kafka-cluster/aws4_request",
        "x-amz-date": "20261225T203247Z",
        "x-amz-expires": "900",
        "x-amz-signedheaders": "host",
        "x-amz-signature": "02e09e5105f0f9e917b74dd6c37b8e0b4db8bed63e8feb901ab37c4b7d6ad09a",
    });
    assert_eq!(payload(&keys(None), REGION, BROKER, time("2026-12-25T20:32:47Z")), expected);

    expected["x-amz-date"] = "20261225T203248Z".into();
    expected["x-amz-security-token"] = SESSION_TOKEN.into();
    expected["x-amz-signature"] = "1a13088c3c554274425d619318730ca5fcff02c5670e9eb424e64aa4d7e892dc".into();
    assert_eq!(payload(&keys(Some(SESSION_TOKEN)), REGION, BROKER, time("2026-12-25T20:32:48Z")), expected);
}

#[test]
fn the_token_is_that_of_the_msk_signer_for_python_1_0_2() {
    let start = "https://kafka.eu-central-1.amazonaws.com/?Action=kafka-cluster%3AConnect\
                 &X-Amz-Algorithm=AWS4-HMAC-SHA256\
                 &X-Amz-Credential=AKIDEXAMPLE%2F20250309%2Feu-central-1%2Fkafka-cluster%2Faws4_request\
                 &X-Amz-Date=20250309T040506Z&X-Amz-Expires=900";
    for (token, field, signature) in [
        (None, "", "c6d50369a12a07e8eee437fdad9eaadd97402b923c77c4d84948f9d0e1b561a8"),
        (
            Some(SESSION_TOKEN),
            "&X-Amz-Security-Token=to%2Bken%2Fwith%3D%20%C5%BE~%2A",
            "5819b9abe3638be4c4cc70dd3622f56a69a6c9ca2581c157376c17607f124e4a",
        ),
    ] {
        let agent = USER_AGENT.replace('/', "%2F");
        assert_eq!(
            signed_url(&keys(token), REGION, time("2025-03-09T04:05:06Z")),
            format!("{start}{field}&X-Amz-SignedHeaders=host&X-Amz-Signature={signature}&User-Agent={agent}")
        );
    }
}

#[test]
fn a_request_to_sts_is_signed_as_by_botocore_1_45() {
    let query = [
        ("Action", "AssumeRole"),
        ("Version", "2011-06-15"),
        ("RoleArn", "arn:aws:iam::123456789012:role/dr"),
        ("RoleSessionName", "a@b"),
        ("ExternalId", "x y"),
    ];
    let keys = &keys(Some(SESSION_TOKEN));
    let signer = Signer { keys, region: REGION, service: "sts", now: time("2025-03-09T04:05:06Z") };
    let (_, signature) = signer.sign("sts.eu-central-1.amazonaws.com", &query).pop().unwrap();
    assert_eq!(signature, "1240e8d59af519f6e1e001c8669909d3f6561596c260f6963849730d441bb1b7");
}

#[test]
fn only_a_name_of_aws_shows_a_region() {
    for (host, region) in [
        (BROKER, Some(REGION)),
        ("boot-x.c1.kafka-serverless.US-GOV-WEST-1.amazonaws.com.", Some("us-gov-west-1")),
        ("b-2.my-kafka-1.x.c3.kafka.cn-north-1.amazonaws.com.cn", Some("cn-north-1")),
        ("my-kafka-1.example.com", None),
        ("127.0.0.1", None),
    ] {
        assert_eq!(region_of_host(host).as_deref(), region, "{host}");
    }
}

/// It only builds the addresses, and contacts none.
#[test]
fn the_services_are_looked_for_where_aws_has_them() {
    let only = |name: &str, value: &str| Environment([(name.to_owned(), value.to_owned())].into());
    let relative = only("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "/v2/x");
    assert_eq!(container_url(&relative).unwrap().unwrap(), "http://169.254.170.2/v2/x");
    for (url, is_allowed) in [
        ("http://[fd00:ec2::23]/v1", true),
        ("http://127.0.0.1:80/v1", true),
        ("https://agent.example/v1", true),
        ("http://agent.example/v1", false),
        ("no url", false),
    ] {
        assert_eq!(
            container_url(&only("AWS_CONTAINER_CREDENTIALS_FULL_URI", url)).is_ok(),
            is_allowed,
            "{url}"
        );
    }
    let services = Services { environment: &relative, region: REGION };
    assert_eq!(services.sts_endpoint(REGION), "https://sts.eu-central-1.amazonaws.com");
    assert_eq!(services.sts_endpoint("cn-north-1"), "https://sts.cn-north-1.amazonaws.com.cn");
}
