//! The client's end of a login, whatever the mechanism.
//!
//! Send the message that [`Credentials::start`] gives, hand each reply to [`Exchange::step`], and send what
//! that returns, until it returns `None`. A re-authentication is a new exchange.

mod aws;
#[cfg(feature = "gssapi")]
mod kerberos;
mod oauth;
mod renewed;
mod scram;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt;
use std::sync::Arc;

use odraz_settings::security::sasl::{AwsLogin, Login, Mechanism, PasswordLogin};

use crate::http::HttpError;
use crate::scram::Hash;

#[cfg(not(feature = "gssapi"))]
const NO_KERBEROS: &str = "this build of Odraz has no Kerberos (GSSAPI); install the headers of MIT Kerberos and \
    libclang (Debian: libkrb5-dev and libclang-dev), and build it with `cargo build --release --features gssapi`";

/// Why a login failed on this side. No variant holds a secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LoginError {
    /// It will fail again until someone changes a setting, a file or an account.
    #[error("{0}")]
    Refused(String),
    /// A server that hands out credentials did not answer. A later try may work.
    #[error("{0}")]
    Unavailable(String),
    /// The broker broke the mechanism's rules, or could not prove who it is.
    #[error("{0}")]
    Broker(String),
}

impl LoginError {
    fn within(mut self, context: &str) -> Self {
        let (Self::Refused(text) | Self::Unavailable(text) | Self::Broker(text)) = &mut self;
        *text = format!("{context}: {text}");
        self
    }
}

impl From<HttpError> for LoginError {
    fn from(error: HttpError) -> Self {
        match error {
            HttpError::Unusable(text) => Self::Refused(text),
            HttpError::Unreachable(text) => Self::Unavailable(text),
        }
    }
}

/// The variables in which AWS's credentials are looked for.
pub struct Environment(pub BTreeMap<String, String>);

impl Environment {
    fn of_process() -> Self {
        let as_text =
            |(name, value): (OsString, OsString)| name.into_string().ok().zip(value.into_string().ok());
        let variables = std::env::vars_os().filter_map(as_text);
        Self(variables.filter(|(name, _)| name.starts_with("AWS_") || name == "HOME").collect())
    }

    /// An empty value counts as none.
    fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
    }
}

/// What all connections with one login share: the secrets, and the keys and tokens made from them.
/// Clones share it too.
#[derive(Clone)]
pub struct Credentials {
    mechanism: Mechanism,
    holder: Holder,
}

#[derive(Clone)]
enum Holder {
    Plain(Arc<PasswordLogin>),
    Scram(Arc<scram::Password>),
    OAuth(Arc<oauth::Tokens>),
    AwsMskIam(Arc<aws::Account>),
    AwsOverOAuth(Arc<aws::Account>),
    #[cfg(feature = "gssapi")]
    Kerberos(Arc<kerberos::Principal>),
}

impl fmt::Debug for Credentials {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Credentials").field("mechanism", &self.mechanism).finish_non_exhaustive()
    }
}

impl Credentials {
    /// Contacts nobody, reads no file and needs no runtime.
    pub fn new(login: &Login) -> Result<Self, LoginError> {
        Self::in_environment(login, Environment::of_process())
    }

    /// [`Self::new`] with other variables than those of this process.
    pub fn in_environment(login: &Login, environment: Environment) -> Result<Self, LoginError> {
        let account = |login: &AwsLogin| aws::Account::new(login.clone(), environment).into();
        let scram =
            |hash, login: &PasswordLogin| Holder::Scram(scram::Password::new(hash, login.clone()).into());
        let holder = match login {
            Login::Plain(login) => Holder::Plain(login.clone().into()),
            Login::ScramSha256(login) => scram(Hash::Sha256, login),
            Login::ScramSha512(login) => scram(Hash::Sha512, login),
            Login::OAuth(login) => Holder::OAuth(oauth::Tokens::new(*login.clone()).into()),
            Login::AwsMskIam(login) => Holder::AwsMskIam(account(login)),
            Login::AwsOverOAuth(login) => Holder::AwsOverOAuth(account(login)),
            #[cfg(feature = "gssapi")]
            Login::Kerberos(login) => Holder::Kerberos(kerberos::Principal::new(login.clone()).into()),
            #[cfg(not(feature = "gssapi"))]
            Login::Kerberos(_) => return Err(LoginError::Refused(NO_KERBEROS.into())),
        };
        Ok(Self { mechanism: login.mechanism(), holder })
    }

