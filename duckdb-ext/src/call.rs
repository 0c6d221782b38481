//! Reads a call the way DuckDB means it.

use arrow_schema::DataType;
use transom::sql::{self, Arguments, Call, Dialect, FunctionKind, Host};
use transom::{Result, Window};

use crate::ffi::{Context, TypeId, Value};

/// DuckDB's own aggregates, which the C API cannot look up. A test compares them with the catalog.
const AGGREGATES: &str = include_str!("aggregates.txt");

/// Checks a call's arguments.
pub fn check(arguments: &Arguments) -> Result<Call> {
    let function_kind = |name: &str| match AGGREGATES.split_whitespace().any(|known| known == name)
    {
        true => FunctionKind::Aggregate,
        false => FunctionKind::Unknown,
    };
    Call::new(arguments, Host { dialect: Dialect::DuckDb, function_kind: &function_kind })
}

/// Reads the text of a call, which generated SQL passes to our functions as a constant.
pub fn parse(text: &Value) -> Result<Call> {
    check(&Arguments::parse(&text.to_text()?)?)
}

/// The connection's `TimeZone`. Without the ICU extension there is no such setting, and DuckDB
/// works in UTC.
pub fn session_zone(context: Context) -> String {
    context.setting("TimeZone").unwrap_or_else(|_| "UTC".to_owned())
}

/// Makes `zone` the default of a window over times with a zone.
pub fn default_zone(window: &mut Window, time: &DataType, zone: impl FnOnce() -> String) {
    if matches!(time, DataType::Timestamp(_, Some(_))) {
        window.timezone.get_or_insert_with(zone);
    }
}

/// An argument, for [`Arguments`].
pub fn argument(value: &Value) -> Result<sql::Value> {
    if value.is_null()? {
        return Ok(sql::Value::Null);
    }
    Ok(match value.logical_type()?.id()? {
        TypeId::DUCKDB_V2_LOGICAL_TYPE_ID_BOOLEAN => sql::Value::Bool(value.to_bool()?),
        TypeId::DUCKDB_V2_LOGICAL_TYPE_ID_TINYINT
        | TypeId::DUCKDB_V2_LOGICAL_TYPE_ID_SMALLINT
        | TypeId::DUCKDB_V2_LOGICAL_TYPE_ID_INTEGER
        | TypeId::DUCKDB_V2_LOGICAL_TYPE_ID_BIGINT
        | TypeId::DUCKDB_V2_LOGICAL_TYPE_ID_UTINYINT
        | TypeId::DUCKDB_V2_LOGICAL_TYPE_ID_USMALLINT
        | TypeId::DUCKDB_V2_LOGICAL_TYPE_ID_UINTEGER => sql::Value::Integer(value.to_integer()?),
        TypeId::DUCKDB_V2_LOGICAL_TYPE_ID_INTERVAL => {
            let interval = value.to_interval()?;
            let nanos = i128::from(interval.micros) * 1000;
            sql::Value::Interval { months: interval.months, days: interval.days, nanos }
        }
        TypeId::DUCKDB_V2_LOGICAL_TYPE_ID_LIST | TypeId::DUCKDB_V2_LOGICAL_TYPE_ID_ARRAY => {
            sql::Value::List(value.children()?.iter().map(argument).collect::<Result<_>>()?)
        }
        _ => sql::Value::Text(value.to_text()?),
    })
}
