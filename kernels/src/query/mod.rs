//! What to compute, as plain data. [`Plan`](crate::Plan) checks it against an input schema.

mod event_time;
mod fill;
mod metric;
mod window;

pub use event_time::{Emit, EventTime, OnLate};
pub use fill::{Fill, Filling};
pub use metric::{Function, Literal, Metric, SortKey};
pub use window::{Closed, Window, WindowKind};

/// Windows, keys and metrics over named input columns.
#[derive(Clone, Debug)]
pub struct Query {
    /// The windows.
    pub window: Window,
    /// The time column. Only count windows can do without: their rows then go in input order.
    pub time: Option<String>,
    /// The key columns.
    pub by: Vec<String>,
    /// The aggregates.
    pub metrics: Vec<Metric>,
    /// Whether empty windows are emitted, and which.
    pub fill: Option<Filling>,
    /// Watermarks, lateness and what is emitted.
    pub event_time: EventTime,
}

impl Query {
    /// Windows over the column `time`, with no keys or metrics yet.
    pub fn new(window: Window, time: &str) -> Self {
        Self {
            window,
            time: Some(time.to_owned()),
            by: Vec::new(),
            metrics: Vec::new(),
            fill: None,
            event_time: EventTime::default(),
        }
    }

    /// Adds a key column.
    pub fn by(mut self, key: &str) -> Self {
        self.by.push(key.to_owned());
        self
    }

    /// Adds a metric.
    pub fn metric(mut self, metric: Metric) -> Self {
        self.metrics.push(metric);
        self
    }

    /// Sets [`EventTime::watermark`].
    pub fn watermark(mut self, delay: crate::Duration) -> Self {
        self.event_time.watermark = Some(delay);
        self
    }
}
