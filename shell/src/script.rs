//! Runs SQL from a file or a pipe.

use std::io::BufRead;

use datafusion::error::Result;
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};
use datafusion_cli::exec::exec_from_commands;
use datafusion_cli::print_options::PrintOptions;

use crate::Session;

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
            exec_from_commands(session, vec![std::mem::take(&mut pending)], print).await?;
        }
    }
    exec_from_commands(session, vec![pending], print).await
}

/// Whether `sql` ends with a semicolon that is in no string or comment.
fn ends_statement(sql: &str) -> bool {
    let tokens = Tokenizer::new(&GenericDialect, sql).tokenize().unwrap_or_default();
    tokens.iter().rfind(|token| !matches!(token, Token::Whitespace(_))) == Some(&Token::SemiColon)
}
