//! The command line itself: its manual, its completions, its files and its terminal.

mod completions;
mod manual;
mod saved_files;
mod watch;

use std::collections::BTreeMap;
use std::process::Command;

use crate::support::*;

pub fn odraz(args: &[&str]) -> Output {
    run(Command::new(ODRAZ).args(args))
}

/// Each command that `--help` leads to, as its words after `odraz`, with the words that may follow it there.
fn commands() -> BTreeMap<String, Vec<String>> {
    let (mut found, mut pending) = (BTreeMap::new(), vec![String::new()]);
    while let Some(command) = pending.pop() {
        let help = odraz(&Vec::from_iter(command.split_whitespace().chain(["-h"]))).success();
        let listed =
            help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
        let names =
            listed.filter(|line| !line.starts_with("   ")).filter_map(|line| line.split_whitespace().next());
        let mut words: Vec<String> = names.filter(|name| *name != "help").map(str::to_owned).collect();
        pending.extend(words.iter().map(|name| format!("{command} {name}").trim().to_owned()));
        let flags = help.lines().filter(|line| line.starts_with("  -") || line.starts_with("      --"));
        words.extend(
            flags.filter_map(|line| line.split(' ').find(|word| word.starts_with("--"))).map(str::to_owned),
        );
        found.insert(command, words);
    }
    assert!(found["mirror start"].contains(&"--dry-run".to_owned()), "{found:?}");
    found
}
