//! Numbers and times as people write them. What is ambiguous needs an option.

use std::borrow::Cow;

use chrono::format::{Item, Parsed, StrftimeItems};
use chrono::{DateTime, Datelike, NaiveDate, NaiveTime, TimeZone};
use datafusion::arrow::array::timezone::Tz;
use datafusion::arrow::array::{ArrayRef, Date32Array, Int64Array, StringArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::compute::kernels::cast_utils::parse_decimal;
use datafusion::arrow::datatypes::{DataType, Date32Type, Decimal128Type, TimeUnit};
use datafusion::arrow::error::ArrowError;
use datafusion::error::Result;
use transom_datafusion::transom::Moment;

use crate::options::Options;

const EPOCHS: [(&str, i8); 4] = [("epoch_s", 9), ("epoch_ms", 6), ("epoch_us", 3), ("epoch_ns", 0)];

#[derive(Clone)]
pub(super) struct Spelling {
    decimal_comma: bool,
    timestamps: Option<TimeFormat>,
    dates: Option<Vec<Item<'static>>>,
}

#[derive(Clone)]
enum TimeFormat {
    /// A number since 1970, which this many more digits make nanoseconds.
    Epoch(i8),
    Pattern(Vec<Item<'static>>),
}

/// Dates that are not ambiguous, because they name the month.
const NAMED_MONTHS: [&str; 4] = ["%d %B %Y", "%d-%B-%Y", "%B %d, %Y", "%B %d %Y"];

/// A number or a time in ASCII and without spaces around it, unless it stands for no value.
pub(super) fn plain_word(word: &str) -> Option<Cow<'_, str>> {
    let word = word.trim();
    if ["", "null", "\\N", "NA", "N/A", "#N/A"].iter().any(|null| null.eq_ignore_ascii_case(word)) {
        return None;
    }
    let narrow = |character| match character {
        '−' => '-',
        '\u{a0}' | '\u{202f}' => ' ',
        // Full-width forms.
        '！'..='～' => char::from_u32(u32::from(character) - 0xFEE0).unwrap_or(character),
        _ => character,
    };
    Some(if word.is_ascii() { word.into() } else { word.chars().map(narrow).collect() })
}

impl Spelling {
    pub fn new(options: &mut Options) -> Result<Self> {
        let pattern = |text: &str| {
            StrftimeItems::new(text).parse_to_owned().ok().filter(|_| text.contains('%'))
        };
        let time_format = |text: &str| {
            let epoch = EPOCHS.iter().find(|(name, _)| name.eq_ignore_ascii_case(text.trim()));
            epoch
                .map(|&(_, digits)| TimeFormat::Epoch(digits))
                .or(pattern(text).map(TimeFormat::Pattern))
        };
        let formats =
            "a pattern such as '%d/%m/%Y %H:%M:%S', or epoch_s, epoch_ms, epoch_us or epoch_ns";
        Ok(Self {
            decimal_comma: options.choice("decimal_separator", &[(".", false), (",", true)])?
                == Some(true),
            timestamps: options.parsed("timestamp_format", formats, time_format)?,
            dates: options.parsed("date_format", "a pattern such as '%d/%m/%Y'", pattern)?,
        })
    }

    pub fn is_plain(&self) -> bool {
        !self.decimal_comma && self.timestamps.is_none() && self.dates.is_none()
    }

    /// Whether any value that Arrow's cast gives is the right one.
    pub fn can_cast(&self, to: &DataType) -> bool {
        match to {
            DataType::Timestamp(..) => self.timestamps.is_none(),
            DataType::Date32 | DataType::Date64 => self.dates.is_none(),
            // It would take 930 for nanoseconds.
            DataType::Time32(_) | DataType::Time64(_) => false,
            _ => !(self.decimal_comma && to.is_numeric()),
        }
    }

    /// The values of `words`, with NULL for those that have none.
    pub fn parse(&self, words: &StringArray, to: &DataType) -> Result<ArrayRef, ArrowError> {
        match (to, &self.timestamps, &self.dates) {
            (DataType::Timestamp(unit, zone), Some(format), _) => {
                let zone: Tz = zone.as_deref().unwrap_or("+00:00").parse()?;
                let ticks =
                    |word| format.nanos(word, &zone)?.div_euclid(nanos_in(*unit)).try_into().ok();
                cast(&words.iter().map(|word| ticks(word?)).collect::<Int64Array>(), to)
            }
            (DataType::Date32 | DataType::Date64, _, Some(pattern)) => {
                let days = |word| Some(Date32Type::from_naive_date(date(&fields(word, pattern)?)?));
                cast(&words.iter().map(|word| days(word?)).collect::<Date32Array>(), to)
            }
            _ if to.is_numeric() => {
                cast(&words.iter().map(|word| self.number(word?, to)).collect::<StringArray>(), to)
            }
            _ if to.is_temporal() => {
                cast(&words.iter().map(|word| time(word?, to)).collect::<StringArray>(), to)
            }
            _ => cast(words, to),
        }
    }

    /// `word` as Arrow reads numbers.
    fn number<'a>(&self, word: &'a str, to: &DataType) -> Option<Cow<'a, str>> {
        let mut word = Cow::Borrowed(word);
        if self.decimal_comma {
            word = (!word.contains('.')).then(|| word.replace(',', "."))?.into();
        }
        if !to.is_floating() && word.contains(['e', 'E']) {
            // Only so many digits come through a float unchanged.
            let is_exact = word.find(['e', 'E']).is_some_and(|digits| digits <= 16);
            word = word.parse::<f64>().ok().filter(|_| is_exact)?.to_string().into();
        }
        // 12.0 is an integer, but 12.000 may be twelve thousand.
        if let Some((whole, zeros)) = word.split_once('.').filter(|_| to.is_integer()) {
            let is_whole = zeros.len() != 3 && zeros.bytes().all(|digit| digit == b'0');
            return is_whole.then(|| whole.to_owned().into());
        }
        Some(word)
    }

    /// What `word` should have been, and the way out.
    pub fn expected(&self, word: &str, to: &DataType) -> String {
        let is_number = word.parse::<f64>().is_ok();
        match to {
            DataType::Timestamp(..) if self.timestamps.is_some() => {
                "a time in the 'timestamp_format'".into()
            }
            DataType::Date32 | DataType::Date64 if self.dates.is_some() => {
                "a date in the 'date_format'".into()
            }
            DataType::Timestamp(..) if is_number => {
                "a time; if it counts from 1970, set 'timestamp_format' 'epoch_s' or 'epoch_ms'"
                    .into()
            }
            DataType::Timestamp(..)
                if word.parse::<Moment>().is_ok_and(|it| !matches!(it, Moment::TimeOfDay(_))) =>
            {
                format!(
                    "a time that {to} can hold: it is out of range, or a clock change skips or repeats it"
                )
            }
            DataType::Timestamp(..) => {
                "a time with the year first; set 'timestamp_format', such as '%d/%m/%Y %H:%M:%S'"
                    .into()
            }
            DataType::Date32 | DataType::Date64 => {
                "a date with the year first; set 'date_format', such as '%d/%m/%Y'".into()
            }
            DataType::Time32(_) | DataType::Time64(_) => "a time of day, such as 09:30:00".into(),
            _ if to.is_numeric() && is_number && !self.decimal_comma => {
                format!("a number that {to} can hold; give the column another type")
            }
            _ if to.is_numeric() => {
                "a plain number; leave out units and thousands separators, or set \
                 'decimal_separator' or 'null_value'"
                    .into()
            }
            _ => format!("a {to}"),
        }
    }
}

