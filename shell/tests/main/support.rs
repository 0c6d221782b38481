use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use datafusion::arrow::csv::WriterBuilder;
use datafusion::error::Result;
use rdkafka::ClientConfig;
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{BaseProducer, BaseRecord, DefaultProducerContext, Producer};
use transom_shell::{Session, Settings};

/// Only a hang takes this long.
const PATIENCE: Duration = Duration::from_secs(60);

/// A session, and two brokers that have the topics `ticks`, with two partitions, and `sums`.
pub struct Rig {
    pub session: Session,
    pub cluster: MockCluster<'static, DefaultProducerContext>,
}

impl Rig {
    pub fn new() -> Self {
        let cluster = MockCluster::new(2).unwrap();
        cluster.create_topic("ticks", 2, 2).unwrap();
        cluster.create_topic("sums", 1, 2).unwrap();
        Self { session: Session::new(&Settings::default()).unwrap(), cluster }
    }

    pub fn send(&self, partition: i32, messages: &[impl AsRef<[u8]>]) {
        let mut config = ClientConfig::new();
        config
            .set("bootstrap.servers", self.cluster.bootstrap_servers())
            .set("compression.type", "gzip");
        let producer: BaseProducer = config.create().unwrap();
        for message in messages {
            producer
                .send(
                    BaseRecord::<(), _>::to("ticks").partition(partition).payload(message.as_ref()),
                )
                .unwrap();
        }
        producer.flush(PATIENCE).unwrap();
    }

    /// Adds a message to partition 0 of `ticks`. No client gets a checksum wrong, so this is a
    /// Produce request (version 3) by hand.
    pub fn send_with_wrong_checksum(&self, message: [u8; 3]) {
        let sized = |parts: &[&[u8]]| {
            let bytes = parts.concat();
            [&(bytes.len() as u32).to_be_bytes()[..], &bytes].concat()
        };
        let (zero, one, null) = (&[0; 4], &1_u32.to_be_bytes(), &[0xff; 2]);
        let (format, checksum, flags_and_times, no_producer) = (&[2], zero, &[0; 22], &[0xff; 14]);
        let record = [&[18, 0, 0, 0, 1, 6][..], &message, &[0]].concat();
        let batch = sized(&[zero, format, checksum, flags_and_times, no_producer, one, &record]);
        let records = sized(&[&[0; 8], &batch]);
        let (produce, acks, timeout) = (&[0, 0, 0, 3], &[0, 1], &10_000_u32.to_be_bytes());
        let request = sized(&[
            produce,
            zero,
            null,
            null,
            acks,
            timeout,
            one,
            b"\0\x05ticks",
            one,
            zero,
            &records,
        ]);

        self.cluster.partition_leader("ticks", 0, Some(1)).unwrap();
        let brokers = self.cluster.bootstrap_servers();
        let mut leader = TcpStream::connect(brokers.split(',').next().unwrap()).unwrap();
        leader.write_all(&request).unwrap();
        leader.read_exact(&mut [0; 4]).unwrap();
    }

    /// Declares the topic `name` as a stream of `t` and `v`.
    pub async fn declare(&self, name: &str, format: &str, options: &str) {
        let brokers = self.cluster.bootstrap_servers();
        self.rows(&format!(
            "CREATE OR REPLACE UNBOUNDED EXTERNAL TABLE {name} (t BIGINT, v BIGINT) STORED AS {format}
             LOCATION 'kafka://{brokers}/{name}' OPTIONS ('kafka.reconnect.backoff.max.ms' 200, {options})"
        ))
        .await;
    }

    /// The rows of the last statement as sorted lines.
    pub async fn rows(&self, sql: &str) -> Vec<String> {
        self.try_rows(sql).await.unwrap_or_else(|error| panic!("{sql}: {error}"))
    }

    pub async fn error(&self, sql: &str) -> String {
        self.try_rows(sql).await.unwrap_err().to_string()
    }

    /// Waits until `sql` gives these rows.
    pub async fn until(&self, sql: &str, expected: &[&str]) {
        let start = Instant::now();
        loop {
            let rows = self.rows(sql).await;
            if rows == expected {
                return;
            }
            assert!(
                start.elapsed() < PATIENCE,
                "{sql} gives {rows:?}; {:?}",
                self.rows("SHOW JOBS").await
            );
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    async fn try_rows(&self, sql: &str) -> Result<Vec<String>> {
        let run = async { self.session.sql(sql).await?.collect().await };
        let mut writer = WriterBuilder::new().with_header(false).build(Vec::new());
        for batch in tokio::time::timeout(PATIENCE, run).await.expect(sql)? {
            writer.write(&batch)?;
        }
        let text = String::from_utf8(writer.into_inner()).unwrap();
        let mut lines: Vec<_> = text.lines().map(str::to_owned).collect();
        lines.sort();
        Ok(lines)
    }
}
