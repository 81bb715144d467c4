//! A fresh Odraz node for each copy.

use anyhow::Result;
use odraz_testkit::KafkaCluster;

use super::{Backlog, Copier};
use crate::meter::Sample;
use crate::options::Options;
use crate::peers::odraz_node;
use crate::report::ODRAZ;
use crate::topic::Topic;

pub struct Odraz<'a>(pub &'a Options);

impl Copier for Odraz<'_> {
    fn name(&self) -> &'static str {
        ODRAZ
    }

    fn copy(&self, _: &KafkaCluster, backlog: &Backlog) -> Result<Sample> {
        let Topic { address, name } = &backlog.topic;
        let mut node = odraz_node(self.0, &["--mirror", address, "--topics", name])?;
        // Waiting for the node to be ready could miss the first part of the copy.
        node.launch(node.serve_command());
        let copy = Topic { address: node.bootstrap(), name: name.clone() };
        let is_served = || Ok(copy.record_count(&mut copy.connect()?)? == backlog.record_count);
        let outcome = backlog.watch_exact_copy(node.pid(), &node.data_dir(), is_served);
        outcome.inspect_err(|_| eprintln!("{}", node.stderr()))
    }
}
