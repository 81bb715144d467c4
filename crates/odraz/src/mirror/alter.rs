//! `odraz mirror alter`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use odraz_settings::Properties;
use odraz_settings::parts::split_long_values;
use odraz_settings::security::tls::{KEY_STORE_KEYS, TRUST_STORE_KEYS, TlsSettings};
use odraz_wire::messages::incremental_alter_configs::{
    AlterConfigsResource, AlterableConfig, IncrementalAlterConfigsRequest,
};
use odraz_wire::mirror::{ListClusterMirrorsRequest, MIRROR_RESOURCE_TYPE};

use super::select::parse_mirror_name;
use crate::admin::Admin;
use crate::failure::Failure;
use crate::output::escaped;
use crate::properties;

const SET_OPERATION: i8 = 0;
const DELETE_OPERATION: i8 = 1;

/// Change a mirror's properties
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  odraz mirror alter dr --set bootstrap.servers=kafka-3:9092 --unset deletion.delay.ms
  odraz mirror alter dr --set 'sasl.password=${env:NEW_PASSWORD}'
  odraz mirror alter dr --config client.properties

A new address, protocol, mechanism or trust store needs the mirror's credentials again in the same command.")]
pub struct Alter {
    /// The mirror
    #[arg(value_parser = parse_mirror_name)]
    name: String,
    /// Properties to set. Others stay as they are
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// A property to set, which overrides the file; may be repeated
    #[arg(long, value_name = "KEY=VALUE", required_unless_present_any = ["unset", "config"])]
    set: Vec<String>,
    /// A property to return to its default; may be repeated
    #[arg(long, value_name = "KEY")]
    unset: Vec<String>,
    #[command(flatten)]
    stores: properties::StoreFlags,
}

impl Alter {
    pub async fn run(self, admin: &Admin) -> Result<(), Failure> {
        let mut given = properties::gather(self.config.as_deref(), &self.set)?;
        let named = self.changes(&given)?;
        self.stores.apply(&mut given)?;
        admin.warn_of_plaintext(&given);
        let configs = with_whole_stores(&given, &named);
        // Values may be secrets, so only keys are shown.
        let keys = |operation| -> Vec<&str> {
            let changes = named.iter().filter(|change| change.config_operation == operation);
            changes.map(|change| change.name.as_str()).collect()
        };
        let (set, unset) = (keys(SET_OPERATION), keys(DELETE_OPERATION));
        // Apache Kafka knows the config call too, so make sure of Odraz with one that it lacks.
        admin.call(&ListClusterMirrorsRequest::default()).await?;
        let resource = AlterConfigsResource {
            resource_type: MIRROR_RESOURCE_TYPE,
            resource_name: self.name.clone(),
            configs,
        };
        let request = IncrementalAlterConfigsRequest { resources: vec![resource], validate_only: false };
        let response = admin.call(&request).await?.responses.pop();
        let response =
            response.ok_or_else(|| Failure::Work("the node's reply leaves out the mirror".to_owned()))?;
        response.error_code.into_result(response.error_message)?;
        if set.contains(&"mode") {
            super::status::warn_of_asynchrony(admin, &self.name).await;
        }
        let text =
            format!("Altered mirror {}: {}", self.name, escaped(&[&set[..], &unset].concat().join(", ")));
        admin.report(&serde_json::json!({ "mirror": self.name, "set": set, "unset": unset }), &text)
    }

    fn changes(&self, set: &Properties) -> Result<Vec<AlterableConfig>, Failure> {
        let unset: BTreeSet<String> = self.unset.iter().map(|key| key.trim().to_ascii_lowercase()).collect();
        if unset.iter().any(|key| key.is_empty() || key.contains('=')) {
            return Err(Failure::Usage("--unset takes a key, without a value".to_owned()));
        }
        if let Some(key) = unset.iter().find(|key| set.contains_key(*key)) {
            return Err(Failure::Usage(format!("{key} is both set and unset; keep one of the two")));
        }
        let set = set.clone().into_iter().map(|(name, value)| (name, SET_OPERATION, Some(value)));
        let changes = set.chain(unset.into_iter().map(|name| (name, DELETE_OPERATION, None)));
        Ok(changes
            .map(|(name, config_operation, value)| AlterableConfig { name, config_operation, value })
            .collect())
    }
}

/// The changes to send. A new store replaces the old one, whichever keys that was given by.
fn with_whole_stores(set: &Properties, named: &[AlterableConfig]) -> Vec<AlterableConfig> {
    let unset = named.iter().filter(|change| change.config_operation == DELETE_OPERATION);
    let mut unset: BTreeSet<&str> = unset.map(|change| change.name.as_str()).collect();
    if let Ok(tls) = TlsSettings::parse(set) {
        unset.extend(tls.key_store.iter().flat_map(|_| KEY_STORE_KEYS));
        unset.extend(tls.trust_store.iter().flat_map(|_| TRUST_STORE_KEYS));
    }
    let unset =
        unset.into_iter().filter(|key| !set.contains_key(*key)).map(|key| (key, DELETE_OPERATION, None));
    let parts = split_long_values(set);
    let set = parts.iter().map(|(key, value)| (key.as_str(), SET_OPERATION, Some(value.clone())));
    set.chain(unset)
        .map(|(name, config_operation, value)| AlterableConfig {
            name: name.to_owned(),
            config_operation,
            value,
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn changes(set: &str, unset: &str) -> Result<Vec<AlterableConfig>, Failure> {
        let (set, unset) = (vec![set.into()], vec![unset.into()]);
        let alter = Alter { name: "dr".into(), config: None, set, unset, stores: Default::default() };
        alter.changes(&properties::gather(None, &alter.set)?)
    }

    #[test]
    fn keys_are_read_in_any_letter_case() {
        let expected = [
            AlterableConfig { name: "a".into(), config_operation: 0, value: Some("B=c".into()) },
            AlterableConfig { name: "d".into(), config_operation: 1, value: None },
        ];
        assert_eq!(changes("A=B=c", " D").unwrap(), expected);
    }

    #[test]
    fn contradictions_are_refused_without_repeating_a_value() {
        for (set, unset) in [("a=hunter2", "A"), ("a=1", "b=hunter2"), ("hunter2", "b")] {
            assert!(!changes(set, unset).unwrap_err().to_string().contains("hunter2"));
        }
    }
}
