//! Aggregates punctual rows on all threads, a step at a time.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow_array::RecordBatch;

use super::step_of;
use crate::block::Block;
use crate::bounded::by_end::ByEnd;
use crate::bounded::combine::Combined;
use crate::bounded::combining::Rest;
use crate::bounded::dealt::Holdings;
use crate::bounded::parallel;
use crate::bounded::part::Part;
use crate::bounded::reader::Reader;
use crate::{Plan, Result, Windows};

/// What a thread reads of a partition in one step.
const BATCHES_PER_STEP: usize = 16;

pub(in crate::bounded) struct Punctual {
    plan: Plan,
    threads: usize,
    stage: Stage,
}

enum Stage {
    Folding(Vec<Share>),
    Reading(Reading),
}

/// One thread's run of the input.
struct Share {
    part: Part,
    blocks: std::vec::IntoIter<Block>,
    block_size: usize,
}

struct Reading {
    combined: Arc<Combined>,
    unread: VecDeque<(usize, Piece)>,
    /// By partition, so that the order of windows does not depend on the threads' luck.
    output: Vec<Vec<RecordBatch>>,
    /// Of each partition's share of the states, and of the output.
    piece_size: usize,
    output_size: usize,
}

enum Piece {
    Waiting(Holdings),
    Open(Box<Reader>),
}

impl Punctual {
    /// `blocks` are in input order, and take `block_size` bytes on average.
    pub(in crate::bounded) fn new(
        plan: Plan,
        blocks: Vec<Block>,
        block_size: usize,
        threads: usize,
    ) -> Self {
        let share = |blocks: Vec<Block>| Share {
            part: Part::new(&plan.0),
            blocks: blocks.into_iter(),
            block_size,
        };
        let stage = Stage::Folding(parallel::shares(blocks, threads).map(share).collect());
        Self { plan, threads, stage }
    }

    pub(in crate::bounded) fn step(mut self) -> Result<Rest> {
        let (plan, threads) = (&self.plan, self.threads);
        self.stage = match self.stage {
            Stage::Folding(shares) if shares.iter().all(|share| share.blocks.len() == 0) => {
                let parts = shares.into_iter().map(|share| share.part).collect();
                Stage::Reading(Reading::new(plan, parts, threads)?)
            }
            Stage::Folding(shares) => {
                Stage::Folding(parallel::map(shares, threads, |share| share.fold_some(plan))?)
            }
            Stage::Reading(reading) if reading.unread.is_empty() => {
                let batches = reading.output.into_iter().flatten().collect();
                return Ok(Rest::Nothing(Windows::by_end(ByEnd::new(&plan.0, batches)?)));
            }
            Stage::Reading(reading) => Stage::Reading(reading.read_some(threads)?),
        };
        Ok(Rest::Punctual(self))
    }

    pub(in crate::bounded) fn memory_size(&self) -> usize {
        match &self.stage {
            Stage::Folding(shares) => shares
                .iter()
                .map(|share| share.blocks.len() * share.block_size + share.part.memory_size())
                .sum(),
            Stage::Reading(reading) => {
                reading.piece_size * reading.unread.len() + reading.output_size
            }
        }
    }
}

impl Share {
    fn fold_some(mut self, plan: &Plan) -> Result<Self> {
        let count = step_of(&plan.0, self.blocks.as_slice());
        for block in self.blocks.by_ref().take(count) {
            self.part.push(&plan.0, &block)?;
        }
        Ok(self)
    }
}

impl Reading {
    fn new(plan: &Plan, parts: Vec<Part>, threads: usize) -> Result<Self> {
        let (combined, holdings) = Combined::new(plan.clone(), parts, Vec::new(), threads)?;
        let piece = |index| (index, Piece::Waiting(holdings.of_partition(index)));
        Ok(Self {
            unread: (0..combined.partitions).map(piece).collect(),
            output: vec![Vec::new(); combined.partitions],
            piece_size: holdings.memory_size() / combined.partitions.max(1),
            output_size: 0,
            combined: Arc::new(combined),
        })
    }

    fn read_some(mut self, threads: usize) -> Result<Self> {
        let pieces = self.unread.drain(..self.unread.len().min(2 * threads)).collect();
        let read = |(index, piece)| {
            let mut reader = match piece {
                Piece::Waiting(held) => Box::new(Reader::new(self.combined.clone(), held, index)),
                Piece::Open(reader) => reader,
            };
            let batches = std::iter::from_fn(|| reader.next_batch().transpose());
            let batches: Vec<_> = batches.take(BATCHES_PER_STEP).collect::<Result<_>>()?;
            Ok((index, (batches.len() == BATCHES_PER_STEP).then_some(reader), batches))
        };
        for (index, reader, batches) in parallel::map(pieces, threads, read)? {
            self.output_size +=
                batches.iter().map(RecordBatch::get_array_memory_size).sum::<usize>();
            self.output[index].extend(batches);
            if let Some(reader) = reader {
                self.unread.push_front((index, Piece::Open(reader)));
            }
        }
        Ok(self)
    }
}
