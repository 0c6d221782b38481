//! The window functions that users call: table macros that expand to `query(transom_sql(...))`.

use std::sync::Arc;

use arrow_array::StringArray;
use transom::sql::{self, FUNCTIONS, FunctionInfo, quote_name, quote_text};
use transom::{Error, Result};

use crate::bridge::ColumnType;
use crate::ffi::{Arguments, Context, Extension, LogicalType, Macro, ScalarFunction, Vector};
use crate::{call, rewrite};

/// A macro takes any parameter by position. This one follows `shift`, the last that the functions
/// take by position, so that one argument too many is an error rather than the next option.
const SURPLUS: &str = "options_go_by_name";

pub fn register(extension: &Extension) -> Result<()> {
    extension.add_scalar("transom_sql", WriteSql)?;
    for function in FUNCTIONS {
        let parameters = parameters(function);
        let passed = parameters.iter().map(|name| quote_name(name)).collect::<Vec<_>>().join(", ");
        extension.add_macro(&Macro {
            name: function.name,
            parameters: &parameters,
            body: &format!("FROM query(transom_sql({}, {passed}))", quote_text(function.name)),
            is_table: true,
            help: Some((function.description, function.example)),
        })?;
    }
    Ok(())
}

fn parameters(function: &FunctionInfo) -> Vec<&'static str> {
    let mut names = function.parameters.to_vec();
    names.extend(function.options().map(|option| option.name));
    names.insert(function.parameters.len() + 1, SURPLUS);
    names
}

/// `transom_sql(function, parameters...)`: the query that a call stands for.
struct WriteSql;

impl ScalarFunction for WriteSql {
    type Bound = ColumnType;

    fn return_type(&self, arguments: Arguments, context: Context) -> Result<LogicalType> {
        Ok(self.bind(arguments, context)?.into_logical())
    }

    fn bind(&self, _: Arguments, context: Context) -> Result<ColumnType> {
        ColumnType::text(context)
    }

    fn run(&self, text: &ColumnType, vectors: &[Vector], result: Vector) -> Result<()> {
        let query = |row| {
            let values = vectors.iter().map(|vector| call::argument(&vector.value(row)?));
            let arguments = arguments(values.collect::<Result<_>>()?)?;
            Ok(rewrite::query(&call::check(&arguments)?, &arguments.to_string()))
        };
        let queries = (0..result.rows()?).map(query).collect::<Result<Vec<_>>>()?;
        text.write(&[Arc::new(StringArray::from(queries))], result)
    }
}

fn arguments(values: Vec<sql::Value>) -> Result<sql::Arguments> {
    let mut values = values.into_iter();
    let function = match values.next() {
        Some(sql::Value::Text(name)) => sql::function(&name),
        _ => None,
    };
    let function = function
        .ok_or_else(|| Error::Invalid("transom_sql needs a window function's name".into()))?;
    let mut named: Vec<_> =
        parameters(function).into_iter().map(str::to_owned).zip(values).collect();
    let has_surplus =
        named.iter().any(|(name, value)| name == SURPLUS && *value != sql::Value::Null);
    let by_position = function.parameters.len() + if has_surplus { 2 } else { 0 };
    let positional = named.drain(..by_position.min(named.len())).map(|(_, value)| value).collect();
    named.retain(|(_, value)| *value != sql::Value::Null);
    Ok(sql::Arguments { function: function.name.to_owned(), positional, named })
}
