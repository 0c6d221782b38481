//! Inserts into any table that DataFusion can insert into.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::RecordBatch;
use datafusion::catalog::{MemTable, TableProvider};
use datafusion::common::utils::memory::get_record_batch_memory_size;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::logical_expr::dml::InsertOp;
use datafusion::physical_plan::{ExecutionPlan, collect};

use super::Sink;

pub(super) struct TableSink {
    table: Arc<dyn TableProvider>,
    state: SessionState,
    waiting: Vec<RecordBatch>,
    waiting_rows: usize,
    /// Each insert may make a file, so rows wait for the commit, or until they are this many.
    most_rows: usize,
    memory: MemoryReservation,
}

impl TableSink {
    pub async fn open(
        table: Arc<dyn TableProvider>,
        most_rows: usize,
        state: &SessionState,
    ) -> Result<Self> {
        let most_rows = if table.is::<MemTable>() { 1 } else { most_rows };
        let memory = MemoryConsumer::new("TableSink").register(&state.runtime_env().memory_pool);
        let sink = Self {
            table,
            state: state.clone(),
            waiting: Vec::new(),
            waiting_rows: 0,
            most_rows,
            memory,
        };
        // A table that takes no rows says so now.
        sink.plan(Vec::new()).await?;
        Ok(sink)
    }

    async fn plan(&self, rows: Vec<RecordBatch>) -> Result<Arc<dyn ExecutionPlan>> {
        let rows = MemorySourceConfig::try_new_exec(&[rows], self.table.schema(), None)?;
        let insert = self.table.insert_into(&self.state, rows, InsertOp::Append).await?;
        // The rules add the sort that a table with a declared order needs.
        let mut rules = self.state.physical_optimizers().iter();
        rules.try_fold(insert, |plan, rule| rule.optimize(plan, self.state.config_options()))
    }
}

#[async_trait]
impl Sink for TableSink {
    async fn write(&mut self, rows: RecordBatch) -> Result<()> {
        let fits = self.memory.try_grow(get_record_batch_memory_size(&rows)).is_ok();
        self.waiting_rows += rows.num_rows();
        self.waiting.push(rows);
        if !fits || self.waiting_rows >= self.most_rows {
            self.prepare().await?;
        }
        Ok(())
    }

    async fn prepare(&mut self) -> Result<Option<u64>> {
        if std::mem::take(&mut self.waiting_rows) > 0 {
            let rows = std::mem::take(&mut self.waiting);
            self.memory.free();
            collect(self.plan(rows).await?, self.state.task_ctx()).await?;
        }
        Ok(None)
    }
}
