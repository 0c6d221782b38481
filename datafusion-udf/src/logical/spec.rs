//! What one call computes, as plain data, and what follows from that for a plan.

use std::fmt;

use datafusion::arrow::datatypes::{DataType, Schema, SchemaRef};
use datafusion::common::plan_datafusion_err;
use datafusion::error::Result;
use datafusion::logical_expr::Expr;
use transom::sql::Route;
use transom::{Duration, Emit, Metric, Plan, Query, WindowKind};

use crate::error::KernelResult;

/// One of a window's two bounds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Bound {
    Start,
    End,
}

impl Bound {
    pub const BOTH: [Self; 2] = [Self::Start, Self::End];

    pub const fn name(self) -> &'static str {
        match self {
            Self::Start => Plan::WINDOW_START,
            Self::End => Plan::WINDOW_END,
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::BOTH.into_iter().find(|bound| bound.name() == name)
    }
}

#[derive(Clone, Debug)]
#[cfg_attr(feature = "ballista", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Spec {
    pub route: Route,
    /// Over the input's columns, by name.
    pub query: Query,
    /// The input columns that a row form returns.
    pub carried: Vec<String>,
    /// The input columns that go with a late row, each with its name at the destination.
    pub late_columns: Vec<(String, String)>,
    /// On unbounded input, the wall clock replaces the time column.
    pub arrival_time: bool,
    pub idle_timeout: Option<Duration>,
    /// What filters on the bounds have already required of the input's time.
    #[cfg_attr(feature = "ballista", serde(skip))]
    pub time_filters: Vec<Expr>,
}

impl Spec {
    pub fn new(route: Route, query: Query) -> Self {
        Self {
            route,
            query,
            carried: Vec::new(),
            late_columns: Vec::new(),
            arrival_time: false,
            idle_timeout: None,
            time_filters: Vec::new(),
        }
    }

    /// The input columns that are needed whatever is carried. Some may repeat.
    pub fn operands(&self) -> impl Iterator<Item = &str> {
        let metrics = self.query.metrics.iter().flat_map(|metric| {
            metric
                .args
                .iter()
                .chain(&metric.filter)
                .chain(metric.order_by.iter().map(|key| &key.column))
        });
        let late = self.late_columns.iter().map(|(name, _)| name);
        self.query.time.iter().chain(&self.query.by).chain(metrics).chain(late).map(String::as_str)
    }

