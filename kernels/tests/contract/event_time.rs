//! Watermarks, late rows and early results, in a stream and in the replay of bounded input.

use std::collections::BTreeMap;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use proptest::prelude::*;
use transom::Duration::Integer as Ticks;
use transom::{Emit, Error, EventTime, Metric, OnLate, Plan, Query, Stream, Window, WindowKind};

use crate::aggregates::{CALLS, metric};
use crate::bounded::equals_the_model;
use crate::case::Case;
use crate::drive::{Call, Cuts, Delivery, Streamed};
use crate::generate::{self, Order, any_streams, bars, cases, check, filled, metrics, with_clocks};
use crate::model::Model;
use crate::time_type::TimeType;

/// Streams of every kind of window that the model can replay out of order.
pub fn modelled_streams() -> impl Strategy<Value = Case> {
    let shapes =
        prop_oneof![4 => generate::grids(), 2 => generate::sessions(), 1 => generate::counts()];
    with_clocks(cases(shapes.boxed(), bars()))
}

/// Checks the output and the counters after every batch, so also when each window comes out.
#[track_caller]
fn streams_like_the_model(cases: impl Strategy<Value = Case>) {
    check((cases, Cuts::any()), |(case, cuts)| {
        let (mut stream, mut model) = (Stream::new(&case.plan())?, Model::new(&case));
        let mut ours = Streamed::default();
        for batch in cuts.batches(&case) {
            ours.push(&case, &mut stream, &batch)?;
            model.push(batch.0.len());
            prop_assert_eq!(&ours.late, &model.late, "the late rows differ");
            case.same_windows(&ours.emitted, &model.emitted())?;
            let counters = stream.counters();
            prop_assert_eq!(
                [counters.rows_in, counters.late, counters.outside, counters.emitted],
                [
                    batch.0.end as u64,
                    model.late.len() as u64,
                    model.outside,
                    ours.emitted.len() as u64
                ]
            );
        }
        ours.emitted.extend(case.read(&stream.flush()?));
        model.flush();
        case.same_windows(&ours.emitted, &model.emitted())
    });
}

#[test]
fn grids() {
    streams_like_the_model(with_clocks(cases(generate::grids(), bars())));
}

/// Streams whose panes are kept by slice, unless changes are tracked.
fn in_cohorts() -> impl Strategy<Value = Case> {
    let shapes = prop_oneof![generate::tumbles(), generate::partial_grids()].boxed();
    (with_clocks(cases(shapes, bars())), 0..25_i64).prop_map(|(mut case, delay)| {
        let rules = &mut case.query.event_time;
        (rules.watermark, rules.emit) = (Some(Ticks(delay)), Emit::Final);
        (rules.key_watermark, rules.resolution) = (None, None);
        case
    })
}

#[test]
fn cohorts() {
    streams_like_the_model(in_cohorts());
}

#[test]
fn cohorts_hold_the_same_keys_through_undone_turns_snapshots_and_tracking() {
    let steps = proptest::collection::vec(0..12_u8, 1..20);
    check((in_cohorts(), Cuts::any(), steps), |(case, cuts, steps)| {
        let (mut stream, mut by_key) = (Stream::new(&case.plan())?, Stream::new(&case.plan())?);
        by_key.track_changes();
        let (mut ours, mut expected) = (Streamed::default(), Streamed::default());
        for (batch, step) in cuts.batches(&case).iter().zip(steps.iter().cycle()) {
            match step {
                0 => stream.track_changes(),
                1..3 => stream = Stream::restore(&case.plan(), &stream.snapshot(b"")?)?.0,
                3..6 => drop(stream.open_windows()?),
                _ => {}
            }
            ours.push(&case, &mut stream, batch)?;
            expected.push(&case, &mut by_key, batch)?;
            prop_assert_eq!(stream.counters().keys, by_key.counters().keys);
        }
        ours.same_as(&expected, &case)
    });
}

#[test]
fn sessions() {
    streams_like_the_model(with_clocks(cases(generate::sessions(), bars())));
}

#[test]
fn counts() {
    streams_like_the_model(with_clocks(cases(generate::counts(), bars())));
}

#[test]
fn every_aggregate() {
    let shapes = prop_oneof![
        generate::hops(),
        generate::cumulates(),
        generate::sessions(),
        generate::counts()
    ];
    streams_like_the_model(with_clocks(cases(shapes.boxed(), metrics(CALLS.to_vec()))));
}

#[test]
fn fill_follows_the_clock() {
    streams_like_the_model(with_clocks(cases(generate::grids(), bars())).prop_map(|mut case| {
        if case.query.event_time.emit == Emit::Updates {
            case.query.event_time.lateness = None;
        }
        filled(case)
    }));
}

