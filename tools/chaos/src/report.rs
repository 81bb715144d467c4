//! What a run did and found.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fmt, fs, io};

use crate::Fault;
use crate::check::{Anomalies, check};
use crate::history::{Ending, Fate, History, Site};
use crate::stage::{NODES, Stage};

const SHOWN_CASES: usize = 3;

#[derive(Debug, Default)]
pub struct Report {
    pub seed: u64,
    pub elapsed: Duration,
    pub acts: usize,
    pub faults: BTreeMap<Fault, usize>,
    /// In the order in which they are shown.
    pub totals: Vec<(&'static str, usize)>,
    pub anomalies: Anomalies,
    kept_in: Option<PathBuf>,
}

impl Report {
    pub(crate) fn new(seed: u64) -> Self {
        Self { seed, ..Self::default() }
    }

    pub(crate) fn add(&mut self, history: &History) {
        let ended = &history.eras[..history.eras.len().saturating_sub(1)];
        let failovers = || ended.iter().filter(|era| era.failover.is_some());
        let writes =
            || history.rounds.iter().flat_map(|round| round.writes.iter().map(move |write| (round, write)));
        let is_left = |era, write: &crate::history::Write| {
            write.offset.is_some_and(|offset| history.left_behind(era, write.partition, offset).is_some())
        };
        let logs = history.logs.iter().flatten().enumerate();
        let aborted = logs.flat_map(|(partition, log)| log.iter().map(move |stored| (partition, stored)));
        let aborted = aborted.filter(|(_, stored)| matches!(stored.fate, Fate::Aborted { .. }));
        let counts = [
            ("pauses", history.pauses),
            ("failovers", failovers().count()),
            ("failbacks", failovers().filter(|era| era.home != Site::Kafka).count()),
            ("switchovers", ended.len() - failovers().count()),
            ("acknowledged writes", writes().filter(|(_, write)| write.is_acknowledged).count()),
            (
                "committed transactions",
                history.rounds.iter().filter(|it| it.ending == Some(Ending::Committed)).count(),
            ),
            ("rounds under min.insync.mirrors=1", history.rounds.iter().filter(|it| it.is_guarded).count()),
            ("reads", history.readers.iter().map(|reader| reader.reads().count()).sum()),
            (
                "writes beyond a failover's copy",
                writes().filter(|(round, write)| is_left(round.era, write)).count(),
            ),
            (
                "records that a failover aborted",
                aborted.filter(|(at, it)| history.is_aborted_by_failover(0, *at, it)).count(),
            ),
        ];
        self.totals.resize(counts.len(), ("", 0));
        for (total, (name, count)) in self.totals.iter_mut().zip(counts) {
            *total = (name, total.1 + count);
        }
        self.acts += 1;
        self.anomalies = check(history);
    }

    pub(crate) fn keep_evidence(&mut self, root: &Path, history: &History, stage: &Stage) {
        let dir = root.join(format!("seed-{}", self.seed));
        let save = || -> io::Result<()> {
            fs::create_dir_all(&dir)?;
            fs::write(dir.join("history.json"), serde_json::to_vec(history)?)?;
            fs::write(dir.join("kafka.log"), stage.kafka.log(1))?;
            for (number, side) in stage.sides.iter().enumerate() {
                for id in NODES {
                    let name = dir.join(format!("cluster-{number}-node-{id}"));
                    fs::write(name.with_extension("log"), side.cluster.node(id).stderr())?;
                    let _ = fs::remove_dir_all(&name);
                    std::process::Command::new("cp").arg("-R").arg(side.data_dir(id)).arg(name).status()?;
                }
            }
            Ok(())
        };
        match save() {
            Ok(()) => self.kept_in = Some(dir),
            Err(error) => eprintln!("cannot keep the evidence in {}: {error}", dir.display()),
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(formatter, "seed {}: {} s, acts: {}", self.seed, self.elapsed.as_secs(), self.acts)?;
        writeln!(formatter, "faults: {} {:?}", self.faults.values().sum::<usize>(), self.faults)?;
        self.totals.iter().try_for_each(|(name, count)| writeln!(formatter, "{name}: {count}"))?;
        for (kind, cases) in &self.anomalies.0 {
            writeln!(formatter, "anomaly: {kind} ({} times)", cases.len())?;
            cases.iter().take(SHOWN_CASES).try_for_each(|case| writeln!(formatter, "  {case}"))?;
        }
        match &self.kept_in {
            Some(dir) => write!(formatter, "the history, the logs and the data are in {}", dir.display()),
            None if self.anomalies.is_empty() => write!(formatter, "no anomaly"),
            None => Ok(()),
        }
    }
}
