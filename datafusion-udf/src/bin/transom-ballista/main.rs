//! The `transom-ballista` command.

mod client;
mod servers;

use std::error::Error;
use std::process::ExitCode;

use clap::Parser;

type Outcome = Result<(), Box<dyn Error>>;

/// Where a scheduler listens unless told otherwise.
const SCHEDULER: &str = "127.0.0.1:50050";

/// Planning and decoding recurse over plans, on worker threads. This is a main thread's usual stack.
const STACK_BYTES: usize = 8 << 20;

/// An Apache Ballista cluster with Transom's stream windows.
///
/// RUST_LOG=info shows what a scheduler or an executor is doing.
#[derive(Parser)]
#[command(name = "transom-ballista", version)]
enum Command {
    /// Plan queries and deal their tasks out to executors
    Scheduler(servers::Scheduler),
    /// Run tasks for a scheduler
    Executor(servers::Executor),
    /// Run SQL on a cluster
    Sql(client::Client),
}

fn main() -> ExitCode {
    let command = Command::parse();
    // A client's log would only repeat its error.
    let level = if matches!(command, Command::Sql(_)) { "off" } else { "warn" };
    env_logger::init_from_env(env_logger::Env::new().default_filter_or(level));
    match run(command) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("Error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run(command: Command) -> Outcome {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .enable_all()
        .thread_stack_size(STACK_BYTES)
        .build()?;
    match command {
        Command::Scheduler(scheduler) => runtime.block_on(scheduler.run()),
        Command::Executor(executor) => runtime.block_on(executor.run()),
        Command::Sql(client) => runtime.block_on(client.run()),
    }
}
