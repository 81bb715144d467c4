//! One look at both sides.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use odraz_metadata::{Image, Topic};
use odraz_settings::{MirrorSettings, Patterns};
use odraz_wire::verification::Omission;

use crate::mirror::Source;
use crate::mirror::config_sync::{is_synced, same_topics};
use crate::node::Node;
use crate::verification::Halt;
use crate::verification::plan::chosen_topics;

/// For a topic that is writable here.
pub fn why_unsynced(topic: &Topic) -> &'static str {
    match topic.write_back() {
        Some(_) => "it is written back, and only its records are compared",
        None => "it has been failed over, and is no longer synced",
    }
}

#[derive(Clone, Copy)]
pub struct Scene<'a> {
    pub node: &'a Arc<Node>,
    pub image: &'a Image,
    pub source: &'a Source,
    pub settings: &'a MirrorSettings,
    pub patterns: &'a Patterns,
}

#[derive(Default)]
pub struct Look {
    pub item_count: i64,
    /// By the name of what differs.
    pub drifts: BTreeMap<String, Drift>,
    pub omissions: Vec<Omission>,
    /// What the sync has failed at concerns this look too.
    pub heeds_faults: bool,
}

#[derive(Debug, Default)]
pub struct Drift {
    pub kind: &'static str,
    /// The two values. They are only compared, and never shown.
    pub there: String,
    pub here: String,
    pub message: String,
    pub remedy: String,
    /// No round of the sync would put it right.
    pub is_beyond_sync: bool,
}

impl Drift {
    /// A copy that has taken the earlier value, or moves while the source does, is only following.
    pub fn has_stayed(&self, before: &Self) -> bool {
        self.here != before.there && (self.there == before.there || self.here == before.here)
    }
}

impl<'a> Scene<'a> {
    pub fn topics(&self) -> impl Iterator<Item = &'a Topic> + use<'a> {
        chosen_topics(self.image, &self.source.name, self.patterns).map(|topic| &**topic)
    }

    /// The chosen topics whose configs and offsets are synced. The others are added to `omissions`.
    pub async fn synced_topics(&self, omissions: &mut Vec<Omission>) -> Result<Vec<&'a Topic>, Halt> {
        let (mut synced, others): (Vec<&Topic>, Vec<&Topic>) =
            self.topics().partition(|topic| is_synced(topic, &self.source.name));
        for topic in others {
            let reason = if topic.active_link().is_none() {
                why_unsynced(topic)
            } else {
                "it has failed, and is not synced"
            };
            omissions.push(Omission::by_rule(topic.name(), reason));
        }
        let same = same_topics(self.source, synced.clone()).await?;
        let same: BTreeSet<&str> = same.iter().map(|(topic, _)| topic.name()).collect();
        for topic in synced.extract_if(.., |topic| !same.contains(topic.name())) {
            omissions
                .push(Omission::failure(topic.name(), "the source does not show this topic to the mirror"));
        }
        Ok(synced)
    }

    pub fn describe_command(&self) -> String {
        format!("see why the sync leaves it: `odraz mirror describe {}`", self.source.name)
    }
}
