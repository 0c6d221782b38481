//! Reads a Kafka topic. Offsets are kept in checkpoints, not in a consumer group.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use datafusion::common::plan_err;
use datafusion::error::Result;
use rdkafka::consumer::base_consumer::PartitionQueue;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::BorrowedMessage;
use rdkafka::topic_partition_list::TopicPartitionListElem;
use rdkafka::{Message, Offset, TopicPartitionList};
use tokio::sync::{Notify, mpsc};
use transom_datafusion::transom::Moment;

use super::batcher::Batcher;
use super::{Decoding, Feed, Piece, Positions, Scan, spawn};
use crate::kafka::{Reports, Topic, blocking};
use crate::options::Options;

const DEFAULTS: [(&str, &str); 8] = [
    ("group.id", "transom"),
    // These hold for each partition. A queued message costs some 300 bytes beyond the size that
    // counts here, and a whole fetch is queued at once, however far it decompresses.
    ("queued.min.messages", "4000"),
    ("queued.max.messages.kbytes", "4096"),
    ("max.partition.fetch.bytes", "262144"),
    // A partition whose queue was full waits out both: the next fetch asks only for the others, and
    // the broker holds that while they are idle.
    ("fetch.queue.backoff.ms", "2"),
    ("fetch.wait.max.ms", "10"),
    ("check.crcs", "true"),
    // Messages that retention has removed are not skipped unasked.
    ("auto.offset.reset", "error"),
];

/// How often the client's reports are taken.
const REPORTS_EVERY: Duration = Duration::from_millis(250);

pub(crate) struct KafkaSource {
    topic: Arc<Topic>,
    decoding: Arc<Decoding>,
    partitions: Option<Vec<i32>>,
    start: Start,
    /// Whether a partition ends at its last message.
    ends: bool,
}

#[derive(Clone, Copy)]
enum Start {
    Earliest,
    Latest,
    Offset(i64),
    /// Milliseconds since 1970.
    Time(i64),
}

impl Start {
    fn parse(text: &str) -> Option<Self> {
        match (text.trim().to_lowercase().as_str(), text.parse()) {
            ("earliest", _) => Some(Self::Earliest),
            ("latest", _) => Some(Self::Latest),
            (_, Ok(Moment::Integer(offset @ 0..))) => Some(Self::Offset(offset)),
            (_, Ok(Moment::Local(nanos @ 0..) | Moment::Instant(nanos @ 0..))) => {
                (nanos / 1_000_000).try_into().ok().map(Self::Time)
            }
            _ => None,
        }
    }
}

impl KafkaSource {
    pub fn new(topic: Topic, decoding: Arc<Decoding>, options: &mut Options) -> Result<Self> {
        if decoding.format.needs_header() {
            return plan_err!("Kafka messages have no header line; leave out 'has_header'");
        }
        let numbers =
            |text: &str| text.split(',').map(|number| number.trim().parse().ok()).collect();
        let start =
            options.parsed("start", "'earliest', 'latest', an offset or a time", Start::parse)?;
        Ok(Self {
            topic: Arc::new(topic),
            decoding,
            partitions: options.parsed("partitions", "numbers, such as '0, 3'", numbers)?,
            start: start.unwrap_or(Start::Earliest),
            ends: options.choice("end", &[("never", false), ("latest", true)])? == Some(true),
        })
    }

    pub fn topic(&self) -> Arc<Topic> {
        Arc::clone(&self.topic)
    }

