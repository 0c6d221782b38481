//! A time column's type, seen as a line of `i64` ticks.

use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, ArrayRef, Int64Array, make_array};
use arrow_buffer::{Buffer, NullBuffer, ScalarBuffer};
use arrow_cast::{CastOptions, cast, cast_with_options};
use arrow_data::ArrayData;
use arrow_schema::{DataType, TimeUnit};
use fearless_simd::Level;

use super::moment::date_text;
use super::{DAY, Duration, Length, Moment, SECOND, Zone};
use crate::block::Extent;
use crate::error::{Error, Result, invalid};
use crate::value::describe;
use crate::value::native;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Integer,
    Date,
    Time,
    Timestamp,
    Zoned,
}

/// Converts a time column, and the durations and moments that go with it, to ticks and back.
#[derive(Clone, Debug)]
pub(crate) struct TimeAxis {
    data_type: DataType,
    kind: Kind,
    /// Nanoseconds in a tick.
    tick: i128,
    zone: Arc<Zone>,
}

impl TimeAxis {
    /// The axis of a column of `data_type`. `timezone` replaces the column's own zone as the clock.
    pub fn new(data_type: &DataType, timezone: Option<&str>) -> Result<Self> {
        let nanos = |unit: &TimeUnit| match unit {
            TimeUnit::Second => SECOND,
            TimeUnit::Millisecond => 1_000_000,
            TimeUnit::Microsecond => 1_000,
            TimeUnit::Nanosecond => 1,
        };
        let (kind, tick) = match data_type {
            DataType::Dictionary(_, values) => return Self::new(values, timezone),
            DataType::Timestamp(unit, Some(_)) => (Kind::Zoned, nanos(unit)),
            DataType::Timestamp(unit, None) => (Kind::Timestamp, nanos(unit)),
            DataType::Time32(unit) | DataType::Time64(unit) => (Kind::Time, nanos(unit)),
            DataType::Date32 => (Kind::Date, DAY),
            DataType::Date64 => (Kind::Date, nanos(&TimeUnit::Millisecond)),
            integer if integer.is_integer() => (Kind::Integer, 1),
            other => {
                return Err(invalid!(
                    "time must be a timestamp, a date, a time of day or an integer, not {}: \
                     cast it, as in CAST(ts AS TIMESTAMP)",
                    describe(other)
                ));
            }
        };
        let zone = match (data_type, timezone) {
            (DataType::Timestamp(_, Some(own)), _) => {
                Zone::named(timezone.unwrap_or(own), SECOND / tick)?
            }
            (_, None) => Zone::utc(),
            (_, Some(name)) => {
                return Err(invalid!(
                    "timezone '{name}' needs a time with a zone, not {}. Say \
                     which zone it is in, as in ts AT TIME ZONE 'UTC', or cast it, as in \
                     CAST(ts AS TIMESTAMPTZ). If it is local time already, leave timezone out",
                    describe(data_type)
                ));
            }
        };
        Ok(Self { data_type: data_type.clone(), kind, tick, zone: Arc::new(zone) })
    }

    /// The type of window bounds.
    pub fn data_type(&self) -> &DataType {
        &self.data_type
    }

    /// The clock that the grid follows.
    pub fn zone(&self) -> &Zone {
        &self.zone
    }

    /// Ticks in a day.
    pub fn day(&self) -> i128 {
        DAY / self.tick
    }

    /// Whether the ticks are bare numbers.
    pub fn is_integer(&self) -> bool {
        self.kind == Kind::Integer
    }

    /// Whether the ticks run from midnight to midnight only.
    pub fn is_time_of_day(&self) -> bool {
        self.kind == Kind::Time
    }

