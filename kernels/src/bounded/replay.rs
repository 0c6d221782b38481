//! Bounded input with a watermark, taken in input order exactly as a stream would take it.

use std::sync::Arc;

use arrow_array::{Int64Array, RecordBatch};

use super::held::Held;
use crate::block::{Block, for_each_block};
use crate::error::invalid;
use crate::plan::Layers;
use crate::{Emit, Error, OnLate, Plan, Position, Result, Stream};

const BLOCKS_PER_STEP: usize = 32;

#[derive(Default)]
pub(super) struct Replay {
    /// Started by the thread that gets the first row, and fed for as long as its batches follow
    /// each other. Input that comes in order is therefore never held.
    head: Option<Box<Head>>,
    held: Held,
}

struct Head {
    stream: Stream,
    next_position: i64,
    output: Vec<RecordBatch>,
    output_size: usize,
}

impl Head {
    fn new(plan: &Plan) -> Result<Box<Self>> {
        Ok(Box::new(Self {
            stream: Stream::new(plan)?,
            next_position: 0,
            output: Vec::new(),
            output_size: 0,
        }))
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

    fn memory_size(&self) -> usize {
        self.stream.counters().state_bytes + self.output_size
    }

    fn emit(&mut self, batches: Vec<RecordBatch>) {
        self.output_size += batches.iter().map(RecordBatch::get_array_memory_size).sum::<usize>();
        self.output.extend(batches);
    }
}

impl Replay {
    /// Whether rows at this position go straight into the stream.
    pub(super) fn is_next(&self, position: Position<'_>) -> bool {
        let next = self.head.as_ref().map_or(0, |head| head.next_position);
        let position =
            if let Position::Each(all) = position { Position::of(all) } else { position };
        matches!(position, Position::From(first) if first == next)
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
        let head = match &mut self.head {
            Some(head) => head,
            none => none.insert(Head::new(plan)?),
        };
        head.next_position += rows;
        for_each_block(&plan.0, batch, position, |block| head.push(plan, block))
    }

    pub(super) fn append(&mut self, other: Self) -> Result<()> {
        if self.head.is_some() && other.head.is_some() {
            return Err(invalid!(
                "two aggregators both got the first row; give each batch its place in the input with push_at"
            ));
        }
        self.head = self.head.take().or(other.head);
        self.held.append(other.held);
        Ok(())
    }

    pub(super) fn memory_size(&self) -> usize {
        self.held.memory_size() + self.head.as_ref().map_or(0, |head| head.memory_size())
    }

    /// Ends the input.
    pub(super) fn end(self, plan: Plan) -> Result<Remainder> {
        Ok(Remainder {
            head: self.head.map_or_else(|| Head::new(&plan), Ok)?,
            held_size: self.held.memory_size(),
            blocks: self.held.in_input_order(&plan.0, 1)?.into_iter(),
            plan,
        })
    }
}

/// The stream, and the rest of the input in order.
pub(super) struct Remainder {
    plan: Plan,
    head: Box<Head>,
    blocks: std::vec::IntoIter<Block>,
    held_size: usize,
}

impl Remainder {
    /// Returns whether any input is left.
    pub(super) fn replay_some(&mut self) -> Result<bool> {
        for block in self.blocks.by_ref().take(BLOCKS_PER_STEP) {
            self.held_size = self.held_size.saturating_sub(block.memory_size());
            self.head.push(&self.plan, block)?;
        }
        Ok(self.blocks.len() > 0)
    }

    pub(super) fn finish(self) -> Result<Vec<RecordBatch>> {
        let Head { mut stream, mut output, .. } = *self.head;
        refuse_late_rows(&self.plan.0, stream.counters().late)?;
        // The whole input is one batch, so that how it was cut changes nothing.
        output.extend(stream.push_all(&[])?.windows);
        if self.plan.0.query.event_time.flush {
            output.extend(stream.flush()?);
        }
        Ok(output)
    }

    pub(super) fn memory_size(&self) -> usize {
        self.held_size + self.head.memory_size()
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
