//! Segments whose groups have been dealt into partitions.

use std::sync::Arc;

use super::parallel;
use super::segment::Labels;
use crate::states::States;

/// A segment's groups, by partition.
pub(super) struct Dealt {
    pub(super) labels: Labels,
    pub(super) states: States,
    /// The groups, partition after partition.
    pub(super) order: Vec<u32>,
    pub(super) offsets: Vec<usize>,
}

impl Dealt {
    pub(super) fn groups(&self, partition: usize) -> &[u32] {
        &self.order[self.offsets[partition]..self.offsets[partition + 1]]
    }
}

/// Keeps some segments alive. A cell's part is an index into them.
pub(super) struct Holdings {
    pub(super) parts: Vec<Arc<Dealt>>,
    pub(super) threads: usize,
}

impl Holdings {
    /// Those that have groups in a partition.
    pub(super) fn of_partition(&self, partition: usize) -> Self {
        let parts = self.parts.iter().filter(|part| !part.groups(partition).is_empty());
        Self { parts: parts.cloned().collect(), threads: self.threads }
    }

    pub(super) fn memory_size(&self) -> usize {
        let size = |part: &Arc<Dealt>| {
            part.labels.memory_size() + part.states.memory_size() + size_of_val(&part.order[..])
        };
        self.parts.iter().map(size).sum()
    }
}

/// Freeing many states can be a tenth of a query, so it is shared between threads too.
impl Drop for Holdings {
    fn drop(&mut self) {
        let mut unused: Vec<_> = self.parts.drain(..).filter_map(Arc::into_inner).collect();
        let groups = unused.iter().map(|part| part.labels.len()).sum();
        let threads = parallel::threads_for(groups, self.threads);
        // Neighbours were allocated by one thread, and so are behind one lock of the allocator.
        let share = |left| unused.split_off(unused.len() - unused.len() / left);
        let free = |share: Vec<Dealt>| {
            drop(share);
            Ok(())
        };
        drop(parallel::map((1..=threads).rev().map(share).collect(), threads, free));
    }
}
