//! The Java classes that client files name, and which of them Odraz stands in for.

use super::jaas::simple;
use super::options::invalid;
use super::{JAAS_KEY, Jaas, Mechanism};
use crate::SettingsError;
use crate::error::quoted;
use crate::values::Values;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Module {
    Plain,
    Scram,
    OAuth,
    Aws,
    Kerberos,
}

const MODULES: [(&str, Module); 5] = [
    ("PlainLoginModule", Module::Plain),
    ("ScramLoginModule", Module::Scram),
    ("OAuthBearerLoginModule", Module::OAuth),
    ("IAMLoginModule", Module::Aws),
    ("Krb5LoginModule", Module::Kerberos),
];

impl Module {
    pub fn of(jaas: &Jaas) -> Result<Self, SettingsError> {
        let found = MODULES.iter().find(|(name, _)| jaas.is_module(name));
        found.map(|(_, module)| *module).ok_or_else(|| {
            let names = MODULES.map(|(name, _)| name).join(", ");
            SettingsError::unsupported(
                JAAS_KEY,
                format!(
                    "Odraz runs no Java code and has no stand-in for this login module; use one of {names}"
                ),
            )
        })
    }

    fn name(self) -> &'static str {
        MODULES[self as usize].0
    }
}

/// A class that changes where the credentials come from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Handler {
    OAuth,
    Aws,
    AwsOverOAuth,
}

/// `None` marks a class that Kafka uses anyway.
type Class = (&'static str, Option<Handler>);

/// For each key the classes that it may name.
const CLASSES: &[(&str, &[Class])] = &[
    (
        "sasl.login.callback.handler.class",
        &[
            ("OAuthBearerLoginCallbackHandler", Some(Handler::OAuth)),
            ("IAMOAuthBearerLoginCallbackHandler", Some(Handler::AwsOverOAuth)),
        ],
    ),
    (
        "sasl.client.callback.handler.class",
        &[
            ("IAMClientCallbackHandler", Some(Handler::Aws)),
            ("IAMOAuthBearerLoginCallbackHandler", Some(Handler::AwsOverOAuth)),
            ("SaslClientCallbackHandler", None),
            ("OAuthBearerSaslClientCallbackHandler", None),
            ("KerberosClientCallbackHandler", None),
        ],
    ),
    (
        "sasl.login.class",
        &[("DefaultLogin", None), ("KerberosLogin", None), ("OAuthBearerRefreshingLogin", None)],
    ),
    (
        "sasl.oauthbearer.jwt.retriever.class",
        &[("DefaultJwtRetriever", None), ("ClientCredentialsJwtRetriever", None), ("FileJwtRetriever", None)],
    ),
    ("sasl.oauthbearer.jwt.validator.class", &[("DefaultJwtValidator", None), ("ClientJwtValidator", None)]),
];

impl Handler {
    pub fn of(values: &Values) -> Result<Option<Self>, SettingsError> {
        let mut chosen = None;
        for (key, known) in CLASSES.iter().filter(|(key, _)| !values.text(key).is_empty()) {
            let class = values.text(key);
            let Some((_, handler)) = known.iter().find(|(name, _)| name.eq_ignore_ascii_case(simple(class)))
            else {
                let names: Vec<_> = known.iter().map(|(name, _)| *name).collect();
                let problem = format!(
                    "Odraz runs no Java code and has no stand-in for {}; remove the key, or use one of {}",
                    quoted(class),
                    names.join(", ")
                );
                return Err(SettingsError::unsupported(key, problem));
            };
            if chosen.is_some() && handler.is_some() && chosen != *handler {
                return Err(SettingsError::invalid(
                    key,
                    "it does not go with sasl.login.callback.handler.class",
                ));
            }
            chosen = chosen.or(*handler);
        }
        Ok(chosen)
    }
}

pub(super) fn check_fit(
    mechanism: Mechanism,
    module: Option<Module>,
    handler: Option<Handler>,
) -> Result<(), SettingsError> {
    // The two password modules differ in nothing but their names.
    let (modules, handlers): (&[Module], &[Handler]) = match mechanism {
        Mechanism::Plain => (&[Module::Plain, Module::Scram], &[]),
        Mechanism::ScramSha256 | Mechanism::ScramSha512 => (&[Module::Scram, Module::Plain], &[]),
        Mechanism::OAuthBearer => (&[Module::OAuth], &[Handler::OAuth, Handler::AwsOverOAuth]),
        Mechanism::AwsMskIam => (&[Module::Aws], &[Handler::Aws]),
        Mechanism::Gssapi => (&[Module::Kerberos], &[]),
    };
    if let Some(module) = module.filter(|module| !modules.contains(module)) {
        let (given, wanted) = (module.name(), modules[0].name());
        return Err(invalid(format!(
            "{given} does not go with sasl.mechanism={mechanism}, which needs {wanted}"
        )));
    }
    if handler.is_some_and(|handler| !handlers.contains(&handler)) {
        let problem =
            format!("{mechanism} does not go with the callback handler class; change one of the two");
        return Err(SettingsError::invalid("sasl.mechanism", problem));
    }
    Ok(())
}
