//! Single values.

use std::ptr::null_mut;

use transom::Result;

use super::{Context, LogicalType, sys};

owned! {
    /// One value of any type.
    pub Value(duckdb_v2_value_handle, duckdb_v2_value_destroy)
}

// SAFETY: a value is immutable, and its parts are counted atomically.
unsafe impl Send for Value {}
// SAFETY: as above.
unsafe impl Sync for Value {}

impl Value {
    pub(super) fn null(context: Context, of: &LogicalType) -> Result<Self> {
        let factory = context.factory()?;
        get!(duckdb_v2_value_create_null(factory, of.0)).map(Self)
    }

    pub(super) fn of_type(context: Context, of: &LogicalType) -> Result<Self> {
        let factory = context.factory()?;
        get!(duckdb_v2_value_create_type(factory, of.0)).map(Self)
    }

    /// A `BOOLEAN`.
    pub fn boolean(context: Context, value: bool) -> Result<Self> {
        let factory = context.factory()?;
        get!(duckdb_v2_value_create_bool(factory, value)).map(Self)
    }

    /// A `BIGINT`.
    pub fn integer(context: Context, value: i64) -> Result<Self> {
        let factory = context.factory()?;
        get!(duckdb_v2_value_create_bigint(factory, value)).map(Self)
    }

    /// A `VARCHAR`.
    pub fn text(context: Context, value: &str) -> Result<Self> {
        let factory = context.factory()?;
        get!(duckdb_v2_value_create_varchar(factory, &value.into())).map(Self)
    }

    /// The value's type.
    pub fn logical_type(&self) -> Result<LogicalType> {
        get!(duckdb_v2_value_get_logical_type(self.0)).map(LogicalType)
    }

    /// Whether it is NULL.
    pub fn is_null(&self) -> Result<bool> {
        get!(duckdb_v2_value_is_null(self.0))
    }

    /// A `BOOLEAN`.
    pub fn to_bool(&self) -> Result<bool> {
        get!(duckdb_v2_value_get_bool(self.0))
    }

    /// An integer of any type, if it fits.
    pub fn to_integer(&self) -> Result<i64> {
        get!(duckdb_v2_value_get_bigint(self.0))
    }

    /// An `INTERVAL`.
    pub fn to_interval(&self) -> Result<sys::duckdb_v2_interval_t> {
        get!(duckdb_v2_value_get_interval(self.0))
    }

    pub(super) fn to_type(&self) -> Result<LogicalType> {
        get!(duckdb_v2_value_get_type(self.0)).map(LogicalType)
    }

    /// The elements of a list or an array, or the fields of a struct.
    pub fn children(&self) -> Result<Vec<Self>> {
        let count = get!(duckdb_v2_value_get_child_count(self.0))?;
        (0..count).map(|i| get!(duckdb_v2_value_get_child(self.0, i)).map(Self)).collect()
    }

    /// Any value, as DuckDB prints it.
    pub fn to_text(&self) -> Result<String> {
        render(|buffer, capacity| get!(duckdb_v2_value_to_string(self.0, buffer, capacity)))
    }
}

/// Calls a function that prints into a buffer: once for the length, once for the text.
pub(super) fn render(print: impl Fn(*mut std::ffi::c_char, u64) -> Result<u64>) -> Result<String> {
    let length = print(null_mut(), 0)?;
    let mut buffer = vec![0_u8; length as usize + 1];
    print(buffer.as_mut_ptr().cast(), length + 1)?;
    Ok(String::from_utf8_lossy(&buffer[..length as usize]).into_owned())
}
