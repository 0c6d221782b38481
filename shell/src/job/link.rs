//! What a job's sources and operators tell its runner, and learn from it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use async_trait::async_trait;
use datafusion::arrow::array::RecordBatch;
use datafusion::common::exec_datafusion_err;
use datafusion::error::{DataFusionError, Result};
use tokio::sync::{Notify, mpsc, watch};
use transom_datafusion::LateRows;

use crate::source::BadRecord;

pub(super) enum Event {
    Late(RecordBatch),
    /// With the name of its stream.
    Bad(Arc<str>, Arc<BadRecord>),
    /// A source can go no further.
    Fault(DataFusionError),
}

#[derive(Clone, Debug)]
pub(super) struct Events(pub mpsc::Sender<Event>);

impl Events {
    async fn send(&self, event: Event) -> Result<()> {
        self.0.send(event).await.map_err(|_| exec_datafusion_err!("the job has ended"))
    }
}

#[async_trait]
impl LateRows for Events {
    async fn write(&self, rows: RecordBatch) -> Result<()> {
        self.send(Event::Late(rows)).await
    }
}

pub(crate) struct Link {
    pub takes_rejects: bool,
    events: Events,
    /// The rows read after which a commit is due.
    commit_rows: u64,
    commit_due: Notify,
    input_has_ended: watch::Sender<bool>,
    uncommitted: AtomicU64,
    pub(super) rows_in: AtomicU64,
    pub(super) rows_out: AtomicU64,
    pub(super) rejected: AtomicU64,
}

impl Link {
    pub(super) fn new(events: Events, takes_rejects: bool, commit_rows: Option<usize>) -> Self {
        Self {
            takes_rejects,
            events,
            commit_rows: commit_rows.map_or(u64::MAX, |rows| rows as u64),
            commit_due: Notify::new(),
            input_has_ended: watch::Sender::new(false),
            uncommitted: AtomicU64::new(0),
            rows_in: AtomicU64::new(0),
            rows_out: AtomicU64::new(0),
            rejected: AtomicU64::new(0),
        }
    }

    pub fn count_rows(&self, rows: usize) {
        self.rows_in.fetch_add(rows as u64, Relaxed);
        self.uncommitted.fetch_add(rows as u64, Relaxed);
    }

    /// Whether the sources must wait for a commit, which this then asks for.
    pub fn holds_sources(&self) -> bool {
        let is_due = self.uncommitted.load(Relaxed) >= self.commit_rows;
        if is_due {
            self.commit_due.notify_one();
        }
        is_due
    }

    /// Counts a bad record, and hands it over if the job has a table for those.
    pub async fn reject(&self, stream_name: Arc<str>, bad: Arc<BadRecord>) -> Result<()> {
        self.rejected.fetch_add(1, Relaxed);
        if self.takes_rejects {
            self.events.send(Event::Bad(stream_name, bad)).await
        } else {
            Ok(())
        }
    }

    /// Stops the job with `error`.
    pub async fn fail(&self, error: DataFusionError) -> Result<()> {
        self.events.send(Event::Fault(error)).await
    }

    /// Returns once the sources must end.
    pub async fn input_ended(&self) {
        drop(self.input_has_ended.subscribe().wait_for(|&has_ended| has_ended).await);
    }

    pub(super) fn end_input(&self) {
        self.input_has_ended.send_replace(true);
    }

    /// Returns once the sources wait for a commit.
    pub(super) async fn commit_is_due(&self) {
        while self.uncommitted.load(Relaxed) < self.commit_rows {
            self.commit_due.notified().await;
        }
    }

    /// A number that grows whenever a record is read or a row is written.
    pub(super) fn activity(&self) -> u64 {
        [&self.rows_in, &self.rows_out, &self.rejected]
            .iter()
            .map(|count| count.load(Relaxed))
            .sum()
    }

    pub(super) fn committed(&self) {
        self.uncommitted.store(0, Relaxed);
    }
}
