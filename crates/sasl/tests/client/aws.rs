use std::fs;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jiff::{SignedDuration, Timestamp};
use odraz_sasl::client::{Credentials, Environment, LoginError};
use odraz_testkit::logins::{WebRequest, WebServer};
use odraz_testkit::temp_dir;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{first_message, login};

const BROKER: &str = "b-1.orders.abc123.c2.kafka.eu-central-1.amazonaws.com";

const CONFIG: &str = "\u{feff}[default]\r
region = ap-south-1 # Mumbai\r
[profile chained]
role_arn = second
source_profile = own
[profile own]
role_arn = first
source_profile = own
[profile pod]
role_arn = web
web_identity_token_file = ~/token
[profile host]
role_arn = first
credential_source = Ec2InstanceMetadata
[profile sso]
sso_session = company
[profile loop]
role_arn = first
source_profile = loop
[profile static]
aws_access_key_id = OVERRIDDEN
";

const KEYS: &str = "; made up
[ static ]
AWS_ACCESS_KEY_ID=STATIC
aws_secret_access_key=hush#1
[own]
aws_access_key_id = OWN
aws_secret_access_key = hush
";

/// A home folder, and one server on loopback that stands for all of AWS's. The ID of each key that it hands out
/// tells how it was got.
struct Machine {
    home: TempDir,
    aws: WebServer,
}

fn answer(request: &WebRequest) -> (u16, String) {
    let expiry = (Timestamp::now() + SignedDuration::from_hours(1)).to_string();
    let as_json =
        |id| json!({"AccessKeyId": id, "SecretAccessKey": "hush", "Token": "t", "Expiration": expiry});
    let as_xml = |id: String| {
        format!(
            "<Credentials>\n<AccessKeyId>{id}</AccessKeyId><SecretAccessKey>hush</SecretAccessKey>\
             <SessionToken>\n t\n</SessionToken><Expiration>{expiry}</Expiration></Credentials>"
        )
    };
    let header = |name: &str| request.headers.get(name).map_or("", String::as_str);
    let fields = format!("{}&{}", request.path, request.body);
    let field =
        |name| fields.split(['?', '&']).find_map(|field| field.strip_prefix(name)).unwrap_or_default();
    let roles = request.path.strip_prefix("/latest/meta-data/iam/security-credentials/");
    let roles = roles.filter(|_| header("x-aws-ec2-metadata-token") == "pass");
    let body = match (request.method.as_str(), request.path.as_str(), field("Action=")) {
        ("PUT", "/latest/api/token", _) if !header("x-aws-ec2-metadata-token-ttl-seconds").is_empty() => {
            "pass".into()
        }
        _ if roles == Some("") => "node@dr\n".into(),
        _ if roles == Some("node@dr") => as_json("INSTANCE").to_string(),
        ("GET", "/agent", _) if header("authorization") == "hush-token" => as_json("CONTAINER").to_string(),
        ("POST", _, "AssumeRoleWithWebIdentity") if field("WebIdentityToken=") == "hush-token" => {
            as_xml(field("RoleArn=").to_owned())
        }
        ("GET", _, "AssumeRole") if field("RoleArn=") != "forbidden" => {
            let caller = field("X-Amz-Credential=").split('%').next().unwrap();
            as_xml(format!("{caller}-{}{}", field("RoleArn="), field("ExternalId=")))
        }
        _ => {
            return (
                403,
                format!("<Error><Code>AccessDenied</Code><Message>hush {fields}</Message></Error>"),
            );
        }
    };
    (200, body)
}

impl Machine {
    fn new() -> Self {
        let home = temp_dir("aws");
        fs::create_dir(home.path().join(".aws")).unwrap();
        let config = CONFIG.replace('~', home.path().to_str().unwrap());
        for (name, text) in [(".aws/config", &*config), (".aws/credentials", KEYS), ("token", "hush-token\n")]
        {
            fs::write(home.path().join(name), text).unwrap();
        }
        Self { home, aws: WebServer::start(None, answer) }
    }

    /// In `variables`, `~` is the home folder and `@` the server. Every endpoint is that server.
    fn credentials(&self, properties: &[(&str, &str)], variables: &str) -> Credentials {
        let all = format!("HOME=~ AWS_ENDPOINT_URL_STS=@ AWS_EC2_METADATA_SERVICE_ENDPOINT=@/ {variables}");
        let expanded = |text: &str| {
            text.replace('@', &self.aws.url("")).replace('~', self.home.path().to_str().unwrap())
        };
        let pairs = all.split_whitespace().map(|pair| pair.split_once('=').unwrap());
        let environment =
            Environment(pairs.map(|(name, value)| (name.to_owned(), expanded(value))).collect());
        Credentials::in_environment(&login(properties), environment).unwrap()
    }

    /// The key's ID and the region that a login is signed with.
    async fn signer(
        &self,
        options: &str,
        variables: &str,
        host: &str,
    ) -> Result<(String, String), LoginError> {
        let jaas = format!("software.amazon.msk.auth.iam.IAMLoginModule required {options};");
        let message =
            first_message(&self.credentials(&[("sasl.jaas.config", &jaas)], variables), host).await?;
        let payload: Value = serde_json::from_str(&message).unwrap();
        let scope: Vec<_> = payload["x-amz-credential"].as_str().unwrap().split('/').collect();
        Ok((scope[0].to_owned(), scope[2].to_owned()))
    }
}

