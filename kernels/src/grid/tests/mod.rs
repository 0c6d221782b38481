//! The grid and the assigner against lists of windows made by brute force.

mod examples;
mod model;

use arrow_array::Int64Array;
use arrow_schema::{DataType, TimeUnit};
use jiff::ToSpan;
use jiff::tz::TimeZone;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::{Bounds, Grid, SliceCache};
use crate::time::TimeAxis;
use crate::{Assigner, Closed, Duration, Moment, Window, WindowKind};
use model::{Clock, DAY, Kind};

/// Zones, and the UTC date of a change of their clocks.
const CHANGES: [(&str, &str); 14] = [
    ("UTC", "1970-01-01"),
    ("Asia/Kathmandu", "2025-06-10"),
    ("America/New_York", "2025-03-09"),
    ("America/New_York", "2025-11-02"),
    ("America/New_York", "1967-10-29"),
    ("America/New_York", "2825-11-02"),
    ("Europe/London", "1947-04-13"),
    ("America/Santiago", "2025-09-07"),    // skips midnight
    ("America/Havana", "2025-11-02"),      // repeats midnight
    ("Australia/Lord_Howe", "2025-04-05"), // back by 30 minutes
    ("Australia/Lord_Howe", "2025-10-04"),
    ("Antarctica/Troll", "2025-10-26"),  // back by 2 hours
    ("Pacific/Apia", "2011-12-30"),      // skips a day
    ("Pacific/Kwajalein", "1969-09-30"), // back by 23 hours
];

fn seconds_in(zone: &str) -> DataType {
    DataType::Timestamp(TimeUnit::Second, Some(zone.into()))
}

fn grid(window: &Window, time_type: &DataType, tails: &[Duration]) -> crate::Result<Grid> {
    Grid::new(window, &TimeAxis::new(time_type, window.timezone.as_deref())?, tails)
}

/// Each `(row, start, end)` that the assigner gives for these ticks.
fn assign(
    window: &Window,
    time_type: &DataType,
    times: impl Into<Int64Array>,
) -> crate::Result<Vec<(u32, i64, i64)>> {
    let axis = TimeAxis::new(time_type, None)?;
    let times = arrow_cast::cast(&times.into(), time_type)?;
    let assigned = Assigner::new(window, time_type)?.assign(&times)?;
    let rows = assigned.rows.map_or((0..times.len() as u32).collect(), |r| r.values().to_vec());
    let (starts, ends) = (axis.ticks(&assigned.start)?.0, axis.ticks(&assigned.end)?.0);
    assert_eq!((rows.len(), rows.len()), (starts.len(), ends.len()));
    Ok((0..rows.len()).map(|i| (rows[i], starts[i], ends[i])).collect())
}

/// Checks every answer about the times `from..to` against `all`, which reaches well beyond them.
fn check(window: &Window, zone: &str, tail: Option<Duration>, all: &[Bounds], from: i64, to: i64) {
    let grid = grid(window, &seconds_in(zone), tail.as_slice()).unwrap();
    let after = |time| &all[all.partition_point(|window| window.to <= time)..];
    let holding = |time| after(time).iter().take_while(move |window| window.from <= time);

    let mut last_tail = i64::MIN;
    for pair in after(from).windows(2).take_while(|pair| pair[0].from < to) {
        assert_eq!(grid.next_window(&pair[0]), Some(pair[1]), "after {:?}", pair[0]);
        if tail.is_some() {
            let tail = grid.tail_from(&pair[0], 0);
            assert!((pair[0].from.max(last_tail)..=pair[0].to).contains(&tail), "{:?}", pair[0]);
            assert_eq!(grid.slice(tail).unwrap().from, tail, "the tail of {:?}", pair[0]);
            last_tail = tail;
        }
    }

    let mut times = Vec::new();
    let mut slice = grid.slice(from).unwrap();
    while slice.to < to {
        let time = slice.to;
        slice = grid.slice(time).unwrap();
        assert_eq!(slice.from, time, "slices tile time");
        assert!(holding(time).eq(holding(slice.to - 1)), "a window cuts {slice:?}");
        assert_eq!(slice.covered, holding(time).count() > 0, "{slice:?}");
        assert!(holding(time).count() <= grid.max_windows_per_row());
        assert!(holding(time).count() <= 1 || grid.overlaps());
        for time in [time, time.midpoint(slice.to - 1), slice.to - 1] {
            assert_eq!(grid.slice(time).unwrap(), slice);
            assert_eq!(grid.window_after(time).as_ref(), after(time).first(), "at {time}");
            times.push(time);
        }
    }

    let shuffled = (0..times.len()).map(|i| times[i * 7919 % times.len()]);
    let mut cache = SliceCache::new(&grid);
    for time in shuffled.clone() {
        assert_eq!(cache.get(time).unwrap(), grid.slice(time).unwrap());
    }
    let runs = times.iter().take(9).flat_map(|&time| [Some(time); 7]);
    let with_nulls = runs.chain([None]).chain(shuffled.take(40).map(Some)).collect();
    for rows in [with_nulls, times.iter().copied().take(60).map(Some).collect::<Vec<_>>()] {
        let expected: Vec<_> = (0..)
            .zip(&rows)
            .filter_map(|(row, time)| Some(holding((*time)?).map(move |w| (row, w.start, w.end))))
            .flatten()
            .collect();
        assert_eq!(assign(window, &seconds_in(zone), rows).unwrap(), expected);
    }
}

