//! The services that hand out temporary keys: STS, a container's agent, and an instance's metadata.

use std::net::IpAddr;
use std::path::Path;
use std::time::Duration;

use hyper::Uri;
use jiff::Timestamp;
use odraz_settings::security::Secret;
use odraz_settings::security::sasl::{AwsKeys, AwsRole};
use odraz_settings::security::tls::TlsSettings;
use serde_json::Value;

use super::Issued;
use super::signing::Signer;
use crate::client::{Environment, LoginError};
use crate::http::{HttpClient, Method, Reply, form, percent_encoded, read_file};

const INSTANCE_METADATA: &str = "http://169.254.169.254";
/// ECS's agent, and then that of EKS Pod Identity.
const CONTAINER_AGENTS: [&str; 3] = ["169.254.170.2", "169.254.170.23", "fd00:ec2::23"];
/// That of Amazon's library. It never changes, since a broker refuses a re-authentication under another name.
const SESSION_NAME: &str = "aws-msk-iam-auth";

const NEAR: Duration = Duration::from_secs(2);
const FAR: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
pub(super) struct Services<'a> {
    pub environment: &'a Environment,
    pub region: &'a str,
}

impl Services<'_> {
    pub async fn assume_role(self, keys: &AwsKeys, role: &AwsRole) -> Result<Issued, LoginError> {
        let region = role.sts_region.as_deref().unwrap_or(self.region);
        let mut query = role_fields("AssumeRole", role);
        query.extend(role.external_id.as_ref().map(|id| ("ExternalId", id.expose())));
        let endpoint = self.sts_endpoint(region);
        let host = endpoint.split_once("://").map_or("", |(_, host)| host);
        let signed = Signer { keys, region, service: "sts", now: Timestamp::now() }.sign(host, &query);
        let url = format!("{endpoint}/?{}", form(signed.iter().map(|(name, value)| (*name, value.as_str()))));
        from_sts(self.send(FAR, Method::GET, &url, &[], String::new()).await, role)
    }

    pub async fn web_identity(self, token_file: &str, role: &AwsRole) -> Result<Issued, LoginError> {
        let token = read_token(token_file).await?;
        let body = form(
            role_fields("AssumeRoleWithWebIdentity", role).into_iter().chain([("WebIdentityToken", &*token)]),
        );
        let headers = [("content-type", "application/x-www-form-urlencoded")];
        from_sts(self.send(FAR, Method::POST, &self.sts_endpoint(self.region), &headers, body).await, role)
    }

    /// `None` outside a container that has a role.
    pub async fn container(self) -> Result<Option<Issued>, LoginError> {
        let Some(url) = container_url(self.environment)? else { return Ok(None) };
        let token = match self.environment.get("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE") {
            Some(file) => Some(read_token(file).await?),
            None => self.environment.get("AWS_CONTAINER_AUTHORIZATION_TOKEN").map(str::to_owned),
        };
        let headers = Vec::from_iter(token.as_deref().map(|token| ("authorization", token)));
        let issued = self.text(Method::GET, &url, &headers).await.and_then(|text| from_json(&text));
        issued.map(Some).map_err(|error| error.within("the container's agent"))
    }

    /// Only by version 2 of the service, which every instance offers.
    pub async fn instance(self) -> Result<Issued, LoginError> {
        if self
            .environment
            .get("AWS_EC2_METADATA_DISABLED")
            .is_some_and(|flag| flag.eq_ignore_ascii_case("true"))
        {
            return Err(LoginError::Refused("AWS_EC2_METADATA_DISABLED is set".into()));
        }
        let base = self.environment.get("AWS_EC2_METADATA_SERVICE_ENDPOINT").unwrap_or(INSTANCE_METADATA);
        let base = base.trim_end_matches('/');
        let life = [("x-aws-ec2-metadata-token-ttl-seconds", "60")];
        let token = self.text(Method::PUT, &format!("{base}/latest/api/token"), &life).await?;
        let headers = [("x-aws-ec2-metadata-token", token.trim())];
        let roles_url = format!("{base}/latest/meta-data/iam/security-credentials/");
        let roles = self.text(Method::GET, &roles_url, &headers).await?;
        let role = roles.lines().next().unwrap_or_default().trim();
        // IAM allows these signs in a name, and the service wants them as they are.
        let is_plain = role.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+=,.@_-".contains(&byte));
        let role = if is_plain { role.to_owned() } else { percent_encoded(role) };
        from_json(&self.text(Method::GET, &format!("{roles_url}{role}"), &headers).await?)
    }

    pub(super) fn sts_endpoint(self, region: &str) -> String {
        match ["AWS_ENDPOINT_URL_STS", "AWS_ENDPOINT_URL"].iter().find_map(|name| self.environment.get(name))
        {
            Some(url) => url.trim_end_matches('/').to_owned(),
            None if region.starts_with("cn-") => format!("https://sts.{region}.amazonaws.com.cn"),
            None => format!("https://sts.{region}.amazonaws.com"),
        }
    }

    async fn text(self, method: Method, url: &str, headers: &[(&str, &str)]) -> Result<String, LoginError> {
        match self.send(NEAR, method, url, headers, String::new()).await? {
            Reply { status: 200, body } => Ok(String::from_utf8_lossy(&body).into_owned()),
            reply => Err(failure(&reply, reply.problem())),
        }
    }

    async fn send(
        self,
        limit: Duration,
        method: Method,
        url: &str,
        headers: &[(&str, &str)],
        body: String,
    ) -> Result<Reply, LoginError> {
        let bundle =
            self.environment.get("AWS_CA_BUNDLE").map(|path| ("ssl.ca.location".to_owned(), path.to_owned()));
        let tls = TlsSettings::parse(&bundle.into_iter().collect());
        let tls = tls.map_err(|error| LoginError::Refused(format!("AWS_CA_BUNDLE: {error}")))?;
        Ok(HttpClient { tls, connect_timeout: limit, read_timeout: FAR }
            .send(method, url, headers, body)
            .await?)
    }
}

