//! Properties files, read as Java reads them and also as editors save them.
//!
//! The `java-properties` crate is not used: it rejects escaped surrogate pairs, keeps trailing spaces, ends a
//! continued line at a space after the backslash and takes a non-breaking space for part of a key.

mod placeholders;
mod privacy;
mod syntax;
mod text;
mod writing;

use std::path::Path;

pub use privacy::privacy_warning;
pub use syntax::Entry;
pub use writing::line;

use crate::error::printable;
use crate::{Properties, SettingsError};

/// Reads a local file. Keys come back in lower case, and values without surrounding spaces.
///
/// Only this and [`resolve_placeholders`] resolve `${env:NAME}` and `${file:PATH:KEY}`, so a value that arrives
/// over the network can never make a node read a file or a variable.
pub fn read_properties(path: impl AsRef<Path>) -> Result<Properties, SettingsError> {
    let path = path.as_ref();
    // A line that a later one overrides is never resolved.
    let entries: std::collections::BTreeMap<_, _> =
        read_entries(path)?.into_iter().map(|entry| (entry.key.to_ascii_lowercase(), entry)).collect();
    let mut resolver = placeholders::Resolver::new(entries.get("config.providers").map(|e| e.value.as_str()));
    let mut properties = Properties::new();
    for (key, entry) in &entries {
        let value = resolver
            .resolve(&entry.value)
            .map_err(|problem| at_line(path, entry.line, format!("{}: {problem}", printable(key))))?;
        properties.insert(key.clone(), value.trim().to_owned());
    }
    Ok(properties)
}

/// For a value from this process's own command line, where a secret itself would show in the list of processes.
pub fn resolve_placeholders(key: &str, value: &str) -> Result<String, SettingsError> {
    let resolved = placeholders::Resolver::new(None).resolve(value);
    resolved.map(|value| value.trim().to_owned()).map_err(|problem| SettingsError::invalid(key, problem))
}

fn read_entries(path: &Path) -> Result<Vec<Entry>, SettingsError> {
    parse_entries(path, &read_text(path)?)
}

/// The text of a file of settings, in whichever encoding an editor saved it.
pub fn read_text(path: &Path) -> Result<String, SettingsError> {
    text::read(path).map_err(|problem| SettingsError::Unreadable { path: path.into(), problem })
}

/// Every line of the file at `path`, whose content is `text`. Keys keep their case, and placeholders stay.
pub fn parse_entries(path: &Path, text: &str) -> Result<Vec<Entry>, SettingsError> {
    syntax::parse(text).map_err(|(line, problem)| at_line(path, line, problem.to_owned()))
}

fn at_line(path: &Path, line: usize, problem: String) -> SettingsError {
    SettingsError::Line { path: path.into(), line, problem }
}

/// Splits `KEY=VALUE` from the command line. The value is taken as it is, without escapes or placeholders.
pub fn parse_assignment(text: &str) -> Result<(String, String), SettingsError> {
    match text.split_once('=') {
        Some((key, value)) if !key.trim().is_empty() => {
            Ok((key.trim().to_ascii_lowercase(), value.trim().to_owned()))
        }
        // The text is not repeated, as it may be a password.
        _ => Err(SettingsError::Malformed("write a setting as KEY=VALUE, as in client.id=standby".into())),
    }
}
