//! Checks a window's options and turns them into a [`Layout`].

use super::lattice::Lattice;
use super::layout::Layout;
use super::ranges::Ranges;
use super::rhythm::Rhythm;
use crate::error::{Error, Result, invalid};
use crate::time::{Length, TimeAxis, add_months};
use crate::{Duration, Moment, Window, WindowKind, limits};

/// The layout of `window`. With `align`, its origin is still to be replaced. Only a hop has `tails`.
pub(super) fn layout(window: &Window, axis: &TimeAxis, tails: &[Duration]) -> Result<Layout> {
    check_combination(window)?;
    let mut layout = Layout { axis: axis.clone(), rhythm: None, ranges: None, tails: Vec::new() };
    let rhythm = match &window.kind {
        WindowKind::Tumble { size } => tumble(window, axis, "size", size)?,
        WindowKind::Cumulate { step, size: None } => tumble(window, axis, "step", step)?,
        WindowKind::Cumulate { step, size: Some(size) } => cumulate(window, axis, step, size)?,
        WindowKind::Hop { slide, size } => hop(window, axis, slide, size)?,
        WindowKind::Cut { buckets } => {
            return Ok(Layout { ranges: Some(Ranges::cuts(buckets, axis)?), ..layout });
        }
        WindowKind::Session { .. } | WindowKind::Count { .. } => {
            return Err(invalid!("sessions and count windows follow the rows, not a grid"));
        }
    };
    layout.rhythm = Some(rhythm);
    layout.tails = tails.iter().map(|length| tail(&rhythm, axis, length)).collect::<Result<_>>()?;
    if !window.hours.is_empty() {
        layout.ranges = Some(hours(window, &rhythm, axis)?);
    }
    let count = windows_per_row(&layout);
    if count > limits::WINDOWS_PER_ROW as i128 {
        return Err(Error::Limit(format!(
            "each row would be in {count} windows and the limit is {}: use a shorter size, or a \
             longer slide or step",
            limits::WINDOWS_PER_ROW
        )));
    }
    Ok(layout)
}

/// The most windows that hold one row, while the clock does not change.
pub(super) fn windows_per_row(layout: &Layout) -> i128 {
    let Some(rhythm) = layout.rhythm.filter(|_| layout.overlaps()) else { return 1 };
    let (size, step, day) = (rhythm.size(), rhythm.ends.step, rhythm.ends.day);
    let (size, step) = match (size.ticks, step.ticks) {
        (0, 0) => (size.months, step.months),
        _ => (size.longest(day), step.shortest(day)),
    };
    (size + step - 1) / step
}

/// The local times that `align` can pick as the origin.
pub(super) fn origins(align: &Duration, axis: &TimeAxis) -> Result<Lattice> {
    Ok(default_lattice(step(axis, "align", align)?, axis))
}

/// A tumble whose edges include those of `layout` from any of `origins`.
pub(super) fn for_any_origin(layout: &Layout, origins: &Lattice) -> Layout {
    let lattices = layout.rhythm.iter().flat_map(|rhythm| [rhythm.starts, rhythm.ends]);
    let lengths = lattices.flat_map(|lattice| [lattice.step, lattice.offset]);
    let ticks = (lengths.chain(layout.tails.iter().copied()).chain([origins.step]))
        .flat_map(|length| [length.ticks.abs(), length.months.abs().min(1) * origins.day])
        .fold(0, greatest_common_divisor);
    let step = Length::of_ticks(ticks);
    let rhythm = Rhythm::sliding(Lattice { step, ..*origins }, step);
    Layout { rhythm: Some(rhythm), tails: Vec::new(), ..layout.clone() }
}

fn greatest_common_divisor(a: i128, b: i128) -> i128 {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}

fn check_combination(window: &Window) -> Result<()> {
    let given = [
        ("hours", !window.hours.is_empty()),
        ("align", window.align.is_some()),
        ("origin", window.origin.is_some()),
        ("shift", window.shift.is_some_and(|shift| !shift.is_zero())),
    ];
    let mut given = given.into_iter().filter_map(|(option, given)| given.then_some(option));
    match (&window.kind, given.next(), given.next()) {
        (WindowKind::Cut { .. }, Some(option), _) => {
            Err(invalid!("time_bucket_cut takes no {option}: its cuts say where the windows lie"))
        }
        (_, Some("hours"), Some(option)) => {
            Err(invalid!("hours restarts the grid with each range, so leave {option} out"))
        }
        (_, Some("align"), Some("origin")) => {
            Err(invalid!("align takes the origin from the data: give align or origin, not both"))
        }
        (kind, ..) if window.sub_window.is_some() && !matches!(kind, WindowKind::Tumble { .. }) => {
            Err(invalid!("sub_window picks a part of each tumble, so only tumble takes it"))
        }
        _ => Ok(()),
    }
}

fn tumble(window: &Window, axis: &TimeAxis, option: &str, size: &Duration) -> Result<Rhythm> {
    let starts = lattice(window, axis, step(axis, option, size)?)?;
    let Some((from, to)) = &window.sub_window else {
        return Ok(Rhythm::sliding(starts, starts.step));
    };
    let (start, end) = (axis.length("sub_window", from)?, axis.length("sub_window", to)?);
    let in_order = start.months.min(start.ticks).min(end.months).min(end.ticks) >= 0
        && (start + Length::of_ticks(1)).fits_in(end, axis.day())
        && end.fits_in(starts.step, axis.day());
    if !in_order {
        return Err(invalid!(
            "sub_window must be two increasing offsets from 0 to the size '{size}', not \
             ['{from}', '{to}']"
        ));
    }
    Ok(Rhythm::sliding(starts.plus(start), end - start))
}

