//! Brings the threads' groups under one numbering of keys, and into partitions.

use std::sync::Arc;

use arrow_array::ArrayRef;

use super::dealing::{deal, partitions_of_keys, splitters};
use super::dealt::Holdings;
use super::parallel;
use super::part::{Part, wider};
use super::segment::{Labels, Segment};
use super::shared_keys::SharedKeys;
use crate::grid::{Grid, SliceCache};
use crate::keys::Keys;
use crate::output::refuse_gap;
use crate::plan::Layers;
use crate::{Plan, Result, limits};

pub(super) struct Combined {
    pub(super) plan: Plan,
    /// With its origin, if that came from the rows.
    pub(super) grid: Option<Grid>,
    /// Whether there is one key, without rows, to be filled.
    pub(super) has_empty_key: bool,
    pub(super) partitions: usize,
    /// Whether partitions and their panes go by time, or else by key.
    pub(super) by_time: bool,
    /// The key columns, by id.
    pub(super) keys: Vec<ArrayRef>,
    /// Count windows only: the rows of each key.
    pub(super) row_counts: Vec<i64>,
    pub(super) latest: i64,
}

impl Combined {
    pub(super) fn new(
        plan: Plan,
        mut parts: Vec<Part>,
        row_counts: Vec<i64>,
        threads: usize,
    ) -> Result<(Self, Holdings)> {
        let layers = &*plan.0;
        let waiting = parts.iter_mut().filter(|part| part.is_regrouping()).collect();
        parallel::map(waiting, threads, |part| part.finish(layers))?;
        let (earliest, latest) =
            parts.iter().map(|part| part.times).fold(None, wider).unwrap_or((0, 0));
        let groups: usize = parts.iter().map(Part::groups).sum();
        let has_empty_key = groups == 0
            && layers.key_codecs.is_empty()
            && parts.iter().all(|part| part.has_first_key != Some(false));
        let threads = parallel::threads_for(&layers.tuning, groups, threads);
        let unaligned = layers.geometry.grid().filter(|grid| grid.needs_origin() && groups > 0);
        let aligned = unaligned.map(|grid| grid.aligned(earliest)).transpose()?;
        let no_keys = || Keys::new(&layers.key_codecs, layers.tuning.level);
        let own_keys: Vec<_> =
            parts.iter_mut().map(|part| std::mem::replace(&mut part.keys, no_keys())).collect();
        let keys = SharedKeys::new(layers, &own_keys, threads)?;
        drop(own_keys);
        let with_ids = parts
            .into_iter()
            .zip(&keys.ids)
            .flat_map(|(part, ids)| part.into_segments().map(move |segment| (segment, ids)));
        let parts = parallel::map(with_ids.collect(), threads, |(segment, ids)| {
            relabel(segment, ids, aligned.as_ref())
        })?;
        let grid = aligned.or(layers.geometry.grid().cloned());
        let labels: Vec<_> = parts.iter().map(|part| &part.labels).collect();
        if let Some(grid) = grid.as_ref().filter(|_| groups > 0) {
            refuse_absurd_output(layers, grid, &labels, keys.count, latest)?;
        }
        let by_time = layers.slices_are_windows && !lie_by_key(&labels);
        let splitters = splitters(layers, by_time, &labels, groups, grid.as_ref(), threads);
        let of_keys = (!by_time).then(|| partitions_of_keys(&splitters, keys.count));
        let parts = parallel::map(parts, threads, |part| {
            Ok(Arc::new(deal(layers, part, &splitters, of_keys.as_deref())))
        })?;
        let has_origin = grid.as_ref().is_none_or(|grid| !grid.needs_origin());
        let partitions = if has_origin { splitters.len() + 1 } else { 0 };
        let (keys, holdings) = (keys.columns, Holdings { parts, threads, tuning: layers.tuning });
        let combined =
            Self { plan, grid, has_empty_key, partitions, by_time, keys, row_counts, latest };
        Ok((combined, holdings))
    }

