//! Sessions, data and results for the tests.

use std::sync::Arc;
use std::time::Duration;

use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::datatypes::{DataType, Float64Type};
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::{ExecutionPlan, displayable};
use datafusion::prelude::{SessionConfig, SessionContext};
use futures::{FutureExt, TryStreamExt};

/// Batches are small, so that small tables are still split between the partitions.
pub fn config(partitions: usize) -> SessionConfig {
    SessionConfig::new().with_target_partitions(partitions).with_batch_size(32)
}

pub fn session(partitions: usize) -> SessionContext {
    let ctx = SessionContext::new_with_config(config(partitions)).enable_url_table();
    transom_datafusion::register(&ctx).unwrap();
    ctx
}

pub async fn batches(ctx: &SessionContext, sql: &str) -> Vec<RecordBatch> {
    let result = async { ctx.sql(sql).await?.collect().await }.await;
    result.unwrap_or_else(|error| panic!("{sql}\n{error}"))
}

/// The rows of a result as text, in no particular order.
pub async fn rows(ctx: &SessionContext, sql: &str) -> Vec<String> {
    sorted(lines(&batches(ctx, sql).await))
}

pub async fn error(ctx: &SessionContext, sql: &str) -> String {
    let result = async { ctx.sql(sql).await?.collect().await }.await;
    result.expect_err(sql).to_string()
}

pub async fn physical_plan(ctx: &SessionContext, sql: &str) -> Arc<dyn ExecutionPlan> {
    let plan = async { ctx.sql(sql).await?.create_physical_plan().await }.await;
    plan.unwrap_or_else(|error| panic!("{sql}\n{error}"))
}

pub async fn explain(ctx: &SessionContext, sql: &str) -> String {
    displayable(physical_plan(ctx, sql).await.as_ref()).indent(false).to_string()
}

pub fn sorted(mut lines: Vec<String>) -> Vec<String> {
    lines.sort();
    lines
}

/// Each row as its values with spaces between them. Floats are rounded, since sums differ in their last bits.
pub fn lines(batches: &[RecordBatch]) -> Vec<String> {
    let options = FormatOptions::new().with_null("NULL");
    let mut lines = Vec::new();
    for batch in batches {
        let formatters: Vec<_> = batch
            .columns()
            .iter()
            .map(|column| ArrayFormatter::try_new(column, &options).unwrap())
            .collect();
        for row in 0..batch.num_rows() {
            let values = batch.columns().iter().zip(&formatters).map(|(column, formatter)| {
                match column.data_type() {
                    DataType::Float64 if column.is_valid(row) => {
                        // The nudge keeps exact halves from rounding either way.
                        let value = column.as_primitive::<Float64Type>().value(row);
                        (((value + 1.234e-8) * 1e4).round() / 1e4 + 0.0).to_string()
                    }
                    _ => formatter.value(row).to_string(),
                }
            });
            lines.push(values.collect::<Vec<_>>().join(" "));
        }
    }
    lines
}

/// The output of a query on unbounded input.
pub struct Running(pub SendableRecordBatchStream);

impl Running {
    pub async fn start(ctx: &SessionContext, sql: &str) -> Self {
        let stream = async { ctx.sql(sql).await?.execute_stream().await }.await;
        Self(stream.unwrap_or_else(|error| panic!("{sql}\n{error}")))
    }

    /// Waits for exactly these rows, in any order.
    pub async fn expect(&mut self, expected: &[&str]) {
        let mut got = Vec::new();
        while got.len() < expected.len() {
            let next = tokio::time::timeout(Duration::from_secs(60), self.0.try_next()).await;
            let batch =
                next.unwrap_or_else(|_| panic!("got only {got:?} of {expected:?}")).unwrap();
            got.extend(lines(batch.as_ref().map(std::slice::from_ref).expect("the query ended")));
        }
        assert_eq!(sorted(got), sorted(expected.iter().map(|&row| row.to_owned()).collect()));
    }

    /// Lets the query read all that was sent. On a one-thread runtime this involves no timing.
    pub async fn expect_nothing(&mut self) {
        for _ in 0..20 {
            assert!(self.0.try_next().now_or_never().is_none(), "the query gave a result");
            tokio::task::yield_now().await;
        }
    }

    pub async fn expect_end(mut self) {
        assert!(self.0.try_next().await.unwrap().is_none());
    }
}
