//! Gathers records into batches, and decodes them.

use std::sync::Arc;
use std::time::Duration;

use datafusion::arrow::array::{BinaryArray, BinaryBuilder, RecordBatch};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::exec_datafusion_err;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::{BadRecord, Piece};
use crate::format::{DecodeError, Format};
use crate::limits::BATCH_BYTES;
use crate::options::Options;

/// How a stream's records become batches.
pub(crate) struct Decoding {
    pub format: Format,
    pub schema: SchemaRef,
    batch_rows: usize,
    batch_wait: Duration,
}

impl Decoding {
    pub fn new(
        format: Format,
        schema: SchemaRef,
        options: &mut Options,
        state: &SessionState,
    ) -> Result<Self> {
        Ok(Self {
            format,
            schema,
            batch_rows: options.count("batch_rows")?.unwrap_or(state.config().batch_size()),
            batch_wait: options.duration("batch_wait")?.unwrap_or(Duration::from_millis(10)),
        })
    }
}

pub(super) struct Batcher {
    decoding: Arc<Decoding>,
    /// The stream's format, as a header changed it.
    pub format: Format,
    /// The number of the first line that is taken for data.
    pub first_line: Option<u64>,
    /// What comes before a record's offset or line number in messages.
    label: String,
    records: BinaryBuilder,
    positions: Vec<u64>,
    /// When the records stop waiting for more.
    deadline: Option<Instant>,
    sender: mpsc::Sender<Piece>,
}

impl Batcher {
    pub fn new(decoding: &Arc<Decoding>, label: String, sender: mpsc::Sender<Piece>) -> Self {
        let (decoding, format) = (Arc::clone(decoding), decoding.format.clone());
        Self {
            decoding,
            format,
            first_line: None,
            label,
            records: BinaryBuilder::new(),
            positions: Vec::new(),
            deadline: None,
            sender,
        }
    }

    /// Adds a record. Returns whether the batch is now full.
    pub fn push(&mut self, position: u64, record: &[u8]) -> bool {
        self.deadline.get_or_insert_with(|| Instant::now() + self.decoding.batch_wait);
        self.records.append_value(record);
        self.positions.push(position);
        self.positions.len() >= self.decoding.batch_rows
            || self.records.values_slice().len() >= BATCH_BYTES
    }

    /// Waits for `input`, unless the records have first waited long enough: then it sends them.
    pub async fn wait_for<T>(&mut self, input: impl Future<Output = T>) -> Result<Option<T>> {
        let Some(deadline) = self.deadline else { return Ok(Some(input.await)) };
        if Instant::now() < deadline
            && let Ok(input) = tokio::time::timeout_at(deadline, input).await
        {
            return Ok(Some(input));
        }
        self.flush().await.map(|()| None)
    }

    /// Decodes and sends the records. Bad ones are found by halving.
    pub async fn flush(&mut self) -> Result<()> {
        let room =
            BinaryBuilder::with_capacity(self.positions.len(), self.records.values_slice().len());
        let records = std::mem::replace(&mut self.records, room).finish();
        let mut runs =
            Vec::from_iter((!self.positions.is_empty()).then_some(0..self.positions.len()));
        while let Some(run) = runs.pop() {
            let last = self.positions[run.end - 1];
            match self.decode(&records.slice(run.start, run.len())) {
                Ok(rows) => self.send(Ok(rows), last).await?,
                Err(error) if run.len() == 1 => {
                    self.reject(last, records.value(run.start), error).await?
                }
                Err(_) => {
                    let middle = run.start.midpoint(run.end);
                    runs.extend([middle..run.end, run.start..middle]);
                }
            }
        }
        self.positions.clear();
        self.deadline = None;
        Ok(())
    }

    /// Reports a bad record. Those before it must have been flushed.
    pub async fn reject(&self, position: u64, record: &[u8], error: DecodeError) -> Result<()> {
        let (record, mut error) = (record.to_vec(), error.to_string());
        if self.first_line == Some(position) {
            error += ". If the data starts further down, set 'skip_lines'";
        }
        let bad = BadRecord { position: format!("{} {position}", self.label), record, error };
        self.send(Err(Arc::new(bad)), position).await
    }

    fn decode(&self, records: &BinaryArray) -> Result<RecordBatch, DecodeError> {
        let schema = &self.decoding.schema;
        let (_, columns, _) = self.format.decoder().decode(records, schema)?.into_parts();
        Ok(RecordBatch::try_new(Arc::clone(schema), columns)?)
    }

    async fn send(&self, content: Result<RecordBatch, Arc<BadRecord>>, last: u64) -> Result<()> {
        let sent = self.sender.send(Piece { content, next: last + 1 }).await;
        sent.map_err(|_| exec_datafusion_err!("the query has ended"))
    }
}
