//! Durations and moments as people write them.

use super::{DAY, Duration, HOUR, MINUTE, Moment};

#[test]
fn durations_parse_in_every_spelling_and_print_back() {
    let mixed = |months, nanos| Duration::Interval { months, nanos };
    for (spellings, expected) in [
        (
            &["90 seconds", " 90S ", "1.5 mins", "1m30s", "00:01:30", "PT90S"][..],
            Duration::seconds(90),
        ),
        (&["250ms", "250 MS", ".25s", "250000µs", "250 millis"], Duration::milliseconds(250)),
        (&["1 quarter", "3 mons", "0.25 years", "P3M", "Quarter"], Duration::months(3)),
        (&["1 day 02:00:00", "1 day, 2 hours", "p1dt2h"], Duration::hours(26)),
        (&["-1h30m", "-01:30:00", "- 90 min", "-2 hours 30 minutes"], Duration::minutes(-90)),
        (&["0 years 0 mons 14 days 0 hours 0 mins 0.000000000 secs", "2w"], Duration::weeks(2)),
        (&["1 year 2 months -3 days"], mixed(14, -3 * DAY)),
        (&["-7"], Duration::Integer(-7)),
    ] {
        for text in spellings.iter().copied().chain([expected.to_string().as_str()]) {
            assert_eq!(text.parse::<Duration>().unwrap(), expected, "{text}");
        }
    }
}

#[test]
fn bad_durations_name_the_cause() {
    for (text, cause) in [
        ("1M", "ambiguous"),
        ("", "a number and a unit"),
        ("5 parsecs", "a number and a unit"),
        ("1h30", "a number and a unit"),
        ("1.2.3s", "a number and a unit"),
        ("1.5 months", "fraction"),
        ("0.1ns", "fraction"),
        ("9999999999 years", "too long"),
        ("999999999999999999999999999999999999 days", "too long"),
    ] {
        let error = text.parse::<Duration>().unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn moments_parse_in_every_spelling_and_print_back() {
    let day = 20_094 * DAY;
    for (spellings, expected) in [
        (&["2025-01-06", "2025/01/06", "2025.1.6", "2025-01-05 24:00"][..], Moment::Local(day)),
        (&["2025-01-06T9:30", "2025-01-06  09:30:00.000"], Moment::Local(day + 570 * MINUTE)),
        (
            &["2025-01-06 05:30+05:30", "2025-01-06t00:00z", "2025-01-05 19:00:00 -05"],
            Moment::Instant(day),
        ),
        (&["1969-12-31 23:59:59.999999999"], Moment::Local(-1)),
        (&["13:00", "1:00 PM", "13:00:00"], Moment::TimeOfDay(13 * HOUR as i64)),
        (&["0:00", "12:00am"], Moment::TimeOfDay(0)),
        (&["24:00"], Moment::TimeOfDay(DAY as i64)),
        (&["-12"], Moment::Integer(-12)),
    ] {
        for text in spellings.iter().copied().chain([expected.to_string().as_str()]) {
            assert_eq!(text.parse::<Moment>().unwrap(), expected, "{text}");
        }
    }
}

#[test]
fn bad_moments_name_the_cause() {
    for (text, cause) in [
        ("01/02/2024", "ambiguous"),
        ("2025-02-30", "no such day"),
        ("24:01", "ends at 24:00"),
        ("9:60", "write it like"),
        ("2025-01-06 09:30 EST", "only an offset"),
        ("noon", "write it like"),
    ] {
        let error = text.parse::<Moment>().unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
