//! Fits the status into a terminal, so that nothing scrolls away. It sets no mode, so Ctrl-C has nothing to undo.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::View;
use crate::mirror::status::PartitionStatus;
use crate::output::{counted, escaped};

const HOME: &str = "\u{1b}[H";
const ERASE_LINE: &str = "\u{1b}[2K";
const ERASE_BELOW: &str = "\u{1b}[J";
const STOPPED: &str = "STOPPED";
/// The columns that a narrow terminal gives up, in that order.
const SPARE_COLUMNS: [&str; 3] = ["SOURCE-OFFSET", "DESTINATION-OFFSET", "LAG-TIME"];

pub struct Screen {
    height: usize,
    width: usize,
}

impl Screen {
    pub fn current() -> Self {
        let (rows, columns) = console::Term::stdout().size();
        // The cursor takes the last row, and erasing from the last column would take a character with it.
        Self { height: usize::from(rows.max(2)) - 1, width: usize::from(columns.max(2)) - 1 }
    }

    pub fn status(&self, headline: &str, view: View) -> String {
        self.drawing(self.status_rows(headline, view))
    }

    pub fn message(&self, line: &str) -> String {
        self.drawing(self.wrapped([line]))
    }

    fn status_rows(&self, headline: &str, mut view: View) -> Vec<String> {
        let mut rows = self.wrapped([headline]);
        let problems = view.problems();
        let gap = (!problems.is_empty()).then_some("");
        let mut problems = self.wrapped(gap.into_iter().chain(problems.iter().map(String::as_str)));
        let whole = self.wrapped(self.narrowed(view.table()).lines());
        if rows.len() + whole.len() + problems.len() <= self.height {
            return [rows, whole, problems].concat();
        }
        let for_problems = (self.height / 2).max(self.height.saturating_sub(rows.len() + whole.len()));
        if problems.len() > for_problems {
            problems.truncate(for_problems.saturating_sub(1));
            problems.extend(self.wrapped(["... see the rest without --watch"]));
        }
        let room = self.height.saturating_sub(problems.len());
        if rows.len() + whole.len() <= room {
            return [rows, whole, problems].concat();
        }
        let count = view.status.partitions.len();
        view.status.partitions.sort_by_key(|partition| Reverse(badness(partition)));
        view.status.partitions.truncate(room);
        let mut lines: usize = 0;
        for line in self.narrowed(view.table()).lines().map(|line| self.wrapped([line])) {
            if rows.len() + line.len() >= room {
                break;
            }
            rows.extend(line);
            lines += 1;
        }
        let hidden = count - lines.saturating_sub(1);
        rows.extend(self.wrapped([format!("... and {hidden} more; the worst come first").as_str()]));
        [rows, problems].concat()
    }

    fn narrowed(&self, mut table: String) -> String {
        for title in SPARE_COLUMNS {
            let is_too_wide = table.lines().any(|line| line.chars().count() > self.width);
            let Some((before, after)) = table.split_once(title).filter(|_| is_too_wide) else { break };
            let padding = after.len() - after.trim_start_matches(' ').len();
            let (start, end) = (before.len(), before.len() + title.len() + padding);
            let cut = |line: &str| String::from_iter(line.chars().take(start).chain(line.chars().skip(end)));
            table = table.lines().map(cut).collect::<Vec<_>>().join("\n");
        }
        table
    }

    fn wrapped<'a>(&self, lines: impl IntoIterator<Item = &'a str>) -> Vec<String> {
        let mut rows = Vec::new();
        for line in lines {
            let characters: Vec<char> = line.chars().collect();
            rows.extend(characters.chunks(self.width).map(String::from_iter));
            rows.extend(line.is_empty().then(String::new));
        }
        rows
    }

    /// Each row is erased as it is written. Clearing the screen first would flicker, and fill the scrollback.
    fn drawing(&self, rows: Vec<String>) -> String {
        let rows: Vec<_> = rows.iter().take(self.height).map(|row| format!("{ERASE_LINE}{row}")).collect();
        format!("{HOME}{}{ERASE_BELOW}", rows.join("\n"))
    }
}