fn kinds() -> impl Strategy<Value = Kind> {
    let step = || select(&[7, 10, 15, 30, 45, 60, 90, 120, 240, 420, DAY][..]);
    prop_oneof![
        step().prop_map(Kind::Tumble),
        (step(), 1..6_i64, select(&[0, 0, 1, 5, 20][..])).prop_map(|(slide, times, extra)| {
            Kind::Hop { slide, size: (slide * times + extra).min(DAY + 5) }
        }),
        (step(), 1..6_i64)
            .prop_map(|(step, times)| Kind::Cumulate { step, size: step * times.min(DAY / step) }),
        (step(), 0..DAY, 0..DAY).prop_map(|(size, a, b)| {
            Kind::Part { size, from: (a % size).min(b % size), to: (a % size).max(b % size) + 1 }
        }),
    ]
}

/// Daily ranges that may touch, cross midnight, or start or end near it, where clocks change.
fn daily_ranges() -> impl Strategy<Value = Vec<(i64, i64)>> {
    let ranges = prop::collection::vec((select(&[0, 0, 30, 75][..]), 1..26_i64), 1..4);
    (select(&[0, 60, 90, 135, 570, 1260, 1380][..]), ranges).prop_map(|(mut time, ranges)| {
        let range = |(pause, quarters): (i64, i64)| {
            let start = time;
            time += quarters * 15 + pause;
            (start, start + quarters * 15)
        };
        ranges.into_iter().map(range).collect()
    })
}

fn window_of(kind: Kind, shift: i64, daily: &[(i64, i64)], right: bool) -> Window {
    let minutes = Duration::minutes;
    let of_day = |minute: i64| Moment::TimeOfDay(minute % DAY * 60_000_000_000);
    let ranges: Vec<_> = daily.iter().map(|&(from, to)| (of_day(from), of_day(to))).collect();
    let mut window = match kind {
        Kind::Tumble(size) | Kind::Part { size, .. } => Window::tumble(minutes(size)),
        Kind::Hop { slide, size } => Window::hop(minutes(slide), minutes(size)),
        Kind::Cumulate { step, size } => Window::cumulate(minutes(step), Some(minutes(size))),
        Kind::Cuts => Window::new(WindowKind::Cut { buckets: ranges.clone() }),
    };
    if let Kind::Part { from, to, .. } = kind {
        window.sub_window = Some((minutes(from), minutes(to)));
    }
    window.hours = if matches!(kind, Kind::Cuts) { Vec::new() } else { ranges };
    window.closed = if right { Closed::Right } else { Closed::Left };
    window.shift = Some(minutes(shift));
    window
}

