//! JSON objects.

use std::sync::Arc;

use datafusion::arrow::array::{Array, BinaryArray, RecordBatch};
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::arrow::error::ArrowError;
use datafusion::arrow::json::ReaderBuilder;
use datafusion::error::Result;
use memchr::memmem;

use super::nested::with_text_leaves;
use super::values::Values;
use super::{DecodeError, Decoder, Encoder, as_text, excerpt};
use crate::options::Options;

const ONE_PER_LINE: &str = "write one whole object on each line, as with jq -c";

pub(crate) struct Json {
    values: Values,
}

impl Json {
    pub(super) fn new(options: &mut Options) -> Result<Self> {
        Ok(Self { values: Values::new(options, &[])? })
    }

    pub(super) fn encoder(&self) -> Option<Encoder> {
        self.values.are_spelled_plainly().then_some(Encoder::Json)
    }
}

impl Decoder for Json {
    fn decode(
        &self,
        records: &BinaryArray,
        schema: &SchemaRef,
    ) -> Result<RecordBatch, DecodeError> {
        // Arrow would cut 1.5 down to an integer, and take any number for nanoseconds.
        let fields: Vec<_> = schema.fields().iter().map(with_text_leaves).collect();
        let text = Arc::new(Schema::new(fields));
        // Every object has a brace, so this many rows take all the input.
        let most_rows = memchr::memchr_iter(b'{', bytes(records)).count() + 1;
        let reader = ReaderBuilder::new(Arc::clone(&text)).with_coerce_primitive(true);
        let mut reader = reader.with_batch_size(most_rows).build_decoder()?;
        for record in records.iter().flatten() {
            let record = match record.first() {
                Some(b'{') => record,
                _ => as_text(record)?.trim().as_bytes(),
            };
            if record.first().is_some_and(|&first| first != b'{') {
                return Err(format!("it is not a JSON object; {ONE_PER_LINE}").into());
            }
            let taken = reader.decode(record).map_err(|error| explain(error, records))?;
            if taken < record.len() || reader.has_partial_record() {
                as_text(record)?;
                return Err(format!("its JSON is cut short; {ONE_PER_LINE}").into());
            }
        }
        let rows = reader.flush().map_err(|error| explain(error, records))?;
        let rows = rows.unwrap_or_else(|| RecordBatch::new_empty(text));
        check_keys(records, &rows)?;
        self.values.rows(rows.columns(), schema)
    }
}

fn bytes(records: &BinaryArray) -> &[u8] {
    let offsets = records.value_offsets();
    &records.value_data()[offsets[0] as usize..offsets[records.len()] as usize]
}

fn explain(error: ArrowError, records: &BinaryArray) -> DecodeError {
    as_text(bytes(records)).err().unwrap_or_else(|| match error {
        ArrowError::JsonError(message) if message.contains("'N'") || message.contains("'I'") => {
            format!("it is not JSON: {message}; write NaN and Infinity in quotes").into()
        }
        ArrowError::JsonError(message) => format!("its JSON does not fit: {message}").into(),
        other => other.into(),
    })
}

/// Refuses records whose NULLs come from a key in another case, or from having no known key at all.
fn check_keys(records: &BinaryArray, rows: &RecordBatch) -> Result<(), DecodeError> {
    let (schema, has_nulls) =
        (rows.schema_ref(), |column: &&Arc<dyn Array>| column.null_count() > 0);
    let columns = schema.fields().iter().zip(rows.columns());
    let doubtful =
        columns.filter(|(field, column)| has_nulls(column) || field.data_type().is_nested());
    let doubtful = Schema::new(doubtful.map(|(field, _)| Arc::clone(field)).collect::<Vec<_>>());
    if doubtful.fields().is_empty() {
        return Ok(());
    }
    let holds = |record: &[u8], key: &str| memmem::find(record, key.as_bytes()).is_some();
    let (text, offsets) = (bytes(records), records.value_offsets());
    let lowercase = text.to_ascii_lowercase();
    for field in doubtful.flattened_fields() {
        let key = format!("\"{}\"", field.name());
        for start in memmem::find_iter(&lowercase, &key.to_ascii_lowercase()) {
            let (written, after) = text[start..].split_at(key.len());
            if written == key.as_bytes() || !after.trim_ascii_start().starts_with(b":") {
                continue;
            }
            let index =
                offsets.partition_point(|&offset| (offset - offsets[0]) as usize <= start) - 1;
            if !holds(records.value(index), &key) {
                let written = String::from_utf8_lossy(written);
                return Err(format!(
                    "the key {written} differs in case from the column {key}; declare the column as {written}, with the quotes"
                )
                .into());
            }
        }
    }
    if rows.columns().iter().all(|column| has_nulls(&column)) {
        let keys: Vec<_> =
            schema.fields().iter().map(|field| format!("\"{}\"", field.name())).collect();
        let is_foreign =
            |record: &[u8]| record.contains(&b'{') && !keys.iter().any(|key| holds(record, key));
        if records.iter().flatten().any(is_foreign) {
            return Err(format!(
                "it has none of the table's columns, {}",
                excerpt(&keys.join(", "))
            )
            .into());
        }
    }
    Ok(())
}
