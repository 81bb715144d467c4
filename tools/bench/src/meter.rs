//! Measures other processes: CPU time, wall time and memory.

use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use nix::time::{clock_getcpuclockid, clock_gettime};
use nix::unistd::Pid;
use odraz_testkit::DEADLINE;

/// The share of a copy that is left out, because it holds the start-up.
const SKIPPED_SHARE: f64 = 0.25;
/// Longer than for files, because the measured broker has to answer.
pub const OFFSET_POLL_INTERVAL: Duration = Duration::from_millis(50);

/// One run of one peer.
#[derive(Debug, Clone, Copy)]
pub struct Sample {
    pub bytes: f64,
    pub cpu: Duration,
    pub elapsed: Duration,
    pub peak_mebibytes: f64,
}

impl Sample {
    pub fn cpu_seconds_per_gigabyte(&self) -> f64 {
        self.cpu.as_secs_f64() / (self.bytes / 1e9)
    }

    pub fn megabytes_per_second(&self) -> f64 {
        self.bytes / 1e6 / self.elapsed.as_secs_f64()
    }

    pub fn cpu_percent(&self) -> f64 {
        100.0 * self.cpu.as_secs_f64() / self.elapsed.as_secs_f64()
    }
}

/// The clocks of some processes at one moment.
pub struct Reading<'a> {
    pids: &'a [u32],
    at: Instant,
    cpu: Duration,
}

impl<'a> Reading<'a> {
    /// A process's CPU clock counts user and system time of all its threads, ended ones too, in
    /// nanoseconds. `/proc/PID/stat` would round it to 10 ms.
    pub fn take(pids: &'a [u32]) -> Result<Self> {
        let cpu = |&pid: &u32| -> Result<Duration> {
            let time = clock_getcpuclockid(Pid::from_raw(pid.cast_signed())).and_then(clock_gettime);
            Ok(time.with_context(|| format!("cannot read the CPU clock of process {pid}"))?.into())
        };
        Ok(Reading { pids, at: Instant::now(), cpu: pids.iter().map(cpu).sum::<Result<_>>()? })
    }

    /// What the processes have used since this reading, for `bytes` of work.
    pub fn finish(self, bytes: f64) -> Result<Sample> {
        let end = Reading::take(self.pids)?;
        let peak_mebibytes = peak_mebibytes(self.pids)?;
        Ok(Sample { bytes, cpu: end.cpu - self.cpu, elapsed: end.at - self.at, peak_mebibytes })
    }
}

/// The share of one core that some processes take while this waits, in percent.
pub fn cpu_percent(pids: &[u32], period: Duration) -> Result<f64> {
    let start = Reading::take(pids)?;
    thread::sleep(period);
    Ok(start.finish(0.0)?.cpu_percent())
}

pub fn resident_mebibytes(pids: &[u32]) -> Result<f64> {
    pids.iter().map(|pid| mebibytes(*pid, "VmRSS")).sum()
}

pub fn peak_mebibytes(pids: &[u32]) -> Result<f64> {
    pids.iter().map(|pid| mebibytes(*pid, "VmHWM")).sum()
}

fn mebibytes(pid: u32, name: &str) -> Result<f64> {
    let kibibytes = proc_field(&format!("{pid}/status"), name).context("a measured process has ended")?;
    Ok(kibibytes.trim_end_matches(" kB").parse::<f64>()? / 1024.0)
}

pub fn open_files(pid: u32) -> Result<f64> {
    Ok(fs::read_dir(format!("/proc/{pid}/fd"))?.count() as f64)
}

pub fn threads(pid: u32) -> Result<f64> {
    Ok(proc_field(&format!("{pid}/status"), "Threads")?.parse()?)
}

pub fn milliseconds(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}

/// The value that this share of `values` does not exceed. NaN if there are none.
pub fn percentile(values: impl IntoIterator<Item = f64>, share: f64) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    let rank = (values.len() as f64 * share).ceil() as usize;
    values.get(rank.saturating_sub(1)).copied().unwrap_or(f64::NAN)
}

/// The value of the first line `NAME: VALUE` in a file under `/proc`.
pub fn proc_field(file: &str, name: &str) -> Result<String> {
    let text = fs::read_to_string(format!("/proc/{file}"))?;
    let found = text.lines().filter_map(|line| line.split_once(':')).find(|(key, _)| key.trim() == name);
    Ok(found.with_context(|| format!("/proc/{file} has no {name}"))?.1.trim().to_owned())
}

/// Writes back what earlier runs left, so that the next one does not compete with it.
pub fn settle_disk() -> Result<()> {
    Ok(nix::unistd::syncfs(fs::File::open(std::env::temp_dir())?)?)
}

/// Makes the memory that a run will fill with `size_bytes` cost the same for every peer. A virtual machine may hand
/// free memory back to its host within seconds, and whoever touches it next pays several times the CPU of a copy.
pub fn warm_memory(size_bytes: u64) {
    const MARGIN_BYTES: u64 = 2 << 30;
    drop(std::hint::black_box(vec![1u8; (size_bytes + MARGIN_BYTES) as usize]));
}

/// Measures the last three quarters of a copy of `total_bytes`. `progress` gives the share that is done.
pub fn watch_copy(
    pids: &[u32],
    total_bytes: u64,
    interval: Duration,
    mut progress: impl FnMut() -> Result<f64>,
) -> Result<Sample> {
    let mut start = (progress()?, Reading::take(pids)?);
    ensure!(start.0 < 0.5, "the copy was too quick to measure; raise --gigabytes");
    wait_for_copy(interval, || {
        let share = progress()?;
        if share <= SKIPPED_SHARE {
            start = (share, Reading::take(pids)?);
        }
        Ok(share)
    })?;
    start.1.finish(total_bytes as f64 * (1.0 - start.0))
}

/// Waits for as long as the copy moves. `progress` gives the share that is done.
pub fn wait_for_copy(interval: Duration, mut progress: impl FnMut() -> Result<f64>) -> Result<()> {
    let (mut latest, mut moved_at) = (0.0, Instant::now());
    while latest < 1.0 {
        thread::sleep(interval);
        let share = progress()?;
        if share > latest {
            (latest, moved_at) = (share, Instant::now());
        }
        ensure!(moved_at.elapsed() < DEADLINE, "the copy has stopped at {:.1}%", latest * 100.0);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn watch(shares: &[f64]) -> Result<Sample> {
        let mut shares = shares.iter();
        watch_copy(&[std::process::id()], 1000, Duration::ZERO, || Ok(*shares.next().unwrap()))
    }

    #[test]
    fn a_copy_is_measured_from_the_last_reading_in_its_first_quarter() {
        let sample = watch(&[0.0, 0.0, 0.125, 0.5, 1.0]).unwrap();
        assert_eq!(sample.bytes, 875.0);
        assert!(sample.cpu > Duration::ZERO && sample.peak_mebibytes > 0.0);
    }

    #[test]
    fn a_percentile_is_the_value_at_its_rank() {
        let at = |share| percentile((1..=200).rev().map(f64::from), share);
        assert_eq!([at(0.5), at(0.99), at(1.0)], [100.0, 198.0, 200.0]);
    }

    #[test]
    fn a_copy_that_was_missed_gives_no_figure() {
        assert!(watch(&[1.0]).unwrap_err().to_string().contains("raise --gigabytes"));
    }
}
