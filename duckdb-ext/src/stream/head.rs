//! The struct in a stream's one state row.
//!
//! Every batch rewrites it, so it holds only values of fixed width, which DuckDB updates in place.
//! All the arithmetic is done here, because each operator in a trigger is bound anew for each batch.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array};
use arrow_schema::DataType;
use transom::{Counters, Result};

use super::log;
use crate::bridge::{ColumnType, structure};
use crate::ffi::{Context, LogicalType, Vector};

const BOOKKEEPING: [&str; 7] =
    ["job", "version", "log_start", "log_end", "seen", "checksum", "count_in"];
/// The fields that `streams()` shows, after which comes `watermark`.
pub const COUNTERS: [&str; 5] = ["rows_in", "late", "emitted", "keys", "state_bytes"];

/// [`Head::checksum`] is kept below this.
pub const CHECKSUM_MODULUS: u64 = 1 << 62;
/// The input is counted so rarely that a batch pays for counting about this many rows.
const ROWS_COUNTED_PER_BATCH: i64 = 1_000_000;

#[derive(Clone)]
pub struct Head {
    /// Names the kernel's state. It is random, so a version that was rolled back never comes again.
    /// A new stream's is 0.
    pub version: i64,
    /// The log's rows that hold that state.
    pub log: Range<i64>,
    /// The input rows so far, also those that the filter left out.
    pub seen: i64,
    /// The sum of their hashes.
    pub checksum: i64,
    /// The batches until the input is next counted.
    pub count_in: i64,
}

impl Head {
    pub fn logical_type(time: &LogicalType, context: Context) -> Result<LogicalType> {
        let integer = ColumnType::integer(context)?;
        let numbers = BOOKKEEPING.iter().chain(&COUNTERS).map(|&name| (name, integer.logical()));
        LogicalType::structure(context, &numbers.chain([("watermark", time)]).collect::<Vec<_>>())
    }

    /// The first row of `vector`. A new stream's head is NULL, and its log one empty record.
    pub fn read(vector: Vector) -> Result<Self> {
        let head = vector.value(0)?;
        if head.is_null()? {
            return Ok(Self { version: 0, log: 0..1, seen: 0, checksum: 0, count_in: 0 });
        }
        let fields = head.children()?;
        let field = |index: usize| fields.get(index).ok_or_else(log::damaged)?.to_integer();
        let (version, log) = (field(1)?, field(2)?..field(3)?);
        Ok(Self { version, log, seen: field(4)?, checksum: field(5)?, count_in: field(6)? })
    }

    /// Notes a batch of `rows` rows whose hashes have this wrapping sum.
    pub fn add_batch(&mut self, rows: usize, hashes: u64) {
        self.seen = self.seen.saturating_add(rows as i64);
        self.checksum = (hashes.wrapping_add(self.checksum as u64) % CHECKSUM_MODULUS) as i64;
        self.count_in = match self.count_in {
            ..=0 => self.seen / ROWS_COUNTED_PER_BATCH,
            batches => batches - 1,
        };
    }

    /// One value of [`logical_type`](Self::logical_type).
    pub fn to_array(
        &self,
        job: i64,
        counters: &Counters,
        watermark: Option<i64>,
        time: &DataType,
    ) -> Result<ArrayRef> {
        let Self { version, log, seen, checksum, count_in } = self.clone();
        let Counters { rows_in, late, emitted, keys, state_bytes, .. } = *counters;
        let counts = [rows_in, late, emitted, keys as u64, state_bytes as u64].map(|n| n as i64);
        let numbers =
            [job, version, log.start, log.end, seen, checksum, count_in].into_iter().chain(counts);
        let integer = |value| Arc::new(Int64Array::from(vec![value])) as ArrayRef;
        let mut watermark = integer(watermark);
        if *time == DataType::Date32 {
            watermark = arrow_cast::cast(&watermark, &DataType::Int32)?;
        }
        let watermark = arrow_cast::cast(&watermark, time)?;
        structure(numbers.map(Some).map(integer).chain([watermark]).collect())
    }
}
