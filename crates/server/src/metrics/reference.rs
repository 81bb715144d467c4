//! Keeps the tables of `docs/monitoring.md` true.

use super::table::Table;
use super::{cluster, mirrors, process, storage, traffic, write_back};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/monitoring.md");
const MARKER_END: &str = "metrics::reference -->\n\n";

fn rows<T>(table: &Table<T>) -> String {
    let labels: Vec<String> = table.labels.iter().map(|label| format!("`{label}`")).collect();
    let lines = table.metrics.iter().map(|(name, value, help)| {
        format!("| `{name}` | {} | {} | {help} |\n", value.kind().as_str(), labels.join(", "))
    });
    lines.collect()
}

fn section(title: &str, tables: &[String]) -> String {
    format!(
        "### {title}\n\n| Metric | Type | Labels | Meaning |\n| --- | --- | --- | --- |\n{}",
        tables.concat()
    )
}

fn reference() -> String {
    use mirrors::*;
    let sections = [
        section("Mirrors", &[rows(&VERDICTS), rows(&FINDINGS), rows(&STATES), rows(&MIRRORS), rows(&SYNCS)]),
        section("Mirrored partitions", &[rows(&PARTITIONS)]),
        section("Write-back", &[rows(&write_back::STATES), rows(&write_back::PARTITIONS)]),
        section("Partitions that wait for synchronous mirrors", &[rows(&SOURCES)]),
        section("Cluster", &[rows(&cluster::CLUSTER)]),
        section("Node", &[rows(&cluster::NODE), rows(&cluster::FOLLOWERS), rows(&cluster::GROUPS)]),
        section(
            "Requests and connections",
            &[rows(&traffic::APIS), rows(&traffic::ERRORS), rows(&traffic::LISTENERS)],
        ),
        section("Topics and disks", &[rows(&storage::TOPICS), rows(&storage::LOGS), rows(&storage::DISKS)]),
        section("Damage", &[rows(&storage::DAMAGE), rows(&storage::SCRUB)]),
        section("Process", &[rows(&process::BUILD), rows(&process::PROCESS)]),
    ];
    sections.join("\n")
}

#[test]
fn the_monitoring_page_matches_the_metric_tables() {
    let page = std::fs::read_to_string(PAGE).unwrap();
    let (prose, _) = page.split_once(MARKER_END).unwrap();
    let fresh = format!("{prose}{MARKER_END}{}", reference());
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(PAGE, &fresh).unwrap();
    }
    assert!(
        std::fs::read_to_string(PAGE).unwrap() == fresh,
        "docs/monitoring.md is stale; run UPDATE_DOCS=1 cargo test -p odraz-server --lib metrics::reference"
    );
}
