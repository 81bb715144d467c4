//! A Kerberos login, with the options of Java's `Krb5LoginModule`.

use std::path::{Path, PathBuf};

use super::JAAS_KEY;
use super::jaas::without_prefix;
use super::options::{Options, invalid};
use crate::SettingsError;
use crate::values::Values;

const SERVICE_KEY: &str = "sasl.kerberos.service.name";
const KEYTAB_KEY: &str = "sasl.kerberos.keytab";

/// All but the first five only steer Java's own handling of tickets.
const OPTIONS: &[&str] = &[
    "principal",
    "useKeyTab",
    "keyTab",
    "useTicketCache",
    "ticketCache",
    "storeKey",
    "doNotPrompt",
    "renewTGT",
    "renewTicket",
    "refreshKrb5Config",
    "isInitiator",
    "client",
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KerberosLogin {
    /// The first part of the brokers' principals.
    pub service: String,
    /// `None` takes the one whose tickets are in the cache.
    pub principal: Option<String>,
    pub tickets: Tickets,
}

/// Where tickets come from. Without a path it is the system's default.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Tickets {
    Keytab(Option<PathBuf>),
    /// A cache that another program, such as `kinit`, keeps filled.
    Cache(Option<PathBuf>),
}

impl KerberosLogin {
    pub(super) fn parse<'a>(values: &Values<'a>, options: Options<'a>) -> Result<Self, SettingsError> {
        options.refuse_others(OPTIONS, &[])?;
        let service = options.or_key("serviceName", values, SERVICE_KEY)?.ok_or_else(|| {
            SettingsError::invalid(SERVICE_KEY, "set it to the name in the brokers' principals, often kafka")
        })?;
        let principal = options.or_key("principal", values, "sasl.kerberos.principal")?;
        let keytab = options.or_key("keyTab", values, KEYTAB_KEY)?;
        let tickets = if options.flag("useKeyTab")? || !values.text(KEYTAB_KEY).is_empty() {
            if principal.is_none() {
                return Err(invalid("a keytab needs principal=\"NAME@REALM\", or sasl.kerberos.principal"));
            }
            Tickets::Keytab(keytab.map(path))
        } else if options.flag("useTicketCache")? || !options.are_given() {
            Tickets::Cache(options.text("ticketCache").map(path))
        } else {
            return Err(invalid("Odraz asks for no password; set useKeyTab=true or useTicketCache=true"));
        };
        Ok(Self { service: service.to_owned(), principal: principal.map(str::to_owned), tickets })
    }

    pub(super) fn files(&self) -> Vec<(&'static str, &Path)> {
        let (Tickets::Keytab(path) | Tickets::Cache(path)) = &self.tickets;
        path.iter().map(|path| (JAAS_KEY, path.as_path())).collect()
    }

    pub(super) fn machine_identity(&self) -> Option<&'static str> {
        match self.tickets {
            Tickets::Keytab(None) => Some("the machine's Kerberos keytab"),
            Tickets::Cache(None) => Some("the machine's Kerberos ticket cache"),
            _ => None,
        }
    }
}

/// Java and the Kerberos tools both allow `FILE:` before a path.
fn path(text: &str) -> PathBuf {
    without_prefix(text, "file://").or_else(|| without_prefix(text, "file:")).unwrap_or(text).into()
}
