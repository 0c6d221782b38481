//! Blocks that wait until the whole input is known, to be taken in order.

use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_select::interleave::interleave;

use super::parallel;
use crate::block::{Block, Extent, count_rows, for_each_block};
use crate::plan::Layers;
use crate::position::Positions;
use crate::value::plain;
use crate::{Position, Result};

#[derive(Default)]
pub(super) struct Held {
    blocks: Vec<Block>,
    memory_size: usize,
}

impl Held {
    pub(super) fn push(
        &mut self,
        plan: &Layers,
        batch: &RecordBatch,
        position: Position<'_>,
    ) -> Result<()> {
        for_each_block(plan, batch, position, |block| {
            self.memory_size += block.memory_size(self.blocks.last());
            self.blocks.push(block);
            Ok(())
        })
    }

    pub(super) fn append(&mut self, mut other: Self) {
        self.blocks.append(&mut other.blocks);
        self.memory_size += other.memory_size;
    }

    pub(super) fn memory_size(&self) -> usize {
        self.memory_size
    }

    /// The rows in input order. They are copied only if blocks interleave.
    pub(super) fn in_input_order(mut self, plan: &Layers, threads: usize) -> Result<Vec<Block>> {
        self.blocks.sort_by_key(|block| block.positions.at(0));
        let follows =
            |pair: &[Block]| pair[0].positions.at(pair[0].len() - 1) < pair[1].positions.at(0);
        if self.blocks.iter().all(|block| block.positions.ascend())
            && self.blocks.windows(2).all(follows)
        {
            return Ok(self.blocks);
        }
        sorted(plan, &self.blocks, |block, row| block.positions.at(row), threads)
    }
}

/// The rows of `blocks` in order of one column, ties as they stand.
pub(super) fn sorted(
    plan: &Layers,
    blocks: &[Block],
    by: impl Fn(&Block, usize) -> i64,
    threads: usize,
) -> Result<Vec<Block>> {
    let Some(first) = blocks.first() else { return Ok(Vec::new()) };
    let mut order = Vec::with_capacity(count_rows(blocks));
    for (index, block) in blocks.iter().enumerate() {
        order.extend((0..block.len()).map(|row| (by(block, row), index as u32, row as u32)));
    }
    order.sort_by_key(|row| row.0);
    let column = |pick: &dyn Fn(&Block) -> &ArrayRef| {
        blocks.iter().map(|block| plain(pick(block))).collect::<Result<Vec<_>>>()
    };
    let keys = (0..first.keys.len()).map(|index| column(&|block| &block.keys[index]));
    let values = (0..first.values.len()).map(|index| column(&|block| &block.values[index]));
    let columns: Vec<_> = keys.chain(values).collect::<Result<_>>()?;
    let gather = |rows: &[(i64, u32, u32)]| {
        let rows: Vec<_> =
            rows.iter().map(|&(_, block, row)| (block as usize, row as usize)).collect();
        let times: Vec<_> = rows.iter().map(|&(block, row)| blocks[block].times[row]).collect();
        let positions: Vec<_> =
            rows.iter().map(|&(block, row)| blocks[block].positions.at(row)).collect();
        let gathered = |arrays: &Vec<ArrayRef>| {
            interleave(&arrays.iter().map(AsRef::as_ref).collect::<Vec<&dyn Array>>(), &rows)
        };
        let mut keys: Vec<_> = columns.iter().map(gathered).collect::<Result<_, _>>()?;
        let values = keys.split_off(first.keys.len());
        let positions = Positions::Listed { ascend: positions.is_sorted(), all: positions.into() };
        Ok(Block {
            extent: Extent::of(&times, plan.tuning.level),
            times: times.into(),
            positions,
            keys,
            values,
        })
    };
    // Gathering a block looks at every source, so many sources call for larger blocks.
    let block_rows = plan.tuning.block_rows.max(8 * blocks.len());
    parallel::map(
        order.chunks(block_rows).collect(),
        parallel::threads_for(&plan.tuning, order.len(), threads),
        gather,
    )
}
