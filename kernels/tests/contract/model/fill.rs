//! Which empty windows a key has, and their values.

use transom::{Fill, Literal};

use super::grid::Span;
use super::{result, tick, ticks};
use crate::case::{Case, Emitted};
use crate::row::Value;

/// The empty windows of `key` among those `emitted`, up to `clock`. `ended` says that no rows follow.
pub fn empty_windows(
    case: &Case,
    grid: &[Span],
    key: u16,
    emitted: &[Emitted],
    clock: Option<i64>,
    ended: bool,
) -> Vec<Emitted> {
    let Some(filling) = &case.query.fill else { return Vec::new() };
    let own: Vec<_> = emitted
        .iter()
        .filter(|row| row.key == key && row.firing.as_deref() != Some("early"))
        .collect();
    let find = |span: &Span| {
        own.iter().copied().find(|row| (row.start, row.end) == (span.start, span.end))
    };
    let found: Vec<_> = grid.iter().map(find).collect();
    let fill = |(index, &span): (usize, &Span)| {
        let previous = found[..index].iter().copied().flatten().next_back();
        let next = found[index..].iter().copied().flatten().next();
        let begun = previous.is_some() || filling.from.is_some_and(|from| span.last >= tick(from));
        let asked = ended && filling.to.is_some_and(|to| span.first < tick(to));
        let reached = next.is_some() || clock > Some(span.last) || asked;
        let gap = previous.zip(next).map(|(previous, next)| next.start - previous.end);
        let too_long = gap.zip(filling.limit).is_some_and(|(gap, limit)| gap > ticks(limit));
        (found[index].is_none() && begun && reached && !too_long)
            .then(|| filled(case, result(case, key, span, &[], "on_time"), previous, next))
    };
    grid.iter().enumerate().filter_map(fill).collect()
}

fn filled(
    case: &Case,
    mut empty: Emitted,
    previous: Option<&Emitted>,
    next: Option<&Emitted>,
) -> Emitted {
    let metrics = &case.query.metrics;
    let value = |row: Option<&Emitted>, index: usize| {
        row.map_or(Value::Null, |row| row.values[index].clone())
    };
    let end = empty.end;
    let linear = |index: usize| {
        let (previous, next) = previous.zip(next)?;
        let (from, to) = previous.values[index].float().zip(next.values[index].float())?;
        Some(Value::Float(
            from + (to - from) * (end - previous.end) as f64 / (next.end - previous.end) as f64,
        ))
    };
    for (index, metric) in metrics.iter().enumerate() {
        empty.values[index] = match &metric.fill {
            Fill::Empty => continue,
            Fill::Null => Value::Null,
            Fill::Constant(Literal::Float(constant)) => Value::Float(*constant),
            Fill::Constant(other) => panic!("{other:?} is not generated"),
            Fill::Previous => value(previous, index),
            Fill::PreviousOf(name) => {
                value(previous, metrics.iter().position(|other| other.name == *name).unwrap())
            }
            Fill::Next => value(next, index),
            Fill::Linear => linear(index).unwrap_or(Value::Null),
        };
    }
    empty
}
