//! Threads for file work. A buffered write looks instant until the kernel throttles it, so none runs on a
//! thread that also serves sockets.

use std::io;
use std::sync::mpsc;

use tokio::sync::oneshot;

type Job = Box<dyn FnOnce() + Send>;

/// The queues need no bound of their own: whoever submits a job waits for it before reading much more input.
pub struct Workers {
    lanes: Vec<mpsc::Sender<Job>>,
    /// A backlog fills its queues and is throttled by the kernel, so it has lanes of its own.
    bulk_lanes: Vec<mpsc::Sender<Job>>,
}

impl Workers {
    /// With no lanes, every job runs at once in its caller, as a deterministic simulation needs.
    pub fn start(lane_count: usize) -> io::Result<Self> {
        let start_lane = |name: String| {
            let (sender, jobs) = mpsc::channel::<Job>();
            let thread = std::thread::Builder::new().name(name);
            thread.spawn(move || jobs.into_iter().for_each(|job| job())).map(|_| sender)
        };
        let start_all = |kind: &str| -> io::Result<_> {
            (0..lane_count).map(|number| start_lane(format!("{kind}-{number}"))).collect()
        };
        Ok(Self { lanes: start_all("disk")?, bulk_lanes: start_all("bulk")? })
    }

    /// Queues `job` at once. Jobs whose keys are equal run in the order of the calls.
    pub fn in_order<T: Send + 'static, F: FnOnce() -> T + Send + 'static>(
        &self,
        key: usize,
        job: F,
    ) -> impl Future<Output = T> + Send + use<T, F> {
        queue(&self.lanes, key, job)
    }

    /// As [`Self::in_order`], but in no order with the jobs of that.
    pub fn in_bulk<T: Send + 'static, F: FnOnce() -> T + Send + 'static>(
        &self,
        key: usize,
        job: F,
    ) -> impl Future<Output = T> + Send + use<T, F> {
        queue(&self.bulk_lanes, key, job)
    }

    /// Runs `job` on each item, with one hand-over for each lane. The results come in the order of the items.
    pub fn each_in_order<I: Send + 'static, T: Send + 'static, F: Fn(I) -> T + Clone + Send + 'static>(
        &self,
        items: Vec<(usize, I)>,
        job: F,
    ) -> impl Future<Output = Vec<T>> + Send + use<I, T, F> {
        let mut by_lane: Vec<Vec<(usize, I)>> = (0..self.lanes.len().max(1)).map(|_| Vec::new()).collect();
        for (position, (key, item)) in items.into_iter().enumerate() {
            by_lane[key % self.lanes.len().max(1)].push((position, item));
        }
        let running: Vec<_> = (by_lane.into_iter().enumerate())
            .filter(|(_, items)| !items.is_empty())
            .map(|(lane, items)| {
                let job = job.clone();
                self.in_order(lane, move || {
                    items.into_iter().map(|(position, item)| (position, job(item))).collect::<Vec<_>>()
                })
            })
            .collect();
        async move {
            let mut results = Vec::new();
            for lane in running {
                results.extend(lane.await);
            }
            results.sort_by_key(|(position, _)| *position);
            results.into_iter().map(|(_, result)| result).collect()
        }
    }

    /// Starts slow work (a sync, a deletion, a read from the disk) where it holds up no append.
    pub fn aside<T: Send + 'static, F: FnOnce() -> T + Send + 'static>(
        &self,
        job: F,
    ) -> impl Future<Output = T> + Send + use<T, F> {
        let (job, result) = with_result(job);
        if self.lanes.is_empty() {
            job()
        } else {
            drop(tokio::task::spawn_blocking(job))
        }
        result
    }
}

fn queue<T: Send + 'static, F: FnOnce() -> T + Send + 'static>(
    lanes: &[mpsc::Sender<Job>],
    key: usize,
    job: F,
) -> impl Future<Output = T> + Send + use<T, F> {
    let (job, result) = with_result(job);
    match key.checked_rem(lanes.len()) {
        // A lane ends only by a panic, which `result` passes on.
        Some(lane) => drop(lanes[lane].send(job)),
        None => job(),
    }
    result
}

fn with_result<T: Send + 'static, F: FnOnce() -> T + Send + 'static>(
    job: F,
) -> (Job, impl Future<Output = T> + Send + use<T, F>) {
    let (sender, receiver) = oneshot::channel();
    (Box::new(move || drop(sender.send(job()))), async {
        receiver.await.expect("a disk thread has panicked")
    })
}
