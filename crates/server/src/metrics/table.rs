//! Metrics as tables, which both a scrape and the reference page read.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use prometheus_client::encoding::{DescriptorEncoder, MetricEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;

/// In seconds. The upper ones are for long polls and rebalances.
const BUCKETS: [f64; 12] =
    [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0, 30.0, f64::INFINITY];

/// Metrics with the same labels, about subjects of one type.
pub(super) struct Table<T: 'static> {
    pub labels: &'static [&'static str],
    /// Name, value and help.
    pub metrics: &'static [(&'static str, Value<T>, &'static str)],
}

pub(super) enum Value<T> {
    Gauge(fn(&T) -> Option<f64>),
    Counter(fn(&T) -> Option<f64>),
    Histogram(fn(&T) -> &Durations),
}

/// Each subject, after the values of its labels.
pub(super) type Rows<T> = Vec<(Vec<String>, T)>;

pub(super) fn labels<const N: usize>(values: [&str; N]) -> Vec<String> {
    values.map(str::to_owned).into()
}

pub(super) fn known(value: i64) -> Option<f64> {
    (value >= 0).then_some(value as f64)
}

pub(super) fn seconds(milliseconds: i64) -> Option<f64> {
    known(milliseconds).map(|milliseconds| milliseconds / 1000.0)
}

pub(super) fn total(counter: &AtomicU64) -> Option<f64> {
    Some(counter.load(Ordering::Relaxed) as f64)
}

pub(super) fn flag(is_set: bool) -> Option<f64> {
    Some(is_set.into())
}

impl<T> Value<T> {
    pub fn kind(&self) -> MetricType {
        match self {
            Self::Gauge(_) => MetricType::Gauge,
            Self::Counter(_) => MetricType::Counter,
            Self::Histogram(_) => MetricType::Histogram,
        }
    }
}

impl<T> Table<T> {
    pub fn encode(&self, encoder: &mut DescriptorEncoder<'_>, rows: &[(Vec<String>, T)]) -> fmt::Result {
        let label_sets: Vec<Vec<(&str, &str)>> = (rows.iter())
            .map(|(values, _)| self.labels.iter().copied().zip(values.iter().map(String::as_str)).collect())
            .collect();
        for (name, value, help) in self.metrics {
            // The encoder puts the suffix of a counter back.
            let mut family =
                encoder.encode_descriptor(name.trim_end_matches("_total"), help, None, value.kind())?;
            for (label_set, (_, subject)) in label_sets.iter().zip(rows) {
                encode_sample(&mut family.encode_family(label_set)?, value, subject)?;
            }
        }
        Ok(())
    }

    pub fn encode_one(&self, encoder: &mut DescriptorEncoder<'_>, subject: T) -> fmt::Result {
        self.encode(encoder, &[(Vec::new(), subject)])
    }
}

fn encode_sample<T>(sample: &mut MetricEncoder<'_>, value: &Value<T>, subject: &T) -> fmt::Result {
    match value {
        Value::Gauge(read) => match read(subject) {
            Some(value) if value.fract() == 0.0 => sample.encode_gauge(&(value as i64)),
            Some(value) => sample.encode_gauge(&value),
            None => Ok(()),
        },
        Value::Counter(read) => match read(subject) {
            Some(value) if value.fract() == 0.0 => {
                sample.encode_counter::<NoLabelSet, _, u64>(&(value as u64), None)
            }
            Some(value) => sample.encode_counter::<NoLabelSet, _, u64>(&value, None),
            None => Ok(()),
        },
        Value::Histogram(read) => read(subject).encode(sample),
    }
}

/// A histogram without a lock, as all connections share it.
#[derive(Default)]
pub(super) struct Durations {
    counts: [AtomicU64; BUCKETS.len()],
    sum_micros: AtomicU64,
}

impl Durations {
    pub fn observe(&self, duration: Duration) {
        let seconds = duration.as_secs_f64();
        self.counts[BUCKETS.partition_point(|bound| *bound < seconds)].fetch_add(1, Ordering::Relaxed);
        self.sum_micros.fetch_add(duration.as_micros() as u64, Ordering::Relaxed);
    }

    fn encode(&self, sample: &mut MetricEncoder<'_>) -> fmt::Result {
        let counts = self.counts.each_ref().map(|count| count.load(Ordering::Relaxed));
        let buckets: Vec<(f64, u64)> = BUCKETS.into_iter().zip(counts).collect();
        let sum = self.sum_micros.load(Ordering::Relaxed) as f64 / 1e6;
        sample.encode_histogram::<NoLabelSet>(sum, counts.iter().sum(), &buckets, None)
    }
}
