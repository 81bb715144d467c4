//! `odraz mirror create`.

use std::path::PathBuf;

use odraz_settings::parts::split_long_values;
use odraz_settings::security::SecurityProtocol;
use odraz_settings::{MirrorSettings, Properties, parse_addresses_for};
use odraz_wire::mirror::{CreateClusterMirrorRequest, MirrorConfig, StartMirrorTopicsRequest};

use super::results::{Results, Wording};
use super::select::{Select, parse_mirror_name};
use super::start;
use crate::admin::Admin;
use crate::failure::Failure;
use crate::{output, properties};

/// Try the connection to a source, then save it as a mirror
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  odraz mirror create dr --source kafka-1:9092,kafka-2:9092 --all
  odraz mirror create dr --config mirror.properties --set start.from=latest

With --topics, --all or topics.include, the mirror also starts.")]
pub struct Create {
    /// A name for the mirror
    #[arg(value_parser = parse_mirror_name)]
    name: String,
    /// The cluster to copy [default: bootstrap.servers in the file]
    #[arg(long, value_name = "HOST:PORT[,...]")]
    source: Option<String>,
    /// The mirror's properties, such as the file of a Kafka client of the source
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// A property, which overrides the file; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    #[command(flatten)]
    stores: properties::StoreFlags,
    #[command(flatten)]
    select: Select,
}

impl Create {
    pub async fn run(self, admin: &Admin) -> Result<(), Failure> {
        let name = &self.name;
        let settings = save(admin, name, self.properties()?, &self.stores).await?;
        let created = format!("Created mirror {name}");
        let patterns = [settings.topics_include.items(), &self.select.patterns()].concat();
        if patterns.is_empty() {
            let next = format!("Start its topics with: odraz mirror start {name} --all");
            return Results::without_topics(name).report(admin, &[created, next]);
        }
        // The node starts topics.include by itself, and may be the first to do so.
        let wording = Wording { changed: "Started", unchanged: "Started" };
        // A script that runs this again after a failover must not take the topics from their writers.
        let request =
            StartMirrorTopicsRequest { leaves_stopped: true, ..start::request(admin, name, patterns) };
        let (results, lines) =
            start::send(admin, request, wording).await.map_err(|failure| {
                Failure::Work(format!(
                    "mirror {name} was created, but starting its topics failed: {failure}. Repeating the command is safe"
                ))
            })?;
        results.report(admin, &[vec![created], lines].concat())
    }

    fn properties(&self) -> Result<Properties, Failure> {
        let mut properties = properties::gather(self.config.as_deref(), &self.set)?;
        if let Some(source) = &self.source {
            // Its scheme is judged later, along with security.protocol.
            parse_addresses_for(source, SecurityProtocol::SaslSsl)
                .map_err(|error| Failure::Usage(format!("--source: {error}")))?;
            properties.insert("bootstrap.servers".to_owned(), source.clone());
        }
        if !properties.contains_key("bootstrap.servers") {
            let advice =
                "name the cluster to copy with --source HOST:PORT, or with bootstrap.servers in --config";
            return Err(Failure::Usage(advice.to_owned()));
        }
        Ok(properties)
    }
}

/// Has the node try the source and save the mirror.
pub async fn save(
    admin: &Admin,
    name: &str,
    mut properties: Properties,
    stores: &properties::StoreFlags,
) -> Result<MirrorSettings, Failure> {
    let settings = MirrorSettings::parse(&properties)?;
    output::notices(&settings.client.notices);
    stores.apply(&mut properties)?;
    admin.warn_of_plaintext(&properties);
    let request = CreateClusterMirrorRequest {
        mirror_name: name.to_owned(),
        config: split_long_values(&properties)
            .into_iter()
            .map(|(name, value)| MirrorConfig { name, value: Some(value) })
            .collect(),
        timeout_ms: admin.timeout_ms(),
    };
    let response = admin.call(&request).await?;
    response.error_code.into_result(response.error_message)?;
    if settings.is_synchronous {
        super::status::warn_of_asynchrony(admin, name).await;
    }
    Ok(settings)
}
