//! Rows to lines of text.

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::csv::{self, QuoteStyle};
use datafusion::arrow::datatypes::Schema;
use datafusion::arrow::json::{self, writer::LineDelimited};
use datafusion::common::plan_err;
use datafusion::error::Result;

use super::Lines;
use super::quotes::Quotes;

#[derive(Clone)]
pub(crate) enum Encoder {
    Delimited(Box<csv::WriterBuilder>),
    Json,
}

impl Encoder {
    /// Refuses columns that could not be written.
    pub fn check(&self, schema: &Schema) -> Result<()> {
        match (self, schema.fields().iter().find(|field| field.data_type().is_nested())) {
            (Self::Delimited(_), Some(field)) => {
                plan_err!("CSV cannot hold the nested column {}; use JSON or Parquet", field.name())
            }
            _ => Ok(()),
        }
    }

    /// A line for each of `rows`. If they start a file, they get the header that the options ask for.
    pub fn encode(&self, rows: &RecordBatch, starts_file: bool) -> Result<Vec<u8>> {
        let Self::Delimited(options) = self else {
            let options = json::WriterBuilder::new().with_explicit_nulls(true);
            let mut writer = options.build::<_, LineDelimited>(Vec::new());
            writer.write(rows)?;
            return Ok(writer.into_inner());
        };
        let write = |options: csv::WriterBuilder| {
            let has_header = options.header() && starts_file;
            let mut writer = options.with_header(has_header).build(Vec::new());
            writer.write(rows)?;
            Ok(writer.into_inner())
        };
        // Only quotes keep the spaces around a value, and tell a row of NULLs from an empty line.
        let text: Vec<u8> = write(*options.clone())?;
        let quotes = quotes(options);
        let mut lines = text.split_inclusive(|&byte| byte == b'\n');
        match quotes.has_padding(&text) || lines.any(|line| quotes.is_blank(line.trim_ascii_end()))
        {
            true => write(options.clone().with_quote_style(QuoteStyle::NonNumeric)),
            false => Ok(text),
        }
    }

    /// The record of each of `rows`.
    pub fn records(&self, rows: &RecordBatch) -> Result<Lines> {
        let mut lines = Lines::new(match self {
            Self::Delimited(options) => Some(quotes(options)),
            Self::Json => None,
        });
        *lines.buffer() = self.encode(rows, false)?;
        Ok(lines)
    }
}

fn quotes(options: &csv::WriterBuilder) -> Quotes {
    Quotes { delimiter: options.delimiter(), quote: options.quote() }
}