    pub async fn scan(self: &Arc<Self>) -> Result<Box<dyn Scan>> {
        let source = Arc::clone(self);
        blocking(move || {
            let fixed = [
                ("enable.auto.commit", "false"),
                ("enable.auto.offset.store", "false"),
                ("enable.partition.eof", if source.ends { "true" } else { "false" }),
            ];
            let consumer: Arc<BaseConsumer<Reports>> =
                Arc::new(source.topic.client(&DEFAULTS, &fixed)?);
            let serve = || while consumer.poll(Duration::from_millis(10)).is_some() {};
            let mut partitions = source.topic.partitions(consumer.client(), serve)?;
            if let Some(chosen) = &source.partitions {
                if let Some(missing) = chosen.iter().find(|it| !partitions.contains(it)) {
                    return Err(source
                        .topic
                        .error(format!("it has no partition {missing}, only {partitions:?}")));
                }
                partitions.retain(|partition| chosen.contains(partition));
            }
            Ok(Box::new(KafkaScan {
                source,
                _closer: Arc::new(Closer(Some(Arc::clone(&consumer)))),
                consumer,
                partitions: partitions.into(),
            }) as _)
        })
        .await
    }
}

#[derive(Clone)]
struct KafkaScan {
    source: Arc<KafkaSource>,
    consumer: Arc<BaseConsumer<Reports>>,
    partitions: Arc<[i32]>,
    /// After `consumer`, so that it is dropped last.
    _closer: Arc<Closer>,
}

/// Closing a consumer waits for its brokers, so that happens on a thread of its own.
struct Closer(Option<Arc<BaseConsumer<Reports>>>);

impl Drop for Closer {
    fn drop(&mut self) {
        let consumer = self.0.take();
        drop(std::thread::Builder::new().spawn(move || drop(consumer)));
    }
}

impl KafkaScan {
    /// Where a first run starts. A partition without a position starts at its first message.
    fn first_positions(&self) -> Result<Positions> {
        let look_up = |time| {
            let times = self.list(|_| time)?;
            let found = self.consumer.offsets_for_times(times, self.source.topic.timeout);
            let found = found.map_err(|error| self.source.topic.error(error))?;
            let position = |entry: &TopicPartitionListElem<'_>| {
                entry.error().map_err(|error| self.source.topic.error(error))?;
                let offset = entry.offset().to_raw().and_then(|offset| offset.try_into().ok());
                Ok(offset.map(|offset| (entry.partition(), offset)))
            };
            found
                .elements()
                .iter()
                .filter_map(|entry| position(entry).transpose())
                .collect::<Result<Positions>>()
        };
        match self.source.start {
            Start::Earliest => Ok(Positions::new()),
            Start::Offset(offset) => {
                Ok(self.partitions.iter().map(|&it| (it, offset.unsigned_abs())).collect())
            }
            Start::Latest => look_up(Offset::End),
            // A partition with nothing so new starts at its end.
            Start::Time(time) => Ok(look_up(Offset::End)?
                .into_iter()
                .chain(look_up(Offset::Offset(time))?)
                .collect()),
        }
    }

    fn list(&self, offset: impl Fn(i32) -> Offset) -> Result<TopicPartitionList> {
        let (mut list, topic) = (TopicPartitionList::new(), &self.source.topic);
        for &partition in self.partitions.iter() {
            list.add_partition_offset(&topic.name, partition, offset(partition))
                .map_err(|error| topic.error(error))?;
        }
        Ok(list)
    }

    /// Takes the client's reports. It reconnects by itself, so most errors only need waiting out.
    fn serve(&self) -> Result<()> {
        use RDKafkaErrorCode::{
            TopicAuthorizationFailed, UnknownPartition, UnknownTopicOrPartition,
        };
        let topic = &self.source.topic;
        loop {
            match self.consumer.poll(Duration::ZERO) {
                Some(Ok(_)) => {
                    return Err(topic.error("a message came outside its partition's queue"));
                }
                Some(Err(
                    error @ (KafkaError::MessageConsumptionFatal(_)
                    | KafkaError::MessageConsumption(
                        TopicAuthorizationFailed | UnknownPartition | UnknownTopicOrPartition,
                    )),
                )) => return Err(topic.error(error)),
                Some(Err(_)) => {}
                None => break,
            }
        }
        let has_grown = self.consumer.context().last_partition() > self.partitions.last().copied();
        match has_grown && self.source.partitions.is_none() {
            true => Err(topic.error("it has new partitions; start the job again to read them")),
            false => Ok(()),
        }
    }

    /// `queue` comes before `scan`, to be dropped first even if this never starts: librdkafka cannot
    /// close a client whose queues are alive.
    async fn read(
        queue: PartitionQueue<Reports>,
        scan: Self,
        partition: i32,
        sender: mpsc::Sender<Piece>,
    ) -> Result<()> {
        // This goes on while the partition waits for a slow query, which is when the lag matters.
        let serve = async {
            loop {
                tokio::time::sleep(REPORTS_EVERY).await;
                scan.serve()?;
            }
        };
        tokio::select! {
            outcome = scan.read_messages(partition, queue, sender) => outcome,
            failure = serve => failure,
        }
    }

    async fn read_messages(
        &self,
        partition: i32,
        mut queue: PartitionQueue<Reports>,
        sender: mpsc::Sender<Piece>,
    ) -> Result<()> {
        use RDKafkaErrorCode::{AutoOffsetReset, NetworkException, RequestTimedOut};
        let has_messages = Arc::new(Notify::new());
        let signal = Arc::clone(&has_messages);
        queue.set_nonempty_callback(move || signal.notify_one());
        let mut batcher =
            Batcher::new(&self.source.decoding, format!("partition {partition}, offset"), sender);
        let error = loop {
            let push = |it: BorrowedMessage<'_>| {
                batcher.push(it.offset().unsigned_abs(), it.payload().unwrap_or_default())
            };
            match queue.poll(Duration::ZERO).map(|message| message.map(push)) {
                Some(Ok(false)) => {}
                Some(Ok(true)) => batcher.flush().await?,
                // The client fetches again by itself.
                Some(Err(KafkaError::MessageConsumption(RequestTimedOut | NetworkException))) => {}
                Some(Err(error)) => break error,
                None => drop(batcher.wait_for(has_messages.notified()).await?),
            }
        };
        let cause = self.consumer.context().last_error().unwrap_or_else(|| error.to_string());
        batcher.flush().await?;
        let way_out = match error {
            KafkaError::PartitionEOF(_) => return Ok(()),
            KafkaError::MessageConsumption(AutoOffsetReset) => {
                ". To go on without the missing messages, set 'kafka.auto.offset.reset' 'earliest'"
            }
            _ => "",
        };
        Err(self.source.topic.error(format!("partition {partition}: {cause}{way_out}")))
    }
}

