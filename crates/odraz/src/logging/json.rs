//! The log as one JSON object on each line.

use std::collections::BTreeMap;
use std::fmt;
use std::io::{self, Write as _};

use serde::Serialize;
use serde_json::Value;
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::registry::LookupSpan;

use crate::output;

#[derive(Default, Serialize)]
struct Line {
    time: String,
    level: String,
    message: String,
    #[serde(flatten)]
    fields: BTreeMap<&'static str, Value>,
}

impl Line {
    fn new(level: Level, message: &str) -> Self {
        Self {
            time: format!("{:.6}", jiff::Timestamp::now()),
            level: level.as_str().to_ascii_lowercase(),
            message: message.to_owned(),
            fields: BTreeMap::new(),
        }
    }

    fn put(&mut self, field: &Field, value: impl Into<Value>) {
        match (field.name(), value.into()) {
            ("message", Value::String(message)) => self.message = message,
            // A key must not come twice.
            ("message" | "time" | "level", _) => {}
            (name, value) => drop(self.fields.insert(name, value)),
        }
    }

    fn text(&self) -> String {
        // Strings and numbers always serialize.
        output::json(self).unwrap_or_default()
    }
}

impl Visit for Line {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.put(field, format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.put(field, value);
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.put(field, value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.put(field, value);
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.put(field, value);
    }
}

pub(super) struct JsonLines;

impl<S: Subscriber + for<'a> LookupSpan<'a>, N: for<'a> FormatFields<'a> + 'static> FormatEvent<S, N>
    for JsonLines
{
    fn format_event(
        &self,
        _: &FmtContext<'_, S, N>,
        mut writer: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        let mut line = Line::new(*event.metadata().level(), "");
        event.record(&mut line);
        writeln!(writer, "{}", line.text())
    }
}

/// Makes JSON of what goes to standard error past the log, at any level: notices, the last error and panics.
pub(super) fn take_over_stderr() {
    let _ = output::NOTE_FORMAT.set(|note| match note.strip_prefix("error: ") {
        Some(error) => Line::new(Level::ERROR, error).text(),
        None => Line::new(Level::WARN, note.strip_prefix("notice: ").unwrap_or(note)).text(),
    });
    std::panic::set_hook(Box::new(|panic| {
        let mut line = Line::new(Level::ERROR, &panic.to_string());
        line.fields.insert("event", "panic".into());
        let backtrace = std::backtrace::Backtrace::capture();
        if backtrace.status() == std::backtrace::BacktraceStatus::Captured {
            line.fields.insert("backtrace", backtrace.to_string().into());
        }
        let _ = writeln!(io::stderr().lock(), "{}", line.text());
    }));
}
