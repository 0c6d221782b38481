//! Reads a call the way DuckDB means it.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use arrow_schema::DataType;
use transom::sql::{self, Arguments, Call, Dialect, FunctionKind, Host};
use transom::{Result, Window};

use crate::ffi::{Context, TypeId, Value};
use crate::handle::lock;

/// DuckDB's own aggregates, which the C API cannot look up. A test compares them with the catalog.
const AGGREGATES: &str = include_str!("aggregates.txt");

/// The calls that were read last, by their text. A statement binds each several times.
static RECENT: Mutex<VecDeque<(String, Arc<Call>)>> = Mutex::new(VecDeque::new());
const RECENT_CALLS: usize = 16;

const DUCKDB: Host = Host {
    dialect: Dialect::DuckDb,
    function_kind: &|name| match AGGREGATES.split_whitespace().any(|known| known == name) {
        true => FunctionKind::Aggregate,
        false => FunctionKind::Unknown,
    },
};

/// Checks a call's arguments, whose canonical text is `text`.
pub fn check(arguments: &Arguments, text: &str) -> Result<Arc<Call>> {
    cached(text, || Call::new(arguments, DUCKDB))
}

/// As [`parse`], for a stream of format 1, whose call was checked less strictly.
pub fn parse_stored(text: &str) -> Result<Arc<Call>> {
    parse(text).or_else(|_| Call::stored(&Arguments::parse(text)?, DUCKDB).map(Arc::new))
}

/// Reads the text of a call, which generated SQL passes to our functions as a constant.
pub fn parse(text: &str) -> Result<Arc<Call>> {
    cached(text, || Call::new(&Arguments::parse(text)?, DUCKDB))
}

fn cached(text: &str, read: impl FnOnce() -> Result<Call>) -> Result<Arc<Call>> {
    if let Some((_, call)) = lock(&RECENT).iter().find(|(known, _)| known == text) {
        return Ok(call.clone());
    }
    let call = Arc::new(read()?);
    let mut recent = lock(&RECENT);
    recent.truncate(RECENT_CALLS - 1);
    recent.push_front((text.to_owned(), call.clone()));
    Ok(call)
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
