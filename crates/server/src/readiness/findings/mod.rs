//! Turns facts into findings, and those into a verdict. Nothing here waits or asks.
//!
//! A message and its remedy go to the HTTP port, which has no login. So they hold counts, and never a principal, an
//! ACL, a config value or the source's own words. Those belong in the details.

mod acls;
mod cluster;
mod configs;
mod copies;
mod coverage;
mod lag;
mod principals;
mod retention;
mod syncs;
mod write_back;

use std::collections::BTreeMap;

use odraz_metadata::MirrorState;
use odraz_metadata::topic_admin::has_ended;
use odraz_settings::MirrorSettings;
use odraz_wire::readiness::*;
use odraz_wire::{ApiError, ErrorCode};

use super::facts::Facts;
use super::outlook;
use super::survey::{Answers, Survey};

const MAX_DETAILS: usize = 100;
const MAX_DETAIL_CHARACTERS: usize = 600;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Audience {
    /// Whoever has DESCRIBE on the mirror.
    Operator,
    Public,
}

/// The facts, and what has been made of them so far.
struct Case<'a> {
    facts: &'a Facts,
    settings: &'a MirrorSettings,
    limits: Limits,
    ignored: Vec<String>,
    audience: Audience,
    /// `None` unless the source has been reached.
    answers: Option<&'a Answers>,
    /// Why it could not be.
    source_trouble: Option<&'a str>,
    figures: Figures,
    write_back: Option<WriteBackFigures>,
    findings: BTreeMap<Code, Finding>,
    gaps: Vec<Gap>,
}

/// Something that could not be found out.
struct Gap {
    subject: &'static str,
    reasons: Vec<String>,
    remedy: Option<String>,
}

pub(super) fn judge(
    facts: &Facts,
    survey: Option<&Survey>,
    request: &CheckMirrorRequest,
    audience: Audience,
) -> Result<CheckMirrorResponse, ApiError> {
    if !request.ignored.iter().all(|code| Code::IGNORABLE.contains(&code.as_str())) {
        let choices = Code::IGNORABLE.join(", ");
        return Err(
            ErrorCode::INVALID_REQUEST.because(format!("only these findings can be ignored: {choices}"))
        );
    }
    let settings = facts.mirror.valid_settings()?;
    // One broker that hangs can fail a survey of a source that is alive.
    let failed = survey.filter(|survey| !facts.has_heard_since(survey.began));
    let mut case = Case {
        facts,
        settings,
        limits: request.limits.or(settings.check_limits),
        ignored: [&settings.check_ignored[..], &request.ignored].concat(),
        audience,
        answers: survey.and_then(|survey| survey.answers.as_ref().ok()),
        source_trouble: failed.and_then(|survey| survey.answers.as_ref().err()).map(String::as_str),
        figures: Figures::default(),
        write_back: None,
        findings: BTreeMap::new(),
        gaps: Vec::new(),
    };
    let has_ended = has_ended(&facts.image, facts.name());
    let is_all_stopped = facts.partitions.iter().all(|partition| partition.state == MirrorState::Stopped);
    if has_ended && is_all_stopped && !facts.writes_back() {
        let (verdict, outlook) = (FAILED_OVER.to_owned(), outlook::after_failover(facts.name()));
        return Ok(CheckMirrorResponse { verdict, outlook, limits: case.limits, ..Default::default() });
    }
    let is_cluster_able = cluster::judge(&mut case);
    let can_fail_over = is_cluster_able && facts.copies().next().is_some();
    copies::judge(&mut case);
    if facts.writes_back() {
        write_back::judge(&mut case, is_cluster_able);
    }
    if !has_ended || facts.writes_back() {
        syncs::switchover(&mut case);
    }
    if !has_ended {
        for judge in
            [lag::judge, retention::judge, syncs::judge, coverage::judge, configs::judge, acls::judge]
        {
            judge(&mut case);
        }
        principals::judge(&mut case);
        if case.answers.is_none() {
            let reason = match survey.and_then(|survey| survey.answers.as_ref().err()) {
                Some(_) if case.source_trouble.is_some() => "it cannot be reached",
                Some(reason) => reason,
                None => "it has not answered yet",
            };
            let subject = "the source's topics, configs, ACLs, quotas and retention";
            case.gaps.push(Gap { subject, reasons: vec![reason.to_owned()], remedy: None });
        }
    }
    case.report_gaps();
    case.report_left_out();
    Ok(case.conclude(can_fail_over))
}

