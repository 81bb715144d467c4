//! Settings given by a file and by `--set`.

use std::path::Path;

use odraz_settings::properties::{privacy_warning, resolve_placeholders};
use odraz_settings::security::SecurityProtocol;
use odraz_settings::{Properties, SettingsError, parse_assignment, read_properties};

use crate::failure::Failure;
use crate::output;

/// Assignments are parsed here and not by clap, whose errors would repeat a password.
pub fn gather(file: Option<&Path>, assignments: &[String]) -> Result<Properties, SettingsError> {
    let mut properties = file.map(read_properties).transpose()?.unwrap_or_default();
    let emptiness = file.filter(|_| properties.is_empty()).map(|path| format!("{path:?} holds no settings"));
    output::notices(emptiness.as_slice());
    output::notices(file.and_then(privacy_warning).as_slice());
    for assignment in assignments {
        let (key, value) = parse_assignment(assignment)?;
        let value = resolve_placeholders(&key, &value)?;
        properties.insert(key, value);
    }
    Ok(properties)
}

/// Puts the content of a mirror's stores in place of their paths, as any node may have to connect.
pub fn inline_stores(properties: &mut Properties) -> Result<(), Failure> {
    let protocol = properties.get("security.protocol").and_then(|name| name.parse().ok());
    if protocol.is_none_or(SecurityProtocol::uses_tls) {
        odraz_tls::inline_stores(properties).map_err(|error| Failure::Usage(error.to_string()))?;
    }
    Ok(())
}

#[derive(Debug, Default, clap::Args)]
pub struct StoreFlags {
    /// Send the paths of key and trust stores, not their content: each node reads its own copy, under its mirror.allowed.paths
    #[arg(long)]
    stores_on_nodes: bool,
}

impl StoreFlags {
    pub fn apply(&self, properties: &mut Properties) -> Result<(), Failure> {
        if self.stores_on_nodes { Ok(()) } else { inline_stores(properties) }
    }
}
