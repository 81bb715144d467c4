//! The value of `sasl.jaas.config`: `CLASS FLAG NAME=VALUE ... ;`.
//!
//! No error quotes the text. After a missing quote, any part of it may be a piece of a password.

use crate::SettingsError;
use crate::security::Secret;

const FLAGS: [&str; 4] = ["required", "requisite", "sufficient", "optional"];
const FORM: &str = "write it as in ...PlainLoginModule required username=\"NAME\" password=\"SECRET\";";

/// One login module with its options.
#[derive(Clone, PartialEq, Eq)]
pub struct Jaas {
    class: String,
    options: Vec<(String, Secret)>,
}

impl std::fmt::Debug for Jaas {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Jaas").finish_non_exhaustive()
    }
}

impl Jaas {
    /// Reads what Kafka reads, and also values without quotes, a text without its final semicolon, and one
    /// that is still inside the quotes of a shell or the `KafkaClient { };` of a JAAS file.
    pub fn parse(text: &str) -> Result<Self, SettingsError> {
        let text = text.trim_matches(is_space);
        let unwrapped = ['"', '\''].iter().find_map(|&quote| text.strip_prefix(quote)?.strip_suffix(quote));
        Scanner { rest: unwrapped.unwrap_or(text) }.module().map_err(SettingsError::Malformed)
    }

    /// The module's class with its package.
    pub fn class(&self) -> &str {
        &self.class
    }

    /// Whether the module's class has this name, in any package, since libraries ship renamed copies.
    pub fn is_module(&self, simple_name: &str) -> bool {
        simple(&self.class).eq_ignore_ascii_case(simple_name)
    }

    /// The option of this name in any letter case. As in Java, the last one counts.
    pub fn option(&self, name: &str) -> Option<&Secret> {
        self.options().filter(|(given, _)| given.eq_ignore_ascii_case(name)).map(|(_, value)| value).last()
    }

    /// Every option in the order of the text, with its name as written.
    pub fn options(&self) -> impl Iterator<Item = (&str, &Secret)> {
        self.options.iter().map(|(name, value)| (name.as_str(), value))
    }

    /// The options whose names start with `prefix` in any letter case, such as `user_`, without it.
    pub fn prefixed<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = (&'a str, &'a Secret)> {
        self.options().filter_map(move |(name, value)| Some((without_prefix(name, prefix)?, value)))
    }
}

pub(super) fn without_prefix<'a>(text: &'a str, prefix: &str) -> Option<&'a str> {
    let (start, rest) = text.split_at_checked(prefix.len())?;
    start.eq_ignore_ascii_case(prefix).then_some(rest)
}

/// A class's name without its package.
pub(super) fn simple(class: &str) -> &str {
    class.rsplit('.').next().unwrap_or(class)
}

fn is_space(character: char) -> bool {
    character.is_whitespace() || matches!(character, '\u{feff}' | '\u{200b}')
}

struct Scanner<'a> {
    rest: &'a str,
}

impl<'a> Scanner<'a> {
    fn module(mut self) -> Result<Jaas, String> {
        let mut class = self.word()?;
        let in_braces = self.take('{')?;
        if in_braces {
            class = self.word()?;
        }
        if class.is_empty() || self.take('=')? {
            return Err(format!("it does not start with a login module; {FORM}"));
        }
        let flag = self.word()?;
        if !FLAGS.iter().any(|known| known.eq_ignore_ascii_case(flag)) {
            return Err(format!(
                "the word 'required' must follow the login module; {FORM} \
                 A line that goes on must end with a space and a backslash"
            ));
        }
        let mut options = Vec::new();
        while !(self.take(';')? || self.rest.is_empty() || (in_braces && self.rest.starts_with('}'))) {
            let option =
                self.option().map_err(|problem| format!("option {} {problem}", options.len() + 1))?;
            options.push(option);
        }
        while self.take(';')? || (in_braces && self.take('}')?) {}
        if !self.rest.is_empty() {
            return Err(
                "text follows the semicolon; give one login module, end only its last option with a \
                        semicolon, and put each value in double quotes"
                    .to_owned(),
            );
        }
        Ok(Jaas { class: class.to_owned(), options })
    }

