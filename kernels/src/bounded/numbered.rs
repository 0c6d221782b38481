//! Count windows: each key's rows are numbered in time order, and the numbers serve as times.
//!
//! Each thread takes a stretch of the input. It first counts its rows of each key, which tells the
//! later stretches where their numbers start.

use super::held::{Held, sorted};
use super::parallel;
use super::part::Part;
use crate::Result;
use crate::block::{Block, count_rows};
use crate::keys::Keys;
use crate::plan::Layers;

/// One key's rows in some stretch of the input.
#[derive(Clone, Copy)]
struct Tally {
    rows: i64,
    first: i64,
    last: i64,
    in_order: bool,
}

impl Tally {
    const NONE: Self = Self { rows: 0, first: i64::MAX, last: i64::MIN, in_order: true };

    #[inline(always)]
    fn add(&mut self, later: Self) {
        self.in_order &= later.in_order && self.last <= later.first;
        (self.rows, self.first, self.last) =
            (self.rows + later.rows, self.first.min(later.first), self.last.max(later.last));
    }
}

struct Stretch<'a> {
    blocks: &'a [Block],
    part: Part,
    /// By block, each row's key.
    ids: Vec<Vec<u32>>,
    tallies: Vec<Tally>,
}

/// The groups of the held rows, and the number of rows by key of the first part.
pub(super) fn fold(plan: &Layers, held: Held, threads: usize) -> Result<(Vec<Part>, Vec<i64>)> {
    let mut blocks = held.in_input_order(plan, threads)?;
    let threads = parallel::threads_for(&plan.tuning, count_rows(&blocks), threads);
    loop {
        if let Some(folded) = fold_in_order(plan, &blocks, threads)? {
            return Ok(folded);
        }
        blocks = sorted(plan, &blocks, |block, row| block.times[row], threads)?;
    }
}

/// As [`fold`], unless some key's rows are out of time order.
fn fold_in_order(
    plan: &Layers,
    blocks: &[Block],
    threads: usize,
) -> Result<Option<(Vec<Part>, Vec<i64>)>> {
    let shares = blocks.chunks(blocks.len().div_ceil(threads).max(1)).collect();
    let stretches = parallel::map(shares, threads, |blocks| tally(plan, blocks))?;
    let (mut keys, mut totals) = (Keys::new(&plan.key_codecs, plan.tuning.level), Vec::new());
    let mut numbered = Vec::new();
    for stretch in stretches {
        let ids = keys.adopt(&stretch.part.keys, 0..stretch.part.keys.len() as u32)?;
        totals.resize(keys.len(), Tally::NONE);
        let first_numbers: Vec<i64> = ids.iter().map(|&id| totals[id as usize].rows).collect();
        ids.iter().zip(&stretch.tallies).for_each(|(&id, &tally)| totals[id as usize].add(tally));
        numbered.push((stretch, first_numbers));
    }
    if !totals.iter().all(|total| total.in_order) {
        return Ok(None);
    }
    let mut parts =
        parallel::map(numbered, threads, |(stretch, numbers)| number(plan, stretch, numbers))?;
    // The first part lends its ids to all, so an empty one carries those of the totals.
    let mut numbering = Part::new(plan);
    numbering.keys = keys;
    parts.insert(0, numbering);
    Ok(Some((parts, totals.iter().map(|total| total.rows).collect())))
}

fn tally<'a>(plan: &Layers, blocks: &'a [Block]) -> Result<Stretch<'a>> {
    let mut stretch =
        Stretch { blocks, part: Part::new(plan), ids: Vec::new(), tallies: Vec::new() };
    for block in blocks {
        let mut ids = Vec::new();
        stretch.part.keys.intern(&block.keys, block.len(), &mut ids)?;
        stretch.tallies.resize(stretch.part.keys.len(), Tally::NONE);
        for (&id, &time) in ids.iter().zip(&block.times) {
            stretch.tallies[id as usize].add(Tally {
                rows: 1,
                first: time,
                last: time,
                in_order: true,
            });
        }
        stretch.ids.push(ids);
    }
    Ok(stretch)
}

fn number(plan: &Layers, mut stretch: Stretch<'_>, mut next_numbers: Vec<i64>) -> Result<Part> {
    for (block, mut ids) in stretch.blocks.iter().zip(stretch.ids) {
        let next = |&id: &u32| {
            next_numbers[id as usize] += 1;
            next_numbers[id as usize] - 1
        };
        let block = block.clone().at_times(ids.iter().map(next).collect(), plan.tuning.level);
        stretch.part.push_keyed(plan, &block, &mut ids, stretch.part.keys.len())?;
    }
    Ok(stretch.part)
}
