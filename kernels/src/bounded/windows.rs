//! The result of bounded input.

use std::sync::Arc;

use arrow_array::RecordBatch;

use super::by_end::ByEnd;
use super::combine::Combined;
use super::dealt::Holdings;
use super::deferred::Eras;
use super::reader::{Batches, read_later, read_partition};
use crate::{Result, output};

/// The windows of [combined](crate::Aggregator::combine) aggregators, in partitions that can be
/// read on different threads. Batches are computed as they are read. Clones share the state.
#[derive(Clone)]
pub struct Windows(Source);

#[derive(Clone)]
enum Source {
    /// The groups' partitions, and then one for each era.
    Lazy(Arc<Combined>, Arc<Holdings>, Arc<Eras>),
    Ready(Arc<[RecordBatch]>),
    ByEnd(Arc<ByEnd>),
}

impl Windows {
    pub(super) fn lazy(combined: Combined, holdings: Holdings, eras: Eras) -> Self {
        Self(Source::Lazy(Arc::new(combined), Arc::new(holdings), Arc::new(eras)))
    }

    pub(super) fn ready(batches: Vec<RecordBatch>) -> Self {
        Self(Source::Ready(batches.into()))
    }

    pub(super) fn by_end(windows: ByEnd) -> Self {
        Self(Source::ByEnd(Arc::new(windows)))
    }

    /// How many partitions there are. Large results have several for each thread.
    /// With a watermark there is one, which has each key's windows in the order in which they close.
    pub fn partitions(&self) -> usize {
        match &self.0 {
            Source::Lazy(combined, ..) if combined.is_ordered() => combined.partitions.min(1),
            Source::Lazy(combined, _, eras) => combined.partitions + eras.all.len(),
            Source::Ready(batches) => batches.len().min(1),
            Source::ByEnd(windows) => windows.batches().min(1),
        }
    }

    /// The batches of one partition, none of them empty. They end at the first error.
    ///
    /// The iterator keeps only the state that it needs. To free state as it is read, make all the
    /// iterators first and drop the windows.
    pub fn read(
        &self,
        partition: usize,
    ) -> impl Iterator<Item = Result<RecordBatch>> + Send + use<> {
        let mut batches: Batches = match self.0.clone() {
            _ if partition >= self.partitions() => Box::new(std::iter::empty()),
            Source::Lazy(combined, _, eras) if partition >= combined.partitions => {
                let (era, plan) =
                    (eras.all[partition - combined.partitions].clone(), combined.plan.clone());
                read_later(|| era.read(plan))
            }
            Source::Lazy(combined, all, _) => {
                let end = if combined.is_ordered() { combined.partitions } else { partition + 1 };
                let own: Vec<_> =
                    (partition..end).map(|index| read_partition(&combined, &all, index)).collect();
                Box::new(own.into_iter().flatten())
            }
            Source::Ready(all) => Box::new((0..all.len()).map(move |index| Ok(all[index].clone()))),
            Source::ByEnd(all) => Box::new((0..all.batches()).map(move |index| all.batch(index))),
        };
        std::iter::from_fn(move || {
            let batch = batches.next();
            if !matches!(batch, Some(Ok(_))) {
                batches = Box::new(std::iter::empty());
            }
            batch
        })
    }

    /// About how many bytes it holds.
    pub fn memory_size(&self) -> usize {
        match &self.0 {
            Source::Lazy(combined, holdings, eras) => {
                combined.memory_size() + holdings.memory_size() + eras.memory_size
            }
            Source::Ready(batches) => output::memory_size(batches),
            Source::ByEnd(windows) => windows.memory_size(),
        }
    }
}
