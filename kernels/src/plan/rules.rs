//! The event-time options, resolved.

use serde::Serialize;

use crate::error::invalid;
use crate::time::TimeAxis;
use crate::{Closed, Duration, Emit, Query, Result, WindowKind};

/// [`EventTime`](crate::EventTime) in ticks.
#[derive(Clone, Copy, Serialize)]
pub(crate) struct Rules {
    pub(crate) watermark: Option<i64>,
    /// How far a key's clock is behind its own latest time. `resolution` puts it ahead.
    pub(crate) own_delay: Option<i64>,
    /// How far the clock of a key that is idle for `key_ttl` is behind the latest time of all.
    pub(crate) idle_delay: i64,
    pub(crate) lateness: i64,
    /// How long after closing a window is first emitted.
    pub(crate) emit_delay: i64,
    #[serde(skip)]
    pub(crate) emit: Emit,
    pub(crate) update_every: Option<i64>,
    pub(crate) max_ahead: Option<i64>,
    pub(crate) key_ttl: Option<i64>,
    /// 1 with `closed => 'right'`, where rows are a tick later than bounds; otherwise 0.
    pub(crate) right: i64,
}

impl Rules {
    pub(super) fn new(query: &Query, axis: &TimeAxis) -> Result<Self> {
        refuse_idle_options(query)?;
        let options = &query.event_time;
        let ticks = |name, duration: Option<Duration>| {
            duration.map(|duration| axis.elapsed(name, &duration)).transpose()
        };
        let positive = |name, duration| match ticks(name, duration)? {
            Some(0) => Err(invalid!("{name} must be greater than zero, but it is 0")),
            other => Ok(other),
        };
        let (watermark, key_watermark) = (
            ticks("watermark", options.watermark)?,
            ticks("key_watermark", options.key_watermark)?,
        );
        let right = i64::from(query.window.closed == Closed::Right);
        let ahead = positive("resolution", options.resolution)?
            .map(|span| if right == 1 { -1 } else { -span });
        let lateness = ticks("lateness", options.lateness)?.unwrap_or(0);
        let emit = match options.emit {
            Emit::Final if options.update_every.is_some() => Emit::Updates,
            emit => emit,
        };
        Ok(Self {
            watermark,
            own_delay: ahead.or(key_watermark),
            idle_delay: watermark.or(key_watermark).unwrap_or(0),
            lateness,
            emit_delay: if emit == Emit::Updates { 0 } else { lateness },
            emit,
            update_every: ticks("update_every", options.update_every)?,
            max_ahead: ticks("max_ahead", options.max_ahead)?,
            key_ttl: positive("key_ttl", options.key_ttl)?,
            right,
        })
    }

    /// Whether anything depends on each key's own latest time.
    pub(crate) fn needs_own_time(&self) -> bool {
        self.own_delay.is_some() || self.key_ttl.is_some()
    }
}

/// Refuses options that would have no effect, since they are surely a mistake.
fn refuse_idle_options(query: &Query) -> Result<()> {
    let options = &query.event_time;
    let counts = matches!(query.window.kind, WindowKind::Count { .. });
    let timing = [
        ("lateness", options.lateness.is_some()),
        ("resolution", options.resolution.is_some()),
        ("update_every", options.update_every.is_some()),
    ];
    let others = [
        ("max_ahead", options.max_ahead.is_some()),
        ("key_ttl", options.key_ttl.is_some()),
        ("emit", options.emit != Emit::Final),
        ("flush => false", !options.flush && !counts),
    ];
    let first_of = |options: &[(&'static str, bool)]| {
        options.iter().find(|option| option.1).map(|option| option.0)
    };
    if options.has_clock() && query.time.is_none() {
        return Err(invalid!(
            "a watermark needs a time, but time is NULL; name the time column, or remove the watermark"
        ));
    }
    if let Some(option) = first_of(&timing).or(first_of(&others)).filter(|_| !options.has_clock()) {
        return Err(invalid!(
            "{option} needs a clock; add watermark or key_watermark, such as watermark => '0 seconds'"
        ));
    }
    if let Some(option) = first_of(&timing).filter(|_| counts) {
        return Err(invalid!(
            "count windows close on a row, not at a time, so they take no {option}; remove it"
        ));
    }
    if options.resolution.is_some() && matches!(query.window.kind, WindowKind::Session { .. }) {
        return Err(invalid!(
            "a session has no last row that could close it, so it takes no resolution; remove it"
        ));
    }
    Ok(())
}
