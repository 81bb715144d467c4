//! Lag and throughput over time, in bounded memory.

use std::collections::VecDeque;

use serde::Serialize;

use super::partitions::Flow;
use super::topics::Totals;

const MINUTE_MS: i64 = 60_000;
/// The name of each range, and how far back it reaches.
pub const RANGES: [(&str, i64); 3] =
    [("15m", 15 * MINUTE_MS), ("2h", 120 * MINUTE_MS), ("24h", 1440 * MINUTE_MS)];
const POINTS_PER_RANGE: i64 = 300;
/// No two samples are this far apart, unless the node stood still.
const MAX_SILENCE_MS: i64 = 2 * MINUTE_MS;

/// The samples of one step. It has their highest lag, which is unknown if that of any was.
#[derive(Debug, Clone, Copy, Default)]
struct Point {
    /// By the node's uptime, which does not jump.
    at_ms: i64,
    lag_ms: Option<i64>,
    lag_records: Option<i64>,
    leaves_some_out: bool,
    copied: Flow,
    /// The time that `copied` took.
    measured_s: f64,
}

impl Point {
    fn absorb(&mut self, later: Self) {
        let highest = |a: Option<i64>, b: Option<i64>| a.zip(b).map(|(a, b)| a.max(b));
        self.at_ms = later.at_ms;
        self.lag_ms = highest(self.lag_ms, later.lag_ms);
        self.lag_records = highest(self.lag_records, later.lag_records);
        self.leaves_some_out |= later.leaves_some_out;
        self.copied.bytes += later.copied.bytes;
        self.copied.records += later.copied.records;
        self.measured_s += later.measured_s;
    }
}

/// Age in ms, lag in ms, lag in records, bytes per second, records per second, and whether the lag leaves out
/// partitions that are failed or paused.
#[derive(Debug, PartialEq, Serialize)]
pub struct Plotted(i64, Option<i64>, Option<i64>, Option<f64>, Option<f64>, bool);

#[derive(Debug, Clone, Default)]
pub struct History([VecDeque<Point>; RANGES.len()]);

impl History {
    pub fn record(&mut self, at_ms: i64, totals: &Totals) {
        let previous_ms = self.0[0].back().map_or(at_ms, |point| point.at_ms);
        if at_ms - previous_ms > MAX_SILENCE_MS {
            self.add(Point { at_ms: previous_ms.midpoint(at_ms), ..Point::default() });
        }
        let measured_s = totals.rate.map_or(0.0, |_| (at_ms - previous_ms) as f64 / 1000.0);
        let rate = totals.rate.unwrap_or_default();
        self.add(Point {
            at_ms,
            lag_ms: totals.copying_lag.and_then(|lag| lag.ms),
            lag_records: totals.copying_lag.map(|lag| lag.records),
            leaves_some_out: totals.lag.is_none(),
            copied: Flow { bytes: rate.bytes * measured_s, records: rate.records * measured_s },
            measured_s,
        });
    }

    fn add(&mut self, point: Point) {
        for (points, (_, span_ms)) in self.0.iter_mut().zip(RANGES) {
            let step = |point: &Point| point.at_ms / (span_ms / POINTS_PER_RANGE);
            match points.back_mut().filter(|last| step(last) == step(&point)) {
                Some(last) => last.absorb(point),
                None => points.push_back(point),
            }
            while points.pop_front_if(|oldest| point.at_ms - oldest.at_ms > span_ms).is_some() {}
        }
    }

    /// One of [`RANGES`], the oldest first.
    pub fn plotted(&self, range: usize, now_ms: i64) -> Vec<Plotted> {
        let plot = |point: &Point| {
            let rate = |amount: f64| {
                (point.measured_s > 0.0).then(|| (amount / point.measured_s * 100.0).round() / 100.0)
            };
            let (bytes, records) = (rate(point.copied.bytes), rate(point.copied.records));
            Plotted(
                now_ms - point.at_ms,
                point.lag_ms,
                point.lag_records,
                bytes,
                records,
                point.leaves_some_out,
            )
        };
        self.0[range].iter().map(plot).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::super::partitions::Lag;
    use super::*;

    fn totals(lag_ms: Option<i64>, bytes: f64) -> Totals {
        let mut totals = Totals::default();
        totals.lag = lag_ms.map(|ms| Lag { records: 1, ms: Some(ms), bytes: None });
        (totals.copying_lag, totals.rate) = (totals.lag, Some(Flow { bytes, records: 0.0 }));
        totals
    }

    #[test]
    fn a_step_keeps_its_peak_its_gap_and_its_mean_rate() {
        let mut history = History::default();
        let samples = [(0, Some(1), 0.0), (1000, Some(9), 400.0), (4000, Some(2), 0.0)];
        for (at_ms, lag_ms, bytes) in samples.into_iter().chain([(25_000, None, 0.0), (30_000, Some(0), 0.0)])
        {
            history.record(at_ms, &totals(lag_ms, bytes));
        }
        let points = history.plotted(1, 30_000).into_iter().map(|point| (point.0, point.1, point.3));
        assert_eq!(Vec::from_iter(points), [(26_000, Some(9), Some(100.0)), (0, None, Some(0.0))]);
    }

    #[test]
    fn a_standstill_is_a_gap_and_days_take_no_more_room() {
        let mut history = History::default();
        [0, 10 * MINUTE_MS].into_iter().for_each(|at_ms| history.record(at_ms, &totals(Some(0), 0.0)));
        assert_eq!(Vec::from_iter(history.plotted(0, 0).iter().map(|it| it.1)), [Some(0), None, Some(0)]);
        (301..100_000).for_each(|sample| history.record(sample * 2000, &totals(Some(0), 0.0)));
        assert!(history.0.iter().all(|points| (299..=302).contains(&points.len())));
    }
}
