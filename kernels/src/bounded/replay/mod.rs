//! Bounded input with a watermark, taken in input order exactly as a stream would take it.

mod remainder;

use std::mem::take;
use std::sync::Arc;

use arrow_array::{Int64Array, RecordBatch};

use super::combining::Rest;
use super::held::Held;
use super::punctual;
use crate::block::{Block, for_each_block};
use crate::error::invalid;
use crate::plan::Layers;
use crate::{Emit, Error, OnLate, Plan, Position, Result, Stream, output};
pub(super) use remainder::Remainder;

#[derive(Default)]
pub(super) struct Replay {
    /// The rows that have come in order from the first.
    next_position: i64,
    /// The first of those, for as long as the input may prove [`punctual`].
    leading: Held,
    pub(super) most_leading_bytes: usize,
    /// Then a stream takes them and all that follow.
    head: Option<Box<Head>>,
    held: Held,
}

struct Head {
    stream: Stream,
    output: Vec<RecordBatch>,
    output_size: usize,
}

impl Head {
    fn new(stream: Stream) -> Self {
        Self { stream, output: Vec::new(), output_size: 0 }
    }

    fn push(&mut self, plan: &Plan, block: Block) -> Result<()> {
        let (windows, late) = self.stream.replay(block)?;
        self.emit(windows);
        if plan.0.rules.emit == Emit::Late && !late.is_empty() {
            self.emit(vec![RecordBatch::try_new(
                plan.schema(),
                vec![Arc::new(Int64Array::from(late))],
            )?]);
        }
        Ok(())
    }

    fn finish(mut self, plan: &Plan) -> Result<Vec<RecordBatch>> {
        // The whole input is one batch, so that how it was cut changes nothing.
        self.output.extend(self.stream.push_all(&[])?.windows);
        if plan.0.query.event_time.flush {
            self.output.extend(self.stream.flush()?);
        }
        Ok(self.output)
    }

    fn memory_size(&self) -> usize {
        self.stream.counters().state_bytes + self.output_size
    }

    fn emit(&mut self, batches: Vec<RecordBatch>) {
        self.output_size += output::memory_size(&batches);
        self.output.extend(batches);
    }
}

impl Replay {
    fn is_next(&self, position: Position<'_>) -> bool {
        let position =
            if let Position::Each(all) = position { Position::of(all) } else { position };
        matches!(position, Position::From(first) if first == self.next_position)
    }

    /// Whether rows at this position go straight into the stream.
    pub(super) fn streams(&self, plan: &Layers, position: Position<'_>) -> bool {
        let may_wait = || {
            self.head.is_none()
                && self.leading.memory_size() < self.most_leading_bytes
                && punctual::allowance(plan).is_some()
        };
        self.is_next(position) && !may_wait()
    }

    pub(super) fn push(
        &mut self,
        plan: &Plan,
        batch: &RecordBatch,
        position: Position<'_>,
    ) -> Result<()> {
        let rows = batch.num_rows() as i64;
        if !self.is_next(position) || rows == 0 {
            return self.held.push(&plan.0, batch, position);
        }
        let streams = self.streams(&plan.0, position);
        self.next_position += rows;
        if !streams {
            return self.leading.push(&plan.0, batch, position);
        }
        let head = match &mut self.head {
            Some(head) => head,
            none => none.insert(Box::new(Head::new(Stream::new(plan)?))),
        };
        for block in take(&mut self.leading).in_input_order(&plan.0, 1)? {
            head.push(plan, block)?;
        }
        for_each_block(&plan.0, batch, position, |block| head.push(plan, block))
    }

    pub(super) fn append(&mut self, other: Self) -> Result<()> {
        if self.next_position > 0 && other.next_position > 0 {
            return Err(invalid!(
                "two aggregators both got the first row; give each batch its place in the input with push_at"
            ));
        }
        self.next_position += other.next_position;
        self.head = self.head.take().or(other.head);
        self.held.append(other.leading);
        self.held.append(other.held);
        Ok(())
    }

    pub(super) fn memory_size(&self) -> usize {
        let head = self.head.as_ref().map_or(0, |head| head.memory_size());
        self.leading.memory_size() + head + self.held.memory_size()
    }

    /// Ends the input.
    pub(super) fn end(mut self, plan: Plan, threads: usize) -> Result<Rest> {
        self.held.append(self.leading);
        let remainder = Remainder::new(plan, self.head.map(|head| *head), self.held, threads)?;
        Ok(Rest::Replay(Box::new(remainder)))
    }
}

/// A bounded query has nowhere to put late rows, unless it was told.
pub(super) fn refuse_late_rows(plan: &Layers, late: u64) -> Result<()> {
    let options = &plan.query.event_time;
    match late > 0 && options.on_late == OnLate::Error && options.emit != Emit::Late {
        true => Err(Error::Late(late)),
        false => Ok(()),
    }
}
