//! The result of bounded input.

use std::sync::Arc;

use arrow_array::RecordBatch;

use super::combine::Combined;
use super::dealt::Holdings;
use super::reader::Reader;
use crate::Result;

/// The windows of [combined](crate::Aggregator::combine) aggregators, in partitions that can be
/// read on different threads. Batches are computed as they are read. Clones share the state.
#[derive(Clone)]
pub struct Windows(Source);

#[derive(Clone)]
enum Source {
    Lazy(Arc<Combined>, Arc<Holdings>),
    Ready(Arc<[RecordBatch]>),
}

impl Windows {
    pub(super) fn lazy(combined: Combined, holdings: Holdings) -> Self {
        Self(Source::Lazy(Arc::new(combined), Arc::new(holdings)))
    }

    pub(super) fn ready(batches: Vec<RecordBatch>) -> Self {
        Self(Source::Ready(batches.into()))
    }

    /// How many partitions there are. Large results have several for each thread.
    /// With a watermark there is one, which has each key's windows in the order in which they close.
    pub fn partitions(&self) -> usize {
        match &self.0 {
            Source::Lazy(combined, _) if combined.is_ordered() => combined.partitions.min(1),
            Source::Lazy(combined, _) => combined.partitions,
            Source::Ready(batches) => batches.len().min(1),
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
        let mut batches: Box<dyn Iterator<Item = _> + Send> = match self.0.clone() {
            _ if partition >= self.partitions() => Box::new(std::iter::empty()),
            Source::Lazy(combined, all) => {
                let end = if combined.is_ordered() { combined.partitions } else { partition + 1 };
                let own: Vec<_> =
                    (partition..end).map(|index| (index, all.of_partition(index))).collect();
                Box::new(own.into_iter().flat_map(move |(index, holdings)| {
                    let mut reader = Reader::new(Arc::clone(&combined), holdings, index);
                    std::iter::from_fn(move || reader.next_batch().transpose())
                }))
            }
            Source::Ready(all) => Box::new((0..all.len()).map(move |index| Ok(all[index].clone()))),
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
            Source::Lazy(combined, holdings) => combined.memory_size() + holdings.memory_size(),
            Source::Ready(batches) => batches.iter().map(RecordBatch::get_array_memory_size).sum(),
        }
    }
}
