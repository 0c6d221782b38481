//! The row form, for windows that follow from a row's time alone.

use arrow_array::{Array, ArrayRef, UInt32Array};
use arrow_buffer::OffsetBuffer;
use arrow_select::take::take;
use transom::{Assigner, Assignment, Result};

use crate::bridge::{ColumnType, Memory, lists, structure};
use crate::call;
use crate::ffi::{Arguments, Context, Extension, LogicalType, ScalarFunction, Vector};
use crate::memory::{Budget, Pool};

/// A window's bounds and its row, in the kernel's arrays and again in DuckDB's vector.
const BYTES_PER_WINDOW: usize = 36;

pub fn register(extension: &Extension, pool: &Pool) -> Result<()> {
    extension.add_scalar("transom_window", Assign { overlaps: false, pool: pool.clone() })?;
    extension.add_scalar("transom_window_list", Assign { overlaps: true, pool: pool.clone() })
}

/// `transom_window(call, time)`: a struct of the row's bounds, or NULL. Where windows overlap,
/// `transom_window_list` gives a list of them.
struct Assign {
    overlaps: bool,
    pool: Pool,
}

struct Bound {
    assigner: Assigner,
    time: ColumnType,
    result: ColumnType,
    budget: Budget,
}

impl ScalarFunction for Assign {
    type Bound = Bound;

    fn return_type(&self, arguments: Arguments, context: Context) -> Result<LogicalType> {
        arguments.expect(2)?;
        let time = arguments.logical_type(1)?;
        let bounds =
            LogicalType::structure(context, &[("window_start", &time), ("window_end", &time)])?;
        if self.overlaps { bounds.list(context) } else { Ok(bounds) }
    }

    fn bind(&self, arguments: Arguments, context: Context) -> Result<Bound> {
        let result = ColumnType::new(self.return_type(arguments, context)?)?;
        let time = ColumnType::new(arguments.logical_type(1)?)?;
        let mut window = call::parse(&arguments.value(0)?.to_text()?)?.query.window.clone();
        call::default_zone(&mut window, &time.data_type(), || call::session_zone(context));
        let assigner = Assigner::new(&window, &time.data_type())?;
        Ok(Bound { assigner, time, result, budget: self.pool.budget(context)? })
    }

    fn run(&self, bound: &Bound, arguments: &[Vector], result: Vector) -> Result<()> {
        // SAFETY: the times are not kept.
        let times = unsafe { bound.time.read_as(arguments[1], Memory::Borrowed)? };
        let count = times.len();
        let most = count.saturating_mul(bound.assigner.max_windows_per_row());
        let _reservation = bound.budget.reserve(most.saturating_mul(BYTES_PER_WINDOW))?;
        let Assignment { rows, start, end } = bound.assigner.assign(&times)?;
        let bounds = structure(vec![start, end])?;
        let windows = match rows {
            rows if self.overlaps => lists(bounds, offsets(rows, count))?,
            Some(rows) => with_gaps(&bounds, &rows, count)?,
            None => bounds,
        };
        bound.result.write(&windows, result)
    }
}

/// Where each of `count` rows' windows begin. The kernel gives them in the order of the rows.
fn offsets(rows: Option<UInt32Array>, count: usize) -> OffsetBuffer<i64> {
    let Some(rows) = rows else { return OffsetBuffer::from_repeated_length(1, count) };
    let mut lengths = vec![0; count];
    for run in rows.values().chunk_by(u32::eq) {
        lengths[run[0] as usize] = run.len();
    }
    OffsetBuffer::from_lengths(lengths)
}

/// Each of `count` rows' only window, or NULL.
fn with_gaps(bounds: &ArrayRef, rows: &UInt32Array, count: usize) -> Result<ArrayRef> {
    let mut windows = vec![None; count];
    for (window, &row) in (0..).zip(rows.values()) {
        windows[row as usize] = Some(window);
    }
    Ok(take(bounds, &UInt32Array::from(windows), None)?)
}
