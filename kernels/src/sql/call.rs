//! A checked call, split into the host's work and the kernel's.

use std::collections::HashSet;

use super::bound::Bound;
use super::columns::Inputs;
use super::message::abridged;
use super::metrics::{self, BOUNDS, Output, Resolver, check_per_row};
use super::syntax::{Item, Token, expressions, one_expression, print, quote_name, sole_column};
use super::{Arguments, Column, Dialect, Host, HostAggregate, Input, Value, options};
use crate::error::invalid;
use crate::{Assigner, Duration, Emit, Error, EventTime, Filling, Plan, Query, Result};

/// How a host runs a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Route {
    /// The aggregating form: the query, then the host's aggregates, then [`Call::after`].
    Aggregate,
    /// The row form, where a row's time alone gives its windows, through an `Assigner`.
    Assign,
    /// Any other row form. The host adds a `collect` metric to the query and unnests it.
    Collect,
    /// The late input rows, whose positions the query gives.
    Late,
}

impl Route {
    /// The route for a query that was built without SQL. With no metrics it is a row form.
    pub fn of(query: &Query) -> Self {
        let rules = &query.event_time;
        let has_rules = *rules != EventTime { on_late: rules.on_late, ..EventTime::default() };
        let updates = rules.emit == Emit::Updates || rules.update_every.is_some();
        if rules.emit == Emit::Late {
            Self::Late
        } else if !query.metrics.is_empty() || query.fill.is_some() || updates {
            Self::Aggregate
        } else if has_rules || Assigner::needs_whole_input(&query.window) {
            Self::Collect
        } else {
            Self::Assign
        }
    }
}

/// What a call of a window function asks for.
#[derive(Clone, Debug)]
pub struct Call {
    /// The rows to read.
    pub input: Input,
    /// A condition over the input, to apply first.
    pub filter: Option<String>,
    /// Expressions over the input, each once. Never empty. The time, if there is one, is first.
    pub before: Vec<Column>,
    /// The kernel's work, over the columns of [`before`](Self::before).
    pub query: Query,
    /// How to run the query.
    pub route: Route,
    /// Aggregates that the kernel lacks, to evaluate over its output.
    pub host_aggregates: Vec<HostAggregate>,
    /// For [`Route::Aggregate`], the whole final select list, over the
    /// [kernel's columns](Self::kernel_columns) and the host's aggregates.
    pub after: Vec<Column>,
    /// Whether the time is `proctime()`. Its expression is then `now()`, which a host with live
    /// input replaces with its own clock.
    pub arrival_time: bool,
    /// How long a silent live partition holds the clocks back.
    pub idle_timeout: Option<Duration>,
}

impl Call {
    /// Checks the arguments as far as that can be done without the input's schema.
    ///
    /// # Errors
    /// If an argument is missing, unknown, unreadable or past a limit, or two do not go together.
    pub fn new(arguments: &Arguments, host: Host) -> Result<Self> {
        let (call, unheeded) = Self::read(arguments, host)?;
        unheeded.map_or(Ok(call), Err)
    }

    /// As [`new`](Self::new), for a call that has stored state. Some of those have a clause that the
    /// kernels do not heed, and must go on without it.
    ///
    /// # Errors
    /// As [`new`](Self::new), but for such clauses.
    pub fn stored(arguments: &Arguments, host: Host) -> Result<Self> {
        Ok(Self::read(arguments, host)?.0)
    }

    fn read(arguments: &Arguments, host: Host) -> Result<(Self, Option<Error>)> {
        let bound = Bound::new(arguments)?;
        let input = Input::new(bound.required("input")?, host.dialect)?;
        let mut inputs = Inputs::new(host.dialect);
        let (time, arrival_time) = time(&bound, host, &mut inputs)?;
        let mut query = Query {
            window: options::window(&bound)?,
            time,
            by: Vec::new(),
            metrics: Vec::new(),
            fill: options::filling(&bound)?,
            event_time: options::event_time(&bound)?,
        };
        let route = route(&bound, &query)?;
        let keys = keys(&bound, host, &mut inputs)?;
        query.by = keys.columns;
        let window_columns = inputs.columns.len();
        let mut output = match bound.get("metrics") {
            Some(value) => {
                select(value, Resolver::new(host, &mut inputs, &keys.scope), &bound, host)?
            }
            None => Output::default(),
        };
        let mut after = Vec::new();
        if route == Route::Aggregate {
            after.extend(BOUNDS.map(Column::reference));
            after.extend(keys.selected.into_iter().chain(output.columns));
            after.extend(has_firing(&query).then(|| Column::reference(Plan::FIRING)));
            refuse_duplicates(&after, host.dialect)?;
            query.metrics = output.metrics;
            query.fill = query.fill.map(|fill| Filling { markers: output.markers, ..fill });
        } else {
            // So that adding emit => 'late' to any call lists its late rows.
            inputs.columns.truncate(window_columns);
            output.host_aggregates.clear();
            query.fill = None;
        }
        inputs.any_column();
        let call = Self {
            input,
            filter: bound.get("filter").map(|value| filter(value, host)).transpose()?,
            before: inputs.columns,
            query,
            route,
            host_aggregates: output.host_aggregates,
            after,
            arrival_time,
            idle_timeout: options::idle_timeout(&bound)?,
        };
        Ok((call, inputs.unheeded))
    }

