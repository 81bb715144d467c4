//! The arguments that choose a mirror and its topics.

use odraz_settings::{Patterns, SettingsError, validate_name};

use crate::failure::Failure;
use crate::output::shell_word;

pub const ALL_TOPICS: &str = ".*";

#[derive(Debug, clap::Args)]
#[group(id = "select", multiple = false)]
pub struct Select {
    /// Comma-separated names, or regular expressions that match the whole name
    #[arg(long, value_name = "PATTERNS", value_parser = parse_patterns)]
    topics: Vec<Patterns>,
    /// Every topic
    #[arg(long)]
    all: bool,
}

impl Select {
    /// Empty if neither flag was given.
    pub fn patterns(&self) -> Vec<String> {
        if self.all { vec![ALL_TOPICS.to_owned()] } else { items(&self.topics) }
    }
}

/// A mirror and a choice of topics that cannot be left out.
#[derive(Debug, clap::Args)]
#[command(mut_group("select", |group| group.required(true)))]
pub struct MirrorTopics {
    /// The mirror
    #[arg(value_parser = parse_mirror_name)]
    pub name: String,
    #[command(flatten)]
    pub select: Select,
}

pub fn items(lists: &[Patterns]) -> Vec<String> {
    lists.iter().flat_map(Patterns::items).cloned().collect()
}

/// The flag that makes the same choice, for a command that is suggested.
pub fn select_flag(patterns: &[String]) -> String {
    match patterns {
        [only] if only == ALL_TOPICS => "--all".to_owned(),
        _ => format!("--topics {}", shell_word(&patterns.join(","))),
    }
}

pub fn parse_mirror_name(text: &str) -> Result<String, SettingsError> {
    validate_name("mirror", text).map(|()| text.to_owned())
}

/// An empty list, as an unset shell variable gives, must not pass for a choice.
pub fn parse_patterns(text: &str) -> Result<Patterns, SettingsError> {
    Some(Patterns::parse(text)?)
        .filter(|patterns| !patterns.is_empty())
        .ok_or_else(|| SettingsError::Malformed("name at least one topic or pattern".to_owned()))
}

pub fn no_match(mirror: &str, patterns: &[String]) -> Failure {
    Failure::Work(if patterns.iter().all(|pattern| pattern == ALL_TOPICS) {
        format!("mirror {mirror} has no topics; start some with: odraz mirror start {mirror} --all")
    } else {
        format!(
            "no topic of mirror {mirror} matches '{}'; a pattern must match the whole name. \
             See the topics with: odraz mirror describe {mirror}",
            patterns.join(",")
        )
    })
}
