//! Settles, once the input has ended, which deferred rows can stay so.

use std::ops::RangeInclusive;

use super::era::{self, Eras};
use super::{Intake, chunk_rows, fold_ascending};
use crate::Result;
use crate::block::Block;
use crate::bounded::parallel;
use crate::bounded::part::Part;
use crate::grid::Grid;
use crate::plan::Layers;

type Times = RangeInclusive<i64>;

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
    let shares = parallel::map(intakes, threads, |Intake { part, copies, .. }| {
        Ok((part, copies.into_blocks(plan)?))
    })?;
    let mut folded = crowded_slices(plan, grid, shares.iter().flat_map(|share| &share.1))?;
    for (least, greatest) in shares.iter().filter_map(|(part, _)| part.times) {
        folded.push(era::whole_slices(grid, least, greatest)?);
    }
    let stretches = all_time_cut_at(folded);
    let divide = |(mut part, blocks): (Part, Vec<Block>)| {
        let mut deferred = Vec::new();
        for block in blocks {
            for (times, is_folded) in &stretches {
                match era::between(&block, times) {
                    Some(rows) if *is_folded => fold_ascending(plan, &mut part, &rows)?,
                    rows => deferred.extend(rows),
                }
            }
        }
        Ok((part, deferred))
    };
    let (parts, blocks): (_, Vec<_>) = parallel::map(shares, threads, divide)?.into_iter().unzip();
    Ok((parts, Eras::new(plan, grid, blocks.into_iter().flatten().collect(), bytes)?))
}

/// Slices with too many rows to leave to the one thread that reads an era.
fn crowded_slices<'a>(
    plan: &Layers,
    grid: &Grid,
    blocks: impl Iterator<Item = &'a Block>,
) -> Result<Vec<Times>> {
    const SAMPLES: usize = 16;
    let mut crowded = Vec::new();
    let times = era::sample(blocks, (2 * chunk_rows(plan)).div_ceil(SAMPLES));
    for &[first, .., last] in times.array_windows::<SAMPLES>() {
        let slice = era::whole_slices(grid, first, first)?;
        crowded.extend(slice.contains(&last).then_some(slice));
    }
    Ok(crowded)
}

/// All time in stretches, each with whether it lies in the `spans`. None of those ends at `i64::MAX`.
fn all_time_cut_at(mut spans: Vec<Times>) -> Vec<(Times, bool)> {
    spans.sort_by_key(|span| *span.start());
    let (mut stretches, mut next) = (Vec::new(), i64::MIN);
    for (start, end) in spans.into_iter().map(Times::into_inner) {
        if start > next {
            stretches.push((next..=start - 1, false));
        }
        if end >= next {
            stretches.push((start.max(next)..=end, true));
            next = end + 1;
        }
    }
    stretches.push((next..=i64::MAX, false));
    stretches
}
