//! Nexmark's window queries, and a generator for the columns that they read.
//!
//! As in Nexmark, of every 50 events one is a new person, three are auctions and the rest are bids,
//! which go mostly to a few recent auctions and come mostly from a few recent people. Events are
//! 0.1 ms apart, and up to a second out of order.

use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, Int64Array, RecordBatch, StringViewArray, TimestampMillisecondArray,
};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use datafusion::prelude::SessionContext;

/// Those on event time, whose results do not depend on how fast they run.
pub const EVENT_TIME_QUERIES: [(&str, &str); 4] = [
    (
        "q5",
        "WITH counts AS (
            SELECT auction, count(*) AS num, window_start, window_end
            FROM hop(bid, ts, INTERVAL '2' SECOND, INTERVAL '10' SECOND, watermark => '1s')
            GROUP BY auction, window_start, window_end)
         SELECT c.auction, c.num, c.window_end FROM counts c
         JOIN (SELECT max(num) AS most, window_start, window_end FROM counts GROUP BY window_start, window_end) m
         ON c.window_start = m.window_start AND c.window_end = m.window_end AND c.num >= m.most",
    ),
    (
        "q7",
        "SELECT b.auction, b.price, b.bidder, b.ts FROM tumble(bid, ts, INTERVAL '10' SECOND, watermark => '1s') b
         JOIN (SELECT max(price) AS highest, window_end
               FROM tumble(bid, ts, INTERVAL '10' SECOND, watermark => '1s') GROUP BY window_end) m
         ON b.window_end = m.window_end AND b.price = m.highest",
    ),
    (
        "q8",
        "SELECT p.id, p.name, p.window_start
         FROM (SELECT id, name, window_start, window_end
               FROM tumble(person, ts, INTERVAL '10' SECOND, watermark => '1s') GROUP BY id, name, window_start, window_end) p
         JOIN (SELECT seller, window_start, window_end
               FROM tumble(auction, ts, INTERVAL '10' SECOND, watermark => '1s') GROUP BY seller, window_start, window_end) a
         ON p.id = a.seller AND p.window_start = a.window_start AND p.window_end = a.window_end",
    ),
    (
        "q11",
        "SELECT bidder, count(*) AS bids, window_start, window_end
         FROM session(bid, ts, INTERVAL '10' SECOND, by => 'bidder', watermark => '1s')
         GROUP BY bidder, window_start, window_end",
    ),
];

/// q12, with windows short enough that many close during a run.
pub const ARRIVAL_TIME_QUERY: (&str, &str) = (
    "q12",
    "SELECT bidder, count(*) AS bids, window_start, window_end
     FROM tumble(bid, 'proctime()', '20ms') GROUP BY bidder, window_start, window_end",
);

const EVENTS_PER_BATCH: u64 = 8200;

/// A session with the tables `person`, `auction` and `bid`, which stop after `events` events.
pub fn session(events: u64, is_unbounded: bool) -> SessionContext {
    let ctx = SessionContext::new();
    transom_datafusion::register(&ctx).unwrap();
    for (name, make) in
        [("person", people as fn(&[u64]) -> _), ("auction", auctions), ("bid", bids)]
    {
        let schema = make(&[]).schema();
        let generator = Generator { make, events, schema: Arc::clone(&schema) };
        let table = StreamingTable::try_new(schema, vec![Arc::new(generator)]).unwrap();
        ctx.register_table(name, Arc::new(table.with_infinite_table(is_unbounded))).unwrap();
    }
    ctx
}

#[derive(Debug)]
struct Generator {
    make: fn(&[u64]) -> RecordBatch,
    events: u64,
    schema: SchemaRef,
}

impl PartitionStream for Generator {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let (make, events) = (self.make, self.events);
        let batch = move |first: u64| {
            Ok(make(&(first..events.min(first + EVENTS_PER_BATCH)).collect::<Vec<_>>()))
        };
        let batches = (0..events).step_by(EVENTS_PER_BATCH as usize).map(batch);
        Box::pin(RecordBatchStreamAdapter::new(
            Arc::clone(&self.schema),
            futures::stream::iter(batches),
        ))
    }
}

fn people(events: &[u64]) -> RecordBatch {
    let events = of_kind(events, 0..1);
    let names = StringViewArray::from_iter_values(
        events.iter().map(|event| format!("person {}", event % 997)),
    );
    table(&events, [("id", numbers(&events, |event| event / 50)), ("name", Arc::new(names))])
}

fn auctions(events: &[u64]) -> RecordBatch {
    let events = of_kind(events, 1..4);
    table(&events, [("seller", numbers(&events, |event| recent(event / 50, random(event, 1))))])
}

fn bids(events: &[u64]) -> RecordBatch {
    let events = of_kind(events, 4..50);
    let auction = numbers(&events, |event| recent(event / 50 * 3, random(event, 1)));
    let bidder = numbers(&events, |event| recent(event / 50, random(event, 2)));
    table(
        &events,
        [
            ("auction", auction),
            ("bidder", bidder),
            ("price", numbers(&events, |event| random(event, 3) % 100_000_000)),
        ],
    )
}

fn of_kind(events: &[u64], places: std::ops::Range<u64>) -> Vec<u64> {
    events.iter().copied().filter(|event| places.contains(&(event % 50))).collect()
}

/// Half the time the current hot id, and otherwise any of the last thousand.
fn recent(newest: u64, chance: u64) -> u64 {
    if chance.is_multiple_of(2) {
        newest / 100 * 100
    } else {
        newest.saturating_sub(chance / 2 % 1000)
    }
}

fn random(event: u64, column: u64) -> u64 {
    fastrand::Rng::with_seed(event << 2 | column).u64(..)
}

fn numbers(events: &[u64], value: impl Fn(u64) -> u64) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(events.iter().map(|&event| value(event) as i64)))
}

fn table<const N: usize>(events: &[u64], columns: [(&str, ArrayRef); N]) -> RecordBatch {
    let times = events.iter().map(|&event| (event / 10 + random(event, 0) % 1000) as i64);
    let times: ArrayRef = Arc::new(TimestampMillisecondArray::from_iter_values(times));
    RecordBatch::try_from_iter(columns.into_iter().chain([("ts", times)])).unwrap()
}
