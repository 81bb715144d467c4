//! Decisions that change the configs of a topic, a mirror or a group. A refusal leaves the draft as it was.

use std::collections::BTreeSet;

use odraz_settings::security::{credential_keys, new_exposure};
use odraz_settings::throttle::THROTTLED_RATE;
use odraz_settings::{
    GROUP_CONFIG_KEYS, KeyDef, Kind, MIRROR_KEYS, NodeSettings, Properties, TOPIC_KEYS, split_list,
    validate_group_configs, validate_topic_configs,
};
use odraz_wire::messages::incremental_alter_configs::AlterableConfig;
use odraz_wire::{ApiError, ErrorCode};

use crate::cluster::{require_level_for_configs, require_throttle_level};
use crate::topic_admin::{check_name, existing};
use crate::{Configs, Draft, GroupConfigsRecord, Record, mirrors};

pub const SET: i8 = 0;
pub const DELETE: i8 = 1;
pub const APPEND: i8 = 2;
const SUBTRACT: i8 = 3;

/// What becomes of the configs that a request does not name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Others {
    Keep,
    Drop,
}

pub fn alter_topic(
    draft: &mut Draft,
    name: &str,
    changes: &[AlterableConfig],
    others: Others,
) -> Result<(), ApiError> {
    let current = draft.image().topic(name).map(|topic| topic.record.configs.0.clone()).unwrap_or_default();
    let configs = changed(&current, changes, others, TOPIC_KEYS)?;
    if name.is_empty() {
        return Err(ErrorCode::INVALID_REQUEST.because("name a topic; the defaults are in the node's file"));
    }
    check_name(name)?;
    // A value copied from an older source may be out of range, and must not block the change of another.
    let mut to_check = configs.clone();
    to_check.retain(|key, value| current.get(key) != Some(value) || key.ends_with(".compaction.lag.ms"));
    validate_topic_configs(&to_check).map_err(|error| ErrorCode::INVALID_CONFIG.because(error))?;
    require_level_for_configs(draft.image(), &to_check)?;
    let id = existing(draft.image(), name)?.record.id;
    draft.edit_topic(id, |topic| topic.configs.0 = configs);
    Ok(())
}

pub fn alter_mirror(
    draft: &mut Draft,
    name: &str,
    changes: &[AlterableConfig],
    others: Others,
) -> Result<(), ApiError> {
    let mirror = draft.image().mirror(name)?;
    let configs = altered_mirror_configs(&mirror.record.configs.0, changes, others)?;
    let new = mirrors::parse_settings(&configs)?;
    if configs
        .get(THROTTLED_RATE)
        .is_some_and(|rate| mirror.record.configs.0.get(THROTTLED_RATE) != Some(rate))
    {
        require_throttle_level(draft.image())?;
    }
    let exposure =
        mirror.settings.as_ref().map_or(Some("the connection"), |old| new_exposure(&old.client, &new.client));
    let is_kept = |key: &&str| changes.iter().all(|change| change.name != *key);
    let kept: Vec<_> = credential_keys(&configs).filter(is_kept).collect();
    // Whoever may alter a mirror may not read its credentials, and so must not have them sent to a place of their own.
    if let Some(what) = exposure.filter(|_| !kept.is_empty()) {
        return Err(ErrorCode::INVALID_CONFIG.because(format!(
            "a change of {what} could show the mirror's stored credentials to someone else; in the same change, \
             give {} again, or unset that. `odraz mirror alter {name} --config FILE` gives all that a file holds",
            kept.join(" and ")
        )));
    }
    mirrors::edit(draft, name, |mirror| mirror.configs.0 = configs)
}

/// What a mirror's configs would become. They are not checked yet.
pub fn altered_mirror_configs(
    current: &Properties,
    changes: &[AlterableConfig],
    others: Others,
) -> Result<Properties, ApiError> {
    changed(current, changes, others, MIRROR_KEYS)
}

pub fn alter_group(
    draft: &mut Draft,
    name: &str,
    changes: &[AlterableConfig],
    others: Others,
    node: &NodeSettings,
) -> Result<(), ApiError> {
    if name.is_empty() {
        return Err(ErrorCode::INVALID_REQUEST.because("name a group; the defaults are in the node's file"));
    }
    let current = draft.image().group_configs.get(name).map(|own| own.configs.0.clone()).unwrap_or_default();
    let configs = changed(&current, changes, others, GROUP_CONFIG_KEYS)?;
    validate_group_configs(&configs, node).map_err(|error| ErrorCode::INVALID_CONFIG.because(error))?;
    if configs != current {
        draft.put(Record::GroupConfigs(GroupConfigsRecord {
            group: name.to_owned(),
            configs: Configs(configs),
        }));
    }
    Ok(())
}

pub(crate) fn changed(
    current: &Properties,
    changes: &[AlterableConfig],
    others: Others,
    keys: &[KeyDef],
) -> Result<Properties, ApiError> {
    let invalid = |message: &str| ErrorCode::INVALID_REQUEST.because(message);
    if changes.iter().map(|change| &change.name).collect::<BTreeSet<_>>().len() < changes.len() {
        return Err(invalid("a config is named twice; name each once"));
    }
    let mut configs = if others == Others::Keep { current.clone() } else { Properties::new() };
    for AlterableConfig { name, config_operation, value } in changes {
        match (*config_operation, value) {
            (DELETE, _) => configs.remove(name),
            (_, None) => return Err(invalid("a config has no value; give one, or delete the config")),
            (SET, Some(value)) => configs.insert(name.clone(), value.clone()),
            (operation @ (APPEND | SUBTRACT), Some(value)) => {
                let def =
                    keys.iter().find(|def| def.name == name && def.kind == Kind::List).ok_or_else(|| {
                        ErrorCode::INVALID_CONFIG
                            .because("only a list can be added to or taken from; set the value")
                    })?;
                let list = configs.get(name).map(String::as_str).or(def.default).unwrap_or_default();
                let list = edited_list(list, value, operation == APPEND);
                configs.insert(name.clone(), list)
            }
            _ => return Err(invalid("the operation must be set, delete, append or subtract")),
        };
    }
    Ok(configs)
}

fn edited_list(list: &str, operand: &str, append: bool) -> String {
    let mut kept = split_list(list).collect::<Vec<_>>();
    for item in split_list(operand) {
        if !append {
            kept.retain(|other| *other != item);
        } else if !kept.contains(&item) {
            kept.push(item);
        }
    }
    kept.join(",")
}
