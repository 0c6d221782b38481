//! Where streams' rows come from.
//!
//! Each partition has a task that reads and decodes records, a little ahead of the query.

mod batcher;
mod exec;
mod kafka;
mod lane;
mod lines;
mod shared;
mod socket;

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::RecordBatch;
use datafusion::common::runtime::SpawnedTask;
use datafusion::error::{DataFusionError, Result};
use futures::stream::BoxStream;
use futures::{StreamExt, future, stream};
use tokio::sync::mpsc;

use crate::limits::BATCHES_AHEAD;
pub(crate) use batcher::Decoding;
pub(crate) use exec::SourceExec;
pub(crate) use kafka::KafkaSource;
pub(crate) use lines::LineSource;
pub(crate) use socket::Socket;

/// For each partition that can be read again: the offset or line number of its next record.
pub(crate) type Positions = BTreeMap<i32, u64>;

/// What some consecutive records gave.
#[derive(Clone)]
pub(crate) struct Piece {
    content: Result<RecordBatch, Arc<BadRecord>>,
    /// The position after them.
    next: u64,
}

pub(crate) struct BadRecord {
    /// For people: `line 7`, `partition 0, offset 12`.
    pub position: String,
    pub record: Vec<u8>,
    pub error: String,
}

/// One partition's pieces.
pub(crate) struct Feed {
    pieces: BoxStream<'static, Result<Piece>>,
    /// Where it starts, if that is a known position.
    start: Option<u64>,
}

/// One query's reading of a stream.
#[async_trait]
pub(crate) trait Scan: Send + Sync {
    /// What its positions are in, such as `topic ticks`, if it can be read again from them.
    fn origin(&self) -> Option<String> {
        None
    }

    fn partitions(&self) -> Vec<i32> {
        vec![0]
    }

    /// Starts to read each partition, from the positions that an earlier scan reached if given.
    async fn open(&self, from: Option<&Positions>) -> Result<Vec<Feed>>;

    /// The records that wait beyond `positions`, if that is known.
    fn lag(&self, _positions: &Positions) -> Option<u64> {
        None
    }

    /// A fault that the scan is waiting out.
    fn trouble(&self) -> Option<String> {
        None
    }
}

/// The pieces that `read` sends, then its error if it has one. Dropping them stops it.
fn spawn<F>(read: impl FnOnce(mpsc::Sender<Piece>) -> F) -> BoxStream<'static, Result<Piece>>
where
    F: Future<Output = Result<()>> + Send + 'static,
{
    let (sender, mut receiver) = mpsc::channel(BATCHES_AHEAD);
    let task = SpawnedTask::spawn(read(sender));
    let outcome =
        async { task.await.map_err(|error| DataFusionError::ExecutionJoin(Box::new(error)))? };
    let error = stream::once(outcome).filter_map(|outcome| future::ready(outcome.err().map(Err)));
    stream::poll_fn(move |cx| receiver.poll_recv(cx)).map(Ok).chain(error).fuse().boxed()
}
