//! `odraz mirror alter`.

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
#[command(
    after_help = "Example:\n  odraz mirror alter dr --set bootstrap.servers=kafka-3:9092 --unset deletion.delay.ms"
)]
pub struct Alter {
    /// The mirror
    #[arg(value_parser = parse_mirror_name)]
    name: String,
    /// A property to set; may be repeated
    #[arg(long, value_name = "KEY=VALUE", required_unless_present = "unset")]
    set: Vec<String>,
    /// A property to return to its default; may be repeated
    #[arg(long, value_name = "KEY")]
    unset: Vec<String>,
}

impl Alter {
    pub async fn run(self, admin: &Admin) -> Result<(), Failure> {
        let configs = self.changes()?;
        // Values may be secrets, so only keys are shown.
        let keys = |operation| -> Vec<&str> {
            let changes = configs.iter().filter(|change| change.config_operation == operation);
            changes.map(|change| change.name.as_str()).collect()
        };
        let (set, unset) = (keys(SET_OPERATION), keys(DELETE_OPERATION));
        // Apache Kafka knows the config call too, so make sure of Odraz with one that it lacks.
        admin.call(&ListClusterMirrorsRequest::default()).await?;
        let resource = AlterConfigsResource {
            resource_type: MIRROR_RESOURCE_TYPE,
            resource_name: self.name.clone(),
            configs: configs.clone(),
        };
        let request = IncrementalAlterConfigsRequest { resources: vec![resource], validate_only: false };
        let response = admin.call(&request).await?.responses.pop();
        let response =
            response.ok_or_else(|| Failure::Work("the node's reply leaves out the mirror".to_owned()))?;
        response.error_code.into_result(response.error_message)?;
        let text =
            format!("Altered mirror {}: {}", self.name, escaped(&[&set[..], &unset].concat().join(", ")));
        admin.report(&serde_json::json!({ "mirror": self.name, "set": set, "unset": unset }), &text)
    }

    fn changes(&self) -> Result<Vec<AlterableConfig>, Failure> {
        let set = properties::gather(None, &self.set)?;
        let unset: std::collections::BTreeSet<String> =
            self.unset.iter().map(|key| key.trim().to_ascii_lowercase()).collect();
        if unset.iter().any(|key| key.is_empty() || key.contains('=')) {
            return Err(Failure::Usage("--unset takes a key, without a value".to_owned()));
        }
        if let Some(key) = unset.iter().find(|key| set.contains_key(*key)) {
            return Err(Failure::Usage(format!("{key} is both set and unset; keep one of the two")));
        }
        let set = set.into_iter().map(|(name, value)| (name, SET_OPERATION, Some(value)));
        let changes = set.chain(unset.into_iter().map(|name| (name, DELETE_OPERATION, None)));
        Ok(changes
            .map(|(name, config_operation, value)| AlterableConfig { name, config_operation, value })
            .collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn changes(set: &str, unset: &str) -> Result<Vec<AlterableConfig>, Failure> {
        Alter { name: "dr".into(), set: vec![set.into()], unset: vec![unset.into()] }.changes()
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
