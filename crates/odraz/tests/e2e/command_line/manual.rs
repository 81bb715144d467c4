//! The man page, and docs/commands.md.

use std::process::Command;

use super::{commands, odraz};
use crate::support::*;

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/commands.md");

#[test]
fn the_man_page_is_clean_and_has_every_command_flag_and_example() -> Outcome {
    let dir = temp_dir("manual");
    let page = dir.path().join("odraz.1");
    std::fs::write(
        &page,
        run(Command::new(ODRAZ).arg("manual").env("SOURCE_DATE_EPOCH", "86400")).success(),
    )?;
    let mandoc = |args: &[&str]| run(Command::new("mandoc").args(args).arg(&page)).success();
    assert_eq!(mandoc(&["-T", "lint", "-W", "style"]), "");

    // Bold is a character struck twice, with a backspace between.
    let text = regex::Regex::new(".\u{8}")?
        .replace_all(&mandoc(&["-T", "ascii", "-O", "width=1000"]), "")
        .into_owned();
    assert_mentions(&text, &["1970-01-02", "EXIT STATUS", "ODRAZ_BOOTSTRAP_SERVER", "ODRAZ_LOG", "NO_COLOR"]);
    let commands = commands();
    let is_leaf = |words: &[String]| words.iter().all(|word| word.starts_with("--"));
    for (command, flags) in commands.iter().filter(|(_, words)| is_leaf(words)) {
        let (_, rest) = text.split_once(&format!("\n   odraz {command}\n")).ok_or(format!("no {command}"))?;
        let section = rest.split("\n   odraz ").next().unwrap_or_default();
        let own = flags.iter().filter(|flag| !commands[""].contains(flag)).map(String::as_str);
        let help = odraz(&Vec::from_iter(command.split(' ').chain(["--help"]))).success();
        let examples = help.lines().filter(|line| line.starts_with("  odraz ")).map(str::trim);
        assert_mentions(section, &Vec::from_iter(own.chain(examples)));
    }
    Ok(())
}

#[test]
fn the_page_of_commands_matches_their_definitions() -> Outcome {
    let fresh = odraz(&["manual", "--markdown"]).success();
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(PAGE, &fresh)?;
    }
    assert!(
        std::fs::read_to_string(PAGE)? == fresh,
        "docs/commands.md is stale; run UPDATE_DOCS=1 cargo test -p odraz --test e2e command_line::manual"
    );
    Ok(())
}
