//! Reads the arguments that hold no SQL: the window, the range to fill and the event-time rules.

use super::Value;
use super::bound::Bound;
use crate::error::invalid;
use crate::{
    Closed, Duration, Emit, EventTime, Filling, Moment, OnLate, Result, Window, WindowKind,
};

pub fn window(bound: &Bound) -> Result<Window> {
    let closed = bound.choice("closed", &[("left", Closed::Left), ("right", Closed::Right)])?;
    let timezone = |zone: &Value| {
        zone.text("timezone", "a zone's name, such as 'America/New_York'").map(str::to_owned)
    };
    Ok(Window {
        kind: kind(bound)?,
        closed: closed.unwrap_or_default(),
        origin: bound.moment("origin")?,
        shift: bound.duration("shift")?,
        align: bound.duration("align")?,
        timezone: bound.get("timezone").map(timezone).transpose()?,
        hours: bound.get("hours").map(hours).transpose()?.unwrap_or_default(),
        sub_window: bound.get("sub_window").map(sub_window).transpose()?,
    })
}

fn kind(bound: &Bound) -> Result<WindowKind> {
    let duration = |name| bound.required(name)?.duration(name);
    let function = bound.function.name;
    if bound.get("slide").is_some() && !matches!(function, "hop" | "count_window") {
        return Err(invalid!(
            "slide does not apply to {function}. For overlapping windows, use hop(input, time, \
             slide, size)"
        ));
    }
    Ok(match function {
        "tumble" => WindowKind::Tumble { size: duration("size")? },
        "hop" => WindowKind::Hop { slide: duration("slide")?, size: duration("size")? },
        "cumulate" => {
            let step = duration("step")?;
            let infinite = ["infinite", "infinity"]
                .iter()
                .any(|word| bound.get("size").is_some_and(|size| size.is(word)));
            WindowKind::Cumulate { step, size: (!infinite).then(|| duration("size")).transpose()? }
        }
        "session" => WindowKind::Session { gap: duration("gap")? },
        "time_bucket_cut" => cuts(bound.required("cuts")?)?,
        _ => {
            let size = bound.required("size")?.count("size")?;
            let slide = bound.get("slide").map_or(Ok(size), |slide| slide.count("slide"))?;
            WindowKind::Count { size, slide }
        }
    })
}

fn cuts(value: &Value) -> Result<WindowKind> {
    let expected = "a list of two or more times, such as ['09:30', '12:00', '16:00'], or a list of \
                    [start, end] pairs";
    match value.elements() {
        pairs @ [Value::List(_), ..] => {
            let bucket = |pair: &Value| match pair.elements() {
                [start, end] => Ok((start.moment("cuts")?, end.moment("cuts")?)),
                _ => Err(value.mismatch("cuts", expected)),
            };
            Ok(WindowKind::Cut { buckets: pairs.iter().map(bucket).collect::<Result<_>>()? })
        }
        points @ [_, _, ..] => {
            let points = points.iter().map(|point| point.moment("cuts"));
            Ok(Window::cut(&points.collect::<Result<Vec<_>>>()?).kind)
        }
        _ => Err(value.mismatch("cuts", expected)),
    }
}

fn hours(value: &Value) -> Result<Vec<(Moment, Moment)>> {
    let mismatch = || {
        value.mismatch("hours", "ranges of times of day, such as ['09:30-11:30', '13:00-15:00']")
    };
    let range = |ends: &[Value]| match ends {
        [start, end] => Ok((start.moment("hours")?, end.moment("hours")?)),
        _ => Err(mismatch()),
    };
    let mut ranges = Vec::new();
    for element in value.elements() {
        match element {
            Value::Text(text) => {
                for part in text.split(',') {
                    let ends =
                        part.split(['-', '–', '~']).map(|end| Value::Text(end.trim().into()));
                    ranges.push(range(&ends.collect::<Vec<_>>())?);
                }
            }
            _ => ranges.push(range(element.elements())?),
        }
    }
    if ranges.is_empty() { Err(mismatch()) } else { Ok(ranges) }
}

fn sub_window(value: &Value) -> Result<(Duration, Duration)> {
    match value.elements() {
        [start, end] => Ok((start.duration("sub_window")?, end.duration("sub_window")?)),
        _ => {
            Err(value.mismatch("sub_window", "two durations, such as ['0 seconds', '10 seconds']"))
        }
    }
}

pub fn filling(bound: &Bound) -> Result<Option<Filling>> {
    if bound.get("fill").is_none() {
        let stray =
            ["fill_from", "fill_to", "fill_limit"].into_iter().find(|o| bound.get(o).is_some());
        return stray.map_or(Ok(None), |option| {
            Err(invalid!(
                "{option} needs fill, which says what empty windows hold: add fill => 'null'"
            ))
        });
    }
    Ok(Some(Filling {
        from: bound.moment("fill_from")?,
        to: bound.moment("fill_to")?,
        limit: bound.duration("fill_limit")?,
        markers: false,
    }))
}

pub fn event_time(bound: &Bound) -> Result<EventTime> {
    let emits = [("final", Emit::Final), ("updates", Emit::Updates), ("late", Emit::Late)];
    let update_every = bound.duration("update_every")?;
    let (emit, update_every) = match (bound.choice("emit", &emits)?, update_every) {
        (Some(Emit::Final), Some(_)) => {
            return Err(invalid!(
                "update_every gives early results, but emit => 'final' asks for none. Remove one"
            ));
        }
        (Some(Emit::Late), _) => (Emit::Late, None),
        (_, Some(_)) => (Emit::Updates, update_every),
        (emit, None) => (emit.unwrap_or_default(), None),
    };
    let on_late = bound.choice("on_late", &[("error", OnLate::Error), ("drop", OnLate::Drop)])?;
    Ok(EventTime {
        watermark: bound.duration("watermark")?,
        key_watermark: bound.duration("key_watermark")?,
        lateness: bound.duration("lateness")?,
        resolution: bound.duration("resolution")?,
        emit,
        update_every,
        flush: bound.get("flush").map_or(Ok(true), |flush| flush.flag("flush"))?,
        on_late: on_late.unwrap_or_default(),
        max_ahead: bound.duration("max_ahead")?,
        key_ttl: bound.duration("key_ttl")?,
    })
}

/// Checked here because no kernel sees it.
pub fn idle_timeout(bound: &Bound) -> Result<Option<Duration>> {
    let checked = |value: &Value| match value.duration("idle_timeout")? {
        timeout @ Duration::Interval { months: 0, nanos: 1.. } => Ok(timeout),
        _ => Err(value.mismatch("idle_timeout", "a positive elapsed time, such as '1 minute'")),
    };
    bound.get("idle_timeout").map(checked).transpose()
}
