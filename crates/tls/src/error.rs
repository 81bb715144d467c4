//! Why TLS cannot be set up.

use odraz_settings::SettingsError;
use odraz_settings::security::tls::{Material, Place};

/// A setting, and what is wrong with it or with the store that it names. It never holds a secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TlsError {
    #[error("{setting}: {problem}")]
    Unusable { setting: &'static str, problem: String },
    #[error(transparent)]
    Settings(#[from] SettingsError),
}

impl TlsError {
    pub(crate) fn new(setting: &'static str, problem: impl Into<String>) -> Self {
        Self::Unusable { setting, problem: problem.into() }
    }

    pub(crate) fn about(material: &Material, problem: impl AsRef<str>) -> Self {
        let problem = problem.as_ref();
        match &material.place {
            Place::File(path) => {
                // In full, as a relative path starts at the working directory and not at the properties file.
                let path = std::path::absolute(path).unwrap_or_else(|_| path.clone());
                Self::new(material.setting, format!("cannot use {path:?}: {problem}"))
            }
            Place::Inline(_) => Self::new(material.setting, problem),
        }
    }
}
