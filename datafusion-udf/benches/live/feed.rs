//! An unbounded table whose rows are sent by hand.

use std::sync::{Arc, Mutex};

use datafusion::arrow::array::{Int64Array, RecordBatch, StringArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::catalog::streaming::StreamingTable;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use futures::StreamExt;
use futures::channel::mpsc::{UnboundedSender, unbounded};

/// One partition. Every scan of it gets the rows that are sent after the scan starts.
#[derive(Debug)]
pub struct Feed {
    schema: SchemaRef,
    readers: Mutex<Vec<UnboundedSender<RecordBatch>>>,
}

impl Feed {
    /// A table `(ts, k, v)`.
    pub fn table<const PARTITIONS: usize>(
        time: DataType,
    ) -> (StreamingTable, [Arc<Self>; PARTITIONS]) {
        let fields = [("ts", time), ("k", DataType::Utf8), ("v", DataType::Int64)];
        let schema =
            Arc::new(Schema::new(fields.map(|(name, kind)| Field::new(name, kind, true)).to_vec()));
        Self::with_schema(schema)
    }

    pub fn with_schema<const PARTITIONS: usize>(
        schema: SchemaRef,
    ) -> (StreamingTable, [Arc<Self>; PARTITIONS]) {
        let feeds = std::array::from_fn(|_| {
            Arc::new(Self { schema: Arc::clone(&schema), readers: Mutex::default() })
        });
        let partitions = feeds.iter().map(|feed| Arc::clone(feed) as _).collect();
        (StreamingTable::try_new(schema, partitions).unwrap().with_infinite_table(true), feeds)
    }

    pub fn send(&self, rows: &[(i64, &str, i64)]) {
        let times = Int64Array::from_iter_values(rows.iter().map(|row| row.0));
        let columns = vec![
            cast(&times, self.schema.field(0).data_type()).unwrap(),
            Arc::new(StringArray::from_iter_values(rows.iter().map(|row| row.1))),
            Arc::new(Int64Array::from_iter_values(rows.iter().map(|row| row.2))),
        ];
        self.send_batch(&RecordBatch::try_new(Arc::clone(&self.schema), columns).unwrap());
    }

    pub fn send_batch(&self, batch: &RecordBatch) {
        self.readers.lock().unwrap().retain(|reader| reader.unbounded_send(batch.clone()).is_ok());
    }

    pub fn close(&self) {
        self.readers.lock().unwrap().clear();
    }
}

impl PartitionStream for Feed {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let (sender, receiver) = unbounded();
        self.readers.lock().unwrap().push(sender);
        Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&self.schema), receiver.map(Ok)))
    }
}
