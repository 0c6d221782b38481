//! What is left to replay once the input has ended.

use super::{Head, refuse_late_rows};
use crate::block::Block;
use crate::bounded::by_end::ByEnd;
use crate::bounded::combining::Rest;
use crate::bounded::held::Held;
use crate::bounded::parallel;
use crate::bounded::punctual::{self, Punctual, Survey};
use crate::{Plan, Result, Stream, Windows};

const BLOCKS_PER_STEP: usize = 32;
/// Each shard reads all the rows and knows all the keys, so more would mostly add memory.
const MOST_SHARDS: usize = 8;

pub(in crate::bounded) struct Remainder {
    plan: Plan,
    /// One stream, or the shards of one.
    heads: Vec<Head>,
    /// In input order.
    blocks: std::vec::IntoIter<Block>,
    /// The average, since measuring a block of strings reads all its rows.
    block_size: usize,
    /// For as long as the input may prove [`punctual`].
    survey: Option<Survey>,
    threads: usize,
}

impl Remainder {
    /// `head` has taken the rows before the `held` ones, if there were any.
    pub(super) fn new(plan: Plan, head: Option<Head>, held: Held, threads: usize) -> Result<Self> {
        let (held_size, blocks) = (held.memory_size(), held.in_input_order(&plan.0, 1)?);
        // Few rows are replayed in no time.
        let shares = blocks.iter().map(Block::len).sum::<usize>() / plan.0.tuning.partition_groups;
        let threads = threads.min(shares).max(1);
        let survey = punctual::allowance(&plan.0)
            .filter(|_| head.is_none() && shares > 0)
            .map(|allowance| Survey::new(&plan.0, allowance, blocks.len(), threads));
        // Where there is a survey, the windows' ends alone put them in order.
        let shards = match survey.is_some() && !plan.0.key_codecs.is_empty() {
            true => threads.min(MOST_SHARDS),
            false => 1,
        };
        let shard = |index| Stream::shard(&plan, index, shards).map(Head::new);
        Ok(Self {
            heads: head.map_or_else(|| (0..shards).map(shard).collect(), |head| Ok(vec![head]))?,
            block_size: held_size / blocks.len().max(1),
            blocks: blocks.into_iter(),
            survey,
            threads,
            plan,
        })
    }

    pub(in crate::bounded) fn step(mut self: Box<Self>) -> Result<Rest> {
        let Some(survey) = &mut self.survey else { return self.replay_some() };
        match survey.step(&self.plan.0, self.blocks.as_slice())? {
            Some(true) => {
                let Self { plan, blocks, block_size, threads, .. } = *self;
                let work = Punctual::new(plan, blocks.collect(), block_size, threads);
                return Ok(Rest::Punctual(work));
            }
            Some(false) => self.survey = None,
            None => {}
        }
        Ok(Rest::Replay(self))
    }

    fn replay_some(mut self: Box<Self>) -> Result<Rest> {
        let blocks: Vec<_> = self.blocks.by_ref().take(BLOCKS_PER_STEP).collect();
        parallel::map(self.heads.iter_mut().collect(), self.threads, |head| {
            blocks.iter().try_for_each(|block| head.push(&self.plan, block.clone()))
        })?;
        if self.blocks.len() > 0 {
            return Ok(Rest::Replay(self));
        }
        let Self { plan, heads, threads, .. } = *self;
        refuse_late_rows(&plan.0, heads.iter().map(|head| head.stream.counters().late).sum())?;
        let outputs = parallel::map(heads, threads, |head| head.finish(&plan))?;
        let (is_sharded, output) = (outputs.len() > 1, outputs.into_iter().flatten().collect());
        Ok(Rest::Nothing(match is_sharded {
            true => Windows::by_end(ByEnd::new(&plan.0, output)?),
            false => Windows::ready(output),
        }))
    }

    pub(in crate::bounded) fn memory_size(&self) -> usize {
        self.blocks.len() * self.block_size
            + self.heads.iter().map(Head::memory_size).sum::<usize>()
            + self.survey.as_ref().map_or(0, Survey::memory_size)
    }
}
