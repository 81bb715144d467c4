//! Keeps the page of incidents in step with the tests.

use std::fs;
use std::path::Path;

const PAGE: &str = include_str!("../../../../../docs/incidents.md");
/// Where the page's module paths begin, from this crate's folder.
const SUITES: [&str; 2] = ["tests/e2e", "../wire/tests/codec"];

fn cited_tests(text: &str) -> Vec<&str> {
    text.split('`').skip(1).step_by(2).filter(|span| span.contains("::")).collect()
}

fn declares_test(source: &str, name: &str) -> bool {
    let signature = format!("fn {name}(");
    let follows_attributes = |rest: &str| {
        rest.lines().find(|line| !line.starts_with("#[")).is_some_and(|line| line.starts_with(&signature))
    };
    source.split("\n#[test]\n").skip(1).any(follows_attributes)
        || source.contains(&format!("\nfor_releases!({name}:"))
        // A row of `differential`'s scripts.
        || source.contains(&format!("\n    {name} => "))
}

fn exists(test: &str) -> bool {
    let (module, name) = test.rsplit_once("::").unwrap();
    SUITES.iter().any(|suite| {
        let stem = Path::new(env!("CARGO_MANIFEST_DIR")).join(suite).join(module.replace("::", "/"));
        let source = fs::read_to_string(stem.with_extension("rs"))
            .or_else(|_| fs::read_to_string(stem.join("mod.rs")));
        source.is_ok_and(|source| declares_test(&source, name))
    })
}

#[test]
fn each_incident_cites_a_test_and_each_cited_test_exists() {
    let rows = Vec::from_iter(PAGE.lines().filter(|line| line.starts_with("| [")));
    assert!(!rows.is_empty());
    for row in rows {
        assert!(!cited_tests(row).is_empty(), "no test is cited in: {row}");
    }
    let missing = Vec::from_iter(cited_tests(PAGE).into_iter().filter(|test| !exists(test)));
    assert!(missing.is_empty(), "docs/incidents.md cites tests that do not exist: {missing:#?}");
    assert!(!exists("incidents::page::exists"), "a helper passes for a test");
}
