//! Held blocks in input order, to be worked off a step at a time.

use super::held::Held;
use super::parallel;
use crate::Result;
use crate::block::Block;
use crate::plan::Layers;

pub(super) struct Backlog {
    blocks: std::vec::IntoIter<Block>,
    /// The average, since measuring a block of strings reads all its rows.
    block_size: usize,
}

impl Backlog {
    pub(super) fn new(plan: &Layers, held: Held) -> Result<Self> {
        let (size, blocks) = (held.memory_size(), held.in_input_order(plan, 1)?);
        Ok(Self { block_size: size / blocks.len().max(1), blocks: blocks.into_iter() })
    }

    pub(super) fn blocks(&self) -> &[Block] {
        self.blocks.as_slice()
    }

    /// Removes the [`leading`] blocks.
    pub(super) fn take(&mut self, rows: usize) -> impl Iterator<Item = Block> {
        let count = leading(self.blocks(), rows).len();
        self.blocks.by_ref().take(count)
    }

    /// Cuts it into `count` runs of about equal length.
    pub(super) fn shares(self, count: usize) -> impl Iterator<Item = Self> {
        let block_size = self.block_size;
        parallel::shares(self.blocks.collect(), count)
            .map(move |blocks| Self { blocks: blocks.into_iter(), block_size })
    }

    pub(super) fn memory_size(&self) -> usize {
        self.blocks.len() * self.block_size
    }
}

/// The first of the `blocks`, until they make up so many `rows`.
pub(super) fn leading(blocks: &[Block], rows: usize) -> &[Block] {
    let mut before = 0;
    let is_needed = |block: &&Block| {
        before += block.len();
        before - block.len() < rows
    };
    &blocks[..blocks.iter().take_while(is_needed).count()]
}
