//! Settings given by a file and by `--set`.

use std::path::Path;

use odraz_settings::{Properties, SettingsError, parse_assignment, read_properties};

/// Assignments are parsed here and not by clap, whose errors would repeat a password.
pub fn gather(file: Option<&Path>, assignments: &[String]) -> Result<Properties, SettingsError> {
    let mut properties = file.map(read_properties).transpose()?.unwrap_or_default();
    for assignment in assignments {
        let (key, value) = parse_assignment(assignment)?;
        properties.insert(key, value);
    }
    Ok(properties)
}
