//! The aggregate that takes a call's whole input.

use std::sync::{Arc, Mutex};

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use transom::{Aggregator, Error, Position, Result};

use crate::bridge::{ColumnType, Memory};
use crate::call;
use crate::drain::{self, Finished};
use crate::ffi::{AggregateFunction, Arguments, Context, Extension, LogicalType, Vector};
use crate::handle::{Handle, lock};
use crate::kernel::{self, Kernel, Reader};
use crate::memory::{Budget, Pool, Reservation};

/// Outlasts the first row groups, which one thread may read before the others start.
const LEADING_BYTES: usize = 1 << 25;

pub fn register(extension: &Extension, pool: &Pool) -> Result<()> {
    extension.add_aggregate("transom_windows", Windows(pool.clone()))
}

/// `transom_windows(call, position, columns...)`: a reference to the windows, for [`crate::drain`].
struct Windows(Pool);

struct Bound {
    kernel: Arc<Kernel>,
    /// A list of the kernel's output.
    list: Arc<ColumnType>,
    /// The positions' type, unless the call needs none and passes NULL.
    positions: Option<ColumnType>,
    budget: Budget,
    threads: usize,
    shelter: Shelter,
}

#[derive(Default)]
struct State {
    parts: Vec<Part>,
    finished: Option<Handle<Finished>>,
    shelter: Shelter,
}

/// Keeps windows for as long as the plan. A recursive CTE drops an aggregate's state after its first
/// round, and goes on using the result.
type Shelter = Arc<Mutex<Option<Handle<Finished>>>>;

impl Drop for State {
    fn drop(&mut self) {
        if let Some(finished) = self.finished.take_if(|finished| finished.is_in_use()) {
            *lock(&self.shelter) = Some(finished);
        }
    }
}

/// One thread's share.
struct Part {
    aggregator: Aggregator,
    reader: Reader,
    reservation: Reservation,
}

impl AggregateFunction for Windows {
    type Bound = Bound;
    type State = State;

    fn bind(&self, arguments: Arguments, context: Context) -> Result<(Bound, LogicalType)> {
        let call = call::parse(&arguments.value(0)?.to_text()?)?;
        let shown = kernel::result_columns(&call).unwrap_or_else(|| kernel::own_columns(&call));
        let kernel = Kernel::new(&call, shown, &arguments.types(2)?, context, || {
            call::session_zone(context)
        })?;
        let integer = ColumnType::integer(context)?;
        let list = Arc::new(kernel.output.list(context)?);
        let returned = drain::reference_type(&list, &integer, context)?;
        let threads = context.setting("threads")?;
        let bound = Bound {
            kernel: Arc::new(kernel),
            list,
            positions: arguments.logical_type(1)?.equals(integer.logical())?.then_some(integer),
            budget: self.0.budget(context)?,
            shelter: Shelter::default(),
            threads: threads
                .parse()
                .map_err(|_| Error::Invalid(format!("cannot use {threads} threads")))?,
        };
        Ok((bound, returned))
    }

    fn update(bound: &Bound, state: &mut State, arguments: &[Vector]) -> Result<()> {
        let kernel = &bound.kernel;
        if state.parts.is_empty() {
            state.parts.push(Part {
                aggregator: Aggregator::new(&kernel.plan)
                    .holding_up_to(LEADING_BYTES.min(bound.budget.limit() / 64)),
                reader: kernel.reader(),
                reservation: bound.budget.reserve(0)?,
            });
        }
        let Part { aggregator, reader, reservation } = &mut state.parts[0];
        let listed;
        let position = match (&bound.positions, arguments[1]) {
            (None, _) => Position::From(0),
            (Some(_), positions) if let Some(first) = positions.counts_from()? => {
                Position::From(first)
            }
            (Some(of), positions) => {
                // SAFETY: the aggregator gets a slice, so it cannot keep them.
                listed = unsafe { of.read_as(positions, Memory::Borrowed)? };
                Position::of(listed.as_primitive::<Int64Type>().values())
            }
        };
        let memory = if aggregator.would_keep(position) { Memory::Owned } else { Memory::Borrowed };
        // SAFETY: nothing reads a borrowed batch after `push_at` returns.
        let batch = unsafe { kernel.read(reader, &arguments[2..], memory)? };
        aggregator.push_at(&batch, position)?;
        reservation.resize(aggregator.memory_size())
    }

    fn combine(state: &mut State, mut other: State) {
        state.parts.append(&mut other.parts);
    }

    fn finalize(bound: &Bound, state: &mut State, result: Vector) -> Result<()> {
        state.shelter = bound.shelter.clone();
        let finished = match &mut state.finished {
            Some(finished) => finished,
            unfinished => {
                unfinished.insert(Handle::new(finish(bound, std::mem::take(&mut state.parts))?))
            }
        };
        finished.write_reference(result)
    }
}

fn finish(bound: &Bound, parts: Vec<Part>) -> Result<Finished> {
    let (mut aggregators, reservations): (Vec<_>, Vec<_>) =
        parts.into_iter().map(|part| (part.aggregator, part.reservation)).unzip();
    if aggregators.is_empty() {
        aggregators.push(Aggregator::new(&bound.kernel.plan));
    }
    let rest = Aggregator::start_combining(aggregators, bound.threads)?;
    drop(reservations);
    let reservation = bound.budget.reserve(rest.memory_size())?;
    Ok(Finished::new(bound.kernel.clone(), bound.list.clone(), rest, reservation))
}
