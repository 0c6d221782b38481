//! A job's options.

use std::path::PathBuf;
use std::time::Duration;

use datafusion::common::{TableReference, plan_err};
use datafusion::error::Result;

use crate::options::{Options, parse_size};

pub(crate) struct Settings {
    /// As SQL.
    pub listed: String,
    pub starts: bool,
    pub checkpoint: Option<PathBuf>,
    pub commit_interval: Duration,
    pub commit_rows: Option<usize>,
    pub file_rows: usize,
    pub late: Option<TableReference>,
    pub rejects: Option<TableReference>,
    pub memory_limit: Option<usize>,
}

impl Settings {
    pub fn new(mut options: Options) -> Result<Self> {
        let table = |name: String| TableReference::parse_str(name.trim());
        let folder =
            |text: &str| (!text.is_empty() && !text.contains("://")).then(|| PathBuf::from(text));
        let settings = Self {
            listed: options.listed(),
            starts: options.flag("start")?.unwrap_or(true),
            checkpoint: options.parsed("checkpoint", "the path of a local folder", folder)?,
            commit_interval: options
                .duration("commit_interval")?
                .unwrap_or(Duration::from_secs(10)),
            commit_rows: options.count("commit_rows")?,
            file_rows: options.count("file_rows")?.unwrap_or(10_000_000),
            late: options.text("late").map(table),
            rejects: options.text("rejects").map(table),
            memory_limit: options.parsed("memory_limit", "a size, such as '512M'", parse_size)?,
        };
        if settings.commit_interval.is_zero() {
            return plan_err!(
                "'commit_interval' must be above 0; to commit after every batch, set 'commit_rows' 1"
            );
        }
        options.finish().map(|()| settings)
    }
}
