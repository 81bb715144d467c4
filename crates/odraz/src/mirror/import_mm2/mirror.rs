//! The mirror that a flow becomes.

use std::collections::BTreeSet;

use odraz_settings::security::is_access_key;
use odraz_settings::{MirrorSettings, Properties};

use super::flow::Flow;
use super::{connection, filters, placeholders};
use crate::failure::Failure;

/// Leaves room for a number and `.properties` in the name of a file.
const MAX_NAME_CHARS: usize = 200;

/// It has no `Debug`, as the properties hold secrets.
#[derive(Default)]
pub struct Mirror {
    pub name: String,
    pub source: String,
    pub target: String,
    pub properties: Properties,
    /// What applications will notice.
    pub differences: Vec<String>,
    /// Why `mirror create` would refuse the properties as they are.
    pub problems: Vec<String>,
}

pub fn translate_all(flows: &[Flow]) -> Result<Vec<Mirror>, Failure> {
    let mut mirrors = flows.iter().map(Mirror::of).collect::<Result<Vec<_>, _>>()?;
    flows.iter().for_each(Flow::leave_the_rest);
    let mut names = BTreeSet::new();
    for mirror in &mut mirrors {
        let (stem, mut number) = (mirror.name.clone(), 1);
        while !names.insert(mirror.name.clone()) {
            number += 1;
            mirror.name = format!("{stem}-{number}");
        }
    }
    let ends: BTreeSet<_> = mirrors.iter().map(|it| (it.source.clone(), it.target.clone())).collect();
    mirrors.iter_mut().for_each(|mirror| mirror.tell_of_clashes(&ends));
    Ok(mirrors)
}

impl Mirror {
    fn of(flow: &Flow) -> Result<Self, Failure> {
        let (source, target) = (flow.source().to_owned(), flow.target().to_owned());
        let mut mirror = Self { name: name(&source, &target), source, target, ..Self::default() };
        connection::translate(flow, &mut mirror);
        filters::translate(flow, &mut mirror)?;
        placeholders::translate(flow, &mut mirror);
        mirror.differs(
            "The copy has the source's offsets, so it cannot go on from MirrorMaker 2's. Each topic is copied afresh.",
        );
        if flow.get("transforms").is_some_and(|setting| !setting.value.is_empty()) {
            mirror.differs("No transform runs. Records that were masked or dropped now arrive as they are.");
        }
        mirror.check();
        Ok(mirror)
    }

    pub fn set(&mut self, key: &str, value: &str) {
        self.properties.insert(key.to_owned(), value.to_owned());
    }

    pub fn differs(&mut self, how: impl Into<String>) {
        self.differences.push(how.into());
    }

    /// As `mirror create` will, as far as that can be done without what the placeholders stand for.
    fn check(&mut self) {
        let mut known = self.properties.clone();
        if known.iter().any(|(key, value)| is_access_key(key) && value.contains("${")) {
            let has_address = known.contains_key("bootstrap.servers");
            known.retain(|key, _| !is_access_key(key));
            known.extend(has_address.then(|| ("bootstrap.servers".to_owned(), "unknown:1".to_owned())));
        }
        known.retain(|key, value| !value.contains("${") && key != "config.providers");
        match MirrorSettings::parse(&known) {
            Ok(settings) => self.differences.extend(settings.client.notices),
            Err(error) => self.problems.push(error.to_string()),
        }
    }

    /// Renaming is what kept the topics of these flows apart.
    fn tell_of_clashes(&mut self, ends: &BTreeSet<(String, String)>) {
        let (source, target) = (self.source.clone(), self.target.clone());
        if ends.contains(&(target.clone(), source.clone())) {
            self.differs(format!(
                "{target}->{source} is enabled too. A topic is writable on one side only, so give the two mirrors \
                 different topics. For a standby, create one of them only."
            ));
        }
        if ends.iter().any(|(other, into)| *into == target && *other != source) {
            self.differs(format!(
                "Several clusters feed {target}. Each topic name can come from one of them only."
            ));
        }
    }
}

/// One that is valid for a mirror and for a file, and does not read as a flag.
fn name(source: &str, target: &str) -> String {
    let plain = |character: char| {
        if character.is_ascii_alphanumeric() || "._-".contains(character) { character } else { '_' }
    };
    let name: String = format!("{source}-to-{target}").chars().map(plain).take(MAX_NAME_CHARS).collect();
    if name.starts_with(['-', '.']) { format!("mm2{name}") } else { name }
}
