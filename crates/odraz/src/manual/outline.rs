//! What the definitions say of each command, as plain text.

use clap::builder::StyledStr;
use clap::{Arg, Command};

pub struct Outline {
    pub root: Entry,
    /// Those that do something, without the groups that hold them.
    pub commands: Vec<Entry>,
}

pub struct Entry {
    /// As in `odraz mirror start`.
    pub name: String,
    pub usage: String,
    pub paragraphs: Vec<String>,
    /// How each is written, and what it means.
    pub arguments: Vec<(String, String)>,
    pub examples: Vec<String>,
}

impl Outline {
    pub fn of(root: Command) -> Self {
        let mut root = root.disable_help_subcommand(true);
        root.build();
        let mut commands = Vec::new();
        collect(&root, &mut commands);
        Self { root: Entry::of(&root, true), commands }
    }
}

fn collect(group: &Command, entries: &mut Vec<Entry>) {
    for command in group.get_subcommands().filter(|command| !command.is_hide_set()) {
        if command.has_subcommands() {
            collect(command, entries);
        } else {
            entries.push(Entry::of(command, false));
        }
    }
}

impl Entry {
    fn of(command: &Command, is_root: bool) -> Self {
        let (about, after) =
            (plain(command.get_long_about().or(command.get_about())), command.get_after_help());
        let after = plain(command.get_after_long_help().or(after));
        let (examples, remarks): (Vec<_>, Vec<_>) =
            after.split("\n\n").partition(|paragraph| paragraph.starts_with("Example"));
        let mut paragraphs: Vec<String> = about.split("\n\n").chain(remarks).map(sentence).collect();
        paragraphs.extend(command.get_visible_aliases().map(|alias| format!("Also called {alias}.")));
        paragraphs.retain(|paragraph| !paragraph.is_empty());
        let is_shared = |arg: &Arg| arg.is_global_set() || arg.get_id() == "help";
        let arguments =
            command.get_arguments().filter(|arg| !arg.is_hide_set() && (is_root || !is_shared(arg)));
        let examples = examples.iter().flat_map(|block| block.lines().skip(1));
        Self {
            name: command.get_bin_name().unwrap_or(command.get_name()).to_owned(),
            usage: command.clone().render_usage().to_string().trim_start_matches("Usage: ").to_owned(),
            paragraphs,
            arguments: arguments.map(argument).collect(),
            examples: examples.map(|line| line.trim().to_owned()).collect(),
        }
    }
}

fn argument(arg: &Arg) -> (String, String) {
    let short = arg.get_short().filter(|_| arg.get_long().is_some()).map(|short| format!("-{short}, "));
    let mut meaning = plain(arg.get_long_help().or(arg.get_help()));
    if arg.get_action().takes_values() {
        let choices: Vec<_> = arg.get_possible_values().iter().map(|it| it.get_name().to_owned()).collect();
        if !choices.is_empty() {
            meaning += &format!(" [one of: {}]", choices.join(", "));
        }
        if let [default] = arg.get_default_values() {
            meaning += &format!(" [default: {}]", default.display());
        }
    }
    (format!("{}{arg}", short.unwrap_or_default()), one_line(&meaning))
}

fn plain(text: Option<&StyledStr>) -> String {
    text.map(ToString::to_string).unwrap_or_default()
}

fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// clap takes the full stop off a summary.
fn sentence(text: &str) -> String {
    let text = one_line(text);
    if text.ends_with(char::is_alphanumeric) { text + "." } else { text }
}
