//! A query with its input, and the rows that come out.

use std::fmt;

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use proptest::prelude::*;
use transom::{Plan, Query, Tuning, WindowKind};

use crate::keys::KeyLayout;
use crate::row::{Row, Value, value_columns};
use crate::time_type::TimeType;

#[derive(Clone)]
pub struct Case {
    pub time: TimeType,
    pub keys: KeyLayout,
    /// Its durations and moments are the model's ticks, and it leaves the keys to `keys`.
    pub query: Query,
    pub rows: Vec<Row>,
    /// The SIMD level and thresholds.
    pub tuning: Tuning,
}

/// One result row.
#[derive(Clone, Debug, PartialEq)]
pub struct Emitted {
    pub key: u16,
    pub start: i64,
    pub end: i64,
    pub firing: Option<String>,
    pub values: Vec<Value>,
}

impl Case {
    pub fn new(time: TimeType, query: Query, rows: Vec<Row>) -> Self {
        Self {
            time,
            keys: KeyLayout::Number(arrow_schema::DataType::Int32),
            query,
            rows,
            tuning: Tuning::default(),
        }
    }

    pub fn key_of(&self, row: &Row) -> u16 {
        if self.keys.names().is_empty() { 0 } else { row.key }
    }

    /// Some of the rows, in arrays of their own.
    pub fn batch(&self, rows: &[Row]) -> RecordBatch {
        let keys: Vec<_> = rows.iter().map(|row| row.key).collect();
        let keys = self.keys.names().iter().copied().zip(self.keys.columns(&keys));
        let time = ("ts", self.time.column(rows.iter().map(|row| row.time)));
        let columns = value_columns(rows).into_iter().chain(keys).chain([time]);
        RecordBatch::try_from_iter_with_nullable(columns.map(|(name, array)| (name, array, true)))
            .unwrap()
    }

    pub fn plan(&self) -> Plan {
        let query =
            self.keys.names().iter().fold(self.time.query(&self.query), |query, key| query.by(key));
        Plan::tuned(&query, &self.batch(&[]).schema(), self.tuning).unwrap()
    }

    pub fn read(&self, batches: &[RecordBatch]) -> Vec<Emitted> {
        let Some(first) = batches.first() else { return Vec::new() };
        let batch = arrow_select::concat::concat_batches(first.schema_ref(), batches).unwrap();
        let (bounds, rest) = batch.columns().split_at(2);
        let (keys, rest) = rest.split_at(self.keys.names().len());
        let (metrics, firing) = rest.split_at(self.query.metrics.len());
        let [start, end] = [&bounds[0], &bounds[1]].map(|bound| match self.query.window.kind {
            WindowKind::Count { .. } => bound.as_primitive::<Int64Type>().values().to_vec(),
            _ => self.time.read(bound),
        });
        let key_count = self.rows.iter().map(|row| row.key + 1).max().unwrap_or(1);
        let keys = self.keys.read(keys, batch.num_rows(), key_count);
        let metrics: Vec<_> = metrics.iter().map(|metric| Value::read(metric)).collect();
        let row = |row: usize| Emitted {
            key: keys[row],
            start: start[row],
            end: end[row],
            firing: firing.first().map(|firing| firing.as_string::<i32>().value(row).to_owned()),
            values: metrics.iter().map(|metric| metric[row].clone()).collect(),
        };
        (0..batch.num_rows()).map(row).collect()
    }

    /// Requires the same rows, with each window's firings in the same order.
    pub fn same_windows(
        &self,
        ours: &[Emitted],
        expected: &[Emitted],
    ) -> Result<(), TestCaseError> {
        self.same_when_sorted(ours, expected, |row| (row.key, row.end, row.start))
    }

    /// Requires the same rows, with each key's in the same order.
    pub fn same_order(&self, ours: &[Emitted], expected: &[Emitted]) -> Result<(), TestCaseError> {
        self.same_when_sorted(ours, expected, |row| (row.key, 0, 0))
    }

    fn same_when_sorted(
        &self,
        ours: &[Emitted],
        expected: &[Emitted],
        by: fn(&Emitted) -> (u16, i64, i64),
    ) -> Result<(), TestCaseError> {
        let [mut ours, mut expected] = [ours, expected].map(|rows| rows.iter().collect::<Vec<_>>());
        ours.sort_by_key(|row| by(row));
        expected.sort_by_key(|row| by(row));
        for index in 0..ours.len().max(expected.len()) {
            let (ours, expected) = (ours.get(index), expected.get(index));
            let metric = ours
                .zip(expected)
                .and_then(|(a, b)| a.values.iter().zip(&b.values).position(|(a, b)| a != b));
            let metric = metric.map(|metric| &self.query.metrics[metric].name);
            prop_assert!(
                ours == expected,
                "in {metric:?}:\n    ours {ours:?}\nexpected {expected:?}"
            );
        }
        Ok(())
    }
}

/// A line for each part and row, with only the columns that the query reads.
impl fmt::Debug for Case {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Query { window, time, metrics, fill, event_time, .. } = &self.query;
        writeln!(out, "{:?} {time:?}, keys {:?}, {:?}", self.time, self.keys, self.tuning)?;
        writeln!(out, "{window:?}\n{event_time:?}\n{fill:?}")?;
        let mut columns = std::collections::BTreeSet::new();
        for metric in metrics {
            writeln!(out, "{}, fill {:?}", metric.name, metric.fill)?;
            let order = metric.order_by.iter().map(|term| &term.column);
            columns.extend(metric.args.iter().chain(&metric.filter).chain(order));
        }
        self.rows.iter().try_for_each(|row| {
            let values: Vec<_> = columns.iter().map(|column| (column, row.get(column))).collect();
            writeln!(out, "time {:?}, key {}, {values:?}", row.time, row.key)
        })
    }
}