#[test]
fn early_results() {
    let shapes = prop_oneof![generate::tumbles(), generate::hops(), generate::cumulates()].boxed();
    streams_like_the_model((with_clocks(cases(shapes, bars())), 0..5_i64).prop_map(
        |(mut case, every)| {
            let step = match case.query.window.kind {
                WindowKind::Tumble { size: Ticks(step) }
                | WindowKind::Hop { slide: Ticks(step), .. }
                | WindowKind::Cumulate { step: Ticks(step), .. } => step,
                _ => unreachable!(),
            };
            // Spans that divide the step lie where they would for every window of the grid.
            let every = (0..=every).rfind(|&every| every == 0 || step % every == 0);
            case.query.event_time.update_every = every.map(Ticks);
            case
        },
    ));
}

#[test]
fn advancing_holding_and_flushing_move_the_clocks() {
    check((modelled_streams(), Cuts::any(), Call::some()), |(mut case, cuts, mut calls)| {
        case.query.time = Some("ts".into());
        case.query.event_time.watermark.get_or_insert(Ticks(20));
        (case.query.event_time.max_ahead, case.query.window.align) = (None, None);
        if matches!(case.query.window.kind, WindowKind::Count { .. }) {
            calls.retain(|call| !matches!(call, Call::Flush));
        }
        let (mut stream, mut model) = (Stream::new(&case.plan())?, Model::new(&case));
        let mut ours = Streamed::default();
        for (batch, call) in cuts.batches(&case).iter().zip(calls) {
            ours.emitted.extend(call.make(&case, &mut stream)?);
            model.call(call);
            case.same_windows(&ours.emitted, &model.emitted())?;
            ours.push(&case, &mut stream, batch)?;
            model.push(batch.0.len());
            prop_assert_eq!(&ours.late, &model.late, "the late rows differ");
        }
        Ok(())
    });
}

#[test]
fn under_a_watermark_alone_forgetting_idle_keys_loses_no_row() {
    let shapes = prop_oneof![generate::grids(), generate::sessions()].boxed();
    streams_like_the_model((with_clocks(cases(shapes, bars())), 1..20_i64).prop_map(
        |(mut case, ttl)| {
            let rules = &mut case.query.event_time;
            rules.watermark = rules.watermark.or(rules.key_watermark);
            (rules.key_watermark, rules.resolution, rules.key_ttl) = (None, None, Some(Ticks(ttl)));
            case
        },
    ));
}

#[test]
fn open_windows_have_their_values_so_far() {
    let shapes = prop_oneof![generate::grids(), generate::sessions()].boxed();
    check(with_clocks(cases(shapes, bars())), |mut case| {
        case.query.event_time =
            EventTime { lateness: None, emit: Emit::Final, ..case.query.event_time };
        let (mut stream, mut model) = (Stream::new(&case.plan())?, Model::new(&case));
        stream.push(&case.batch(&case.rows))?;
        model.push(case.rows.len());
        case.same_windows(&case.read(&stream.open_windows()?), &model.open())
    });
}

#[test]
fn a_bounded_query_replays_its_input() {
    equals_the_model((modelled_streams(), any::<bool>()).prop_map(|(mut case, flush)| {
        case.query.event_time.flush = flush || !case.query.event_time.has_clock();
        case
    }));
}

#[test]
fn input_that_the_clocks_just_allow_or_just_do_not() {
    let shapes = prop_oneof![2 => generate::grids(), 1 => generate::sessions()].boxed();
    let delay = || (0..4_i64).prop_map(|delay| Some(Ticks(delay)));
    let clocks = prop_oneof![(delay(), Just(None)), (Just(None), delay()), (delay(), delay())];
    let rules = (clocks, proptest::option::of(1..3_i64), 0..6_i64);
    check((cases(shapes, bars()), rules, Delivery::any()), |(mut case, rules, delivery)| {
        let ((watermark, key_watermark), lateness, disorder) = rules;
        let order = if disorder == 0 { Order::Time } else { Order::NearlyTime(disorder) };
        (case.rows, case.tuning.partition_groups) = (order.arrange(case.rows), 3);
        case.query.event_time = EventTime {
            watermark,
            key_watermark,
            lateness: lateness.map(Ticks),
            on_late: OnLate::Drop,
            ..EventTime::default()
        };
        case.same_order(&case.read(&delivery.run(&case)?), &Model::bounded(&case).emitted())
    });
}

#[test]
fn threads_judge_windows_of_one_slice_as_a_stream_would() {
    let shapes = prop_oneof![generate::tumbles(), generate::partial_grids(), generate::calendars()];
    let rules = (0..25_i64, proptest::option::of(1..10_i64), any::<bool>());
    check(
        (cases(shapes.boxed(), bars()), rules, Delivery::any()),
        |(mut case, (delay, lateness, flush), delivery)| {
            case.query.event_time = EventTime {
                watermark: Some(Ticks(delay)),
                lateness: lateness.map(Ticks),
                flush,
                on_late: OnLate::Drop,
                ..EventTime::default()
            };
            let model = Model::bounded(&case);
            case.same_order(&case.read(&delivery.run(&case)?), &model.emitted())?;
            let late = model.late.len() as u64;
            case.query.event_time.on_late = OnLate::Error;
            match delivery.run(&case) {
                Err(Error::Late(count)) => prop_assert_eq!(count, late),
                outcome => prop_assert_eq!(outcome.map(|_| 0)?, late),
            }
            Ok(())
        },
    );
}

