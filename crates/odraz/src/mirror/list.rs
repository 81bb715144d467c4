//! `odraz mirror list`.

use odraz_wire::mirror::{ListClusterMirrorsRequest, ListedMirror};
use serde::Serialize;

use crate::admin::Admin;
use crate::failure::Failure;
use crate::table::{self, cell};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    pub mirror: String,
    pub topics: Vec<String>,
    pub source_cluster_id: Option<String>,
    pub source_bootstrap_server: String,
}

impl From<ListedMirror> for Row {
    fn from(listed: ListedMirror) -> Self {
        Self {
            mirror: listed.mirror_name,
            topics: listed.topic_names,
            source_cluster_id: Some(listed.source_cluster_id).filter(|id| !id.is_empty()),
            source_bootstrap_server: listed.source_bootstrap,
        }
    }
}

pub async fn run(admin: &Admin) -> Result<(), Failure> {
    let rows = read(admin).await?;
    admin.report(&rows, &render(&rows))
}

/// Sorted by name.
pub async fn read(admin: &Admin) -> Result<Vec<Row>, Failure> {
    let response = admin.call(&ListClusterMirrorsRequest::default()).await?;
    response.error_code.into_result(response.error_message)?;
    let mut rows: Vec<Row> = response.mirrors.into_iter().map(Row::from).collect();
    rows.sort_by(|a, b| a.mirror.cmp(&b.mirror));
    Ok(rows)
}

fn render(rows: &[Row]) -> String {
    if rows.is_empty() {
        return "No mirrors found".to_owned();
    }
    let cells = |row: &Row| {
        let cluster_id = cell(row.source_cluster_id.as_ref());
        [row.mirror.clone(), row.topics.len().to_string(), cluster_id, row.source_bootstrap_server.clone()]
    };
    table::render(
        ["MIRROR", "TOPICS", "SOURCE-CLUSTER-ID", "SOURCE-BOOTSTRAP-SERVER"],
        rows.iter().map(cells),
    )
}
