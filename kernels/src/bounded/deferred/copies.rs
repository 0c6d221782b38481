//! Copies of rows, in long blocks that each ascend in time.

use std::ops::Range;

use arrow_array::builder::{
    ArrayBuilder, BooleanBuilder, FixedSizeBinaryBuilder, GenericByteBuilder,
    GenericByteViewBuilder, PrimitiveBuilder, make_builder,
};
use arrow_array::cast::AsArray;
use arrow_array::types::{BinaryViewType, StringViewType, Utf8Type};
use arrow_array::{Array, ArrayRef, downcast_primitive};
use arrow_schema::DataType;

use super::sort::in_time_order;
use crate::Result;
use crate::block::{Block, Extent, used_bytes};
use crate::error::invalid;
use crate::plan::Layers;
use crate::position::Positions;
use crate::value::{plain, plain_type};

#[derive(Default)]
pub(super) struct Copies {
    blocks: Vec<Block>,
    open: Option<Chunk>,
    pub(super) rows: usize,
    pub(super) bytes: usize,
}

/// A block that is being filled.
struct Chunk {
    capacity: usize,
    times: Vec<i64>,
    /// The positions, for as long as they are consecutive. After that they are listed.
    consecutive: Range<i64>,
    listed: Vec<i64>,
    /// The keys and then the values.
    columns: Vec<Box<dyn ArrayBuilder>>,
}

impl Copies {
    /// Whether the block's columns have types that can be copied. A key is shown as its first row has
    /// it, so it must not be a float, whose zeros are equal.
    pub(super) fn can_hold(block: &Block) -> bool {
        use DataType::{BinaryView, Boolean, FixedSizeBinary, Utf8, Utf8View};
        let mut types = columns(block).map(|column| plain_type(column.data_type()));
        !block.keys.iter().any(|key| plain_type(key.data_type()).is_floating())
            && types.all(|of| {
                of.is_primitive()
                    || matches!(of, Boolean | FixedSizeBinary(_) | Utf8 | Utf8View | BinaryView)
            })
    }

    /// Adds a block's rows, among others up to `chunk_rows`. Returns about how many bytes they take.
    pub(super) fn push(
        &mut self,
        plan: &Layers,
        block: &Block,
        chunk_rows: usize,
    ) -> Result<usize> {
        if self.open.as_ref().is_some_and(|chunk| !chunk.takes(plan, block)) {
            self.seal(plan)?;
        }
        let chunk = self.open.get_or_insert_with(|| Chunk::new(block, chunk_rows.max(block.len())));
        let bytes = chunk.push(plan, block)?;
        (self.rows, self.bytes) = (self.rows + block.len(), self.bytes + bytes);
        Ok(bytes)
    }

    /// All the rows.
    pub(super) fn blocks(&mut self, plan: &Layers) -> Result<&[Block]> {
        self.seal(plan)?;
        Ok(&self.blocks)
    }

    pub(super) fn into_blocks(mut self, plan: &Layers) -> Result<Vec<Block>> {
        self.seal(plan)?;
        Ok(self.blocks)
    }

    fn seal(&mut self, plan: &Layers) -> Result<()> {
        if let Some(chunk) = self.open.take() {
            self.blocks.push(in_time_order(plan, chunk.finish(plan))?);
        }
        Ok(())
    }
}

/// The rows of some blocks in one.
pub(super) fn joined(plan: &Layers, first: &Block, others: &[Block]) -> Result<Block> {
    let blocks = || [first].into_iter().chain(others);
    let mut chunk = Chunk::new(first, blocks().map(Block::len).sum());
    for block in blocks() {
        chunk.push(plan, block)?;
    }
    Ok(chunk.finish(plan))
}

fn columns(block: &Block) -> impl Iterator<Item = &ArrayRef> {
    block.keys.iter().chain(&block.values)
}

impl Chunk {
    fn new(block: &Block, capacity: usize) -> Self {
        let builder = |column: &ArrayRef| make_builder(plain_type(column.data_type()), capacity);
        Self {
            capacity,
            times: Vec::with_capacity(capacity),
            consecutive: block.positions.at(0)..block.positions.at(0),
            listed: Vec::new(),
            columns: columns(block).map(builder).collect(),
        }
    }

    fn goes_on_counting(&self, plan: &Layers, block: &Block) -> bool {
        !plan.uses_order
            || self.listed.is_empty()
                && matches!(&block.positions, Positions::Consecutive(all, _) if all.start == self.consecutive.end)
    }

    fn takes(&self, plan: &Layers, block: &Block) -> bool {
        // Listing the positions takes memory, and so does the room that a sealed chunk has left.
        let is_worth_listing = !self.listed.is_empty() || 4 * self.times.len() < 3 * self.capacity;
        self.times.len() + block.len() <= self.capacity
            && (is_worth_listing || self.goes_on_counting(plan, block))
    }

    /// Returns about how many bytes the rows take.
    fn push(&mut self, plan: &Layers, block: &Block) -> Result<usize> {
        let mut bytes = 0;
        for (builder, column) in self.columns.iter_mut().zip(columns(block)) {
            let column = plain(column)?;
            append(builder.as_mut(), &column)?;
            bytes += used_bytes(&column);
        }
        let words = self.times.len() + self.listed.len();
        if self.goes_on_counting(plan, block) {
            self.consecutive.end += block.len() as i64;
        } else {
            self.listed.reserve_exact(self.capacity - self.listed.len());
            self.listed.extend(std::mem::take(&mut self.consecutive));
            block.positions.append_to(0..block.len(), &mut self.listed);
        }
        self.times.extend_from_slice(&block.times);
        Ok(bytes + (self.times.len() + self.listed.len() - words) * size_of::<i64>())
    }

    fn finish(mut self, plan: &Layers) -> Block {
        let mut keys: Vec<_> = self.columns.iter_mut().map(|column| column.finish()).collect();
        let positions = match self.listed.is_empty() {
            true => Positions::consecutive(self.consecutive.start, 0..self.times.len()),
            false => Positions::Listed { ascend: self.listed.is_sorted(), all: self.listed.into() },
        };
        Block {
            extent: Extent::of(&self.times, plan.tuning.level),
            times: self.times.into(),
            positions,
            values: keys.split_off(plan.key_codecs.len()),
            keys,
        }
    }
}

/// Copies an array, sharing no memory with it.
fn append(builder: &mut dyn ArrayBuilder, array: &dyn Array) -> Result<()> {
    fn typed<B: ArrayBuilder>(builder: &mut dyn ArrayBuilder) -> Result<&mut B> {
        (builder.as_any_mut().downcast_mut()).ok_or_else(|| invalid!("a column changed its type"))
    }
    macro_rules! primitives {
        ($of:ty) => {
            typed::<PrimitiveBuilder<$of>>(builder)?.append_array(array.as_primitive())
        };
    }
    macro_rules! views {
        ($of:ty) => {
            typed::<GenericByteViewBuilder<$of>>(builder)?
                .append_array(&array.as_byte_view::<$of>().gc())
        };
    }
    downcast_primitive! {
        array.data_type() => (primitives),
        DataType::Boolean => typed::<BooleanBuilder>(builder)?.append_array(array.as_boolean()),
        DataType::Utf8 => typed::<GenericByteBuilder<Utf8Type>>(builder)?.append_array(array.as_string())?,
        DataType::Utf8View => views!(StringViewType),
        DataType::BinaryView => views!(BinaryViewType),
        _ => typed::<FixedSizeBinaryBuilder>(builder)?.append_array(array.as_fixed_size_binary())?,
    }
    Ok(())
}
