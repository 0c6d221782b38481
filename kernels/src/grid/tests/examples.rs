//! Single cases: time types, listed cuts, tails, and what is refused.

use arrow_schema::{DataType, TimeUnit};

use super::{assign, grid, seconds_in};
use crate::time::TimeAxis;
use crate::{Duration, Moment, Window};

const NAIVE: DataType = DataType::Timestamp(TimeUnit::Second, None);
const TIME: DataType = DataType::Time64(TimeUnit::Microsecond);

fn duration(text: &str) -> Duration {
    text.parse().unwrap()
}

fn moment(text: &str) -> Moment {
    text.parse().unwrap()
}

fn tumble(size: &str) -> Window {
    Window::tumble(duration(size))
}

fn hop(slide: &str, size: &str) -> Window {
    Window::hop(duration(slide), duration(size))
}

fn cut(points: &[&str]) -> Window {
    Window::cut(&points.iter().map(|point| moment(point)).collect::<Vec<_>>())
}

/// The windows of `time`, as text.
fn windows_at(window: &Window, time_type: &DataType, time: &str) -> Vec<String> {
    let axis = TimeAxis::new(time_type, None).unwrap();
    let time = axis.instant("time", &moment(time)).unwrap();
    let text = |(_, start, end)| format!("{} to {}", axis.show(start), axis.show(end));
    assign(window, time_type, vec![time]).unwrap().into_iter().map(text).collect()
}

#[test]
fn weeks_start_on_monday() {
    for date_type in [DataType::Date32, DataType::Date64] {
        assert_eq!(
            windows_at(&tumble("1w"), &date_type, "2025-01-05"),
            ["2024-12-30 to 2025-01-06"]
        );
    }
    let week_to_date = Window::cumulate(duration("1 day"), Some(duration("1 week")));
    assert_eq!(
        windows_at(&week_to_date, &DataType::Date32, "2025-01-04"),
        ["2024-12-30 to 2025-01-05", "2024-12-30 to 2025-01-06"]
    );
}

#[test]
fn windows_of_a_time_of_day_stop_at_midnight() {
    assert_eq!(windows_at(&tumble("7h"), &TIME, "23:00"), ["21:00:00 to 24:00:00"]);
    assert_eq!(
        windows_at(&hop("1h", "2h"), &TIME, "00:30"),
        ["00:00:00 to 01:00:00", "00:00:00 to 02:00:00"]
    );
    assert_eq!(windows_at(&cut(&["22:00", "2:00"]), &TIME, "1:00"), ["00:00:00 to 02:00:00"]);
    let grid = grid(&tumble("7h"), &TIME, &[]).unwrap();
    let first = grid.window_after(i64::MIN);
    assert_eq!(std::iter::successors(first, |last| grid.next_window(last)).count(), 4);
}

#[test]
fn listed_cuts_happen_once() {
    let cuts = cut(&["-5", "0", "100"]);
    let times = vec![i64::MIN, -6, -5, 0, 99, 100, i64::MAX];
    assert_eq!(
        assign(&cuts, &DataType::Int64, times).unwrap(),
        [(2, -5, 0), (3, 0, 100), (4, 0, 100)]
    );
    let grid = grid(&cuts, &DataType::Int64, &[]).unwrap();
    assert_eq!(grid.slice(-6).unwrap().from, i64::MIN);
    assert_eq!(grid.slice(100).unwrap().to, i64::MAX);
    assert_eq!(grid.window_after(100), None);

    let local = cut(&["2025-07-01", "2025-07-01T12:00Z"]);
    assert_eq!(
        windows_at(&local, &seconds_in("america/new_york"), "2025-07-01 01:00"),
        ["2025-07-01 04:00:00Z to 2025-07-01 12:00:00Z"]
    );
}

#[test]
fn tails_follow_the_clock_as_windows_do() {
    let zoned = seconds_in("America/New_York");
    let axis = TimeAxis::new(&zoned, None).unwrap();
    let tail_hours = |window: &Window, tail, time| {
        let grid = grid(window, &zoned, &[duration(tail)]).unwrap();
        let window = grid.window_after(axis.instant("time", &moment(time)).unwrap()).unwrap();
        (window.end - grid.tail_from(&window, 0)) as f64 / 3600.0
    };
    assert_eq!(tail_hours(&hop("1d", "7d"), "1d", "2025-03-08 12:00"), 24.0);
    assert_eq!(tail_hours(&hop("1d", "7d"), "1d", "2025-03-09 12:00"), 23.0);
    assert_eq!(tail_hours(&hop("15m", "1d"), "30m", "2025-11-02 02:10"), 0.5);
    assert_eq!(tail_hours(&hop("1mo", "1y"), "1mo", "2025-02-10"), 28.0 * 24.0);
    let hours = vec![(moment("9:30"), moment("11:10"))];
    assert_eq!(tail_hours(&Window { hours, ..hop("30m", "1h") }, "15m", "2025-01-06 11:05"), 0.25);
}

