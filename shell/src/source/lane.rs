//! One partition as a query reads it: bad records are dealt with, and a job can pause or end it.

use std::sync::Arc;
use std::task::Poll;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::exec_datafusion_err;
use datafusion::error::{DataFusionError, Result};
use futures::StreamExt;
use futures::stream::BoxStream;
use parking_lot::Mutex;
use transom_datafusion::Member;

use super::{BadRecord, Piece, Positions};
use crate::format::excerpt;
use crate::job::Link;

pub(crate) struct Lane {
    pub stream_name: Arc<str>,
    pub partition: i32,
    pub pieces: BoxStream<'static, Result<Piece>>,
    pub positions: Arc<Mutex<Positions>>,
    pub drops_bad_records: bool,
    /// `None` in a query that is no job.
    pub job: Option<Arc<Link>>,
    pub member: Option<Member>,
}

impl Lane {
    pub async fn next_rows(&mut self) -> Result<Option<RecordBatch>> {
        while let Some(piece) = self.next_piece().await {
            match (self.take(piece).await, &self.job) {
                (Ok(Some(rows)), _) => return Ok(Some(rows)),
                (Ok(None), _) => {}
                (Err(error), None) => return Err(error),
                // The job stops in good order, just before the fault.
                (Err(error), Some(job)) => {
                    self.pieces = futures::stream::pending().boxed();
                    job.fail(error).await?;
                }
            }
        }
        self.member.iter().for_each(Member::end);
        Ok(None)
    }

    async fn next_piece(&mut self) -> Option<Result<Piece>> {
        let Some(job) = &self.job else { return self.pieces.next().await };
        let piece = std::future::poll_fn(|cx| {
            // The job polls again after its commit.
            let is_paused = self.member.as_ref().is_some_and(Member::wait) || job.holds_sources();
            if is_paused { Poll::Pending } else { self.pieces.poll_next_unpin(cx) }
        });
        tokio::select! {
            biased;
            () = job.input_ended() => None,
            piece = piece => piece,
        }
    }

    async fn take(&mut self, piece: Result<Piece>) -> Result<Option<RecordBatch>> {
        let piece = piece
            .map_err(|error| exec_datafusion_err!("{}: {}", self.stream_name, error.message()))?;
        let rows = match (piece.content, &self.job) {
            (Ok(rows), job) => {
                job.iter().for_each(|job| job.count_rows(rows.num_rows()));
                Some(rows)
            }
            (Err(bad), Some(job)) if self.drops_bad_records || job.takes_rejects => {
                job.reject(Arc::clone(&self.stream_name), bad).await?;
                None
            }
            (Err(_), None) if self.drops_bad_records => None,
            (Err(bad), _) => return Err(refuse(&self.stream_name, &bad)),
        };
        self.positions.lock().insert(self.partition, piece.next);
        Ok(rows)
    }
}

fn refuse(stream_name: &str, bad: &BadRecord) -> DataFusionError {
    exec_datafusion_err!(
        "{stream_name}, {}: {}. The record is {}. To go on past such records, give a job a 'rejects' table, or the \
         stream 'on_error' 'drop'",
        bad.position,
        bad.error,
        excerpt(&String::from_utf8_lossy(&bad.record))
    )
}
