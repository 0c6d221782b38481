//! Writes the query that a call stands for.

use transom::sql::{Call, Column, HostAggregate, Route, quote_name, quote_text};
use transom::{Result, WindowKind};

use crate::kernel::{self, ROWS};
use crate::position::{self, Scan};

/// All columns but those that the row form replaces.
const NOT_BOUNDS: &str = "COLUMNS(lambda c: lower(c) NOT IN ('window_start', 'window_end'))";

/// The query for `call`, whose canonical text is `text`.
pub fn query(call: &Call, text: &str) -> Result<String> {
    let text = quote_text(text);
    if call.route == Route::Assign {
        return Ok(assign(call, &text, Scan::new(call)?));
    }
    let mut list = before(call, str::to_owned);
    if call.route != Route::Aggregate {
        list += ", struct_pack(*COLUMNS(*)) AS __transom_row";
    }
    let mut position = "NULL";
    let scan = Scan::new(call)?;
    if call.route != Route::Aggregate || call.query.uses_order() {
        list = format!("{list}, {}", scan.numbering());
        position = position::COLUMN;
    }
    let rows = format!("(SELECT {list} FROM {scan})");
    let windows = |rows: &str| {
        let columns = arguments(call);
        format!(
            "SELECT unnest(transom_read(windows, lane), max_depth := 2) FROM transom_lanes(), \
             (SELECT transom_windows({text}, {position}, {columns}) AS windows FROM {rows})"
        )
    };
    if call.route == Route::Late {
        return Ok(format!(
            "WITH __transom_input AS MATERIALIZED {rows} SELECT unnest(__transom_row) \
             FROM __transom_input WHERE {position} IN ({})",
            windows("__transom_input")
        ));
    }
    Ok(match kernel::result_columns(call) {
        Some(_) => windows(&rows),
        None => finish(call, &format!("({})", windows(&rows))),
    })
}

/// A select list of the expressions that the kernel reads, each as `wrap` writes it.
pub fn before(call: &Call, wrap: impl Fn(&str) -> String) -> String {
    let list = call.before.iter().enumerate().map(|(index, column)| {
        let value = match quote_name(&column.name) {
            name if name == column.sql => name,
            _ => format!("({})", column.sql),
        };
        format!("{} AS __transom_{index}", wrap(&value))
    });
    list.collect::<Vec<_>>().join(", ")
}

/// The arguments over [`before`] that a [`Kernel`](kernel::Kernel) is bound to.
pub fn arguments(call: &Call) -> String {
    let mut list: Vec<_> =
        (0..call.before.len()).map(|index| format!("__transom_{index}")).collect();
    let compared = kernel::compared_columns(call).into_iter();
    list.extend(compared.map(|index| format!("transom_collate(__transom_{index})")));
    if call.route == Route::Collect {
        list.push("__transom_row".to_owned());
    }
    list.join(", ")
}

/// The call's result, from a relation of the kernel's output.
pub fn finish(call: &Call, windows: &str) -> String {
    if call.route == Route::Collect {
        return with_bounds(&format!(
            "SELECT unnest(r.f0), __transom_window FROM (SELECT unnest({ROWS}) AS r, \
             {{'window_start': window_start, 'window_end': window_end}} AS __transom_window \
             FROM {windows})"
        ));
    }
    let list = call.after.iter().map(|column| match quote_name(&column.name) {
        name if name == column.sql => name,
        name => format!("{} AS {name}", column.sql),
    });
    let list = list.collect::<Vec<_>>().join(", ");
    if call.host_aggregates.is_empty() {
        return format!("SELECT {list} FROM {windows}");
    }
    let aggregates: String = call.host_aggregates.iter().map(host_aggregate).collect();
    format!("SELECT {list} FROM (SELECT *{aggregates} FROM {windows})")
}

/// Runs one of DuckDB's aggregates over the rows that the kernel collected for a window.
fn host_aggregate(aggregate: &HostAggregate) -> String {
    let columns = aggregate.columns.iter().map(|column| quote_name(column));
    format!(
        ", (SELECT {} FROM (SELECT unnest({}, max_depth := 2)) AS __transom_rows({}) GROUP BY ()) AS {}",
        aggregate.sql,
        quote_name(&aggregate.rows),
        columns.collect::<Vec<_>>().join(", "),
        quote_name(&aggregate.name)
    )
}

fn assign(call: &Call, text: &str, mut scan: Scan) -> String {
    let (Column { name, sql: time, .. }, window) = (&call.before[0], &call.query.window);
    let bounds = match window.kind {
        WindowKind::Tumble { .. } | WindowKind::Cut { .. } => {
            format!("transom_window({text}, {time})")
        }
        _ => format!("unnest(transom_window_list({text}, {time}))"),
    };
    let mut filter = " WHERE __transom_window IS NOT NULL";
    // DuckDB would assign each row once more for that filter. It mostly answers this one from the
    // column's statistics.
    if window.tiles_all_time() && *time == quote_name(name) {
        scan.filter(is_finite(time));
        filter = "";
    }
    with_bounds(&format!("SELECT *, {bounds} AS __transom_window FROM {scan}")) + filter
}

/// A condition on a column of any type, with infinities or without.
fn is_finite(time: &str) -> String {
    let [below, above] =
        ["-infinity", "infinity"].map(|end| format!("TRY(cast_to_type('{end}', {time}))"));
    format!("{time} IS NOT NULL AND ({above} IS NULL OR {time} > {below} AND {time} < {above})")
}

/// The row form's columns, from the input's and the struct `__transom_window`.
fn with_bounds(rows: &str) -> String {
    format!(
        "SELECT * EXCLUDE (__transom_window), unnest(__transom_window) \
         FROM (SELECT {NOT_BOUNDS} FROM ({rows}))"
    )
}
