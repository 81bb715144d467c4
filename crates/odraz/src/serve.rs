//! `odraz serve`: runs a node until it is told to stop.

use std::path::PathBuf;

use odraz_server::Server;
use odraz_settings::security::SecurityProtocol;
use odraz_settings::{
    MEMORY_LIMIT, MirrorSettings, NodeSettings, Patterns, Properties, ServeOverrides, parse_addresses_for,
};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::failure::Failure;
use crate::mirror::select::{ALL_TOPICS, parse_patterns};
use crate::{cli, logging, memory_limit, output, properties};

const MIRROR_NAME: &str = "default";
const LEAST_MEMORY_BYTES: u64 = 32 << 20;

/// Run a node
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  odraz serve
  odraz serve --mirror kafka-1:9092,kafka-2:9092 --topics 'orders,payments-.*'
  odraz serve --config server.properties --set node.id=2 --log-format json

Logs go to standard error. ODRAZ_LOG sets their level: off, error, warn, info (the default), debug or trace.")]
pub struct Serve {
    /// A Kafka server.properties
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// A setting, which overrides the file; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// The data folder [default: ./odraz-data]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// Where Kafka clients connect [default: 127.0.0.1:9092]
    #[arg(long, value_name = "HOST:PORT")]
    listen: Option<String>,
    /// Where the status page, health checks and metrics are served [default: 127.0.0.1:8092]
    #[arg(long, value_name = "HOST:PORT|off")]
    http: Option<String>,
    /// Copy this Kafka cluster, in a mirror named `default`
    #[arg(long, value_name = "HOST:PORT[,...]")]
    mirror: Option<String>,
    /// Properties of that mirror
    #[arg(long, value_name = "FILE", requires = "mirror")]
    mirror_config: Option<PathBuf>,
    /// Copy only these: comma-separated names or regular expressions [default: every ordinary topic]
    #[arg(long, value_name = "PATTERNS", requires = "mirror", value_parser = parse_patterns)]
    topics: Option<Patterns>,
    /// How the log is written [default: $ODRAZ_LOG_FORMAT, then text]
    #[arg(long, value_name = "FORMAT", ignore_case = true)]
    log_format: Option<logging::Format>,
}

impl Serve {
    pub fn run(self) -> Result<(), Failure> {
        logging::start(self.log_format)?;
        let mut settings = self.node_settings()?;
        let mirror = self.mirror_properties()?;
        let mirror_settings = mirror.as_ref().map(MirrorSettings::parse).transpose()?;
        for notice in
            settings.notices.iter().chain(mirror_settings.iter().flat_map(|mirror| &mirror.client.notices))
        {
            tracing::warn!("{notice}");
        }
        settings.access.startup_mirror =
            mirror_settings.map(|mirror| (MIRROR_NAME.to_owned(), mirror.client));
        raise_file_limit();
        cli::block_on(tokio::runtime::Builder::new_multi_thread(), run_node(settings, mirror))
    }

    fn node_settings(&self) -> Result<NodeSettings, Failure> {
        let mut properties = properties::gather(self.config.as_deref(), &self.set)?;
        ServeOverrides {
            data_dir: self.data_dir.clone(),
            listen: self.listen.clone(),
            http: self.http.clone(),
        }
        .apply(&mut properties);
        if let Some(limit_bytes) =
            memory_limit::tight_limit_bytes().filter(|_| !properties.contains_key(MEMORY_LIMIT))
        {
            tracing::info!(
                "the node may use {} MiB of memory, and fits its bounds to that",
                limit_bytes >> 20
            );
            properties.insert(MEMORY_LIMIT.to_owned(), limit_bytes.max(LEAST_MEMORY_BYTES).to_string());
        }
        Ok(NodeSettings::parse(&properties)?)
    }

