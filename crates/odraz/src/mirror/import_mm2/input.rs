//! The files that are imported, as settings that remember what became of them.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use odraz_settings::CLIENT_KEYS;
use odraz_settings::properties::{parse_entries, read_text};
use serde_json::{Map, Value};

use crate::failure::Failure;

const CLASS_KEY: &str = "connector.class";
const SOURCE_KEY: &str = "source.cluster.bootstrap.servers";
const KEYS_WITHOUT_A_DOT: [&str; 9] =
    ["clusters", "enabled", "groups", "listeners", "name", "predicates", "topics", "transforms", "whitelist"];

/// A later variant says more, and replaces an earlier one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fate {
    Unread(&'static str),
    Left(&'static str),
    Carried,
}

pub struct Setting {
    /// The key as it was written. A stray line, such as a piece of a private key, goes by its number.
    pub name: String,
    pub value: String,
    fate: Cell<Option<Fate>>,
}

impl Setting {
    /// Returns the value, which a mirror now has or does justice to.
    pub fn carry(&self) -> &str {
        self.fate.set(Some(Fate::Carried));
        &self.value
    }

    /// The first reason counts, and only if no mirror carries the setting.
    pub fn leave(&self, why: &'static str) {
        if !matches!(self.fate.get(), Some(Fate::Left(_) | Fate::Carried)) {
            self.fate.set(Some(Fate::Left(why)));
        }
    }

    /// The reason to give if the setting turns out to reach no flow.
    pub fn unless_read(&self, why: &'static str) {
        self.fate.set(self.fate.get().max(Some(Fate::Unread(why))));
    }

    pub fn why_left(&self) -> Option<&'static str> {
        match self.fate.get() {
            Some(Fate::Unread(why) | Fate::Left(why)) => Some(why),
            Some(Fate::Carried) => None,
            None => Some(super::reasons::UNKNOWN),
        }
    }

    pub fn as_flag(&self) -> Result<bool, Failure> {
        self.value.to_ascii_lowercase().parse().map_err(|_| self.invalid("true or false"))
    }

    pub fn invalid(&self, expected: &str) -> Failure {
        let hint = if self.value.contains('#') { ", and put a comment on a line of its own" } else { "" };
        Failure::Usage(format!("{}: write {expected}{hint}", self.name))
    }
}

/// One mm2.properties, or one connector.
pub struct Document {
    pub path: PathBuf,
    /// By key in lower case.
    pub by_key: BTreeMap<String, Setting>,
}

impl Document {
    fn new(path: &Path, entries: impl Iterator<Item = (String, String, Option<usize>)>) -> Self {
        let setting = |(key, value, line): (String, String, Option<usize>)| {
            let lower = key.trim().to_ascii_lowercase();
            let name = match line {
                Some(line) if !looks_like_a_key(&lower, &value) => format!("(line {line})"),
                _ => key,
            };
            (lower, Setting { name, value: value.trim().to_owned(), fate: Cell::new(None) })
        };
        Self { path: path.to_owned(), by_key: entries.map(setting).collect() }
    }

    pub fn is_dedicated(&self) -> bool {
        self.by_key.contains_key("clusters") && !self.by_key.contains_key(CLASS_KEY)
    }

    pub fn settings(&self) -> impl Iterator<Item = &Setting> {
        self.by_key.values()
    }

    pub fn fault(&self, problem: &str) -> Failure {
        fault(&self.path, problem)
    }
}

fn fault(path: &Path, problem: &str) -> Failure {
    Failure::Usage(format!("{}: {problem}", path.display()))
}

fn looks_like_a_key(key: &str, value: &str) -> bool {
    // A password that has slipped to a line of its own reads as a key without a value.
    if value.trim().is_empty() {
        return CLIENT_KEYS.iter().any(|def| key.ends_with(def.name));
    }
    let is_plain = key.chars().all(|character| character.is_alphanumeric() || "._->".contains(character));
    is_plain && (key.contains('.') || KEYS_WITHOUT_A_DOT.contains(&key))
}

pub fn read(path: &Path) -> Result<Vec<Document>, Failure> {
    let text = read_text(path)?;
    let text = text.trim_start_matches('\u{feff}');
    let mut documents = Vec::new();
    // JSON behind a comment or a shell's prompt must be refused as JSON.
    if text.trim_start().starts_with(['{', '['])
        || text.lines().any(|line| line.trim().starts_with("\"connector.class\""))
    {
        // The answers of several calls to Connect may follow each other.
        for value in serde_json::Deserializer::from_str(text).into_iter::<Value>() {
            let value = value.map_err(|error| fault(path, &format!("it is not valid JSON: {error}")))?;
            find_connectors(path, &value, &mut documents);
        }
    } else {
        let entries = parse_entries(path, text)?.into_iter();
        documents.push(Document::new(path, entries.map(|entry| (entry.key, entry.value, Some(entry.line)))));
    }
    let marks = ["clusters", CLASS_KEY, SOURCE_KEY];
    documents.retain(|document| marks.iter().any(|key| document.by_key.contains_key(*key)));
    if documents.is_empty() {
        return Err(fault(
            path,
            "it has neither `clusters` nor `connector.class`; give the mm2.properties of connect-mirror-maker.sh, \
             or a connector's properties or JSON",
        ));
    }
    Ok(documents)
}

/// Connect wraps a config in another way in each of its calls.
fn find_connectors(path: &Path, value: &Value, found: &mut Vec<Document>) {
    match value {
        Value::Object(config) if is_connector(config) => {
            let given = config.iter().filter(|(_, value)| !value.is_null());
            found.push(Document::new(path, given.map(|(key, value)| (key.clone(), as_text(value), None))));
        }
        Value::Object(members) => members.values().for_each(|member| find_connectors(path, member, found)),
        Value::Array(items) => items.iter().for_each(|item| find_connectors(path, item, found)),
        _ => {}
    }
}

fn is_connector(config: &Map<String, Value>) -> bool {
    config.keys().any(|key| [CLASS_KEY, SOURCE_KEY].iter().any(|mark| key.trim().eq_ignore_ascii_case(mark)))
}

fn as_text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(as_text).collect::<Vec<_>>().join(","),
        other => other.to_string(),
    }
}
