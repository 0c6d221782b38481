//! The interactive prompt. datafusion-cli's own would refuse the statements about jobs, and write
//! passwords to its history.

use std::borrow::Cow;

use datafusion::common::exec_err;
use datafusion::error::{DataFusionError, Result};
use datafusion_cli::command::{Command, OutputFormat};
use datafusion_cli::helper::CliHelper;
use datafusion_cli::print_options::PrintOptions;
use rustyline::completion::{Completer, Pair};
use rustyline::error::ReadlineError;
use rustyline::highlight::{CmdKind, Highlighter};
use rustyline::hint::Hinter;
use rustyline::history::FileHistory;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{Context, Editor, Helper};

use crate::script::{ends_statement, run_statements};
use crate::{Session, secrets};

const HISTORY: &str = ".history";

/// Reads statements from the terminal until `\q` or the end of input. Ctrl-C ends one that is running.
pub async fn run_prompt(session: &Session, print: &mut PrintOptions) -> Result<()> {
    let external = |error: ReadlineError| DataFusionError::External(error.into());
    let mut editor = Editor::<Typing, FileHistory>::new().map_err(external)?;
    let dialect = session.context().state().config_options().sql_parser.dialect;
    editor.set_helper(Some(Typing(CliHelper::new(&dialect, print.color))));
    // There is none at first.
    editor.load_history(HISTORY).ok();
    loop {
        let line = match editor.readline("> ") {
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => break,
            line => line.map_err(external)?,
        };
        if !secrets::may_hold_secret(&line) {
            editor.add_history_entry(line.trim_end()).map_err(external)?;
        }
        let words = line.split_whitespace().collect::<Vec<_>>().join(" ");
        let outcome = match words.strip_prefix('\\').map(str::parse) {
            Some(Ok(Command::Quit)) => break,
            Some(Ok(command)) => run_command(command, session, print).await,
            Some(Err(())) => exec_err!("there is no command {words}; \\? lists them"),
            None => tokio::select! {
                outcome = run_statements(session, &line, print) => outcome,
                interrupt = tokio::signal::ctrl_c() => Ok(interrupt.inspect(|()| println!())?),
            },
        };
        if let Err(error) = outcome {
            eprintln!("{error}");
        }
    }
    editor.save_history(HISTORY).map_err(external)
}

async fn run_command(command: Command, session: &Session, print: &mut PrintOptions) -> Result<()> {
    match command {
        Command::OutputFormat(None) => println!("Output format is {:?}.", print.format),
        Command::OutputFormat(Some(setting)) => match setting.parse::<OutputFormat>() {
            Ok(format) => format.execute(print)?,
            Err(()) => return exec_err!("write \\pset format NAME"),
        },
        Command::Include(Some(path)) => {
            let file = std::fs::File::open(&path).map_err(crate::disk::at(path.as_ref()))?;
            crate::run_script(session, std::io::BufReader::new(file), print).await?;
        }
        other => other.execute(session, print).await?,
    }
    Ok(())
}

/// datafusion-cli's completion and colours. A statement is whole at its semicolon.
struct Typing(CliHelper);

impl Helper for Typing {}

impl Validator for Typing {
    fn validate(&self, typed: &mut ValidationContext<'_>) -> rustyline::Result<ValidationResult> {
        let text = typed.input().trim_start();
        let is_whole = text.is_empty() || text.starts_with('\\') || ends_statement(text);
        Ok(if is_whole { ValidationResult::Valid(None) } else { ValidationResult::Incomplete })
    }
}

impl Hinter for Typing {
    type Hint = String;
}

impl Highlighter for Typing {
    fn highlight<'l>(&self, line: &'l str, position: usize) -> Cow<'l, str> {
        self.0.highlight(line, position)
    }

    fn highlight_char(&self, line: &str, position: usize, kind: CmdKind) -> bool {
        self.0.highlight_char(line, position, kind)
    }
}

impl Completer for Typing {
    type Candidate = Pair;

    fn complete(
        &self,
        line: &str,
        position: usize,
        context: &Context<'_>,
    ) -> rustyline::Result<(usize, Vec<Pair>)> {
        self.0.complete(line, position, context)
    }
}
