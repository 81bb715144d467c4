//! What the commands that talk to a node share: their flags and their connection.

use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;

use odraz_client::{Cluster, Connector, TcpNetwork};
use odraz_settings::security::credential_keys;
use odraz_settings::security::sasl::Login;
use odraz_settings::{ClientSettings, Properties, parse_addresses_for};
use odraz_wire::Request;

use crate::failure::Failure;
use crate::{output, properties};

const ADDRESS_VARIABLE: &str = "ODRAZ_BOOTSTRAP_SERVER";
const DEFAULT_ADDRESS: &str = "127.0.0.1:9092";

#[derive(Debug, Default, PartialEq, clap::Args)]
#[command(next_help_heading = "Options of commands that talk to a node")]
pub struct AdminFlags {
    /// The Odraz cluster [default: $ODRAZ_BOOTSTRAP_SERVER, then 127.0.0.1:9092]
    #[arg(short, long, global = true, value_name = "HOST:PORT")]
    pub bootstrap_server: Option<String>,
    /// Kafka client properties for the connection to it
    #[arg(long, global = true, value_name = "FILE")]
    pub command_config: Option<PathBuf>,
    /// Print the result as JSON
    #[arg(long, global = true)]
    pub json: bool,
}

pub struct Admin {
    cluster: Cluster,
    pub json: bool,
}

impl Admin {
    pub fn new(flags: &AdminFlags) -> Result<Self, Failure> {
        let mut settings = ClientSettings::parse(&properties::gather(flags.command_config.as_deref(), &[])?)?;
        output::notices(&settings.notices);
        let (origin, address) = match (&flags.bootstrap_server, std::env::var(ADDRESS_VARIABLE)) {
            (Some(flag), _) => ("--bootstrap-server", flag.clone()),
            (None, Ok(variable)) if !variable.trim().is_empty() => (ADDRESS_VARIABLE, variable),
            (None, _) => ("the default", DEFAULT_ADDRESS.to_owned()),
        };
        let bootstrap = parse_addresses_for(&address, settings.security.protocol())
            .map_err(|error| Failure::Usage(format!("{origin}: {error}")))?;
        if flags.bootstrap_server.is_none()
            && !settings.bootstrap.is_empty()
            && settings.bootstrap != bootstrap
        {
            output::notices(&[format!(
                "using {address}; bootstrap.servers in --command-config does not stand for -b"
            )]);
        }
        settings.bootstrap = bootstrap;
        let connector = Connector::new(Arc::new(TcpNetwork), settings, "odraz-cli");
        Ok(Self { cluster: Cluster::new(connector), json: flags.json })
    }

    /// Also reaches a controller listener, and a node that has not joined its cluster.
    pub fn for_any_listener(self) -> Self {
        Self { cluster: Cluster::new(self.cluster.connector().clone().without_identity()), ..self }
    }

    pub async fn call<R: Request>(&self, request: &R) -> Result<R::Response, Failure> {
        match self.cluster.call_any(request).await {
            Ok(response) => Ok(response),
            Err(error) => Err(self.cluster.connector().explain(error).await.into()),
        }
    }

    /// The names of the topics. Later calls can then go on through the other brokers.
    pub async fn survey(&self) -> Result<Vec<String>, Failure> {
        match self.cluster.metadata(None).await {
            Ok(response) => Ok(response.topics.into_iter().filter_map(|topic| topic.name).collect()),
            Err(error) => Err(self.cluster.connector().explain(error).await.into()),
        }
    }

    /// For when the one that was asked hangs, or is cut off from the others.
    pub fn turn_to_another_broker(&self) {
        let (current, ids) = (self.cluster.informant(), Vec::from_iter(self.cluster.brokers().into_keys()));
        if let Some(next) = ids.iter().find(|id| Some(**id) > current).or(ids.first()) {
            self.cluster.prefer(*next);
        }
    }

    /// For settings that are about to be sent.
    pub fn warn_of_plaintext(&self, properties: &Properties) {
        let settings = self.cluster.connector().settings();
        let is_local =
            |host: &str| host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
        let is_exposed = settings.security.tls.is_none()
            && !settings.bootstrap.iter().all(|address| is_local(&address.host));
        if is_exposed && credential_keys(properties).next().is_some() {
            output::notices(&["the credentials travel to the node unencrypted; prefer a listener with TLS and --command-config".to_owned()]);
        }
    }

    pub fn scram_user(&self) -> Option<&str> {
        match &self.cluster.connector().settings().security.login {
            Some(Login::ScramSha256(login) | Login::ScramSha512(login)) => Some(login.username.expose()),
            _ => None,
        }
    }

    /// The time that the node gets for its work: less than this side waits, so that its own reason arrives.
    pub fn timeout_ms(&self) -> i32 {
        let waited = self.cluster.connector().settings().request_timeout;
        i32::try_from((waited - waited / 6).as_millis()).unwrap_or(i32::MAX)
    }

    /// Prints a result in the form that was asked for.
    pub fn report(&self, json: &impl serde::Serialize, text: &str) -> Result<(), Failure> {
        if self.json { output::print(&output::json(json)?) } else { output::print(text) }.map(drop)
    }
}
