//! Numbers the input's rows in input order.
//!
//! An aggregate sees chunks in any order, so each row must bring its position. `row_number() OVER
//! ()` always gives one, but on anything except an unfiltered table it makes the whole scan serial.
//! Tables have `rowid` and Parquet files `file_row_number`, which cost nothing. The query is written
//! before the input is bound, so DuckDB's binder chooses: a name that the input lacks resolves to a
//! stand-in of another type, and the `CASE` on the types folds to one branch.

use std::fmt;

use arrow_schema::DataType;
use transom::Result;
use transom::sql::{Call, Input};

use crate::columns;
use crate::constant::Constant;
use crate::ffi::{Arguments, Context, Extension, Macro, TypeId, Value};

/// The column that [`Scan::numbering`] adds.
pub const COLUMN: &str = "__transom_position";

const HIDDEN_COLUMNS: [&str; 3] = ["rowid", "file_index", "file_row_number"];

pub fn register(extension: &Extension) -> Result<()> {
    extension.add_scalar("transom_numbering", Constant(DataType::Utf8, numbering))?;
    extension.add_macro(&Macro {
        name: "transom_position",
        parameters: &["id", "file", "line", "whole"],
        body: "CASE transom_numbering(cast_to_type(NULL, id), cast_to_type(NULL, line), cast_to_type(NULL, whole))
               WHEN 'table' THEN id::BIGINT
               WHEN 'parquet' THEN (file::BIGINT << 40) | line::BIGINT
               ELSE row_number() OVER () END",
        ..Macro::default()
    })
}

/// A call's input and filter, as they follow `FROM`.
pub struct Scan {
    source: String,
    conditions: Vec<String>,
    /// Whether looking for hidden columns can gain more than it costs to bind.
    seeks_hidden_columns: bool,
}

impl Scan {
    pub fn new(call: &Call) -> Result<Self> {
        // A query that only filters one source would hide that source's columns.
        let opened = call.input.as_filtered_source()?;
        let is_opened = opened.is_some();
        let (source, condition) = opened.unwrap_or_else(|| (call.input.sql(), None));
        let mut conditions: Vec<_> = condition.into_iter().chain(call.filter.clone()).collect();
        let seeks_hidden_columns = match call.input {
            Input::Table(_) => !conditions.is_empty(),
            Input::File(_) => true,
            Input::Query(_) => is_opened,
        };
        conditions.insert(0, columns::check(call));
        Ok(Self { source, conditions, seeks_hidden_columns })
    }

    /// Keeps only the rows that also meet `condition`.
    pub fn filter(&mut self, condition: String) {
        self.conditions.push(condition);
    }

    /// Entries for the select list, of which the last is [`COLUMN`].
    pub fn numbering(&self) -> String {
        match self.seeks_hidden_columns {
            true => format!(
                "0 AS rowid, 0 AS file_index, 0 AS file_row_number, transom_position(rowid, \
                 file_index, file_row_number, struct_pack(*COLUMNS(*))) AS {COLUMN}"
            ),
            false => format!("row_number() OVER () AS {COLUMN}"),
        }
    }
}

impl fmt::Display for Scan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} WHERE ({})", self.source, self.conditions.join(") AND ("))
    }
}

/// Which branch to take, from the types of `rowid`, `file_row_number` and a whole row.
fn numbering(arguments: Arguments, context: Context) -> Result<Value> {
    // A real column of such a name can hold anything.
    let is_hidden = |name: &String| HIDDEN_COLUMNS.iter().any(|n| n.eq_ignore_ascii_case(name));
    if arguments.logical_type(2)?.field_names()?.iter().any(is_hidden) {
        return Value::text(context, "other");
    }
    for (index, branch) in ["table", "parquet"].into_iter().enumerate() {
        if arguments.logical_type(index)?.id()? == TypeId::DUCKDB_V2_LOGICAL_TYPE_ID_BIGINT {
            return Value::text(context, branch);
        }
    }
    Value::text(context, "other")
}
