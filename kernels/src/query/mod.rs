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
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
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

    /// Whether the rows' positions in the input can change the result, whatever the columns' types.
    pub fn uses_order(&self) -> bool {
        let uses_order = |metric: &Metric| match &metric.function {
            Function::Builtin(name) => {
                crate::aggregate::signature(name).is_some_and(|known| known.family.uses_order)
            }
            Function::Custom(custom) => custom.uses_order(),
        };
        self.needs_input_order() || self.metrics.iter().any(uses_order)
    }

    /// Whether rows can be placed in windows only after those before them.
    pub(crate) fn needs_input_order(&self) -> bool {
        self.event_time.has_clock() || matches!(self.window.kind, WindowKind::Count { .. })
    }

    /// Sets [`EventTime::watermark`].
    pub fn watermark(mut self, delay: crate::Duration) -> Self {
        self.event_time.watermark = Some(delay);
        self
    }
}
