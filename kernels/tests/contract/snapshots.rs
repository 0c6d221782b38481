//! Stored state: it resumes a stream exactly, or is refused.

use transom::Duration::Integer as Ticks;
use transom::{Error, Filling, Query, Stream, Window};

use crate::aggregates::{metric, window_kinds};
use crate::bounded::many_rows;
use crate::case::Case;
use crate::drive::{Call, Cuts, Streamed};
use crate::generate::{Order, any_streams, check, filled};
use crate::keys::KeyLayout;
use crate::model::Model;
use crate::row::Row;
use crate::time_type::TimeType;

#[test]
fn restoring_after_every_batch_equals_an_unbroken_run() {
    check((any_streams(), Cuts::any(), Call::some()), |(case, cuts, calls)| {
        let plan = case.plan();
        let restored = Streamed::run(&case, &cuts, &calls, Stream::new(&plan)?, |stream| {
            let (before, token) = (stream.counters(), b"offset 7");
            let (restored, stored_token) = Stream::restore(&plan, &stream.snapshot(token)?)?;
            let after = restored.counters();
            assert_eq!(stored_token, token);
            assert_eq!(
                (after.rows_in, after.late, after.emitted),
                (before.rows_in, before.late, before.emitted)
            );
            assert_eq!(restored.watermark(), stream.watermark());
            *stream = restored;
            Ok(())
        })?;
        restored.same_as(&Streamed::unbroken(&case, &cuts, &calls)?, &case)
    });
}

#[test]
fn a_restored_window_whose_rows_were_all_left_out_still_takes_its_first() {
    let query = Query::new(Window::tumble(Ticks(10)), "ts").metric(metric("firstNot(x)"));
    let rows =
        [(1, None), (2, Some(5.0))].map(|(time, x)| Row { time: Some(time), x, ..Row::default() });
    let case = Case::new(TimeType::Int64, query.watermark(Ticks(0)), rows.to_vec());
    let restore = |stream: &mut Stream| {
        *stream = Stream::restore(&case.plan(), &stream.snapshot(b"")?)?.0;
        Ok(())
    };
    let stream = Stream::new(&case.plan()).unwrap();
    let restored = Streamed::run(&case, &Cuts::every(1), &[], stream, restore).unwrap();
    case.same_windows(&restored.emitted, &Model::bounded(&case).emitted()).unwrap();
}

#[test]
fn replaying_the_log_of_changes_equals_an_unbroken_run() {
    check(
        (any_streams(), Cuts::any(), Call::some(), 1..8_usize),
        |(case, cuts, calls, turns_between_restarts)| {
            let plan = case.plan();
            let mut first = Stream::new(&plan)?;
            let base = first.snapshot(b"")?;
            first.track_changes();
            let mut log = Vec::new();
            let replayed = Streamed::run(&case, &cuts, &calls, first, |stream| {
                log.push(stream.take_changes(&log.len().to_le_bytes())?);
                if log.len() % turns_between_restarts == 0 {
                    *stream = Stream::restore(&plan, &base)?.0;
                    for (number, changes) in log.iter().enumerate() {
                        assert_eq!(stream.apply_changes(changes)?, number.to_le_bytes());
                    }
                    stream.track_changes();
                }
                Ok(())
            })?;
            replayed.same_as(&Streamed::unbroken(&case, &cuts, &calls)?, &case)
        },
    );
}

fn small_case(window: Window) -> Case {
    let metrics = ["sum(y)", "first(word)", "median(x)"].map(metric).to_vec();
    let query = Query { metrics, ..Query::new(window, "ts") }.watermark(Ticks(20));
    Case::new(TimeType::Int64, query, Order::Time.arrange(many_rows(12, 2)))
}

/// Every truncation of `bytes`, and `bytes` with each byte flipped in turn.
fn damaged(bytes: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    let flipped = |index: usize| {
        let mut copy = bytes.to_vec();
        copy[index] ^= 1 << (index % 8);
        copy
    };
    (0..bytes.len()).flat_map(move |index| [bytes[..index].to_vec(), flipped(index)])
}

