//! Lists of names or regular expressions that match a whole name.

use std::fmt;
use std::str::FromStr;

use regex::{RegexBuilder, RegexSet, RegexSetBuilder};

use crate::SettingsError;
use crate::error::quoted;
use crate::names::is_name_char;

const MAX_PATTERNS: usize = 5_000;
const MAX_TEXT_BYTES: usize = 256 << 10;
const MAX_COMPILED_PATTERN_BYTES: usize = 256 << 10;
const MAX_COMPILED_LIST_BYTES: usize = 16 << 20;

/// A list of patterns. The empty list matches nothing.
#[derive(Clone, Default)]
pub struct Patterns {
    items: Vec<String>,
    /// The items that look like names. Thousands of them would compile to many megabytes.
    names: Vec<String>,
    compiled: RegexSet,
}

impl Patterns {
    /// Parses a comma-separated list. A comma in `{..}`, `[..]` or `(..)`, or after `\`, does not split.
    pub fn parse(text: &str) -> Result<Self, SettingsError> {
        Self::from_list(&[text.to_owned()])
    }

    /// Joins several patterns, each of which may be a comma-separated list itself.
    pub fn from_list(lists: &[String]) -> Result<Self, SettingsError> {
        if lists.iter().map(String::len).sum::<usize>() > MAX_TEXT_BYTES {
            return Err(too_large());
        }
        let items: Vec<String> = lists.iter().flat_map(|list| split_list(list)).map(str::to_owned).collect();
        if items.len() > MAX_PATTERNS || items.join(",").len() > MAX_TEXT_BYTES {
            return Err(too_large());
        }
        let (names, expressions): (Vec<_>, Vec<_>) =
            items.iter().cloned().partition(|item| item.chars().all(is_name_char));
        // Each is checked alone: `a)|(b` would be valid inside the anchors, and escape them.
        expressions.iter().try_for_each(|item| check(item))?;
        let anchored = expressions.iter().map(|item| format!("^(?:{})$", with_ascii_classes(item)));
        let compiled = RegexSetBuilder::new(anchored).size_limit(MAX_COMPILED_LIST_BYTES).build();
        Ok(Self { compiled: compiled.map_err(|_| too_large())?, names, items })
    }

    pub fn matches(&self, name: &str) -> bool {
        self.names.iter().any(|pattern| matches_name(pattern, name)) || self.compiled.is_match(name)
    }

    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    pub fn items(&self) -> &[String] {
        &self.items
    }
}

impl PartialEq for Patterns {
    fn eq(&self, other: &Self) -> bool {
        self.items == other.items
    }
}

impl Eq for Patterns {}

impl fmt::Debug for Patterns {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Patterns").field(&self.items).finish()
    }
}

impl fmt::Display for Patterns {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.items.join(","))
    }
}

impl FromStr for Patterns {
    type Err = SettingsError;

    fn from_str(text: &str) -> Result<Self, SettingsError> {
        Self::parse(text)
    }
}

/// The only special character that a name can hold is `.`, which matches any character but a line feed.
fn matches_name(pattern: &str, name: &str) -> bool {
    let mut rest = name.chars();
    let fits = |wanted, found| wanted == found || (wanted == '.' && found != '\n');
    pattern.chars().all(|wanted| rest.next().is_some_and(|found| fits(wanted, found)))
        && rest.next().is_none()
}

fn too_large() -> SettingsError {
    SettingsError::Malformed(format!(
        "the list of patterns is too large (at most {MAX_PATTERNS} patterns and {} KiB): \
         cover similar names with one pattern, such as orders-.*",
        MAX_TEXT_BYTES >> 10
    ))
}

pub fn split_list(list: &str) -> impl Iterator<Item = &str> {
    let (mut groups, mut classes) = (0_usize, 0_usize);
    let (mut escaped, mut class_is_empty) = (false, false);
    let mut items = Vec::new();
    let mut start = 0;
    for (at, character) in list.char_indices() {
        // A `]` that comes first in a class is a member, not the end.
        let first_in_class = std::mem::take(&mut class_is_empty);
        match character {
            _ if escaped => escaped = false,
            '\\' => escaped = true,
            '[' => (classes, class_is_empty) = (classes + 1, true),
            '^' if first_in_class => class_is_empty = list[..at].ends_with('['),
            ']' if !first_in_class => classes = classes.saturating_sub(1),
            _ if classes > 0 => {}
            '(' | '{' => groups += 1,
            ')' | '}' => groups = groups.saturating_sub(1),
            ',' if groups == 0 => {
                items.push(&list[start..at]);
                start = at + 1;
            }
            _ => {}
        }
    }
    items.push(&list[start..]);
    items.into_iter().map(str::trim).filter(|item| !item.is_empty())
}

/// In Java and RE2 `\w` and `\d` are ASCII. The Unicode classes also compile hundreds of times larger.
fn with_ascii_classes(pattern: &str) -> String {
    let mut result = String::new();
    let mut characters = pattern.chars();
    while let Some(character) = characters.next() {
        let escaped = if character == '\\' { characters.next() } else { None };
        match escaped {
            Some('w') => result.push_str("[[:word:]]"),
            Some('W') => result.push_str("[[:^word:]]"),
            Some('d') => result.push_str("[[:digit:]]"),
            Some('D') => result.push_str("[[:^digit:]]"),
            _ => result.extend([Some(character), escaped].into_iter().flatten()),
        }
    }
    result
}

fn check(pattern: &str) -> Result<(), SettingsError> {
    // The first two are valid expressions, but would silently match nothing.
    let fix = if pattern.starts_with(['"', '\'', '\u{201c}', '\u{2018}']) {
        "leave out the quotes".to_owned()
    } else if pattern.contains(" #") {
        "put a comment on a line of its own".to_owned()
    } else {
        let mut builder = RegexBuilder::new(&with_ascii_classes(pattern));
        match builder.size_limit(MAX_COMPILED_PATTERN_BYTES).build() {
            Ok(_) => return Ok(()),
            Err(error) => explain(pattern, &error),
        }
    };
    Err(SettingsError::Malformed(format!("{} is not a valid pattern: {fix}", quoted(pattern))))
}

fn explain(pattern: &str, error: &regex::Error) -> String {
    if pattern.starts_with('*') {
        let fixed = pattern.replace('*', ".*").replace("..*", ".*");
        return format!("patterns are regular expressions, so write {}", quoted(&fixed));
    }
    if ["(?=", "(?!", "(?<=", "(?<!"].iter().any(|lookaround| pattern.contains(lookaround)) {
        return "lookaround is not supported; put the names to leave out in the exclude list".to_owned();
    }
    if pattern.contains("\\Q") {
        return "\\Q..\\E is not supported; put a backslash before each special character".to_owned();
    }
    match error {
        regex::Error::Syntax(report) => {
            let cause = report.rsplit_once("error: ").map_or("bad syntax", |(_, cause)| cause.trim());
            format!("{cause}; write a name or a regular expression in RE2 syntax")
        }
        _ => "it is too complex; use smaller repetition counts".to_owned(),
    }
}
