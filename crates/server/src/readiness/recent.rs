//! The verdict for the status page and the metrics, which any number of callers may ask for at any rate.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use odraz_wire::readiness::{CheckMirrorRequest, CheckMirrorResponse};
use odraz_wire::{ApiError, ErrorCode};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use super::facts::Facts;
use super::findings::{self, Audience};
use super::survey::{self, Survey};
use crate::node::Node;

const VERDICT_LIFE: Duration = Duration::from_secs(1);
/// How long after its start a survey is waited for. It goes on without its callers.
const SURVEY_PATIENCE: Duration = Duration::from_millis(1500);
const SURVEY_INTERVAL: Duration = Duration::from_secs(30);
/// While the source seems to be in trouble, so that its loss and its return both show soon.
const HURRIED_INTERVAL: Duration = Duration::from_secs(3);
/// A survey pauses this many times as long as it took, so that it stays a small load on a big source.
const STRETCH: u32 = 10;
/// An older survey vouches for nothing. This is longer than the longest pause and the next survey together.
const SURVEY_LIFE: Duration = Duration::from_secs(300);

#[derive(Default)]
pub struct Readiness(Mutex<BTreeMap<String, Arc<Watched>>>);

#[derive(Default)]
struct Watched {
    /// Held while a verdict is made, so that callers share it.
    latest: tokio::sync::Mutex<Option<Verdict>>,
    survey: watch::Sender<Option<Arc<Survey>>>,
    surveying_since: Mutex<Option<Instant>>,
}

struct Verdict {
    response: CheckMirrorResponse,
    made: Instant,
    image_version: u64,
    survey_began: Option<Instant>,
}

impl Readiness {
    fn watched(&self, node: &Node, mirror: &str) -> Result<Arc<Watched>, ApiError> {
        node.view().image.mirror(mirror)?.valid_settings()?;
        Ok(self.0.lock().entry(mirror.to_owned()).or_default().clone())
    }

    /// Lets the page and the metrics show what a command has just found.
    pub(super) fn keep(&self, node: &Node, mirror: &str, survey: &Arc<Survey>) {
        if let Ok(watched) = self.watched(node, mirror) {
            watched.survey.send_modify(|kept| {
                if kept.as_ref().is_none_or(|kept| kept.began <= survey.began) {
                    *kept = Some(survey.clone());
                }
            });
        }
    }
}

/// The verdict by the mirror's own limits, with counts in place of names. It takes a few seconds at most.
pub async fn recent_verdict(node: &Arc<Node>, mirror: &str) -> CheckMirrorResponse {
    let asked = Instant::now();
    let judged = async {
        let watched = node.readiness.watched(node, mirror)?;
        let mut latest = watched.latest.lock().await;
        let is_current = |verdict: &&Verdict| {
            verdict.made > asked
                || (verdict.made.elapsed() < VERDICT_LIFE
                    && verdict.image_version == node.view().image.version
                    && verdict.survey_began == watched.survey.borrow().as_ref().map(|survey| survey.began))
        };
        if let Some(verdict) = latest.as_ref().filter(is_current) {
            return Ok(verdict.response.clone());
        }
        let facts = Facts::collect(node, mirror).await?;
        let survey = usable_survey(node, &watched, &facts).await;
        let request = CheckMirrorRequest::default();
        let response = findings::judge(&facts, survey.as_deref(), &request, Audience::Public)?;
        *latest = Some(Verdict {
            response: response.clone(),
            made: Instant::now(),
            image_version: facts.image.version,
            survey_began: survey.map(|survey| survey.began),
        });
        Ok(response)
    };
    Box::pin(judged).await.unwrap_or_else(|error: ApiError| {
        super::refusal(match error.code {
            // The reason may quote a value.
            ErrorCode::INVALID_CONFIG => error
                .code
                .because(format!("its settings are not valid; `odraz mirror check {mirror}` says why")),
            _ => error,
        })
    })
}

/// Begins a survey if one is due, and gives the latest that still counts.
async fn usable_survey(node: &Arc<Node>, watched: &Arc<Watched>, facts: &Facts) -> Option<Arc<Survey>> {
    let mut surveys = watched.survey.subscribe();
    let usable = |kept: &Option<Arc<Survey>>| {
        kept.clone().filter(|survey| survey.is_of(facts) && survey.began.elapsed() < SURVEY_LIFE)
    };
    let kept = usable(&surveys.borrow_and_update());
    if kept.as_ref().is_some_and(|survey| !is_due(survey, facts)) {
        return kept;
    }
    let began = *watched.surveying_since.lock().get_or_insert_with(|| {
        let (own_node, watched, name) = (node.clone(), watched.clone(), facts.name().to_owned());
        node.tasks.spawn(async move {
            let _running = Running(&watched);
            if let Ok(survey) = survey::take(&own_node, &name).await {
                own_node.readiness.keep(&own_node, &name, &Arc::new(survey));
            }
        });
        Instant::now()
    });
    let _ = timeout_at(began + SURVEY_PATIENCE, surveys.changed()).await;
    usable(&surveys.borrow())
}

/// Makes way for the next survey, however this one ends.
struct Running<'a>(&'a Watched);

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.0.surveying_since.lock().take();
    }
}

fn is_due(survey: &Survey, facts: &Facts) -> bool {
    let took = survey.ended - survey.began;
    let has_lost_touch = || facts.copies().any(|copy| copy.is_copying() && copy.status.source_offset < 0);
    let pause = match &survey.answers {
        Err(_) => HURRIED_INTERVAL,
        Ok(_) if has_lost_touch() => HURRIED_INTERVAL.max(took * STRETCH),
        Ok(_) => SURVEY_INTERVAL.max(took * STRETCH),
    };
    survey.ended.elapsed() >= pause
}

/// Forgets the mirrors that are deleted. All else happens only when someone asks.
pub async fn run(node: Arc<Node>) {
    let mut views = node.views.subscribe();
    while views.changed().await.is_ok() {
        let image = views.borrow_and_update().image.clone();
        node.readiness.0.lock().retain(|name, _| image.mirrors.contains_key(name));
    }
}
