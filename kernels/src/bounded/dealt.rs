//! Segments whose groups have been dealt into partitions.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use super::parallel;
use super::segment::Labels;
use crate::Tuning;
use crate::states::States;

/// A segment's groups, by partition.
pub(super) struct Dealt {
    pub(super) labels: Labels,
    pub(super) states: States,
    /// The groups, partition after partition. `None` if that is how they lie, which in
    /// partitions by time is by ascending slice.
    pub(super) order: Option<Vec<u32>>,
    pub(super) offsets: Vec<usize>,
}

impl Dealt {
    /// Where a partition's groups are in `order`.
    pub(super) fn places(&self, partition: usize) -> Range<usize> {
        self.offsets[partition]..self.offsets[partition + 1]
    }

    pub(super) fn groups(&self, partition: usize) -> Cow<'_, [u32]> {
        let places = self.places(partition);
        match &self.order {
            Some(order) => Cow::Borrowed(&order[places]),
            None => (places.start as u32..places.end as u32).collect(),
        }
    }

    /// Cuts a partition's groups into runs of one slice, each with the slice's start.
    pub(super) fn by_slice<'a>(
        &self,
        mut groups: &'a [u32],
    ) -> impl Iterator<Item = (i64, &'a [u32])> {
        std::iter::from_fn(move || {
            let from = self.labels.from[*groups.first()? as usize];
            let is_in_slice = |group: &u32| self.labels.from[*group as usize] == from;
            let count = match self.order {
                // Short runs end before a search of all the groups would.
                None if groups.get(64).is_some_and(is_in_slice) => {
                    groups.partition_point(is_in_slice)
                }
                _ => groups.iter().take_while(|group| is_in_slice(group)).count(),
            };
            Some((from, groups.split_off(..count)?))
        })
    }
}

/// Keeps some segments alive. A cell's part is an index into them.
pub(super) struct Holdings {
    pub(super) parts: Vec<Arc<Dealt>>,
    pub(super) threads: usize,
    pub(super) tuning: Tuning,
}

impl Holdings {
    /// Those that have groups in a partition.
    pub(super) fn of_partition(&self, partition: usize) -> Self {
        let parts = self.parts.iter().filter(|part| !part.places(partition).is_empty());
        Self { parts: parts.cloned().collect(), ..*self }
    }

    pub(super) fn memory_size(&self) -> usize {
        let size = |part: &Arc<Dealt>| {
            let order = part.order.as_deref().map_or(0, size_of_val);
            part.labels.memory_size() + part.states.memory_size() + order
        };
        self.parts.iter().map(size).sum()
    }
}

/// Freeing many states can be a tenth of a query, so it is shared between threads too.
impl Drop for Holdings {
    fn drop(&mut self) {
        let unused: Vec<_> = self.parts.drain(..).filter_map(Arc::into_inner).collect();
        let groups = unused.iter().map(|part| part.labels.len()).sum();
        let threads = parallel::threads_for(&self.tuning, groups, self.threads);
        // Neighbours were allocated by one thread, and so are behind one lock of the allocator.
        let shares = parallel::shares(unused, threads).collect();
        let free = |share: Vec<Dealt>| {
            drop(share);
            Ok(())
        };
        drop(parallel::map(shares, threads, free));
    }
}
