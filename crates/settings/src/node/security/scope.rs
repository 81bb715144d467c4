//! The settings as one listener sees them.

use std::collections::BTreeMap;

use super::keys::LISTENER_KEYS;
use crate::security::sasl::Mechanism;
use crate::values::Values;
use crate::{Properties, SettingsError};

pub(super) fn listener_prefix(listener: &str) -> String {
    format!("listener.name.{}.", listener.to_ascii_lowercase())
}

pub(super) fn mechanism_prefix(mechanism: Mechanism) -> String {
    format!("{}.", mechanism.name().to_ascii_lowercase())
}

/// The one key whose empty value is not the same as none.
pub(super) fn is_blank(key: &str, value: &str) -> bool {
    value.trim().is_empty() && !key.ends_with("ssl.endpoint.identification.algorithm")
}

/// A key behind the mechanism's prefix wins over one behind the listener's, and that over the bare key.
pub(super) struct Scope {
    pub properties: Properties,
    /// Each key as it was written.
    spellings: BTreeMap<String, String>,
    prefix: String,
}

impl Scope {
    pub fn new(all: &Properties, listener: &str, mechanism: Option<Mechanism>) -> Self {
        let of_listener = listener_prefix(listener);
        let of_mechanism = mechanism.map(|mechanism| of_listener.clone() + &mechanism_prefix(mechanism));
        let mut scope =
            Self { properties: Properties::new(), spellings: BTreeMap::new(), prefix: String::new() };
        for prefix in [String::new(), of_listener].into_iter().chain(of_mechanism) {
            // A line that a template left empty must not undo the bare key, which may ask for a certificate.
            for (written, value) in all.iter().filter(|(key, value)| !is_blank(key, value)) {
                if let Some(key) = written.strip_prefix(&prefix) {
                    scope.properties.insert(key.to_owned(), value.clone());
                    scope.spellings.insert(key.to_owned(), written.clone());
                }
            }
            scope.prefix = prefix;
        }
        scope
    }

    pub fn is_prefixed(&self, key: &str) -> bool {
        self.spellings.get(key).is_some_and(|written| written != key)
    }

    /// An error names its key as it was written, or as it could be.
    pub fn read<T>(
        &self,
        read: impl FnOnce(&Values) -> Result<T, SettingsError>,
    ) -> Result<T, SettingsError> {
        Values::checked(LISTENER_KEYS, &self.properties).and_then(|values| read(&values)).map_err(
            |mut error| {
                if let SettingsError::InvalidValue { key, .. }
                | SettingsError::Unsupported { key, .. }
                | SettingsError::UnknownKey { key, .. } = &mut error
                {
                    *key =
                        self.spellings.get(key).cloned().unwrap_or_else(|| format!("{}{key}", self.prefix));
                }
                error
            },
        )
    }
}
