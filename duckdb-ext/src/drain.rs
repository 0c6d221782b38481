//! Streams finished windows out, on all threads and a batch at a time.
//!
//! A table function cannot take another operator's result, and unnesting one list of all windows is
//! serial and holds them all in memory. So they come out of a scalar function, in many short lists:
//!
//! ```text
//! SELECT unnest(transom_read(windows, lane))
//! FROM transom_lanes(), (SELECT transom_windows(...) AS windows ...)
//! ```
//!
//! `transom_lanes` gives each thread a lane, and repeats the lane's id, one row a chunk.
//! `transom_read` answers each such row with the lane's next batch, and ends the lane when there is
//! none. The windows reach it as a value, so it cannot run before they are finished. The two take
//! turns, and a plan that breaks the turns gets an error, never a part of the result.

use std::ops::ControlFlow;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock};

use arrow_array::RecordBatch;
use transom::{Combining, Error, Result, Windows};

use crate::bridge::{ColumnType, one_list};
use crate::ffi::{
    Arguments, Context, Extension, LogicalType, ScalarFunction, Source, Value, Vector,
};
use crate::handle::{Handle, find, lock};
use crate::kernel::Kernel;
use crate::memory::Reservation;

pub fn register(extension: &Extension) -> Result<()> {
    extension.add_source::<Lanes>("transom_lanes")?;
    extension.add_scalar("transom_read", Read)
}

/// Windows whose input has ended.
pub struct Finished {
    kernel: Arc<Kernel>,
    /// A list of the kernel's output.
    list: Arc<ColumnType>,
    /// The work that is left, and the memory of that or of the windows.
    rest: Mutex<(Option<Combining>, Reservation)>,
    windows: OnceLock<Windows>,
}

impl Finished {
    pub fn new(
        kernel: Arc<Kernel>,
        list: Arc<ColumnType>,
        rest: Combining,
        reservation: Reservation,
    ) -> Self {
        Self { kernel, list, rest: Mutex::new((Some(rest), reservation)), windows: OnceLock::new() }
    }

    /// Does a step of the work, and returns whether any is left. DuckDB notices an interrupt only
    /// between calls.
    fn step(&self) -> Result<bool> {
        let (rest, reservation) = &mut *lock(&self.rest);
        match rest.take().map(Combining::step).transpose()? {
            Some(ControlFlow::Continue(left)) => {
                reservation.resize(left.memory_size())?;
                *rest = Some(left);
            }
            Some(ControlFlow::Break(windows)) => {
                reservation.resize(windows.memory_size())?;
                self.windows.get_or_init(|| windows);
            }
            None => {}
        }
        Ok(rest.is_some())
    }
}

/// The type of the value by which `transom_read` finds [`Finished`] windows.
///
/// Its second field is always NULL. It tells the binder the columns, and being a list it keeps
/// DuckDB's join from gathering the lanes' one-row chunks into larger ones.
pub fn reference_type(
    list: &ColumnType,
    integer: &ColumnType,
    context: Context,
) -> Result<LogicalType> {
    LogicalType::structure(context, &[("id", integer.logical()), ("windows", list.logical())])
}

/// One reading of some windows.
#[derive(Default)]
struct Lanes(Arc<Progress>);

#[derive(Default)]
struct Progress {
    claimed: AtomicUsize,
    finished: OnceLock<Arc<Finished>>,
}

struct Lane {
    progress: Arc<Progress>,
    turn: Turn,
    partition: Option<Box<dyn Iterator<Item = Result<RecordBatch>> + Send>>,
}

/// Who acts next on a lane.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Turn {
    Source,
    Reader,
    Nobody,
}

impl Source for Lanes {
    const COLUMN: &str = "lane";
    /// Large, so that the lanes stream past the one row of the aggregate, and not the reverse.
    const ESTIMATE: u64 = 100_000;
    type Local = Handle<Mutex<Lane>>;

    fn local(&self) -> Self::Local {
        Handle::new(Mutex::new(Lane {
            progress: self.0.clone(),
            turn: Turn::Source,
            partition: None,
        }))
    }

    fn next(handle: &Self::Local, column: Vector, context: Context) -> Result<()> {
        let mut lane = lock(handle);
        match lane.turn {
            Turn::Source => {
                lane.turn = Turn::Reader;
                column.repeat(&Value::integer(context, handle.id())?, 1)
            }
            Turn::Reader => Err(unreadable()),
            Turn::Nobody => Ok(()),
        }
    }

    fn progress(&self) -> f64 {
        let windows = self.0.finished.get().and_then(|finished| finished.windows.get());
        let partitions = windows.map_or(0, Windows::partitions);
        self.0.claimed.load(Relaxed) as f64 / partitions.max(1) as f64
    }
}

impl Lane {
    fn next(&mut self, finished: &Arc<Finished>) -> Result<Option<RecordBatch>> {
        if self.turn != Turn::Reader {
            return Err(unreadable());
        }
        let finished = self.progress.finished.get_or_init(|| finished.clone());
        let is_busy = finished.windows.get().is_none() && finished.step()?;
        let Some(windows) = finished.windows.get() else {
            // With neither windows nor work, another lane has failed the query.
            self.turn = if is_busy { Turn::Source } else { Turn::Nobody };
            return Ok(None);
        };
        loop {
            if let Some(batch) = self.partition.as_mut().and_then(Iterator::next) {
                self.turn = Turn::Source;
                return batch.map(Some);
            }
            let index = self.progress.claimed.fetch_add(1, Relaxed);
            if index >= windows.partitions() {
                self.turn = Turn::Nobody;
                return Ok(None);
            }
            self.partition = Some(Box::new(windows.read(index)));
        }
    }
}

/// `transom_read(windows, lane)`. It is not declared volatile, because DuckDB would then run it
/// once for each row of an enclosing query.
struct Read;

impl ScalarFunction for Read {
    type Bound = ();

    fn return_type(&self, arguments: Arguments, _: Context) -> Result<LogicalType> {
        arguments.expect(2)?;
        arguments.logical_type(0)?.child(1)
    }

    fn bind(&self, _: Arguments, _: Context) -> Result<()> {
        Ok(())
    }

    fn run(&self, (): &(), arguments: &[Vector], result: Vector) -> Result<()> {
        let finished =
            find::<Finished>(arguments[0].field(0)?.integer()?).ok_or_else(unreadable)?;
        let lane = find::<Mutex<Lane>>(arguments[1].integer()?).ok_or_else(unreadable)?;
        if result.rows()? != 1 {
            return Err(unreadable());
        }
        let batch = lock(&lane).next(&finished)?;
        let windows = batch.map(|batch| finished.kernel.present(&batch)).transpose()?;
        finished.list.write(&one_list(windows.as_slice())?, result)
    }
}

fn unreadable() -> Error {
    Error::Invalid(
        "cannot read a window function's result in this query plan. Its arguments must not use \
         columns of an enclosing query: put the column in `by` and join on it instead"
            .into(),
    )
}