    /// The bounds that follow the carried columns in a row form.
    pub fn appended_bounds(&self) -> &'static [Bound] {
        if self.route == Route::Late { &[] } else { &Bound::BOTH }
    }

    /// The index of a bound in the output.
    pub fn index_of(&self, bound: Bound) -> usize {
        self.carried.len() + bound as usize
    }

    pub fn time_index(&self, input: &Schema) -> Result<usize> {
        let time = self
            .query
            .time
            .as_ref()
            .ok_or_else(|| plan_datafusion_err!("these windows need a time"))?;
        Ok(input.index_of(time)?)
    }

    pub fn time_type<'a>(&self, input: &'a Schema) -> Result<&'a DataType> {
        Ok(input.field(self.time_index(input)?).data_type())
    }

    /// Sets the watermark for input that comes in time order.
    pub fn trust_time_order(&mut self, input: &Schema) -> Result<()> {
        self.query.event_time.watermark = Some(match self.time_type(input)?.is_integer() {
            true => Duration::Integer(0),
            false => Duration::Interval { months: 0, nanos: 0 },
        });
        Ok(())
    }

    /// The kernels' plan. A row form is the aggregating form with one metric: the window's rows.
    pub fn plan(&self, input: &SchemaRef) -> Result<Plan> {
        let mut query = self.query.clone();
        if matches!(self.route, Route::Assign | Route::Collect) {
            let mut columns: Vec<_> = self.carried.iter().map(String::as_str).collect();
            if columns.is_empty() {
                // Any column will do to count the rows.
                columns.extend(input.fields().first().map(|field| field.name().as_str()));
            }
            query.metrics = vec![Metric::new("rows of the window", "collect", &columns)];
        }
        Plan::new(&query, input).or_plan_error()
    }

    fn emits_updates(&self) -> bool {
        let rules = &self.query.event_time;
        rules.emit == Emit::Updates || rules.update_every.is_some()
    }

    /// Whether a row's windows depend on which rows share its key.
    pub fn keys_shape_windows(&self) -> bool {
        let rules = &self.query.event_time;
        matches!(
            self.query.window.kind,
            WindowKind::Session { .. }
                | WindowKind::Count { .. }
                | WindowKind::Cumulate { size: None, .. }
        ) || self.has_key_clocks()
            || rules.key_ttl.is_some()
    }

    /// Whether a key's windows stay the same without the rows of other keys.
    pub fn keys_are_independent(&self) -> bool {
        let window = &self.query.window;
        !self.query.event_time.has_clock()
            && window.align.is_none()
            && !matches!(window.kind, WindowKind::Cumulate { size: None, .. })
    }

    /// Whether no two windows of a key share this bound, given the type of the bounds.
    pub fn is_identified_by(&self, bound: Bound, time: &DataType) -> bool {
        let window = &self.query.window;
        let zone = match time {
            DataType::Timestamp(_, zone) => window.timezone.as_deref().or(zone.as_deref()),
            _ => None,
        };
        // The local times that a clock change skips all become one instant.
        let is_steady =
            zone.is_none_or(|zone| zone.starts_with(['+', '-']) || zone.ends_with("UTC"));
        match window.kind {
            WindowKind::Tumble { .. } | WindowKind::Cut { .. } | WindowKind::Session { .. } => true,
            // A month from January 29 to 31 ends on one day.
            WindowKind::Hop {
                slide: Duration::Interval { nanos: 1.., .. },
                size: Duration::Interval { months: 1.., .. },
            } if bound == Bound::End => false,
            WindowKind::Hop { .. } => is_steady && window.hours.is_empty(),
            WindowKind::Cumulate { .. } => bound == Bound::End,
            WindowKind::Count { .. } => false,
        }
    }

    /// Whether the windows of all keys end in the order in which they start.
    pub fn start_fixes_end(&self, time: &DataType) -> bool {
        let window = &self.query.window;
        Bound::BOTH.iter().all(|&bound| self.is_identified_by(bound, time))
            && window.align.is_none()
            && !matches!(window.kind, WindowKind::Session { .. })
    }

    /// Whether a stream can say up to which end it has emitted all windows, for good.
    pub fn reports_progress(&self) -> bool {
        let query = &self.query;
        query.event_time.watermark.is_some()
            && self.route != Route::Late
            && !self.emits_updates()
            && !matches!(query.window.kind, WindowKind::Count { .. })
            && query.fill.as_ref().is_none_or(|fill| fill.from.is_none() && fill.limit.is_none())
    }

    /// Whether a stream never emits a window that ends before an earlier one.
    pub fn closes_in_order(&self) -> bool {
        self.reports_progress() && !self.has_key_clocks() && self.query.event_time.key_ttl.is_none()
    }

    fn has_key_clocks(&self) -> bool {
        self.query.event_time.key_watermark.is_some() || self.query.event_time.resolution.is_some()
    }

    pub fn function(&self) -> &'static str {
        match self.query.window.kind {
            WindowKind::Tumble { .. } => "tumble",
            WindowKind::Hop { .. } => "hop",
            WindowKind::Cumulate { .. } => "cumulate",
            WindowKind::Session { .. } => "session",
            WindowKind::Cut { .. } => "time_bucket_cut",
            WindowKind::Count { .. } => "count_window",
        }
    }

    /// What EXPLAIN shows.
    pub fn describe(&self) -> Vec<(&'static str, String)> {
        let query = &self.query;
        let metrics: Vec<_> = query.metrics.iter().map(|metric| metric.name.as_str()).collect();
        let rows = if self.route == Route::Late { "late_rows" } else { "rows" };
        let lengths = match &query.window.kind {
            WindowKind::Tumble { size: length } | WindowKind::Session { gap: length } => {
                length.to_string()
            }
            WindowKind::Hop { slide: step, size }
            | WindowKind::Cumulate { step, size: Some(size) } => format!("{step}, {size}"),
            WindowKind::Cumulate { step, size: None } => format!("{step}, infinite"),
            WindowKind::Cut { buckets } => format!("{} buckets", buckets.len()),
            WindowKind::Count { size, slide } => format!("{size}, slide {slide}"),
        };
        let mut entries = vec![("window", format!("{}({lengths})", self.function()))];
        entries.extend(query.time.clone().map(|time| ("time", time)));
        let lists = [
            ("by", query.by.join(", ")),
            ("metrics", metrics.join(", ")),
            (rows, self.carried.join(", ")),
        ];
        let lists = lists.into_iter().filter(|(_, list)| !list.is_empty());
        entries.extend(lists.map(|(label, list)| (label, format!("[{list}]"))));
        entries
    }
}

impl fmt::Display for Spec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let entries: Vec<_> =
            self.describe().iter().map(|(label, value)| format!("{label}={value}")).collect();
        f.write_str(&entries.join(", "))
    }
}
