//! Turns any reply into lines that can be compared: lists are sorted, and what two clusters cannot share is hidden.

use std::fmt::Debug;
use std::str::Lines;

/// Free text.
const LEFT_OUT: [&str; 3] = ["error_message", "batch_index_error_message", "documentation"];
/// Of these it only counts whether they are set.
const MASKED: [&str; 9] = [
    "topic_id",
    "cluster_id",
    "host",
    "port",
    "session_id",
    "log_append_time_ms",
    "log_dir",
    "total_bytes",
    "usable_bytes",
];
const UNSET: [&str; 5] = ["0", "-1", "None", "\"\"", "AAAAAAAAAAAAAAAAAAAAAA"];

pub fn outline(reply: &impl Debug) -> Vec<String> {
    children(&mut format!("{reply:#?}").lines()).concat()
}

/// The lines of each value up to the next closing bracket.
fn children(lines: &mut Lines<'_>) -> Vec<Vec<String>> {
    let mut values = Vec::new();
    while let Some(line) = lines.next().map(|line| line.trim().trim_end_matches(',')) {
        if ["}", "]", ")"].contains(&line) {
            break;
        }
        let (field, value) = line.split_once(": ").unwrap_or(("", line));
        let mut inner =
            if value.ends_with(['{', '[', '(']) { children(lines) } else { vec![vec![value.into()]] };
        if value == "[" {
            inner.sort();
        }
        if MASKED.contains(&field) && !UNSET.contains(&value) {
            inner = vec![vec!["set".into()]];
        }
        if !LEFT_OUT.contains(&field) {
            values.push(with_path(field, inner.concat(), value.ends_with('{')));
        }
    }
    values
}

/// The fields of a structure stand on one line, as far as they are not lists of structures themselves.
fn with_path(field: &str, lines: Vec<String>, is_structure: bool) -> Vec<String> {
    let (nested, plain): (Vec<_>, Vec<_>) = lines.into_iter().partition(|line| line.ends_with('}'));
    let own = if is_structure { format!("{{{}}}", plain.join(" ")) } else { plain.join(",") };
    let lines = std::iter::once(own).filter(|own| !own.is_empty()).chain(nested);
    lines.map(|line| if field.is_empty() { line } else { format!("{field}={line}") }).collect()
}

pub fn difference(expected: &[String], actual: &[String]) -> String {
    let only = |who: &str, own: &[String], other: &[String]| -> String {
        own.iter().filter(|line| !other.contains(line)).map(|line| format!("  {who}: {line}\n")).collect()
    };
    match only("Kafka", expected, actual) + &only("Odraz", actual, expected) {
        none if none.is_empty() => format!("  Kafka: {expected:?}\n  Odraz: {actual:?}\n"),
        lines => lines,
    }
}

#[test]
fn outline_ignores_order_and_messages_but_not_codes() {
    use odraz_wire::messages::delete_topics::DeletableTopicResult;
    let result = |name: &str, code, message: &str| DeletableTopicResult {
        name: Some(name.into()),
        error_code: odraz_wire::ErrorCode(code),
        error_message: Some(message.into()),
        ..Default::default()
    };
    let base = outline(&[result("a", 3, "x"), result("b", 0, "x")]);
    assert_eq!(base, outline(&[result("b", 0, "y"), result("a", 3, "y")]));
    assert_ne!(base, outline(&[result("a", 0, "x"), result("b", 3, "x")]));
}
