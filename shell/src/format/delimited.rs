//! Delimited text.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, BinaryArray, RecordBatch};
use datafusion::arrow::csv::{ReaderBuilder, WriterBuilder};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::arrow::error::ArrowError;
use datafusion::common::plan_err;
use datafusion::error::Result;

use super::quotes::Quotes;
use super::values::Values;
use super::{DecodeError, Decoder, Encoder, as_text, excerpt};
use crate::options::Options;

#[derive(Clone)]
pub(crate) struct Delimited {
    pub(super) quotes: Quotes,
    /// Whether the user chose it. Otherwise a header may show another.
    has_delimiter: bool,
    newlines_in_values: bool,
    trims: bool,
    /// `None`: a first line is a header if it names most columns.
    has_header: Option<bool>,
    header: Option<Header>,
    values: Values,
}

/// Where a header put the columns.
#[derive(Clone)]
struct Header {
    fields: usize,
    positions: Vec<usize>,
}

impl Delimited {
    /// On a socket, one stray quote could hold back all later lines, so quotes end with the line.
    pub(super) fn new(options: &mut Options, is_socket: bool) -> Result<Self> {
        let chosen = options.byte("delimiter")?;
        let delimiter = chosen.unwrap_or(b',');
        let quote = options.byte("quote")?.unwrap_or(b'"');
        if delimiter == quote {
            return plan_err!("the options 'delimiter' and 'quote' must differ");
        }
        let separators = [
            options.byte("item_delimiter")?.unwrap_or(b'|'),
            options.byte("key_delimiter")?.unwrap_or(b':'),
        ];
        Ok(Self {
            quotes: Quotes { delimiter, quote },
            has_delimiter: chosen.is_some(),
            newlines_in_values: options.flag("newlines_in_values")?.unwrap_or(!is_socket),
            trims: options.flag("trim")?.unwrap_or(true),
            has_header: options.flag("has_header")?,
            header: None,
            values: Values::new(options, &separators)?,
        })
    }

    pub(super) fn quotes_across_lines(&self) -> Option<Quotes> {
        self.newlines_in_values.then_some(self.quotes)
    }

    pub(super) fn needs_header(&self) -> bool {
        self.has_header == Some(true)
    }

    pub(super) fn encoder(&self) -> Option<Encoder> {
        let Quotes { delimiter, quote } = self.quotes;
        let writer = WriterBuilder::new().with_delimiter(delimiter).with_quote(quote);
        let writer = writer.with_null(self.values.null_value().unwrap_or_default().to_owned());
        self.values.are_spelled_plainly().then(|| Encoder::Delimited(Box::new(writer)))
    }

    /// The decoder for the lines after `first`, if that is a header. Columns go by its names.
    pub(super) fn after_header(
        &self,
        first: &[u8],
        schema: &Schema,
    ) -> Result<Option<Self>, DecodeError> {
        if self.has_header == Some(false) {
            return Ok(None);
        }
        if let Some(delimiter) = self.other_delimiter(first).filter(|_| !self.has_delimiter) {
            let other = Self {
                quotes: Quotes { delimiter, ..self.quotes },
                has_delimiter: true,
                ..self.clone()
            };
            if let Ok(Some(found @ Self { header: Some(_), .. })) =
                other.after_header(first, schema)
            {
                return Ok(Some(found));
            }
        }
        let fields = self.quotes.count_fields(first);
        let names = match self.split(&BinaryArray::from_vec(vec![first]), fields) {
            Ok(names) => names,
            Err(error) => return if self.needs_header() { Err(error) } else { Ok(None) },
        };
        let names = names.iter().map(|name| name.as_string::<i32>().iter().flatten().collect());
        let names: Vec<String> = names.collect();
        let position = |column: &str| {
            let is_alike = |name: &String| name.trim().to_lowercase() == column.to_lowercase();
            names.iter().position(|name| name == column).or_else(|| names.iter().position(is_alike))
        };
        let found: Vec<_> = schema.fields().iter().map(|field| position(field.name())).collect();
        let Some(missing) = found.iter().position(Option::is_none) else {
            let header = Header { fields, positions: found.into_iter().flatten().collect() };
            return Ok(Some(Self { header: Some(header), ..self.clone() }));
        };
        let is_in_order =
            found.iter().enumerate().all(|(column, it)| it.is_none_or(|it| it == column));
        match self.needs_header() || found.iter().flatten().count() * 2 > found.len() {
            false => Ok(None),
            // The table only gives the columns other names.
            true if fields == found.len() && is_in_order => Ok(Some(self.clone())),
            true => Err(format!(
                "the header has no column {}{}",
                excerpt(schema.field(missing).name()),
                self.advise_delimiter(first).unwrap_or_default()
            )
            .into()),
        }
    }

