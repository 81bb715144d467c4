//! Typed access to the options of a login module.

use super::jaas::without_prefix;
use super::{JAAS_KEY, Jaas};
use crate::SettingsError;
use crate::security::Secret;
use crate::values::Values;

/// Empty where there is no `sasl.jaas.config`.
#[derive(Clone, Copy)]
pub(super) struct Options<'a>(Option<&'a Jaas>);

pub(super) fn invalid(problem: impl ToString) -> SettingsError {
    SettingsError::invalid(JAAS_KEY, problem)
}

impl<'a> Options<'a> {
    pub fn new(jaas: Option<&'a Jaas>) -> Self {
        Self(jaas)
    }

    pub fn are_given(self) -> bool {
        self.0.is_some()
    }

    /// An empty value counts as none.
    pub fn text(self, name: &str) -> Option<&'a str> {
        self.0?.option(name).map(Secret::expose).filter(|value| !value.is_empty())
    }

    /// A setting that has both an option and a key.
    pub fn or_key(
        self,
        name: &str,
        values: &Values<'a>,
        key: &str,
    ) -> Result<Option<&'a str>, SettingsError> {
        match (self.text(name), values.text(key)) {
            (option, "") => Ok(option),
            (Some(option), value) if option != value => Err(SettingsError::invalid(
                key,
                format!("it differs from {name} in {JAAS_KEY}; remove one of the two"),
            )),
            (_, value) => Ok(Some(value)),
        }
    }

    pub fn flag(self, name: &str) -> Result<bool, SettingsError> {
        let text = self.text(name).unwrap_or("false").trim().to_ascii_lowercase();
        text.parse().map_err(|_| invalid(format!("{name} must be true or false")))
    }

    pub fn prefixed(self, prefix: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
        let found = self.0.into_iter().flat_map(move |jaas| jaas.prefixed(prefix));
        found.map(|(name, value)| (name, value.expose()))
    }

    /// Refuses an option that is neither one of `known` nor starts with one of `prefixes`. It is named by its
    /// place, as its name may be a piece of a secret.
    pub fn refuse_others(self, known: &[&str], prefixes: &[&str]) -> Result<(), SettingsError> {
        // Vendors' examples put these into every module.
        const HARMLESS: [&str; 2] = ["serviceName", "debug"];
        let is_known = |name: &str| {
            known.iter().chain(&HARMLESS).any(|known| known.eq_ignore_ascii_case(name))
                || prefixes.iter().any(|prefix| without_prefix(name, prefix).is_some())
        };
        let mut names = self.0.into_iter().flat_map(Jaas::options).map(|(name, _)| name).zip(1..);
        let Some((_, place)) = names.find(|(name, _)| !is_known(name)) else { return Ok(()) };
        let names = known.iter().map(|name| (*name).to_owned());
        let names: Vec<_> = names.chain(prefixes.iter().map(|prefix| format!("{prefix}*"))).collect();
        Err(SettingsError::unsupported(
            JAAS_KEY,
            format!(
                "option {place} is not known; correct or remove it. This login takes {}",
                names.join(", ")
            ),
        ))
    }
}
