//! A case as SQL that both hosts read, and its result as they print it.

use std::collections::BTreeSet;
use std::fmt::{self, Display};

use arrow_schema::TimeUnit;
use transom::{Closed, Emit, Fill, Function, Metric, Moment, SortKey, WindowKind};
use transom_tests::Table;

use crate::case::{Case, Emitted};
use crate::keys::KeyLayout;
use crate::row::{Row, Value};
use crate::time_type::TimeType;

/// A call. Each value is SQL, and has a name unless it goes by position.
#[derive(Clone)]
pub struct Arguments {
    function: &'static str,
    pub values: Vec<(Option<&'static str>, String)>,
}

impl Arguments {
    pub fn new(case: &Case) -> Self {
        let query = case.time.query(&case.query);
        let (window, rules) = (&query.window, &query.event_time);
        let (function, lengths) = match &window.kind {
            WindowKind::Tumble { size } => ("tumble", vec![text(size)]),
            WindowKind::Hop { slide, size } => ("hop", vec![text(slide), text(size)]),
            WindowKind::Cumulate { step, size } => {
                ("cumulate", vec![text(step), size.map_or(text("infinite"), text)])
            }
            WindowKind::Session { gap } => ("session", vec![text(gap)]),
            WindowKind::Cut { buckets } => {
                let pairs = buckets.iter().map(|(start, end)| list([start, end].map(text)));
                ("time_bucket_cut", vec![list(pairs)])
            }
            WindowKind::Count { size, .. } => ("count_window", vec![size.to_string()]),
        };
        let slide = match window.kind {
            WindowKind::Count { slide, .. } => Some(slide.to_string()),
            _ => None,
        };
        let hours = list(window.hours.iter().map(|(from, to)| text(format!("{from}-{to}"))));
        let metrics =
            query.metrics.iter().enumerate().map(|(n, it)| format!("{} AS m{n}", sql(it)));
        let fill = list(query.metrics.iter().map(|metric| text(fill_rule(case, metric))));
        let options = [
            ("slide", slide),
            ("by", has_key(case).then(|| text("k"))),
            ("metrics", Some(text(metrics.collect::<Vec<_>>().join(", ")))),
            ("closed", (window.closed == Closed::Right).then(|| text("right"))),
            ("origin", window.origin.map(text)),
            ("shift", window.shift.map(text)),
            ("align", window.align.map(text)),
            (
                "timezone",
                matches!(case.time, TimeType::NewYork(_)).then(|| text("America/New_York")),
            ),
            ("hours", (!window.hours.is_empty()).then_some(hours)),
            ("sub_window", window.sub_window.map(|(from, to)| list([from, to].map(text)))),
            ("fill", query.fill.is_some().then_some(fill)),
            ("watermark", rules.watermark.map(text)),
            ("key_watermark", rules.key_watermark.map(text)),
            ("lateness", rules.lateness.map(text)),
            ("resolution", rules.resolution.map(text)),
            ("max_ahead", rules.max_ahead.map(text)),
            ("emit", (rules.emit == Emit::Updates).then(|| text("updates"))),
            ("on_late", rules.has_clock().then(|| text("drop"))),
        ];
        let time = query.time.as_ref().map_or("NULL".to_owned(), text);
        let positional = [text("t"), time].into_iter().chain(lengths).map(|value| (None, value));
        let named = options.into_iter().filter_map(|(name, value)| Some((Some(name), value?)));
        Self { function, values: positional.chain(named).collect() }
    }
}

impl Display for Arguments {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let spell = |(name, value): &(Option<&str>, String)| {
            name.map_or(value.clone(), |name| format!("{name} => {value}"))
        };
        let values: Vec<_> = self.values.iter().map(spell).collect();
        write!(out, "{}({})", self.function, values.join(", "))
    }
}

fn text(value: impl Display) -> String {
    format!("'{}'", value.to_string().replace('\'', "''"))
}

fn list(items: impl IntoIterator<Item = String>) -> String {
    format!("[{}]", Vec::from_iter(items).join(", "))
}

fn has_key(case: &Case) -> bool {
    !matches!(case.keys, KeyLayout::None)
}

fn sql(metric: &Metric) -> String {
    let Function::Builtin(name) = &metric.function else { unreachable!() };
    let params = metric.params.iter().map(ToString::to_string);
    let arguments = metric.args.iter().cloned().chain(params).collect::<Vec<_>>().join(", ");
    let term = |SortKey { column, descending, .. }: &SortKey| {
        format!("{column} {}", if *descending { "DESC NULLS FIRST" } else { "NULLS LAST" })
    };
    let order = metric.order_by.iter().map(term).collect::<Vec<_>>().join(", ");
    let mut sql = match name.as_str() {
        "count" if arguments.is_empty() => "count(*)".to_owned(),
        "count_distinct" => format!("count(DISTINCT {arguments})"),
        _ if order.is_empty() => format!("{name}({arguments})"),
        _ => format!("{name}({arguments} ORDER BY {order})"),
    };
    sql.extend(metric.filter.as_ref().map(|filter| format!(" FILTER (WHERE {filter})")));
    sql.extend(metric.tail.map(|tail| format!(" OVER (RANGE {} PRECEDING)", text(tail))));
    sql
}

