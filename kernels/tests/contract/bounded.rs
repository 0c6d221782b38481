//! Bounded input without a watermark: every kind of window, however the rows arrive.

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use transom::Duration::Integer as Ticks;
use transom::{Closed, Fill, Filling, Moment, Query, Tuning, Window};

use crate::aggregates::metric;
use crate::case::Case;
use crate::drive::{Cuts, Delivery, Sharing};
use crate::generate::{self, Order, bars, cases, check, filled, is_plain_tumble};
use crate::keys::KeyLayout;
use crate::model::{Model, grid};
use crate::row::Row;
use crate::time_type::TimeType;

#[track_caller]
pub fn equals_the_model(cases: impl Strategy<Value = Case>) {
    check((cases, Delivery::any()), |(case, delivery)| {
        case.same_windows(&case.read(&delivery.run(&case)?), &Model::bounded(&case).emitted())
    });
}

#[test]
fn tumble() {
    equals_the_model(cases(generate::tumbles(), bars()));
}

#[test]
fn hop() {
    equals_the_model(cases(generate::hops(), bars()));
}

#[test]
fn cumulate() {
    equals_the_model(cases(generate::cumulates(), bars()));
}

#[test]
fn infinite_cumulate() {
    equals_the_model(cases(generate::infinite_cumulates(), bars()));
}

#[test]
fn sub_windows_hours_and_cut_points() {
    equals_the_model(cases(generate::partial_grids(), bars()));
}

#[test]
fn zones_and_months() {
    equals_the_model(cases(generate::calendars(), bars()));
}

#[test]
fn session() {
    equals_the_model(cases(generate::sessions(), bars()));
}

#[test]
fn count() {
    equals_the_model(cases(generate::counts(), bars()));
}

#[test]
fn shuffled_rows_wait_for_their_groups() {
    let calls = ["count()", "sum(x)", "first(x)", "last(id)", "min(wild)", "vwap(x, y)", "sum(y)"];
    let metrics = proptest::sample::subsequence(calls.map(metric).to_vec(), 1..4);
    let shapes = prop_oneof![generate::tumbles(), generate::partial_grids()].boxed();
    equals_the_model((cases(shapes, metrics), 3..60_usize).prop_map(|(mut case, groups)| {
        case.rows = Order::Shuffled.arrange(case.rows);
        case.tuning.partition_groups = groups;
        case
    }));
}

#[test]
fn rows_with_groups_of_their_own_are_deferred() {
    let calls = ["first(x)", "last(id)", "max(wild)", "vwap(x, y)", "median(y)", "imin(x)"];
    let metrics = proptest::sample::subsequence(calls.map(metric).to_vec(), 2..6);
    let shapes = prop_oneof![generate::tumbles(), generate::partial_grids(), generate::calendars()];
    let cases = (cases(shapes.boxed(), metrics), 1..5_usize, 2..12_usize);
    equals_the_model(cases.prop_map(|(mut case, partition_groups, block_rows)| {
        case.tuning = Tuning { partition_groups, block_rows, ..case.tuning };
        case
    }));
}

#[test]
fn fill_between_a_keys_windows() {
    equals_the_model(cases(generate::grids(), bars()).prop_map(filled));
}

#[test]
fn fill_from_later_windows_over_a_range_or_up_to_a_limit() {
    let moment = || proptest::option::of(0..45_i64);
    let filling = prop_oneof![
        (moment(), moment()).prop_map(|(before, after)| Filling {
            from: before.map(|before| Moment::Integer(10 - before)),
            to: after.map(|after| Moment::Integer(11 + after)),
            ..Filling::default()
        }),
        (1..30_i64).prop_map(|limit| Filling { limit: Some(Ticks(limit)), ..Filling::default() }),
    ];
    equals_the_model((cases(generate::tumbles(), bars()), filling).prop_map(|(case, filling)| {
        let mut case = filled(case);
        assert!(is_plain_tumble(&case));
        case.query.window.closed = Closed::Left;
        case.query.fill = Some(filling);
        case.query.metrics.extend([
            metric("sum(y)").with_fill(Fill::Linear),
            metric("min(y)").with_fill(Fill::Next),
        ]);
        case
    }));
}

