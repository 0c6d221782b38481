//! Writes each row as a Kafka message.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use datafusion::arrow::array::{Array, RecordBatch};
use datafusion::arrow::util::display::array_value_to_string;
use datafusion::error::Result;
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::producer::{BaseRecord, Producer, ThreadedProducer};

use super::{Sink, Trouble};
use crate::format::Encoder;
use crate::kafka::{Reports, Topic, blocking};

/// Retries neither repeat nor reorder messages, keys go where Java's client puts them, and a slow
/// broker holds the job back before 16 MB wait.
const DEFAULTS: [(&str, &str); 3] = [
    ("enable.idempotence", "true"),
    ("partitioner", "murmur2_random"),
    ("queue.buffering.max.kbytes", "16384"),
];

const RETRY_EVERY: Duration = Duration::from_millis(2);

pub(crate) struct KafkaSink {
    topic: Arc<Topic>,
    producer: ThreadedProducer<Reports>,
    encoder: Encoder,
    key: Option<usize>,
}

impl KafkaSink {
    pub async fn open(topic: Arc<Topic>, encoder: Encoder, key: Option<usize>) -> Result<Self> {
        blocking(move || {
            let producer: ThreadedProducer<Reports> = topic.client(&DEFAULTS, &[])?;
            topic.partitions(producer.client(), || ())?;
            Ok(Self { topic, producer, encoder, key })
        })
        .await
    }

    /// Queues `message`, and waits for room if need be.
    fn send(&self, mut message: BaseRecord<'_, str, [u8]>) -> Result<()> {
        use RDKafkaErrorCode::{MessageSizeTooLarge, QueueFull};
        let mut was_empty = false;
        while let Err((error, returned)) = self.producer.send(message) {
            self.check_deliveries()?;
            let too_large = |limit| {
                let bytes = returned.payload.map_or(0, <[u8]>::len);
                self.topic
                    .error(format!("a row of {bytes} bytes is too large; raise 'kafka.{limit}'"))
            };
            match error.rdkafka_error_code() {
                Some(QueueFull) if was_empty => {
                    return Err(too_large("queue.buffering.max.kbytes"));
                }
                Some(QueueFull) => std::thread::sleep(RETRY_EVERY),
                Some(MessageSizeTooLarge) => return Err(too_large("message.max.bytes")),
                _ => return Err(self.topic.error(error)),
            }
            (message, was_empty) = (returned, self.producer.in_flight_count() == 0);
        }
        Ok(())
    }

    fn check_deliveries(&self) -> Result<()> {
        // After a fatal error, messages report only that they were purged.
        let fatal = self.producer.client().fatal_error().map(|(_, cause)| cause);
        let lost = || self.producer.context().lost_message().map(|error| error.to_string());
        let Some(cause) = fatal.or_else(lost) else { return Ok(()) };
        Err(self.topic.error(format!("a message could not be delivered: {cause}")))
    }
}

#[async_trait]
impl Sink for KafkaSink {
    async fn write(&mut self, rows: RecordBatch) -> Result<()> {
        let (mut records, mut row) = (self.encoder.records(&rows)?, 0);
        while let Some((_, record)) = records.next_record(true) {
            let keys = self.key.map(|column| rows.column(column)).filter(|keys| keys.is_valid(row));
            let key = keys.map(|keys| array_value_to_string(keys, row)).transpose()?;
            self.send(BaseRecord {
                key: key.as_deref(),
                ..BaseRecord::to(&self.topic.name).payload(record)
            })?;
            row += 1;
        }
        self.check_deliveries()
    }

    async fn prepare(&mut self) -> Result<Option<u64>> {
        while self.producer.in_flight_count() > 0 {
            self.check_deliveries()?;
            tokio::time::sleep(RETRY_EVERY).await;
        }
        self.check_deliveries().map(|()| None)
    }

    fn trouble(&self) -> Option<Trouble> {
        let (topic, reports) = (Arc::clone(&self.topic), Arc::clone(self.producer.context()));
        Some(Box::new(move || topic.trouble(&reports)))
    }
}
