//! The completion scripts.

use std::process::Command;

use super::{commands, odraz};
use crate::support::*;

/// Asks the function that bash has registered for `odraz`, as bash does on Tab. Prints one line for each argument.
const COMPLETE: &str = r#"
source <("$0" completions bash)
[[ $(complete -p odraz) =~ -F\ ([^ ]+) ]] && function=${BASH_REMATCH[1]}
for line; do
    read -ra COMP_WORDS <<< "$line"
    [[ $line == *' ' ]] && COMP_WORDS+=('')
    COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
    "$function" odraz "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
    echo "${COMPREPLY[*]}"
done"#;

fn offers(lines: &[String]) -> Vec<String> {
    let output = run(Command::new("bash").args(["-c", COMPLETE, ODRAZ]).args(lines));
    assert_eq!(output.stderr, "");
    output.success().lines().map(str::to_owned).collect()
}

#[test]
fn bash_offers_every_command_and_flag() {
    let commands = commands();
    let offered = offers(&Vec::from_iter(commands.keys().map(|command| format!("odraz {command} "))));
    assert_eq!(offered.len(), commands.len());
    for ((command, words), offer) in commands.iter().zip(offered) {
        for word in words {
            assert!(offer.split(' ').any(|it| it == word), "odraz {command} lacks {word}: {offer}");
        }
    }
    let lines = ["odraz mi", "odraz --json mirror fail", "odraz mirror stop dr --dry", "odraz completions z"];
    assert_eq!(offers(&lines.map(str::to_owned)), ["mirror", "failover", "--dry-run", "zsh"]);
}

#[test]
fn the_other_shells_get_a_script_too() {
    for shell in ["zsh", "fish", "elvish", "powershell"] {
        assert_mentions(&odraz(&["completions", shell]).success(), &["import-mm2", "mirror-config"]);
    }
    assert_fails(&odraz(&["completions", "csh"]), 2, &["bash"]);
}
