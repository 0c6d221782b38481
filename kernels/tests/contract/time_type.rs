//! The model counts in small ticks. A time type says what a tick is in a real column.

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, ArrayRef, Int64Array};
use arrow_cast::cast;
use arrow_schema::{DataType, TimeUnit};
use transom::{Duration, Moment, Query, Window, WindowKind};

const HOUR: i64 = 3_600_000_000_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TimeType {
    Int64,
    Int32,
    /// A tick is a day.
    Date,
    /// A tick is an hour.
    Timestamp(TimeUnit),
    /// A tick is an hour, counted from this second after 1970.
    NewYork(i64),
}

impl TimeType {
    /// Midnight UTC before the clocks went forward in 2021.
    pub const SPRING: Self = Self::NewYork(1_615_680_000);
    /// Midnight UTC before they went back.
    pub const AUTUMN: Self = Self::NewYork(1_636_243_200);

    pub fn data_type(self) -> DataType {
        match self {
            Self::Int64 => DataType::Int64,
            Self::Int32 => DataType::Int32,
            Self::Date => DataType::Date32,
            Self::Timestamp(unit) => DataType::Timestamp(unit, None),
            Self::NewYork(_) => {
                DataType::Timestamp(TimeUnit::Second, Some("America/New_York".into()))
            }
        }
    }

    /// The column's value at tick 0, and its units in a tick.
    fn scale(self) -> (i64, i64) {
        match self {
            Self::Int64 | Self::Int32 | Self::Date => (0, 1),
            Self::Timestamp(TimeUnit::Second) => (0, 3600),
            Self::Timestamp(TimeUnit::Millisecond) => (0, HOUR / 1_000_000),
            Self::Timestamp(TimeUnit::Microsecond) => (0, HOUR / 1000),
            Self::Timestamp(TimeUnit::Nanosecond) => (0, HOUR),
            Self::NewYork(zero) => (zero, 3600),
        }
    }

    pub fn native(self, tick: i64) -> i64 {
        let (zero, units) = self.scale();
        zero + tick * units
    }

    pub fn column(self, ticks: impl Iterator<Item = Option<i64>>) -> ArrayRef {
        let natives = Int64Array::from_iter(ticks.map(|tick| Some(self.native(tick?))));
        let width = if matches!(self, Self::Int32 | Self::Date) {
            DataType::Int32
        } else {
            DataType::Int64
        };
        let natives = cast(&natives, &width).unwrap().to_data();
        arrow_array::make_array(natives.into_builder().data_type(self.data_type()).build().unwrap())
    }

    /// The ticks of a column of bounds, which must have this type.
    pub fn read(self, bounds: &dyn Array) -> Vec<i64> {
        assert_eq!((bounds.data_type(), bounds.null_count()), (&self.data_type(), 0));
        let (zero, units) = self.scale();
        let natives = cast(bounds, &DataType::Int64).unwrap();
        let tick = |&native: &i64| {
            assert_eq!((native - zero) % units, 0, "a bound lies between ticks");
            (native - zero) / units
        };
        natives.as_primitive::<Int64Type>().values().iter().map(tick).collect()
    }

    fn nanos(self, ticks: i64) -> Option<i128> {
        match self {
            Self::Int64 | Self::Int32 => None,
            Self::Date => Some(i128::from(ticks) * i128::from(24 * HOUR)),
            _ => Some(i128::from(ticks) * i128::from(HOUR)),
        }
    }

    fn respell_duration(self, duration: &mut Duration) {
        if let Duration::Integer(ticks) = *duration
            && let Some(nanos) = self.nanos(ticks)
        {
            *duration = Duration::Interval { months: 0, nanos };
        }
    }

    pub fn respell_moment(self, moment: &mut Moment) {
        *moment = match (*moment, self) {
            (Moment::TimeOfDay(hours), _) => Moment::TimeOfDay(hours * HOUR),
            (Moment::Integer(tick), Self::NewYork(_)) => {
                Moment::Instant(i128::from(self.native(tick)) * 1_000_000_000)
            }
            (Moment::Integer(tick), _) => self.nanos(tick).map_or(*moment, Moment::Local),
            _ => *moment,
        };
    }

    /// A window in the model's ticks, as it is written for a column of this type.
    pub fn window(self, window: &Window) -> Window {
        let mut window = window.clone();
        let mut pairs: Vec<_> = window.hours.iter_mut().collect();
        let mut durations = match &mut window.kind {
            WindowKind::Tumble { size } | WindowKind::Session { gap: size } => vec![size],
            WindowKind::Hop { slide, size } => vec![slide, size],
            WindowKind::Cumulate { step, size } => [step].into_iter().chain(size).collect(),
            WindowKind::Cut { buckets } => {
                pairs.extend(buckets);
                Vec::new()
            }
            WindowKind::Count { .. } => Vec::new(),
        };
        durations.extend(window.shift.iter_mut().chain(&mut window.align));
        durations.extend(window.sub_window.iter_mut().flat_map(|(from, to)| [from, to]));
        durations.into_iter().for_each(|duration| self.respell_duration(duration));
        let moments = pairs.into_iter().flat_map(|(from, to)| [from, to]).chain(&mut window.origin);
        moments.for_each(|moment| self.respell_moment(moment));
        window
    }

    /// A query in the model's ticks, as it is written for a column of this type.
    pub fn query(self, query: &Query) -> Query {
        let mut query = Query { window: self.window(&query.window), ..query.clone() };
        let rules = &mut query.event_time;
        let mut durations = vec![
            &mut rules.watermark,
            &mut rules.key_watermark,
            &mut rules.lateness,
            &mut rules.resolution,
            &mut rules.update_every,
            &mut rules.max_ahead,
            &mut rules.key_ttl,
        ];
        durations.extend(query.metrics.iter_mut().map(|metric| &mut metric.tail));
        if let Some(filling) = &mut query.fill {
            durations.push(&mut filling.limit);
            filling
                .from
                .iter_mut()
                .chain(&mut filling.to)
                .for_each(|moment| self.respell_moment(moment));
        }
        durations.into_iter().flatten().for_each(|duration| self.respell_duration(duration));
        query
    }
}
