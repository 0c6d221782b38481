//! What the catalog remembers of a stream.
//!
//! Pragmas and `streams()` write SQL from the definitions, but the C API lets them read no table.
//! They can look up a type, so each definition is a label of the enum `__transom.streams`.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use transom::sql::{Arguments, Call, Input, Route};
use transom::{Error, Result};

use crate::call;
use crate::ffi::{Context, LogicalType};
use crate::handle::random_id;

/// The schema of everything that users need not see.
pub const SCHEMA: &str = "__transom";
/// The enum in [`SCHEMA`] that lists the definitions.
pub const REGISTRY: &str = "streams";

/// The version of all that a stream stores: this definition, the tables, and the triggers and views
/// with the functions that they call.
const FORMAT: u32 = 2;

#[derive(Serialize, Deserialize)]
pub struct Definition {
    format: u32,
    /// Tells apart streams of one name, in different databases or at different times.
    pub id: u64,
    pub name: String,
    /// The schema of the output.
    pub schema: String,
    /// The `TimeZone` at creation.
    pub zone: String,
    /// The call's canonical text.
    pub call: String,
}

impl Definition {
    pub fn new(name: String, call: &str, context: Context) -> Result<Self> {
        let definition = Self {
            format: FORMAT,
            id: random_id() as u64,
            name,
            schema: context.setting("schema")?,
            zone: call::session_zone(context),
            call: Arguments::parse(call)?.to_string(),
        };
        refuse_unfit(&*definition.call()?)?;
        Ok(definition)
    }

    /// The streams of the current database.
    pub fn all(context: Context) -> Result<Vec<Self>> {
        // The type exists only while there is a stream.
        let Ok(registry) = LogicalType::find(context, SCHEMA, REGISTRY) else {
            return Ok(Vec::new());
        };
        let label = |index| Self::parse(&registry.parameter(index)?.1.to_text()?);
        (0..registry.parameter_count()?).map(label).collect()
    }

    pub fn parse(text: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        let damaged = |error| Error::Snapshot(format!("a stream's definition is damaged: {error}"));
        match serde_json::from_str::<Versioned>(text).map_err(damaged)?.format {
            1..=FORMAT => serde_json::from_str(text).map_err(damaged),
            format => Err(Error::Snapshot(format!(
                "a stream is stored in format {format}, but this release of Transom reads formats up \
                 to {FORMAT}. Load a newer one"
            ))),
        }
    }

    pub fn to_text(&self) -> Result<String> {
        serde_json::to_string(self).map_err(|error| Error::External(error.into()))
    }

    pub fn call(&self) -> Result<Arc<Call>> {
        if self.format == 1 { call::parse_stored(&self.call) } else { call::parse(&self.call) }
    }

    /// The SQL function that hashes the input's rows.
    pub fn hash_function(&self) -> &'static str {
        if self.format == 1 { "hash" } else { "transom_hash" }
    }

    pub fn is_named(&self, name: &str) -> bool {
        self.name.eq_ignore_ascii_case(name)
    }
}

fn refuse_unfit(call: &Call) -> Result<()> {
    let problem = if !matches!(call.input, Input::Table(_)) {
        format!(
            "a stream reads one table, not {}. Insert the rows into a table, and select among them \
             with `filter`",
            call.input.sql()
        )
    } else if let Some(aggregate) = call.host_aggregates.first() {
        format!(
            "a stream cannot keep `{}`, which is not one of Transom's aggregates. Use one that is, \
             or leave out `metrics` and aggregate the stream's rows",
            aggregate.function
        )
    } else if call.idle_timeout.is_some() {
        "idle_timeout needs a timer, and a stream in DuckDB runs only when rows are inserted. Move \
         its clocks with PRAGMA advance_stream instead"
            .to_owned()
    } else if call.route == Route::Assign {
        "a stream needs a clock to close its windows. Add one, such as watermark => '0 seconds'"
            .to_owned()
    } else if call.route == Route::Late {
        "a stream puts its late rows in a table of their own, NAME_late. Leave out emit => 'late'"
            .to_owned()
    } else if call.after.iter().any(|column| column.name.eq_ignore_ascii_case("rowid")) {
        "a stream's column cannot be named rowid. Rename it with AS".to_owned()
    } else {
        return Ok(());
    };
    Err(Error::Invalid(problem))
}
