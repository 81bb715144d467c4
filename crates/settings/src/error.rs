//! The one error of this crate. No variant ever holds a secret's value.

use std::path::PathBuf;

/// Long enough for any topic name, short enough for a terminal.
const MAX_QUOTED_CHARS: usize = 260;

/// Why a file, a key or a value was not accepted.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SettingsError {
    #[error("cannot read {}: {problem}", path.display())]
    Unreadable { path: PathBuf, problem: String },
    #[error("{}, line {line}: {problem}", path.display())]
    Line { path: PathBuf, line: usize, problem: String },
    #[error("unknown key {}; {}", quoted(key), advice(*suggestion))]
    UnknownKey { key: String, suggestion: Option<&'static str> },
    #[error("{}: {problem}", printable(key))]
    InvalidValue { key: String, problem: String },
    /// A setting that Kafka has, and that would do harm if it were ignored.
    #[error("{}: {problem}", printable(key))]
    Unsupported { key: String, problem: String },
    /// An address, duration, pattern, name or assignment, apart from any key.
    #[error("{0}")]
    Malformed(String),
}

impl SettingsError {
    pub(crate) fn invalid(key: &str, problem: impl ToString) -> Self {
        Self::InvalidValue { key: key.to_owned(), problem: problem.to_string() }
    }

    pub(crate) fn unsupported(key: &str, problem: impl ToString) -> Self {
        Self::Unsupported { key: key.to_owned(), problem: problem.to_string() }
    }
}

fn advice(suggestion: Option<&str>) -> String {
    match suggestion {
        Some(known) => format!("did you mean '{known}'?"),
        None => "docs/configuration.md lists the keys".to_owned(),
    }
}

/// A user's text, shortened and without characters that a terminal would obey or hide.
pub(crate) fn printable(text: &str) -> String {
    let mut shown = String::new();
    for (count, character) in text.chars().enumerate() {
        match character {
            _ if count == MAX_QUOTED_CHARS => return shown + "...",
            '\\' | '\'' | '"' => shown.push(character),
            _ => shown.extend(character.escape_debug()),
        }
    }
    shown
}

pub(crate) fn quoted(text: &str) -> String {
    format!("'{}'", printable(text))
}
