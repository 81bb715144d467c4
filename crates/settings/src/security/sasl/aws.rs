//! A login to Amazon MSK, with the options of the library aws-msk-iam-auth.

use super::JAAS_KEY;
use super::options::{Options, invalid};
use crate::SettingsError;
use crate::security::Secret;
use crate::values::Values;

const REGION_KEY: &str = "sasl.aws.region";

const OPTIONS: &[&str] = &[
    "awsProfileName",
    "awsRoleArn",
    "awsRoleSessionName",
    "awsRoleExternalId",
    "awsRoleAccessKeyId",
    "awsRoleSecretAccessKey",
    "awsRoleSessionToken",
    "awsStsRegion",
    "awsAddDefaultProviders",
    "awsShouldUseFips",
    "awsDebugCreds",
    "awsMaxRetries",
    "awsMaxBackOffTimeMs",
];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AwsLogin {
    /// `None` takes it from the broker's name, or else from the environment.
    pub region: Option<String>,
    /// `None` takes the machine's credentials.
    pub keys: Option<AwsKeys>,
    pub profile: Option<String>,
    /// A role to assume with those credentials.
    pub role: Option<AwsRole>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AwsKeys {
    pub access_key_id: String,
    pub secret_access_key: Secret,
    pub session_token: Option<Secret>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AwsRole {
    pub arn: String,
    pub session_name: Option<String>,
    pub external_id: Option<Secret>,
    pub sts_region: Option<String>,
}

/// A region becomes part of a host name, so nothing else may pass for one.
pub fn is_aws_region(text: &str) -> bool {
    let is_word = |word: &str| !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_lowercase());
    text.rsplit_once('-').is_some_and(|(words, number)| {
        words.contains('-')
            && words.split('-').all(is_word)
            && number.parse::<u8>().is_ok()
            && !number.contains('+')
    })
}

impl AwsLogin {
    pub(super) fn parse(values: &Values, options: Options) -> Result<Self, SettingsError> {
        options.refuse_others(OPTIONS, &[])?;
        if options.flag("awsShouldUseFips")? {
            let problem =
                "awsShouldUseFips is not supported; set AWS_ENDPOINT_URL_STS on the nodes in its place";
            return Err(SettingsError::unsupported(JAAS_KEY, problem));
        }
        let owned = |name| options.text(name).map(|text| text.trim().to_owned());
        let role = match owned("awsRoleArn") {
            Some(arn) => Some(AwsRole {
                arn,
                session_name: owned("awsRoleSessionName"),
                external_id: options.text("awsRoleExternalId").map(Secret::new),
                sts_region: region(options.text("awsStsRegion"))
                    .map_err(|problem| invalid(format!("awsStsRegion: {problem}")))?,
            }),
            None => match OPTIONS.iter().find(|name| name.starts_with("awsRole") && owned(name).is_some()) {
                Some(name) => return Err(invalid(format!("{name} needs awsRoleArn"))),
                None => None,
            },
        };
        let (keys, profile) = (keys(values, options)?, owned("awsProfileName"));
        if keys.is_some() && profile.is_some() {
            return Err(invalid("give awsProfileName or an access key, not both"));
        }
        let region = region(Some(values.text(REGION_KEY)));
        Ok(Self {
            region: region.map_err(|problem| SettingsError::invalid(REGION_KEY, problem))?,
            keys,
            profile,
            role,
        })
    }
}

fn region(text: Option<&str>) -> Result<Option<String>, &'static str> {
    match text.unwrap_or_default().trim().to_ascii_lowercase() {
        name if name.is_empty() => Ok(None),
        name if is_aws_region(&name) => Ok(Some(name)),
        _ => Err("write a region as in eu-central-1"),
    }
}

fn keys<'a>(values: &Values<'a>, options: Options<'a>) -> Result<Option<AwsKeys>, SettingsError> {
    let id = options.or_key("awsRoleAccessKeyId", values, "sasl.aws.access.key.id")?;
    let secret = options.or_key("awsRoleSecretAccessKey", values, "sasl.aws.secret.access.key")?;
    let token = options.or_key("awsRoleSessionToken", values, "sasl.aws.session.token")?;
    match (id, secret, token) {
        (None, None, None) => Ok(None),
        (Some(id), Some(secret), token) => Ok(Some(AwsKeys {
            access_key_id: id.trim().to_owned(),
            secret_access_key: Secret::new(secret.trim()),
            session_token: token.map(|token| Secret::new(token.trim())),
        })),
        _ if options.text("awsRoleArn").is_some() => {
            Err(invalid("give both awsRoleAccessKeyId and awsRoleSecretAccessKey, or neither"))
        }
        _ => Err(SettingsError::invalid(
            "sasl.aws.access.key.id",
            "give both this key and sasl.aws.secret.access.key, or neither",
        )),
    }
}
