//! The reference as the man page odraz(1). clap_mangen's own layout would make one page for each command.

use clap_mangen::roff::{Roff, bold, roman};
use jiff::Timestamp;

use super::outline::{Entry, Outline};
use super::{DESCRIPTION, ENVIRONMENT, EXIT_STATUS, HABITS};

/// With escapes, a line then stays within the 80 bytes that mandoc asks for.
const LINE_BYTES: usize = 56;

pub fn render(outline: &Outline, date: Timestamp) -> String {
    let (root, mut page) = (&outline.root, Roff::new());
    let (date, release) = (date.strftime("%F").to_string(), concat!("odraz ", env!("CARGO_PKG_VERSION")));
    page.control("TH", ["ODRAZ", "1", &date, release, "User Commands"]);
    page.control("SH", ["NAME"]);
    prose(&mut page, &format!("{} - {}", root.name, root.paragraphs.join(" ").trim_end_matches('.')));
    page.control("SH", ["SYNOPSIS"]).text([bold(&root.usage)]);
    page.control("SH", ["DESCRIPTION"]);
    prose(&mut page, DESCRIPTION);
    HABITS.iter().for_each(|habit| prose(page.control("PP", []), habit));
    page.control("SH", ["OPTIONS"]);
    prose(&mut page, "Commands that talk to a node take these anywhere on the line.");
    definitions(&mut page, &root.arguments);
    page.control("SH", ["COMMANDS"]);
    outline.commands.iter().for_each(|entry| command(&mut page, entry));
    definitions(page.control("SH", ["EXIT STATUS"]), &EXIT_STATUS);
    definitions(page.control("SH", ["ENVIRONMENT"]), &ENVIRONMENT);
    examples(page.control("SH", ["EXAMPLES"]), &root.examples);
    page.render()
}

fn command(page: &mut Roff, entry: &Entry) {
    page.control("SS", [entry.name.replace('-', r"\-").as_str()]).text([bold(&entry.usage)]);
    entry.paragraphs.iter().for_each(|paragraph| prose(page.control("PP", []), paragraph));
    definitions(page, &entry.arguments);
    page.control("PP", []).text([roman(if entry.examples.len() == 1 { "Example:" } else { "Examples:" })]);
    examples(page.control("RS", ["4"]), &entry.examples);
    page.control("RE", []);
}

fn definitions(page: &mut Roff, terms: &[(impl AsRef<str>, impl AsRef<str>)]) {
    for (term, meaning) in terms {
        prose(page.control("TP", []).text([bold(term.as_ref())]), meaning.as_ref());
    }
}

fn examples(page: &mut Roff, lines: &[String]) {
    page.control("nf", []);
    for line in lines {
        page.text([roman(line)]);
    }
    page.control("fi", []);
}

fn prose(page: &mut Roff, text: &str) {
    let mut line = String::new();
    for word in text.split_whitespace() {
        if !line.is_empty() && line.len() + word.len() >= LINE_BYTES {
            page.text([roman(std::mem::take(&mut line))]);
        }
        line.extend([if line.is_empty() { "" } else { " " }, word]);
    }
    if !line.is_empty() {
        page.text([roman(line)]);
    }
}