#[test]
fn a_bounded_query_counts_or_lists_its_late_rows() {
    check(
        (with_clocks(cases(generate::grids(), bars())), Delivery::any()),
        |(mut case, delivery)| {
            let late = Model::bounded(&case).late;
            case.query.event_time.on_late = OnLate::Error;
            match delivery.run(&case) {
                Err(Error::Late(count)) => prop_assert_eq!(count, late.len() as u64),
                outcome => prop_assert!(outcome.map(|_| late.is_empty())?, "late rows vanished"),
            }
            case.query.event_time.emit = Emit::Late;
            let batches = delivery.run(&case)?;
            let listed = batches
                .iter()
                .flat_map(|batch| batch.column(0).as_primitive::<Int64Type>().values());
            let mut listed: Vec<_> = listed.map(|&position| position as u64).collect();
            listed.sort();
            prop_assert_eq!(listed, late);
            Ok(())
        },
    );
}

#[test]
fn ordered_input_gives_the_windows_of_the_bounded_query() {
    check(
        (cases(generate::any_windows(), bars()), Cuts::any(), 0..4_i64),
        |(mut case, cuts, delay)| {
            case.rows = Order::Time.arrange(case.rows);
            let expected = Model::bounded(&case).emitted();
            case.query.event_time.watermark = case.query.time.as_ref().map(|_| Ticks(delay));
            let ours = Streamed::unbroken(&case, &cuts, &[])?;
            prop_assert!(ours.late.is_empty());
            case.same_order(&ours.emitted, &expected)
        },
    );
}

#[test]
fn batch_cuts_change_nothing() {
    check((any_streams(), Cuts::any()), |(case, cuts)| {
        Streamed::unbroken(&case, &cuts, &[])?
            .same_as(&Streamed::unbroken(&case, &Cuts::every(1), &[])?, &case)
    });
}

#[test]
fn a_replay_equals_the_stream() {
    check((any_streams(), Delivery::any()), |(case, delivery)| {
        let streamed = Streamed::unbroken(&case, &delivery.cuts, &[])?;
        case.same_windows(&case.read(&delivery.run(&case)?), &streamed.emitted)
    });
}

#[test]
fn shards_together_equal_one_stream() {
    check((any_streams(), Cuts::any(), 2..5_usize), |(case, cuts, count)| {
        let mut together = Streamed::default();
        for index in 0..count {
            let shard = Streamed::run(
                &case,
                &cuts,
                &[],
                Stream::shard(&case.plan(), index, count)?,
                |_| Ok(()),
            )?;
            together.emitted.extend(shard.emitted);
            together.late.extend(shard.late);
        }
        together.late.sort();
        together.same_as(&Streamed::unbroken(&case, &cuts, &[])?, &case)
    });
}

#[test]
fn one_streams_output_is_the_next_ones_input() {
    check(
        (cases(generate::tumbles(), Just(vec![metric("sum(id)")])), Cuts::any()),
        |(mut case, cuts)| {
            case.rows = Order::Time.arrange(case.rows);
            case.time = TimeType::Int64;
            case.query =
                Query { window: Window::tumble(Ticks(3)), ..case.query }.watermark(Ticks(0));
            let (fine, coarse) = (case.plan(), Window::tumble(Ticks(12)));
            let sum = Metric::new("sum", "sum", &[&case.query.metrics[0].name]);
            let query = Query::new(coarse.clone(), "window_start").metric(sum).watermark(Ticks(0));
            let query = case.keys.names().iter().fold(query, |query, key| query.by(key));
            let (mut first, mut second) =
                (Stream::new(&fine)?, Stream::new(&Plan::new(&query, &fine.schema())?)?);
            let mut windows = Vec::new();
            for (_, batch) in cuts.batches(&case) {
                windows.extend(second.push_all(&first.push(&batch)?.windows)?.windows);
            }
            windows.extend(second.push_all(&first.flush()?)?.windows);
            windows.extend(second.flush()?);
            case.query.window = coarse;
            case.same_windows(&case.read(&windows), &Model::bounded(&case).emitted())
        },
    );
}

#[test]
fn applying_the_updates_leaves_the_final_windows() {
    let shapes = prop_oneof![generate::grids(), generate::sessions()].boxed();
    check(
        (with_clocks(cases(shapes, bars())), Cuts::any(), 0..6_i64),
        |(mut case, cuts, every)| {
            case.query.event_time.emit = Emit::Final;
            let expected = Model::bounded(&case).emitted();
            case.query.event_time.update_every = Some(Ticks(every));
            let mut latest = BTreeMap::new();
            for mut row in Streamed::unbroken(&case, &cuts, &[])?.emitted {
                let window = (row.key, row.start, row.end);
                if row.firing.take().unwrap() == "retract" {
                    prop_assert!(latest.remove(&window).is_some(), "{window:?} was never emitted");
                } else {
                    latest.insert(window, row);
                }
            }
            case.same_windows(&latest.into_values().collect::<Vec<_>>(), &expected)
        },
    );
}
