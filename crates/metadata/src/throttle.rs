//! The configs that brokers take while they run, which are the rate at which mirrors copy.

use odraz_settings::throttle::{
    THROTTLED_RATE, dynamic_node_key, nearest_dynamic_node_key, validate_dynamic_node_configs,
};
use odraz_wire::messages::incremental_alter_configs::AlterableConfig;
use odraz_wire::{ApiError, ErrorCode};

use crate::cluster::require_throttle_level;
use crate::config_changes::{DELETE, Others, changed};
use crate::{BrokerConfigsRecord, Configs, Draft, Image, Record};

/// Stands for every broker that has no value of its own.
pub const ALL_BROKERS: i32 = -1;

/// `name` is a broker's ID, or empty for the cluster's default.
pub fn alter_broker(
    draft: &mut Draft,
    name: &str,
    changes: &[AlterableConfig],
    others: Others,
) -> Result<(), ApiError> {
    // Deleting a key that cannot be set is harmless. The reassignment tool clears its throttles this way.
    let mut set = changes.iter().filter(|change| change.config_operation != DELETE);
    if let Some(change) = set.find(|change| dynamic_node_key(&change.name).is_none()) {
        return Err(ErrorCode::INVALID_REQUEST.because(match nearest_dynamic_node_key(&change.name) {
            Some(near) => format!("a broker has no such config to change; did you mean {near}?"),
            None => format!(
                "of a broker's configs only {THROTTLED_RATE} can be changed while it runs; edit its properties \
                 file and restart it, or set the config on the topic"
            ),
        }));
    }
    let broker = match name.parse() {
        _ if name.is_empty() => ALL_BROKERS,
        Ok(id) if draft.image().brokers.contains_key(&id) => id,
        _ => {
            return Err(ErrorCode::INVALID_REQUEST
                .because("there is no broker with this ID; `odraz cluster status` lists those that exist"));
        }
    };
    let current =
        draft.image().broker_configs.get(&broker).map(|own| own.configs.0.clone()).unwrap_or_default();
    let configs = changed(&current, changes, others, &[])?;
    validate_dynamic_node_configs(&configs).map_err(|error| ErrorCode::INVALID_CONFIG.because(error))?;
    if configs != current {
        require_throttle_level(draft.image())?;
        draft.put(Record::BrokerConfigs(BrokerConfigsRecord { broker, configs: Configs(configs) }));
    }
    Ok(())
}

/// The broker's own rate in bytes per second, else the cluster's.
pub fn stored_rate(image: &Image, broker: i32) -> Option<u64> {
    let rate = |id| image.broker_configs.get(&id)?.configs.0.get(THROTTLED_RATE)?.trim().parse().ok();
    rate(broker).or_else(|| rate(ALL_BROKERS))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config_changes::SET;
    use crate::{BrokerId, BrokerRecord};

    fn cluster(max_feature_level: i16) -> Draft {
        let mut draft = Draft::new(&Image::default());
        for id in [1, 2] {
            draft.put(Record::Broker(BrokerRecord { id, max_feature_level, ..Default::default() }));
        }
        draft
    }

    fn alter(draft: &mut Draft, broker: &str, key: &str, value: Option<&str>) -> Result<(), ErrorCode> {
        let config_operation = if value.is_some() { SET } else { DELETE };
        let change = AlterableConfig { name: key.into(), config_operation, value: value.map(str::to_owned) };
        alter_broker(draft, broker, &[change], Others::Keep).map_err(|error| error.code)
    }

    #[test]
    fn a_brokers_rate_wins_over_the_default_outlives_a_snapshot_and_goes_with_the_broker() {
        let mut draft = cluster(3);
        alter(&mut draft, "", THROTTLED_RATE, Some("100")).unwrap();
        alter(&mut draft, "2", THROTTLED_RATE, Some("200")).unwrap();
        let mut restored = Image::default();
        restored.replay(1, &draft.image().snapshot()).unwrap();
        assert_eq!([1, 2].map(|id| stored_rate(&restored, id)), [Some(100), Some(200)]);
        draft.put(Record::RemoveBroker(BrokerId { id: 2 }));
        alter(&mut draft, "", THROTTLED_RATE, None).unwrap();
        assert!(draft.image().broker_configs.is_empty());
    }

    #[test]
    fn nothing_is_stored_while_a_broker_could_not_read_it() {
        let mut draft = cluster(2);
        assert_eq!(alter(&mut draft, "", THROTTLED_RATE, Some("1")), Err(ErrorCode::UNSUPPORTED_VERSION));
        assert_eq!(alter(&mut draft, "1", "leader.replication.throttled.rate", None), Ok(()));
        let rate = [("bootstrap.servers", "a:1"), (THROTTLED_RATE, "1")].map(|(k, v)| (k.into(), v.into()));
        let created = crate::mirrors::create(&mut draft, "dr", &rate.into());
        assert_eq!(created.map_err(|error| error.code), Err(ErrorCode::UNSUPPORTED_VERSION));
        assert!(draft.image().broker_configs.is_empty());
    }
}
