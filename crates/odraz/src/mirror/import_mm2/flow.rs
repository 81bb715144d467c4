//! One flow from a source to a target, in the keys of MirrorMaker 2's connectors.

use std::collections::BTreeMap;

use super::input::Setting;
use super::reasons;
use crate::failure::Failure;

pub struct Flow<'a> {
    source: &'a str,
    target: &'a str,
    config: BTreeMap<String, &'a Setting>,
}

impl<'a> Flow<'a> {
    /// The aliases count unless the config gives others.
    pub fn between(source: &'a str, target: &'a str) -> Self {
        Self { source, target, config: BTreeMap::new() }
    }

    pub fn source(&self) -> &'a str {
        self.take("source.cluster.alias").unwrap_or(self.source)
    }

    pub fn target(&self) -> &'a str {
        self.take("target.cluster.alias").unwrap_or(self.target)
    }

    /// Overrides what the key had.
    pub fn set(&mut self, key: impl Into<String>, setting: &'a Setting) {
        if let Some(old) = self.config.insert(key.into(), setting) {
            old.leave(reasons::OVERRIDDEN);
        }
    }

    pub fn get(&self, key: &str) -> Option<&'a Setting> {
        self.config.get(key).copied()
    }

    pub fn take(&self, key: &str) -> Option<&'a str> {
        self.get(key).map(Setting::carry)
    }

    pub fn flag(&self, key: &str) -> Result<Option<bool>, Failure> {
        self.get(key).map(Setting::as_flag).transpose()
    }

    pub fn take_flag(&self, key: &str) -> Result<Option<bool>, Failure> {
        self.take(key);
        self.flag(key)
    }

    /// The settings whose keys begin with `prefix`, each with the rest of its key.
    pub fn under(&self, prefix: &str) -> Vec<(&str, &'a Setting)> {
        self.config.iter().filter_map(|(key, setting)| Some((key.strip_prefix(prefix)?, *setting))).collect()
    }

    /// Gives a reason to each setting that the translation has not dealt with.
    pub fn leave_the_rest(&self) {
        self.config.iter().for_each(|(key, setting)| setting.leave(reasons::of(key)));
    }
}

/// A class's name without its package.
pub fn class_name(value: &str) -> &str {
    value.rsplit('.').next().unwrap_or(value)
}

pub fn list_items(value: &str) -> Vec<&str> {
    value.split(',').map(str::trim).filter(|item| !item.is_empty()).collect()
}