#[test]
fn every_truncation_and_byte_flip_is_an_error() {
    for case in window_kinds().map(small_case) {
        let plan = case.plan();
        let (mut stream, mut follower) = (Stream::new(&plan).unwrap(), Stream::new(&plan).unwrap());
        stream.track_changes();
        stream.push(&case.batch(&case.rows)).unwrap();
        let changes = stream.take_changes(b"token").unwrap();
        for bytes in damaged(&stream.snapshot(b"token").unwrap()) {
            assert!(matches!(Stream::restore(&plan, &bytes), Err(Error::Snapshot(_))));
        }
        for bytes in damaged(&changes) {
            assert!(matches!(follower.apply_changes(&bytes), Err(Error::Snapshot(_))));
        }
        follower.apply_changes(&changes).unwrap();
        case.same_order(
            &case.read(&follower.flush().unwrap()),
            &case.read(&stream.flush().unwrap()),
        )
        .unwrap();
    }
}

/// `snapshot` with each byte replaced in turn, behind a checksum that matches.
fn forged(snapshot: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    const GREATEST: &[u8] = b"\xfe\xff\xff\xff\xff\xff\xff\xff\xff\x01";
    const LEAST: &[u8] = b"\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01";
    let sealed = &snapshot[..snapshot.len() - size_of::<u32>()];
    (0..sealed.len()).flat_map(move |index| {
        [&[0], &[1], &[0x7e], GREATEST, LEAST].map(|new| {
            let bytes = [&sealed[..index], new, &sealed[index + 1..]].concat();
            [&bytes[..], &crc32fast::hash(&bytes).to_le_bytes()].concat()
        })
    })
}

fn resume_from_forgeries(case: &Case) {
    let (plan, rows) = (case.plan(), case.batch(&case.rows));
    let mut stream = Stream::new(&plan).unwrap();
    stream.push(&rows.slice(0, 4)).unwrap();
    let resume = |snapshot: Vec<u8>| {
        let (mut stream, _) = Stream::restore(&plan, &snapshot)?;
        stream.push(&rows.slice(3, 3))?;
        stream.flush()
    };
    let outcomes: Vec<_> = forged(&stream.snapshot(b"").unwrap()).map(resume).collect();
    assert!(outcomes.iter().any(Result::is_ok) && outcomes.iter().any(Result::is_err));
}

#[test]
fn a_forged_snapshot_is_an_error_or_a_stream_that_does_not_panic() {
    for window in window_kinds() {
        let mut case = Case { keys: KeyLayout::List, ..small_case(window) };
        case.query.metrics = ["count()", "imin(y)", "collect(y)"].map(metric).to_vec();
        case.query.event_time.watermark = Some(Ticks(8));
        resume_from_forgeries(&case);
    }
}

#[test]
fn a_forged_window_to_fill_from_does_not_panic() {
    let mut case = filled(small_case(Window::tumble(Ticks(2))));
    case.query.metrics.retain(|metric| metric.name == "last(x)");
    (case.query.event_time.watermark, case.keys) = (Some(Ticks(3)), KeyLayout::None);
    case.query.fill = Some(Filling { limit: Some(Ticks(99)), ..Filling::default() });
    case.rows.iter_mut().zip([0, 6, 12, 18, 18, 24]).for_each(|(row, at)| row.time = Some(at));
    resume_from_forgeries(&case);
}

#[test]
fn a_snapshot_of_another_query_is_an_error() {
    let case = small_case(Window::tumble(Ticks(10)));
    let snapshot = Stream::new(&case.plan()).unwrap().snapshot(b"").unwrap();
    let changes: [fn(&mut Case); 6] = [
        |case| case.query.window = Window::tumble(Ticks(11)),
        |case| case.query.window.shift = Some(Ticks(1)),
        |case| case.query.metrics[0].function = metric("max(y)").function,
        |case| case.query.metrics[0].filter = Some("keep".into()),
        |case| case.keys = KeyLayout::Uuid,
        |case| case.time = TimeType::Date,
    ];
    for change in changes {
        let mut other = case.clone();
        change(&mut other);
        assert!(
            matches!(Stream::restore(&other.plan(), &snapshot), Err(Error::Snapshot(_))),
            "{other:?}"
        );
    }
}
