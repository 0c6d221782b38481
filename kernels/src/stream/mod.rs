//! Input in order, under the rules of event time.

mod by_count;
mod clocks;
mod cohorts;
mod emitter;
mod envelope;
mod hot;
mod in_cohorts;
mod in_sessions;
mod key;
mod ledger;
mod on_grid;
mod record;
mod snapshot;
mod table;
mod timers;
mod turn;

use std::time::Duration;

use arrow_array::RecordBatch;

use crate::block::{Block, for_each_block};
use crate::error::invalid;
use crate::grid::{Grid, SliceCache};
use crate::plan::{Geometry, Layers};
use crate::{Moment, Plan, Position, Result};
use clocks::{Clocks, Spans};
use emitter::Emitter;
use ledger::Ledger;
use table::{Shard, Table};
use turn::{Shape, Turn};

/// A stream operator: rows go in as they arrive, and windows come out as they close.
///
/// The rules hold row by row, so how the rows are cut into batches never matters. A call that
/// fails leaves the stream as it was. A stream reads no wall clock for its rules: for processing
/// time, stamp the rows and call [`advance`](Self::advance).
///
/// ```
/// use arrow_array::record_batch;
/// use transom::{Metric, Plan, Query, Stream, Window};
///
/// let first = record_batch!(("t", Int64, [1, 7]), ("v", Int64, [10, 20]))?;
/// let second = record_batch!(("t", Int64, [12, 3]), ("v", Int64, [30, 40]))?;
/// let query = Query::new(Window::tumble("10".parse()?), "t")
///     .metric(Metric::new("total", "sum", &["v"]))
///     .watermark("0".parse()?);
/// let mut stream = Stream::new(&Plan::new(&query, &first.schema())?)?;
///
/// assert!(stream.push(&first)?.windows.is_empty());
/// let output = stream.push(&second)?;
/// assert_eq!(output.windows[0].num_rows(), 1); // 12 closes [0, 10)
/// assert_eq!(output.late, [1]); // so 3 comes too late
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Stream {
    plan: Plan,
    /// The grid, once the first row has given it its origin.
    aligned: Option<Grid>,
    slices: Option<SliceCache>,
    table: Table,
    ledger: Ledger,
    clocks: Clocks,
    /// Rows pushed so far, of all shards.
    next_position: i64,
    /// Turns committed so far. It ties a log of changes to the state that it follows.
    turns: u64,
    /// The records of the turns since changes were last taken, if they are tracked.
    changes: Option<Vec<u8>>,
    emit_time: Duration,
}

/// What one push gave.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Output {
    /// The emitted windows. Those of one key are in the order in which they closed.
    pub windows: Vec<RecordBatch>,
    /// The indices of the late rows among those pushed, in order.
    pub late: Vec<u64>,
}

/// What a stream has done and holds. Snapshots keep the counts of rows and windows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counters {
    /// Rows pushed.
    pub rows_in: u64,
    /// Rows that had windows, none of which took them, and rows set aside by `max_ahead`.
    pub late: u64,
    /// Rows in no window, those without a time among them.
    pub outside: u64,
    /// Rows of output.
    pub emitted: u64,
    /// Keys that are remembered.
    pub keys: usize,
    /// About how much memory the state takes.
    pub state_bytes: usize,
    /// Time spent computing output.
    pub emit_time: Duration,
}

/// How a turn ends.
#[derive(Clone, Copy, PartialEq)]
enum Ending {
    /// It commits, or rolls back if it fails.
    Atomic,
    /// It commits. If it fails, the stream is not used again.
    Unguarded,
    /// It rolls back.
    Discarded,
}

impl Stream {
    /// A stream with no rows.
    ///
    /// # Errors
    ///
    /// If nothing would ever close a window: the plan needs a watermark, unless it has count
    /// windows in input order.
    pub fn new(plan: &Plan) -> Result<Self> {
        Self::shard(plan, 0, 1)
    }

    /// One of `count` streams that together do the work of one, each on a thread of its own.
    ///
    /// Every shard must get every batch. It moves its clocks by all rows but keeps only its share
    /// of the keys, so the shards' output, late rows and counters add up to those of one stream.
    ///
    /// # Errors
    ///
    /// As [`new`](Self::new), and unless `index < count`.
    pub fn shard(plan: &Plan, index: usize, count: usize) -> Result<Self> {
        let layers = &*plan.0;
        if !layers.query.event_time.has_clock() && layers.input.time.is_some() {
            return Err(invalid!(
                "a stream needs a clock to close its windows; add watermark or key_watermark, such as watermark => '0 seconds'"
            ));
        }
        if index >= count {
            return Err(invalid!(
                "there is no shard {index} among {count}; they are numbered from 0"
            ));
        }
        Ok(Self {
            plan: plan.clone(),
            aligned: None,
            slices: None,
            table: Table::new(layers, Shard { index: index as u64, count: count as u64 }),
            ledger: Ledger::new(layers),
            clocks: Clocks::default(),
            next_position: 0,
            turns: 0,
            changes: None,
            emit_time: Duration::ZERO,
        })
    }

