//! The `transom` command.

use std::fs::File;
use std::io::{BufReader, IsTerminal, stdin};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use clap::Parser;
use datafusion::common::exec_datafusion_err;
use datafusion::error::{DataFusionError, Result};
use datafusion::prelude::SessionContext;
use datafusion_cli::exec::{exec_from_commands, exec_from_repl};
use datafusion_cli::object_storage::is_stdin_location;
use datafusion_cli::print_format::PrintFormat;
use datafusion_cli::print_options::{MaxRows, PrintOptions};
use transom_shell::{Session, Settings, run_script};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// DataFusion SQL with Transom's stream windows.
///
/// Without -c or -f it reads SQL from a prompt, or from standard input if that is not a terminal.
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
    #[arg(short, long, value_name = "SIZE", value_parser = parse_size)]
    memory_limit: Option<usize>,
    /// The disk space that queries may spill to, such as 100G
    #[arg(short, long, value_name = "SIZE", value_parser = parse_size)]
    disk_limit: Option<usize>,
}

/// Reads `10G`, `10gb`, `10 GiB` and plain numbers of bytes.
fn parse_size(text: &str) -> Result<usize, String> {
    let upper = text.replace(' ', "").to_uppercase();
    let size = upper.trim_end_matches('B').trim_end_matches('I');
    let bytes = size.parse().or_else(|_| SessionContext::parse_capacity_limit("size", size));
    bytes.map_err(|_| {
        "expected a number of bytes, or a number with K, M or G, such as 512M".to_owned()
    })
}

#[tokio::main]
async fn main() -> ExitCode {
    match run(Args::parse()).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("Error: {error}");
            ExitCode::FAILURE
        }
    }
}

async fn run(args: Args) -> Result<()> {
    let reads_stdin = args.command.is_empty() && args.file.is_empty();
    let session = Session::new(&Settings {
        batch_size: args.batch_size,
        memory_limit: args.memory_limit,
        disk_limit: args.disk_limit,
        stdin_carries_sql: reads_stdin
            || args.file.iter().filter_map(|path| path.to_str()).any(is_stdin_location),
    })?;
    let mut print = PrintOptions {
        format: args.format,
        quiet: args.quiet,
        maxrows: args.maxrows,
        color: args.color,
        instrumented_registry: Arc::default(),
    };

    if reads_stdin && stdin().is_terminal() {
        if !args.quiet {
            println!(
                "Transom {} on DataFusion {}",
                env!("CARGO_PKG_VERSION"),
                datafusion::DATAFUSION_VERSION
            );
        }
        return exec_from_repl(&session, &mut print)
            .await
            .map_err(|error| DataFusionError::External(error.into()));
    }
    if reads_stdin {
        return run_script(&session, stdin().lock(), &print).await;
    }
    for path in &args.file {
        let file = File::open(path)
            .map_err(|error| exec_datafusion_err!("cannot open {}: {error}", path.display()))?;
        run_script(&session, BufReader::new(file), &print).await?;
    }
    exec_from_commands(&session, args.command, &print).await
}
