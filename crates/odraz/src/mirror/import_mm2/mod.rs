//! `odraz mirror import-mm2`.
//!
//! Both kinds of file are first brought to what MirrorMaker 2 itself works with, a connector's config for each
//! flow. That is then translated, and each setting remembers whether some mirror took it.

mod connection;
mod connectors;
mod dedicated;
mod files;
mod filters;
mod flow;
mod input;
mod mirror;
mod placeholders;
mod reasons;
mod report;

use std::path::PathBuf;

use self::input::Document;
use self::mirror::Mirror;
use self::report::Report;
use crate::admin::Admin;
use crate::failure::Failure;
use crate::output;

/// Turn a MirrorMaker 2 configuration into mirror configs, and list what has no equal
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  odraz mirror import-mm2 mm2.properties
  odraz mirror import-mm2 mm2.properties --output mirrors
  odraz mirror import-mm2 source-connector.json checkpoint-connector.json

It needs no node, and changes no cluster. It prints the commands that create the mirrors. Secrets are never \
printed; only the files of --output have them.")]
pub struct ImportMm2 {
    /// An mm2.properties, or the properties or JSON of Connect's connectors
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Write each mirror's complete properties into this folder, for you alone to read. No file is overwritten
    #[arg(long, value_name = "DIR")]
    output: Option<PathBuf>,
}

impl ImportMm2 {
    pub async fn run(self, admin: &Admin) -> Result<(), Failure> {
        let mut documents = Vec::new();
        for path in &self.files {
            documents.extend(input::read(path)?);
        }
        let mut flows = connectors::flows(&documents)?;
        for document in documents.iter().filter(|document| document.is_dedicated()) {
            flows.extend(dedicated::flows(document)?);
        }
        let mirrors = mirror::translate_all(&flows)?;
        if let Some(folder) = &self.output {
            files::write(folder, &mirrors)?;
        }
        let report =
            Report::new(&mirrors, documents.iter().flat_map(Document::settings), self.output.as_deref());
        admin.report(&report, &report.text())?;
        if self.output.is_none() && mirrors.len() > 1 {
            output::notices(&["these are several mirrors; --output DIR writes a file for each".to_owned()]);
        }
        // Standard output may have gone into a file.
        let problem = |mirror: &Mirror| {
            Some(format!("mirror {} needs an edit: {}", mirror.name, mirror.problems.first()?))
        };
        mirrors.iter().find_map(problem).map_or(Ok(()), |problem| Err(Failure::Work(problem)))
    }
}
