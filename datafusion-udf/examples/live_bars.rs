//! Makes minute bars from an endless feed of trades, and prints each bar as its minute closes.
//!
//!     cargo run --release -p transom-datafusion --example live_bars

use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, Float64Array, RecordBatch, StringArray, TimestampSecondArray,
};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::util::pretty::print_batches;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use datafusion::prelude::SessionContext;
use futures::{TryStreamExt, stream};

#[tokio::main]
pub async fn main() -> Result<()> {
    let ctx = SessionContext::new();
    transom_datafusion::register(&ctx)?;

    let schema = trades_at(0)?.schema();
    let trades = StreamingTable::try_new(Arc::clone(&schema), vec![Arc::new(Exchange(schema))])?;
    ctx.register_table("trades", Arc::new(trades.with_infinite_table(true)))?;

    let sql = "SELECT window_start, sym, min(price) AS low, max(price) AS high, count(*) AS trades
               FROM tumble(trades, ts, INTERVAL '1 minute', watermark => '5 seconds')
               GROUP BY window_start, sym
               LIMIT 6";
    let mut bars = ctx.sql(sql).await?.execute_stream().await?;
    while let Some(batch) = bars.try_next().await? {
        print_batches(&[batch])?;
    }
    Ok(())
}

/// Stands in for a real feed, with two trades every second.
#[derive(Debug)]
struct Exchange(SchemaRef);

impl PartitionStream for Exchange {
    fn schema(&self) -> &SchemaRef {
        &self.0
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        Box::pin(RecordBatchStreamAdapter::new(
            Arc::clone(&self.0),
            stream::iter((0..).map(trades_at)),
        ))
    }
}

fn trades_at(second: i64) -> Result<RecordBatch> {
    let drift = (second % 97) as f64 / 4.0;
    Ok(RecordBatch::try_from_iter([
        ("ts", Arc::new(TimestampSecondArray::from(vec![1_736_155_800 + second; 2])) as ArrayRef),
        ("sym", Arc::new(StringArray::from(vec!["ACME", "GLOBEX"]))),
        ("price", Arc::new(Float64Array::from(vec![100.0 + drift, 50.0 - drift]))),
    ])?)
}
