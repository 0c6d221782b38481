//! Runs SQL from a file, a pipe or a line.

use std::io::BufRead;
use std::time::Instant;

use datafusion::error::Result;
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::tokenizer::{Location, Token, Tokenizer};
use datafusion_cli::exec::exec_from_commands;
use datafusion_cli::print_options::{MaxRows, PrintOptions};

use crate::pipelines::Outcome;
use crate::{Session, print};

/// Runs and prints each statement of `script` as soon as it is read, and stops at the first error.
///
/// datafusion-cli's own reader goes on after an error, and does not report that there was one.
pub async fn run_script(
    session: &Session,
    script: impl BufRead,
    print: &PrintOptions,
) -> Result<()> {
    let mut pending = String::new();
    for (number, line) in script.lines().enumerate() {
        let line = line?;
        let line = if number == 0 { line.trim_start_matches('\u{feff}') } else { &line };
        if number == 0 && line.starts_with("#!") {
            continue;
        }
        pending.push_str(line);
        pending.push('\n');
        if line.contains(';') && ends_statement(&pending) {
            run_statements(session, &std::mem::take(&mut pending), print).await?;
        }
    }
    run_statements(session, &pending, print).await
}

pub(crate) async fn run_statements(
    session: &Session,
    sql: &str,
    print: &PrintOptions,
) -> Result<()> {
    // Only a table says that it leaves rows out. datafusion-cli would cut the other formats short too.
    let maxrows = if print::is_table(print) { print.maxrows } else { MaxRows::Unlimited };
    let print = &PrintOptions { maxrows, ..print.clone() };
    for sql in statements(sql) {
        let start = Instant::now();
        match session.pipelines.run(sql).await? {
            Outcome::Done(result) => print::whole(result, start, print).await?,
            Outcome::Live(query) => print::live(query, start, print).await?,
            Outcome::Ordinary(_) => {
                exec_from_commands(session, vec![sql.to_owned()], print).await?
            }
        }
    }
    Ok(())
}

/// Whether `sql` ends with a semicolon that is in no string or comment.
pub(crate) fn ends_statement(sql: &str) -> bool {
    let tokens = Tokenizer::new(&GenericDialect, sql).tokenize().unwrap_or_default();
    tokens.iter().rfind(|token| !matches!(token, Token::Whitespace(_))) == Some(&Token::SemiColon)
}

/// The text of each statement in `sql`. What cannot be cut is left whole, for the parser to explain.
pub(crate) fn statements(sql: &str) -> Vec<&str> {
    let Ok(tokens) = Tokenizer::new(&GenericDialect, sql).tokenize_with_location() else {
        return vec![sql];
    };
    let mut characters =
        sql.char_indices().scan(Location::new(1, 1), |next, (offset, character)| {
            let here = *next;
            *next = if character == '\n' {
                Location::new(here.line + 1, 1)
            } else {
                Location::new(here.line, here.column + 1)
            };
            Some((here, offset))
        });
    let (mut statements, mut start) = (Vec::new(), 0);
    for statement in tokens.split_inclusive(|token| token.token == Token::SemiColon) {
        let semicolon = statement.last().filter(|last| last.token == Token::SemiColon);
        let offset = semicolon.and_then(|it| characters.find(|(here, _)| *here == it.span.start));
        let end = offset.map_or(sql.len(), |(_, offset)| offset + 1);
        if statement.iter().any(|it| !matches!(it.token, Token::Whitespace(_) | Token::SemiColon)) {
            statements.push(&sql[start..end]);
        }
        start = end;
    }
    statements
}
