//! The configs that one group can set for itself.

use std::str::FromStr;

use crate::Kind::{Boolean, Int, String as Text};
use crate::Validator::{Any, AtLeast, OneOf};
use crate::describe::node_synonyms;
use crate::error::quoted;
use crate::key::{find, key};
use crate::{
    ConfigSource, DescribedKey, GroupSettings, KeyDef, NODE_KEYS, NodeSettings, Properties, SettingsError,
    ShareReset, Synonym,
};

const RESET: &str = "share.auto.offset.reset";

#[rustfmt::skip]
pub static GROUP_CONFIG_KEYS: &[KeyDef] = &[
    key("consumer.heartbeat.interval.ms", Int, "5000", AtLeast(1), "How often a member with `group.protocol=consumer` sends a heartbeat.").inherits(&["group.consumer.heartbeat.interval.ms"]),
    key("consumer.session.timeout.ms", Int, "45000", AtLeast(1), "The session of such a member.").inherits(&["group.consumer.session.timeout.ms"]),
    key(RESET, Text, "latest", Any, "Where a share group begins in a partition that it has not read: `earliest`, `latest`, or an age such as `by_duration:PT1H`."),
    key("share.delivery.count.limit", Int, "5", AtLeast(2), "How often a record is delivered before it is given up.").inherits(&["group.share.delivery.count.limit"]),
    key("share.heartbeat.interval.ms", Int, "5000", AtLeast(1), "How often a member sends a heartbeat.").inherits(&["group.share.heartbeat.interval.ms"]),
    key("share.isolation.level", Text, "read_uncommitted", OneOf(&["read_committed", "read_uncommitted"]), "Whether records of open and aborted transactions are delivered."),
    key("share.partition.max.record.locks", Int, "2000", AtLeast(100), "How far delivery may run ahead of a partition's oldest unfinished record, in offsets.").inherits(&["group.share.partition.max.record.locks"]),
    key("share.record.lock.duration.ms", Int, "30000", AtLeast(1000), "How long a member holds a record before it is delivered again.").inherits(&["group.share.record.lock.duration.ms"]),
    key("share.renew.acknowledge.enable", Boolean, "true", Any, "Whether a member may renew its hold on a record."),
    key("share.session.timeout.ms", Int, "45000", AtLeast(1), "The session of a member.").inherits(&["group.share.session.timeout.ms"]),
];

fn own<T: FromStr>(configs: &Properties, name: &str) -> Option<T> {
    find(GROUP_CONFIG_KEYS, name)?.understood(configs.get(name)?)?.parse().ok()
}

fn node_value(node: &Properties, name: &str) -> Option<String> {
    let def = find(&NODE_KEYS, name)?;
    node.get(name).and_then(|value| def.understood(value)).or(def.default.map(str::to_owned))
}

impl GroupSettings {
    /// These settings with a group's own configs laid over them.
    pub fn with_configs(&self, configs: &Properties) -> Self {
        fn lay<T: FromStr>(setting: &mut T, configs: &Properties, name: &str) {
            if let Some(value) = own(configs, name) {
                *setting = value;
            }
        }
        let mut settings = self.clone();
        lay(&mut settings.consumer_heartbeat_interval_ms, configs, "consumer.heartbeat.interval.ms");
        lay(&mut settings.consumer_session_timeout_ms, configs, "consumer.session.timeout.ms");
        let share = &mut settings.share;
        lay(&mut share.reset, configs, RESET);
        lay(&mut share.delivery_limit, configs, "share.delivery.count.limit");
        lay(&mut share.heartbeat_interval_ms, configs, "share.heartbeat.interval.ms");
        lay(&mut share.max_record_locks, configs, "share.partition.max.record.locks");
        lay(&mut share.lock_duration_ms, configs, "share.record.lock.duration.ms");
        lay(&mut share.allows_renewal, configs, "share.renew.acknowledge.enable");
        lay(&mut share.session_timeout_ms, configs, "share.session.timeout.ms");
        share.reads_committed =
            own::<String>(configs, "share.isolation.level").is_some_and(|level| level == "read_committed");
        settings
    }
}

impl FromStr for ShareReset {
    type Err = SettingsError;

