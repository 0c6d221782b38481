//! Bounded input: rows in any order, on any number of threads.
//!
//! Each thread folds its rows into groups, without caring whether another thread, or even it
//! itself, has a group for the same key and slice. Such groups meet when the output is read.

mod backlog;
mod by_end;
mod combine;
mod combining;
mod counting_sort;
mod dealing;
mod dealt;
mod deferred;
mod disorder;
mod frontier;
mod held;
mod numbered;
mod parallel;
mod part;
mod partition;
mod punctual;
mod reader;
mod regroup;
mod replay;
mod revisited;
mod segment;
mod sessions;
mod shared_keys;
mod slices;
mod split;
mod staged;
mod stretches;
mod windows;

use std::ops::ControlFlow;
use std::sync::Arc;

use arrow_array::RecordBatch;

use crate::block::for_each_block;
use crate::error::invalid;
use crate::plan::Geometry;
use crate::{Error, Plan, Position, Result};
use combining::Rest;
use deferred::Intake;
use held::Held;
use part::Part;
use replay::{Replay, refuse_late_rows};
use stretches::Stretches;

pub use combining::Combining;
pub use windows::Windows;

/// Aggregates bounded input into windows. Any order of rows gives the same windows; time order is
/// the fastest.
///
/// To use several threads, give each an aggregator of the same plan and any share of the batches,
/// then [`combine`](Self::combine) them. See the [crate's example](crate).
pub struct Aggregator {
    plan: Plan,
    work: Work,
    next_position: i64,
}

enum Work {
    Folding(Box<Intake>),
    /// Count windows, whose rows cannot be numbered until all are known.
    Holding(Held),
    Replaying(Replay),
    /// A watermark that needs no replay.
    Judging(Box<Stretches>),
    /// It stopped in the middle of a batch, which left groups without their rows.
    Failed,
}

fn failed_earlier() -> Error {
    invalid!(
        "this aggregator failed in the middle of a batch; start a new one without the rows that caused that"
    )
}

impl Aggregator {
    /// An aggregator with no rows.
    pub fn new(plan: &Plan) -> Self {
        let work = match &plan.0.geometry {
            _ if plan.0.query.event_time.has_clock() => match Stretches::new(&plan.0) {
                Some(stretches) => Work::Judging(Box::new(stretches)),
                None => Work::Replaying(Replay::default()),
            },
            Geometry::Count(_) => Work::Holding(Held::default()),
            _ => Work::Folding(Box::new(Intake::new(&plan.0))),
        };
        Self { plan: plan.clone(), work, next_position: 0 }
    }

    /// Under a watermark, lets it hold about so many bytes of the input's first rows, which it would
    /// otherwise replay as they come. If all the input ends up held, and no row is behind the
    /// watermark, it needs no replay. If one is, the replay can still share the keys between threads.
    #[must_use]
    pub fn holding_up_to(mut self, bytes: usize) -> Self {
        if let Work::Replaying(replay) = &mut self.work {
            replay.most_leading_bytes = bytes;
        }
        self
    }

    /// Adds the next batch in input order.
    ///
    /// # Errors
    ///
    /// If the batch does not have the planned columns, which changes nothing. After any other
    /// error, such as a window beyond the range of times, every later call fails too.
    pub fn push(&mut self, batch: &RecordBatch) -> Result<()> {
        self.push_at(batch, Position::From(self.next_position))?;
        self.next_position += batch.num_rows() as i64;
        Ok(())
    }

    /// Adds a batch from anywhere in the input.
    ///
    /// # Errors
    ///
    /// As [`push`](Self::push), and if a position is missing or negative.
    pub fn push_at(&mut self, batch: &RecordBatch, position: Position<'_>) -> Result<()> {
        let plan = &self.plan.0;
        let outcome = match &mut self.work {
            Work::Folding(intake) => {
                for_each_block(plan, batch, position, |block| intake.push(plan, &block))
            }
            Work::Holding(held) => held.push(plan, batch, position),
            Work::Replaying(replay) => replay.push(&self.plan, batch, position),
            Work::Judging(stretches) => stretches.push(plan, batch, position),
            Work::Failed => Err(failed_earlier()),
        };
        if outcome.is_err() && plan.input.check(batch).is_ok() {
            self.work = Work::Failed;
        }
        outcome
    }

    /// Whether it would hold on to the next batch, if that stood at `position`. It never does
    /// unless [`Plan::keeps_batches`].
    pub fn would_keep(&self, position: Position<'_>) -> bool {
        match &self.work {
            Work::Folding(_) | Work::Failed => false,
            Work::Holding(_) => true,
            Work::Replaying(replay) => !replay.streams(&self.plan.0, position),
            Work::Judging(_) => matches!(position, Position::Each(_)),
        }
    }

    /// Empties the buffers in which rows wait, and frees those. Combining does this too, but after the
    /// last batch of a thread it is best done there, so that the thread can use the memory again.
    ///
    /// # Errors
    ///
    /// As [`push`](Self::push).
    pub fn fold_waiting_rows(&mut self) -> Result<()> {
        match &mut self.work {
            Work::Folding(intake) => {
                intake.finish(&self.plan.0).inspect_err(|_| self.work = Work::Failed)
            }
            Work::Failed => Err(failed_earlier()),
            _ => Ok(()),
        }
    }

