//! State that format 1 stored must always restore.
//!
//! The files in `format-1/` are never written again, and the queries and rows here never change.
//! Each case has a snapshot after the first third of the rows, and the changes of the second.

use std::path::PathBuf;

use arrow_schema::TimeUnit;
use transom::Duration::Integer as Ticks;
use transom::{Emit, Metric, Moment, Query, Stream, Window};

use crate::aggregates::metric;
use crate::case::Case;
use crate::generate::filled;
use crate::keys::KeyLayout;
use crate::model::Model;
use crate::row::Row;
use crate::time_type::TimeType;

const THIRD: usize = 16;

fn stored(name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "tests/contract/format-1", name].iter().collect()
}

fn row(n: usize) -> Row {
    let number = n as i64;
    let unless_every = |period: usize| (n % period != period - 1).then_some(());
    Row {
        time: unless_every(13).map(|()| number - number * 7 % 5),
        key: (n * n % 5 % 3) as u16,
        id: number * 37 % 101,
        x: unless_every(7).map(|()| (number * 29 % 17) as f64 / 8.0),
        y: unless_every(5).map(|()| (n % 4) as i32 - 1),
        wild: unless_every(6).map(|()| [1.5, -0.0, 2.0, 3.0, f64::NAN, 0.5, f64::INFINITY][n % 7]),
        big: unless_every(4).map(|()| [i64::MAX, 1, i64::MIN][n % 3]),
        money: unless_every(9).map(|()| number * number % 31 * 101),
        word: unless_every(8).map(|()| ["", "é", "twelve bytes, and more"][n % 3]),
        keep: unless_every(11).map(|()| n.is_multiple_of(2)),
    }
}

/// Every kind of window, each with every aggregate that there was.
fn cases() -> Vec<(&'static str, Case)> {
    let calls = std::fs::read_to_string(stored("metrics.txt")).unwrap();
    let case = |time, keys, window| {
        let named = |call| Metric { name: format!("stored {call}"), ..metric(call) };
        let query =
            Query { metrics: calls.lines().map(named).collect(), ..Query::new(window, "ts") };
        Case {
            keys,
            ..Case::new(time, query.watermark(Ticks(3)), (0..3 * THIRD).map(row).collect())
        }
    };
    let updating = |mut case: Case| {
        (case.query.event_time.lateness, case.query.event_time.emit) =
            (Some(Ticks(4)), Emit::Updates);
        case
    };
    let (micros, text) =
        (TimeType::Timestamp(TimeUnit::Microsecond), KeyLayout::Text(arrow_schema::DataType::Utf8));
    let aligned = Window { align: Some(Ticks(4)), ..Window::hop(Ticks(4), Ticks(10)) };
    let cuts = Window::cut(&[0, 9, 30, 40].map(Moment::Integer));
    vec![
        ("tumble", filled(case(TimeType::AUTUMN, text, Window::tumble(Ticks(3))))),
        ("hop", updating(case(micros, KeyLayout::Three, aligned))),
        (
            "cumulate",
            case(TimeType::Date, KeyLayout::Uuid, Window::cumulate(Ticks(5), Some(Ticks(20)))),
        ),
        ("infinite", case(TimeType::Int32, KeyLayout::None, Window::cumulate(Ticks(10), None))),
        ("cut", case(TimeType::Int64, KeyLayout::List, cuts)),
        ("session", updating(case(micros, KeyLayout::SharedDictionary, Window::session(Ticks(3))))),
        ("count", case(TimeType::Int64, KeyLayout::Float, Window::count(5, 2))),
    ]
}

#[test]
fn stored_streams_go_on_as_the_model_does() {
    for (name, case) in cases() {
        let read = |kind: &str| std::fs::read(stored(&format!("{name}.{kind}"))).unwrap();
        let (mut stream, token) = Stream::restore(&case.plan(), &read("snapshot")).unwrap();
        assert_eq!(token, b"first");
        assert_eq!(stream.apply_changes(&read("changes")).unwrap(), b"second");
        let mut windows = stream.push(&case.batch(&case.rows[2 * THIRD..])).unwrap().windows;
        windows.extend(stream.flush().unwrap());

        let mut model = Model::new(&case);
        model.push(2 * THIRD);
        let resumed = [model.emitted(), case.read(&windows)].concat();
        model.push(THIRD);
        model.flush();
        case.same_windows(&resumed, &model.emitted())
            .unwrap_or_else(|error| panic!("{name}: {error}"));
    }
}
