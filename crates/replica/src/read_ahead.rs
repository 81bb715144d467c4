//! Splits one partition's backlog into stretches that can be fetched at the same time.
//!
//! A fetch names an offset and a size, and nothing tells which offset follows that many bytes. So each stretch is
//! placed by the density of the latest batches, and begins within the one before it. [`Cursor::splice`] compares the
//! batch that they share, which makes a wrong guess cost time and never exactness.
//!
//! [`Cursor::splice`]: crate::Cursor::splice

use std::collections::VecDeque;

use odraz_records::batches;

/// A stretch loses about two batches, to its overlap and to the one that its end cuts off.
const LOST_BATCHES: f64 = 2.0;
const BATCHES_PER_STRETCH: f64 = 100.0;
const MIN_BATCHES_PER_STRETCH: f64 = 4.0;
/// What a stretch asks for beyond the estimate.
const MARGIN: f64 = 1.01;
/// How far a stretch may grow beyond the size of an ordinary fetch, for large batches.
const MAX_GROWTH: usize = 8;
const FIRST_DEPTH: usize = 8;

/// What some batches say about those that follow them.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Density {
    bytes_per_offset: f64,
    batch_bytes: f64,
    /// Where those batches end.
    pub next_offset: i64,
}

impl Density {
    /// `None` without a whole batch.
    pub fn of(bytes: &[u8]) -> Option<Self> {
        let mut headers = batches(bytes).map_while(Result::ok).map(|batch| batch.header);
        let first = headers.next()?;
        let (count, size_bytes, last) = headers
            .fold((1, first.size_bytes(), first), |(count, size, _), it| {
                (count + 1, size + it.size_bytes(), it)
            });
        let offsets = last.next_offset().saturating_sub(first.base_offset).max(1);
        Some(Self {
            bytes_per_offset: size_bytes as f64 / offsets as f64,
            batch_bytes: size_bytes as f64 / f64::from(count),
            next_offset: last.next_offset(),
        })
    }

    /// The size of a fetch that should bring the batches with these offsets and all between.
    pub fn bytes_for(&self, from: i64, until: i64) -> usize {
        (until.saturating_sub(from) as f64 * self.bytes_per_offset * MARGIN + LOST_BATCHES * self.batch_bytes)
            as usize
    }

    fn offsets_in(&self, size_bytes: usize) -> i64 {
        ((size_bytes as f64 - LOST_BATCHES * self.batch_bytes) / MARGIN / self.bytes_per_offset).max(1.0)
            as i64
    }
}

/// A mirror's limits on one fetch, in bytes.
#[derive(Debug, Clone, Copy)]
pub struct FetchSizes {
    pub partition: usize,
    pub response: usize,
}

/// It is complete with the batches that hold `from` and `until`, and all between.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Stretch {
    pub from: i64,
    pub until: i64,
    pub size_bytes: usize,
}

#[derive(Debug)]
pub struct ReadAhead {
    sizes: FetchSizes,
    density: Density,
    source_end: i64,
    /// The last offset that is copied, or that a stretch will bring.
    planned_until: i64,
    /// Where the stretches begin that are planned and not yet spliced.
    open: VecDeque<i64>,
    /// The most of those. It shrinks where the density cannot be foreseen.
    depth: usize,
}

impl ReadAhead {
    /// For a copy that ends with `last_batches`. `None` if an ordinary fetch does as well.
    pub fn begin(last_batches: &[u8], source_end: i64, sizes: FetchSizes) -> Option<Self> {
        let density = Density::of(last_batches)?;
        let planned_until = density.next_offset - 1;
        let plan =
            Self { sizes, density, source_end, planned_until, open: VecDeque::new(), depth: FIRST_DEPTH };
        let backlog_bytes = source_end.saturating_sub(density.next_offset) as f64 * density.bytes_per_offset;
        let fits = plan.stretch_bytes() as f64 >= MIN_BATCHES_PER_STRETCH * density.batch_bytes;
        (fits && backlog_bytes >= sizes.partition as f64 / 2.0).then_some(plan)
    }

    /// The size of a whole stretch. It moves in doublings, so that stretches can be compared by their times.
    pub fn stretch_bytes(&self) -> usize {
        let wanted =
            (BATCHES_PER_STRETCH * self.density.batch_bytes / self.sizes.partition.max(1) as f64).ceil();
        let growth = (wanted as usize).clamp(1, MAX_GROWTH).next_power_of_two();
        self.sizes.partition.saturating_mul(growth).min(self.sizes.response)
    }

    pub fn source_end(&self) -> i64 {
        self.source_end
    }

    /// Whether all that the source is known to have is spliced.
    pub fn is_finished(&self) -> bool {
        self.open.is_empty() && self.unplanned() <= 0
    }

    pub fn has_next(&self) -> bool {
        // Behind other stretches, a short one would be mostly overlap.
        let least =
            if self.open.is_empty() { 1 } else { self.density.offsets_in(self.stretch_bytes()) / 4 + 1 };
        self.open.len() < self.depth && self.unplanned() >= least
    }

    fn unplanned(&self) -> i64 {
        self.source_end.saturating_sub(1).saturating_sub(self.planned_until)
    }

    /// Plans the next stretch, of at most `max_bytes`.
    pub fn plan(&mut self, max_bytes: usize) -> Option<Stretch> {
        if !self.has_next() {
            return None;
        }
        let (from, whole_bytes) = (self.planned_until, self.stretch_bytes().min(max_bytes));
        let offsets = self.density.offsets_in(whole_bytes);
        let until = from + offsets.min(self.unplanned());
        let is_cut_short = !self.open.is_empty() && until - from < offsets;
        let size_bytes =
            if is_cut_short { self.density.bytes_for(from, until).min(whole_bytes) } else { whole_bytes };
        self.planned_until = until;
        self.open.push_back(from);
        Some(Stretch { from, until, size_bytes })
    }

    /// Notes any reply, also one that cannot be spliced yet.
    pub fn observe(&mut self, source_end: i64, density: Option<Density>) {
        self.source_end = self.source_end.max(source_end);
        self.density =
            density.filter(|it| it.next_offset >= self.density.next_offset).unwrap_or(self.density);
    }

    /// Notes that the oldest stretch is spliced, that it had this density, and that the copy now ends at `next_offset`.
    /// False if it fell short of the next. All open stretches are then given up.
    pub fn spliced(&mut self, next_offset: i64, density: Option<Density>) -> bool {
        self.open.pop_front();
        let is_joined = self.open.front().is_none_or(|from| *from < next_offset);
        if is_joined {
            self.depth = self.depth.saturating_add(1);
        } else {
            (self.depth, self.density) = (self.open.len().div_ceil(2), density.unwrap_or(self.density));
            self.open.clear();
        }
        self.planned_until =
            if self.open.is_empty() { next_offset - 1 } else { self.planned_until.max(next_offset - 1) };
        is_joined
    }
}

#[cfg(test)]
mod tests;
