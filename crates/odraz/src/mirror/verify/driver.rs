//! Asks the nodes for one step after another, until each comparison has ended or cannot go on.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use odraz_wire::verification::*;
use tokio::time::{Instant, sleep, sleep_until};

use super::amounts::size;
use super::pace::Pace;
use crate::admin::Admin;
use crate::failure::Failure;
use crate::output;

const RETRY_PAUSE: Duration = Duration::from_millis(250);
/// A node may drop a job that it has not heard of for three times as long.
const KEEP_ALIVE: Duration = Duration::from_secs(5);
/// A shorter obstacle, such as an election, is not worth a line.
const WORTH_TELLING: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Task {
    pub subject: &'static str,
    /// Only for records.
    pub topic: String,
    pub partition: i32,
}

impl Task {
    /// Its part of the progress bar.
    fn ticks(&self) -> u64 {
        if self.subject == RECORDS { 1000 } else { 1 }
    }

    fn name(&self) -> String {
        if self.subject == RECORDS {
            format!("{}-{}", self.topic, self.partition)
        } else {
            self.subject.to_owned()
        }
    }
}

pub async fn read_plan(admin: &Admin, request: &VerifyMirrorRequest) -> Result<Plan, Failure> {
    let response = admin.call(request).await?;
    response.error_code.into_result(response.error_message)?;
    Ok(response.plan.unwrap_or_default())
}

struct Driver<'a> {
    admin: &'a Admin,
    request: &'a VerifyMirrorRequest,
    tasks: &'a [Task],
    patience: Duration,
    pace: Pace,
    next_task: Cell<usize>,
    outcomes: RefCell<Vec<Option<Outcome>>>,
    /// Why no further task is tried.
    dead_end: RefCell<Option<String>>,
    told: RefCell<BTreeSet<String>>,
    /// Those that have outlasted the patience. A thousand partitions must not each wait for the same broker.
    given_up_on: RefCell<BTreeSet<String>>,
    read_bytes: Cell<i64>,
    bar: ProgressBar,
}

/// One outcome for each task.
pub async fn run(
    admin: &Admin,
    request: &VerifyMirrorRequest,
    plan: &Plan,
    tasks: &[Task],
    rate: Option<u64>,
    patience: Duration,
) -> Result<Vec<Outcome>, Failure> {
    let style = ProgressStyle::with_template("{bar:30} {percent:>3}% {elapsed} {wide_msg}")
        .unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = ProgressBar::new(tasks.iter().map(Task::ticks).sum());
    let driver = Driver {
        admin,
        request,
        tasks,
        patience,
        pace: Pace::new(rate),
        next_task: Cell::new(0),
        outcomes: RefCell::new(vec![None; tasks.len()]),
        dead_end: RefCell::new(plan.source_error.clone()),
        told: RefCell::default(),
        given_up_on: RefCell::default(),
        read_bytes: Cell::new(0),
        bar: bar.with_style(style).with_finish(ProgressFinish::AndClear),
    };
    tokio::try_join!(driver.work(), driver.work(), driver.work(), driver.work())?;
    let reason = driver.dead_end.take().unwrap_or_default();
    Ok(driver.outcomes.take().into_iter().map(|outcome| outcome.unwrap_or_else(|| failed(&reason))).collect())
}

fn failed(reason: &str) -> Outcome {
    Outcome { omissions: vec![Omission::failure("", reason)], ..Default::default() }
}

