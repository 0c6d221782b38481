//! The window functions that users call: table macros that expand to `query(transom_sql(...))`.

use std::sync::Arc;

use arrow_array::StringArray;
use transom::sql::{self, FUNCTIONS, quote_name, quote_text};
use transom::{Error, Result};

use crate::bridge::ColumnType;
use crate::ffi::{Arguments, Context, Extension, Help, LogicalType, Macro, ScalarFunction, Vector};
use crate::{call, rewrite};

const WRITE_SQL: &str = "transom_sql";

/// A macro takes any parameter by position. This one follows `shift`, the last that the functions
/// take by position, so that one argument too many is an error rather than the next option.
const SURPLUS: &str = "options_go_by_name";

pub fn register(extension: &Extension) -> Result<()> {
    extension.add_scalar(WRITE_SQL, WriteSql)?;
    for function in FUNCTIONS {
        let mut parameters = function.parameters.to_vec();
        parameters.extend(function.options().map(|option| option.name));
        let surplus = function.parameters.len() + 1;
        parameters.insert(surplus, SURPLUS);
        let pass = |(index, name)| match index <= surplus {
            true => format!(", {}", quote_name(name)),
            false => format!(", {0} := {0}", quote_name(name)),
        };
        let passed: String = parameters.iter().copied().enumerate().map(pass).collect();
        extension.add_macro(&Macro {
            name: function.name,
            parameters: &parameters,
            body: &format!("FROM query({WRITE_SQL}({}{passed}))", quote_text(function.name)),
            is_table: true,
            help: Help { description: function.description, example: function.example },
        })?;
    }
    Ok(())
}

/// `transom_sql(function, its arguments...)`: the query that a call stands for.
struct WriteSql;

impl ScalarFunction for WriteSql {
    /// `VARCHAR`, and each argument's name if it has one.
    type Bound = (ColumnType, Vec<String>);

    fn return_type(&self, _: Arguments, context: Context) -> Result<LogicalType> {
        Ok(ColumnType::text(context)?.into_logical())
    }

    fn bind(&self, arguments: Arguments, context: Context) -> Result<Self::Bound> {
        Ok((ColumnType::text(context)?, arguments.names()?))
    }

    fn run(&self, (text, names): &Self::Bound, vectors: &[Vector], result: Vector) -> Result<()> {
        let query = |row| {
            let values = vectors.iter().map(|vector| call::argument(&vector.value(row)?));
            let arguments = arguments(names, values.collect::<Result<_>>()?)?;
            let text = arguments.to_string();
            let mut call = Arc::unwrap_or_clone(call::check(&arguments, &text)?);
            // DuckDB takes a macro inside its own expansion for endless recursion.
            call.input.wrap_calls("query", WRITE_SQL)?;
            rewrite::query(&call, &text)
        };
        let queries = (0..result.rows()?).map(query).collect::<Result<Vec<_>>>()?;
        text.write(&StringArray::from(queries), result)
    }
}

fn arguments(names: &[String], values: Vec<sql::Value>) -> Result<sql::Arguments> {
    let mut given = names.iter().zip(values);
    let Some((_, sql::Value::Text(function))) = given.next() else {
        return Err(Error::Invalid(format!("{WRITE_SQL} needs a window function's name")));
    };
    let mut arguments = sql::Arguments { function, positional: Vec::new(), named: Vec::new() };
    for (name, value) in given {
        if name.is_empty() {
            arguments.positional.push(value);
        } else if value != sql::Value::Null {
            arguments.named.push((name.clone(), value));
        }
    }
    while arguments.positional.pop_if(|last| *last == sql::Value::Null).is_some() {}
    Ok(arguments)
}
