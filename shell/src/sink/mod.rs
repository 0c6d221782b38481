//! Where jobs' rows go.

mod folder;
mod kafka;
mod pipe;
mod table;

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::RecordBatch;
use datafusion::catalog::TableProvider;
use datafusion::error::Result;
use datafusion::execution::SessionState;

use crate::stream::StreamTable;
pub(crate) use folder::Files;
use folder::FolderSink;
pub(crate) use kafka::KafkaSink;
pub(crate) use pipe::PipeSink;
use table::TableSink;

/// A destination that commits in two steps, with the job's checkpoint between them.
///
/// A job has a thread of its own, so a sink may block.
#[async_trait]
pub(crate) trait Sink: Send {
    /// Takes rows that have the table's columns. The job's sources wait for it.
    async fn write(&mut self, rows: RecordBatch) -> Result<()>;

    /// Whether it holds enough to commit.
    fn is_full(&self) -> bool {
        false
    }

    /// Makes all rows so far outlast a crash. Returns how many files it has written in all, if it does that.
    async fn prepare(&mut self) -> Result<Option<u64>>;

    /// Shows what was prepared, if it is not yet visible.
    fn publish(&mut self) -> Result<()> {
        Ok(())
    }

    /// A fault that the sink is waiting out, as a function that other threads may call.
    fn trouble(&self) -> Option<Trouble> {
        None
    }
}

pub(crate) type Trouble = Box<dyn Fn() -> Option<String> + Send + Sync>;

/// The sink for `table`.
pub(crate) async fn open(
    table: Arc<dyn TableProvider>,
    files: Files,
    state: &SessionState,
) -> Result<Box<dyn Sink>> {
    if let Some(stream) = table.downcast_ref::<StreamTable>() {
        return stream.sink().await;
    }
    let most_rows = files.rows;
    match FolderSink::open(table.as_ref(), files, state)? {
        Some(folder) => Ok(Box::new(folder)),
        None => Ok(Box::new(TableSink::open(table, most_rows, state).await?)),
    }
}
