//! Reads a running job's figures.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use datafusion::arrow::util::display::array_value_to_string;
use datafusion::physical_plan::ExecutionPlan;

use super::link::Link;
use crate::sink::Trouble;
use crate::source::SourceExec;

/// What a job has done since it last started.
#[derive(Clone, Default)]
pub(crate) struct Figures {
    pub rows_in: u64,
    pub rows_out: u64,
    pub late: u64,
    pub rejected: u64,
    pub watermark: Option<String>,
    /// The Kafka messages that it has yet to read.
    pub lag: Option<u64>,
    /// Why it failed, or what it is waiting out.
    pub error: Option<String>,
}

pub(super) struct Monitor {
    pub query: Arc<dyn ExecutionPlan>,
    pub link: Arc<Link>,
    pub troubles: Vec<Trouble>,
}

impl Monitor {
    pub fn figures(&self) -> Figures {
        let sources = SourceExec::all_in(&self.query);
        let lags = sources.iter().filter_map(|source| source.scan().lag(&source.positions()));
        let troubles = sources.iter().map(|source| source.scan().trouble());
        let watermark =
            transom_datafusion::watermark(&self.query).and_then(|time| time.to_array().ok());
        Figures {
            rows_in: self.link.rows_in.load(Relaxed),
            rows_out: self.link.rows_out.load(Relaxed),
            late: late_rows(&self.query),
            rejected: self.link.rejected.load(Relaxed),
            watermark: watermark.and_then(|time| array_value_to_string(&time, 0).ok()),
            lag: lags.reduce(u64::saturating_add),
            error: troubles.chain(self.troubles.iter().map(|trouble| trouble())).flatten().next(),
        }
    }
}

fn late_rows(plan: &Arc<dyn ExecutionPlan>) -> u64 {
    let own = plan.metrics().and_then(|metrics| metrics.sum_by_name("late_rows"));
    own.map_or(0, |rows| rows.as_usize() as u64)
        + plan.children().into_iter().map(late_rows).sum::<u64>()
}
