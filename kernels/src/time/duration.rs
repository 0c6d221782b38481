//! Lengths of time, and their text.

use std::fmt;
use std::str::FromStr;

use super::{DAY, HOUR, MINUTE, SECOND};
use crate::error::{Error, Result, invalid};

/// A length of time.
///
/// ```
/// use transom::Duration;
///
/// assert_eq!("1h30m".parse::<Duration>()?, Duration::minutes(90));
/// assert_eq!("1 quarter".parse::<Duration>()?, Duration::months(3));
/// assert_eq!(Duration::seconds(90).to_string(), "90 seconds");
/// # Ok::<(), transom::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub enum Duration {
    /// A bare number, for an integer time column.
    Integer(i64),
    /// Calendar months plus nanoseconds. A day is 24 hours of the clock that the grid follows.
    Interval {
        /// Whole months.
        months: i32,
        /// The rest.
        nanos: i128,
    },
}

/// Each unit's name, its other spellings, and its months and nanoseconds. Longest first.
const UNITS: [(&str, &[&str], i128, i128); 11] = [
    ("year", &["y", "yr"], 12, 0),
    ("quarter", &["q", "qtr"], 3, 0),
    ("month", &["mo", "mon"], 1, 0),
    ("week", &["w", "wk"], 0, 7 * DAY),
    ("day", &["d"], 0, DAY),
    ("hour", &["h", "hr"], 0, HOUR),
    ("minute", &["m", "min"], 0, MINUTE),
    ("second", &["s", "sec"], 0, SECOND),
    ("millisecond", &["ms", "msec", "milli"], 0, 1_000_000),
    ("microsecond", &["us", "µs", "μs", "usec", "micro"], 0, 1_000),
    ("nanosecond", &["ns", "nsec", "nano"], 0, 1),
];

const MALFORMED: &str = "write a number and a unit, such as '90 seconds', '5m' or '1 month'";
const TOO_LONG: &str = "it is too long";

impl Duration {
    /// No time at all. It suits every time type.
    pub const ZERO: Self = Self::Integer(0);

    /// `count` nanoseconds.
    pub const fn nanoseconds(count: i64) -> Self {
        Self::fixed(count, 1)
    }

    /// `count` microseconds.
    pub const fn microseconds(count: i64) -> Self {
        Self::fixed(count, 1_000)
    }

    /// `count` milliseconds.
    pub const fn milliseconds(count: i64) -> Self {
        Self::fixed(count, 1_000_000)
    }

    /// `count` seconds.
    pub const fn seconds(count: i64) -> Self {
        Self::fixed(count, SECOND)
    }

    /// `count` minutes.
    pub const fn minutes(count: i64) -> Self {
        Self::fixed(count, MINUTE)
    }

    /// `count` hours.
    pub const fn hours(count: i64) -> Self {
        Self::fixed(count, HOUR)
    }

    /// `count` days.
    pub const fn days(count: i64) -> Self {
        Self::fixed(count, DAY)
    }

    /// `count` weeks.
    pub const fn weeks(count: i64) -> Self {
        Self::fixed(count, 7 * DAY)
    }

    /// `count` calendar months.
    pub const fn months(count: i32) -> Self {
        Self::Interval { months: count, nanos: 0 }
    }

    /// Whether it is no time at all.
    pub const fn is_zero(&self) -> bool {
        matches!(self, Self::Integer(0) | Self::Interval { months: 0, nanos: 0 })
    }

    const fn fixed(count: i64, unit: i128) -> Self {
        Self::Interval { months: 0, nanos: count as i128 * unit }
    }
}

impl FromStr for Duration {
    type Err = Error;

    /// Reads `90 seconds`, `1h30m`, `1.5 hours`, `1 day 02:00:00`, `PT5M` or a bare integer.
    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim();
        if let Ok(number) = text.parse() {
            return Ok(Self::Integer(number));
        }
        let is_iso = text.trim_start_matches(['+', '-']).starts_with(['P', 'p']);
        let parts = if is_iso { iso(text) } else { terms(text) };
        parts
            .and_then(|(months, nanos)| {
                Ok(Self::Interval { months: months.try_into().or(Err(TOO_LONG))?, nanos })
            })
            .map_err(|reason| invalid!("'{text}' is not a duration: {reason}"))
    }
}

/// Months and nanoseconds, or why the text has none.
type Parsed = Result<(i128, i128), &'static str>;

fn iso(text: &str) -> Parsed {
    let span: jiff::Span = text.parse().or(Err(MALFORMED))?;
    let months = i128::from(span.get_years()) * 12 + i128::from(span.get_months());
    let rest = span.years(0).months(0).to_duration(jiff::SpanRelativeTo::days_are_24_hours());
    Ok((months, rest.or(Err(TOO_LONG))?.as_nanos()))
}

