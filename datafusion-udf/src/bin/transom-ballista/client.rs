//! Runs SQL on a cluster and prints the results.

use std::io::{Write, read_to_string, stdin, stdout};
use std::net::TcpStream;
use std::path::PathBuf;

use clap::{Args, ValueEnum};
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::csv;
use datafusion::arrow::util::pretty::pretty_format_batches;
use datafusion::prelude::{DataFrame, SessionConfig, SessionContext};
use datafusion::sql::parser::DFParser;
use futures::TryStreamExt;
use transom_datafusion::ballista::connect;

use crate::servers::host_and_port;
use crate::{Outcome, SCHEDULER};

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Table,
    Csv,
}

#[derive(Args)]
pub struct Client {
    /// The cluster's scheduler
    #[arg(long, default_value = SCHEDULER, value_name = "HOST:PORT", value_parser = host_and_port)]
    scheduler: (String, u16),
    /// Run this SQL [default: standard input]
    #[arg(short, long, value_name = "SQL", conflicts_with = "file")]
    command: Option<String>,
    /// Run the SQL in this file
    #[arg(short, long)]
    file: Option<PathBuf>,
    /// How to print results
    #[arg(long, value_enum, default_value_t = Format::Table)]
    format: Format,
}

impl Client {
    pub async fn run(self) -> Outcome {
        let script = match (self.command, self.file) {
            (Some(sql), _) => sql,
            (_, Some(path)) => std::fs::read_to_string(&path)
                .map_err(|error| format!("cannot read {}: {error}", path.display()))?,
            _ => read_to_string(stdin())?,
        };
        let (host, port) = self.scheduler;
        TcpStream::connect((host.as_str(), port)).map_err(|error| {
            format!(
                "no scheduler at {host}:{port}: {error}. Start one, or name it with --scheduler"
            )
        })?;
        let local = SessionContext::new_with_config(
            SessionConfig::from_env()?.with_information_schema(true),
        );
        let ctx = connect(&local, &format!("{host}:{port}"))?.enable_url_table();
        for statement in DFParser::parse_sql(script.trim_start_matches('\u{feff}'))? {
            let plan = ctx.state().statement_to_plan(statement).await?;
            print(ctx.execute_logical_plan(plan).await?, self.format).await?;
        }
        Ok(())
    }
}

async fn print(result: DataFrame, format: Format) -> Outcome {
    let header = RecordBatch::new_empty(result.schema().inner().clone());
    let mut batches = result.execute_stream().await?;
    match format {
        _ if header.num_columns() == 0 => drop(batches.try_collect::<Vec<_>>().await?),
        Format::Table => {
            let rows: Vec<_> = batches.try_collect().await?;
            writeln!(stdout(), "{}", pretty_format_batches(&[vec![header], rows].concat())?)?;
        }
        Format::Csv => {
            let mut writer = csv::Writer::new(stdout());
            writer.write(&header)?;
            while let Some(batch) = batches.try_next().await? {
                writer.write(&batch)?;
            }
        }
    }
    Ok(())
}
