//! Settles, once the input has ended, which deferred rows can stay so.

use std::ops::{Range, RangeInclusive};

use super::era::{self, Eras};
use super::{Intake, by_key, chunk_rows, fold_ascending};
use crate::Result;
use crate::block::{Block, count_rows};
use crate::bounded::parallel;
use crate::bounded::part::Part;
use crate::grid::Grid;
use crate::plan::Layers;

type Times = RangeInclusive<i64>;

/// What becomes of the rows in a stretch of time.
#[derive(Clone)]
enum Fate {
    Folded,
    ByTime,
    /// They are one slice, which is divided among these shares.
    ByKey(Range<usize>),
}

/// Deferred blocks that will stay so.
struct Kept {
    by_time: Vec<Block>,
    shares: Vec<Vec<Block>>,
}

/// The threads' parts, and the eras of the slices in which none of those has a group.
pub(in crate::bounded) fn settle(
    plan: &Layers,
    intakes: Vec<Intake>,
    threads: usize,
) -> Result<(Vec<Part>, Eras)> {
    let rows: usize = intakes.iter().map(|intake| intake.copies.rows).sum();
    let bytes = intakes.iter().map(|intake| intake.copies.bytes).sum();
    let Some(grid) = plan.grid_of_windows().filter(|_| rows > 0) else {
        return Ok((intakes.into_iter().map(|intake| intake.part).collect(), Eras::default()));
    };
    let threads = parallel::threads_for(&plan.tuning, rows, threads);
    let own = parallel::map(intakes, threads, |Intake { part, copies, .. }| {
        Ok((part, copies.into_blocks(plan)?))
    })?;
    let blocks = || own.iter().flat_map(|(_, blocks)| blocks);
    let era_rows = era::usual_rows(plan, blocks().count());
    let (mut spans, shares) = crowded_slices(grid, blocks(), era_rows)?;
    for (least, greatest) in own.iter().filter_map(|(part, _)| part.times) {
        spans.insert(0, (era::whole_slices(grid, least, greatest)?, Fate::Folded));
    }
    let stretches = all_time_cut_at(spans);
    let own = parallel::map(own, threads, |(mut part, blocks)| {
        let kept = divide(plan, &mut part, blocks, &stretches, shares)?;
        Ok((part, kept))
    })?;
    let (mut parts, kept): (Vec<_>, Vec<_>) = own.into_iter().unzip();
    let Kept { by_time, mut shares } = joined(kept, shares);
    // A key with very many rows must not be left to the one thread that reads an era.
    let is_crowded = |share: &mut Vec<_>| count_rows(share) > era_rows + 2 * chunk_rows(plan);
    let crowded = shares.extract_if(.., is_crowded).flatten().collect();
    parts.extend(fold(plan, crowded, threads)?);
    let mut eras = Eras::new(grid, by_time, era_rows, bytes)?;
    eras.add_shares(shares);
    Ok((parts, eras))
}

/// Folds into `part` the rows whose fate that is.
fn divide(
    plan: &Layers,
    part: &mut Part,
    blocks: Vec<Block>,
    stretches: &[(Times, Fate)],
    shares: usize,
) -> Result<Kept> {
    let mut kept = Kept { by_time: Vec::new(), shares: vec![Vec::new(); shares] };
    for block in blocks {
        for (times, fate) in stretches {
            let Some(rows) = era::between(&block, times) else { continue };
            match fate {
                Fate::Folded => fold_ascending(plan, part, &rows)?,
                Fate::ByTime => kept.by_time.push(rows),
                Fate::ByKey(shares) => by_key::deal(plan, &rows, &mut kept.shares[shares.clone()])?,
            }
        }
    }
    Ok(kept)
}

fn joined(kept: Vec<Kept>, shares: usize) -> Kept {
    let mut all = Kept { by_time: Vec::new(), shares: vec![Vec::new(); shares] };
    for Kept { by_time, shares } in kept {
        all.by_time.extend(by_time);
        all.shares.iter_mut().zip(shares).for_each(|(share, more)| share.extend(more));
    }
    all
}

/// A new part for each thread's share of some ascending blocks.
fn fold(plan: &Layers, blocks: Vec<Block>, threads: usize) -> Result<Vec<Part>> {
    let shares = parallel::shares(blocks, threads).filter(|share| !share.is_empty());
    parallel::map(shares.collect(), threads, |blocks| {
        let mut part = Part::new(plan);
        blocks.iter().try_for_each(|block| fold_ascending(plan, &mut part, block))?;
        Ok(part)
    })
}

/// The slices that have the rows of several eras, and the number of their shares.
fn crowded_slices<'a>(
    grid: &Grid,
    blocks: impl Iterator<Item = &'a Block>,
    era_rows: usize,
) -> Result<(Vec<(Times, Fate)>, usize)> {
    /// Fewer would not pay for another copy of the rows.
    const LEAST_SHARES: usize = 4;
    let every = era_rows.div_ceil(4);
    let (times, mut crowded, mut shares) = (era::sample(blocks, every), Vec::new(), 0);
    let mut rest = &times[..];
    while let Some(&first) = rest.first() {
        let slice = era::whole_slices(grid, first, first)?;
        let samples = 1 + rest[1..].partition_point(|time| time <= slice.end());
        if let own @ LEAST_SHARES.. = samples * every / era_rows {
            crowded.push((slice, Fate::ByKey(shares..shares + own)));
            shares += own;
        }
        rest = &rest[samples..];
    }
    Ok((crowded, shares))
}

/// All time in stretches. Where `spans` overlap, the one that starts first counts, or else the one
/// that is listed first. None ends at `i64::MAX`.
fn all_time_cut_at(mut spans: Vec<(Times, Fate)>) -> Vec<(Times, Fate)> {
    spans.sort_by_key(|(times, _)| *times.start());
    let (mut stretches, mut next) = (Vec::new(), i64::MIN);
    for (times, fate) in spans {
        let (start, end) = times.into_inner();
        if start > next {
            stretches.push((next..=start - 1, Fate::ByTime));
        }
        if end >= next {
            stretches.push((start.max(next)..=end, fate));
            next = end + 1;
        }
    }
    stretches.push((next..=i64::MAX, Fate::ByTime));
    stretches
}
