//! Names as they must be written in a command that a person is told to type.

pub fn quoted(text: &str) -> String {
    let is_plain = |character: char| character.is_ascii_alphanumeric() || "_-.,:=/@".contains(character);
    match !text.is_empty() && text.chars().all(is_plain) {
        true => text.to_owned(),
        false => format!("'{}'", text.replace('\'', r"'\''")),
    }
}

/// A pattern that matches no other topic.
pub fn topic_pattern(topic: &str) -> String {
    quoted(&topic.replace('.', r"\."))
}