/// Adds up terms such as `2 days`, `30m` and `02:00:00`.
fn terms(text: &str) -> Parsed {
    if let Ok(unit) = unit(text) {
        return Ok(unit);
    }
    let is_separator = |c: char| c.is_whitespace() || c == ',';
    let (mut months, mut nanos, mut sign) = (0_i128, 0_i128, 1);
    let mut rest = text;
    loop {
        if let Some(unsigned) = rest.strip_prefix(['+', '-']) {
            sign = if rest.starts_with('-') { -1 } else { 1 };
            rest = unsigned.trim_start();
        }
        let number = take_while(&mut rest, |c| c.is_ascii_digit() || c == '.' || c == ':');
        let term = if number.contains(':') {
            (0, clock(number)?)
        } else {
            rest = rest.trim_start();
            let (months, nanos) = unit(take_while(&mut rest, char::is_alphabetic))?;
            (scale(number, months)?, scale(number, nanos)?)
        };
        months = months.checked_add(sign * term.0).ok_or(TOO_LONG)?;
        nanos = nanos.checked_add(sign * term.1).ok_or(TOO_LONG)?;
        // A sign covers all of `-1h30m`, but only the first term of `-1 day 02:00`, as in SQL.
        if !take_while(&mut rest, is_separator).is_empty() {
            sign = 1;
        }
        if rest.is_empty() {
            return Ok((months, nanos));
        }
    }
}

/// Splits off the leading characters that pass `test`.
pub(super) fn take_while<'a>(text: &mut &'a str, test: impl Fn(char) -> bool) -> &'a str {
    let (head, rest) = text.split_at(text.find(|c| !test(c)).unwrap_or(text.len()));
    *text = rest;
    head
}

fn unit(word: &str) -> Parsed {
    if word == "M" {
        return Err("M is ambiguous, so write 'min' for minutes or 'mo' for months");
    }
    let word = word.to_lowercase();
    let singular = word.strip_suffix('s').filter(|stem| stem.len() > 1 && stem.is_ascii());
    let word = singular.unwrap_or(&word);
    let found = UNITS.iter().find(|(name, others, ..)| *name == word || others.contains(&word));
    found.map(|&(_, _, months, nanos)| (months, nanos)).ok_or(MALFORMED)
}

/// The nanoseconds in `H:MM` or `H:MM:SS.fff`.
pub(super) fn clock(text: &str) -> Result<i128, &'static str> {
    let fields: Vec<&str> = text.split(':').collect();
    let (hours, minutes, seconds) = match fields[..] {
        [hours, minutes] => (hours, minutes, "0"),
        [hours, minutes, seconds] => (hours, minutes, seconds),
        _ => return Err(MALFORMED),
    };
    if hours.contains('.') || minutes.contains('.') {
        return Err(MALFORMED);
    }
    let (minutes, seconds) = (scale(minutes, MINUTE)?, scale(seconds, SECOND)?);
    if minutes >= HOUR || seconds >= MINUTE {
        return Err("minutes and seconds go up to 59");
    }
    scale(hours, HOUR)?.checked_add(minutes + seconds).ok_or(TOO_LONG)
}

/// A decimal `number` times `unit`, exactly.
fn scale(number: &str, unit: i128) -> Result<i128, &'static str> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits = [whole, fraction].concat();
    if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return Err(MALFORMED);
    }
    let scaled = digits.parse::<i128>().ok().and_then(|n| n.checked_mul(unit)).ok_or(TOO_LONG)?;
    let divisor = fraction.bytes().try_fold(1_i128, |n, _| n.checked_mul(10)).ok_or(TOO_LONG)?;
    if scaled % divisor != 0 {
        return Err("it has a fraction of a month or of a nanosecond");
    }
    Ok(scaled / divisor)
}

impl fmt::Display for Duration {
    /// Writes text that parses back, in the longest unit that divides it.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (months, nanos) = match *self {
            Self::Integer(number) => return write!(f, "{number}"),
            _ if self.is_zero() => return f.write_str("0 seconds"),
            Self::Interval { months, nanos } => (i128::from(months), nanos),
        };
        let term = |amount: i128, of_months: bool| {
            UNITS.iter().filter(|(name, ..)| *name != "quarter").find_map(|unit| {
                let size = if of_months { unit.2 } else { unit.3 };
                (amount != 0 && size != 0 && amount % size == 0).then(|| {
                    let plural = if amount.unsigned_abs() == size as u128 { "" } else { "s" };
                    format!("{} {}{plural}", amount / size, unit.0)
                })
            })
        };
        let terms: Vec<String> = term(months, true).into_iter().chain(term(nanos, false)).collect();
        f.write_str(&terms.join(" "))
    }
}