impl Driver<'_> {
    async fn work(&self) -> Result<(), Failure> {
        while self.dead_end.borrow().is_none() {
            let position = self.next_task.replace(self.next_task.get() + 1);
            let Some(task) = self.tasks.get(position) else { break };
            let outcome = self.drive(task).await?;
            self.outcomes.borrow_mut()[position] = Some(outcome);
        }
        Ok(())
    }

    async fn drive(&self, task: &Task) -> Result<Outcome, Failure> {
        let mut request = VerifyMirrorRequest {
            subject: Some(task.subject.to_owned()),
            topic_name: task.topic.clone(),
            partition_index: task.partition,
            max_bytes: self.pace.step_bytes(),
            ..self.request.clone()
        };
        let (mut job_bytes, mut ticks, mut stuck_since) = (0, 0, None);
        loop {
            let reply = self.step(&request).await?;
            if reply.job.is_some() && reply.job != request.job {
                job_bytes = 0;
            }
            let new_bytes = reply.read_bytes.saturating_sub(job_bytes).max(0);
            (job_bytes, request.job) = (job_bytes + new_bytes, reply.job);
            self.show(
                task,
                new_bytes,
                if reply.outcome.is_some() { 1.0 } else { reply.progress },
                &mut ticks,
            );
            let paid_at = self.pace.charge(new_bytes);
            if let Some(outcome) = reply.outcome {
                sleep_until(paid_at).await;
                return Ok(outcome);
            }
            match reply.obstacle.filter(|_| new_bytes == 0) {
                Some(obstacle) => {
                    let waited = stuck_since.get_or_insert_with(Instant::now).elapsed();
                    if !self.is_worth_waiting(task, &obstacle, waited).await {
                        return Ok(failed(&obstacle));
                    }
                    sleep(RETRY_PAUSE).await;
                }
                None if reply.is_busy => {
                    self.tell_once("a node is busy with other verifications");
                    sleep(RETRY_PAUSE).await;
                }
                // A partition's step that hangs has no obstacle to tell yet, and is no progress either.
                None if task.subject == RECORDS && new_bytes == 0 => {}
                None => stuck_since = None,
            }
            while new_bytes > 0 && paid_at > Instant::now() + KEEP_ALIVE {
                sleep(KEEP_ALIVE).await;
                self.step(&VerifyMirrorRequest { max_bytes: 0, ..request.clone() }).await?;
            }
            if new_bytes > 0 {
                sleep_until(paid_at).await;
            }
        }
    }

    /// A node that is lost is an obstacle like any other, as another can pass the step on.
    async fn step(&self, request: &VerifyMirrorRequest) -> Result<VerifyMirrorResponse, Failure> {
        match self.admin.call(request).await {
            Ok(reply) => Ok(reply.error_code.into_result(reply.error_message.clone()).map(|()| reply)?),
            Err(failure @ (Failure::Unreachable(_) | Failure::NotOdraz(_))) => {
                self.admin.turn_to_another_broker();
                let (job, obstacle) = (request.job.clone(), Some(failure.to_string()));
                Ok(VerifyMirrorResponse { job, obstacle, ..Default::default() })
            }
            Err(failure) => Err(failure),
        }
    }

    async fn is_worth_waiting(&self, task: &Task, obstacle: &str, waited: Duration) -> bool {
        if waited >= WORTH_TELLING {
            self.tell_once(obstacle);
        }
        self.bar.set_message(output::escaped(&format!("{}: {obstacle}", task.name())));
        if self.given_up_on.borrow().contains(obstacle) {
            return false;
        }
        if waited >= self.patience {
            self.given_up_on.borrow_mut().insert(obstacle.to_owned());
            let dead_end = match read_plan(self.admin, self.request).await {
                Ok(plan) => plan.source_error,
                Err(failure) => Some(failure.to_string()),
            };
            self.dead_end.replace_with(|earlier| earlier.take().or(dead_end));
        }
        waited < self.patience
    }

    fn tell_once(&self, obstacle: &str) {
        if self.told.borrow_mut().insert(obstacle.to_owned()) {
            self.bar.suspend(|| output::note(&format!("waiting: {obstacle}")));
        }
    }

    fn show(&self, task: &Task, new_bytes: i64, progress: f64, ticks: &mut u64) {
        let reached = ((progress.clamp(0.0, 1.0) * task.ticks() as f64) as u64).max(*ticks);
        self.bar.inc(reached - std::mem::replace(ticks, reached));
        self.read_bytes.set(self.read_bytes.get().saturating_add(new_bytes));
        let message = format!("{} read, comparing {}", size(self.read_bytes.get()), task.name());
        self.bar.set_message(output::escaped(&message));
    }
}