/// As in AWS's SDKs, the agent's token travels in the clear only within the machine.
pub(super) fn container_url(environment: &Environment) -> Result<Option<String>, LoginError> {
    let relative = environment.get("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI");
    let relative =
        relative.map(|path| format!("http://{}/{}", CONTAINER_AGENTS[0], path.trim_start_matches('/')));
    let Some(url) = relative.as_deref().or(environment.get("AWS_CONTAINER_CREDENTIALS_FULL_URI")) else {
        return Ok(None);
    };
    let uri: Uri = url.parse().unwrap_or_default();
    let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
    let is_near = host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
    if is_near || CONTAINER_AGENTS.contains(&host) || uri.scheme_str() == Some("https") {
        return Ok(Some(url.to_owned()));
    }
    Err(LoginError::Refused(
        "AWS_CONTAINER_CREDENTIALS_FULL_URI must use https:, or name this machine".into(),
    ))
}

fn role_fields<'a>(action: &'a str, role: &'a AwsRole) -> Vec<(&'static str, &'a str)> {
    let session_name = role.session_name.as_deref().unwrap_or(SESSION_NAME);
    vec![
        ("Action", action),
        ("Version", "2011-06-15"),
        ("RoleArn", &role.arn),
        ("RoleSessionName", session_name),
    ]
}

async fn read_token(path: &str) -> Result<String, LoginError> {
    let bytes = read_file(Path::new(path)).await;
    let bytes = bytes.map_err(|error| LoginError::Refused(format!("cannot read {path:?}: {error}")))?;
    Ok(String::from_utf8_lossy(&bytes).trim().to_owned())
}

/// Only the code of a refusal is shown. Its message may repeat the request, with the session token.
pub(super) fn from_sts(reply: Result<Reply, LoginError>, role: &AwsRole) -> Result<Issued, LoginError> {
    let issued = reply.and_then(|reply| {
        let xml = String::from_utf8_lossy(&reply.body);
        // The values that are read here are in base64 or plainer, and so hold no entities.
        let element = |name: &str| Some(xml.split_once(&format!("<{name}>"))?.1.split_once('<')?.0.trim());
        let is_code = |code: &&str| code.len() < 40 && code.bytes().all(|byte| byte.is_ascii_alphabetic());
        match (reply.status, element("Code").filter(is_code)) {
            (200, _) => issued(["AccessKeyId", "SecretAccessKey", "SessionToken", "Expiration"].map(element)),
            (_, Some(code @ ("Throttling" | "IDPCommunicationError"))) => {
                Err(LoginError::Unavailable(format!("it answered {code}")))
            }
            (_, Some(code)) => Err(failure(
                &reply,
                format!("it answered {code}; check the keys and the role's trust policy"),
            )),
            (_, None) => Err(failure(&reply, reply.problem())),
        }
    });
    issued.map_err(|error| error.within(&format!("cannot assume the role {:?} at STS", role.arn)))
}

pub(super) fn from_json(text: &str) -> Result<Issued, LoginError> {
    let json: Value = serde_json::from_str(text).unwrap_or_default();
    issued(["AccessKeyId", "SecretAccessKey", "Token", "Expiration"].map(|name| json[name].as_str()))
}

fn issued(fields: [Option<&str>; 4]) -> Result<Issued, LoginError> {
    let malformed = || LoginError::Unavailable("its reply holds no usable keys".into());
    let [Some(id), Some(secret), token, expiry] = fields else { return Err(malformed()) };
    let keys = AwsKeys {
        access_key_id: id.to_owned(),
        secret_access_key: Secret::new(secret),
        session_token: token.filter(|token| !token.is_empty()).map(Secret::new),
    };
    Ok((keys, expiry.map(str::parse).transpose().map_err(|_| malformed())?))
}

fn failure(reply: &Reply, problem: String) -> LoginError {
    if reply.may_pass() { LoginError::Unavailable(problem) } else { LoginError::Refused(problem) }
}