    fn mirror_properties(&self) -> Result<Option<Properties>, Failure> {
        let Some(source) = &self.mirror else { return Ok(None) };
        // Its scheme is judged later, along with security.protocol.
        parse_addresses_for(source, SecurityProtocol::SaslSsl)
            .map_err(|error| Failure::Usage(format!("--mirror: {error}")))?;
        let mut properties = properties::gather(self.mirror_config.as_deref(), &[])?;
        properties.insert("bootstrap.servers".to_owned(), source.clone());
        let include = properties.entry("topics.include".to_owned()).or_insert_with(|| ALL_TOPICS.to_owned());
        if let Some(topics) = &self.topics {
            *include = topics.to_string();
        }
        // A fault in the settings explains more than the store that cannot be read because of it.
        MirrorSettings::parse(&properties)?;
        properties::inline_stores(&mut properties)?;
        Ok(Some(properties))
    }
}

/// Every partition and every connection holds files open.
fn raise_file_limit() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }) {
        tracing::warn!("cannot raise the limit on open files ({error}); raise it with ulimit -n");
    }
}

async fn run_node(settings: NodeSettings, mirror: Option<Properties>) -> Result<(), Failure> {
    let mut stop =
        StopSignals::listen().map_err(|error| Failure::Work(format!("cannot catch signals: {error}")))?;
    let server = tokio::select! {
        biased;
        () = stop.received() => return Ok(()),
        started = Server::start(settings) => started.map_err(|error| Failure::Work(error.to_string()))?,
    };
    let result = tokio::select! {
        biased;
        () = stop.received() => Ok(()),
        reason = server.failure() => Err(Failure::Work(reason)),
        Err(failure) = become_ready(&server, mirror) => Err(failure),
    };
    tokio::select! {
        biased;
        () = server.shutdown() => result,
        () = stop.received() => {
            result.and(Err(Failure::Work("stopped by a second signal; the next start checks the logs".to_owned())))
        }
    }
}

async fn become_ready(server: &Server, mirror: Option<Properties>) -> Result<(), Failure> {
    if let Some(properties) = mirror {
        server.ensure_mirror(MIRROR_NAME, properties).await?;
    }
    let http = server.http_address().map_or_else(|| "off".to_owned(), |address| address.to_string());
    if let Err(failure) = output::print(&format!("ready kafka={} http={http}", server.kafka_address())) {
        tracing::warn!("{failure}");
    }
    Ok(())
}

pub struct StopSignals {
    terminate: Signal,
    interrupt: Signal,
}

impl StopSignals {
    pub fn listen() -> std::io::Result<Self> {
        Ok(Self { terminate: signal(SignalKind::terminate())?, interrupt: signal(SignalKind::interrupt())? })
    }

    pub async fn received(&mut self) {
        let name = tokio::select! {
            biased;
            _ = self.terminate.recv() => "SIGTERM",
            _ = self.interrupt.recv() => "SIGINT",
        };
        tracing::info!("stopping on {name}");
    }
}

#[cfg(test)]
mod tests {
    use clap::{Args, FromArgMatches};

    use super::*;

    fn serve(arguments: &[&str]) -> Serve {
        let command = Serve::augment_args(clap::Command::new("serve").no_binary_name(true));
        Serve::from_arg_matches(&command.try_get_matches_from(arguments).unwrap()).unwrap()
    }

    #[test]
    fn flags_override_assignments_which_override_the_file() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "node.id=2\nnum.partitions=3\n").unwrap();
        let path = file.path().to_str().unwrap();
        let arguments = ["--data-dir", "b", "--config", path, "--set", "node.id=4", "--set", "log.dirs=a"];
        let settings = serve(&arguments).node_settings().unwrap();
        assert_eq!((settings.node_id, settings.num_partitions, settings.log_dirs), (4, 3, vec!["b".into()]));
    }

    #[test]
    fn topics_come_from_the_flag_then_the_file_then_are_all() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "topics.include=filed\n").unwrap();
        let path = file.path().to_str().unwrap();
        let include = |more: &[&str]| {
            let properties = serve(&[&["--mirror", "a:1"], more].concat()).mirror_properties();
            properties.unwrap().unwrap()["topics.include"].clone()
        };
        assert_eq!(include(&["--mirror-config", path, "--topics", "a,b"]), "a,b");
        assert_eq!(include(&["--mirror-config", path]), "filed");
        assert_eq!(include(&[]), ".*");
    }
}
