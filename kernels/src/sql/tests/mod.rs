mod arguments;
mod expressions;
mod fill;
mod metrics;
mod options;

use super::{Arguments, Call, Column, Dialect, FunctionKind, Host, quote_text};
use crate::Result;

/// A host that knows nothing of its functions.
const DUCKDB: Host = Host { dialect: Dialect::DuckDb, function_kind: &|_| FunctionKind::Unknown };

const DATAFUSION: Host = Host {
    dialect: Dialect::DataFusion { normalize: true },
    function_kind: &|name| match name {
        "bit_or" | "string_agg" | "sum" | "max" => FunctionKind::Aggregate,
        "round" | "lower" | "abs" | "concat" | "lag" => FunctionKind::Scalar,
        _ => FunctionKind::Missing,
    },
};

fn plan(host: Host, call: &str) -> Result<Call> {
    Call::new(&Arguments::parse(call)?, host)
}

/// A tumble over `t` with these options.
fn tumble(options: &str) -> String {
    format!("tumble('t', 'ts', '1 minute', {options})")
}

/// A tumble by `sym` with this select list.
fn selecting(metrics: &str) -> String {
    tumble(&format!("by => 'sym', metrics => {}", quote_text(metrics)))
}

/// Checks that both hosts refuse the call with one message, which holds `expected`.
#[track_caller]
fn refused(call: &str, expected: &str) {
    let [first, second] =
        [DUCKDB, DATAFUSION].map(|host| plan(host, call).unwrap_err().to_string());
    assert_eq!(first, second);
    assert!(first.contains(expected), "{first}");
}

fn names(columns: &[Column]) -> Vec<&str> {
    columns.iter().map(|column| column.name.as_str()).collect()
}

fn sql(columns: &[Column]) -> Vec<&str> {
    columns.iter().map(|column| column.sql.as_str()).collect()
}
