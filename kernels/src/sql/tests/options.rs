use super::*;
use crate::sql::Route;
use crate::{Closed, Duration, Emit, Moment, OnLate, WindowKind};

fn duration(text: &str) -> Duration {
    text.parse().unwrap()
}

fn range(start: &str, end: &str) -> (Moment, Moment) {
    (start.parse().unwrap(), end.parse().unwrap())
}

#[test]
fn each_function_gives_its_kind() {
    let (short, long) = (duration("1m"), duration("1h"));
    let buckets = vec![range("09:00", "10:00"), range("10:00", "11:00")];
    for (call, kind) in [
        ("tumble(t, ts, 10)", WindowKind::Tumble { size: Duration::Integer(10) }),
        ("hop(t, ts, '1m', '1h')", WindowKind::Hop { slide: short, size: long }),
        ("cumulate(t, ts, '1m', '1h')", WindowKind::Cumulate { step: short, size: Some(long) }),
        ("cumulate(t, ts, '1m', ' Infinite')", WindowKind::Cumulate { step: short, size: None }),
        ("session(t, ts, INTERVAL 1 HOUR)", WindowKind::Session { gap: long }),
        ("count_window(t, NULL, 5)", WindowKind::Count { size: 5, slide: 5 }),
        ("count_window(t, ts, '5', slide => 2)", WindowKind::Count { size: 5, slide: 2 }),
        (
            "time_bucket_cut(t, ts, ['09:00', '10:00', '11:00'])",
            WindowKind::Cut { buckets: buckets.clone() },
        ),
        (
            "time_bucket_cut(t, ts, [['09:00', '10:00'], ['10:00', '11:00']])",
            WindowKind::Cut { buckets },
        ),
    ] {
        assert_eq!(plan(DUCKDB, call).unwrap().query.window.kind, kind);
    }
}

#[test]
fn values_forgive_case_and_spacing() {
    let options = "metrics => 'max(v)', CLOSED => ' Right ', on_late => 'DROP', flush => 'False', \
                   update_every => 0, timezone => ' Asia/Tokyo'";
    let query = plan(DUCKDB, &tumble(options)).unwrap().query;
    assert_eq!(query.window.closed, Closed::Right);
    assert_eq!(query.window.timezone.as_deref(), Some("Asia/Tokyo"));
    let rules = query.event_time;
    assert_eq!((rules.on_late, rules.flush, rules.emit), (OnLate::Drop, false, Emit::Updates));
    for hours in [
        "['09:30-11:30', '21:00 - 02:30']",
        "'09:30-11:30, 21:00~02:30'",
        "[['09:30', '11:30'], [TIME '21:00', TIME '02:30']]",
    ] {
        let window = plan(DUCKDB, &tumble(&format!("hours => {hours}"))).unwrap().query.window;
        assert_eq!(window.hours, [range("09:30", "11:30"), range("21:00", "02:30")]);
    }
}

#[test]
fn bad_values_show_what_is_allowed() {
    refused(&tumble("closed => 'both'"), "closed must be 'left' or 'right', not 'both'");
    refused(&tumble("idle_timeout => '-1s'"), "idle_timeout must be a positive elapsed time");
    refused(&tumble("flush => 2"), "flush must be true or false, not 2");
    refused(&tumble("shift => true"), "shift must be a duration, such as '5 minutes', not true");
    refused(&tumble("origin => 'noonish'"), "origin: ");
    refused(&tumble("hours => ['09:30']"), "hours must be ranges of times of day");
    refused(&tumble("hours => []"), "not []");
    refused(&tumble("sub_window => '10s'"), "sub_window must be two durations");
    refused("tumble(t, ts, '1M')", "ambiguous");
    refused(
        "tumble(t, ['day', 'clock'], '1m')",
        "such as 'ts' or 'day + clock', not ['day', 'clock']",
    );
    refused("count_window(t, ts, '1m')", "size must be a number of rows");
    refused("time_bucket_cut(t, ts, ['09:00'])", "cuts must be a list of two or more times");
    refused("time_bucket_cut(t, ts, [['09:00', '10:00'], '11:00'])", "[start, end] pairs");
}

#[test]
fn options_that_do_not_go_together_are_refused() {
    refused(&tumble("slide => '1s'"), "slide does not apply to tumble");
    refused(&tumble("fill_to => '2025-01-01'"), "fill_to needs fill");
    refused(&tumble("emit => 'final', update_every => '1s'"), "asks for none");
    for option in ["fill => 'null'", "update_every => '1s'", "emit => 'updates'"] {
        refused(&tumble(option), "applies to aggregated windows");
    }
}

#[test]
fn each_call_has_its_route() {
    for (call, route) in [
        (tumble("metrics => 'count(*)'"), Route::Aggregate),
        (tumble("by => 'k', on_late => 'drop'"), Route::Assign),
        ("cumulate(t, ts, '1m', '1h')".into(), Route::Assign),
        ("cumulate(t, ts, '1m', 'infinite')".into(), Route::Collect),
        ("session(t, ts, '1m')".into(), Route::Collect),
        ("count_window(t, NULL, 3)".into(), Route::Collect),
        (tumble("align => '1h'"), Route::Collect),
        (tumble("watermark => '1s'"), Route::Collect),
        (tumble("watermark => '1s', emit => 'late'"), Route::Late),
    ] {
        let planned = plan(DUCKDB, &call).unwrap();
        assert_eq!(planned.route, route, "{call}");
        assert_eq!(planned.after.is_empty(), route != Route::Aggregate);
        assert!(!planned.before.is_empty());
    }
}

#[test]
fn listing_late_rows_needs_only_the_time_and_the_keys() {
    let options = "by => 'k', metrics => 'sum(v), bit_or(w)', fill => '0', update_every => '1s', \
                   watermark => '0s', emit => 'late'";
    let call = plan(DUCKDB, &tumble(options)).unwrap();
    assert_eq!(names(&call.before), ["ts", "k"]);
    assert!(call.query.metrics.is_empty() && call.host_aggregates.is_empty());
    assert_eq!((call.query.fill, call.query.event_time.update_every), (None, None));
}

#[test]
fn the_wall_clock_is_left_to_the_host() {
    let call = plan(DATAFUSION, "tumble(t, 'PROCTIME( )', '1m', idle_timeout => '5s')").unwrap();
    assert!(call.arrival_time);
    assert_eq!(sql(&call.before), ["now()"]);
    assert_eq!(call.idle_timeout, Some(duration("5s")));
}