    /// The names of the columns that the kernel gives for the query's windows, in order.
    pub fn kernel_columns(&self) -> Vec<String> {
        let query = &self.query;
        let has_markers = query.fill.as_ref().is_some_and(|fill| fill.markers);
        (BOUNDS.into_iter())
            .chain(query.by.iter().map(String::as_str))
            .chain(query.metrics.iter().map(|metric| metric.name.as_str()))
            .chain(Filling::MARKERS.iter().copied().filter(|_| has_markers))
            .chain(has_firing(query).then_some(Plan::FIRING))
            .map(str::to_owned)
            .collect()
    }
}

fn has_firing(query: &Query) -> bool {
    query.event_time.emit == Emit::Updates
}

/// The time's column, and whether it is the time of arrival.
fn time(bound: &Bound, host: Host, inputs: &mut Inputs) -> Result<(Option<String>, bool)> {
    let is_null = bound.get("time").is_none_or(|time| time.is("null"));
    match bound.function.name {
        "count_window" if is_null => return Ok((None, false)),
        _ if is_null => return Err(bound.missing("time")),
        _ => {}
    }
    let example = "'ts' or 'day + clock'";
    let text =
        bound.required("time")?.text("time", &format!("a string of SQL, such as {example}"))?;
    let expression = one_expression("time", text, example)?;
    if matches!(&expression[..], [name, group] if name.is("proctime") && group.inside('(') == Some(&[]))
    {
        return Ok((Some(inputs.push("proctime()", "now()".to_owned())), true));
    }
    check_per_row("time", &expression, host)?;
    Ok((Some(inputs.column(&expression)), false))
}

fn filter(value: &Value, host: Host) -> Result<String> {
    let example = "'price > 0'";
    let text = value.text("filter", &format!("a string of SQL, such as {example}"))?;
    let expression = one_expression("filter", text, example)?;
    check_per_row("filter", &expression, host)?;
    Ok(print(&expression))
}

fn route(bound: &Bound, query: &Query) -> Result<Route> {
    let rules = &query.event_time;
    if rules.emit == Emit::Late {
        return Ok(Route::Late);
    }
    if bound.get("metrics").is_some() {
        return Ok(Route::Aggregate);
    }
    let needs_metrics = [
        (query.fill.is_some(), "fill"),
        (rules.update_every.is_some(), "update_every"),
        (rules.emit == Emit::Updates, "emit => 'updates'"),
    ];
    if let Some((_, option)) = needs_metrics.iter().find(|(given, _)| *given) {
        return Err(invalid!(
            "{option} applies to aggregated windows, but this call returns the input's rows. Add \
             metrics, as in metrics => 'count(*) AS n'"
        ));
    }
    Ok(Route::of(query))
}

/// The entries of a select list that is one string or a list of strings.
fn entries(what: &str, value: &Value) -> Result<Vec<Vec<Token>>> {
    let mut entries = Vec::new();
    for element in value.elements() {
        entries
            .extend(expressions(what, element.text(what, "a string of SQL, or a list of them")?)?);
    }
    Ok(entries)
}

#[derive(Default)]
struct Keys {
    /// The kernel's key columns.
    columns: Vec<String>,
    /// Their entries in the final select list.
    selected: Vec<Column>,
    /// The names by which metrics can refer to them, each with its column.
    scope: Vec<(String, String)>,
}

fn keys(bound: &Bound, host: Host, inputs: &mut Inputs) -> Result<Keys> {
    let mut keys = Keys::default();
    let mut source_names = Vec::new();
    for entry in bound.get("by").map_or(Ok(Vec::new()), |by| entries("by", by))? {
        let Item { expression, name } = Item::new("by", &entry, host.dialect)?;
        if Token::literal(expression).is_some() && name == print(expression)
            || expression[0].is("*")
        {
            return Err(invalid!("by takes columns or expressions, such as 'sym', not `{name}`"));
        }
        check_per_row("by", expression, host)?;
        let mut column = inputs.column(expression);
        if BOUNDS.iter().chain(&[Plan::FIRING]).any(|taken| taken.eq_ignore_ascii_case(&column)) {
            column = inputs.separate_column(expression);
        }
        if let Some(source) = sole_column(expression).and_then(|source| host.dialect.name(source)) {
            source_names.push((source, column.clone()));
        }
        keys.scope.push((name.clone(), column.clone()));
        keys.selected.push(Column { name, sql: quote_name(&column) });
        if !keys.columns.contains(&column) {
            keys.columns.push(column);
        }
    }
    keys.scope.extend(source_names);
    Ok(keys)
}

fn select(value: &Value, mut resolver: Resolver, bound: &Bound, host: Host) -> Result<Output> {
    let entries = entries("metrics", value)?;
    if entries.is_empty() {
        return Err(value.mismatch("metrics", "a select list, such as 'count(*) AS n'"));
    }
    for entry in &entries {
        resolver.select(Item::new("metrics", entry, host.dialect)?)?;
    }
    metrics::output(resolver, bound.get("fill"))
}

fn refuse_duplicates(columns: &[Column], dialect: Dialect) -> Result<()> {
    let mut seen = HashSet::new();
    match columns.iter().find(|column| !seen.insert(dialect.fold(&column.name))) {
        Some(column) => Err(invalid!(
            "the result would have two columns named `{}`. It has window_start, window_end, the keys, \
             the metrics and, with updates, firing. Remove one, or rename it with AS",
            abridged(&column.name)
        )),
        None => Ok(()),
    }
}
