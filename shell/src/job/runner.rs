//! Moves a job's rows to its sinks, and commits them.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};
use std::time::Duration;

use datafusion::arrow::array::RecordBatch;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::SendableRecordBatchStream;
use futures::StreamExt;
use tokio::sync::{Notify, mpsc};
use tokio::time::{Instant, sleep};
use transom_datafusion::{Checkpointer, OperatorState};

use super::checkpoint::{Checkpoint, SourceState, Store};
use super::link::{Event, Link};
use super::outputs::{Outputs, Role};
use crate::source::SourceExec;

pub(super) struct Runner {
    /// The query's partitions that have not ended.
    pub rows: Vec<SendableRecordBatchStream>,
    pub events: mpsc::Receiver<Event>,
    pub link: Arc<Link>,
    pub sources: Vec<SourceExec>,
    pub outputs: Outputs,
    pub durable: Option<Durable>,
    /// As of the last commit.
    pub checkpoint: Checkpoint,
    pub commit_interval: Duration,
    /// Whether a stop writes the open windows. With checkpoints it leaves them in the last one.
    pub ends_input_to_stop: bool,
    /// Why a source can go no further. The job then stops as if it were asked to.
    pub fault: Option<DataFusionError>,
}

/// What a job with checkpoints has.
pub(super) struct Durable {
    pub store: Store,
    pub checkpointer: Arc<Checkpointer>,
    pub has_resumed: bool,
}

impl Durable {
    /// Names the checkpoint in an error that came from starting the operators.
    pub fn explain_start(durable: Option<&Self>, error: DataFusionError) -> DataFusionError {
        match durable.filter(|durable| durable.has_resumed) {
            Some(durable) => durable.store.cannot_resume(&error.message()),
            None => error,
        }
    }
}

impl Runner {
    /// Takes a first checkpoint. That fixes where the sources start, and shows that the state fits.
    pub async fn start(&mut self) -> Result<()> {
        let states = self.save_operators().await;
        self.commit_with(
            states.map_err(|error| Durable::explain_start(self.durable.as_ref(), error))?,
        )
        .await
    }

    /// Runs until the input ends or the job stops, and commits. Returns whether it stopped.
    pub async fn run(&mut self, stop: &Notify) -> Result<bool> {
        let mut timer = std::pin::pin!(sleep(self.commit_interval));
        let (mut is_stopping, mut committed) = (false, self.link.activity());
        loop {
            is_stopping |= self.fault.is_some();
            match is_stopping {
                true if self.ends_input_to_stop => self.link.end_input(),
                true => break,
                false => {}
            }
            let mut is_due = false;
            tokio::select! {
                biased;
                () = stop.notified() => is_stopping = true,
                () = &mut timer => is_due = true,
                () = self.link.commit_is_due() => is_due = true,
                Some(event) = self.events.recv() => self.take(event).await?,
                rows = std::future::poll_fn(|cx| poll_rows(&mut self.rows, cx)) => match rows {
                    Some(Ok(rows)) => self.write(&rows).await?,
                    None => break,
                    // No checkpoint will bring back what the query has already given.
                    Some(Err(error)) if self.durable.is_none() => return self.commit().await.and(Err(error)),
                    Some(Err(error)) => return Err(error),
                },
            }
            if is_due || self.outputs.is_full() {
                if self.link.activity() != committed || self.outputs.is_full() {
                    self.commit().await?;
                }
                committed = self.link.activity();
                timer.as_mut().reset(Instant::now() + self.commit_interval);
            }
        }
        self.commit().await.map(|()| is_stopping)
    }

    async fn write(&mut self, rows: &RecordBatch) -> Result<()> {
        self.outputs.write(Role::Rows, rows).await?;
        self.link.rows_out.fetch_add(rows.num_rows() as u64, Relaxed);
        Ok(())
    }

    async fn take(&mut self, event: Event) -> Result<()> {
        match event {
            Event::Late(rows) => self.outputs.write(Role::Late, &rows).await?,
            Event::Bad(stream_name, bad) => self.outputs.reject(&stream_name, &bad).await?,
            Event::Fault(error) => drop(self.fault.get_or_insert(error)),
        }
        Ok(())
    }

    async fn commit(&mut self) -> Result<()> {
        let states = self.save_operators().await?;
        self.commit_with(states).await
    }

    /// Pauses the sources, and writes what is under way until the operators have saved their state.
    async fn save_operators(&mut self) -> Result<Vec<OperatorState>> {
        enum Step {
            Rows(Result<RecordBatch>),
            Saved(Vec<OperatorState>),
        }
        let Some(checkpointer) = self.durable.as_ref().map(|it| Arc::clone(&it.checkpointer))
        else {
            return Ok(Vec::new());
        };
        checkpointer.begin();
        loop {
            let step = std::future::poll_fn(|cx| match poll_rows(&mut self.rows, cx) {
                Poll::Ready(Some(rows)) => Poll::Ready(Step::Rows(rows)),
                _ => {
                    checkpointer.finish(cx).map_or(Poll::Pending, |it| Poll::Ready(Step::Saved(it)))
                }
            });
            tokio::select! {
                Some(event) = self.events.recv() => self.take(event).await?,
                step = step => match step {
                    Step::Rows(rows) => self.write(&rows?).await?,
                    Step::Saved(states) => return Ok(states),
                },
            }
        }
    }

    async fn commit_with(&mut self, operators: Vec<OperatorState>) -> Result<()> {
        while let Ok(event) = self.events.try_recv() {
            self.take(event).await?;
        }
        let state = |source: &SourceExec| SourceState {
            origin: source.scan().origin(),
            positions: source.positions(),
        };
        self.checkpoint.sources = self.sources.iter().map(state).collect();
        self.outputs.prepare(&mut self.checkpoint).await?;
        if let Some(durable) = &self.durable {
            durable.store.write(&self.checkpoint, operators)?;
        }
        self.link.committed();
        self.outputs.publish()
    }
}

/// The next batch of any partition. They take turns, and each is polled unless one before it is ready.
fn poll_rows(
    partitions: &mut Vec<SendableRecordBatchStream>,
    cx: &mut Context<'_>,
) -> Poll<Option<Result<RecordBatch>>> {
    let mut index = 0;
    while let Some(partition) = partitions.get_mut(index) {
        match partition.poll_next_unpin(cx) {
            Poll::Pending => index += 1,
            Poll::Ready(None) => drop(partitions.remove(index)),
            Poll::Ready(rows) => {
                partitions.rotate_left(index + 1);
                return Poll::Ready(rows);
            }
        }
    }
    if partitions.is_empty() { Poll::Ready(None) } else { Poll::Pending }
}
