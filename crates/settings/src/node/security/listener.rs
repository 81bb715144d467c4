//! What one listener asks of those who connect.

use std::collections::BTreeMap;
use std::time::Duration;

use super::JAAS;
use super::principals::PrincipalRules;
use super::scope::Scope;
use super::tokens::TokenRules;
use crate::error::quoted;
use crate::key::list_items;
use crate::security::sasl::{Jaas, Mechanism};
use crate::security::tls::{ClientAuth, TlsSettings};
use crate::security::{Secret, SecurityProtocol};
use crate::values::Values;
use crate::{Properties, SettingsError};

pub(super) const MECHANISMS: [Mechanism; 4] =
    [Mechanism::Plain, Mechanism::ScramSha256, Mechanism::ScramSha512, Mechanism::OAuthBearer];

/// With neither part, it is plaintext.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ListenerSecurity {
    pub tls: Option<ListenerTls>,
    pub sasl: Option<ListenerSasl>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ListenerTls {
    pub settings: TlsSettings,
    pub client_auth: ClientAuth,
    /// `None` where a login names the principal.
    pub principal_rules: Option<PrincipalRules>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ListenerSasl {
    /// Never empty.
    pub offers: Vec<Offer>,
    pub max_frame_bytes: usize,
    pub failure_delay: Duration,
}

/// An enabled mechanism.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Offer {
    pub mechanism: Mechanism,
    pub max_session: Option<Duration>,
    /// By user. For PLAIN they are all of them, and for SCRAM those of the nodes.
    pub passwords: BTreeMap<String, Secret>,
    /// For OAUTHBEARER.
    pub tokens: Option<TokenRules>,
}

impl ListenerSecurity {
    /// `own_mechanism` is that with which this node logs in to the same listener of the others.
    pub(super) fn parse(
        properties: &Properties,
        name: &str,
        protocol: SecurityProtocol,
        own_mechanism: Option<Mechanism>,
    ) -> Result<Self, SettingsError> {
        let scope = Scope::new(properties, name, None);
        let offer = |mechanism| {
            let is_own = own_mechanism == Some(mechanism);
            Scope::new(properties, name, Some(mechanism))
                .read(|values| Offer::parse(values, mechanism, is_own))
        };
        let sasl = || {
            let mechanisms = scope.read(|values| mechanisms(values, own_mechanism))?;
            Ok::<_, SettingsError>(ListenerSasl {
                offers: mechanisms.into_iter().map(offer).collect::<Result<_, _>>()?,
                max_frame_bytes: scope.read(|values| values.get("sasl.server.max.receive.size"))?,
                failure_delay: scope
                    .read(|values| values.millis("connection.failed.authentication.delay.ms"))?,
            })
        };
        let tls = || scope.read(|values| ListenerTls::parse(&scope, values, protocol));
        Ok(Self {
            tls: protocol.uses_tls().then(tls).transpose()?,
            sasl: protocol.uses_sasl().then(sasl).transpose()?,
        })
    }

    /// Whether nobody gets in without saying who they are.
    pub fn authenticates(&self) -> bool {
        self.sasl.is_some() || self.tls.as_ref().is_some_and(|tls| tls.client_auth == ClientAuth::Required)
    }
}

impl ListenerTls {
    fn parse(scope: &Scope, values: &Values, protocol: SecurityProtocol) -> Result<Self, SettingsError> {
        let settings = TlsSettings::parse(&scope.properties)?;
        if settings.key_store.is_none() {
            let problem = "a listener with TLS needs a private key and its certificate; name their file here";
            return Err(SettingsError::invalid("ssl.keystore.location", problem));
        }
        let has_login = protocol.uses_sasl();
        let counts = !has_login || scope.is_prefixed("ssl.client.auth");
        let principal_rules = values.get("ssl.principal.mapping.rules")?;
        Ok(Self {
            settings,
            client_auth: if counts { values.get("ssl.client.auth")? } else { ClientAuth::None },
            principal_rules: (!has_login).then_some(principal_rules),
        })
    }
}

pub(super) fn mechanism(key: &str, name: &str) -> Result<Mechanism, SettingsError> {
    name.parse().ok().filter(|mechanism| MECHANISMS.contains(mechanism)).ok_or_else(|| {
        let choices = MECHANISMS.map(Mechanism::name).join(", ");
        match name {
            "" => {
                SettingsError::invalid(key, format!("a listener with SASL needs it; choose from {choices}"))
            }
            name => SettingsError::unsupported(
                key,
                format!("no listener offers {}; choose from {choices}", quoted(name)),
            ),
        }
    })
}

