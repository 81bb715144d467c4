//! Where credentials are looked for, in the order of AWS's SDK for Java.
//!
//! A place that is set up but fails is an error. Going on to the next would log in as someone else.

use odraz_settings::security::Secret;
use odraz_settings::security::sasl::{AwsKeys, AwsLogin, AwsRole};

use super::Issued;
use super::profiles::{Profile, Profiles};
use super::services::Services;
use crate::client::{Environment, LoginError};

/// More than anyone chains, so it only ends a loop.
const MAX_ROLES: usize = 8;

pub(super) async fn keys(
    login: &AwsLogin,
    environment: &Environment,
    region: &str,
) -> Result<Issued, LoginError> {
    let services = Services { environment, region };
    let issued = match &login.keys {
        Some(keys) => (keys.clone(), None),
        None => of_machine(login, services).await?,
    };
    match &login.role {
        Some(role) => services.assume_role(&issued.0, role).await,
        None => Ok(issued),
    }
}

pub(super) fn profile_name<'a>(login: &'a AwsLogin, environment: &'a Environment) -> Option<&'a str> {
    login.profile.as_deref().or(environment.get("AWS_PROFILE"))
}

async fn of_machine(login: &AwsLogin, services: Services<'_>) -> Result<Issued, LoginError> {
    let environment = services.environment;
    if login.profile.is_none() {
        if let Some(keys) = of_variables(environment)? {
            return Ok((keys, None));
        }
        if let Some(file) = environment.get("AWS_WEB_IDENTITY_TOKEN_FILE") {
            let arn = environment.get("AWS_ROLE_ARN");
            let arn = arn.ok_or_else(|| refused("AWS_WEB_IDENTITY_TOKEN_FILE needs AWS_ROLE_ARN"))?;
            return services.web_identity(file, &role(arn, environment.get("AWS_ROLE_SESSION_NAME"))).await;
        }
    }
    let profiles = Profiles::read(environment).await?;
    let default = profiles.get("default").filter(|profile| names_an_identity(profile)).map(|_| "default");
    if let Some(name) = profile_name(login, environment).or(default) {
        return of_profile(&profiles, name, services).await;
    }
    if let Some(issued) = services.container().await? {
        return Ok(issued);
    }
    services.instance().await.map_err(|error| {
        error.within(
            "set sasl.aws.access.key.id and sasl.aws.secret.access.key, or give the machine a role. There are \
             none in the environment, the profile files or a container, nor from the instance's metadata",
        )
    })
}

fn of_variables(environment: &Environment) -> Result<Option<AwsKeys>, LoginError> {
    static_keys(["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"], |name| {
        environment.get(name)
    })
}

fn static_keys<'a>(
    names: [&str; 3],
    get: impl Fn(&str) -> Option<&'a str>,
) -> Result<Option<AwsKeys>, LoginError> {
    match names.map(get) {
        [None, None, _] => Ok(None),
        [Some(id), Some(secret), token] => Ok(Some(AwsKeys {
            access_key_id: id.to_owned(),
            secret_access_key: Secret::new(secret),
            session_token: token.map(Secret::new),
        })),
        _ => Err(refused(&format!("set both {} and {}, or neither", names[0], names[1]))),
    }
}

fn unsupported_key(profile: &Profile) -> Option<&'static str> {
    let keys = ["credential_process", "sso_session", "sso_start_url", "login_session", "mfa_serial"];
    keys.into_iter().find(|key| profile.contains_key(*key))
}

fn names_an_identity(profile: &Profile) -> bool {
    unsupported_key(profile).is_some()
        || ["aws_access_key_id", "role_arn"].iter().any(|key| profile.contains_key(*key))
}

/// Follows `source_profile` down to some keys, and then assumes the roles on the way back.
async fn of_profile<'a>(
    profiles: &'a Profiles,
    mut name: &'a str,
    services: Services<'_>,
) -> Result<Issued, LoginError> {
    let mut roles = Vec::new();
    let mut issued = loop {
        let problem = |problem: &str| refused(&format!("the profile {name:?} {problem}"));
        let profile = profiles.get(name).ok_or_else(|| problem("is in neither of AWS's profile files"))?;
        let get = |key: &str| profile.get(key).map(String::as_str);
        if let Some(key) = unsupported_key(profile) {
            return Err(problem(&format!("uses {key}, which is not supported; use an access key or a role")));
        }
        let keys = static_keys(["aws_access_key_id", "aws_secret_access_key", "aws_session_token"], get)?;
        // A profile may be its own source, and then stands for its keys.
        let Some(arn) = get("role_arn").filter(|_| roles.is_empty() || keys.is_none()) else {
            break (keys.ok_or_else(|| problem("has neither aws_access_key_id nor role_arn"))?, None);
        };
        let role = AwsRole {
            external_id: get("external_id").map(Secret::new),
            ..role(arn, get("role_session_name"))
        };
        if let Some(file) = get("web_identity_token_file") {
            break services.web_identity(file, &role).await?;
        }
        roles.push(role);
        let source =
            match (get("source_profile"), get("credential_source").map(str::to_ascii_lowercase).as_deref()) {
                (Some(_), _) if roles.len() > MAX_ROLES => {
                    return Err(problem("is part of a loop of source_profile"));
                }
                (Some(source), _) => {
                    name = source;
                    continue;
                }
                (_, Some("environment")) => of_variables(services.environment)?.map(|keys| (keys, None)),
                (_, Some("ecscontainer")) => services.container().await?,
                (_, Some("ec2instancemetadata")) => Some(services.instance().await?),
                _ => None,
            };
        break source
            .ok_or_else(|| problem("needs a source_profile or a credential_source that has keys"))?;
    };
    for role in roles.iter().rev() {
        issued = services.assume_role(&issued.0, role).await?;
    }
    Ok(issued)
}

fn role(arn: &str, session_name: Option<&str>) -> AwsRole {
    AwsRole {
        arn: arn.to_owned(),
        session_name: session_name.map(str::to_owned),
        external_id: None,
        sts_region: None,
    }
}

fn refused(problem: &str) -> LoginError {
    LoginError::Refused(problem.to_owned())
}
