//! A node's log, on standard error.

mod json;

use std::io;

use tracing::Subscriber;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::{self, MakeWriter};
use tracing_subscriber::prelude::*;

use crate::failure::Failure;
use crate::output::{escaped, takes_colour};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    /// One object on each line
    Json,
}

/// `format` overrides the environment's.
pub fn start(format: Option<Format>) -> Result<(), Failure> {
    let format =
        format.map_or_else(|| named_format(&std::env::var("ODRAZ_LOG_FORMAT").unwrap_or_default()), Ok)?;
    if format == Format::Json {
        json::take_over_stderr();
    }
    let level = level(&std::env::var("ODRAZ_LOG").unwrap_or_default())?;
    tracing::subscriber::set_global_default(subscriber(
        level,
        format,
        takes_colour(&io::stderr()),
        io::stderr,
    ))
    .map_err(|error| Failure::Work(format!("cannot start the log: {error}")))
}

fn named_format(text: &str) -> Result<Format, Failure> {
    match text.trim() {
        "" => Ok(Format::default()),
        name => clap::ValueEnum::from_str(name, true)
            .map_err(|_| Failure::Usage(format!("ODRAZ_LOG_FORMAT is '{name}'; use text or json"))),
    }
}

fn level(text: &str) -> Result<LevelFilter, Failure> {
    match text.trim() {
        "" => Ok(LevelFilter::INFO),
        name => name.parse().map_err(|_| {
            Failure::Usage(format!("ODRAZ_LOG is '{name}'; use off, error, warn, info, debug or trace"))
        }),
    }
}

fn subscriber(
    level: LevelFilter,
    format: Format,
    colour: bool,
    writer: impl for<'a> MakeWriter<'a> + Send + Sync + 'static,
) -> impl Subscriber + Send + Sync {
    // Names and reasons come from clients and sources, and must not be able to forge a line.
    let fields = fmt::format::debug_fn(|line, field, value| {
        let value = escaped(&format!("{value:?}"));
        if field.name() == "message" { line.write_str(&value) } else { write!(line, "{field}={value}") }
    });
    let lines = fmt::layer()
        .fmt_fields(fields.delimited(" "))
        .with_writer(writer)
        .with_ansi(colour)
        .with_target(false)
        // Reporting a closed standard error on standard error would panic.
        .log_internal_errors(false);
    let lines = match format {
        Format::Text => lines.boxed(),
        Format::Json => lines.event_format(json::JsonLines).boxed(),
    };
    // While a voter is down, openraft warns several times a second. The node logs what follows from that.
    let raft_level = if level >= LevelFilter::DEBUG { LevelFilter::WARN } else { LevelFilter::OFF };
    let filter = Targets::new().with_default(level).with_target("openraft", raft_level);
    tracing_subscriber::registry().with(lines).with(filter)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    #[test]
    fn a_line_cannot_be_forged_and_raft_keeps_quiet() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let subscriber =
            subscriber(LevelFilter::DEBUG, Format::Text, false, Arc::new(file.reopen().unwrap()));
        tracing::subscriber::with_default(subscriber, || {
            tracing::info!(client = %"a\nb", "refused {}", "\u{1b}[2J");
            tracing::info!(target: "openraft::core", "tick");
            tracing::warn!(target: "openraft::core", "stuck");
        });
        let log = std::fs::read_to_string(file.path()).unwrap();
        let lines: Vec<&str> = log.lines().map(|line| line.split_once(' ').unwrap().1.trim()).collect();
        assert_eq!(lines, [r"INFO refused \u{1b}[2J client=a\nb", "WARN stuck"]);
    }

    #[test]
    fn json_keeps_text_and_numbers_as_they_are() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let subscriber = subscriber(LevelFilter::INFO, Format::Json, true, Arc::new(file.reopen().unwrap()));
        tracing::subscriber::with_default(subscriber, || {
            tracing::warn!(cause = "a\"\n}", partition = 3, from = None::<i32>, "refused {}", "\u{1b}[2J");
        });
        let log = std::fs::read_to_string(file.path()).unwrap();
        let (time, rest) = log.strip_prefix(r#"{"time":""#).unwrap().split_once('"').unwrap();
        time.parse::<jiff::Timestamp>().unwrap();
        let expected = r#","level":"warn","message":"refused \u001b[2J","cause":"a\"\n}","partition":3}"#;
        assert_eq!(rest, format!("{expected}\n"));
    }

    #[test]
    fn the_level_is_info_unless_a_known_one_is_named() {
        assert_eq!(level("").unwrap(), LevelFilter::INFO);
        assert_eq!(level(" Debug ").unwrap(), LevelFilter::DEBUG);
        assert!(level("verbose").is_err());
    }
}