    /// The text of each of the `fields` of `records`.
    fn split(&self, records: &BinaryArray, fields: usize) -> Result<Vec<ArrayRef>, DecodeError> {
        let text = self.join(records)?;
        let columns = Schema::new(vec![Field::new("", DataType::Utf8, true); fields]);
        let columns = Arc::new(columns);
        let mut reader = ReaderBuilder::new(Arc::clone(&columns))
            .with_delimiter(self.quotes.delimiter)
            .with_quote(self.quotes.quote)
            .with_batch_size(memchr::memchr2_iter(b'\n', b'\r', &text).count() + 1)
            .build_decoder();
        let batch = reader.decode(&text).and_then(|_| reader.flush());
        let batch = batch.map_err(|error| self.explain(error, &text, fields))?;
        Ok(batch.unwrap_or_else(|| RecordBatch::new_empty(columns)).into_parts().1)
    }

    /// The records as lines that Arrow's reader cannot mistake.
    fn join(&self, records: &BinaryArray) -> Result<Vec<u8>, DecodeError> {
        let mut text = Vec::new();
        for record in records.iter().flatten() {
            text.extend_from_slice(record);
            text.push(b'\n');
        }
        // 0xEF starts a byte-order mark.
        let is_plain = memchr::memchr3(self.quotes.quote, 0, 0xEF, &text).is_none()
            && std::str::from_utf8(&text).is_ok()
            && !self.quotes.has_padding(&text);
        if !is_plain {
            text.clear();
            for record in records.iter().flatten() {
                self.quotes.tidy(as_text(record)?.as_bytes(), self.trims, &mut text)?;
            }
        }
        Ok(text)
    }

    fn explain(&self, error: ArrowError, line: &[u8], expected: usize) -> DecodeError {
        let fields = self.quotes.count_fields(line);
        if fields == expected || memchr::memchr_iter(b'\n', line).count() > 1 {
            return error.into();
        }
        let way_out = self.advise_delimiter(line).unwrap_or_else(|| match fields > expected {
            true => "; quote the values that hold the delimiter".to_owned(),
            false => "; give every column a field, if only an empty one".to_owned(),
        });
        format!("it has {fields} field(s), not {expected}{way_out}").into()
    }

    /// A common delimiter that `line` has more of than ours.
    fn other_delimiter(&self, line: &[u8]) -> Option<u8> {
        let count = |&byte: &u8| memchr::memchr_iter(byte, line).count();
        b"|\t;,"
            .iter()
            .copied()
            .max_by_key(count)
            .filter(|it| count(it) > count(&self.quotes.delimiter))
    }

    fn advise_delimiter(&self, line: &[u8]) -> Option<String> {
        let delimiter = self.other_delimiter(line)?.escape_ascii();
        Some(format!("; set 'delimiter' '{delimiter}' if that parts the fields"))
    }
}

impl Decoder for Delimited {
    fn decode(
        &self,
        records: &BinaryArray,
        schema: &SchemaRef,
    ) -> Result<RecordBatch, DecodeError> {
        let columns = match &self.header {
            None => self.split(records, schema.fields().len())?,
            Some(Header { fields, positions }) => {
                let fields = self.split(records, *fields)?;
                positions.iter().map(|&position| Arc::clone(&fields[position])).collect()
            }
        };
        self.values.rows(&columns, schema)
    }
}
