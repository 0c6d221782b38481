//! Numbers the input's rows in input order.
//!
//! An aggregate sees chunks in any order, so each row must bring its position. `row_number() OVER
//! ()` always gives one, but on anything except an unfiltered table it makes the whole scan serial.
//! Tables have `rowid` and Parquet files `file_row_number`, which cost nothing. The query is written
//! before the input is bound, so DuckDB's binder chooses: a name that the input lacks resolves to a
//! stand-in of another type, and the `CASE` on the types folds to one branch.

use std::sync::Arc;

use arrow_array::Int32Array;
use arrow_schema::DataType;
use transom::Result;

use crate::bridge::ColumnType;
use crate::ffi::{Arguments, Context, Extension, LogicalType, Macro, ScalarFunction, Vector};

/// The column that [`SELECT`] adds.
pub const COLUMN: &str = "__transom_position";

/// Entries for the select list over any input.
pub const SELECT: &str = "0 AS rowid, 0 AS file_index, 0 AS file_row_number, \
    transom_position(rowid, file_index, file_row_number, [UNPACK(alias(COLUMNS(*)))]) \
    AS __transom_position";

const HIDDEN_COLUMNS: [&str; 3] = ["rowid", "file_index", "file_row_number"];

pub fn register(extension: &Extension) -> Result<()> {
    extension.add_scalar("transom_numbering", Numbering)?;
    extension.add_macro(&Macro {
        name: "transom_position",
        parameters: &["id", "file", "line", "names"],
        body: "CASE transom_numbering(typeof(id), typeof(line), names)
               WHEN 1 THEN id::BIGINT
               WHEN 2 THEN (file::BIGINT << 40) + line::BIGINT
               ELSE row_number() OVER () END",
        ..Macro::default()
    })
}

/// `transom_numbering(rowid's type, file_row_number's type, column names)`: which branch to take.
struct Numbering;

impl ScalarFunction for Numbering {
    type Bound = ColumnType;

    fn return_type(&self, arguments: Arguments, context: Context) -> Result<LogicalType> {
        Ok(self.bind(arguments, context)?.into_logical())
    }

    fn bind(&self, arguments: Arguments, context: Context) -> Result<ColumnType> {
        arguments.expect(3)?;
        ColumnType::for_arrow(context, &DataType::Int32)
    }

    fn run(&self, integer: &ColumnType, arguments: &[Vector], result: Vector) -> Result<()> {
        let branch = |row| {
            for name in arguments[2].value(row)?.children()? {
                // A real column of such a name can hold anything.
                if HIDDEN_COLUMNS.contains(&name.to_text()?.to_ascii_lowercase().as_str()) {
                    return Ok(0);
                }
            }
            let exists = |index: usize| -> Result<_> {
                Ok(arguments[index].value(row)?.to_text()? == "BIGINT")
            };
            Ok(if exists(0)? {
                1
            } else if exists(1)? {
                2
            } else {
                0
            })
        };
        let branches = (0..result.rows()?).map(branch).collect::<Result<Vec<_>>>()?;
        integer.write(&[Arc::new(Int32Array::from(branches))], result)
    }
}
