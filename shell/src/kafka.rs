//! What reading and writing Kafka have in common: the topic, and a client's set-up and reports.

use std::collections::HashMap;
use std::fmt::Display;
use std::time::{Duration, Instant};

use datafusion::common::plan_err;
use datafusion::error::{DataFusionError, Result};
use parking_lot::Mutex;
use rdkafka::client::Client;
use rdkafka::config::FromClientConfigAndContext;
use rdkafka::consumer::ConsumerContext;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{DeliveryResult, ProducerContext};
use rdkafka::{ClientConfig, ClientContext, Statistics};

use crate::options::{Options, quoted};
use crate::secrets;

/// librdkafka's own pause before it asks for metadata again.
const ASK_AGAIN_AFTER: Duration = Duration::from_millis(100);

/// A topic, and how to reach it.
pub(crate) struct Topic {
    pub name: String,
    brokers: String,
    /// The user's client properties.
    properties: Vec<(String, String)>,
    /// How long the brokers may take to answer when a query starts.
    pub timeout: Duration,
}

impl Topic {
    /// `address` is `host:port,host:port/topic`.
    pub fn new(address: &str, options: &mut Options) -> Result<Self> {
        let is_legal = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
        let Some((brokers, name)) = address.split_once('/').filter(|(brokers, name)| {
            !brokers.is_empty() && !name.is_empty() && name.chars().all(is_legal)
        }) else {
            return plan_err!(
                "write the LOCATION as 'kafka://host:9092/topic', with commas between brokers"
            );
        };
        Ok(Self {
            name: name.to_owned(),
            brokers: brokers.to_owned(),
            properties: options.prefixed("kafka."),
            timeout: options.duration("connect_timeout")?.unwrap_or(Duration::from_secs(10)),
        })
    }

    /// A client with the user's properties over `defaults`, and `fixed` ones over those.
    pub fn client<T: FromClientConfigAndContext<Reports>>(
        &self,
        defaults: &[(&str, &str)],
        fixed: &[(&str, &str)],
    ) -> Result<T> {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", &self.brokers).set("statistics.interval.ms", "1000");
        let properties =
            self.properties.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        for (name, value) in defaults.iter().copied().chain(properties).chain(fixed.iter().copied())
        {
            config.set(name, value);
        }
        config.create_with_context(Reports::default()).map_err(|error| match error {
            KafkaError::ClientConfig(_, cause, name, _) => {
                self.error(format!("'kafka.{name}': {cause}"))
            }
            other => self.error(other),
        })
    }

    /// The topic's partitions. It blocks. `serve` makes the client give its reports.
    pub fn partitions(&self, client: &Client<Reports>, serve: impl FnOnce()) -> Result<Vec<i32>> {
        let start = Instant::now();
        loop {
            let metadata = match client.fetch_metadata(Some(&self.name), self.timeout) {
                Ok(metadata) => metadata,
                Err(error) => {
                    serve();
                    let cause = client.context().last_error().unwrap_or_else(|| error.to_string());
                    let (brokers, timeout) = (&self.brokers, self.timeout);
                    return Err(
                        self.error(format!("no answer from {brokers} in {timeout:?}: {cause}"))
                    );
                }
            };
            let topic = metadata.topics().first().ok_or_else(|| self.error("it does not exist"))?;
            match topic.error().map(RDKafkaErrorCode::from) {
                None => {
                    let mut partitions: Vec<_> =
                        topic.partitions().iter().map(|it| it.id()).collect();
                    partitions.sort_unstable();
                    return Ok(partitions);
                }
                // The topic is being created.
                Some(RDKafkaErrorCode::LeaderNotAvailable) if start.elapsed() < self.timeout => {
                    std::thread::sleep(ASK_AGAIN_AFTER)
                }
                Some(code) => {
                    return Err(
                        self.error(format!("{code}; check that it exists and that you may use it"))
                    );
                }
            }
        }
    }

    /// Why a client can reach no broker, if it cannot.
    pub fn trouble(&self, reports: &Reports) -> Option<String> {
        let reported = reports.0.lock();
        let cause = reported.last_error.as_deref().unwrap_or("none is connected");
        let error = || self.error(format!("waiting for a broker: {cause}")).message().into_owned();
        reported.is_cut_off.then(error)
    }

    /// An error about this topic. librdkafka's messages can quote properties.
    pub fn error(&self, cause: impl Display) -> DataFusionError {
        let secret = self
            .properties
            .iter()
            .filter(|(name, value)| secrets::is_secret(name) && !value.is_empty());
        let cause =
            secret.fold(cause.to_string(), |text, (_, value)| text.replace(value, secrets::HIDDEN));
        DataFusionError::Execution(format!("Kafka topic {}: {cause}", quoted(&self.name)))
    }
}

/// What a client has reported.
#[derive(Default)]
pub(crate) struct Reports(Mutex<Reported>);

#[derive(Default)]
struct Reported {
    last_error: Option<String>,
    is_cut_off: bool,
    /// The first offset, and the offset after the last, of each partition. They are negative until known.
    offsets: HashMap<i32, (i64, i64)>,
    lost_message: Option<KafkaError>,
}

impl Reports {
    pub fn last_error(&self) -> Option<String> {
        self.0.lock().last_error.clone()
    }

    /// The messages of `partition` from the offset `next`, or from its start.
    pub fn backlog(&self, partition: i32, next: Option<u64>) -> Option<u64> {
        let (first, end) = *self.0.lock().offsets.get(&partition)?;
        Some(u64::try_from(end).ok()?.saturating_sub(next.unwrap_or(first.max(0).unsigned_abs())))
    }

    pub fn last_partition(&self) -> Option<i32> {
        self.0.lock().offsets.keys().copied().max()
    }

    /// Why a message could not be delivered, if any could not.
    pub fn lost_message(&self) -> Option<KafkaError> {
        self.0.lock().lost_message.clone()
    }
}

impl ClientContext for Reports {
    fn error(&self, error: KafkaError, reason: &str) {
        use RDKafkaErrorCode::{AllBrokersDown, PartitionEOF};
        // Neither gives a cause.
        if !matches!(error.rdkafka_error_code(), Some(AllBrokersDown | PartitionEOF)) {
            self.0.lock().last_error = Some(reason.to_owned());
        }
    }

    fn stats(&self, statistics: Statistics) {
        let partitions = statistics.topics.values().flat_map(|topic| topic.partitions.values());
        let known = partitions.filter(|it| it.partition >= 0 && !it.unknown);
        let mut reported = self.0.lock();
        reported.offsets = known.map(|it| (it.partition, (it.lo_offset, it.hi_offset))).collect();
        let mut brokers = statistics.brokers.values().filter(|it| it.source != "logical");
        reported.is_cut_off = !brokers.any(|broker| broker.state == "UP");
    }
}

impl ConsumerContext for Reports {}

impl ProducerContext for Reports {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        if let Err((error, _)) = result {
            self.0.lock().lost_message.get_or_insert_with(|| error.clone());
        }
    }
}

/// Runs a client's blocking call off the runtime's own threads.
pub(crate) async fn blocking<T: Send + 'static>(
    call: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(call)
        .await
        .map_err(|error| DataFusionError::ExecutionJoin(Box::new(error)))?
}
