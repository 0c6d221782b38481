//! The stored form of a stream's state: a snapshot, then what each batch changed.
//!
//! A record is its length and its bytes, cut into numbered rows of four `UHUGEINT`s. One `BLOB` a
//! record would never be reclaimed: DuckDB frees deleted rows by whole row groups, and decides to do
//! so by fixed-width sizes.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, FixedSizeBinaryArray, Int64Array};
use arrow_buffer::Buffer;
use transom::{Error, Result};

use crate::bridge::{ColumnType, structure};
use crate::ffi::{Context, LogicalType, TypeId};

/// The columns after `seq`.
pub const WORDS: [&str; 4] = ["a", "b", "c", "d"];
const WORD_BYTES: usize = 16;
const ROW_BYTES: usize = WORDS.len() * WORD_BYTES;
const LENGTH_BYTES: usize = size_of::<u64>();

/// One row's number and bytes.
pub type Row = (i64, [u8; ROW_BYTES]);

/// How many rows a record takes.
pub fn rows_of(record: &[u8]) -> i64 {
    (LENGTH_BYTES + record.len()).div_ceil(ROW_BYTES) as i64
}

/// A row as a struct.
pub fn row_type(context: Context) -> Result<LogicalType> {
    let seq = ColumnType::integer(context)?;
    let word = LogicalType::simple(context, TypeId::DUCKDB_V2_LOGICAL_TYPE_ID_UHUGEINT)?;
    let mut fields = vec![("seq", seq.logical())];
    fields.extend(WORDS.map(|name| (name, &word)));
    LogicalType::structure(context, &fields)
}

/// A record as values of [`row_type`], numbered from `first`.
pub fn encode(record: &[u8], first: i64) -> Result<ArrayRef> {
    let rows = rows_of(record);
    let mut bytes = [&(record.len() as u64).to_le_bytes(), record].concat();
    bytes.resize(rows as usize * ROW_BYTES, 0);
    let seq: ArrayRef = Arc::new(Int64Array::from_iter_values(first..first + rows));
    let mut columns = vec![seq];
    for index in 0..WORDS.len() {
        let word = |row: &[u8; ROW_BYTES]| row.as_chunks::<WORD_BYTES>().0[index];
        let words: Vec<_> = bytes.as_chunks().0.iter().map(word).collect();
        let words = Buffer::from_vec(words.into_flattened());
        columns.push(Arc::new(FixedSizeBinaryArray::try_new(WORD_BYTES as i32, words, None)?));
    }
    structure(columns)
}

/// The rows in values of [`row_type`].
pub fn rows(values: &ArrayRef) -> impl Iterator<Item = Row> {
    let (seq, words) = (values.as_struct().column(0), &values.as_struct().columns()[1..]);
    let seq = seq.as_primitive::<arrow_array::types::Int64Type>().values();
    seq.iter().enumerate().map(move |(row, &seq)| {
        let mut bytes = [0; ROW_BYTES];
        for (word, column) in bytes.chunks_mut(WORD_BYTES).zip(words) {
            word.copy_from_slice(column.as_fixed_size_binary().value(row));
        }
        (seq, bytes)
    })
}

/// The records in `rows`, which must be those numbered `range`, in any order.
pub fn decode(mut rows: Vec<Row>, range: std::ops::Range<i64>) -> Result<Vec<Vec<u8>>> {
    rows.sort_unstable_by_key(|(seq, _)| *seq);
    if !rows.iter().map(|(seq, _)| *seq).eq(range) {
        return Err(damaged());
    }
    let bytes = rows.into_iter().map(|(_, bytes)| bytes).collect::<Vec<_>>().into_flattened();
    let (mut rest, mut records) = (&bytes[..], Vec::new());
    while let Some((length, body)) = rest.split_first_chunk::<LENGTH_BYTES>() {
        let record = body.get(..u64::from_le_bytes(*length) as usize).ok_or_else(damaged)?;
        rest = &rest[rows_of(record) as usize * ROW_BYTES..];
        records.push(record.to_vec());
    }
    Ok(records)
}

pub fn damaged() -> Error {
    Error::Snapshot(
        "the stream's tables in the schema __transom were changed. Drop the stream and create it again"
            .into(),
    )
}
