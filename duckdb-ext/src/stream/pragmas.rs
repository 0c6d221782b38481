//! What users call: the pragmas and `streams()`.

use arrow_schema::DataType;
use transom::sql::{self, quote_text};
use transom::{Error, Result};

use super::definition::Definition;
use super::head::COUNTERS;
use super::job::Cache;
use super::statements::Statements;
use crate::call;
use crate::constant::Constant;
use crate::ffi::{Arguments, Context, Extension, Help, Macro, Value};

const CREATE: Help = Help {
    description: "Keeps the windows of a table up to date in a new table, as rows are inserted.",
    example: "PRAGMA create_stream('bars', $$ tumble('trades', 'ts', '1 minute', by => 'sym', \
              metrics => 'max(price) AS high', watermark => '5 seconds') $$)",
};
const ADVANCE: Help = Help {
    description: "Moves a stream's clocks to a time, without a row.",
    example: "PRAGMA advance_stream('bars', '2025-01-06 16:00')",
};
const FLUSH: Help = Help {
    description: "Moves a stream's clocks past every open window.",
    example: "PRAGMA flush_stream('bars')",
};
const RESUME: Help = Help {
    description: "Attaches a stream again, and feeds it the rows that it has not seen.",
    example: "PRAGMA resume_stream('bars')",
};
const DROP: Help = Help {
    description: "Stops a stream. Its emitted and late rows stay.",
    example: "PRAGMA drop_stream('bars')",
};
const LIST: Help = Help {
    description: "The streams of the current database, with their counters.",
    example: "FROM streams()",
};

pub fn register(extension: &Extension, cache: &Cache) -> Result<()> {
    let (on_create, on_drop) = (cache.clone(), cache.clone());
    extension.add_pragma(
        "create_stream",
        &["name", "call"],
        CREATE,
        move |arguments, context| create(arguments, context, &on_create),
    )?;
    extension.add_pragma("advance_stream", &["name", "time"], ADVANCE, advance)?;
    extension.add_pragma("flush_stream", &["name"], FLUSH, |arguments, context| {
        Ok(Statements::new(&existing(arguments, context)?)?.advance(None))
    })?;
    extension.add_pragma("resume_stream", &["name", "skip"], RESUME, resume)?;
    extension.add_pragma("drop_stream", &["name"], DROP, move |arguments, context| {
        let definition = existing(arguments, context)?;
        on_drop.forget(&definition.name);
        Ok(Statements::new(&definition)?.drop(Definition::all(context)?.len() == 1))
    })?;
    extension.add_scalar("transom_streams_sql", Constant(DataType::Utf8, list))?;
    let body = "FROM query(transom_streams_sql())";
    extension.add_macro(&Macro {
        name: "streams",
        parameters: &[],
        body,
        is_table: true,
        help: LIST,
    })
}

fn text(arguments: Arguments, index: usize, what: &str) -> Result<String> {
    match call::argument(&arguments.value(index)?)? {
        sql::Value::Text(text) if !text.is_empty() && !text.contains('\0') => Ok(text),
        _ => Err(Error::Invalid(format!(
            "{what} must be a string, as in PRAGMA create_stream('bars', $$ tumble('trades', ...) $$)"
        ))),
    }
}

fn existing(arguments: Arguments, context: Context) -> Result<Definition> {
    let name = text(arguments, 0, "a stream's name")?;
    Definition::all(context)?.into_iter().find(|stream| stream.is_named(&name)).ok_or_else(|| {
        Error::Invalid(format!(
            "the current database has no stream {}. FROM streams() lists those that it has",
            quote_text(&name)
        ))
    })
}

fn create(arguments: Arguments, context: Context, cache: &Cache) -> Result<String> {
    let name = text(arguments, 0, "a stream's name")?;
    if Definition::all(context)?.iter().any(|stream| stream.is_named(&name)) {
        let name = quote_text(&name);
        return Err(Error::Invalid(format!(
            "the stream {name} exists already. Choose another name, or run PRAGMA drop_stream({name})"
        )));
    }
    // What a creation that was rolled back has left.
    cache.forget(&name);
    let definition = Definition::new(name, &text(arguments, 1, "a stream's call")?, context)?;
    Ok(Statements::new(&definition)?.create())
}

fn advance(arguments: Arguments, context: Context) -> Result<String> {
    let definition = existing(arguments, context)?;
    let time = call::argument(&arguments.value(1)?)?;
    time.moment("time")?;
    Ok(Statements::new(&definition)?.advance(Some(&quote_text(&arguments.value(1)?.to_text()?))))
}

fn resume(arguments: Arguments, context: Context) -> Result<String> {
    let definition = existing(arguments, context)?;
    let skip = match call::argument(&arguments.value(1)?)? {
        sql::Value::Null => None,
        sql::Value::Integer(rows @ 0..) => Some(rows),
        _ => {
            let given = arguments.value(1)?.to_text()?;
            return Err(Error::Invalid(format!("skip must be a number of rows, not {given}")));
        }
    };
    Ok(Statements::new(&definition)?.resume(skip))
}

/// `transom_streams_sql()`: the query that `streams()` stands for.
fn list(_: Arguments, context: Context) -> Result<Value> {
    let counters = COUNTERS.map(|counter| format!("0::BIGINT AS {counter}")).join(", ");
    let mut parts = vec![format!(
        "SELECT '' AS name, '' AS definition, true AS attached, '' AS watermark, {counters} WHERE false"
    )];
    for definition in Definition::all(context)? {
        parts.push(Statements::new(&definition)?.status());
    }
    Value::text(context, &parts.join(" UNION ALL "))
}