#[async_trait]
impl Scan for KafkaScan {
    fn origin(&self) -> Option<String> {
        Some(format!("topic {}", self.source.topic.name))
    }

    fn partitions(&self) -> Vec<i32> {
        self.partitions.to_vec()
    }

    async fn open(&self, from: Option<&Positions>) -> Result<Vec<Feed>> {
        let (scan, topic) = (self.clone(), &self.source.topic);
        let from = match from {
            Some(positions) => positions.clone(),
            None => blocking(move || scan.first_positions()).await?,
        };
        // With a queue each, a partition is silent only if it has no messages.
        let feed = |&partition: &i32| {
            let queue = self.consumer.split_partition_queue(&topic.name, partition);
            let queue =
                queue.ok_or_else(|| topic.error(format!("it has no partition {partition}")))?;
            let pieces = spawn(|sender| Self::read(queue, self.clone(), partition, sender));
            Ok(Feed { pieces, start: from.get(&partition).copied() })
        };
        let feeds = self.partitions.iter().map(feed).collect::<Result<_>>()?;
        let offset = |partition| {
            from.get(&partition).map_or(Offset::Beginning, |&it| Offset::Offset(it.cast_signed()))
        };
        self.consumer.assign(&self.list(offset)?).map_err(|error| topic.error(error))?;
        Ok(feeds)
    }

    fn lag(&self, positions: &Positions) -> Option<u64> {
        let backlog = |partition: &i32| {
            self.consumer.context().backlog(*partition, positions.get(partition).copied())
        };
        self.partitions.iter().map(backlog).sum()
    }

    fn trouble(&self) -> Option<String> {
        self.source.topic.trouble(self.consumer.context())
    }
}
