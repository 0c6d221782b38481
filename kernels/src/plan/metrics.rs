//! Metrics, gathered into the fewest states that can answer them.

use std::cmp::Reverse;

use arrow_schema::{DataType, SortOptions};

use super::{FillRule, Input};
use crate::aggregate::{self, Accumulator, Custom, Family, Request, Signature, Wanted};
use crate::error::invalid;
use crate::{Duration, Error, Function, Literal, Metric, Query, Result, limits};

/// Which rows and columns a state is made from. Numbers are places among [`Input::values`].
#[derive(Clone, PartialEq)]
pub(crate) struct Source {
    pub(crate) args: Vec<usize>,
    pub(crate) filter: Option<usize>,
    pub(crate) order_by: Vec<(usize, SortOptions)>,
    /// A place among [`Metrics::tails`].
    pub(crate) tail: Option<usize>,
}

/// One state per group, which answers one or more metrics.
pub(crate) struct Task {
    pub(crate) source: Source,
    pub(crate) prototype: Box<dyn Accumulator>,
}

/// Where a metric's values come from.
pub(crate) struct Output {
    pub(crate) task: usize,
    pub(crate) result: usize,
    pub(crate) data_type: DataType,
    pub(crate) fill: FillRule,
}

pub(crate) struct Metrics {
    pub(crate) tasks: Vec<Task>,
    /// The order in which tasks take runs of rows. Columns come from memory faster side by side.
    pub(crate) widest_first: Vec<usize>,
    pub(crate) outputs: Vec<Output>,
    pub(crate) tails: Vec<Duration>,
    /// Whether a user's code runs, which may fail at any row.
    pub(crate) has_custom: bool,
}

/// A task whose metrics are still being gathered.
enum Draft<'a> {
    Builtin(Family, Vec<Wanted>),
    Custom(&'a Custom),
}

/// The place of `item` in `items`, which it joins if it is new.
pub(super) fn place<T: PartialEq>(items: &mut Vec<T>, item: T) -> usize {
    items.iter().position(|known| *known == item).unwrap_or_else(|| {
        items.push(item);
        items.len() - 1
    })
}

impl Metrics {
    pub(super) fn new(query: &Query, input: &mut Input) -> Result<Self> {
        if query.metrics.len() > limits::AGGREGATES {
            let (count, most) = (query.metrics.len(), limits::AGGREGATES);
            return Err(Error::Limit(format!(
                "{count} aggregates are more than the limit of {most}; split them over several calls"
            )));
        }
        let (mut drafts, mut tails, mut places) = (Vec::new(), Vec::new(), Vec::new());
        for metric in &query.metrics {
            let source = source(metric, input, &mut tails)?;
            places.push(match &metric.function {
                Function::Builtin(name) => join(
                    &mut drafts,
                    source,
                    checked(aggregate::find(name)?, metric)?,
                    &metric.params,
                ),
                Function::Custom(custom) => {
                    drafts.push((source, Draft::Custom(custom)));
                    (drafts.len() - 1, 0)
                }
            });
        }
        let has_custom = drafts.iter().any(|(_, draft)| matches!(draft, Draft::Custom(_)));
        let tasks: Vec<_> = drafts
            .into_iter()
            .map(|(source, draft)| task(source, &draft, input))
            .collect::<Result<_>>()?;
        let types: Vec<_> = places
            .iter()
            .map(|&(task, result)| tasks[task].prototype.data_types()[result].clone())
            .collect();
        let output = |(index, &(task, result)): (usize, &(usize, usize))| {
            let (fill, data_type) = FillRule::new(query, index, &types)?;
            Ok(Output { task, result, data_type, fill })
        };
        let outputs = places.iter().enumerate().map(output).collect::<Result<_>>()?;
        let mut widest_first: Vec<_> = (0..tasks.len()).collect();
        widest_first.sort_by_key(|&task| Reverse(tasks[task].source.args.len()));
        Ok(Self { tasks, widest_first, outputs, tails, has_custom })
    }
}

fn source(metric: &Metric, input: &mut Input, tails: &mut Vec<Duration>) -> Result<Source> {
    let args = metric.args.iter().map(|name| input.value(name)).collect::<Result<_>>()?;
    let filter = metric.filter.as_deref().map(|name| input.value(name)).transpose()?;
    if let Some(data_type) =
        filter.map(|filter| input.value_type(filter)).filter(|&found| *found != DataType::Boolean)
    {
        return Err(invalid!(
            "the FILTER of '{}' must be a condition, not {}",
            metric.name,
            crate::value::describe(data_type)
        ));
    }
    let sort = |key: &crate::SortKey| {
        Ok((input.value(&key.column)?, SortOptions::new(key.descending, key.nulls_first)))
    };
    let order_by = metric.order_by.iter().map(sort).collect::<Result<_>>()?;
    Ok(Source { args, filter, order_by, tail: metric.tail.map(|tail| place(tails, tail)) })
}

fn checked(signature: &'static Signature, metric: &Metric) -> Result<&'static Signature> {
    let name = signature.name;
    for (what, allowed, given) in [
        ("column", &signature.columns, metric.args.len()),
        ("constant", &signature.params, metric.params.len()),
    ] {
        if !allowed.contains(&given) {
            let allowed = match (*allowed.start(), *allowed.end()) {
                (least, usize::MAX) => format!("at least {least}"),
                (least, most) if least == most => least.to_string(),
                (least, most) => format!("{least} to {most}"),
            };
            return Err(invalid!(
                "{name} takes {allowed} {what}(s), but '{}' gives it {given}",
                metric.name
            ));
        }
    }
    if !signature.takes_order && !metric.order_by.is_empty() {
        return Err(invalid!("{name} takes no ORDER BY; remove it from '{}'", metric.name));
    }
    Ok(signature)
}

/// Adds a call to a task that can answer it, or to a new one. Returns the task and the result.
fn join(
    drafts: &mut Vec<(Source, Draft<'_>)>,
    source: Source,
    signature: &Signature,
    params: &[Literal],
) -> (usize, usize) {
    let (family, call) =
        (signature.family, Wanted { name: signature.name, params: params.to_vec() });
    for (task, (known, draft)) in drafts.iter_mut().enumerate() {
        if let Draft::Builtin(other, wanted) = draft
            && other.name == family.name
            && *known == source
        {
            return (task, place(wanted, call));
        }
    }
    drafts.push((source, Draft::Builtin(family, vec![call])));
    (drafts.len() - 1, 0)
}

fn task(source: Source, draft: &Draft<'_>, input: &Input) -> Result<Task> {
    let types: Vec<_> = source.args.iter().map(|&arg| input.value_type(arg).clone()).collect();
    let prototype = match draft {
        Draft::Builtin(family, wanted) => {
            let order_by: Vec<_> = source
                .order_by
                .iter()
                .map(|&(key, how)| (input.value_type(key).clone(), how))
                .collect();
            (family.build)(&Request { types: &types, order_by: &order_by, wanted })?
        }
        Draft::Custom(custom) => {
            let prototype = custom.build(&types)?;
            match prototype.data_types().len() {
                1 => prototype,
                count => {
                    return Err(invalid!(
                        "a custom aggregate must declare one result type, not {count}"
                    ));
                }
            }
        }
    };
    Ok(Task { source, prototype })
}
