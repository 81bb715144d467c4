//! The alert rules and the dashboard that are shipped, as Prometheus judges them.

use std::collections::BTreeSet;
use std::fs;

use regex::Regex;
use serde_json::{Value, json};

use super::{in_repository, promtool, read_in_repository};
use crate::support::*;

const RULES: &str = "deploy/prometheus/alerts.yml";
const RULE_TESTS: &str = "deploy/prometheus/alerts.test.yml";
const DASHBOARD: &str = "deploy/grafana/odraz.json";

fn captures(pattern: &str, text: &str) -> BTreeSet<String> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|found| found[1].to_owned()).collect()
}

pub fn used_metrics() -> BTreeSet<String> {
    captures(r"\b((?:odraz|process)_\w+)", &[RULES, DASHBOARD].map(read_in_repository).concat())
}

fn panels() -> Vec<Value> {
    let dashboard: Value = serde_json::from_str(&read_in_repository(DASHBOARD)).unwrap();
    dashboard["panels"].as_array().unwrap().iter().filter(|panel| panel["type"] != "row").cloned().collect()
}

/// As Grafana would send them.
fn queries(panel: &Value) -> Vec<String> {
    let fill = |target: &Value| {
        let query = target["expr"].as_str().unwrap();
        query.replace("$job", "odraz").replace("$mirror", ".*").replace("$__rate_interval", "5m")
    };
    panel["targets"].as_array().unwrap().iter().map(fill).collect()
}

/// Runs promtool on a file with this content. JSON is YAML too.
#[track_caller]
fn judge(command: [&str; 2], content: &Value) -> String {
    let dir = temp_dir("promtool");
    let file = dir.path().join("input.yml");
    fs::write(&file, content.to_string()).unwrap();
    run(promtool().args(command).arg(file)).success()
}

#[test]
fn every_alert_fires_in_a_unit_test_and_says_what_to_do() {
    run(promtool().args(["check", "rules", "--lint-fatal"]).arg(in_repository(RULES))).success();
    run(promtool().args(["test", "rules"]).arg(in_repository(RULE_TESTS))).success();
    let [rules, tests, page] = [RULES, RULE_TESTS, "docs/monitoring.md"].map(read_in_repository);
    let alerts = captures(r"- alert: (\w+)", &rules);
    assert!(!alerts.is_empty());
    assert_eq!(captures(r"alertname: (\w+)\s+eval_time: \w+\s+exp_alerts:\s+- exp_labels", &tests), alerts);
    assert_eq!(captures(r"`(Odraz[A-Z]\w+)`", &page), alerts);
    let with_command = Regex::new(r"(?m)^ +action: .*`.+`").unwrap();
    assert_eq!(with_command.find_iter(&rules).count(), alerts.len());
}

#[test]
fn the_dashboards_queries_parse() {
    let all: Vec<String> = panels().iter().flat_map(queries).collect();
    let rules: Vec<_> =
        (0..).zip(&all).map(|(n, query)| json!({"record": format!("q:{n}"), "expr": query})).collect();
    let checked = judge(["check", "rules"], &json!({"groups": [{"name": "dashboard", "rules": rules}]}));
    assert_mentions(&checked, &[&format!("{} rules found", all.len())]);
}

#[test]
fn the_dashboard_draws_no_lag_while_that_of_one_partition_is_unknown() {
    let labels = r#"job="odraz",instance="a",mirror="dr""#;
    let series = |name: &str, more: &str, values: &str| json!({"series": format!("odraz_{name}{{{labels},{more}}}"), "values": values});
    let mut input = vec![
        series("mirror_partitions", r#"state="MIRRORING""#, "2 2 2"),
        series("write_back_partitions", r#"state="WRITING_BACK""#, "2 2 2"),
    ];
    let mirrored = ["mirror_lag_seconds", "mirror_lag_records", "mirror_lag_bytes"];
    for lag in mirrored.into_iter().chain(["write_back_lag_seconds", "write_back_lag_records"]) {
        input.push(series(lag, r#"topic="t",partition="0""#, "0 0 stale"));
        input.push(series(lag, r#"topic="t",partition="1""#, "0 stale stale"));
    }
    let expected = [
        ("Lag in time", [Some(0), None, None]),
        ("Lag in records", [Some(0), None, None]),
        ("Lag in bytes", [Some(0), None, None]),
        ("Lag now", [Some(0), Some(-1), Some(-1)]),
        ("Partitions with unknown lag", [Some(0), Some(1), Some(2)]),
        ("Kafka's lag in time", [Some(0), None, None]),
        ("Kafka's lag in records", [Some(0), None, None]),
    ];
    let (panels, mut checks) = (panels(), Vec::new());
    for (title, values) in expected {
        let panel = panels.iter().find(|panel| panel["title"] == title).unwrap();
        let shown = &panel["fieldConfig"]["defaults"];
        assert_eq!(shown["noValue"], "unknown", "{title}");
        assert!(
            shown["custom"]["spanNulls"] == false
                || shown["mappings"][0]["options"]["-1"]["text"] == "unknown"
        );
        for (minute, value) in (0..).zip(values) {
            let samples =
                Vec::from_iter(value.map(|value| json!({"labels": r#"{mirror="dr"}"#, "value": value})));
            checks.push(
                json!({"expr": queries(panel)[0], "eval_time": format!("{minute}m"), "exp_samples": samples}),
            );
        }
    }
    let test = json!({"interval": "1m", "input_series": input, "promql_expr_test": checks});
    judge(["test", "rules"], &json!({"tests": [test]}));
}
