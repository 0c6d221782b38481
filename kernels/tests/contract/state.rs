//! What a stream holds: nothing of a failed push, and nothing of what has expired.

use std::sync::Arc;

use arrow_array::{
    Array, ArrayRef, DictionaryArray, Int32Array, Int64Array, RecordBatch, StringArray,
};
use proptest::prelude::*;
use transom::Duration::Integer as Ticks;
use transom::{Aggregator, Error, EventTime, Filling, Plan, Query, Stream, Window, WindowKind};

use crate::aggregates::{metric, window_kinds};
use crate::case::Case;
use crate::drive::{Call, Cuts, Streamed};
use crate::generate::{self, any_streams, bars, cases, check, filled, with_clocks};
use crate::row::Row;
use crate::time_type::TimeType;

#[test]
fn a_failed_push_changes_nothing() {
    let shapes = prop_oneof![generate::tumbles(), generate::hops(), generate::sessions()].boxed();
    check(
        (with_clocks(cases(shapes, bars())), Cuts::any(), Call::some(), any::<bool>()),
        |(mut case, cuts, mut calls, fills)| {
            // Under a hold the poisoned window would not expire.
            calls.retain(|call| !matches!(call, Call::Hold(_)));
            if fills && !matches!(case.query.window.kind, WindowKind::Session { .. }) {
                case = filled(case);
            }
            case.query.metrics.push(metric("sum(big)"));
            (case.query.event_time.max_ahead, case.query.event_time.resolution) = (None, None);
            case.rows.iter_mut().for_each(|row| row.big = Some(1));
            // After rows that change and close the real windows, a window whose sum overflows expires.
            let huge =
                |time, key| Row { time: Some(time), key, big: Some(i64::MAX), ..Row::default() };
            let mut poison = case.rows.clone();
            poison.extend([huge(600, 9), huge(600, 9), huge(800, 9)]);
            let poison = case.batch(&poison);
            let disturbed =
                Streamed::run(&case, &cuts, &calls, Stream::new(&case.plan())?, |stream| {
                    let before = stream.counters();
                    assert!(matches!(stream.push(&poison), Err(Error::Overflow(_))));
                    let after = stream.counters();
                    assert_eq!(
                        (after.rows_in, after.late, after.emitted, after.keys),
                        (before.rows_in, before.late, before.emitted, before.keys)
                    );
                    Ok(())
                })?;
            disturbed.same_as(&Streamed::unbroken(&case, &cuts, &calls)?, &case)
        },
    );
}

#[test]
fn reading_the_open_windows_changes_nothing() {
    check((any_streams(), Cuts::any(), Call::some()), |(case, cuts, calls)| {
        let read = |stream: &mut Stream| stream.open_windows().map(drop);
        let disturbed = Streamed::run(&case, &cuts, &calls, Stream::new(&case.plan())?, read)?;
        disturbed.same_as(&Streamed::unbroken(&case, &cuts, &calls)?, &case)
    });
}

#[test]
fn state_stays_flat_under_ever_new_keys() {
    for window in window_kinds() {
        let keeps_keys = matches!(
            window.kind,
            WindowKind::Count { .. } | WindowKind::Cumulate { size: None, .. }
        );
        let metrics = ["count()", "first(word)", "median(x)", "mode(view)"].map(metric).to_vec();
        let mut query = Query { metrics, ..Query::new(window.clone(), "ts") }.watermark(Ticks(2));
        query.event_time.key_ttl = keeps_keys.then_some(Ticks(20));
        let mut case = Case::new(TimeType::Int64, query, Vec::new());
        case.tuning.forgotten_keys = 200;
        let mut stream = Stream::new(&case.plan()).unwrap();
        let push = |batch: u16| {
            let row = |number: u16| Row {
                time: Some(i64::from(number / 10)),
                key: number / 2,
                x: Some(1.0),
                word: Some("twelve bytes, and more"),
                ..Row::default()
            };
            stream
                .push(&case.batch(&(batch * 100..(batch + 1) * 100).map(row).collect::<Vec<_>>()))
                .unwrap();
            stream.counters()
        };
        let history: Vec<_> = (0..100).map(push).collect();
        let (early, late) = history.split_at(25);
        let most_bytes = |counters: &[transom::Counters]| {
            counters.iter().map(|now| now.state_bytes).max().unwrap()
        };
        assert!(most_bytes(late) <= most_bytes(early) * 3 / 2, "{window:?}: {:?}", late.last());
        assert!(late.iter().all(|now| now.keys <= 300), "{window:?}: {:?}", late.last());
    }
}

