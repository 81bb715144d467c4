//! The answer of `mirror check`, as `--json` shows it.

use odraz_wire::readiness::{self, CheckMirrorResponse};
use serde::Serialize;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub mirror: String,
    pub verdict: String,
    pub can_fail_over: bool,
    pub outlook: String,
    pub topics: i32,
    pub partitions: i32,
    pub lag_ms: Option<i64>,
    pub last_contact_ms: Option<i64>,
    pub group_offsets_age_ms: Option<i64>,
    pub retention_left_ms: Option<i64>,
    pub disk_free_percent: Option<i64>,
    pub exposure_ms: Option<i64>,
    pub known_missing_offsets: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub write_back: Option<WriteBack>,
    pub limits: Limits,
    pub findings: Vec<Finding>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WriteBack {
    pub can_switch_back: bool,
    pub topics: i32,
    pub partitions: i32,
    pub lag: Option<i64>,
    pub lag_ms: Option<i64>,
    pub last_contact_ms: Option<i64>,
    pub group_offsets_age_ms: Option<i64>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Limits {
    pub max_lag_ms: i64,
    pub max_contact_age_ms: i64,
    pub max_group_age_ms: i64,
    pub max_sync_age_ms: i64,
    pub min_retention_left_ms: i64,
    pub min_disk_free_percent: i64,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub code: String,
    pub severity: String,
    pub ignored: bool,
    pub message: String,
    pub remedy: Option<String>,
    pub count: i64,
    pub details: Vec<String>,
}

pub(super) fn known(value: i64) -> Option<i64> {
    (value >= 0).then_some(value)
}

impl Report {
    /// `connection_flags` are added to each remedy that talks to a node.
    pub fn new(mirror: &str, response: CheckMirrorResponse, connection_flags: &str) -> Self {
        let CheckMirrorResponse { verdict, findings, can_fail_over, outlook, figures, limits, .. } = response;
        let write_back = response.write_back.map(|figures| WriteBack {
            can_switch_back: figures.can_switch_back,
            topics: figures.topic_count,
            partitions: figures.partition_count,
            lag: known(figures.lag),
            lag_ms: known(figures.lag_ms),
            last_contact_ms: known(figures.contact_age_ms),
            group_offsets_age_ms: known(figures.group_age_ms),
        });
        let finding = |finding: readiness::Finding| {
            let talks_to_node =
                finding.remedy.starts_with("odraz ") && !finding.remedy.starts_with("odraz serve");
            let remedy = finding.remedy + if talks_to_node { connection_flags } else { "" };
            Finding {
                code: finding.code,
                severity: finding.severity,
                ignored: finding.is_ignored,
                message: finding.message,
                remedy: Some(remedy).filter(|remedy| !remedy.is_empty()),
                count: finding.count,
                details: finding.details,
            }
        };
        Self {
            mirror: mirror.to_owned(),
            verdict,
            can_fail_over,
            outlook,
            topics: figures.topic_count,
            partitions: figures.partition_count,
            lag_ms: known(figures.lag_ms),
            last_contact_ms: known(figures.contact_age_ms),
            group_offsets_age_ms: known(figures.group_age_ms),
            retention_left_ms: known(figures.retention_left_ms),
            disk_free_percent: known(figures.disk_free_percent),
            exposure_ms: known(figures.exposure_ms),
            known_missing_offsets: figures.known_missing_offsets,
            write_back,
            limits: Limits {
                max_lag_ms: limits.max_lag_ms,
                max_contact_age_ms: limits.max_contact_age_ms,
                max_group_age_ms: limits.max_group_age_ms,
                max_sync_age_ms: limits.max_sync_age_ms,
                min_retention_left_ms: limits.min_retention_left_ms,
                min_disk_free_percent: limits.min_disk_free_percent,
            },
            findings: findings.into_iter().map(finding).collect(),
        }
    }
}