const VARIABLES: &str = "AWS_ACCESS_KEY_ID=VARIABLE AWS_SECRET_ACCESS_KEY=hush";
const WEB: &str = "AWS_WEB_IDENTITY_TOKEN_FILE=~/token AWS_ROLE_ARN=web";
const CONTAINER: &str =
    "AWS_CONTAINER_CREDENTIALS_FULL_URI=@/agent AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE=~/token";

#[tokio::test]
async fn the_first_place_that_has_credentials_counts() {
    let machine = Machine::new();
    for (options, variables, expected) in [
        ("", &*format!("{VARIABLES} {WEB} AWS_PROFILE=static {CONTAINER}"), "VARIABLE"),
        ("", &format!("{WEB} AWS_PROFILE=static {CONTAINER}"), "web"),
        ("", &format!("AWS_PROFILE=static {CONTAINER}"), "STATIC"),
        ("", CONTAINER, "CONTAINER"),
        ("", "AWS_ACCESS_KEY_ID= AWS_CONFIG_FILE=/dev/null", "INSTANCE"),
        ("awsProfileName=static", VARIABLES, "STATIC"),
        ("awsProfileName=own", "", "OWN-first"),
        ("awsProfileName=chained", "", "OWN-second"),
        ("awsProfileName=pod", "", "web"),
        ("awsProfileName=host", "", "INSTANCE-first"),
        ("awsRoleArn=dr awsRoleExternalId=7", VARIABLES, "VARIABLE-dr7"),
        ("awsRoleArn=dr awsRoleAccessKeyId=GIVEN awsRoleSecretAccessKey=hush", VARIABLES, "GIVEN-dr"),
    ] {
        let (id, _) = machine.signer(options, variables, BROKER).await.unwrap();
        assert_eq!(id, expected, "{options} {variables}");
    }
}

#[tokio::test]
async fn a_place_that_fails_is_named_and_no_other_is_tried() {
    let machine = Machine::new();
    for (options, variables, expected) in [
        ("", "AWS_ACCESS_KEY_ID=A", "set both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"),
        ("", "AWS_WEB_IDENTITY_TOKEN_FILE=~/token", "needs AWS_ROLE_ARN"),
        ("", "AWS_WEB_IDENTITY_TOKEN_FILE=~/none AWS_ROLE_ARN=web", "cannot read"),
        ("", "AWS_CONTAINER_CREDENTIALS_FULL_URI=@/agent", "agent: it answered with status 403"),
        ("", "AWS_EC2_METADATA_DISABLED=TRUE", "set sasl.aws.access.key.id"),
        ("awsProfileName=none", VARIABLES, "\"none\" is in neither"),
        ("awsProfileName=sso", "", "sso_session, which is not supported"),
        ("awsProfileName=loop", "", "a loop"),
        ("awsRoleArn=forbidden", VARIABLES, "the role \"forbidden\" at STS: it answered AccessDenied"),
    ] {
        let error = machine.signer(options, variables, BROKER).await.unwrap_err().to_string();
        assert!(error.contains(expected) && !error.contains("hush"), "{options} {variables}: {error}");
    }
    assert!(machine.aws.requests().iter().all(|request| !request.path.starts_with("/latest")));
}

#[tokio::test]
async fn the_region_comes_from_the_name_or_else_from_the_machine() {
    let machine = Machine::new();
    let region = async |variables, host| machine.signer("", variables, host).await.map(|(_, region)| region);
    assert_eq!(region("AWS_REGION=us-west-2", BROKER).await.unwrap(), "eu-central-1");
    assert_eq!(region("AWS_REGION=us-west-2", "kafka.example").await.unwrap(), "us-west-2");
    assert_eq!(region("", "kafka.example").await.unwrap(), "ap-south-1");
    let error = region("AWS_CONFIG_FILE=~/none", "kafka.example").await.unwrap_err();
    assert!(error.to_string().contains("set sasl.aws.region"), "{error}");
}

#[tokio::test]
async fn over_oauthbearer_each_login_is_signed_with_keys_that_are_fetched_once() {
    let machine = Machine::new();
    let properties = [
        ("sasl.jaas.config", "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required;"),
        (
            "sasl.login.callback.handler.class",
            "software.amazon.msk.auth.iam.IAMOAuthBearerLoginCallbackHandler",
        ),
        ("sasl.aws.region", "EU-West-3"),
    ];
    let credentials = machine.credentials(&properties, CONTAINER);
    for _ in 0..2 {
        let message = first_message(&credentials, BROKER).await.unwrap();
        let token = message.strip_prefix("n,,\x01auth=Bearer ").unwrap().strip_suffix("\x01\x01").unwrap();
        let url = String::from_utf8(URL_SAFE_NO_PAD.decode(token).unwrap()).unwrap();
        assert!(url.starts_with("https://kafka.eu-west-3.amazonaws.com/?Action="), "{url}");
        assert!(url.contains("Credential=CONTAINER%2F") && url.contains("Security-Token=t&"), "{url}");
    }
    assert_eq!(machine.aws.requests().len(), 1);
}
