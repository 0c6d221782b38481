//! Points in time and times of day, and their text.

use std::fmt;
use std::str::FromStr;

use jiff::civil::Date;
use jiff::tz::Offset;

use super::calendar::CYCLE_DAYS;
use super::duration::{clock, take_while};
use super::zone::parse_offset;
use super::{DAY, HOUR, MINUTE, SECOND};
use crate::error::{Error, Result, invalid};

/// A point in time, or a time of day.
///
/// ```
/// use transom::Moment;
///
/// let open: Moment = "2025/01/06 9:30".parse()?;
/// assert_eq!(open.to_string(), "2025-01-06 09:30:00");
/// assert!(matches!("9:30".parse()?, Moment::TimeOfDay(_)));
/// # Ok::<(), transom::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub enum Moment {
    /// A bare number, for an integer time column.
    Integer(i64),
    /// Nanoseconds after midnight.
    TimeOfDay(i64),
    /// Nanoseconds after 1970-01-01 00:00 on the clock that the grid follows.
    Local(i128),
    /// Nanoseconds after 1970-01-01 00:00 UTC: a time written with an offset.
    Instant(i128),
}

const EPOCH: Date = Date::constant(1970, 1, 1);
const MALFORMED: &str = "write it like '2025-01-06', '2025-01-06 09:30:00' or '09:30'";

impl FromStr for Moment {
    type Err = Error;

    /// Reads a date with the year first, a time of day, both with an optional offset, or an integer.
    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim();
        match text.parse() {
            Ok(number) => Ok(Self::Integer(number)),
            Err(_) => parse(text).map_err(|reason| invalid!("'{text}' is not a time: {reason}")),
        }
    }
}

fn parse(text: &str) -> Result<Moment, &'static str> {
    let mut rest = text;
    let date = take_while(&mut rest, |c| c.is_ascii_digit() || "-/.".contains(c));
    if rest.starts_with(':') {
        rest = text;
        let time = time_of_day(&mut rest)?;
        return if rest.is_empty() { Ok(Moment::TimeOfDay(time as i64)) } else { Err(MALFORMED) };
    }
    let midnight = midnight(date)?;
    if rest.is_empty() {
        return Ok(Moment::Local(midnight));
    }
    rest = rest.strip_prefix(['T', 't']).unwrap_or(rest).trim_start();
    let local = midnight + time_of_day(&mut rest)?;
    if rest.is_empty() {
        return Ok(Moment::Local(local));
    }
    let is_utc = ["Z", "UTC", "GMT"].iter().any(|name| rest.eq_ignore_ascii_case(name));
    let offset = if is_utc { Some(Offset::UTC) } else { parse_offset(rest) };
    let offset = offset.ok_or("only an offset such as +05:30 or Z may follow the time")?;
    Ok(Moment::Instant(local - i128::from(offset.seconds()) * SECOND))
}

fn midnight(date: &str) -> Result<i128, &'static str> {
    let fields: Vec<&str> = date.split(['-', '/', '.']).collect();
    let [year, month, day] = fields[..] else { return Err(MALFORMED) };
    if year.len() != 4 {
        return Err("the order of its day, month and year is ambiguous, so write YYYY-MM-DD");
    }
    let (Ok(year), Ok(month), Ok(day)) = (year.parse(), month.parse(), day.parse()) else {
        return Err(MALFORMED);
    };
    let date = Date::new(year, month, day).or(Err("the calendar has no such day"))?;
    Ok(date.duration_since(EPOCH).as_nanos())
}

/// Takes a time of day, and any spaces after it, from the front of `rest`.
fn time_of_day(rest: &mut &str) -> Result<i128, &'static str> {
    let digits = take_while(rest, |c| c.is_ascii_digit() || c == ':' || c == '.');
    let mut time = clock(digits).or(Err(MALFORMED))?;
    *rest = rest.trim_start();
    for (suffix, start) in [("am", 0), ("pm", 12 * HOUR)] {
        if let Some((word, after)) = rest.split_at_checked(2)
            && word.eq_ignore_ascii_case(suffix)
            && (HOUR..13 * HOUR).contains(&time)
        {
            time = start + time % (12 * HOUR);
            *rest = after.trim_start();
            break;
        }
    }
    if time > DAY { Err("a day ends at 24:00") } else { Ok(time) }
}

impl fmt::Display for Moment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Integer(number) => write!(f, "{number}"),
            Self::TimeOfDay(nanos) => write_clock(f, nanos.into()),
            Self::Local(nanos) | Self::Instant(nanos) => {
                write!(f, "{} ", date_text(nanos.div_euclid(DAY)))?;
                write_clock(f, nanos.rem_euclid(DAY))?;
                f.write_str(if matches!(self, Self::Instant(_)) { "Z" } else { "" })
            }
        }
    }
}

/// The date `days` after 1970-01-01, also beyond the years that jiff knows.
pub(super) fn date_text(days: i128) -> String {
    let (cycles, day) = (days.div_euclid(CYCLE_DAYS.into()), days.rem_euclid(CYCLE_DAYS.into()));
    let date = EPOCH.saturating_add(jiff::SignedDuration::from_hours(day as i64 * 24));
    format!("{:04}-{:02}-{:02}", i128::from(date.year()) + 400 * cycles, date.month(), date.day())
}

fn write_clock(f: &mut fmt::Formatter<'_>, nanos: i128) -> fmt::Result {
    write!(f, "{:02}:{:02}:{:02}", nanos / HOUR, nanos / MINUTE % 60, nanos / SECOND % 60)?;
    match nanos % SECOND {
        0 => Ok(()),
        fraction => f.write_str(format!(".{fraction:09}").trim_end_matches('0')),
    }
}
