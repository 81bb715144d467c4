//! The result for a person: a table, what differs, what was not compared, and the verdict.

use odraz_wire::verification::*;

use super::amounts::size;
use super::report::{Findings, Report, Verdict};
use crate::output::{counted, escaped, span};
use crate::table;

const MAX_DIFFERENCES: usize = 20;
const MAX_REASONS: usize = 20;
const MAX_NAMES: usize = 3;

/// Each sync with what it counts.
const SYNCS: [(&str, &str); 5] =
    [(TOPICS, "topic"), (CONFIGS, "config"), (ACLS, "ACL"), (GROUPS, "offset"), (SHARE_GROUPS, "offset")];

pub fn render(report: &Report) -> String {
    let partitions =
        report.partitions.iter().map(|it| (format!("{}-{}", it.topic, it.partition), &it.findings));
    let synced = SYNCS.iter().filter_map(|(name, _)| Some(((*name).to_owned(), report.synced.get(name)?)));
    let parts: Vec<(String, &Findings)> = partitions.chain(synced).collect();
    let cleared = report.partitions.iter().filter(|partition| partition.warning_cleared);
    let cleared: Vec<_> = cleared.map(|it| format!("{}-{}", it.topic, it.partition)).collect();
    let cleared = (!cleared.is_empty()).then(|| {
        format!("No tombstone or marker was missed in {}, so that warning is cleared.", some_of(&cleared))
    });
    let paragraphs = [
        Some(summary(report)),
        written_back(report),
        section("Left out:", omissions(&parts, false), MAX_REASONS),
        section("Could not be compared:", omissions(&parts, true), MAX_REASONS),
        section("Differences:", differences(&parts), MAX_DIFFERENCES),
        cleared,
        Some(conclusion(report, &parts)),
    ];
    paragraphs.into_iter().flatten().collect::<Vec<_>>().join("\n\n")
}

fn word(verdict: Verdict) -> String {
    match verdict {
        Verdict::Same => "same",
        Verdict::NotCompared => "not compared",
        Verdict::Incomplete => "INCOMPLETE",
        Verdict::Different => "DIFFERENT",
    }
    .to_owned()
}

fn summary(report: &Report) -> String {
    let totals = &report.records;
    let mut amount = format!(
        "{} of {}: {}, {}",
        totals.partitions,
        counted(report.partitions.len(), "partition"),
        counted(totals.records as usize, "record"),
        size(totals.bytes)
    );
    if totals.cleaned_batches > 0 {
        amount += &format!("; compacted batches by record ({})", totals.cleaned_batches);
    }
    amount += &match totals.followers {
        _ if report.leaders_only => "; leaders only".to_owned(),
        0 => "; no followers compared".to_owned(),
        count => format!("; also on {}", counted(count, "follower")),
    };
    let records = [
        RECORDS.to_owned(),
        word(totals.verdict),
        if report.partitions.is_empty() { "-".into() } else { amount },
    ];
    let synced = SYNCS.iter().filter_map(|(name, noun)| {
        let findings = report.synced.get(name)?;
        let is_blank = findings.compared == 0 && findings.verdict != Verdict::Same;
        let amount = if is_blank { "-".to_owned() } else { counted(findings.compared as usize, noun) };
        Some([(*name).to_owned(), word(findings.verdict), amount])
    });
    table::render(["WHAT", "RESULT", "COMPARED"], [records].into_iter().chain(synced))
}

fn written_back(report: &Report) -> Option<String> {
    let places = report
        .partitions
        .iter()
        .filter_map(|it| Some(format!("{}-{} from offset {}", it.topic, it.partition, it.by_record_from?)));
    let places: Vec<_> = places.collect();
    (!places.is_empty()).then(|| {
        format!(
            "Written back: {}.\nThere records, not bytes, were compared: the offsets, keys, values, headers and create \
             times that `read_committed` consumers get.",
            some_of(&places)
        )
    })
}

fn section(title: &str, mut entries: Vec<String>, limit: usize) -> Option<String> {
    if entries.len() > limit {
        let rest = entries.split_off(limit).len();
        entries.push(format!("and {rest} more; see --json or --report"));
    }
    (!entries.is_empty()).then(|| format!("{title}\n  {}", entries.join("\n  ")))
}

fn differences(parts: &[(String, &Findings)]) -> Vec<String> {
    let mut entries = Vec::new();
    for (part, findings) in parts {
        for difference in &findings.differences {
            let place = match difference.offset {
                Some(offset) => format!("{part}, first at offset {offset}"),
                None => format!("{part}, {}", difference.name),
            };
            let [place, message, remedy] =
                [&place, &difference.message, &difference.remedy].map(|it| escaped(it));
            entries.push(format!("{place}: {message}\n    Next: {remedy}"));
        }
    }
    entries
}

/// One line for each reason.
fn omissions(parts: &[(String, &Findings)], are_failures: bool) -> Vec<String> {
    let mut by_reason: Vec<(&str, Vec<String>)> = Vec::new();
    for (part, findings) in parts {
        for omission in findings.not_compared.iter().filter(|omission| omission.is_failure == are_failures) {
            let offsets = omission.offsets.map(|[first, last]| format!("offsets {first} to {last}"));
            let details: Vec<_> = omission.name.iter().cloned().chain(offsets).collect();
            let place =
                if details.is_empty() { part.clone() } else { format!("{part} ({})", details.join(", ")) };
            match by_reason.iter_mut().find(|(reason, _)| *reason == omission.reason) {
                Some((_, places)) => places.push(place),
                None => by_reason.push((&omission.reason, vec![place])),
            }
        }
    }
    by_reason.iter().map(|(reason, places)| escaped(&format!("{}: {reason}", some_of(places)))).collect()
}

fn some_of(names: &[String]) -> String {
    match names.split_at_checked(MAX_NAMES).filter(|(_, rest)| !rest.is_empty()) {
        Some((first, rest)) => format!("{} and {} more", first.join(", "), rest.len()),
        None => names.join(", "),
    }
}

fn conclusion(report: &Report, parts: &[(String, &Findings)]) -> String {
    let (mirror, took) = (&report.mirror, span(report.elapsed_ms));
    let count = parts.iter().map(|(_, findings)| findings.differences.len()).sum();
    let has_left_out = parts.iter().any(|(_, findings)| !findings.not_compared.is_empty());
    match (report.verdict, report.sample_percent) {
        (Verdict::Different, _) => {
            format!("Mirror {mirror} DIFFERS from its source: {} ({took}).", counted(count, "difference"))
        }
        (Verdict::Same, Some(percent)) => format!(
            "A sample of {percent}% of mirror {mirror} is the same as its source ({took}). It proves nothing of the \
             other offsets, nor of the latest values of compacted keys."
        ),
        (Verdict::Same, None) if has_left_out => {
            format!("Mirror {mirror} is the same as its source, apart from what was left out ({took}).")
        }
        (Verdict::Same, None) => format!("Mirror {mirror} is the same as its source ({took})."),
        _ => format!(
            "Mirror {mirror} is NOT VERIFIED: no difference was found, but not all could be compared ({took})."
        ),
    }
}
