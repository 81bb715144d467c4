//! Decisions that create and change mirrors.

use odraz_settings::security::{credential_keys, is_access_key};
use odraz_settings::throttle::THROTTLED_RATE;
use odraz_settings::{MirrorSettings, Patterns, Properties, is_same_mirror_value, is_secret, validate_name};
use odraz_wire::{ApiError, ErrorCode};

use crate::cluster::require_throttle_level;
use crate::draft::edited;
use crate::{Configs, Draft, Image, MirrorRecord, Record};

pub const TOPICS_INCLUDE: &str = "topics.include";
pub const TOPICS_EXCLUDE: &str = "topics.exclude";

pub fn parse_settings(configs: &Properties) -> Result<MirrorSettings, ApiError> {
    MirrorSettings::parse(configs).map_err(|error| ErrorCode::INVALID_CONFIG.because(error))
}

pub fn parse_patterns(lists: &[String]) -> Result<Patterns, ApiError> {
    Patterns::from_list(lists).map_err(|error| ErrorCode::INVALID_REGULAR_EXPRESSION.because(error))
}

/// Whether the mirror exists already, as `configs` describe it. One that differs is an error.
pub fn exists_as(image: &Image, name: &str, configs: &Properties) -> Result<bool, ApiError> {
    validate_name("mirror", name).map_err(|error| ErrorCode::INVALID_MIRROR.because(error))?;
    let Some(existing) = image.mirrors.get(name) else { return Ok(false) };
    // Starting topics adds to the two pattern lists.
    let differs = |(key, value): &(&String, &String)| {
        ![TOPICS_INCLUDE, TOPICS_EXCLUDE].contains(&key.as_str())
            && existing.record.configs.0.get(*key).is_none_or(|old| !is_same_mirror_value(key, old, value))
    };
    match configs.iter().find(differs) {
        None => Ok(true),
        Some((key, _)) => Err(ErrorCode::CLUSTER_MIRROR_ALREADY_EXISTS.because(format!(
            "mirror {name} exists with another {key}; change it with `odraz mirror alter {name}`, or choose \
             another name"
        ))),
    }
}

pub fn create(draft: &mut Draft, name: &str, configs: &Properties) -> Result<(), ApiError> {
    if !exists_as(draft.image(), name, configs)? {
        parse_settings(configs)?;
        if configs.contains_key(THROTTLED_RATE) {
            require_throttle_level(draft.image())?;
        }
        let configs = Configs(configs.clone());
        draft.put(Record::Mirror(MirrorRecord { name: name.to_owned(), configs, ..Default::default() }));
    }
    Ok(())
}

/// Creates the mirror of `serve --mirror`, or applies what is new on that command line.
pub fn ensure(draft: &mut Draft, name: &str, wanted: &Properties) -> Result<(), ApiError> {
    if !draft.image().mirrors.contains_key(name) {
        create(draft, name, wanted)?;
    }
    let before = draft.image().mirror(name)?.record.startup_configs.0.clone();
    let is_new = |(key, value): &(&String, &String)| before.get(*key) != Some(value);
    edit(draft, name, |mirror| {
        let configs = &mut mirror.configs.0;
        // Mixing the line with later changes could send the credentials of one to the address of the other.
        let has_credentials = credential_keys(configs).chain(credential_keys(wanted)).next().is_some();
        if has_credentials && !access_configs(&before).eq(access_configs(wanted)) {
            configs.retain(|key, _| !is_access_key(key));
            configs.extend(access_configs(wanted).map(|(key, value)| (key.clone(), value.clone())));
        }
        configs.retain(|key, value| wanted.contains_key(key) || before.get(key) != Some(value));
        configs.extend(wanted.iter().filter(is_new).map(|(key, value)| (key.clone(), value.clone())));
        mirror.startup_configs = Configs(wanted.clone());
    })
}

/// The configs that say where to connect, how, and as whom.
pub fn access_configs(configs: &Properties) -> impl Iterator<Item = (&String, &String)> {
    configs.iter().filter(|(key, _)| is_access_key(key))
}

/// What identifies a `serve --mirror` line. A renewed password or certificate does not make it another.
pub fn without_security(configs: &Properties) -> Properties {
    let mut configs = configs.clone();
    configs.retain(|key, _| !is_secret(key) && (key == "bootstrap.servers" || !is_access_key(key)));
    configs
}

/// Writes the mirror if `change` alters it and its settings are still valid.
pub fn edit(draft: &mut Draft, name: &str, change: impl FnOnce(&mut MirrorRecord)) -> Result<(), ApiError> {
    let before = &draft.image().mirror(name)?.record;
    if let Some(mirror) = edited(before, change) {
        if mirror.configs != before.configs {
            parse_settings(&mirror.configs.0)?;
        }
        draft.put(Record::Mirror(mirror));
    }
    Ok(())
}

/// Adds to the patterns that select topics, now and as they appear.
pub fn add_patterns(
    draft: &mut Draft,
    name: &str,
    include: &Patterns,
    exclude: &Patterns,
) -> Result<(), ApiError> {
    let mirror = draft.image().mirror(name)?.clone();
    let settings = mirror.valid_settings()?;
    let lists = [
        (TOPICS_INCLUDE, &settings.topics_include, include),
        (TOPICS_EXCLUDE, &settings.topics_exclude, exclude),
    ];
    for (key, current, added) in lists {
        let mut items = current.items().to_vec();
        items.extend(added.items().iter().filter(|item| !current.items().contains(item)).cloned());
        if items.len() > current.items().len() {
            let joined = parse_patterns(&items)?.to_string();
            edit(draft, name, |mirror| drop(mirror.configs.0.insert(key.to_owned(), joined)))?;
        }
    }
    Ok(())
}

/// Binds the mirror to the cluster that answered at its source's address, unless it is bound already.
pub fn bind_source(draft: &mut Draft, name: &str, source_cluster_id: &str) -> Result<(), ApiError> {
    if source_cluster_id == draft.image().cluster.cluster_id.to_string() {
        return Err(ErrorCode::INVALID_MIRROR.because(
            "the source is this cluster itself; give the address of the cluster that you want to copy",
        ));
    }
    edit(draft, name, |mirror| {
        mirror.source_cluster_id.get_or_insert_with(|| source_cluster_id.to_owned());
    })
}