    /// The column's values and NULLs. Types of 64 bits are not copied.
    pub fn ticks(&self, times: &dyn Array) -> Result<(ScalarBuffer<i64>, Option<NullBuffer>)> {
        if let DataType::Dictionary(_, values) = times.data_type() {
            return self.ticks(&cast(times, values)?);
        }
        if times.data_type() != &self.data_type {
            return Err(invalid!(
                "time was planned as {}, not {}",
                self.data_type,
                times.data_type()
            ));
        }
        let nulls = times.nulls().filter(|nulls| nulls.null_count() > 0).cloned();
        if self.is_integer() {
            let ticks = cast_with_options(times, &DataType::Int64, &STRICT).map_err(|_| {
                Error::Overflow(format!("a time is above {}: use a coarser unit", i64::MAX))
            })?;
            return Ok((ticks.as_primitive::<Int64Type>().values().clone(), nulls));
        }
        let ticks = match self.is_narrow() {
            true => native::<i32>(times).iter().map(|&t| i64::from(t)).collect(),
            false => native(times),
        };
        Ok((ticks, nulls))
    }

    /// The ticks that are times. The rest are infinite.
    pub fn finite(&self) -> RangeInclusive<i64> {
        match self.kind {
            Kind::Integer => i64::MIN..=i64::MAX,
            Kind::Time => 0..=self.day() as i64,
            _ if self.is_narrow() => i64::from(1 - i32::MAX)..=i64::from(i32::MAX - 1),
            _ => 1 - i64::MAX..=i64::MAX - 1,
        }
    }

    /// A column of these ticks.
    pub fn array(&self, ticks: Vec<i64>) -> Result<ArrayRef> {
        let held = self.held();
        let extent = Extent::of(&ticks, Level::new());
        if !(held.contains(&extent.least) && held.contains(&extent.greatest))
            && let Some(&tick) = ticks.iter().find(|tick| !held.contains(tick))
        {
            return Err(self.overflow(tick));
        }
        if self.is_integer() {
            return Ok(cast(&Int64Array::from(ticks), &self.data_type)?);
        }
        let data = ArrayData::builder(self.data_type.clone()).len(ticks.len());
        let values = if self.is_narrow() {
            ticks.iter().map(|&tick| tick as i32).collect()
        } else {
            Buffer::from_vec(ticks)
        };
        Ok(make_array(data.add_buffer(values).build()?))
    }

    /// The error for a window at `tick` that reaches past the ends of the type.
    pub fn overflow(&self, tick: i64) -> Error {
        Error::Overflow(format!(
            "the window at {} has a bound that {} cannot hold: cast the time to a wider type, or \
             filter such rows out",
            self.show(tick),
            self.data_type
        ))
    }

    /// `duration` in months and ticks, of either sign.
    pub fn length(&self, option: &str, duration: &Duration) -> Result<Length> {
        let length = match (*duration, self.kind) {
            _ if duration.is_zero() => Length::default(),
            (Duration::Integer(number), Kind::Integer) => Length::of_ticks(number.into()),
            (Duration::Integer(number), _) => {
                return Err(invalid!(
                    "{option} {number} needs a unit, as in '{number} seconds', because the time \
                     is {}",
                    self.data_type
                ));
            }
            (_, Kind::Integer) => {
                return Err(invalid!(
                    "{option} must be an integer, not '{duration}', because the time is {}. For \
                     units, convert the time to a timestamp",
                    self.data_type
                ));
            }
            (Duration::Interval { months, .. }, Kind::Time) if months != 0 => {
                return Err(invalid!(
                    "{option} '{duration}' has months, but a time of day has none"
                ));
            }
            (Duration::Interval { months, nanos }, _) => {
                Length { months: months.into(), ticks: self.whole_ticks(option, duration, nanos)? }
            }
        };
        self.narrow(option, duration, length.average(self.day()))?;
        Ok(length)
    }

    /// `duration` as elapsed ticks: exact, not negative, and without months.
    pub fn elapsed(&self, option: &str, duration: &Duration) -> Result<i64> {
        match self.length(option, duration)? {
            Length { months: 0, ticks: ticks @ 0.. } => Ok(ticks as i64),
            Length { months: 0, .. } => Err(invalid!("{option} '{duration}' must not be negative")),
            _ => Err(invalid!(
                "{option} is elapsed time, and '{duration}' has no fixed length: write it in days"
            )),
        }
    }

    /// The tick of `moment`. A skipped local time is the jump, and a repeated one is the first.
    pub fn instant(&self, option: &str, moment: &Moment) -> Result<i64> {
        let ticks = self.written(option, moment)?;
        match moment {
            Moment::Local(_) => self.narrow(option, moment, self.zone.first_instant(ticks)),
            _ => Ok(ticks as i64),
        }
    }