    /// Takes the next batch.
    ///
    /// # Errors
    ///
    /// If the batch does not have the planned columns, a sum or a bound overflows its type, or a
    /// fill passes its limit.
    pub fn push(&mut self, batch: &RecordBatch) -> Result<Output> {
        self.push_all(std::slice::from_ref(batch))
    }

    /// Takes several batches as one: all or none of them, and under `update_every` 0 with one
    /// early result for each window.
    ///
    /// # Errors
    ///
    /// As [`push`](Self::push).
    pub fn push_all(&mut self, batches: &[RecordBatch]) -> Result<Output> {
        let (first_position, mut rows, mut blocks) = (self.next_position, 0, Vec::new());
        for batch in batches {
            for_each_block(
                &self.plan.0,
                batch,
                Position::From(first_position.saturating_add(rows)),
                |block| {
                    blocks.push(block);
                    Ok(())
                },
            )?;
            rows += batch.num_rows() as i64;
        }
        let timeless = rows as u64 - blocks.iter().map(|block| block.len() as u64).sum::<u64>();
        let (windows, late) =
            self.turn(Ending::Atomic, blocks.first().map(|block| block.times[0]), rows, |turn| {
                if turn.table.shard.index == 0 {
                    turn.clocks.rows_in += timeless;
                    turn.clocks.outside += timeless;
                }
                blocks.into_iter().try_for_each(|block| turn.push(block))?;
                if turn.plan.rules.update_every == Some(0) { turn.report_waiting() } else { Ok(()) }
            })?;
        Ok(Output {
            windows,
            late: late.into_iter().map(|position| position.abs_diff(first_position)).collect(),
        })
    }

    /// Takes a block of bounded input. Returns the windows, and the positions of the late rows.
    pub(crate) fn replay(&mut self, block: Block) -> Result<(Vec<RecordBatch>, Vec<i64>)> {
        self.turn(Ending::Unguarded, Some(block.times[0]), block.len() as i64, |turn| {
            turn.push(block)
        })
    }

    /// Moves every key's clock to `time`, unless it is already later.
    ///
    /// # Errors
    ///
    /// If `time` does not suit the time column, or as [`push`](Self::push).
    pub fn advance(&mut self, time: Moment) -> Result<Vec<RecordBatch>> {
        self.advance_ticks(self.plan.0.axis.instant("the time to advance to", &time)?)
    }

    /// As [`advance`](Self::advance), to a time in the time column's own unit.
    pub fn advance_ticks(&mut self, time: i64) -> Result<Vec<RecordBatch>> {
        self.without_rows(|turn| {
            turn.clocks.floor = turn.clocks.floor.max(time);
            turn.ring_timers()
        })
    }

    /// For input from several partitions: from now on, `watermark` sees no time later than
    /// `latest`, which is the least of the other partitions' latest times. `None` lifts the hold.
    /// Clocks never go back.
    pub fn hold_watermark(&mut self, latest: Option<i64>) -> Result<Vec<RecordBatch>> {
        self.without_rows(|turn| {
            turn.clocks.floor = turn.clocks.shared(&turn.plan.rules);
            turn.clocks.hold = latest.unwrap_or(i64::MAX);
            turn.ring_timers()
        })
    }

    /// Emits all that the end of the input would, and moves the clocks past it. Rows for those
    /// windows are late from then on; later rows carry on as usual.
    pub fn flush(&mut self) -> Result<Vec<RecordBatch>> {
        self.without_rows(|turn| turn.flush())
    }

    /// Under `update_every`: early results of the open windows that have taken rows since the last
    /// such report. Call it from a timer to report rows that no later row pushes out.
    pub fn report_waiting(&mut self) -> Result<Vec<RecordBatch>> {
        self.without_rows(|turn| turn.report_waiting())
    }

    /// The windows that have rows and are still to be emitted, with their values so far.
    /// The stream does not change.
    pub fn open_windows(&mut self) -> Result<Vec<RecordBatch>> {
        Ok(self.turn(Ending::Discarded, None, 0, |turn| turn.list_open_windows())?.0)
    }

