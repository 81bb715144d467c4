//! What an import prints. Without `--output` the text is itself a properties file, whose comments are the report.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use odraz_settings::properties::line;
use odraz_settings::{CLIENT_KEYS, MIRROR_KEYS, Properties};
use serde::Serialize;

use super::files;
use super::input::Setting;
use super::mirror::Mirror;
use crate::output::{escaped, shell_word};

const LINE_WIDTH: usize = 100;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report<'a> {
    mirrors: Vec<Shown<'a>>,
    without_equal: BTreeSet<Left<'a>>,
}

#[derive(Serialize)]
struct Shown<'a> {
    name: &'a str,
    source: &'a str,
    target: &'a str,
    /// With a placeholder in place of each secret.
    config: Properties,
    /// The keys of those secrets.
    hidden: Vec<&'a str>,
    file: Option<String>,
    command: String,
    differences: &'a [String],
    problems: &'a [String],
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
struct Left<'a> {
    key: &'a str,
    reason: &'static str,
}

impl<'a> Report<'a> {
    pub fn new(
        mirrors: &'a [Mirror],
        settings: impl Iterator<Item = &'a Setting>,
        folder: Option<&Path>,
    ) -> Self {
        let left = |setting: &'a Setting| Some(Left { key: &setting.name, reason: setting.why_left()? });
        Self {
            mirrors: mirrors.iter().map(|mirror| Shown::new(mirror, folder)).collect(),
            without_equal: settings.filter_map(left).collect(),
        }
    }

    pub fn text(&self) -> String {
        let mark = if self.mirrors.iter().all(|mirror| mirror.file.is_none()) { "# " } else { "" };
        let mut page = Page { mark, lines: Vec::new() };
        self.mirrors.iter().for_each(|mirror| mirror.tell(&mut page));
        let mut by_reason: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
        self.without_equal.iter().for_each(|left| by_reason.entry(left.reason).or_default().push(left.key));
        page.heading(if by_reason.is_empty() {
            "Every key has an equal."
        } else {
            "Keys that have no equal:"
        });
        for (reason, keys) in by_reason {
            page.wrapped("  - ", &keys.join(", "));
            page.wrapped("      ", reason);
        }
        for mirror in &self.mirrors {
            let Shown { name, target, .. } = mirror;
            page.heading(&format!(
                "To create and start {name}, with -b naming the Odraz cluster that replaces {target}:"
            ));
            if mirror.file.is_none() {
                page.line("  (first save its properties, or repeat this with --output .)");
            }
            page.line(&format!("  {}", mirror.command));
        }
        page.lines.join("\n")
    }
}

impl<'a> Shown<'a> {
    fn new(mirror: &'a Mirror, folder: Option<&Path>) -> Self {
        let Mirror { name, source, target, properties, differences, problems } = mirror;
        let hidden: Vec<&str> = properties
            .iter()
            .filter(|(key, value)| is_hidden(key, value))
            .map(|(key, _)| key.as_str())
            .collect();
        let mut config = properties.clone();
        config.extend(
            hidden.iter().map(|key| ((*key).to_owned(), format!("${{env:{}}}", variable(name, key)))),
        );
        let path = files::path(folder.unwrap_or(Path::new("")), mirror).display().to_string();
        let word = shell_word(&if path.starts_with('-') { format!("./{path}") } else { path.clone() });
        let command = format!("odraz mirror create {name} --config {word} -b HOST:PORT");
        Self {
            name,
            source,
            target,
            config,
            hidden,
            file: folder.map(|_| path),
            command,
            differences,
            problems,
        }
    }

    fn tell(&self, page: &mut Page) {
        let place = self.file.as_ref().map(|file| format!(", is in {file}")).unwrap_or_default();
        page.heading(&format!("Mirror {}, for the flow {}->{}{place}", self.name, self.source, self.target));
        if self.file.is_none() {
            page.lines.extend(self.config.iter().map(|(key, value)| line(key, value)));
            if !self.hidden.is_empty() {
                let keys = self.hidden.join(", ");
                page.wrapped("", &format!("Not shown: {keys}. Export the variables, or use --output DIR."));
            }
        }
        for (title, items) in [("To fix:", self.problems), ("What changes:", self.differences)] {
            if !items.is_empty() {
                page.heading(title);
                items.iter().for_each(|item| page.wrapped("  - ", item));
            }
        }
    }
}

/// A key that no table has may hold anything, and an address may have a password before an `@`.
fn is_hidden(key: &str, value: &str) -> bool {
    let is_public = CLIENT_KEYS.iter().chain(MIRROR_KEYS).any(|def| def.name == key && !def.sensitive);
    let has_login = (key.ends_with(".url") || key == "bootstrap.servers") && value.contains(['@', '?']);
    let is_reference = value.strip_suffix('}').is_some_and(|rest| {
        !rest.contains('}') && ["${env:", "${file:"].iter().any(|start| rest.starts_with(start))
    });
    !value.is_empty() && !is_reference && key != "config.providers" && (!is_public || has_login)
}

fn variable(mirror: &str, key: &str) -> String {
    let name = format!("{mirror}_{key}").to_ascii_uppercase();
    let name = name.replace(|character: char| !character.is_ascii_alphanumeric(), "_");
    if name.starts_with(|first: char| first.is_ascii_digit()) { format!("_{name}") } else { name }
}

struct Page {
    /// Stands before each line of prose.
    mark: &'static str,
    lines: Vec<String>,
}

impl Page {
    fn line(&mut self, text: &str) {
        self.lines.push(format!("{}{}", self.mark, escaped(text)));
    }

    fn heading(&mut self, text: &str) {
        self.lines.extend((!self.lines.is_empty()).then(String::new));
        self.line(text);
    }

    fn wrapped(&mut self, lead: &str, text: &str) {
        let mut line = lead.to_owned();
        for word in text.split(' ') {
            if line.len() > lead.len() && line.len() + word.len() > LINE_WIDTH {
                self.line(line.trim_end());
                line = " ".repeat(lead.len());
            }
            line.extend([word, " "]);
        }
        self.line(line.trim_end());
    }
}
