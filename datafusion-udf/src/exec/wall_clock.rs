//! The options that follow the wall clock: `proctime()`, `idle_timeout` and `update_every`.

use std::time::{Duration, Instant, SystemTime};

use super::Kernel;

const NANOS_PER_DAY: i128 = 86_400_000_000_000;

pub(super) struct WallClock {
    pub idle_timeout: Option<Duration>,
    update_every: Option<Duration>,
    /// `None` for integer times, which have no unit.
    ticks_per_day: Option<i64>,
    /// In ticks, if it is the only watermark.
    key_watermark: Option<i64>,

    last_row: Instant,
    /// The latest time of any row, in ticks.
    latest_time: Option<i64>,
    /// While all partitions are idle: what the clocks read after the last row.
    idle_from: Option<i64>,
    /// When the oldest row that no early result has reported arrived.
    waiting_since: Option<Instant>,
    /// The last time of arrival given out, since the system clock can step back.
    arrival_time: Option<i64>,
}

impl WallClock {
    /// How often it is read while no rows come.
    pub const TICK: Duration = Duration::from_millis(4);

    pub fn new(kernel: &Kernel) -> Self {
        let (spec, rules) = (&kernel.spec, &kernel.spec.query.event_time);
        let ticks_in = |duration| kernel.plan.ticks_in(duration).ok();
        Self {
            idle_timeout: spec.idle_timeout.and_then(on_the_wall),
            update_every: rules.update_every.and_then(on_the_wall),
            ticks_per_day: ticks_in(transom::Duration::Interval {
                months: 0,
                nanos: NANOS_PER_DAY,
            }),
            key_watermark: rules
                .key_watermark
                .filter(|_| rules.watermark.is_none())
                .and_then(ticks_in),
            last_row: Instant::now(),
            latest_time: None,
            idle_from: None,
            waiting_since: None,
            arrival_time: spec.arrival_time.then_some(0),
        }
    }

    /// Whether anything can happen before the next row.
    pub fn is_needed(&self) -> bool {
        self.idle_timeout.is_some() || self.waiting_since.is_some() || self.arrival_time.is_some()
    }

    pub fn saw_rows(&mut self, latest_time: Option<i64>) {
        (self.last_row, self.idle_from) = (Instant::now(), None);
        self.latest_time = self.latest_time.max(latest_time);
        self.waiting_since = self.waiting_since.or(self.update_every.map(|_| self.last_row));
    }

    /// Carries on from a checkpoint, which may hold unreported rows, or a later time of arrival.
    pub fn resume(&mut self, watermark: Option<i64>) {
        self.saw_rows(None);
        self.arrival_time = self.arrival_time.map(|last| watermark.unwrap_or(last));
    }

    /// Nanoseconds since 1970, if rows are timed by their arrival.
    pub fn arrival_time(&mut self) -> Option<i64> {
        let last = self.arrival_time.as_mut()?;
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        *last = i64::try_from(now.as_nanos()).unwrap_or(i64::MAX).max(*last);
        Some(*last)
    }

    /// What the clocks read while all partitions are idle, given the stream's `watermark`.
    ///
    /// They run on from where the last row left them. A jump to today's date would make every row
    /// late once a feed of older data paused.
    pub fn while_idle(&mut self, watermark: Option<i64>) -> Option<i64> {
        let furthest_key = self
            .latest_time
            .zip(self.key_watermark)
            .map(|(time, delay)| time.saturating_sub(delay));
        self.idle_from = self.idle_from.or(watermark.max(furthest_key));
        let silence = i128::try_from(self.last_row.elapsed().as_nanos()).ok()?;
        let ticks = silence.checked_mul(self.ticks_per_day?.into())? / NANOS_PER_DAY;
        self.idle_from?.checked_add(ticks.try_into().ok()?)
    }

    /// Whether rows have waited long enough for an early result. If so, they wait no more.
    pub fn take_due_update(&mut self) -> bool {
        self.waiting_since.take_if(|since| Some(since.elapsed()) >= self.update_every).is_some()
    }
}

/// A positive duration as wall-clock time. A bare number has no unit, and gives `None`.
pub(crate) fn on_the_wall(duration: transom::Duration) -> Option<Duration> {
    match duration {
        transom::Duration::Interval { months: 0, nanos: nanos @ 1.. } => {
            nanos.try_into().ok().map(Duration::from_nanos)
        }
        _ => None,
    }
}