    /// A part whose slices are windows, as one partition. Its ids are rows of `keys`.
    pub(super) fn whole(plan: Plan, part: Part, keys: Vec<ArrayRef>) -> (Self, Holdings) {
        let latest = part.times.map_or(0, |times| times.1);
        let parts = part.into_segments().map(|segment| Arc::new(deal(&plan.0, segment, &[], None)));
        let holdings = Holdings { parts: parts.collect(), threads: 1, tuning: plan.0.tuning };
        let combined = Self {
            grid: plan.0.geometry.grid().cloned(),
            has_empty_key: false,
            partitions: 1,
            by_time: true,
            keys,
            row_counts: Vec::new(),
            latest,
            plan,
        };
        (combined, holdings)
    }

    /// Whether the partitions must be read in order, as a stream would emit them.
    pub(super) fn is_ordered(&self) -> bool {
        self.plan.0.query.event_time.has_clock()
    }

    pub(super) fn memory_size(&self) -> usize {
        self.keys.iter().map(|keys| keys.get_buffer_memory_size()).sum()
    }
}

/// Gives groups their shared keys and their slices on an aligned grid.
/// Drops the groups that this grid has no window for.
fn relabel(mut segment: Segment, ids: &[u32], aligned: Option<&Grid>) -> Result<Segment> {
    let Segment { labels, dropped, .. } = &mut segment;
    if !ids.is_empty() {
        labels.keys.iter_mut().for_each(|key| *key = ids[*key as usize]);
    }
    if let Some(mut slices) = aligned.map(SliceCache::new) {
        labels.is_irregular = true;
        for (group, from) in labels.from.iter_mut().enumerate() {
            match slices.get(*from)? {
                slice if slice.covered => *from = slice.from,
                _ => dropped.push(group as u32),
            }
        }
    }
    Ok(segment)
}

/// Refuses before any output a fill or an endless cumulate that is absurd over all keys together.
fn refuse_absurd_output(
    plan: &Layers,
    grid: &Grid,
    parts: &[&Labels],
    keys: usize,
    latest: i64,
) -> Result<()> {
    let gaps = plan.gaps.as_ref().filter(|gaps| gaps.limit.is_none());
    if gaps.is_none() && !plan.geometry.is_endless() {
        return Ok(());
    }
    let mut spans = vec![None; keys];
    for (&key, &from) in parts.iter().flat_map(|part| part.keys.iter().zip(&part.from)) {
        spans[key as usize] = wider(spans[key as usize], Some((from, from)));
    }
    let always_from = gaps.and_then(|gaps| gaps.after).unwrap_or(i64::MAX);
    let always_to = gaps
        .and_then(|gaps| gaps.before)
        .max(plan.geometry.is_endless().then_some(latest))
        .unwrap_or(i64::MIN);
    let spans =
        spans.into_iter().flatten().map(|(from, to)| from.min(always_from)..to.max(always_to));
    let length = |span: &std::ops::Range<i64>| u128::from(span.end.abs_diff(span.start));
    let total: u128 = spans.clone().map(|span| length(&span)).sum();
    let Some(longest) = spans.max_by_key(length) else { return Ok(()) };
    let like_the_longest = total / length(&longest).max(1);
    refuse_gap(plan, grid, longest, like_the_longest as usize, limits::EMPTY_WINDOWS_PER_QUERY)
}

/// Whether a sample of groups follow another of their key more often than one of their slice.
/// Where the order is free, reading groups as they lie in memory is much the faster.
fn lie_by_key(parts: &[&Labels]) -> bool {
    let (same_key, same_slice) = neighbours(parts);
    let keys_differ = |part: &&Labels| sample(part).any(|group| part.keys[group] != part.keys[0]);
    parts.iter().any(keys_differ) && same_key > 8 * same_slice
}

fn sample(part: &Labels) -> impl Iterator<Item = usize> + use<> {
    (1..part.len()).step_by(part.len() / 64 + 1)
}

/// In a sample of groups, how many follow one of their key, and how many one of their slice.
fn neighbours(parts: &[&Labels]) -> (usize, usize) {
    let (mut same_key, mut same_slice) = (0, 0);
    for part in parts {
        for group in sample(part) {
            same_key += usize::from(part.keys[group] == part.keys[group - 1]);
            same_slice += usize::from(part.from[group] == part.from[group - 1]);
        }
    }
    (same_key, same_slice)
}
