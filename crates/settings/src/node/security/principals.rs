//! `ssl.principal.mapping.rules`: which user a certificate stands for.

use std::str::FromStr;
use std::sync::LazyLock;

use regex::Regex;

use crate::error::quoted;

/// One rule at the start of the text, with the comma after it.
static RULE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(?i)(?:DEFAULT|RULE:((?:\\.|[^\\/])*)/((?:\\.|[^\\/])*)/([LU]?))\s*(?:,\s*|$)")
        .expect("the pattern is valid")
});

#[derive(Clone, Debug)]
pub struct PrincipalRules {
    text: String,
    rules: Vec<Rule>,
}

#[derive(Clone, Debug)]
enum Rule {
    WholeSubject,
    Replace { whole: Regex, anywhere: Regex, replacement: String, case: Option<fn(&str) -> String> },
}

impl PartialEq for PrincipalRules {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Eq for PrincipalRules {}

impl PrincipalRules {
    /// By the first rule that matches the whole subject.
    pub fn user(&self, subject: &str) -> Option<String> {
        self.rules.iter().find_map(|rule| match rule {
            Rule::WholeSubject => Some(subject.to_owned()),
            Rule::Replace { whole, anywhere, replacement, case } => whole.is_match(subject).then(|| {
                // Java replaces each occurrence, which matters to a pattern that can stop early.
                case.unwrap_or(str::to_owned)(&anywhere.replace_all(subject, replacement))
            }),
        })
    }
}

impl FromStr for PrincipalRules {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (mut rest, mut rules) = (text.trim(), Vec::new());
        while !rest.is_empty() {
            let parts = RULE.captures(rest).ok_or_else(|| {
                format!("{} is no rule; write DEFAULT or RULE:PATTERN/REPLACEMENT/, with L or U after it for a letter case", quoted(rest))
            })?;
            rules.push(match parts.get(1) {
                None => Rule::WholeSubject,
                Some(pattern) => replacing(pattern.as_str(), &parts[2], &parts[3])?,
            });
            rest = &rest[parts[0].len()..];
        }
        Ok(Self { text: text.to_owned(), rules })
    }
}

fn replacing(pattern: &str, replacement: &str, case: &str) -> Result<Rule, String> {
    let compile = |text: &str| {
        Regex::new(text).map_err(|_| {
            format!(
                "{} is no pattern in RE2 syntax, which has no lookaround or back-references",
                quoted(pattern)
            )
        })
    };
    let anywhere = compile(pattern)?;
    Ok(Rule::Replace {
        whole: compile(&format!("^(?:{pattern})$"))?,
        replacement: from_java(replacement, anywhere.captures_len()),
        anywhere,
        case: match case {
            "L" | "l" => Some(str::to_lowercase),
            "U" | "u" => Some(str::to_uppercase),
            _ => None,
        },
    })
}

/// In Java `$1_x` is a group and then text, and a backslash escapes. Kafka keeps `$9` as text if there is no such group.
fn from_java(replacement: &str, group_count: usize) -> String {
    let mut translated = String::new();
    let mut characters = replacement.chars().peekable();
    while let Some(character) = characters.next() {
        let literal = match character {
            '\\' => characters.next().unwrap_or(character),
            '$' if characters.peek() == Some(&'{') => {
                translated.push('$');
                continue;
            }
            '$' => {
                let mut group = None;
                while let Some(digit) = characters.peek().and_then(|next| next.to_digit(10))
                    && let number = group.unwrap_or(0) * 10 + digit as usize
                    && number < group_count
                {
                    group = Some(number);
                    characters.next();
                }
                translated += &group.map_or_else(|| "$$".to_owned(), |group| format!("${{{group}}}"));
                continue;
            }
            other => other,
        };
        translated.extend(std::iter::repeat_n(literal, if literal == '$' { 2 } else { 1 }));
    }
    translated
}
