//! Bounded input with a watermark, taken in input order exactly as a stream would take it.

use std::mem::take;
use std::sync::Arc;

use arrow_array::{Int64Array, RecordBatch};

use super::Windows;
use super::combining::Rest;
use super::held::Held;
use super::parallel;
use super::punctual::{self, Punctual, Survey};
use crate::block::{Block, for_each_block};
use crate::error::invalid;
use crate::plan::Layers;
use crate::{Emit, Error, OnLate, Plan, Position, Result, Stream};

const BLOCKS_PER_STEP: usize = 32;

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
    fn new(plan: &Plan) -> Result<Box<Self>> {
        Ok(Box::new(Self { stream: Stream::new(plan)?, output: Vec::new(), output_size: 0 }))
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
            none => none.insert(Head::new(plan)?),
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
        let (held_size, blocks) = (self.held.memory_size(), self.held.in_input_order(&plan.0, 1)?);
        let rows = blocks.iter().map(Block::len).sum();
        let threads = parallel::threads_for(rows, threads);
        // Few rows are replayed in no time.
        let survey = punctual::allowance(&plan.0)
            .filter(|_| self.head.is_none() && rows > plan.0.tuning.partition_groups)
            .map(|allowance| Survey::new(&plan.0, allowance, blocks.len(), threads));
        Ok(Rest::Replay(Box::new(Remainder {
            head: self.head.map_or_else(|| Head::new(&plan), Ok)?,
            block_size: held_size / blocks.len().max(1),
            blocks: blocks.into_iter(),
            survey,
            threads,
            plan,
        })))
    }
}

/// The stream, and the rest of the input in order.
pub(super) struct Remainder {
    plan: Plan,
    head: Box<Head>,
    blocks: std::vec::IntoIter<Block>,
    /// The average, since measuring a block of strings reads all its rows.
    block_size: usize,
    /// For as long as the input may prove [`punctual`].
    survey: Option<Survey>,
    threads: usize,
}

impl Remainder {
    pub(super) fn step(mut self: Box<Self>) -> Result<Rest> {
        if let Some(survey) = &mut self.survey {
            match survey.step(&self.plan.0, self.blocks.as_slice())? {
                Some(true) => {
                    let Self { plan, blocks, block_size, threads, .. } = *self;
                    return Ok(Rest::Punctual(Punctual::new(
                        plan,
                        blocks.collect(),
                        block_size,
                        threads,
                    )));
                }
                Some(false) => self.survey = None,
                None => {}
            }
            return Ok(Rest::Replay(self));
        }
        for block in self.blocks.by_ref().take(BLOCKS_PER_STEP) {
            self.head.push(&self.plan, block)?;
        }
        Ok(match self.blocks.len() {
            0 => Rest::Nothing(Windows::ready(self.finish()?)),
            _ => Rest::Replay(self),
        })
    }

    fn finish(self) -> Result<Vec<RecordBatch>> {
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
        let survey = self.survey.as_ref().map_or(0, Survey::memory_size);
        self.blocks.len() * self.block_size + self.head.memory_size() + survey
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
