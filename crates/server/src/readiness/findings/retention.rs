//! The time until the source deletes records that have not been copied.

use odraz_wire::readiness::Code;

use super::Case;
use crate::readiness::survey::Backlog;
use crate::readiness::words::{counted, size, span};

const SUBJECT: &str = "the time until the source's retention overtakes the copy";

/// When one of the source's limits would be reached.
#[derive(Debug, PartialEq)]
struct Deadline {
    left_ms: i64,
    /// More than half of the limit is used.
    is_close: bool,
    cause: String,
}

pub(super) fn judge(case: &mut Case<'_>) {
    let backlogs = match case.answers.map(|answers| &answers.backlogs) {
        Some(Ok(backlogs)) => backlogs,
        Some(Err(error)) => return case.gap(Code::Retention, SUBJECT, vec![error.message.clone()], None),
        None => return,
    };
    let (mut unknown, mut endangered, mut least_ms) = (backlogs.unknown.clone(), Vec::new(), None::<i64>);
    for backlog in &backlogs.measured {
        let mut threats = Vec::new();
        for deadline in deadlines(backlog, case.facts.now_ms) {
            let Some(deadline) = deadline else {
                unknown.push(format!("{}: the age or size of its uncopied records is unknown", backlog.name));
                continue;
            };
            least_ms = Some(deadline.left_ms.min(least_ms.unwrap_or(i64::MAX)));
            // A topic with a short retention never has much time left, however well its copy keeps up.
            if deadline.left_ms < case.limits.min_retention_left_ms
                && (deadline.is_close || !backlog.is_copying)
            {
                threats.push(deadline);
            }
        }
        endangered.extend(threats.into_iter().min_by_key(|it| it.left_ms).map(|first| (first, backlog)));
    }
    case.figures.retention_left_ms = least_ms.filter(|_| unknown.is_empty()).unwrap_or(-1);
    endangered.sort_by_key(|(deadline, _)| deadline.left_ms);
    let when = |left_ms| if left_ms == 0 { "now".to_owned() } else { format!("in {}", span(left_ms)) };
    let first = when(endangered.first().map_or(0, |(deadline, _)| deadline.left_ms));
    let things = endangered
        .iter()
        .map(|(it, backlog)| format!("{}: {}; {}", backlog.name, when(it.left_ms), it.cause));
    let message = |count| {
        format!(
            "The source's retention can overtake the copy of {} {first}. Let the copy catch up, or keep more at the source.",
            counted(count, "partition")
        )
    };
    let remedy = "kafka-configs.sh --bootstrap-server SOURCE --alter --topic TOPIC --add-config retention.ms=MS,retention.bytes=BYTES";
    case.report(Code::Retention, things, message, remedy.to_owned());
    case.gap(Code::Retention, SUBJECT, unknown, None);
}

/// One for each limit that the topic has, if the copy stood still. `None` where it cannot be worked out.
fn deadlines(backlog: &Backlog, now_ms: i64) -> Vec<Option<Deadline>> {
    if backlog.is_overtaken {
        let cause = "the source has already deleted records that were not copied".to_owned();
        return vec![Some(Deadline { left_ms: 0, is_close: true, cause })];
    }
    let age_of = |time_ms: i64| now_ms.saturating_sub(time_ms).max(0);
    let by_time = |limit_ms: i64| {
        let age_ms = age_of(backlog.oldest_ms?);
        let cause = format!(
            "the oldest uncopied record is {} old, and retention.ms is {}",
            span(age_ms),
            span(limit_ms)
        );
        Some(Deadline { left_ms: (limit_ms - age_ms).max(0), is_close: age_ms > limit_ms / 2, cause })
    };
    let by_size = |limit: i64| {
        let bytes = backlog.bytes?.max(1);
        // It goes on growing as it has so far.
        let left_ms = match limit - bytes {
            ..=0 => 0,
            room => {
                (age_of(backlog.since_ms.or(backlog.oldest_ms)?) as f64 * room as f64 / bytes as f64) as i64
            }
        };
        let cause = format!("about {} is not copied, and retention.bytes is {}", size(bytes), size(limit));
        Some(Deadline { left_ms, is_close: bytes > limit / 2, cause })
    };
    backlog.retention.ms.map(by_time).into_iter().chain(backlog.retention.bytes.map(by_size)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_limit_gives_its_own_time_or_none() {
        let mut backlog =
            Backlog { oldest_ms: Some(400), since_ms: Some(900), bytes: Some(25), ..Default::default() };
        let left = |backlog: &Backlog| -> Vec<_> {
            deadlines(backlog, 1000).into_iter().map(|it| it.map(|it| (it.left_ms, it.is_close))).collect()
        };
        assert_eq!(left(&backlog), []);
        (backlog.retention.ms, backlog.retention.bytes) = (Some(1000), Some(100));
        assert_eq!(left(&backlog), [Some((400, true)), Some((300, false))]);
        (backlog.oldest_ms, backlog.bytes) = (None, Some(101));
        assert_eq!(left(&backlog), [None, Some((0, true))]);
        backlog.is_overtaken = true;
        assert_eq!(left(&backlog), [Some((0, true))]);
    }
}
