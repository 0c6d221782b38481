//! Chooses partitions that share no window, and deals a segment's groups into them.

use super::counting_sort::counting_sort;
use super::dealt::Dealt;
use super::segment::{Labels, Segment};
use crate::grid::Grid;
use crate::plan::Layers;

/// Where a group sorts. Partitions are ranges of these.
#[inline(always)]
fn rank(by_time: bool, key: u32, from: i64) -> i128 {
    if by_time { i128::from(from) << 32 | i128::from(key) } else { key.into() }
}

/// The least rank of each partition but the first, from a sample.
pub(super) fn splitters(
    plan: &Layers,
    by_time: bool,
    parts: &[&Labels],
    groups: usize,
    grid: Option<&Grid>,
    threads: usize,
) -> Vec<i128> {
    const SAMPLES_PER_PARTITION: usize = 16;
    // States that grow with their rows are much work even when they are few, and so are groups
    // that each make many windows or must each be sorted into place.
    let is_heavy = plan.metrics.tasks.iter().any(|task| task.prototype.grows())
        || by_time && parts.iter().any(|part| part.is_irregular)
        || grid.is_some_and(|grid| grid.overlaps())
        || plan.gaps.is_some();
    let partition_groups = if is_heavy {
        plan.tuning.partition_groups.div_ceil(8)
    } else {
        plan.tuning.partition_groups
    };
    if groups <= partition_groups {
        return Vec::new();
    }
    let every = partition_groups.div_ceil(SAMPLES_PER_PARTITION);
    let sample = |part: &&Labels| {
        // A fixed stride could fall in step with the keys.
        let scattered = |index: usize| index + index.wrapping_mul(0x9E37_79B9) / 64 % every;
        let groups =
            (0..part.len()).step_by(every).map(scattered).filter(|&group| group < part.len());
        groups.map(|group| rank(by_time, part.keys[group], part.from[group])).collect::<Vec<_>>()
    };
    let mut ranks: Vec<i128> = parts.iter().flat_map(sample).collect();
    ranks.sort_unstable();
    let mut splitters: Vec<i128> =
        ranks.into_iter().step_by(partition_groups.div_ceil(every)).collect();
    if by_time {
        let count = splitters.len();
        // The groups of a divided slice must be sorted, and are read in no order. So that is only
        // done to one that is over a third of a thread's share.
        for in_slice in splitters.chunk_by_mut(|a, b| a >> 32 == b >> 32) {
            let start = in_slice[0] >> 32 << 32;
            match in_slice.len() * 3 * threads <= count {
                true => in_slice.fill(start),
                false => in_slice[0] = start,
            }
        }
    }
    splitters.dedup();
    splitters.into_iter().skip(1).collect()
}

/// Each key's partition, where those go by key.
pub(super) fn partitions_of_keys(splitters: &[i128], keys: usize) -> Vec<u32> {
    let mut partitions = Vec::with_capacity(keys);
    for (end, partition) in splitters.iter().map(|&key| key as usize).chain([keys]).zip(0..) {
        partitions.resize(end, partition);
    }
    partitions
}

/// Each group's partition, where those go by time.
fn partitions_by_time(labels: &Labels, splitters: &[i128]) -> Vec<u32> {
    let (mut partition, mut ranks) = (0, 0..0);
    let partition_of = |(&key, &from): (&u32, &i64)| {
        let rank = rank(true, key, from);
        if !ranks.contains(&rank) {
            partition = splitters.partition_point(|&splitter| splitter <= rank);
            ranks = partition.checked_sub(1).map_or(i128::MIN, |before| splitters[before])
                ..splitters.get(partition).map_or(i128::MAX, |&next| next);
        }
        partition as u32
    };
    labels.keys.iter().zip(&labels.from).map(partition_of).collect()
}

/// A counting sort of one part's groups by partition. Without `of_keys`, those go by time.
pub(super) fn deal(
    plan: &Layers,
    Segment { mut labels, mut states, dropped }: Segment,
    splitters: &[i128],
    of_keys: Option<&[u32]>,
) -> Dealt {
    let divides_slices = || splitters.iter().any(|&splitter| splitter as u32 != 0);
    let ascends = || !labels.is_irregular || labels.from.is_sorted();
    let mut partitions = match of_keys {
        Some(of_keys) => labels.keys.iter().map(|&key| of_keys[key as usize]).collect(),
        None if divides_slices() || !dropped.is_empty() || !ascends() => {
            partitions_by_time(&labels, splitters)
        }
        None => {
            let start = |&splitter: &i128| {
                labels.from.partition_point(|&from| rank(true, 0, from) < splitter)
            };
            let offsets =
                [0].into_iter().chain(splitters.iter().map(start)).chain([labels.len()]).collect();
            return Dealt { labels, states, order: None, offsets };
        }
    };
    let unread = splitters.len() as u32 + 1;
    dropped.iter().for_each(|&group| partitions[group as usize] = unread);
    let (order, offsets) = counting_sort(&partitions, unread as usize + 1);
    // Otherwise each partition would fetch a whole cache line for each state and label.
    if of_keys.is_some() && labels.len() <= 16 * plan.tuning.partition_groups && lie_apart(&order) {
        labels.arrange(&order);
        states.arrange(&order);
        return Dealt { labels, states, order: None, offsets };
    }
    Dealt { labels, states, order: Some(order), offsets }
}

/// Whether few of a sample of groups lie next to the one before them in `order`.
fn lie_apart(order: &[u32]) -> bool {
    let pairs = order.array_windows().step_by(order.len() / 64 + 1);
    4 * pairs.clone().filter(|&&[before, group]| group == before + 1).count() < pairs.len()
}
