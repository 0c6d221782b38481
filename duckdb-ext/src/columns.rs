//! Checks the columns that a call names, so that a wrong name gets the same message in every host.
//! Names inside expressions are left to DuckDB's binder.

use arrow_schema::DataType;
use transom::sql::{Call, Input, quote_name, quote_text};
use transom::{Error, Result};

use crate::constant::Constant;
use crate::ffi::{Arguments, Context, Extension, Value};

/// Columns that tables and files have, but `*` leaves out.
const HIDDEN: [&str; 4] = ["rowid", "filename", "file_index", "file_row_number"];

pub fn register(extension: &Extension) -> Result<()> {
    extension.add_scalar("transom_has_columns", Constant(DataType::Boolean, has_columns))
}

/// A condition over the input that is true, or fails to bind. DuckDB binds `WHERE` first.
pub fn check(call: &Call) -> String {
    // A table's name stands for its whole row.
    let table = match &call.input {
        Input::Table(parts) => parts.last().map_or("", |part| &part.value),
        _ => "",
    };
    let names = (call.before.iter())
        .filter(|column| column.sql == quote_name(&column.name))
        .filter(|column| {
            !HIDDEN.iter().chain(&[table]).any(|n| n.eq_ignore_ascii_case(&column.name))
        })
        .map(|column| format!(", {}", quote_text(&column.name)));
    let names: String = names.collect();
    format!("transom_has_columns(cast_to_type(NULL, struct_pack(*COLUMNS(*))){names})")
}

/// `transom_has_columns(a row, names...)`
fn has_columns(arguments: Arguments, context: Context) -> Result<Value> {
    let columns = arguments.logical_type(0)?.field_names()?;
    for index in 1..arguments.count()? {
        let name = arguments.value(index)?.to_text()?;
        if !columns.iter().any(|column| column.eq_ignore_ascii_case(&name)) {
            let columns: Vec<_> = columns.iter().map(String::as_str).collect();
            return Err(Error::unknown_column(&name, &columns));
        }
    }
    Value::boolean(context, true)
}
