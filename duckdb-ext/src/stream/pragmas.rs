//! What users call: the pragmas and `streams()`.

use transom::sql::{self, quote_text};
use transom::{Error, Result};

use super::definition::Definition;
use super::functions::COUNTERS;
use super::job::Cache;
use super::statements::Statements;
use crate::call;
use crate::constant::Constant;
use crate::ffi::{Arguments, Context, Extension, Macro, Value};

pub fn register(extension: &Extension, cache: &Cache) -> Result<()> {
    let (on_create, on_drop) = (cache.clone(), cache.clone());
    extension.add_pragma("create_stream", &["name", "call"], move |arguments, context| {
        create(arguments, context, &on_create)
    })?;
    extension.add_pragma("drop_stream", &["name"], move |arguments, context| {
        let definition = existing(arguments, context)?;
        on_drop.forget(&definition.name);
        Ok(Statements::new(&definition)?.drop(Definition::all(context)?.len() == 1))
    })?;
    extension.add_pragma("advance_stream", &["name", "time"], advance)?;
    extension.add_pragma("flush_stream", &["name"], |arguments, context| {
        Ok(Statements::new(&existing(arguments, context)?)?.advance(None))
    })?;
    extension.add_pragma("resume_stream", &["name", "skip"], resume)?;
    extension.add_scalar("transom_streams_sql", Constant(list))?;
    extension.add_macro(&Macro {
        name: "streams",
        body: "FROM query(transom_streams_sql())",
        is_table: true,
        help: Some(("The streams of the current database, with their counters.", "FROM streams()")),
        ..Macro::default()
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