#[test]
fn the_row_form_gives_each_row_its_windows() {
    check(cases(generate::grids(), bars()), |mut case| {
        case.query.window.align = None;
        let times: Vec<_> = case.rows.iter().map(|row| row.time).collect();
        let spans = grid::windows(&case);
        let windows_of = |&time: &i64| {
            spans
                .iter()
                .filter(move |span| span.holds(time))
                .map(move |span| (time, span.start, span.end))
        };
        let mut expected: Vec<_> = times.iter().flatten().flat_map(windows_of).collect();
        let mut assigned = grid::assign(&case, &times);
        expected.sort();
        assigned.sort();
        prop_assert_eq!(assigned, expected);
        Ok(())
    });
}

/// `count` rows, dealt to `keys` keys.
pub fn many_rows(count: usize, keys: u16) -> Vec<Row> {
    let rows = proptest::collection::vec((generate::row(), 0..keys), count);
    let rows = rows.new_tree(&mut TestRunner::deterministic()).unwrap().current();
    rows.into_iter().map(|(row, key)| Row { key, ..row }).collect()
}

/// Generated cases are too small to fill vector lanes or to pass the real thresholds.
#[test]
fn full_batches_at_every_simd_level() {
    let windows =
        [Window::tumble(Ticks(10)), Window::hop(Ticks(10), Ticks(30)), Window::session(Ticks(3))];
    let calls = [
        "count()",
        "first(x)",
        "max(x)",
        "min(wild)",
        "last(id)",
        "sum(y)",
        "sum(x)",
        "vwap(x, y)",
    ];
    let mut layouts = KeyLayout::all().into_iter().skip(1).cycle();
    for keys in [1, 20, 3000] {
        let rows = many_rows(6000, keys);
        for (order, window) in [Order::Time, Order::Shuffled, Order::KeyThenTime]
            .into_iter()
            .flat_map(|order| windows.iter().map(move |window| (order, window)))
        {
            let query =
                Query { metrics: calls.map(metric).to_vec(), ..Query::new(window.clone(), "ts") };
            let mut case = Case::new(TimeType::Int64, query, order.arrange(rows.clone()));
            case.keys = if keys == 1 { KeyLayout::None } else { layouts.next().unwrap() };
            let expected = Model::bounded(&case).emitted();
            for tuning in Tuning::all().into_iter().filter(|tuning| tuning.block_rows > 4099) {
                case.tuning = tuning;
                let delivery = Delivery {
                    cuts: Cuts::every(4099),
                    sharing: Sharing::Batches(2, false),
                    threads: 2,
                };
                let outcome =
                    case.same_windows(&case.read(&delivery.run(&case).unwrap()), &expected);
                outcome.unwrap_or_else(|error| {
                    panic!("{keys} keys, {order:?}, {window:?}, {tuning:?}: {error}")
                });
            }
        }
    }
}

#[test]
fn without_keys_a_range_is_filled_once_even_with_no_rows_or_in_pieces() {
    use transom::{Aggregator, Filling, Moment, Plan, Query, Window};

    let mut query = Query::new(Window::tumble(transom::Duration::Integer(1)), "t");
    let (from, to) = (Some(Moment::Integer(0)), Some(Moment::Integer(5)));
    query.fill = Some(Filling { from, to, ..Filling::default() });
    let row = arrow_array::record_batch!(("t", Int64, [2])).unwrap();
    let plan = Plan::new(&query, &row.schema()).unwrap();
    let windows = |part: Aggregator| {
        part.finish().unwrap().iter().map(|batch| batch.num_rows()).sum::<usize>()
    };
    assert_eq!(windows(Aggregator::new(&plan)), 5);
    for rows in [0, 1] {
        let mut whole = Aggregator::new(&plan);
        whole.push(&row.slice(0, rows)).unwrap();
        let of_piece = |piece: &Vec<u8>| {
            let mut part = Aggregator::new(&plan);
            part.absorb(piece).unwrap();
            windows(part)
        };
        let pieces = whole.split_off(4).unwrap();
        assert_eq!(pieces.iter().map(of_piece).sum::<usize>(), 5);
        pieces.iter().for_each(|piece| whole.absorb(piece).unwrap());
        assert_eq!(windows(whole), 5);
    }
}