fn mechanisms(values: &Values, own: Option<Mechanism>) -> Result<Vec<Mechanism>, SettingsError> {
    const KEY: &str = "sasl.enabled.mechanisms";
    let mut names = list_items(values.text(KEY));
    let mut enabled = vec![mechanism(KEY, names.next().unwrap_or_default())?];
    for name in names {
        let next = mechanism(KEY, name)?;
        if !enabled.contains(&next) {
            enabled.push(next);
        }
    }
    match own.filter(|own| !enabled.contains(own)) {
        Some(own) => Err(SettingsError::invalid(KEY, format!("the nodes log in with {own}; add it"))),
        None => Ok(enabled),
    }
}

impl Offer {
    fn parse(values: &Values, mechanism: Mechanism, is_own: bool) -> Result<Self, SettingsError> {
        let (module, handler) = match mechanism {
            Mechanism::Plain => ("PlainLoginModule", "PlainServerCallbackHandler"),
            Mechanism::OAuthBearer => ("OAuthBearerLoginModule", "OAuthBearerValidatorCallbackHandler"),
            _ => ("ScramLoginModule", "ScramServerCallbackHandler"),
        };
        require_class(values, "sasl.server.callback.handler.class", &[handler])?;
        let jaas = values.is_set(JAAS).then(|| Jaas::parse(values.text(JAAS)));
        let jaas = jaas.transpose().map_err(|error| SettingsError::invalid(JAAS, error))?;
        if jaas.as_ref().is_some_and(|jaas| !jaas.is_module(module)) {
            return Err(SettingsError::unsupported(
                JAAS,
                format!("{mechanism} takes Kafka's {module}, and no other"),
            ));
        }
        let (mut passwords, mut tokens) = (BTreeMap::new(), None);
        match (mechanism, &jaas) {
            (Mechanism::OAuthBearer, _) => {
                let validators = ["BrokerJwtValidator", "DefaultJwtValidator"];
                require_class(values, "sasl.oauthbearer.jwt.validator.class", &validators)?;
                tokens = Some(TokenRules::parse(values, jaas.as_ref())?);
            }
            (Mechanism::Plain, Some(jaas)) => passwords = listed_passwords(jaas, "user_")?,
            (_, Some(jaas)) => passwords = scram_passwords(jaas, is_own)?,
            (_, None) => {}
        }
        if mechanism == Mechanism::Plain && passwords.is_empty() {
            let problem = "list the users here, as in org.apache.kafka.common.security.plain.PlainLoginModule \
                           required user_NAME=\"PASSWORD\"; a JAAS file is not read";
            return Err(SettingsError::invalid(JAAS, problem));
        }
        let max_session = Some(values.millis("connections.max.reauth.ms")?).filter(|limit| !limit.is_zero());
        Ok(Self { mechanism, max_session, passwords, tokens })
    }
}

fn require_class(values: &Values, key: &str, known: &[&str]) -> Result<(), SettingsError> {
    let class = values.text(key);
    let name = class.rsplit('.').next().unwrap_or_default();
    if class.is_empty() || known.iter().any(|known| known.eq_ignore_ascii_case(name)) {
        return Ok(());
    }
    let problem = format!("{} cannot run here; remove the key, or name Kafka's {}", quoted(class), known[0]);
    Err(SettingsError::unsupported(key, problem))
}

/// SCRAM users are in the metadata, which nodes cannot read before they have reached each other. So their logins
/// count as they stand in the file. One that no node uses does not: Kafka never checks it, and it is often a dummy.
fn scram_passwords(jaas: &Jaas, is_own: bool) -> Result<BTreeMap<String, Secret>, SettingsError> {
    if jaas.prefixed("user_").next().is_some() {
        let problem = "SCRAM reads no user_NAME options; remove them, and add users with `odraz user add`";
        return Err(SettingsError::invalid(JAAS, problem));
    }
    let mut passwords = listed_passwords(jaas, "node_")?;
    if is_own && let (Some(user), Some(password)) = (jaas.option("username"), jaas.option("password")) {
        passwords.insert(user.expose().to_owned(), password.clone());
    }
    Ok(passwords)
}

/// An option is named by its place, as its name may be a piece of a password.
fn listed_passwords(jaas: &Jaas, prefix: &str) -> Result<BTreeMap<String, Secret>, SettingsError> {
    const OTHERS: [&str; 4] = ["username", "password", "serviceName", "debug"];
    let mut passwords = BTreeMap::new();
    for ((name, value), place) in jaas.options().zip(1..) {
        match name.split_at_checked(prefix.len()).filter(|(start, _)| start.eq_ignore_ascii_case(prefix)) {
            Some((_, user)) if !user.is_empty() && !value.expose().is_empty() => {
                passwords.insert(user.to_owned(), value.clone());
            }
            None if OTHERS.iter().any(|other| other.eq_ignore_ascii_case(name)) => {}
            _ => {
                let problem =
                    format!("option {place} is not {prefix}NAME=\"PASSWORD\"; correct or remove it");
                return Err(SettingsError::invalid(JAAS, problem));
            }
        }
    }
    Ok(passwords)
}
