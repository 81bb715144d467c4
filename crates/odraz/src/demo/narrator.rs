//! How the story looks.

use std::io;

use crate::failure::Failure;
use crate::output::{self, escaped};

const BOLD: &str = "1";
const GREEN: &str = "32";
const CYAN: &str = "36";

pub struct Narrator {
    colour: bool,
    steps: usize,
}

impl Narrator {
    pub fn new() -> Self {
        Self { colour: output::takes_colour(&io::stdout()), steps: 0 }
    }

    pub fn title(&self, text: &str) -> Result<(), Failure> {
        print(&self.paint(BOLD, text))
    }

    pub fn paragraph(&self, text: &str) -> Result<(), Failure> {
        print(&format!("\n{}", escaped(text)))
    }

    pub fn step(&mut self, title: &str) -> Result<(), Failure> {
        self.steps += 1;
        print(&format!("\n{}", self.paint(BOLD, &format!("{}. {title}", self.steps))))
    }

    pub fn say(&self, text: &str) -> Result<(), Failure> {
        print(&format!("   {}", escaped(text)))
    }

    pub fn highlight(&self, text: &str) -> Result<(), Failure> {
        print(&format!("   {}", self.paint(CYAN, text)))
    }

    pub fn command(&self, arguments: &str) -> Result<(), Failure> {
        self.highlight(&format!("$ odraz {arguments}"))
    }

    /// What a command or a node said.
    pub fn quote(&self, text: &str) -> Result<(), Failure> {
        text.lines().try_for_each(|line| self.say(format!("| {line}").trim_end()))
    }

    /// States a claim, and ends the story if it is false.
    pub fn check(&self, holds: bool, claim: &str) -> Result<(), Failure> {
        if !holds {
            return Err(Failure::Work(format!("a check failed: {claim}")));
        }
        print(&format!("   {}  {}", self.paint(GREEN, "ok"), escaped(claim)))
    }

    fn paint(&self, style: &str, text: &str) -> String {
        if self.colour { format!("\x1b[{style}m{}\x1b[0m", escaped(text)) } else { escaped(text) }
    }
}

fn print(line: &str) -> Result<(), Failure> {
    output::print(line).map(drop)
}

#[cfg(test)]
mod tests {
    use std::process::ExitCode;

    use super::*;

    #[test]
    fn a_false_claim_ends_the_demo_with_1() {
        let failure = Narrator::new().check(false, "nothing is skipped").unwrap_err();
        assert_eq!(failure.to_string(), "a check failed: nothing is skipped");
        assert_eq!(failure.exit_code(), ExitCode::FAILURE);
    }
}