    /// The least that any key's clock reads, in the time column's unit.
    pub fn watermark(&self) -> Option<i64> {
        Some(self.clocks.shared(&self.plan.0.rules)).filter(|&clock| clock != i64::MIN)
    }

    /// A time by which output is complete: no window with this `window_end` or an earlier one will
    /// be emitted any more, apart from those that `fill_from` adds for a new key.
    pub fn emitted_through(&self) -> Option<i64> {
        let plan = &*self.plan.0;
        let closing_print = plan.rules.right.max(i64::from(!plan.query.window.hours.is_empty()));
        let clock = self.watermark().filter(|_| !matches!(plan.geometry, Geometry::Count(_)))?;
        Some(clock.saturating_sub(plan.rules.lateness).saturating_sub(closing_print))
    }

    /// What the stream has done and holds.
    pub fn counters(&self) -> Counters {
        let Clocks { rows_in, late, outside, emitted, .. } = self.clocks;
        let state_bytes = self.table.memory_size() + self.ledger.memory_size();
        Counters {
            rows_in,
            late,
            outside,
            emitted,
            keys: self.table.live,
            state_bytes,
            emit_time: self.emit_time,
        }
    }

    fn without_rows(
        &mut self,
        work: impl FnOnce(&mut Turn<'_>) -> Result<()>,
    ) -> Result<Vec<RecordBatch>> {
        Ok(self.turn(Ending::Atomic, None, 0, work)?.0)
    }

    /// Runs one turn that takes `rows` rows, the first with a time having `first_time`.
    fn turn(
        &mut self,
        ending: Ending,
        first_time: Option<i64>,
        rows: i64,
        work: impl FnOnce(&mut Turn<'_>) -> Result<()>,
    ) -> Result<(Vec<RecordBatch>, Vec<i64>)> {
        let plan = &*self.plan.0;
        if self.clocks.first.is_none() {
            (self.aligned, self.slices) = (aligned(plan, first_time)?, None);
        }
        let (grid, is_tracked) =
            (self.aligned.as_ref().or(plan.geometry.grid()), self.changes.is_some());
        let first = self.clocks.first.or(first_time);
        let mut turn = Turn {
            spans: Spans::new(&plan.rules, grid.zip(first)),
            plan,
            shape: Shape::new(plan, self.aligned.as_ref()),
            slices: &mut self.slices,
            windows: Default::default(),
            table: &mut self.table,
            emitter: Emitter::new(plan, grid, &mut self.ledger, ending != Ending::Unguarded),
            clocks: Clocks { first, ..self.clocks },
            began_at: self.clocks.shared(&plan.rules),
            notes_all_keys: is_tracked,
            uses_cohorts: !is_tracked && in_cohorts::suit(plan),
            late: Vec::new(),
        };
        let outcome = if ending == Ending::Discarded { Ok(()) } else { turn.ring_timers() }
            .and_then(|()| work(&mut turn))
            .and_then(|()| turn.emitter.settle(turn.table, !is_tracked));
        let Turn { emitter: Emitter { output, time, .. }, mut clocks, late, .. } = turn;
        clocks.emitted += output.iter().map(|batch| batch.num_rows() as u64).sum::<u64>();
        let head = record::Head {
            turns: self.turns + 1,
            next_position: self.next_position.saturating_add(rows),
            clocks,
        };
        let outcome = outcome
            .and_then(|()| if ending == Ending::Discarded { Ok(()) } else { self.log_turn(&head) });
        let plan = &*self.plan.0;
        if outcome.is_err() || ending == Ending::Discarded {
            self.table.roll_back(plan, &self.clocks);
            self.ledger.roll_back();
            return outcome.map(|()| (output, late));
        }
        self.table.commit();
        self.ledger.commit();
        (self.turns, self.next_position, self.clocks) = (head.turns, head.next_position, clocks);
        self.emit_time += time;
        self.tidy(rows == 0);
        Ok((output, late))
    }

    /// Gives back the memory of forgotten keys.
    fn tidy(&mut self, now: bool) {
        let plan = &*self.plan.0;
        // If the ids cannot be renumbered, the old ones stay in use and nothing is lost.
        drop(self.table.renumber(plan, &self.clocks, now));
        if self.table.keys.is_empty() && self.ledger.states.len() > 0 {
            self.ledger = Ledger::new(plan);
        }
    }
}

/// The grid that `align` makes of the first row's time.
fn aligned(plan: &Layers, first_time: Option<i64>) -> Result<Option<Grid>> {
    let grid = plan.geometry.grid().filter(|grid| grid.needs_origin());
    grid.zip(first_time).map(|(grid, time)| grid.aligned(time)).transpose()
}
