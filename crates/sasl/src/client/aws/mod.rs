//! Amazon MSK's logins. Each is a signed request for `kafka-cluster:Connect`, which the broker has AWS check.

mod chain;
mod profiles;
mod services;
mod signing;

use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jiff::Timestamp;
use odraz_settings::security::sasl::{AwsKeys, AwsLogin, AwsRole, is_aws_region};
use serde_json::{Map, Value};

use self::profiles::Profiles;
use self::signing::Signer;
use super::renewed::{Fetched, Renewed};
use super::{Environment, LoginError};
use crate::http::{Reply, form};

const USER_AGENT: &str = concat!("odraz/", env!("CARGO_PKG_VERSION"));
/// Keys are looked up again after this, as a file may have changed.
const MAX_KEEPING: Duration = Duration::from_secs(600);

/// Keys, and when they expire if they do.
type Issued = (AwsKeys, Option<Timestamp>);

pub(super) struct Account {
    login: AwsLogin,
    environment: Arc<Environment>,
    keys: Renewed<AwsKeys>,
}

impl Account {
    pub fn new(login: AwsLogin, environment: Environment) -> Self {
        let keys = Renewed::new(Duration::from_millis(500), Duration::from_secs(10));
        Self { login, environment: environment.into(), keys }
    }

    /// The one message of AWS_MSK_IAM.
    pub async fn payload(&self, host: &str) -> Result<Vec<u8>, LoginError> {
        let (keys, region) = self.keys_and_region(host).await?;
        Ok(payload(&keys, &region, host, Timestamp::now()).to_string().into_bytes())
    }

    /// A token for OAUTHBEARER.
    pub async fn token(&self, host: &str) -> Result<String, LoginError> {
        let (keys, region) = self.keys_and_region(host).await?;
        Ok(URL_SAFE_NO_PAD.encode(signed_url(&keys, &region, Timestamp::now())))
    }

    async fn keys_and_region(&self, host: &str) -> Result<(AwsKeys, String), LoginError> {
        let region = self.region(host).await?;
        let (login, environment, own_region) = (self.login.clone(), self.environment.clone(), region.clone());
        let fetch = async move {
            let found = chain::keys(&login, &environment, &own_region).await;
            let (value, expiry) = found.map_err(|error| error.within("no AWS credentials"))?;
            let life = match expiry.map(|expiry| Timestamp::now().duration_until(expiry).try_into()) {
                Some(Ok(life)) => life,
                Some(Err(_)) => {
                    return Err(LoginError::Unavailable(
                        "the AWS credentials have expired; check the clock".into(),
                    ));
                }
                None => Duration::MAX,
            };
            Ok(Fetched { value, life, replace_after: MAX_KEEPING.min(life / 2) })
        };
        Ok((self.keys.get(fetch).await?, region))
    }

    async fn region(&self, host: &str) -> Result<String, LoginError> {
        if let Some(region) = self.login.region.clone().or_else(|| region_of_host(host)) {
            return Ok(region);
        }
        let variable =
            ["AWS_REGION", "AWS_DEFAULT_REGION"].iter().find_map(|name| self.environment.get(name));
        let region = match variable {
            Some(region) => Some(region.to_owned()),
            None => {
                let profiles = Profiles::read(&self.environment).await?;
                let name = chain::profile_name(&self.login, &self.environment).unwrap_or("default");
                profiles.get(name).and_then(|profile| profile.get("region").cloned())
            }
        };
        region.filter(|region| is_aws_region(region)).ok_or_else(|| {
            LoginError::Refused(format!("the name {host:?} shows no AWS region; set sasl.aws.region"))
        })
    }
}

fn region_of_host(host: &str) -> Option<String> {
    let host = host.trim_end_matches('.').to_ascii_lowercase();
    let suffixes = [".amazonaws.com", ".amazonaws.com.cn", ".api.aws", ".on.aws"];
    let labels = suffixes.iter().find_map(|suffix| host.strip_suffix(suffix))?;
    labels.rsplit('.').find(|label| is_aws_region(label)).map(str::to_owned)
}

fn connect_request(keys: &AwsKeys, region: &str, host: &str, now: Timestamp) -> Vec<(&'static str, String)> {
    Signer { keys, region, service: "kafka-cluster", now }.sign(host, &[("Action", "kafka-cluster:Connect")])
}

fn payload(keys: &AwsKeys, region: &str, host: &str, now: Timestamp) -> Value {
    let unsigned = [("version", "2020_10_22"), ("host", host), ("user-agent", USER_AGENT)];
    let fields = connect_request(keys, region, host, now).into_iter();
    let fields = fields.chain(unsigned.map(|(name, value)| (name, value.to_owned())));
    fields.map(|(name, value)| (name.to_ascii_lowercase(), value.into())).collect::<Map<_, _>>().into()
}

fn signed_url(keys: &AwsKeys, region: &str, now: Timestamp) -> String {
    let host = format!("kafka.{region}.amazonaws.com");
    let fields = connect_request(keys, region, &host, now);
    let fields = fields.iter().map(|(name, value)| (*name, value.as_str()));
    format!("https://{host}/?{}", form(fields.chain([("User-Agent", USER_AGENT)])))
}

/// See [`super::parse_for_fuzzing`].
pub(super) fn parse_for_fuzzing(reply: Reply) {
    let text = String::from_utf8_lossy(&reply.body);
    Profiles::default().add(&text);
    let _ = (region_of_host(&text), services::from_json(&text));
    let role = AwsRole { arn: String::new(), session_name: None, external_id: None, sts_region: None };
    let _ = services::from_sts(Ok(reply), &role);
}

#[cfg(test)]
mod tests;