    /// The mechanism to name in the handshake.
    pub fn mechanism(&self) -> Mechanism {
        self.mechanism
    }

    /// Begins a login at the broker with this host name, and gives the first message. It may wait for a token
    /// server or a KDC.
    pub async fn start(&self, host: &str) -> Result<(Exchange, Vec<u8>), LoginError> {
        let (state, message) = match &self.holder {
            Holder::Plain(login) => {
                let message = format!("\0{}\0{}", login.username.expose(), login.password.expose());
                (State::LastSent, message.into_bytes())
            }
            Holder::Scram(password) => {
                let (first, message) = scram::FirstSent::new(password.clone(), crate::scram::nonce());
                (State::ScramFirst(first), message)
            }
            Holder::OAuth(tokens) => (State::TokenSent(Some(tokens.clone())), tokens.first_message().await?),
            Holder::AwsMskIam(account) => (State::LastSent, account.payload(host).await?),
            Holder::AwsOverOAuth(account) => {
                (State::TokenSent(None), oauth::message(&account.token(host).await?, &BTreeMap::new()))
            }
            #[cfg(feature = "gssapi")]
            Holder::Kerberos(principal) => {
                let (context, message) = principal.start(host).await?;
                (State::Kerberos(context), message)
            }
        };
        Ok((Exchange(state), message))
    }
}

/// One login on one connection.
pub struct Exchange(State);

enum State {
    /// A reply without an error code ends the login.
    LastSent,
    ScramFirst(scram::FirstSent),
    ScramFinal(scram::FinalSent),
    TokenSent(Option<Arc<oauth::Tokens>>),
    TokenRefused,
    #[cfg(feature = "gssapi")]
    Kerberos(kerberos::Context),
    Over,
}

impl Exchange {
    /// Takes the bytes of a reply without an error code, and gives the next message, or `None` once logged in.
    pub async fn step(&mut self, reply: &[u8]) -> Result<Option<Vec<u8>>, LoginError> {
        let (state, message) = match std::mem::replace(&mut self.0, State::Over) {
            State::LastSent => return Ok(None),
            State::ScramFirst(first) => {
                let (last, message) = first.answer(reply).await?;
                (State::ScramFinal(last), message)
            }
            State::ScramFinal(last) => return last.check(reply).map(|()| None),
            State::TokenSent(_) if reply.is_empty() => return Ok(None),
            // The broker gives its error only once the refusal is acknowledged.
            State::TokenSent(tokens) => {
                tokens.inspect(|tokens| tokens.doubt());
                (State::TokenRefused, vec![1])
            }
            State::TokenRefused => return Err(LoginError::Refused("the broker refused the token".into())),
            #[cfg(feature = "gssapi")]
            State::Kerberos(context) => {
                let (context, message) = context.answer(reply).await?;
                (context.map_or(State::LastSent, State::Kerberos), message)
            }
            State::Over => return Err(LoginError::Broker("the login is already over".into())),
        };
        self.0 = state;
        Ok(Some(message))
    }
}

/// Reads `reply` as each kind of text that a login fetches, so that `tools/fuzz` needs no network.
#[doc(hidden)]
pub fn parse_for_fuzzing(reply: crate::http::Reply) {
    let _ = oauth::granted(&reply);
    aws::parse_for_fuzzing(reply);
}