fn hop(window: &Window, axis: &TimeAxis, slide: &Duration, size: &Duration) -> Result<Rhythm> {
    let (stride, length) = (step(axis, "slide", slide)?, positive(axis, "size", size)?);
    if !stride.fits_in(length, axis.day()) {
        return Err(invalid!(
            "slide '{slide}' is longer than size '{size}'. The order is hop(input, time, slide, \
             size). For windows with gaps between them, use tumble with sub_window"
        ));
    }
    if length.months > 0 && stride.ticks % axis.day() != 0 {
        return Err(invalid!(
            "size '{size}' has months, so slide must be whole days or months, not '{slide}'. \
             Or write the size in days"
        ));
    }
    Ok(Rhythm::sliding(lattice(window, axis, stride)?, length))
}

fn cumulate(window: &Window, axis: &TimeAxis, by: &Duration, size: &Duration) -> Result<Rhythm> {
    let (stride, period) = (step(axis, "step", by)?, step(axis, "size", size)?);
    let divides = match (stride.months, period.months) {
        (0, 0) => period.ticks % stride.ticks == 0,
        (0, _) => axis.day() % stride.ticks == 0,
        (step, months) => months > 0 && months % step == 0,
    };
    if !divides {
        return Err(invalid!(
            "size '{size}' must be a whole multiple of step '{by}'. The order is cumulate(input, \
             time, step, size)"
        ));
    }
    let starts = lattice(window, axis, period)?;
    // Steps shorter than a month reach every day, so shifting them by months changes nothing.
    let offset =
        if stride.months == 0 { Length::of_ticks(starts.offset.ticks) } else { starts.offset };
    Ok(Rhythm { starts, ends: Lattice { step: stride, offset, ..starts }, grows: true })
}

fn tail(rhythm: &Rhythm, axis: &TimeAxis, tail: &Duration) -> Result<Length> {
    let (length, size) = (positive(axis, "RANGE", tail)?, rhythm.size());
    if !length.fits_in(size, axis.day()) {
        return Err(invalid!(
            "RANGE '{tail}' is longer than the hop's size: give the longest as size"
        ));
    }
    if length.months > 0 && (size.months == 0 || rhythm.ends.step.months == 0) && length != size {
        return Err(invalid!(
            "RANGE '{tail}' has months, so slide and size must too. Or write it in days"
        ));
    }
    Ok(length)
}

fn hours(window: &Window, rhythm: &Rhythm, axis: &TimeAxis) -> Result<Ranges> {
    let ranges = Ranges::hours(&window.hours, window.closed, axis)?;
    if !rhythm.starts.is_regular() || !rhythm.ends.is_regular() {
        return Err(invalid!(
            "hours restarts the grid with each daily range, so windows cannot be months long: \
             use filter to keep those hours"
        ));
    }
    if let Some((from, _)) = window.sub_window
        && ranges.widths().iter().all(|&width| width <= rhythm.starts.offset.ticks)
    {
        return Err(invalid!(
            "sub_window starts at '{from}', after every range of hours has ended"
        ));
    }
    Ok(ranges)
}

/// The lattice of `step` that `origin` and `shift` place.
fn lattice(window: &Window, axis: &TimeAxis, step: Length) -> Result<Lattice> {
    let mut lattice = default_lattice(step, axis);
    match &window.origin {
        Some(time @ Moment::TimeOfDay(_)) => lattice.origin += axis.time_of_day("origin", time)?,
        Some(origin) => lattice.origin = axis.local("origin", origin)?,
        None => {}
    }
    let duration = window.shift.unwrap_or(Duration::ZERO);
    let shift = axis.length("shift", &duration)?;
    if step.months == 0 && shift.months != 0 {
        if window.align.is_some() {
            return Err(invalid!("with align, write shift '{duration}' in days"));
        }
        lattice.origin = add_months(lattice.origin, shift.months, lattice.day);
        return Ok(lattice.plus(Length::of_ticks(shift.ticks)));
    }
    Ok(lattice.plus(shift))
}

fn default_lattice(step: Length, axis: &TimeAxis) -> Lattice {
    let day = axis.day();
    let in_weeks = !axis.is_integer() && step.months == 0 && step.ticks % (7 * day) == 0;
    let first_monday = 4 * day;
    Lattice {
        origin: if in_weeks { first_monday } else { 0 },
        step,
        offset: Length::default(),
        day,
    }
}

/// A length that a lattice can repeat.
fn step(axis: &TimeAxis, option: &str, duration: &Duration) -> Result<Length> {
    let length = positive(axis, option, duration)?;
    if length.months != 0 && length.ticks != 0 {
        return Err(invalid!(
            "{option} '{duration}' mixes months with shorter units: use only one"
        ));
    }
    Ok(length)
}

fn positive(axis: &TimeAxis, option: &str, duration: &Duration) -> Result<Length> {
    let length = axis.length(option, duration)?;
    if length.months < 0 || length.ticks < 0 || duration.is_zero() {
        return Err(invalid!("{option} must be positive, not '{duration}'"));
    }
    if axis.is_time_of_day() && length.ticks > axis.day() {
        return Err(invalid!(
            "{option} '{duration}' is over 24 hours, but the time is a time of day"
        ));
    }
    Ok(length)
}
