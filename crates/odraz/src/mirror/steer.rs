//! `odraz mirror pause`, `resume` and `recover`.

use odraz_wire::mirror::{
    MirrorTopicsResponse, PauseMirrorTopicsRequest, RecoverMirrorTopicsRequest, ResumeMirrorTopicsRequest,
};

use super::results::{Results, Wording};
use super::select::{MirrorTopics, no_match};
use crate::admin::Admin;
use crate::failure::Failure;

/// The requests are distinct types with the same fields.
macro_rules! steering {
    ($($command:ident: $request:ident, $changed:literal, $unchanged:literal;)*) => {$(
        pub async fn $command(admin: &Admin, chosen: &MirrorTopics) -> Result<(), Failure> {
            let request = $request {
                mirror_name: chosen.name.clone(),
                topic_patterns: Some(chosen.select.patterns()),
                timeout_ms: admin.timeout_ms(),
                ..Default::default()
            };
            report(admin, chosen, admin.call(&request).await?, Wording { changed: $changed, unchanged: $unchanged })
        }
    )*};
}

steering! {
    pause: PauseMirrorTopicsRequest, "Paused", "Already paused";
    resume: ResumeMirrorTopicsRequest, "Resumed", "Nothing to resume for";
    recover: RecoverMirrorTopicsRequest, "Recovering", "Nothing to recover for";
}

fn report(
    admin: &Admin,
    chosen: &MirrorTopics,
    response: MirrorTopicsResponse,
    wording: Wording,
) -> Result<(), Failure> {
    let results = Results::new(&chosen.name, response)?;
    if results.topics.is_empty() {
        return Err(no_match(&chosen.name, &chosen.select.patterns()));
    }
    results.report(admin, &results.lines(wording))
}
