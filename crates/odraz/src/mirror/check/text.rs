//! The answer of `mirror check`, for a person: the verdict, the figures, then each finding.

use console::Style;
use odraz_wire::readiness::{AT_RISK, FAILED_OVER, READY, Severity};

use super::report::{Finding, Report};
use crate::output::{counted, escaped, span};

const BRIEF_DETAILS: usize = 3;

#[derive(Clone, Copy)]
pub struct Look {
    pub is_verbose: bool,
    pub has_colour: bool,
}

impl Look {
    fn paint(self, text: &str, style: Style) -> String {
        style.bold().force_styling(self.has_colour).apply_to(escaped(text)).to_string()
    }
}

pub fn render(report: &Report, look: Look) -> String {
    let style = match report.verdict.as_str() {
        READY => Style::new().green(),
        AT_RISK | FAILED_OVER => Style::new().yellow(),
        _ => Style::new().red(),
    };
    let tally = [Severity::Problem, Severity::Warning].map(Severity::name).into_iter().filter_map(|name| {
        let count = report.findings.iter().filter(|finding| finding.severity == name).count();
        (count > 0).then(|| format!(", {}", counted(count, name)))
    });
    let verdict = look.paint(&report.verdict.replace('-', " ").to_uppercase(), style);
    let mut blocks = vec![format!(
        "Mirror {}: {verdict}{}\n{}",
        report.mirror,
        tally.collect::<String>(),
        escaped(&report.outlook)
    )];
    if report.partitions > 0 || report.write_back.is_some() {
        blocks.push(figures(report));
    }
    blocks.extend(report.findings.iter().map(|finding| describe(finding, look)));
    blocks.join("\n\n")
}

fn figures(report: &Report) -> String {
    let limits = &report.limits;
    let row = |name: &str, value: Option<String>, limit: String| {
        format!("  {name:<16}{:<14}{limit}", value.as_deref().unwrap_or("unknown"))
    };
    let at_most = |limit_ms| format!("at most {}", span(limit_ms));
    let ago = |age_ms| format!("{} ago", span(age_ms));
    let direction = |name: &str, counts: [i32; 2], [lag_ms, contact_ms, groups_ms]: [Option<i64>; 3]| {
        let [topics, partitions] = counts.map(|count| count.max(0) as usize);
        [
            format!("  {name:<16}{}, {}", counted(topics, "topic"), counted(partitions, "partition")),
            row("Lag", lag_ms.map(span), at_most(limits.max_lag_ms)),
            row("Last contact", contact_ms.map(ago), at_most(limits.max_contact_age_ms)),
            row("Group offsets", groups_ms.map(ago), at_most(limits.max_group_age_ms)),
        ]
    };
    let mut rows = Vec::new();
    if report.partitions > 0 {
        let times = [report.lag_ms, report.last_contact_ms, report.group_offsets_age_ms];
        rows.extend(direction("Copies", [report.topics, report.partitions], times));
    }
    if let Some(back) = &report.write_back {
        let times = [back.lag_ms, back.last_contact_ms, back.group_offsets_age_ms];
        rows.extend(direction("Written back", [back.topics, back.partitions], times));
    }
    rows.push(row(
        "Free disk",
        report.disk_free_percent.map(|percent| format!("{percent}%")),
        format!("at least {}%", limits.min_disk_free_percent),
    ));
    if let Some(left_ms) = report.retention_left_ms {
        let limit = format!("at least {}", span(limits.min_retention_left_ms));
        rows.push(row("Retention left", Some(span(left_ms)), limit));
    }
    rows.join("\n")
}

fn describe(finding: &Finding, look: Look) -> String {
    let (label, style) = match finding.severity.as_str() {
        _ if finding.ignored => ("ignored", Style::new()),
        name if name == Severity::Problem.name() => (name, Style::new().red()),
        name if name == Severity::Warning.name() => (name, Style::new().yellow()),
        name => (name, Style::new()),
    };
    let title = look.paint(&format!("{} {}", label.to_uppercase(), finding.code), style);
    let mut lines = vec![format!("{title}: {}", escaped(&finding.message))];
    if finding.ignored && !look.is_verbose {
        return lines.concat();
    }
    let shown =
        if look.is_verbose { finding.details.len() } else { finding.details.len().min(BRIEF_DETAILS) };
    lines.extend(finding.details[..shown].iter().map(|detail| format!("  - {}", escaped(detail))));
    if let more @ 1.. = finding.count.saturating_sub(shown as i64) {
        lines.push(format!("  - and {more} more{}", if look.is_verbose { "" } else { " (--verbose)" }));
    }
    lines.extend(finding.remedy.iter().map(|remedy| format!("  $ {}", escaped(remedy))));
    lines.join("\n")
}