    /// About how many bytes it holds.
    pub fn memory_size(&self) -> usize {
        match &self.work {
            Work::Folding(intake) => intake.memory_size(),
            Work::Holding(held) => held.memory_size(),
            Work::Replaying(replay) => replay.memory_size(),
            Work::Judging(stretches) => stretches.memory_size(),
            Work::Failed => 0,
        }
    }

    /// Ends the input and returns the windows, in no particular order.
    ///
    /// # Errors
    ///
    /// If a sum overflows its type, a fill passes its limit, or rows were late.
    pub fn finish(self) -> Result<Vec<RecordBatch>> {
        let windows = Self::combine(vec![self], 1)?;
        (0..windows.partitions()).flat_map(|partition| windows.read(partition)).collect()
    }

    /// Ends the input of aggregators that shared it, using up to `threads` threads.
    ///
    /// # Errors
    ///
    /// As [`finish`](Self::finish), though most faults show only when the windows are read, and if
    /// the aggregators were not made from one plan.
    pub fn combine(aggregators: Vec<Self>, threads: usize) -> Result<Windows> {
        let mut combining = Self::start_combining(aggregators, threads)?;
        loop {
            match combining.step()? {
                ControlFlow::Break(windows) => return Ok(windows),
                ControlFlow::Continue(rest) => combining = rest,
            }
        }
    }

    /// As [`combine`](Self::combine), but leaves a watermark's work to be done in steps, between
    /// which the caller can stop.
    ///
    /// # Errors
    ///
    /// As [`combine`](Self::combine).
    pub fn start_combining(aggregators: Vec<Self>, threads: usize) -> Result<Combining> {
        let done = |windows| Ok(Combining(Rest::Nothing(windows)));

        let Some(plan) = aggregators.first().map(|first| first.plan.clone()) else {
            return done(Windows::ready(Vec::new()));
        };
        if aggregators.iter().any(|other| !Arc::ptr_eq(&other.plan.0, &plan.0)) {
            return Err(invalid!(
                "only aggregators of one plan, or of its clones, can be combined"
            ));
        }
        let (mut intakes, mut held, mut replay) = (Vec::new(), Held::default(), Replay::default());
        let mut judged = Vec::new();
        for aggregator in aggregators {
            match aggregator.work {
                Work::Folding(intake) => intakes.push(*intake),
                Work::Holding(more) => held.append(more),
                Work::Replaying(more) => replay.append(more)?,
                Work::Judging(stretches) => judged.push(*stretches),
                Work::Failed => return Err(failed_earlier()),
            }
        }
        let (mut parts, eras) = deferred::settle(&plan.0, intakes, threads)?;
        let mut row_counts = Vec::new();
        if !judged.is_empty() {
            let late;
            (parts, late) = stretches::finish(&plan.0, judged, threads)?;
            refuse_late_rows(&plan.0, late)?;
        } else if plan.0.query.event_time.has_clock() {
            return replay.end(plan, threads).map(Combining);
        } else if plan.keeps_batches() {
            (parts, row_counts) = numbered::fold(&plan.0, held, threads)?;
        }
        let (combined, holdings) = combine::Combined::new(plan, parts, row_counts, threads)?;
        done(Windows::lazy(combined, holdings, eras))
    }

    /// Empties the aggregator into `pieces` byte strings, to spill them or send them elsewhere.
    ///
    /// Piece `i` shares no window with any other piece, also of other calls and of other
    /// aggregators that run the same query in the same release. So an aggregator that
    /// [absorbs](Self::absorb) every piece `i` can be finished on its own.
    ///
    /// # Errors
    ///
    /// Unless [`Plan::can_split`], or if `pieces` is 0.
    pub fn split_off(&mut self, pieces: usize) -> Result<Vec<Vec<u8>>> {
        let plan = Arc::clone(&self.plan.0);
        self.fold_deferred()?;
        self.fold_waiting_rows()?;
        let part = self.part()?;
        let pieces = split::split(&plan, part, pieces)?;
        *part = Part::new(&plan);
        part.has_first_key = Some(false);
        Ok(pieces)
    }

    /// Adds a piece from [`split_off`](Self::split_off).
    ///
    /// # Errors
    ///
    /// Unless [`Plan::can_split`], or if the bytes are not such a piece.
    pub fn absorb(&mut self, piece: &[u8]) -> Result<()> {
        self.fold_deferred()?;
        split::absorb(self.part()?, piece)
    }

    fn fold_deferred(&mut self) -> Result<()> {
        let Work::Folding(intake) = &mut self.work else { return Ok(()) };
        intake.fold_deferred(&self.plan.0).inspect_err(|_| self.work = Work::Failed)
    }

    fn part(&mut self) -> Result<&mut Part> {
        match &mut self.work {
            Work::Folding(intake) => Ok(&mut intake.part),
            Work::Failed => Err(failed_earlier()),
            _ => Err(invalid!(
                "count windows and watermarks need the rows in order, so their state cannot be split"
            )),
        }
    }
}
