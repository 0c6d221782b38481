//! What is left to replay once the input has ended.

use super::{Head, refuse_late_rows};
use crate::block::count_rows;
use crate::bounded::backlog::Backlog;
use crate::bounded::by_end::ByEnd;
use crate::bounded::combining::Rest;
use crate::bounded::held::Held;
use crate::bounded::parallel;
use crate::bounded::punctual::{self, Punctual, Survey};
use crate::{Plan, Result, Stream, Windows};

const FULL_BLOCKS_PER_STEP: usize = 16;
/// Each shard reads all the rows and knows all the keys, so more would mostly add memory.
const MOST_SHARDS: usize = 8;

pub(in crate::bounded) struct Remainder {
    plan: Plan,
    backlog: Backlog,
    stage: Stage,
    threads: usize,
}

enum Stage {
    /// The input may still prove [`punctual`].
    Surveying(Survey),
    /// One stream, or the shards of one.
    Replaying(Vec<Head>),
}

impl Remainder {
    /// `head` has taken the rows before the `held` ones, if there were any.
    pub(super) fn new(plan: Plan, head: Option<Head>, held: Held, threads: usize) -> Result<Self> {
        let (layers, backlog) = (&*plan.0, Backlog::new(&plan.0, held)?);
        let rows = count_rows(backlog.blocks());
        let threads = parallel::threads_for(&layers.tuning, rows, threads);
        let stage = match (head, punctual::allowance(layers)) {
            (Some(head), _) => Stage::Replaying(vec![head]),
            // Fewer rows are replayed in no time.
            (None, Some(allowance)) if rows >= layers.tuning.partition_groups => {
                Stage::Surveying(Survey::new(layers, allowance, backlog.blocks().len(), threads))
            }
            (None, _) => Stage::Replaying(vec![Head::new(Stream::new(&plan)?)]),
        };
        Ok(Self { plan, backlog, stage, threads })
    }

    pub(in crate::bounded) fn step(mut self: Box<Self>) -> Result<Rest> {
        let Self { plan, backlog, stage, threads } = &mut *self;
        match stage {
            Stage::Surveying(survey) => match survey.step(&plan.0, backlog.blocks())? {
                Some(true) => {
                    return Ok(Rest::Punctual(Punctual::new(
                        self.plan,
                        self.backlog,
                        self.threads,
                    )));
                }
                Some(false) => *stage = Stage::Replaying(shards(plan, *threads)?),
                None => {}
            },
            Stage::Replaying(heads) => {
                let rows = FULL_BLOCKS_PER_STEP * plan.0.tuning.block_rows;
                let blocks: Vec<_> = backlog.take(rows).collect();
                parallel::map(heads.iter_mut().collect(), *threads, |head| {
                    blocks.iter().try_for_each(|block| head.push(plan, block.clone()))
                })?;
                if backlog.blocks().is_empty() {
                    return finish(plan, std::mem::take(heads), *threads).map(Rest::Nothing);
                }
            }
        }
        Ok(Rest::Replay(self))
    }

    pub(in crate::bounded) fn memory_size(&self) -> usize {
        self.backlog.memory_size()
            + match &self.stage {
                Stage::Surveying(survey) => survey.memory_size(),
                Stage::Replaying(heads) => heads.iter().map(Head::memory_size).sum(),
            }
    }
}

/// For a plan that allows a survey, in which the windows' ends alone put them in order.
fn shards(plan: &Plan, threads: usize) -> Result<Vec<Head>> {
    let count = if plan.0.key_codecs.is_empty() { 1 } else { threads.min(MOST_SHARDS) };
    (0..count).map(|index| Stream::shard(plan, index, count).map(Head::new)).collect()
}

fn finish(plan: &Plan, heads: Vec<Head>, threads: usize) -> Result<Windows> {
    refuse_late_rows(&plan.0, heads.iter().map(|head| head.stream.counters().late).sum())?;
    let outputs = parallel::map(heads, threads, |head| head.finish(plan))?;
    let (is_sharded, output) = (outputs.len() > 1, outputs.into_iter().flatten().collect());
    Ok(match is_sharded {
        true => Windows::by_end(ByEnd::new(&plan.0, output)?),
        false => Windows::ready(output),
    })
}
