//! Streams finished windows out, on all threads and a chunk at a time.
//!
//! A table function cannot take another operator's result, and unnesting one list is serial and
//! holds everything in memory. So the windows come out of a scalar function:
//!
//! ```text
//! SELECT transom_read(windows, lane) FROM transom_lanes(), (SELECT transom_windows(...) AS windows ...)
//! ```
//!
//! `transom_lanes` gives each thread a lane, and chunk after chunk of rows that hold only the lane's
//! id. `transom_read` turns each such row into the lane's next window, or NULL after the last, which
//! ends the lane. The windows reach it as a value, so it cannot run before they are finished.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use arrow_array::{ArrayRef, RecordBatch, new_null_array};
use transom::{Error, Result, Windows};

use crate::ffi::{
    Arguments, CHUNK_ROWS, Context, Extension, LogicalType, ScalarFunction, Source, Traits, Value,
    Vector,
};
use crate::handle::{Handle, find, lock};
use crate::kernel::Kernel;
use crate::memory::Reservation;

pub fn register(extension: &Extension) -> Result<()> {
    extension.add_source::<Lanes>("transom_lanes")?;
    extension.add_scalar("transom_read", Read)
}

/// Windows that wait to be read.
pub struct Finished {
    pub windows: Windows,
    pub kernel: Arc<Kernel>,
    pub _reservation: Reservation,
}

/// One reading of some windows.
#[derive(Default)]
struct Lanes(Arc<Progress>);

#[derive(Default)]
struct Progress {
    claimed: AtomicUsize,
    partitions: AtomicUsize,
}

struct Lane {
    progress: Arc<Progress>,
    turn: Turn,
    partition: Option<Box<dyn Iterator<Item = Result<RecordBatch>> + Send>>,
    /// What did not fit in the last chunk.
    rest: Option<ArrayRef>,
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
    const ESTIMATE: u64 = 1_000_000;
    type Local = Handle<Mutex<Lane>>;

    fn local(&self) -> Self::Local {
        let progress = self.0.clone();
        Handle::new(Mutex::new(Lane { progress, turn: Turn::Source, partition: None, rest: None }))
    }

    fn next(handle: &Self::Local, column: Vector, context: Context) -> Result<()> {
        let mut lane = lock(handle);
        match lane.turn {
            Turn::Source => {
                lane.turn = Turn::Reader;
                column.repeat(&Value::integer(context, handle.id())?, CHUNK_ROWS)
            }
            Turn::Reader => Err(unreadable()),
            Turn::Nobody => Ok(()),
        }
    }

    fn progress(&self) -> f64 {
        self.0.claimed.load(Relaxed) as f64 / self.0.partitions.load(Relaxed).max(1) as f64
    }
}

impl Lane {
    /// Exactly `rows` values: the next windows, then NULLs.
    fn take(&mut self, finished: &Finished, mut rows: usize) -> Result<Vec<ArrayRef>> {
        let mut pieces = Vec::new();
        self.turn = Turn::Source;
        while rows > 0 {
            let Some(windows) = self.next(finished)? else {
                self.turn = Turn::Nobody;
                pieces.push(new_null_array(&finished.kernel.output.data_type(), rows));
                break;
            };
            let taken = rows.min(windows.len());
            self.rest =
                (taken < windows.len()).then(|| windows.slice(taken, windows.len() - taken));
            pieces.push(windows.slice(0, taken));
            rows -= taken;
        }
        Ok(pieces)
    }

    fn next(&mut self, finished: &Finished) -> Result<Option<ArrayRef>> {
        if self.rest.is_some() {
            return Ok(self.rest.take());
        }
        let partitions = finished.windows.partitions();
        self.progress.partitions.store(partitions, Relaxed);
        loop {
            if let Some(batch) = self.partition.as_mut().and_then(Iterator::next) {
                return finished.kernel.present(&batch?).map(Some);
            }
            let index = self.progress.claimed.fetch_add(1, Relaxed);
            if index >= partitions {
                return Ok(None);
            }
            self.partition = Some(Box::new(finished.windows.read(index)));
        }
    }
}

/// `transom_read(windows, lane)`
struct Read;

impl ScalarFunction for Read {
    type Bound = ();
    const TRAITS: Traits = Traits::Volatile;

    fn return_type(&self, arguments: Arguments, _: Context) -> Result<LogicalType> {
        arguments.expect(2)?;
        arguments.logical_type(0)?.child(1)
    }

    fn bind(&self, _: Arguments, _: Context) -> Result<()> {
        Ok(())
    }

    fn run(&self, (): &(), arguments: &[Vector], result: Vector) -> Result<()> {
        let finished =
            find::<Finished>(arguments[0].child(0)?.integer()?).ok_or_else(unreadable)?;
        let lane = find::<Mutex<Lane>>(arguments[1].integer()?).ok_or_else(unreadable)?;
        let pieces = lock(&lane).take(&finished, result.rows()?)?;
        finished.kernel.output.write(&pieces, result)
    }
}

fn unreadable() -> Error {
    Error::Invalid(
        "cannot read a window function's result in this query plan. Its arguments must not use \
         columns of an enclosing query: put the column in `by` and join on it instead"
            .into(),
    )
}
