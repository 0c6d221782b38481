//! What a stream holds: nothing of a failed push, and nothing of what has expired.

use proptest::prelude::*;
use transom::Duration::Integer as Ticks;
use transom::{Aggregator, Error, Query, Stream, Window, WindowKind};

use crate::aggregates::{metric, window_kinds};
use crate::case::Case;
use crate::drive::{Cuts, Streamed};
use crate::generate::{self, bars, cases, check, with_clocks};
use crate::row::Row;
use crate::time_type::TimeType;

#[test]
fn a_failed_push_changes_nothing() {
    let shapes = prop_oneof![generate::tumbles(), generate::hops(), generate::sessions()].boxed();
    check((with_clocks(cases(shapes, bars())), Cuts::any()), |(mut case, cuts)| {
        case.query.metrics.push(metric("sum(big)"));
        (case.query.event_time.max_ahead, case.query.event_time.resolution) = (None, None);
        case.rows.iter_mut().for_each(|row| row.big = Some(1));
        // After rows that change and close the real windows, a window whose sum overflows expires.
        let huge = |time, key| Row { time: Some(time), key, big: Some(i64::MAX), ..Row::default() };
        let mut poison = case.rows.clone();
        poison.extend([huge(200, 9), huge(200, 9), huge(400, 9)]);
        let poison = case.batch(&poison);
        let disturbed = Streamed::run(&case, &cuts, Stream::new(&case.plan())?, |stream| {
            let before = stream.counters();
            assert!(matches!(stream.push(&poison), Err(Error::Overflow(_))));
            let after = stream.counters();
            assert_eq!(
                (after.rows_in, after.late, after.emitted),
                (before.rows_in, before.late, before.emitted)
            );
            Ok(())
        })?;
        disturbed.same_as(&Streamed::unbroken(&case, &cuts)?, &case)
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