#[test]
fn infinite_times_are_in_no_window_and_bounds_must_fit_the_type() {
    assert_eq!(
        assign(&tumble("1m"), &NAIVE, vec![i64::MAX, 61, -i64::MAX]).unwrap(),
        [(1, 60, 120)]
    );
    assert_eq!(assign(&tumble("1d"), &DataType::Date32, vec![i64::from(i32::MAX)]).unwrap(), []);
    for (window, time_type, time) in [
        (tumble("10"), DataType::Int8, 125),
        (hop("5", "10"), DataType::UInt32, 2),
        (tumble("1 year"), DataType::Date32, i64::from(i32::MAX) - 1),
        (tumble("1 month"), seconds_in("Europe/Paris"), i64::MAX - 1),
    ] {
        let error = assign(&window, &time_type, vec![time]).unwrap_err().to_string();
        assert!(error.starts_with("overflow"), "{error}");
    }
}

#[test]
fn months_of_dates_are_found_however_far_they_are_shifted() {
    const CALENDAR_CYCLE: i64 = 146_097;
    let shifted = |days| Window { shift: Some(Duration::days(days)), ..tumble("1 month") };
    let windows = |days| assign(&shifted(days), &DataType::Date32, vec![-1, 20_089]).unwrap();
    for cycles in [1, -2_000_000_000_000, 2_000_000_000_000] {
        assert_eq!(windows(cycles * CALENDAR_CYCLE + 5), windows(5));
    }
}

#[test]
fn impossible_windows_are_refused_by_name() {
    let hours = |ranges: &[(&str, &str)]| Window {
        hours: ranges.iter().map(|(from, to)| (moment(from), moment(to))).collect(),
        ..tumble("1m")
    };
    let part =
        |from, to| Window { sub_window: Some((duration(from), duration(to))), ..tumble("1m") };
    let zone = |name: &str| Window { timezone: Some(name.to_owned()), ..tumble("1d") };
    let origin = |text, window| Window { origin: Some(moment(text)), ..window };
    for (window, time_type, expected) in [
        (tumble("0s"), NAIVE, "size must be positive"),
        (tumble("-1m"), NAIVE, "size must be positive"),
        (tumble("1 month 1 day"), NAIVE, "mixes months"),
        (tumble("500ms"), NAIVE, "multiple of 1 second"),
        (tumble("1h"), DataType::Date64, "multiple of 1 day"),
        (tumble("5"), NAIVE, "needs a unit"),
        (tumble("5s"), DataType::Int32, "must be an integer"),
        (tumble("5s"), DataType::Utf8, "cast it"),
        (tumble("2d"), TIME, "over 24 hours"),
        (tumble("300y"), DataType::Timestamp(TimeUnit::Nanosecond, None), "overflow"),
        (hop("1h", "1m"), NAIVE, "hop(input, time, slide, size)"),
        (hop("1h", "1mo"), NAIVE, "whole days"),
        (hop("1s", "1000d"), NAIVE, "the limit is"),
        (Window::cumulate(duration("7m"), Some(duration("1h"))), NAIVE, "multiple of step"),
        (cut(&["10:00"]), NAIVE, "at least two"),
        (cut(&["2025-01-02", "2025-01-01"]), NAIVE, "increasing"),
        (cut(&["10:00", "10:10", "10:05"]), NAIVE, "'10:05:00' follows '10:10:00'"),
        (cut(&["10:00", "2025-01-01"]), NAIVE, "needs a time of day"),
        (cut(&["10:00", "11:00"]), DataType::Date32, "with a clock"),
        (hours(&[("9:00", "12:00"), ("11:00", "13:00")]), NAIVE, "must not overlap"),
        (origin("2025-01-01", hours(&[("9:00", "12:00")])), NAIVE, "leave origin out"),
        (origin("2025-01-01", cut(&["9:00", "10:00"])), NAIVE, "takes no origin"),
        (origin("2025-01-01T00:00Z", tumble("1h")), NAIVE, "without an offset"),
        (part("10s", "10s"), NAIVE, "sub_window must"),
        (part("0s", "61s"), NAIVE, "sub_window must"),
        (zone("Europe/Paris"), NAIVE, "TIMESTAMPTZ"),
        (zone("Europe/Pariss"), seconds_in("UTC"), "unknown timezone"),
    ] {
        let error = grid(&window, &time_type, &[]).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
    let error = grid(&hop("1m", "5m"), &NAIVE, &[duration("6m")]).unwrap_err().to_string();
    assert!(error.contains("longer than the hop's size"), "{error}");
}