impl Case<'_> {
    fn is_ignored(&self, code: Code) -> bool {
        self.ignored.iter().any(|name| name == code.name())
    }

    /// Adds a finding about these things, unless there are none. `message` is given their number.
    fn report(
        &mut self,
        code: Code,
        things: impl IntoIterator<Item = String>,
        message: impl FnOnce(usize) -> String,
        remedy: String,
    ) {
        let mut things = things.into_iter();
        let shortened = |text: String| text.chars().take(MAX_DETAIL_CHARACTERS).collect();
        let details: Vec<String> = things.by_ref().take(MAX_DETAILS).map(shortened).collect();
        if details.is_empty() {
            return;
        }
        let (count, is_ignored) = (details.len() + things.count(), self.is_ignored(code));
        let finding = Finding {
            code: code.name().to_owned(),
            severity: if is_ignored { Severity::Note } else { code.severity() }.name().to_owned(),
            message: message(count),
            remedy,
            count: count as i64,
            details: if self.audience == Audience::Operator { details } else { Vec::new() },
            is_ignored,
        };
        self.findings.insert(code, finding);
    }

    /// Notes that the finding `code` can be neither made nor ruled out.
    fn gap(&mut self, code: Code, subject: &'static str, reasons: Vec<String>, remedy: Option<String>) {
        if !reasons.is_empty() && !self.is_ignored(code) {
            self.gaps.push(Gap { subject, reasons, remedy });
        }
    }

    /// `odraz mirror VERB NAME REST`.
    fn command(&self, verb: &str, rest: &str) -> String {
        format!("odraz mirror {verb} {} {rest}", self.facts.name()).trim_end().to_owned()
    }

    /// A command that names things, or for the public the command that shows it.
    fn private(&self, command: String) -> String {
        if self.audience == Audience::Operator { command } else { self.command("check", "") }
    }

    /// The command that accepts a finding for good.
    fn acceptance(&self, code: Code) -> String {
        let others =
            self.settings.check_ignored.iter().map(String::as_str).filter(|name| *name != code.name());
        let codes: Vec<&str> = others.chain([code.name()]).collect();
        self.private(self.command("alter", &format!("--set check.ignore={}", codes.join(","))))
    }

    fn report_gaps(&mut self) {
        let gaps = std::mem::take(&mut self.gaps);
        let subjects: Vec<&str> = gaps.iter().map(|gap| gap.subject).collect();
        let remedy =
            gaps.iter().find_map(|gap| gap.remedy.clone()).unwrap_or_else(|| self.command("describe", ""));
        // One reason stands for a subject, so that a long list cannot hide the next subject.
        let line = |gap: &Gap| match gap.reasons.len() - 1 {
            0 => format!("{}: {}", gap.subject, gap.reasons[0]),
            more => format!("{}: {} (and {more} more)", gap.subject, gap.reasons[0]),
        };
        let message = |_| format!("Could not be checked: {}.", subjects.join("; "));
        self.report(Code::Unchecked, gaps.iter().map(line), message, remedy);
    }

    fn report_left_out(&mut self) {
        let (settings, topics) = (self.settings, self.answers.iter().flat_map(|it| it.topics.keys()));
        // Names like that belong to a cluster's own machinery.
        let excluded = topics.filter(|name| settings.topics_exclude.matches(name) && !name.starts_with("__"));
        let mut things: Vec<String> = excluded.map(|name| format!("topic {name}")).collect();
        let mut parts =
            Vec::from_iter((!things.is_empty()).then(|| super::words::counted(things.len(), "topic")));
        for (is_off, what) in [
            (settings.groups_include.is_empty(), "all group offsets"),
            (settings.acls_include.is_empty() && !self.facts.only_writes_back(), "all ACLs"),
        ] {
            if is_off {
                things.insert(0, what.to_owned());
                parts.push(what.to_owned());
            }
        }
        let message = |_| format!("The mirror's settings leave out {}.", parts.join(" and "));
        self.report(Code::LeftOut, things, message, String::new());
    }

    fn conclude(self, can_fail_over: bool) -> CheckMirrorResponse {
        let severity = |(code, finding): &(Code, Finding)| {
            if finding.is_ignored { Severity::Note } else { code.severity() }
        };
        let is_source_lost = self.findings.contains_key(&Code::Contact);
        let mut findings = Vec::from_iter(self.findings);
        findings.sort_by_key(severity);
        let verdict = match findings.first().map(severity) {
            Some(Severity::Problem) => NOT_READY,
            Some(Severity::Warning) => AT_RISK,
            Some(Severity::Note) | None => READY,
        };
        let failover = (!self.facts.only_writes_back()).then(|| {
            outlook::describe(self.facts, self.settings, &self.figures, can_fail_over, is_source_lost)
        });
        let way_back = self.write_back.as_ref().map(|figures| outlook::way_back(self.settings, figures));
        CheckMirrorResponse {
            verdict: verdict.to_owned(),
            findings: findings.into_iter().map(|(_, finding)| finding).collect(),
            can_fail_over,
            outlook: Vec::from_iter(failover.into_iter().chain(way_back)).join(" "),
            write_back: self.write_back,
            figures: self.figures,
            limits: self.limits,
            ..Default::default()
        }
    }
}

/// Kafka's command that gives the mirror a right on its source cluster.
fn grant_on_cluster(operation: &str) -> String {
    format!(
        "kafka-acls.sh --bootstrap-server SOURCE --add --allow-principal User:MIRROR --cluster --operation {operation}"
    )
}