    fn option(&mut self) -> Result<(String, Secret), &'static str> {
        let name = match self.quoted()? {
            Some(name) => name,
            None => self.word()?.to_owned(),
        };
        if name.is_empty() || !self.take('=')? {
            return Err("is not NAME=\"VALUE\"; put each value in double quotes, and spaces between options");
        }
        // A value without quotes may start as a comment does.
        let is_adjacent = !self.rest.starts_with(is_space) && !self.rest.starts_with('\\');
        if !is_adjacent {
            self.skip_blanks()?;
        }
        let value = match self.quoted()? {
            Some(value) => value,
            None => match self.until(|character| is_space(character) || character == ';') {
                "" => return Err("has no value; write \"\" for an empty one"),
                value if value.starts_with(['“', '”', '„', '‘', '’']) => {
                    return Err("is in typographic quotes; replace them with plain double quotes");
                }
                value if value.contains(['"', '\'']) || (!is_adjacent && value.contains('=')) => {
                    return Err("lacks its value or a quote; write it as NAME=\"VALUE\"");
                }
                value => value.to_owned(),
            },
        };
        Ok((name, Secret::new(value)))
    }

    fn until(&mut self, ends: impl Fn(char) -> bool) -> &'a str {
        let (taken, rest) = self.rest.split_at(self.rest.find(ends).unwrap_or(self.rest.len()));
        self.rest = rest;
        taken
    }

    fn word(&mut self) -> Result<&'a str, &'static str> {
        self.skip_blanks()?;
        Ok(self.until(|character| is_space(character) || "=;{}\"'/\\,".contains(character)))
    }

    fn take(&mut self, wanted: char) -> Result<bool, &'static str> {
        self.skip_blanks()?;
        Ok(self.rest.strip_prefix(wanted).inspect(|rest| self.rest = rest).is_some())
    }

    /// Skips spaces, comments and the backslashes that continue a line.
    fn skip_blanks(&mut self) -> Result<(), &'static str> {
        loop {
            self.rest = self.rest.trim_start_matches(is_space);
            if let Some(comment) = self.rest.strip_prefix("/*") {
                self.rest = comment.split_once("*/").ok_or("a comment lacks its closing */")?.1;
            } else if self.rest.starts_with("//") || self.rest.starts_with('#') {
                self.until(|character| matches!(character, '\n' | '\r'));
            } else if let Some(rest) = self.rest.strip_prefix('\\')
                && rest.chars().next().is_none_or(is_space)
            {
                self.rest = rest;
            } else {
                return Ok(());
            }
        }
    }

    /// A text in quotes, if one starts here, with the escapes of Java's `StreamTokenizer`.
    fn quoted(&mut self) -> Result<Option<String>, &'static str> {
        const UNCLOSED: &str = "lacks its closing quote";
        let mut characters = self.rest.chars();
        let Some(quote) = characters.next().filter(|first| matches!(first, '"' | '\'')) else {
            return Ok(None);
        };
        let mut text = String::new();
        loop {
            text.push(match characters.next().ok_or(UNCLOSED)? {
                character if character == quote => break,
                '\\' => escaped(&mut characters).ok_or(UNCLOSED)?,
                character => character,
            });
        }
        self.rest = characters.as_str();
        Ok(Some(text))
    }
}

fn escaped(characters: &mut std::str::Chars) -> Option<char> {
    Some(match characters.next()? {
        'a' => '\u{7}',
        'b' => '\u{8}',
        'f' => '\u{c}',
        'n' => '\n',
        'r' => '\r',
        't' => '\t',
        'v' => '\u{b}',
        first @ '0'..='7' => {
            let mut code = first.to_digit(8)?;
            for _ in 0..if first <= '3' { 2 } else { 1 } {
                let Some(digit) = characters.clone().next().and_then(|next| next.to_digit(8)) else { break };
                code = code * 8 + digit;
                characters.next();
            }
            char::from_u32(code)?
        }
        other => other,
    })
}
