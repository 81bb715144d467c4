//! `describe --watch`. An old answer must never pass for the present state.

use std::io::IsTerminal;
use std::pin::pin;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::{sleep, timeout};

use super::screen::{self, Screen};
use super::{Describe, View};
use crate::admin::Admin;
use crate::failure::Failure;
use crate::output::{self, Reader};

const INTERVAL: Duration = Duration::from_secs(1);
/// A node answers sooner, even while it waits for another that hangs.
const PATIENCE: Duration = Duration::from_secs(4);

pub async fn run(describe: &Describe, admin: &Admin) -> Result<(), Failure> {
    let mut display = Display::new(admin.json);
    // A node that has never answered is more likely a wrong address than an outage.
    let mut reader = display.show(describe.read(admin).await?)?;
    // Learns of the other brokers, to go on through them when this one is gone.
    let _ = timeout(INTERVAL, admin.survey()).await;
    while reader == Reader::Present {
        sleep(INTERVAL).await;
        let mut reading = pin!(describe.read(admin));
        let answer = match timeout(PATIENCE, &mut reading).await {
            Ok(answer) => answer,
            Err(_) => {
                display.show_outage("the node does not answer")?;
                reading.await
            }
        };
        reader = match answer {
            Ok(view) => display.show(view)?,
            Err(Failure::Unreachable(error)) => {
                admin.turn_to_another_broker();
                display.show_outage(&error.to_string())?
            }
            Err(failure) => return Err(failure),
        };
    }
    Ok(())
}

enum Form {
    /// Drawn over the last one.
    Terminal,
    /// One after another, each under its time.
    Text,
    Json,
}

struct Display {
    form: Form,
    answered_at: String,
    /// The last lines on standard error, which are not repeated every second.
    noted: Vec<String>,
}

impl Display {
    fn new(json: bool) -> Self {
        let can_redraw =
            std::io::stdout().is_terminal() && std::env::var_os("TERM").is_none_or(|it| it != "dumb");
        let form = match (json, can_redraw) {
            (true, _) => Form::Json,
            (false, true) => Form::Terminal,
            (false, false) => Form::Text,
        };
        Self { form, answered_at: now(), noted: Vec::new() }
    }

    fn show(&mut self, view: View) -> Result<Reader, Failure> {
        self.answered_at = now();
        let headline = format!("{}  {}", self.answered_at, screen::summary(&view.status.partitions));
        match self.form {
            Form::Terminal => output::print(&Screen::current().status(&headline, view)),
            Form::Text => {
                self.note(Vec::new());
                output::print(&format!("{headline}\n{}\n", view.text()))
            }
            Form::Json => {
                self.note(view.remarks);
                output::print(&output::json(&view.status.partitions)?)
            }
        }
    }

    fn show_outage(&mut self, cause: &str) -> Result<Reader, Failure> {
        let line = format!("No status since {}, still trying: {cause}", self.answered_at);
        if let Form::Terminal = self.form {
            return output::print(&Screen::current().message(&output::escaped(&line)));
        }
        self.note(vec![line]);
        Ok(Reader::Present)
    }

    fn note(&mut self, lines: Vec<String>) {
        lines.iter().filter(|line| !self.noted.contains(line)).for_each(|line| output::note(line));
        self.noted = lines;
    }
}

fn now() -> String {
    Timestamp::now().strftime("%FT%TZ").to_string()
}
