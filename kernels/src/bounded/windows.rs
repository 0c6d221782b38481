//! The result of bounded input.

use std::sync::Arc;

use arrow_array::RecordBatch;

use super::combine::Combined;
use super::reader::Reader;
use crate::Result;

/// The windows of [combined](crate::Aggregator::combine) aggregators, in partitions that can be
/// read on different threads. Batches are computed as they are read. Clones share the state.
#[derive(Clone)]
pub struct Windows(Source);

#[derive(Clone)]
enum Source {
    Lazy(Arc<Combined>),
    /// A replay's output, which is one partition because its order means something.
    Ready(Arc<[RecordBatch]>),
}

impl Windows {
    pub(super) fn lazy(combined: Combined) -> Self {
        Self(Source::Lazy(Arc::new(combined)))
    }

    pub(super) fn ready(batches: Vec<RecordBatch>) -> Self {
        Self(Source::Ready(batches.into()))
    }

    /// How many partitions there are. Large results have many, whatever the number of threads.
    pub fn partitions(&self) -> usize {
        match &self.0 {
            Source::Lazy(combined) => combined.partitions,
            Source::Ready(batches) => batches.len().min(1),
        }
    }

    /// The batches of one partition, none of them empty. They end at the first error.
    pub fn read(
        &self,
        partition: usize,
    ) -> impl Iterator<Item = Result<RecordBatch>> + Send + use<> {
        let mut source = (partition < self.partitions()).then(|| self.0.clone());
        let (mut reader, mut ready) = (None, 0..);
        std::iter::from_fn(move || {
            let batch = match source.as_ref()? {
                Source::Lazy(combined) => reader
                    .get_or_insert_with(|| Reader::new(Arc::clone(combined), partition))
                    .next_batch()
                    .transpose(),
                Source::Ready(batches) => batches.get(ready.next()?).cloned().map(Ok),
            };
            if !matches!(batch, Some(Ok(_))) {
                (source, reader) = (None, None);
            }
            batch
        })
    }

    /// About how many bytes it holds.
    pub fn memory_size(&self) -> usize {
        match &self.0 {
            Source::Lazy(combined) => combined.memory_size(),
            Source::Ready(batches) => batches.iter().map(RecordBatch::get_array_memory_size).sum(),
        }
    }
}
