//! A fresh Odraz node for each copy.

use anyhow::Result;
use odraz_testkit::pki::text;
use odraz_testkit::{KafkaCluster, temp_dir};

use super::{Backlog, Copier, Transport};
use crate::meter::Sample;
use crate::options::Options;
use crate::peers::odraz_node;
use crate::report::ODRAZ;
use crate::topic::Topic;

pub struct Odraz<'a>(pub &'a Options, pub &'a Transport);

impl Copier for Odraz<'_> {
    fn name(&self) -> &'static str {
        ODRAZ
    }

    fn copy(&self, source: &KafkaCluster, backlog: &Backlog) -> Result<Sample> {
        let (address, name, dir) = (self.1.address(source), &backlog.topic.name, temp_dir("mirror"));
        let config = dir.path().join("source.properties");
        let lines: String =
            self.1.client_properties().iter().map(|(key, value)| format!("{key}={value}\n")).collect();
        std::fs::write(&config, lines)?;
        let mut node =
            odraz_node(self.0, &["--mirror", &address, "--mirror-config", text(&config), "--topics", name])?;
        // Waiting for the node to be ready could miss the first part of the copy.
        node.launch(node.serve_command());
        let copy = Topic { address: node.bootstrap(), name: name.clone() };
        let is_served = || Ok(copy.record_count(&mut copy.connect()?)? == backlog.record_count);
        let outcome = backlog.watch_exact_copy(node.pid(), &node.data_dir(), is_served);
        outcome.inspect_err(|_| eprintln!("{}", node.stderr()))
    }
}
