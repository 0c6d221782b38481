//! The `transom` shell as a library: a DataFusion session with Transom's windows, streams over
//! Kafka, sockets and pipes, and jobs that survive a crash.
//!
//! ```
//! use transom_shell::{Session, Settings};
//!
//! # #[tokio::main]
//! # async fn main() -> datafusion::error::Result<()> {
//! # let folder = tempfile::tempdir()?;
//! # std::env::set_current_dir(&folder)?;
//! # std::fs::write("ticks.csv", "1,10\n7,20\n12,30\n")?;
//! let session = Session::new(&Settings::default())?;
//! let script = "
//!     CREATE UNBOUNDED EXTERNAL TABLE ticks (t BIGINT, v BIGINT) STORED AS CSV LOCATION 'ticks.csv';
//!     CREATE EXTERNAL TABLE sums (start BIGINT, total BIGINT) STORED AS PARQUET LOCATION 'sums/';
//!     CREATE JOB add_up OPTIONS ('checkpoint' 'state') AS
//!         INSERT INTO sums SELECT window_start, sum(v) FROM tumble(ticks, t, 10, watermark => 0) GROUP BY 1";
//! session.sql(script).await?;
//! session.wait_for_jobs().await?;
//! assert_eq!(session.sql("SELECT * FROM sums").await?.count().await?, 2);
//! # Ok(())
//! # }
//! ```
//!
//! A `stream` is a table whose `source` reads records, which a `format` decodes. A `job` moves a
//! query's rows to a `sink`.

mod disk;
mod format;
mod job;
mod kafka;
mod limits;
mod listing;
mod options;
mod pipelines;
mod print;
mod prompt;
mod script;
mod secrets;
mod session;
mod sink;
mod source;
mod statement;
mod stream;

pub use format::{DecodeError, Decoder};
pub use limits::STACK_BYTES;
pub use options::parse_size;
pub use prompt::run_prompt;
pub use script::run_script;
pub use session::{Session, Settings};
