//! Puts a block's rows in another order.

use arrow_array::UInt32Array;
use arrow_select::take::take_arrays;

use crate::Result;
use crate::block::{Block, Extent};
use crate::bounded::counting_sort::Cells;
use crate::plan::Layers;
use crate::position::Positions;

/// Ties stay as they stand.
pub(super) fn in_time_order(plan: &Layers, block: Block) -> Result<Block> {
    let Block { times, extent, .. } = &block;
    if extent.ascending {
        return Ok(block);
    }
    let cells = Cells::new(extent.least, extent.greatest, block.len());
    let mut order = cells.order(times.iter().copied());
    let mut sorted: Vec<i64> = order.iter().map(|&row| times[row as usize]).collect();
    let mut end = 1;
    while end < sorted.len() {
        if sorted[end - 1] > sorted[end] {
            let own = cells.of(sorted[end]);
            let is_inside = |time: &&i64| cells.of(**time) == own;
            let start = end - sorted[..end].iter().rev().take_while(is_inside).count();
            end += sorted[end..].iter().take_while(is_inside).count();
            order[start..end].sort_by_key(|&row| times[row as usize]);
            sorted[start..end].sort_unstable();
        }
        end += 1;
    }
    let rows = gather(plan, &block, order, sorted)?;
    Ok(Block { extent: Extent { ascending: true, ..*extent }, ..rows })
}

/// These `rows` of a block, given their `times`.
pub(super) fn gather(
    plan: &Layers,
    block: &Block,
    rows: Vec<u32>,
    times: Vec<i64>,
) -> Result<Block> {
    let positions = match plan.uses_order {
        true => {
            let all: Vec<i64> = rows.iter().map(|&row| block.positions.at(row as usize)).collect();
            Positions::Listed { ascend: all.is_sorted(), all: all.into() }
        }
        false => block.positions.slice(0..rows.len()),
    };
    let rows = UInt32Array::from(rows);
    Ok(Block {
        times: times.into(),
        positions,
        keys: take_arrays(&block.keys, &rows, None)?,
        values: take_arrays(&block.values, &rows, None)?,
        extent: Extent { ascending: false, ..block.extent },
    })
}