    fn from_str(text: &str) -> Result<Self, SettingsError> {
        let reset = match text.trim().to_ascii_lowercase().as_str() {
            "earliest" => Some(Self::Earliest),
            "latest" => Some(Self::Latest),
            other => {
                other.strip_prefix("by_duration:").and_then(iso_ms).map(|age_ms| Self::ByDuration { age_ms })
            }
        };
        reset.ok_or_else(|| {
            let advice = "write earliest, latest, or an age such as by_duration:PT1H";
            SettingsError::invalid(RESET, format!("{} is not valid; {advice}", quoted(text)))
        })
    }
}

/// An ISO 8601 duration of days, hours, minutes and seconds, in lower case.
fn iso_ms(text: &str) -> Option<i64> {
    let text = text.strip_prefix('p').filter(|rest| !rest.is_empty() && !rest.ends_with('t'))?;
    let (date, time) = text.split_once('t').unwrap_or((text, ""));
    let sum_ms = |mut rest: &str, units: &[(char, f64)]| {
        let mut total_ms = 0.0;
        for &(letter, unit_ms) in units {
            let Some((number, after)) = rest.split_once(letter) else { continue };
            let is_plain = number.chars().all(|sign| sign.is_ascii_digit() || (sign == '.' && letter == 's'));
            total_ms += number.parse::<f64>().ok().filter(|_| is_plain)? * unit_ms;
            rest = after;
        }
        rest.is_empty().then_some(total_ms)
    };
    Some((sum_ms(date, &[('d', 864e5)])? + sum_ms(time, &[('h', 36e5), ('m', 6e4), ('s', 1e3)])?) as i64)
}

/// Checks the configs that a user gives a group, against the bounds in the node's file too.
pub fn validate_group_configs(configs: &Properties, node: &NodeSettings) -> Result<(), SettingsError> {
    for (name, value) in configs {
        let def = find(GROUP_CONFIG_KEYS, name).ok_or_else(|| SettingsError::UnknownKey {
            key: name.clone(),
            suggestion: crate::spelling::nearest(name, GROUP_CONFIG_KEYS.iter().map(|def| def.name)),
        })?;
        def.validate(value)?;
        if name == RESET {
            value.parse::<ShareReset>()?;
        }
        let (Some(number), Some((kind, rest))) = (own::<i64>(configs, name), name.split_once('.')) else {
            continue;
        };
        for (side, word, beyond) in
            [("min", "below", std::cmp::Ordering::Less), ("max", "above", std::cmp::Ordering::Greater)]
        {
            let bound_key = format!("group.{kind}.{side}.{rest}");
            let bound = node_value(&node.raw, &bound_key).and_then(|bound| bound.parse::<i64>().ok());
            if let Some(bound) = bound.filter(|bound| number.cmp(bound) == beyond) {
                let problem = format!("{number} is {word} the node's {bound_key} ({bound}); change either");
                return Err(SettingsError::invalid(name, problem));
            }
        }
    }
    let settings = node.groups.with_configs(configs);
    let kind = if settings.consumer_heartbeat_interval_ms >= settings.consumer_session_timeout_ms {
        "consumer"
    } else if settings.share.heartbeat_interval_ms >= settings.share.session_timeout_ms {
        "share"
    } else {
        return Ok(());
    };
    let problem = format!("it must be below {kind}.session.timeout.ms");
    Err(SettingsError::invalid(&format!("{kind}.heartbeat.interval.ms"), problem))
}

/// Every group key for DescribeConfigs. `node` is the node's raw properties.
pub fn describe_group(configs: &Properties, node: &Properties) -> Vec<DescribedKey> {
    let describe = |def: &'static KeyDef| {
        let own = own::<String>(configs, def.name);
        let synonym =
            own.clone().map(|own| Synonym { name: def.name, value: Some(own), source: ConfigSource::Group });
        let inherited = def.broker_keys.iter().flat_map(|name| node_synonyms(name, def.broker_keys, node));
        let value =
            own.or_else(|| node_value(node, def.broker_keys.first()?)).or(def.default.map(str::to_owned));
        DescribedKey::new(def, value, synonym.into_iter().chain(inherited).collect())
    };
    GROUP_CONFIG_KEYS.iter().map(describe).collect()
}