/// The `(start, end)` of key 0's windows, as they come out while key 2 has a row at every tick.
fn windows_of_a_quiet_key(query: Query, times: &[i64]) -> Vec<(i64, i64)> {
    let at = |time: i64| {
        let keys = times.iter().filter(move |&&own| own == time).map(|_| 0).chain([2]);
        keys.map(move |key| Row { time: Some(time), key, ..Row::default() })
    };
    let case = Case::new(
        TimeType::Int64,
        query.metric(metric("count()")),
        (0..100).flat_map(at).collect(),
    );
    let output = Stream::new(&case.plan()).unwrap().push(&case.batch(&case.rows)).unwrap();
    case.read(&output.windows)
        .iter()
        .filter(|row| row.key == 0)
        .map(|row| (row.start, row.end))
        .collect()
}

#[test]
fn key_ttl_ends_filling_and_counting_and_closes_an_idle_keys_windows() {
    let query = |window, watermark, key_watermark| {
        let event_time = EventTime {
            watermark,
            key_watermark,
            key_ttl: Some(Ticks(25)),
            ..EventTime::default()
        };
        Query { event_time, ..Query::new(window, "ts") }
    };
    let (tens, at_once) = (Window::tumble(Ticks(10)), Some(Ticks(0)));
    let filling = Query { fill: Some(Filling::default()), ..query(tens.clone(), at_once, None) };
    assert_eq!(windows_of_a_quiet_key(filling, &[7, 81]), [(0, 10), (10, 20), (20, 30), (80, 90)]);
    let counting = query(Window::count(2, 2), at_once, None);
    assert_eq!(windows_of_a_quiet_key(counting, &[1, 2, 3, 90, 91]), [(0, 2), (2, 3), (0, 2)]);
    assert_eq!(windows_of_a_quiet_key(query(tens, None, at_once), &[7]), [(0, 10)]);
}

#[test]
fn one_stray_time_allocates_nothing() {
    let rows = [0, 1 << 60, -(1 << 60)].map(|time| Row { time: Some(time), ..Row::default() });
    let query = Query::new(Window::hop(Ticks(1), Ticks(3)), "ts").metric(metric("count()"));
    let case = Case::new(TimeType::Int64, query, rows.to_vec());
    let mut aggregator = Aggregator::new(&case.plan());
    aggregator.push(&case.batch(&rows)).unwrap();
    assert!(aggregator.memory_size() < 1 << 20);
    assert_eq!(case.read(&aggregator.finish().unwrap()).len(), 9);
}

#[test]
fn held_rows_count_a_shared_dictionary_once() {
    let entries = StringArray::from_iter_values((0..100_000).map(|key| key.to_string()));
    let entries_size = entries.get_buffer_memory_size();
    let keys = DictionaryArray::new(Int32Array::from_iter_values(0..100), Arc::new(entries));
    let batch = RecordBatch::try_from_iter([
        ("ts", Arc::new(Int64Array::from_iter_values(0..100)) as ArrayRef),
        ("key", Arc::new(keys)),
    ])
    .unwrap();
    let mut query = Query::new(Window::count(2, 2), "ts");
    query.by.push("key".to_owned());
    let mut aggregator = Aggregator::new(&Plan::new(&query, &batch.schema()).unwrap());
    (0..50).for_each(|_| aggregator.push(&batch).unwrap());
    assert!((entries_size / 2..entries_size * 2).contains(&aggregator.memory_size()));
}