/// `word` as Arrow reads times, if it has the year first or names the month.
fn time<'a>(word: &'a str, to: &DataType) -> Option<Cow<'a, str>> {
    let is_time_of_day = matches!(to, DataType::Time32(_) | DataType::Time64(_));
    let by_name = |pattern| {
        let (date, rest) = NaiveDate::parse_and_remainder(word, pattern).ok()?;
        (date.year() >= 100).then(|| format!("{date}{rest}").parse().ok())?
    };
    match word.parse().ok().or_else(|| NAMED_MONTHS.into_iter().find_map(by_name)) {
        Some(Moment::Integer(_)) if is_time_of_day => None,
        Some(moment) => Some(Moment::to_string(&moment).into()),
        None => Some(word.into()),
    }
}

fn nanos_in(unit: TimeUnit) -> i128 {
    match unit {
        TimeUnit::Second => 1_000_000_000,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1_000,
        TimeUnit::Nanosecond => 1,
    }
}

impl TimeFormat {
    /// Nanoseconds since 1970. A time without an offset is in `zone`.
    fn nanos(&self, word: &str, zone: &Tz) -> Option<i128> {
        let fields = match self {
            Self::Epoch(digits) => return parse_decimal::<Decimal128Type>(word, 38, *digits).ok(),
            Self::Pattern(pattern) => fields(word, pattern)?,
        };
        let time: DateTime<_> = match fields.offset().is_some() || fields.timestamp().is_some() {
            true => fields.to_datetime().ok()?.to_utc(),
            false => {
                let has_time = fields.hour_mod_12().is_some();
                let time = if has_time { fields.to_naive_time().ok()? } else { NaiveTime::MIN };
                zone.from_local_datetime(&date(&fields)?.and_time(time)).single()?.to_utc()
            }
        };
        Some(
            i128::from(time.timestamp()) * nanos_in(TimeUnit::Second)
                + i128::from(time.timestamp_subsec_nanos()),
        )
    }
}

fn fields(word: &str, pattern: &[Item<'_>]) -> Option<Parsed> {
    let mut fields = Parsed::new();
    chrono::format::parse(&mut fields, word, pattern.iter()).ok().map(|()| fields)
}

/// `%Y` would take 25 for the year 25.
fn date(fields: &Parsed) -> Option<NaiveDate> {
    fields.to_naive_date().ok().filter(|_| fields.year().is_none_or(|year| year >= 100))
}
