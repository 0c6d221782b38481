//! The SQL that makes, drives and drops a stream.
//!
//! Nothing stored names the database, so that its file can be renamed or attached under any name.

use std::sync::Arc;

use transom::sql::{Call, Input, quote_name, quote_text};
use transom::{Emit, Result};

use super::definition::{Definition, REGISTRY, SCHEMA};
use super::guards::require;
use super::head::{CHECKSUM_MODULUS, COUNTERS};
use super::log::WORDS;
use crate::{columns, rewrite};

/// The inserted rows. No table reaches the limit, but a reader that might stop early gets its rows as
/// they come, on another thread. Without it DuckDB first makes a copy of them all.
const NEW_ROWS: &str = "(FROM __transom_new LIMIT 4000000000000000000)";

/// Writes one stream's statements. Its fields are SQL.
pub struct Statements<'a> {
    pub(super) definition: &'a Definition,
    call: Arc<Call>,
    /// The definition, as a string.
    text: String,
    pub(super) input: String,
    /// The name by which the call's expressions know the input.
    alias: String,
    output: String,
    pub(super) late: String,
    state: String,
    log: String,
}

impl<'a> Statements<'a> {
    pub fn new(definition: &'a Definition) -> Result<Self> {
        let (call, name) = (definition.call()?, &definition.name);
        let (input, alias) = match &call.input {
            Input::Table(parts) => {
                let mut names = parts.iter().rev().map(|part| part.value.as_str());
                let table = names.next().unwrap_or_default();
                (qualified(names.next().unwrap_or(&definition.schema), table), quote_name(table))
            }
            other => (other.sql(), quote_name(name)),
        };
        Ok(Self {
            text: quote_text(&definition.to_text()?),
            output: qualified(&definition.schema, name),
            late: qualified(&definition.schema, &format!("{name}_late")),
            state: qualified(SCHEMA, &format!("{name}_state")),
            log: qualified(SCHEMA, &format!("{name}_log")),
            definition,
            call,
            input,
            alias,
        })
    }

    pub fn create(&self) -> String {
        let Self { text, input, output, late, state, log, .. } = self;
        let words = WORDS.map(|word| format!("0::UHUGEINT AS {word}")).join(", ");
        let open = self.windows(&format!(
            "(SELECT step AS head, windows FROM {}, {state} WHERE {})",
            self.step(&self.no_rows(), "'open', NULL"),
            self.require_current(false)
        ));
        let mut statements = vec![
            format!("CREATE SCHEMA IF NOT EXISTS {SCHEMA}"),
            format!(
                "CREATE TYPE IF NOT EXISTS {SCHEMA}.{REGISTRY} AS ENUM (SELECT '' WHERE false)"
            ),
            registry(&format!("UNION ALL SELECT {text}")),
            format!(
                "CREATE TABLE {late} AS FROM {} WHERE {} LIMIT 0",
                self.call.input.sql(),
                columns::check(&self.call)
            ),
            format!(
                "CREATE TABLE {state} AS SELECT j.head, j.windows FROM {}",
                self.job(&self.no_rows(), "'attach', NULL")
            ),
            format!("CREATE TABLE {log} AS SELECT 0::BIGINT AS seq, {words}"),
            format!("CREATE TABLE {output} AS {} LIMIT 0", self.windows(state)),
            format!("CREATE VIEW {} AS {open}", self.view("open")),
        ];
        statements.extend(self.latest());
        // By the name as it was given, so that DuckDB refuses a table of another database.
        statements.extend(self.triggers(&self.call.input.sql()));
        statements.push(self.update(input, "'attach', NULL", "true"));
        statements.join(";\n")
    }

