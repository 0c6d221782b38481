//! Aggregates punctual rows on all threads, a step at a time.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow_array::RecordBatch;

use super::rows_per_step;
use crate::bounded::backlog::Backlog;
use crate::bounded::by_end::ByEnd;
use crate::bounded::combine::Combined;
use crate::bounded::combining::Rest;
use crate::bounded::parallel;
use crate::bounded::part::Part;
use crate::bounded::reader::{Batches, read_partition};
use crate::{Plan, Result, Windows, output};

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
    backlog: Backlog,
}

struct Reading {
    unread: VecDeque<(usize, Batches)>,
    /// By partition, so that the order of windows does not depend on the threads' luck.
    output: Vec<Vec<RecordBatch>>,
    /// Of each partition's share of the states, and of the output.
    piece_size: usize,
    output_size: usize,
}

impl Punctual {
    pub(in crate::bounded) fn new(plan: Plan, backlog: Backlog, threads: usize) -> Self {
        let share = |backlog| Share { part: Part::new(&plan.0), backlog };
        let stage = Stage::Folding(backlog.shares(threads).map(share).collect());
        Self { plan, threads, stage }
    }

    pub(in crate::bounded) fn step(mut self) -> Result<Rest> {
        let (plan, threads) = (&self.plan, self.threads);
        self.stage = match self.stage {
            Stage::Folding(shares) if shares.iter().all(|it| it.backlog.blocks().is_empty()) => {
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
                .map(|share| share.backlog.memory_size() + share.part.memory_size())
                .sum(),
            Stage::Reading(reading) => {
                reading.piece_size * reading.unread.len() + reading.output_size
            }
        }
    }
}

impl Share {
    fn fold_some(mut self, plan: &Plan) -> Result<Self> {
        for block in self.backlog.take(rows_per_step(&plan.0)) {
            self.part.push(&plan.0, &block)?;
        }
        Ok(self)
    }
}

impl Reading {
    fn new(plan: &Plan, parts: Vec<Part>, threads: usize) -> Result<Self> {
        let (combined, holdings) = Combined::new(plan.clone(), parts, Vec::new(), threads)?;
        let combined = Arc::new(combined);
        let piece = |index| (index, read_partition(&combined, &holdings, index));
        Ok(Self {
            unread: (0..combined.partitions).map(piece).collect(),
            output: vec![Vec::new(); combined.partitions],
            piece_size: holdings.memory_size() / combined.partitions.max(1),
            output_size: 0,
        })
    }

    fn read_some(mut self, threads: usize) -> Result<Self> {
        let pieces = self.unread.drain(..self.unread.len().min(2 * threads)).collect();
        let read = |(index, mut rest): (usize, Batches)| {
            let batches: Vec<_> = rest.by_ref().take(BATCHES_PER_STEP).collect::<Result<_>>()?;
            Ok((index, (batches.len() == BATCHES_PER_STEP).then_some(rest), batches))
        };
        for (index, rest, batches) in parallel::map(pieces, threads, read)? {
            self.output_size += output::memory_size(&batches);
            self.output[index].extend(batches);
            if let Some(rest) = rest {
                self.unread.push_front((index, rest));
            }
        }
        Ok(self)
    }
}
