//! From subscriptions to the partitions that each member should end up with.

use std::collections::{BTreeMap, BTreeSet};

use odraz_metadata::Image;
use odraz_metadata::acls::Requester;
use odraz_settings::GroupSettings;
use odraz_wire::acl::{Operation, ResourceType};
use odraz_wire::{ApiError, ErrorCode, Uuid};
use regex::{Regex, RegexBuilder};

use super::ConsumerGroup;
use super::assignors::{self, Subscriber, Topics};
use crate::Turn;
use crate::records::{self, ConsumerValue, Identity, MemberValue};

const MAX_COMPILED_PATTERN_BYTES: usize = 4 << 20;

/// A pattern must match a topic's whole name.
pub fn compile(pattern: &str) -> Result<Regex, ApiError> {
    let build = |pattern: &str| RegexBuilder::new(pattern).size_limit(MAX_COMPILED_PATTERN_BYTES).build();
    // Alone first, or the brackets added here could balance a stray one.
    build(pattern).and_then(|_| build(&format!("^(?:{pattern})$"))).map_err(|error| {
        ErrorCode::INVALID_REGULAR_EXPRESSION
            .because(format!("the pattern is not a valid RE2 expression: {error}"))
    })
}

impl ConsumerGroup {
    pub fn subscribed_topics(&self, image: &Image) -> BTreeSet<String> {
        let ids: BTreeSet<Uuid> =
            self.subscribers(image).into_iter().flat_map(|member| member.topics).collect();
        ids.iter().filter_map(|id| Some(image.topics.get(id)?.name().to_owned())).collect()
    }

    /// As in Kafka, a pattern finds only topics that its subscriber may describe.
    fn matching(&self, pattern: &str, identity: &Identity, image: &Image) -> BTreeSet<Uuid> {
        let Some(regex) = self.patterns.get(pattern).cloned().or_else(|| compile(pattern).ok()) else {
            return BTreeSet::new();
        };
        let Identity { principal, address, is_allowed_by_default } = identity;
        let who = address.parse().map(|address| Requester {
            principal,
            address,
            is_allowed_by_default: *is_allowed_by_default,
        });
        let is_visible = |name: &str| {
            principal.is_empty()
                || who
                    .as_ref()
                    .is_ok_and(|who| image.acls.allows(*who, Operation::DESCRIBE, ResourceType::TOPIC, name))
        };
        let found = image.topic_ids.iter().filter(|(name, _)| regex.is_match(name) && is_visible(name));
        found.map(|(_, id)| *id).collect()
    }

    /// The members in the order of their IDs, each with the topics that exist of those it wants.
    fn subscribers(&self, image: &Image) -> Vec<Subscriber<'_>> {
        let mut matches = BTreeMap::new();
        let mut subscribers = Vec::new();
        for (id, member) in &self.members {
            let member = &member.stored;
            let mut topics: BTreeSet<Uuid> =
                member.topics.iter().filter_map(|name| image.topic_ids.get(name).copied()).collect();
            if let Some(pattern) = &member.pattern {
                let found = matches.entry((pattern, &member.identity));
                topics
                    .extend(found.or_insert_with(|| self.matching(pattern, &member.identity, image)).iter());
            }
            subscribers.push(Subscriber {
                name: member.instance_id.as_ref().unwrap_or(id),
                topics,
                previous: &member.target,
            });
        }
        subscribers
    }

    fn compile_patterns(&mut self) {
        let used: BTreeSet<&String> =
            self.members.values().filter_map(|member| member.stored.pattern.as_ref()).collect();
        let compiled = used.into_iter().filter_map(|pattern| {
            Some((pattern.clone(), self.patterns.remove(pattern).or_else(|| compile(pattern).ok())?))
        });
        self.patterns = compiled.collect();
    }

    /// The assignor that most members ask for, or else the first that is configured.
    fn choose_assignor(&self, settings: &GroupSettings) -> String {
        let votes = |name: &&String| {
            self.members.values().filter(|member| member.stored.assignor.as_ref() == Some(name)).count()
        };
        settings.assignors.iter().rev().max_by_key(votes).cloned().unwrap_or_default()
    }

    /// Starts a new epoch with new targets, if the members or their topics have changed.
    pub(super) fn retarget(&mut self, members_changed: bool, settings: &GroupSettings, turn: &mut Turn<'_>) {
        let image = turn.image;
        if self.checked_version.replace(image.version) == Some(image.version) && !members_changed {
            return;
        }
        self.compile_patterns();
        let subscribers = self.subscribers(image);
        let ids = subscribers.iter().flat_map(|member| &member.topics);
        let topics: Topics =
            ids.filter_map(|id| Some((*id, image.topics.get(id)?.partitions.len() as i32))).collect();
        let topics_digest = digest(&topics);
        // A revoked right changes no digest while another member still has that topic.
        let has_lost_topic = |member: &Subscriber<'_>| {
            member.previous.0.iter().any(|id| !member.topics.contains(&id.topic_id))
        };
        if !members_changed
            && !subscribers.iter().any(has_lost_topic)
            && self.stored.as_ref().is_some_and(|stored| stored.topics_digest == topics_digest)
        {
            return;
        }
        let assignor = self.choose_assignor(settings);
        let targets = assignors::assign(&assignor, &topics, &subscribers);
        let members =
            self.members.iter().zip(targets).filter(|((_, member), target)| member.stored.target != *target);
        let changed: Vec<_> = members
            .map(|((id, member), target)| (id.clone(), MemberValue { target, ..member.stored.clone() }))
            .collect();
        for (id, member) in changed {
            self.write_member(&id, Some(member), turn);
        }
        let epoch = self.epoch().checked_add(1).unwrap_or(1);
        let value = ConsumerValue { epoch, assignor, topics_digest, changed_at_ms: turn.wall_ms };
        turn.write(records::consumer(self.id.clone(), Some(&value)));
        self.apply_group(Some(value));
    }
}

/// FNV-1a. The digest is stored, so it must be the same in every release.
fn digest(topics: &Topics) -> u64 {
    let bytes = topics.iter().flat_map(|(id, count)| id.0.into_iter().chain(count.to_be_bytes()));
    bytes.fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}