    /// Attaches the stream again, and feeds it the rows after those that it has seen, or after the
    /// first `skip`.
    pub fn resume(&self, skip: Option<i64>) -> String {
        let Self { input, state, .. } = self;
        let numbered = format!("(SELECT *, row_number() OVER () AS __transom_row FROM {input})");
        let rows = |condition: &str| {
            format!(
                "(SELECT * EXCLUDE (__transom_row) FROM {numbered} WHERE __transom_row {condition} \
                 ORDER BY __transom_row)"
            )
        };
        let seen = format!("(SELECT head.seen FROM {state})");
        let passed = rows(&format!("<= {}", skip.map_or(seen.clone(), |rows| rows.to_string())));
        let name = quote_text(&self.definition.name);
        let is_known = require(
            &format!("{} OR n = 0 OR (n = head.seen AND hashes = head.checksum)", skip.is_some()),
            &format!(
                "cannot tell which rows of {input} the stream {name} has seen, because rows were \
                 deleted, changed or reordered. Say how many of its first rows to pass over: \
                 PRAGMA resume_stream({name}, skip = 0)"
            ),
        );
        let drop =
            |(role, table)| format!("DROP TRIGGER IF EXISTS {} ON {table}", self.trigger(role));
        let mut statements = self.roles().map(drop).to_vec();
        statements.push(format!(
            "UPDATE {state} SET head = struct_update(head, seen := n, checksum := hashes) \
             FROM (SELECT count(*) AS n, (coalesce(sum({}({})), 0) % {CHECKSUM_MODULUS})::BIGINT \
             AS hashes FROM {passed}) WHERE CASE WHEN {} THEN {is_known} END",
            self.definition.hash_function(),
            self.row(),
            self.require_columns()
        ));
        statements.extend(self.triggers(input));
        statements.push(self.update(&rows(&format!("> {seen}")), "'attach', NULL", "true"));
        statements.join(";\n")
    }

    /// Moves the clocks to `time`, or without one past every open window.
    pub fn advance(&self, time: Option<&str>) -> String {
        let action = time.map_or("'flush', NULL".to_owned(), |time| format!("'advance', {time}"));
        self.update(&self.no_rows(), &action, &self.require_current(true))
    }

    pub fn drop(&self, is_last: bool) -> String {
        let mut statements = vec![
            format!("DROP VIEW IF EXISTS {}", self.view("open")),
            // All the triggers depend on it.
            format!("DROP TABLE IF EXISTS {} CASCADE", self.state),
            format!("DROP TABLE IF EXISTS {}", self.log),
        ];
        statements.push(match is_last {
            true => format!("DROP TYPE {SCHEMA}.{REGISTRY}; DROP SCHEMA {SCHEMA}"),
            false => registry(&format!("WHERE label <> {}", self.text)),
        });
        statements.join(";\n")
    }

    /// The stream's row of `streams()`.
    pub fn status(&self) -> String {
        let Definition { name, call, .. } = self.definition;
        format!(
            "SELECT {}, {}, {}, TRY(head.watermark::VARCHAR), {} FROM {}",
            quote_text(name),
            quote_text(call),
            self.is_attached(true),
            COUNTERS.map(|counter| format!("head.{counter}")).join(", "),
            self.state
        )
    }

    /// Each trigger's role and table.
    pub(super) fn roles(&self) -> [(&str, &str); 5] {
        let state = self.state.as_str();
        [
            ("input", &self.input),
            ("output", state),
            ("late", state),
            ("log", state),
            ("trim", state),
        ]
    }

    pub(super) fn trigger(&self, role: &str) -> String {
        format!("transom_{:016x}_{role}", self.definition.id)
    }

    fn triggers(&self, on_input: &str) -> Vec<String> {
        let Self { input, output, late, state, log, .. } = self;
        let all_seen =
            self.require_all_seen(&format!("{input}, (FROM {state} WHERE head.count_in = 0)"));
        let new = |suffix| format!("__transom_new WHERE {}", self.require_unshadowed(suffix));
        let bodies = [
            self.update(
                NEW_ROWS,
                "'insert', NULL",
                &format!("CASE WHEN step IS NOT NULL THEN {all_seen} END"),
            ),
            format!("INSERT INTO {output} {}", self.windows(&new(""))),
            format!(
                "INSERT INTO {late} SELECT unnest(transom_job_late(head.job, \
                 cast_to_type(NULL, {})), max_depth := 2) FROM {}",
                self.row_type(),
                new("_late")
            ),
            format!(
                "INSERT INTO {log} SELECT unnest(transom_job_log(head.job), max_depth := 2) \
                 FROM __transom_new"
            ),
            format!("DELETE FROM {log} USING __transom_new WHERE seq < head.log_start"),
        ];
        let create = |((role, table), body)| {
            let (event, table) =
                if role == "input" { ("INSERT", on_input) } else { ("UPDATE", table) };
            format!(
                "CREATE TRIGGER {} AFTER {event} ON {table} REFERENCING NEW TABLE AS __transom_new \
                 FOR EACH STATEMENT {body}",
                self.trigger(role)
            )
        };
        self.roles().into_iter().zip(bodies).map(create).collect()
    }