    /// What the clock reads at `moment`.
    pub fn local(&self, option: &str, moment: &Moment) -> Result<i128> {
        let ticks = self.written(option, moment)?;
        Ok(if matches!(moment, Moment::Instant(_)) { self.zone.local(ticks) } else { ticks })
    }

    /// The ticks from midnight to `moment`, which must be a time of day.
    pub fn time_of_day(&self, option: &str, moment: &Moment) -> Result<i128> {
        match (*moment, self.kind) {
            (_, Kind::Integer | Kind::Date) => Err(invalid!(
                "{option} '{moment}' needs a time with a clock, but this one is {}",
                self.data_type
            )),
            (Moment::TimeOfDay(nanos), _) if (0..=DAY).contains(&nanos.into()) => {
                self.whole_ticks(option, moment, nanos.into())
            }
            _ => Err(invalid!("{option} needs a time of day such as '09:30' here, not '{moment}'")),
        }
    }

    /// `tick` as text for a message.
    pub fn show(&self, tick: i64) -> String {
        let nanos = i128::from(tick) * self.tick;
        match self.kind {
            Kind::Integer => tick.to_string(),
            Kind::Date => date_text(nanos.div_euclid(DAY)),
            Kind::Time => Moment::TimeOfDay(nanos.clamp(0, DAY) as i64).to_string(),
            Kind::Timestamp => Moment::Local(nanos).to_string(),
            Kind::Zoned => Moment::Instant(nanos).to_string(),
        }
    }

    /// The ticks of `moment` on whichever clock it was written for.
    fn written(&self, option: &str, moment: &Moment) -> Result<i128> {
        let wanted = match (*moment, self.kind) {
            (Moment::Integer(number), Kind::Integer) => return Ok(number.into()),
            (_, Kind::Time) => return self.time_of_day(option, moment),
            (Moment::Local(nanos), Kind::Date | Kind::Timestamp | Kind::Zoned)
            | (Moment::Instant(nanos), Kind::Zoned) => {
                return self.whole_ticks(option, moment, nanos);
            }
            (_, Kind::Integer) => "an integer",
            (Moment::Instant(_), _) => "written without an offset",
            (_, Kind::Date) => "a date such as '2025-01-06'",
            _ => "a timestamp such as '2025-01-06 09:30'",
        };
        Err(invalid!(
            "{option} must be {wanted}, not '{moment}', because the time is {}",
            self.data_type
        ))
    }

    fn whole_ticks(&self, option: &str, value: &dyn ToString, nanos: i128) -> Result<i128> {
        let precision = if self.kind == Kind::Date { DAY } else { self.tick };
        if nanos % precision != 0 {
            return Err(invalid!(
                "{option} '{}' is finer than the time's type {} can hold: use a multiple of {}, \
                 or cast the time to a finer type",
                value.to_string(),
                self.data_type,
                Duration::nanoseconds(precision as i64)
            ));
        }
        self.narrow(option, value, nanos / self.tick).map(i128::from)
    }

    fn narrow(&self, option: &str, value: &dyn ToString, ticks: i128) -> Result<i64> {
        i64::try_from(ticks).map_err(|_| {
            Error::Overflow(format!(
                "{option} '{}' is beyond the range of {}",
                value.to_string(),
                self.data_type
            ))
        })
    }

    fn is_narrow(&self) -> bool {
        self.data_type.primitive_width() == Some(4)
    }

    /// The ticks that the type can hold as a bound.
    fn held(&self) -> RangeInclusive<i64> {
        if !self.is_integer() {
            return self.finite();
        }
        let spare_bits = 64 - 8 * self.data_type.primitive_width().unwrap_or(8);
        if self.data_type.is_signed_integer() {
            i64::MIN >> spare_bits..=i64::MAX >> spare_bits
        } else {
            0..=i64::try_from(u64::MAX >> spare_bits).unwrap_or(i64::MAX)
        }
    }
}

/// Makes a cast fail where it would give NULL.
const STRICT: CastOptions =
    CastOptions { safe: false, format_options: arrow_cast::display::FormatOptions::new() };
