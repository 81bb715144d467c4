//! Typed access to properties through a key table.

use std::fmt::Display;
use std::str::FromStr;
use std::time::Duration;

use crate::key::find;
use crate::{KeyDef, Properties, SettingsError};

pub(crate) struct Values<'a> {
    table: &'static [KeyDef],
    properties: &'a Properties,
}

impl<'a> Values<'a> {
    /// Validates every key that the table has. Fixed words may be in any letter case.
    pub fn checked(table: &'static [KeyDef], properties: &'a Properties) -> Result<Self, SettingsError> {
        for def in table {
            if let Some(value) = properties.get(def.name) {
                def.validate(&def.respelled(value))?;
            }
        }
        Ok(Self { table, properties })
    }

    pub fn is_set(&self, key: &str) -> bool {
        self.properties.contains_key(key)
    }

    /// The value or else the default; empty if there is neither.
    pub fn text(&self, key: &str) -> &'a str {
        let given = self.properties.get(key).map(|value| value.trim());
        given.or_else(|| find(self.table, key)?.default).unwrap_or_default()
    }

    pub fn get<T: FromStr<Err: Display>>(&self, key: &str) -> Result<T, SettingsError> {
        self.text(key).parse().map_err(|problem| SettingsError::invalid(key, problem))
    }

    pub fn optional<T: FromStr<Err: Display>>(&self, key: &str) -> Result<Option<T>, SettingsError> {
        if self.text(key).is_empty() { Ok(None) } else { self.get(key).map(Some) }
    }

    pub fn millis(&self, key: &str) -> Result<Duration, SettingsError> {
        self.get(key).map(Duration::from_millis)
    }
}
