//! What one partition does before the shuffle, and after it.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use datafusion::arrow::array::{AsArray, LargeBinaryArray, RecordBatch, UInt32Array};
use datafusion::arrow::datatypes::{DataType, Field, Int64Type, Schema, SchemaRef};
use datafusion::error::Result;
use datafusion::execution::SendableRecordBatchStream;
use futures::{StreamExt, TryStreamExt, stream};
use transom::{Aggregator, Position};

use crate::error::KernelResult;
use crate::exec::batch::{Aggregated, Batches, Part};
use crate::exec::job::Job;
use crate::exec::spill::Spill;

/// The columns of shuffled state.
pub(super) const PIECE: usize = 0;
const STATE: usize = 1;

/// A partition hands its state over at this size, so that the next stage can take it within a
/// small memory limit. Input in time order loses nothing by that.
const MOST_STATE_BYTES: usize = 32 << 20;

pub(super) fn state_schema() -> SchemaRef {
    let fields = [
        Field::new("piece", DataType::UInt32, false),
        Field::new("state", DataType::LargeBinary, false),
    ];
    Arc::new(Schema::new(fields.to_vec()))
}

/// Where the positions of rows come from.
pub(super) enum Numbering {
    LastColumn,
    /// The input has no defined order, or it does not matter, so any distinct positions will do.
    Next(i64),
}

impl Numbering {
    pub fn new(is_numbered: bool) -> Self {
        // A task does not know which of the partitions it has, so it starts anywhere below 2^62.
        if is_numbered {
            Self::LastColumn
        } else {
            Self::Next((RandomState::new().hash_one(()) >> 2) as i64)
        }
    }

    pub fn push(&mut self, aggregator: &mut Aggregator, rows: &RecordBatch) -> transom::Result<()> {
        let position = match self {
            Self::LastColumn => Position::Each(
                rows.column(rows.num_columns() - 1).as_primitive::<Int64Type>().values(),
            ),
            Self::Next(next) => {
                Position::From(std::mem::replace(next, *next + rows.num_rows() as i64))
            }
        };
        aggregator.push_at(rows, position)
    }
}

/// The state of `input`, in batches that each have a row for every piece.
pub(super) fn states(
    job: Job,
    input: SendableRecordBatchStream,
    numbering: Numbering,
    pieces: u32,
) -> Batches {
    let fill = move |rest: Option<(Job, SendableRecordBatchStream, Numbering)>| async move {
        let Some((job, mut input, mut numbering)) = rest else { return Ok(None) };
        let (mut aggregator, memory) = (Aggregator::new(&job.kernel.plan), job.memory(true));
        let mut is_full = false;
        while !is_full && let Some(rows) = input.try_next().await? {
            let _timer = job.compute.timer();
            numbering.push(&mut aggregator, &rows).or_exec_error()?;
            let size = aggregator.memory_size();
            is_full = size > MOST_STATE_BYTES || memory.try_resize(size).is_err();
        }
        // An empty piece still has the range of all times, which `align` and `fill` depend on.
        let timer = job.compute.timer();
        let states = LargeBinaryArray::from_iter_values(
            aggregator.split_off(pieces as usize).or_exec_error()?,
        );
        timer.done();
        let numbers = UInt32Array::from_iter_values(0..pieces);
        let batch =
            RecordBatch::try_new(state_schema(), vec![Arc::new(numbers), Arc::new(states)])?;
        Ok(Some((batch, is_full.then_some((job, input, numbering)))))
    };
    stream::try_unfold(Some((job, input, numbering)), fill).boxed()
}

pub(super) fn absorb(aggregator: &mut Aggregator, states: &RecordBatch) -> transom::Result<()> {
    states
        .column(STATE)
        .as_binary::<i64>()
        .iter()
        .flatten()
        .try_for_each(|state| aggregator.absorb(state))
}

/// The windows of all that `add` takes from `input`.
pub(super) async fn windows(
    job: Job,
    mut input: SendableRecordBatchStream,
    mut add: impl FnMut(&mut Aggregator, &RecordBatch) -> transom::Result<()>,
) -> Result<Batches> {
    let spill = Spill::new(&job, 0);
    let mut part = Part::new(&job, job.partitions(), spill.as_deref());
    while let Some(batch) = input.try_next().await? {
        let _timer = job.compute.timer();
        // The shuffle joins many states into a batch, and memory is checked after each of them.
        let step = if spill.is_some() { 1 } else { batch.num_rows().max(1) };
        for slice in crate::exec::pieces(batch, step) {
            add(&mut part.aggregator, &slice).or_exec_error()?;
            part.settle(spill.as_deref())?;
        }
    }
    Ok(Aggregated::of(vec![part], spill, &job, 1).await?.read(job, 1))
}