fn check_around(change: (&str, &str), kind: Kind, shift: i64, daily: &[(i64, i64)], right: bool) {
    let (zone, date) = change;
    let noon = format!("{date}T12:00Z").parse::<jiff::Timestamp>().unwrap().as_second() / 60;
    let clock = Clock::watch(zone, noon - 4 * DAY..noon + 5 * DAY);
    let tail = match kind {
        Kind::Hop { slide, size } => Some(Duration::minutes([slide, size / 3][size as usize % 2])),
        _ => None,
    };
    let all = clock.bounds(kind, shift, daily, right);
    let window = window_of(kind, shift, daily, right);
    check(&window, zone, tail, &all, (noon - DAY) * 60, (noon + DAY + 300) * 60);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn edges_follow_the_local_clock(
        change in select(&CHANGES[..]),
        kind in kinds(),
        shift in select(&[0, 0, -3, 30, 150, 1020][..]),
        right: bool,
    ) {
        check_around(change, kind, shift, &[], right);
    }

    #[test]
    fn hours_and_cuts_repeat_daily(
        change in select(&CHANGES[..]),
        kind in prop_oneof![4 => kinds(), 1 => Just(Kind::Cuts)],
        daily in daily_ranges(),
        right: bool,
    ) {
        let has_windows = |part| daily.iter().any(|(from, to)| part < to - from);
        prop_assume!(!matches!(kind, Kind::Part { from, .. } if !has_windows(from)));
        check_around(change, kind, 0, &daily, right);
    }

    #[test]
    fn months_follow_the_calendar(
        zone in select(&["UTC", "America/Sao_Paulo", "Asia/Kolkata"][..]),
        year in select(&[1899_i16, 1968, 2016, 2099, 2369][..]),
        day in select(&[1_i8, 15, 29, 31][..]),
        months in select(&[1, 3, 12][..]),
        shape in 0..5,
        shift in select(&[0, -30, 17][..]),
    ) {
        let origin = jiff::civil::date(year, 1, day).at(0, 0, 0, 0);
        let instant = |local: jiff::civil::DateTime| {
            let zone = TimeZone::get(zone).unwrap();
            zone.to_timestamp(local + shift.hours()).unwrap().as_second()
        };
        let month = |k: i32| origin + (k * months).months();
        let days = (-800..1200).map(|k| origin + k.days());
        let (step, one_day) = (Duration::months(months), Duration::days(1));
        let triple = Duration::months(3 * months);
        let each = |window: &dyn Fn(i32) -> _| (-36..48).map(window).collect::<Vec<_>>();
        let (window, tail, all) = match shape {
            0 => (Window::tumble(step), None, each(&|k| (month(k), month(k + 1)))),
            1 => (Window::hop(step, triple), Some(step), each(&|k| (month(k), month(k + 3)))),
            2 => {
                let all = each(&|k| (month(k.div_euclid(3) * 3), month(k + 1)));
                (Window::cumulate(step, Some(triple)), None, all)
            }
            3 => {
                let all = days.map(|start| (start, start + months.months())).collect();
                (Window::hop(one_day, step), Some(Duration::days(7)), all)
            }
            _ => {
                let starts = each(&|k| (month(k), month(k)));
                let start = |end| starts.iter().rfind(|start| start.0 < end).unwrap().0;
                let all = days.map(|end| (start(end), end)).collect();
                (Window::cumulate(one_day, Some(step)), None, all)
            }
        };
        let all: Vec<_> = all.iter().map(|w| model::seconds(instant(w.0), instant(w.1), false)).collect();
        let window = Window {
            origin: Some(origin.to_string().parse().unwrap()),
            shift: Some(Duration::hours(shift)),
            ..window
        };
        let reach = if shape < 3 { 700 } else { 70 };
        check(&window, zone, tail, &all, instant(origin - 40.days()), instant(origin + reach.days()));
    }

    #[test]
    fn slices_before_align_suit_the_origin_that_it_picks(
        kind in kinds(),
        align in select(&[1, 5, 60, DAY][..]),
        shift in -3..3_i64,
        earliest in -1_000_000..1_000_000_i64,
        right: bool,
    ) {
        let window = window_of(kind, shift, &[], right);
        let time_type = seconds_in("+05:45");
        let waiting = Window { align: Some(Duration::minutes(align)), ..window.clone() };
        let waiting = grid(&waiting, &time_type, &[]).unwrap();
        let aligned = waiting.aligned(earliest).unwrap();
        prop_assert!(waiting.needs_origin() && !aligned.needs_origin());

        let origin = (earliest + 345 * 60).div_euclid(align * 60) * align * 60;
        let origin = Some(Moment::Local(i128::from(origin) * 1_000_000_000));
        let expected = grid(&Window { origin, ..window }, &time_type, &[]).unwrap();
        for time in (0..200).map(|i| earliest + i * 431) {
            prop_assert_eq!(aligned.window_after(time), expected.window_after(time));
            let (fine, slice) = (waiting.slice(time).unwrap(), aligned.slice(time).unwrap());
            prop_assert!(fine.covered && slice.from <= fine.from && fine.to <= slice.to);
        }
    }

    #[test]
    fn the_ends_of_i64_overflow_and_never_wrap(
        slide in select(&[1, 7, 1 << 40, i64::MAX / 17, i64::MAX / 3][..]),
        times in 1..3_i64,
        origin in prop_oneof![Just(0), any::<i64>()],
        time in prop_oneof![i64::MIN..i64::MIN + 30, i64::MAX - 30..=i64::MAX, any::<i64>()],
        right: bool,
    ) {
        let window = Window {
            origin: Some(Moment::Integer(origin)),
            closed: if right { Closed::Right } else { Closed::Left },
            ..Window::hop(Duration::Integer(slide), Duration::Integer(slide * times))
        };
        let (slide, lag) = (i128::from(slide), i128::from(right));
        let inner = i128::from(time) - lag;
        let last = inner - (inner - i128::from(origin)).rem_euclid(slide);
        let expected: Option<Vec<_>> = (1 - i128::from(times)..=0)
            .map(|k| {
                let (start, end) = (last + k * slide, last + (k + i128::from(times)) * slide);
                i64::try_from(end + lag).ok()?;
                Some((0, start.try_into().ok()?, end as i64))
            })
            .collect();
        match assign(&window, &DataType::Int64, vec![time]) {
            Err(error) => prop_assert!(expected.is_none() && error.to_string().contains("overflow")),
            Ok(assigned) => prop_assert_eq!(Some(assigned), expected),
        }
    }
}
