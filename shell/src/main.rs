//! The `transom` command.

mod signals;

use std::fs::File;
use std::io::{BufReader, IsTerminal, stdin};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;

use clap::Parser;
use datafusion::common::exec_datafusion_err;
use datafusion::error::Result;
use datafusion_cli::object_storage::is_stdin_location;
use datafusion_cli::print_format::PrintFormat;
use datafusion_cli::print_options::{MaxRows, PrintOptions};
use signals::Signals;
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use transom_shell::{STACK_BYTES, Session, Settings, parse_size, run_prompt, run_script};

/// The exit code that Rust gives a panic.
const PANICKED: i32 = 101;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// DataFusion SQL with Transom's stream windows.
///
/// Without -c or -f it reads SQL from a prompt, or from standard input if that is not a terminal.
/// Jobs that a script leaves running go on until their input ends or a signal stops them.
#[derive(Parser)]
#[command(name = "transom", version)]
struct Args {
    /// Run this SQL, after any files, and exit
    #[arg(short, long, num_args = 1.., value_name = "SQL")]
    command: Vec<String>,
    /// Run the SQL in these files and exit
    #[arg(short, long, num_args = 1..)]
    file: Vec<PathBuf>,
    /// How to print results
    #[arg(long, value_enum, default_value_t = PrintFormat::Automatic)]
    format: PrintFormat,
    /// The most rows to print in a table: a number, or inf
    #[arg(long, default_value = "40")]
    maxrows: MaxRows,
    /// Print only the results, without row counts and times
    #[arg(short, long)]
    quiet: bool,
    /// Highlight SQL at the prompt
    #[arg(long)]
    color: bool,
    /// The rows in a batch
    #[arg(short, long, value_name = "ROWS")]
    batch_size: Option<NonZeroUsize>,
    /// The memory that queries may hold before they spill or fail, such as 512M or 10G
    #[arg(short, long, value_name = "SIZE", value_parser = size)]
    memory_limit: Option<usize>,
    /// The disk space that queries may spill to, such as 100G
    #[arg(short, long, value_name = "SIZE", value_parser = size)]
    disk_limit: Option<usize>,
}

fn size(text: &str) -> Result<usize, &'static str> {
    parse_size(text).ok_or("expected a number of bytes, or a number with K, M or G, such as 512M")
}

impl Args {
    fn reads_stdin(&self) -> bool {
        self.command.is_empty() && self.file.is_empty()
    }

    fn has_prompt(&self) -> bool {
        self.reads_stdin() && stdin().is_terminal()
    }
}

#[tokio::main]
async fn main() {
    let code = run(Args::parse()).await.unwrap_or_else(|error| {
        eprintln!("Error: {error}");
        1
    });
    // Returning would wait for a read of standard input or a pipe, which may never end.
    std::process::exit(code)
}

/// Runs the SQL until it ends or a signal comes, and then stops the jobs. Returns the exit code.
async fn run(args: Args) -> Result<i32> {
    let session = Arc::new(Session::new(&Settings {
        batch_size: args.batch_size,
        memory_limit: args.memory_limit,
        disk_limit: args.disk_limit,
        stdin_carries_sql: args.reads_stdin()
            || args.file.iter().filter_map(|path| path.to_str()).any(is_stdin_location),
    })?);
    let mut signals = Signals::new(!args.has_prompt())?;

    // Reading SQL and printing can block, so they have a thread of their own.
    let ((sender, outcome), runtime, shared) =
        (oneshot::channel(), Handle::current(), Arc::clone(&session));
    let work = move || drop(sender.send(runtime.block_on(run_sql(&shared, args))));
    std::thread::Builder::new().stack_size(STACK_BYTES).spawn(work)?;
    let outcome = tokio::select! {
        outcome = outcome => outcome.map_or(Ok(PANICKED), |outcome| outcome.map(|()| 0)),
        // A signal is the usual way to end a pipeline.
        code = signals.next() => Ok(if session.has_streams() { 0 } else { code }),
    };
    tokio::select! {
        closed = session.close() => outcome.and_then(|code| closed.map(|()| code)),
        code = signals.next() => Ok(code),
    }
}

async fn run_sql(session: &Session, args: Args) -> Result<()> {
    let mut print = PrintOptions {
        format: args.format,
        quiet: args.quiet,
        maxrows: args.maxrows,
        color: args.color,
        instrumented_registry: Arc::default(),
    };
    if args.has_prompt() {
        if !args.quiet {
            println!(
                "Transom {} on DataFusion {}",
                env!("CARGO_PKG_VERSION"),
                datafusion::DATAFUSION_VERSION
            );
        }
        return run_prompt(session, &mut print).await;
    }
    if args.reads_stdin() {
        run_script(session, stdin().lock(), &print).await?;
    }
    for path in &args.file {
        let file = File::open(path)
            .map_err(|error| exec_datafusion_err!("cannot open {}: {error}", path.display()))?;
        run_script(session, BufReader::new(file), &print).await?;
    }
    for sql in &args.command {
        run_script(session, sql.as_bytes(), &print).await?;
    }
    session.wait_for_jobs().await
}