fn badness(partition: &PartitionStatus) -> (bool, bool, bool, Option<i64>) {
    let is_in_doubt = partition.shown_lag().is_none() && partition.shown_state() != STOPPED;
    (partition.needs_a_person(), partition.has_error(), is_in_doubt, partition.shown_lag())
}

/// How many partitions are in each state, and their lag. A sum that lacks a part says so.
pub fn summary(partitions: &[PartitionStatus]) -> String {
    let mut states: BTreeMap<&str, usize> = BTreeMap::new();
    partitions.iter().for_each(|partition| *states.entry(partition.shown_state()).or_default() += 1);
    let states: Vec<_> = states.iter().map(|(state, count)| format!("{count} {state}")).collect();
    let lags: Vec<_> =
        partitions.iter().filter(|it| it.shown_state() != STOPPED).map(|it| it.shown_lag()).collect();
    let lag = match lags.iter().filter(|lag| lag.is_none()).count() {
        _ if lags.is_empty() => String::new(),
        0 => format!("; lag {}", lags.iter().flatten().fold(0, |sum: i64, lag| sum.saturating_add(*lag))),
        unknown => format!("; lag unknown for {}", counted(unknown, "partition")),
    };
    escaped(&(states.join(", ") + &lag))
}

#[cfg(test)]
mod tests {
    use odraz_wire::write_back::WriteBackState::{Blocked, Writing};

    use super::*;
    use crate::mirror::status::{FAILED, Status};
    use crate::mirror::write_back::status::example;

    fn view(count: i32) -> View {
        let row = |partition| PartitionStatus {
            partition,
            state: if partition == 7 { FAILED } else { "MIRRORING" }.into(),
            lag: (partition != 7).then_some(partition.into()),
            error_message: (partition == 7).then(|| "gone".into()),
            ..Default::default()
        };
        let status = Status { partitions: (0..count).map(row).collect(), syncs: Vec::new() };
        View { status, when_empty: "none", remarks: Vec::new() }
    }

    #[test]
    fn a_short_screen_has_the_worst_partitions_and_the_problems() {
        let rows = Screen { height: 8, width: 200 }.status_rows("head", view(50));
        let first_words = rows.iter().map(|row| row.split_whitespace().next().unwrap_or_default());
        assert_eq!(Vec::from_iter(first_words), ["head", "MIRROR", "7", "49", "48", "...", "", "Error"]);
        assert!(rows[5].starts_with("... and 47 more"));
    }

    #[test]
    fn a_narrow_screen_gives_up_the_offsets_and_keeps_the_lag() {
        let rows = Screen { height: 8, width: 79 }.status_rows("head", view(2));
        assert_eq!(rows[1], "MIRROR  TOPIC  PARTITION  LAG  STATE      LAG-TIME  LAST-CONTACT");
        assert_eq!(rows[3], "               1          1    MIRRORING  -         -");
    }

    #[test]
    fn no_size_of_screen_overflows() {
        for (height, width, count) in (0..1_000).map(|n| (1 + n % 25, 1 + n / 25 * 3, [0, 3, 12][n % 3])) {
            let drawing = Screen { height, width }.status("head", view(count));
            assert!(drawing.lines().count() <= height);
        }
    }

    #[test]
    fn a_total_lag_needs_every_part() {
        assert_eq!(summary(&view(4).status.partitions), "4 MIRRORING; lag 6");
        assert_eq!(summary(&view(8).status.partitions), "1 FAILED, 7 MIRRORING; lag unknown for 1 partition");
    }

    #[test]
    fn a_write_back_counts_with_its_own_state_and_lag() {
        let rows = [example(Writing, 9, 2), example(Blocked, 9, 8), example(Writing, 9, -1)];
        assert_eq!(summary(&rows[..2]), "1 WRITE_BACK_BLOCKED, 1 WRITING_BACK; lag 8");
        assert!(summary(&rows).ends_with("lag unknown for 1 partition"));
        assert!(badness(&rows[1]) > badness(&rows[2]) && badness(&rows[2]) > badness(&rows[0]));
    }
}
