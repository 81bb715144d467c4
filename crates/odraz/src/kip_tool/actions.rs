//! The nine actions.

use std::path::Path;

use odraz_wire::mirror::{
    DeleteClusterMirrorRequest, MirrorTopicsResponse, PauseMirrorTopicsRequest, RecoverMirrorTopicsRequest,
    ResumeMirrorTopicsRequest, StartMirrorTopicsRequest, TopicResult,
};

use super::columns;
use crate::admin::Admin;
use crate::failure::Failure;
use crate::mirror::results::Results;
use crate::mirror::select::no_match;
use crate::mirror::status::{FAILED, Status};
use crate::mirror::status_text::{partition_problems, sync_problems};
use crate::mirror::{create, failover, list};
use crate::output::{self, escaped};
use crate::properties::{self, StoreFlags};

pub async fn create(admin: &Admin, mirror: &str, file: Option<&Path>) -> Result<(), Failure> {
    create::save(admin, mirror, properties::gather(file, &[])?, &StoreFlags::default()).await?;
    print(&format!("Created mirror {mirror}"))
}

pub async fn start(
    admin: &Admin,
    mirror: &str,
    patterns: Vec<String>,
    exclude_patterns: Vec<String>,
) -> Result<(), Failure> {
    let request = StartMirrorTopicsRequest {
        mirror_name: mirror.to_owned(),
        topic_patterns: Some(patterns),
        exclude_patterns,
        timeout_ms: admin.timeout_ms(),
        ..Default::default()
    };
    let response = admin.call(&request).await?;
    if response.topics.is_empty() {
        response.error_code.into_result(response.error_message)?;
        return print(&format!(
            "No matching topics found yet. The patterns were saved in mirror {mirror}, for topics that appear later."
        ));
    }
    report(admin, mirror, "Started", response, |_| true)
}

pub async fn stop(admin: &Admin, mirror: &str, patterns: Vec<String>) -> Result<(), Failure> {
    let (report, topics) = failover::fail_over(admin, mirror, &patterns, false).await?;
    report.text().lines().for_each(output::note);
    print(&summary("Stopped", mirror, topics))
}

/// The requests are distinct types with the same fields.
macro_rules! steering {
    ($($action:ident: $request:ident, $verb:literal, $counts:expr;)*) => {$(
        pub async fn $action(admin: &Admin, mirror: &str, patterns: Vec<String>) -> Result<(), Failure> {
            let request = $request {
                mirror_name: mirror.to_owned(),
                topic_patterns: Some(patterns.clone()),
                timeout_ms: admin.timeout_ms(),
                ..Default::default()
            };
            let response = admin.call(&request).await?;
            if response.topics.is_empty() && !response.error_code.is_error() {
                return Err(no_match(mirror, &patterns));
            }
            report(admin, mirror, $verb, response, $counts)
        }
    )*};
}

steering! {
    pause: PauseMirrorTopicsRequest, "Paused", |_| true;
    resume: ResumeMirrorTopicsRequest, "Resumed", |_| true;
    recover: RecoverMirrorTopicsRequest, "Recovering", |topic| !topic.unchanged;
}

/// Names the topics that `counts` accepts and the node did not refuse, then fails if it refused any.
fn report(
    admin: &Admin,
    mirror: &str,
    verb: &str,
    response: MirrorTopicsResponse,
    counts: fn(&TopicResult) -> bool,
) -> Result<(), Failure> {
    let accepted: Vec<_> = response.topics.iter().filter(|topic| !topic.error_code.is_error()).collect();
    let names = accepted.iter().filter(|topic| counts(topic)).map(|topic| topic.topic_name.clone()).collect();
    let line = (!accepted.is_empty()).then(|| summary(verb, mirror, names));
    let results = Results::new(mirror, response)?;
    results.cut_lines().iter().for_each(|line| output::note(line));
    results.report(admin, line.as_slice())
}

fn summary(verb: &str, mirror: &str, mut topics: Vec<String>) -> String {
    topics.sort();
    escaped(&format!("{verb} {} topic(s) in mirror {mirror}: [{}]", topics.len(), topics.join(", ")))
}

pub async fn delete(admin: &Admin, mirror: &str) -> Result<(), Failure> {
    let request = DeleteClusterMirrorRequest {
        mirror_name: mirror.to_owned(),
        timeout_ms: admin.timeout_ms(),
        ..Default::default()
    };
    let response = admin.call(&request).await?;
    response.error_code.into_result(response.error_message)?;
    print(&format!("Deleted mirror {mirror}"))
}

pub async fn list(admin: &Admin) -> Result<(), Failure> {
    print(&columns::mirrors(&list::read(admin).await?))
}

pub async fn describe(admin: &Admin, mirror: Option<&str>, only_failed: bool) -> Result<(), Failure> {
    let status = Status::read(admin, mirror).await?;
    let shown = status.partitions.iter().filter(|partition| !only_failed || partition.state == FAILED);
    let rows: Vec<_> = shown.map(columns::Partition::from).collect();
    admin.report(&rows, &if only_failed { columns::failures(&rows) } else { columns::partitions(&rows) })?;
    // No column says why a lag is unknown, and a dead source fails no partition.
    let problems = [partition_problems(&status.partitions), sync_problems(&status)].concat();
    problems.iter().for_each(|line| output::note(line));
    Ok(())
}

fn print(text: &str) -> Result<(), Failure> {
    output::print(text).map(drop)
}
