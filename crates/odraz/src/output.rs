//! Standard output and standard error, which never panic, and text made safe for a terminal.

use std::fmt::Write as _;
use std::io::{self, IsTerminal, Write as _};

pub use odraz_settings::span;

pub use odraz_settings::counted;

use crate::failure::Failure;

/// Whether anyone still reads standard output.
#[derive(Debug, PartialEq, Eq)]
pub enum Reader {
    Present,
    Gone,
}

/// Prints a result. Text from elsewhere in it must be [`escaped`] already.
pub fn print(text: &str) -> Result<Reader, Failure> {
    let mut stdout = io::stdout().lock();
    match writeln!(stdout, "{text}").and_then(|()| stdout.flush()) {
        Ok(()) => Ok(Reader::Present),
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(Reader::Gone),
        Err(error) => Err(Failure::Work(format!("cannot write to standard output: {error}"))),
    }
}

/// Set by a node whose log is JSON, so that every line on standard error is.
pub static NOTE_FORMAT: std::sync::OnceLock<fn(&str) -> String> = std::sync::OnceLock::new();

/// Prints one line on standard error. If that fails, there is nowhere left to say so.
pub fn note(line: &str) {
    let _ =
        writeln!(io::stderr(), "{}", NOTE_FORMAT.get().map_or_else(|| escaped(line), |format| format(line)));
}

pub fn notices(notices: &[String]) {
    notices.iter().for_each(|notice| note(&format!("notice: {notice}")));
}

pub fn takes_colour(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

/// Control characters, and those that break or reorder a line.
fn steers_terminal(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

pub fn escaped(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        if steers_terminal(character) {
            safe.extend(character.escape_default());
        } else {
            safe.push(character);
        }
    }
    safe
}

/// JSON on one line. Also escapes what JSON allows but a terminal would obey.
pub fn json(value: &impl serde::Serialize) -> Result<String, Failure> {
    let text =
        serde_json::to_string(value).map_err(|error| Failure::Work(format!("cannot write JSON: {error}")))?;
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        if steers_terminal(character) {
            let _ = write!(safe, "\\u{:04x}", u32::from(character));
        } else {
            safe.push(character);
        }
    }
    Ok(safe)
}

/// Text as one word of a shell's command.
pub fn shell_word(text: &str) -> String {
    let is_plain = |character: char| character.is_ascii_alphanumeric() || "._-/:,=".contains(character);
    if !text.is_empty() && text.chars().all(is_plain) {
        return text.to_owned();
    }
    format!("'{}'", text.replace('\'', r"'\''"))
}

#[cfg(test)]
mod tests {
    use super::*;

    const STEERING: &str = "é\n\u{1b}[2J\u{9b}\u{202e}";

    #[test]
    fn text_cannot_steer_a_terminal() {
        assert_eq!(escaped(STEERING), r"é\n\u{1b}[2J\u{9b}\u{202e}");
    }

    #[test]
    fn json_cannot_steer_a_terminal_and_keeps_its_value() {
        let text = json(&STEERING).unwrap();
        assert!(!text.contains(steers_terminal));
        assert_eq!(serde_json::from_str::<String>(&text).unwrap(), STEERING);
    }
}
