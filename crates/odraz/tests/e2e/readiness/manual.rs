//! Keeps the manual's table of findings in step with the code.

use super::support::*;

#[test]
fn the_manual_lists_each_finding_with_its_severity() {
    let page = include_str!("../../../../../docs/readiness.md");
    let table = page.split("\n## ").find(|section| section.starts_with("Findings")).unwrap();
    let rows = table.lines().filter(|line| line.starts_with("| `"));
    let listed: Vec<String> =
        rows.map(|row| Vec::from_iter(row.split('|').skip(1).take(2)).join("|")).collect();
    let mut codes = Code::ALL.to_vec();
    codes.sort_by_key(|code| code.severity());
    let row = |code: &Code| {
        let fixed = if Code::IGNORABLE.contains(&code.name()) { "" } else { ", always" };
        format!(" `{}` | {}{fixed} ", code.name(), code.severity().name())
    };
    assert_eq!(listed, Vec::from_iter(codes.iter().map(row)));
}