fn fill_rule(case: &Case, metric: &Metric) -> String {
    match &metric.fill {
        Fill::Empty => "0".to_owned(),
        Fill::Constant(constant) => constant.to_string(),
        Fill::Previous => "prev".to_owned(),
        Fill::PreviousOf(other) => {
            format!(
                "prev(m{})",
                case.query.metrics.iter().position(|it| it.name == *other).unwrap()
            )
        }
        _ => "null".to_owned(),
    }
}

/// The statement that makes the table `t`, with only the columns that the case reads.
pub fn table(case: &Case) -> String {
    let mut read = BTreeSet::new();
    for metric in &case.query.metrics {
        let order = metric.order_by.iter().map(|term| &term.column);
        read.extend(metric.args.iter().chain(&metric.filter).chain(order).map(String::as_str));
    }
    let key_type = if matches!(case.keys, KeyLayout::Text(_)) { "VARCHAR" } else { "INTEGER" };
    let values = read.iter().map(|&name| (name, value_type(name)));
    let columns: Vec<_> =
        [("ts", time_type(case.time)), ("k", key_type)].into_iter().chain(values).collect();
    let row = |row: &Row| {
        let ends = [row.time.map(|tick| time(case.time, tick)), key(row.key)];
        let cells = ends.into_iter().chain(read.iter().map(|name| cell(&row.get(name))));
        format!(
            "({})",
            cells.map(|cell| cell.map_or("NULL".to_owned(), text)).collect::<Vec<_>>().join(", ")
        )
    };
    let columns: Vec<_> = columns.iter().map(|(name, kind)| format!("{name} {kind}")).collect();
    let mut sql = format!("CREATE OR REPLACE TABLE t ({})", columns.join(", "));
    if !case.rows.is_empty() {
        sql += &format!(
            "; INSERT INTO t VALUES {}",
            case.rows.iter().map(row).collect::<Vec<_>>().join(", ")
        );
    }
    sql
}

fn value_type(column: &str) -> &'static str {
    match column {
        "x" | "wild" => "DOUBLE",
        "single" => "FLOAT",
        "y" => "INTEGER",
        "tiny" => "TINYINT",
        "id" | "big" => "BIGINT",
        "money" => "DECIMAL(18, 2)",
        "keep" => "BOOLEAN",
        _ => "VARCHAR",
    }
}

fn time_type(time: TimeType) -> &'static str {
    match time {
        TimeType::Int64 => "BIGINT",
        TimeType::Int32 => "INTEGER",
        TimeType::Date => "DATE",
        TimeType::Timestamp(TimeUnit::Second) => "TIMESTAMP(0)",
        TimeType::Timestamp(TimeUnit::Millisecond) => "TIMESTAMP(3)",
        TimeType::Timestamp(TimeUnit::Microsecond) => "TIMESTAMP(6)",
        TimeType::Timestamp(TimeUnit::Nanosecond) => "TIMESTAMP(9)",
        TimeType::NewYork(_) => "TIMESTAMPTZ",
    }
}

fn time(time: TimeType, tick: i64) -> String {
    let mut moment = Moment::Integer(tick);
    time.respell_moment(&mut moment);
    let whole = moment.to_string();
    if time == TimeType::Date { whole.replace(" 00:00:00", "") } else { whole }
}

fn key(key: u16) -> Option<String> {
    (key != 1).then(|| key.to_string())
}

fn cell(value: &Value) -> Option<String> {
    match value {
        Value::Int(int) => Some(int.to_string()),
        Value::Text(text) => Some(text.clone()),
        other => other.float().map(|float| format!("{float:?}")),
    }
}

/// The model's windows as a host prints them.
pub fn result(case: &Case, windows: &[Emitted]) -> Table {
    let counts_rows = matches!(case.query.window.kind, WindowKind::Count { .. });
    let bound =
        |tick: i64| Some(if counts_rows { tick.to_string() } else { time(case.time, tick) });
    let value = |(value, metric): (&Value, &Metric)| match value {
        Value::Int(flag) if metric.args == ["keep"] => Some((*flag == 1).to_string()),
        _ => cell(value),
    };
    let row = |window: &Emitted| -> Vec<String> {
        ([window.start, window.end].map(bound).into_iter())
            .chain(has_key(case).then(|| key(window.key)))
            .chain(window.values.iter().zip(&case.query.metrics).map(value))
            .chain(window.firing.clone().map(Some))
            .map(|cell| cell.unwrap_or("NULL".to_owned()))
            .collect()
    };
    let rows: Vec<_> = windows.iter().map(row).collect();
    Table::new(vec![String::new(); rows.first().map_or(0, Vec::len)], &rows)
}
