//! The SQL that makes, drives and drops a stream.
//!
//! Nothing stored names the database, so that its file can be renamed or attached under any name.

use transom::sql::{Call, Input, quote_name, quote_text};
use transom::{Emit, Result};

use super::definition::{Definition, REGISTRY, SCHEMA};
use super::functions::COUNTERS;
use super::log::WORDS;
use crate::rewrite;

/// Counting an input costs each batch about as much as counting this many rows.
const ROWS_COUNTED_PER_BATCH: u64 = 1_000_000;

/// Writes one stream's statements. Its fields are SQL.
pub struct Statements<'a> {
    definition: &'a Definition,
    call: Call,
    /// The definition, as a string.
    text: String,
    input: String,
    /// The name by which the call's expressions know the input.
    alias: String,
    output: String,
    late: String,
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
            "(SELECT step.job, windows FROM {}, {state} WHERE {})",
            self.step(&self.no_rows(), "'open', NULL"),
            self.require_current(false)
        ));
        let mut statements = vec![
            format!("CREATE SCHEMA IF NOT EXISTS {SCHEMA}"),
            format!(
                "CREATE TYPE IF NOT EXISTS {SCHEMA}.{REGISTRY} AS ENUM (SELECT '' WHERE false)"
            ),
            registry(&format!("UNION ALL SELECT {text}")),
            format!("CREATE TABLE {late} AS FROM {} LIMIT 0", self.call.input.sql()),
            format!(
                "CREATE TABLE {state} AS SELECT 0::BIGINT AS job, 0::BIGINT AS version, \
                 0::BIGINT AS log_start, 1::BIGINT AS log_end, 0::BIGINT AS batches, \
                 0::BIGINT AS seen, 0::HUGEINT AS checksum, j.counters, j.windows FROM {}",
                self.job(&self.no_rows(), "'attach', NULL")
            ),
            format!("CREATE TABLE {log} AS SELECT 0::BIGINT AS seq, {words}"),
            format!("CREATE TABLE {output} AS {} LIMIT 0", self.windows(state)),
            format!("CREATE VIEW {} AS {open}", self.view("open")),
        ];
        statements.extend(self.latest());
        statements.extend(self.triggers());
        statements.push(self.update(input, "'attach', NULL", "true"));
        statements.join(";\n")
    }

    /// Attaches the stream again, and feeds it the rows after those that it has seen, or after the
    /// first `skip`.
    pub fn resume(&self, skip: Option<i64>) -> String {
        let Self { input, late, state, .. } = self;
        let name = quote_text(&self.definition.name);
        let numbered = format!("(SELECT *, row_number() OVER () AS __transom_row FROM {input})");
        let part = |comparison: &str, rows: &str| {
            format!(
                "(SELECT * EXCLUDE (__transom_row) FROM {numbered} WHERE __transom_row {comparison} {rows})"
            )
        };
        let seen = format!("(SELECT seen FROM {state})");
        let old = self.tally(&part("<=", &skip.map_or(seen.clone(), |rows| rows.to_string())));
        let has_columns = require(
            &format!(
                "NOT EXISTS (FROM (DESCRIBE {late}) ANTI JOIN (DESCRIBE {input}) USING (column_name, column_type))"
            ),
            &format!("{input} lacks a column of the stream {name}, or has it with another type"),
        );
        let is_known = require(
            &format!("{} OR t.n = 0 OR (t.n = seen AND t.hash = checksum)", skip.is_some()),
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
            "UPDATE {state} SET seen = t.n, checksum = t.hash FROM {old} AS t \
             WHERE CASE WHEN {has_columns} THEN {is_known} END"
        ));
        statements.extend(self.triggers());
        statements.push(self.update(&part(">", &seen), "'attach', NULL", "true"));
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
            "SELECT {}, {}, {}, TRY(counters.watermark::VARCHAR), {} FROM {}",
            quote_text(name),
            quote_text(call),
            self.is_attached(true),
            COUNTERS.map(|counter| format!("counters.{counter}")).join(", "),
            self.state
        )
    }

    /// Each trigger's role and table.
    fn roles(&self) -> [(&str, &str); 5] {
        let state = self.state.as_str();
        [
            ("input", &self.input),
            ("output", state),
            ("late", state),
            ("log", state),
            ("trim", state),
        ]
    }

    fn trigger(&self, role: &str) -> String {
        format!("transom_{:016x}_{role}", self.definition.id)
    }

    fn triggers(&self) -> Vec<String> {
        let Self { output, late, log, .. } = self;
        let bodies = [
            self.update(
                "__transom_new",
                "'insert', NULL",
                &format!("CASE WHEN t.n > 0 THEN {} END", self.require_all_seen("t.n")),
            ),
            format!("INSERT INTO {output} {}", self.windows(&self.unless_shadowed(""))),
            format!(
                "INSERT INTO {late} SELECT unnest(transom_job_late(job, cast_to_type(NULL, {})), \
                 max_depth := 2) FROM {}",
                self.row_type(),
                self.unless_shadowed("_late")
            ),
            format!(
                "INSERT INTO {log} SELECT unnest(transom_job_log(job), max_depth := 2) FROM __transom_new"
            ),
            format!("DELETE FROM {log} USING __transom_new WHERE seq < log_start"),
        ];
        let create = |((role, table), body)| {
            format!(
                "CREATE TRIGGER {} AFTER {} ON {table} REFERENCING NEW TABLE AS __transom_new \
                 FOR EACH STATEMENT {body}",
                self.trigger(role),
                if role == "input" { "INSERT" } else { "UPDATE" }
            )
        };
        self.roles().into_iter().zip(bodies).map(create).collect()
    }

    /// Runs a job over `rows` and stores what came of it, which fires the state's triggers.
    fn update(&self, rows: &str, action: &str, condition: &str) -> String {
        format!(
            "UPDATE {} AS s SET job = step.job, version = step.version, log_start = step.log_start, \
             log_end = step.log_end, counters = coalesce(step.counters, s.counters), \
             batches = batches + 1, seen = seen + t.n, checksum = checksum + t.hash \
             FROM {}, {} AS t WHERE {condition}",
            self.state,
            self.step(rows, action),
            self.tally(rows)
        )
    }

    /// One row with the struct `step`. A cached job needs no log, but the join must give it a row.
    fn step(&self, rows: &str, action: &str) -> String {
        format!(
            "(SELECT transom_job_finish(id, version, log_start, log_end, counters, l) AS step \
             FROM (SELECT j.id, version, log_start, log_end, counters, \
             CASE WHEN transom_job_try(j.id, version, log_start, log_end) THEN log_end - 1 \
             ELSE log_start END AS needed FROM {}, {}) JOIN {} AS l ON seq >= needed)",
            self.state,
            self.job(rows, action),
            self.log
        )
    }

    /// One row with the struct `j`.
    fn job(&self, rows: &str, action: &str) -> String {
        let rows = format!("(SELECT unnest({}) FROM {rows}) AS {}", self.row(), self.alias);
        let extra = [rewrite::WHOLE_ROW, "row_number() OVER () AS __transom_position"];
        format!(
            "(SELECT transom_job({}, {action}, __transom_position, __transom_row, {}) AS j FROM {})",
            self.text,
            rewrite::arguments(&self.call),
            rewrite::rows(&self.call, &rows, &extra)
        )
    }

    /// The number `n` of `rows` and the sum of their `hash`, by which `resume` knows them again.
    fn tally(&self, rows: &str) -> String {
        format!(
            "(SELECT count(*) AS n, coalesce(sum(hash({})), 0) AS hash FROM {rows})",
            self.row()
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
            "(SELECT unnest(transom_job_windows(job, windows), max_depth := 2) FROM {source})"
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

    /// Replacing the input drops its trigger, and EXPORT DATABASE drops them all. A view cannot know
    /// the name of its database, so it looks in all of them.
    fn is_attached(&self, in_current_database: bool) -> String {
        let names = self.roles().map(|(role, _)| quote_text(&self.trigger(role)));
        format!(
            "(SELECT count(DISTINCT trigger_name) = {} FROM duckdb_triggers() WHERE trigger_name IN ({}){})",
            names.len(),
            names.join(", "),
            if in_current_database { " AND database_name = current_database()" } else { "" }
        )
    }

    /// That the stream is attached and has missed nothing.
    fn require_current(&self, in_current_database: bool) -> String {
        let name = quote_text(&self.definition.name);
        let problem = format!(
            "the stream {name} is detached: its input was replaced, or the database was imported \
             or copied. Run PRAGMA resume_stream({name})"
        );
        let attached = require(&self.is_attached(in_current_database), &problem);
        format!("CASE WHEN {attached} THEN {} END", self.require_all_seen("0"))
    }

    /// A transaction that began before the trigger existed does not fire it. Its rows show as a table
    /// that is larger than all that the stream has seen.
    fn require_all_seen(&self, new_rows: &str) -> String {
        let Self { input, state, .. } = self;
        let name = quote_text(&self.definition.name);
        require(
            &format!(
                "(SELECT count(*) FROM {input}, (SELECT 1 FROM {state} WHERE batches % (seen // \
                 {ROWS_COUNTED_PER_BATCH} + 1) = 0)) <= seen + {new_rows}"
            ),
            &format!(
                "the stream {name} has missed rows of a transaction that was open while it was \
                 created. Run PRAGMA resume_stream({name})"
            ),
        )
    }

    /// The state's new row, unless a temporary table would take the rows of the stream's table with
    /// this suffix. `temp.main.NAME.rowid` is that table's if it is temporary, and else a field of the
    /// struct `temp`, of another type.
    fn unless_shadowed(&self, suffix: &str) -> String {
        let name = format!("{}{suffix}", self.definition.name);
        let (table, column) = (qualified(&self.definition.schema, &name), quote_name(&name));
        let is_ours = format!(
            "typeof((SELECT temp.main.{column}.rowid FROM {table}, \
             (SELECT {{main: {{{column}: {{rowid: 0}}}}}} AS temp))) = 'INTEGER'"
        );
        let problem =
            format!("the temporary table {column} hides a stream's table. Drop or rename it");
        format!("(FROM __transom_new WHERE {})", require(&is_ours, &problem))
    }
}

/// A condition that is true or fails.
fn require(condition: &str, problem: &str) -> String {
    format!("CASE WHEN {condition} THEN true ELSE error({}) END", quote_text(problem))
}

/// Changes the list of definitions as the executing transaction sees it, so that none is lost to a race.
fn registry(change: &str) -> String {
    format!(
        "CREATE OR REPLACE TYPE {SCHEMA}.{REGISTRY} AS ENUM (SELECT label FROM \
         unnest(enum_range(NULL::{SCHEMA}.{REGISTRY})) AS labels(label) {change})"
    )
}

fn qualified(schema: &str, name: &str) -> String {
    format!("{}.{}", quote_name(schema), quote_name(name))
}
