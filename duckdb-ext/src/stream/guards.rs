//! SQL conditions that are true, or fail before a stream could miss or misplace a row.

use transom::sql::{quote_name, quote_text};

use super::statements::{Statements, qualified};

/// A condition that is true or fails.
pub fn require(condition: &str, problem: &str) -> String {
    format!("CASE WHEN {condition} THEN true ELSE error({}) END", quote_text(problem))
}

impl Statements<'_> {
    /// Replacing the input drops its trigger, and EXPORT DATABASE drops them all. A view cannot know
    /// the name of its database, so it looks in all of them.
    pub(super) fn is_attached(&self, in_current_database: bool) -> String {
        let names = self.roles().map(|(role, _)| quote_text(&self.trigger(role)));
        format!(
            "(SELECT count(DISTINCT trigger_name) = {} FROM duckdb_triggers() \
             WHERE trigger_name IN ({}){})",
            names.len(),
            names.join(", "),
            if in_current_database { " AND database_name = current_database()" } else { "" }
        )
    }

    /// That the stream is attached and has missed nothing.
    pub(super) fn require_current(&self, in_current_database: bool) -> String {
        let name = quote_text(&self.definition.name);
        let problem = format!(
            "the stream {name} is detached: its input was replaced, or the database was imported \
             or copied. Run PRAGMA resume_stream({name})"
        );
        let attached = require(&self.is_attached(in_current_database), &problem);
        format!("CASE WHEN {attached} THEN {} END", self.require_all_seen(&self.input))
    }

    /// A transaction that began before the trigger existed does not fire it. Its rows show as an
    /// input that has more `rows` than the stream has seen.
    pub(super) fn require_all_seen(&self, rows: &str) -> String {
        let name = quote_text(&self.definition.name);
        require(
            &format!("(SELECT count(*) FROM {rows}) <= step.seen"),
            &format!(
                "the stream {name} has missed rows of a transaction that was open while it was \
                 created. Run PRAGMA resume_stream({name})"
            ),
        )
    }

    /// That the input has every column that it had at creation.
    pub(super) fn require_columns(&self) -> String {
        let Self { input, late, .. } = self;
        require(
            &format!(
                "NOT EXISTS (FROM (DESCRIBE {late}) ANTI JOIN (DESCRIBE {input}) \
                 USING (column_name, column_type))"
            ),
            &format!(
                "{input} lacks a column of the stream {}, or has it with another type",
                quote_text(&self.definition.name)
            ),
        )
    }

    /// That no temporary table would take the rows of the stream's table with this suffix.
    ///
    /// `temp.main.NAME.rowid` is that table's `BIGINT` if it is temporary, and otherwise a field of
    /// the struct `temp`. The binder settles which.
    pub(super) fn require_unshadowed(&self, suffix: &str) -> String {
        let name = format!("{}{suffix}", self.definition.name);
        let (table, name) = (qualified(&self.definition.schema, &name), quote_name(&name));
        require(
            &format!(
                "typeof((SELECT temp.main.{name}.rowid FROM {table}, \
                 (SELECT {{main: {{{name}: {{rowid: 0}}}}}} AS temp))) = 'INTEGER'"
            ),
            &format!("the temporary table {name} hides a stream's table. Drop or rename it"),
        )
    }
}