    /// Runs a job over `rows` and stores what came of it, which fires the state's triggers.
    fn update(&self, rows: &str, action: &str, condition: &str) -> String {
        let step = self.step(rows, action);
        format!("UPDATE {} SET head = step FROM {step} WHERE {condition}", self.state)
    }

    /// One row with the new head, `step`.
    fn step(&self, rows: &str, action: &str) -> String {
        format!(
            "(SELECT transom_job_finish(id, head, l) AS step FROM (SELECT j.id, head, \
             transom_job_try(j.id, head) AS needed FROM {}, {}) JOIN {} AS l ON seq >= needed)",
            self.state,
            self.job(rows, action),
            self.log
        )
    }

    /// One row with the struct `j`. The job gets the rows that the filter leaves out too, to count
    /// them: reading the new rows twice would make DuckDB copy them.
    fn job(&self, rows: &str, action: &str) -> String {
        let passes = self.call.filter.as_deref();
        let columns = rewrite::before(&self.call, |sql| match passes {
            Some(passes) => format!("CASE WHEN {passes} THEN {sql} END"),
            None => sql.to_owned(),
        });
        format!(
            "(SELECT transom_job({}, {action}, __transom_position, __transom_row, \
             {}(__transom_row), __transom_passes, {}) AS j FROM (SELECT {columns}, \
             {} AS __transom_passes, {} AS __transom_row, \
             row_number() OVER () AS __transom_position FROM {rows} AS {}))",
            self.text,
            self.definition.hash_function(),
            rewrite::arguments(&self.call),
            passes.map_or("NULL".to_owned(), |passes| format!("({passes})::BOOLEAN")),
            self.row(),
            self.alias
        )
    }

    /// An input row as a struct, without the columns that were added after the stream was made.
    fn row(&self) -> String {
        format!("cast_to_type(struct_pack(*COLUMNS(*)), {})", self.row_type())
    }

    /// Never evaluated: only its type is used.
    fn row_type(&self) -> String {
        format!("(SELECT __transom_late FROM {} AS __transom_late)", self.late)
    }

    fn no_rows(&self) -> String {
        format!("(FROM {} LIMIT 0)", self.late)
    }

    /// The windows of the `job` in `source`, as the stream's columns.
    fn windows(&self, source: &str) -> String {
        let windows = format!(
            "(SELECT unnest(transom_job_windows(head.job, windows), max_depth := 2) FROM {source})"
        );
        rewrite::finish(&self.call, &windows)
    }

    fn view(&self, suffix: &str) -> String {
        qualified(&self.definition.schema, &format!("{}_{suffix}", self.definition.name))
    }

    fn latest(&self) -> Option<String> {
        let query = &self.call.query;
        let mut identity = vec!["window_start".to_owned(), "window_end".to_owned()];
        let keys = self
            .call
            .after
            .iter()
            .filter(|column| query.by.iter().any(|key| column.sql == quote_name(key)));
        identity.extend(keys.map(|column| quote_name(&column.name)));
        (query.event_time.emit == Emit::Updates).then(|| {
            format!(
                "CREATE VIEW {} AS FROM {} QUALIFY row_number() OVER (PARTITION BY {} ORDER BY rowid DESC) = 1 \
                 AND firing <> 'retract'",
                self.view("latest"),
                self.output,
                identity.join(", ")
            )
        })
    }
}

/// Changes the list of definitions as the executing transaction sees it, so that none is lost to a race.
fn registry(change: &str) -> String {
    format!(
        "CREATE OR REPLACE TYPE {SCHEMA}.{REGISTRY} AS ENUM (SELECT label FROM \
         unnest(enum_range(NULL::{SCHEMA}.{REGISTRY})) AS labels(label) {change})"
    )
}

pub fn qualified(schema: &str, name: &str) -> String {
    format!("{}.{}", quote_name(schema), quote_name(name))
}
