//! Kafka's rules for topic names, which mirror names share.

use crate::SettingsError;
use crate::error::quoted;

const MAX_NAME_BYTES: usize = 249;

pub(crate) fn is_name_char(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '.' | '_' | '-')
}

/// Checks a name. `kind` is the word for it in the error: `"topic"` or `"mirror"`.
pub fn validate_name(kind: &str, name: &str) -> Result<(), SettingsError> {
    let rule = if name.is_empty() {
        "it must not be empty".to_owned()
    } else if name == "." || name == ".." {
        "'.' and '..' are reserved".to_owned()
    } else if !name.chars().all(is_name_char) {
        "use only ASCII letters, digits, '.', '_' and '-'".to_owned()
    } else if name.len() > MAX_NAME_BYTES {
        format!("use at most {MAX_NAME_BYTES} characters")
    } else {
        return Ok(());
    };
    Err(SettingsError::Malformed(format!("{} is not a valid {kind} name: {rule}", quoted(name))))
}
