//! Records to rows, and back.

mod delimited;
mod encoder;
mod json;
mod lines;
mod nested;
mod quotes;
mod spelling;
mod values;

use std::error::Error;
use std::sync::Arc;

use datafusion::arrow::array::{BinaryArray, RecordBatch};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::plan_err;
use datafusion::error::Result;

use crate::limits::QUOTED_CHARS;
use crate::options::{Options, quoted};
use delimited::Delimited;
pub(crate) use encoder::Encoder;
use json::Json;
pub(crate) use lines::Lines;
use quotes::Quotes;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Why records could not be decoded.
pub type DecodeError = Box<dyn Error + Send + Sync>;

/// Turns records into rows. A record is a Kafka message, or a line without its line end.
///
/// Add one with [`Session::register_decoder`](crate::Session::register_decoder).
pub trait Decoder: Send + Sync {
    /// The rows of `records`, in order, with the columns of `schema`. A record may give any number.
    ///
    /// # Errors
    ///
    /// If any record is bad. To find which, this is called again with fewer, so what a record gives
    /// must not depend on the others.
    fn decode(&self, records: &BinaryArray, schema: &SchemaRef)
    -> Result<RecordBatch, DecodeError>;
}

/// The format of a stream's records.
#[derive(Clone)]
pub(crate) enum Format {
    Delimited(Arc<Delimited>),
    Json(Arc<Json>),
    Custom(Arc<dyn Decoder>),
}

impl Format {
    /// The built-in format that `STORED AS` names. `is_socket` sets a default.
    pub fn named(name: &str, is_socket: bool, options: &mut Options) -> Result<Self> {
        match name {
            "CSV" => Ok(Self::Delimited(Arc::new(Delimited::new(options, is_socket)?))),
            "JSON" | "NDJSON" => Ok(Self::Json(Arc::new(Json::new(options)?))),
            _ => plan_err!(
                "a stream cannot be STORED AS {name}. Write CSV, JSON or the name of a registered decoder, with a \
                 LOCATION such as 'kafka://host:9092/topic', 'tcp://host:port', 'stdin' or a path. A folder that \
                 a job writes is an external table without UNBOUNDED"
            ),
        }
    }

    pub fn decoder(&self) -> &dyn Decoder {
        match self {
            Self::Delimited(delimited) => delimited.as_ref(),
            Self::Json(json) => json.as_ref(),
            Self::Custom(decoder) => decoder.as_ref(),
        }
    }

    /// The quotes inside which a line end ends no record.
    pub fn quotes_across_lines(&self) -> Option<Quotes> {
        if let Self::Delimited(delimited) = self { delimited.quotes_across_lines() } else { None }
    }

    /// Whether `line` holds nothing, as an empty row of a spreadsheet does.
    pub fn is_blank(&self, line: &[u8]) -> bool {
        let line = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line);
        match self {
            Self::Delimited(delimited) => delimited.quotes.is_blank(line),
            _ => line.trim_ascii().is_empty(),
        }
    }

    /// The format of the records after the `first` of a file or connection, if that is a header.
    pub fn after_header(
        &self,
        first: &[u8],
        schema: &SchemaRef,
    ) -> Result<Option<Self>, DecodeError> {
        let Self::Delimited(delimited) = self else { return Ok(None) };
        Ok(delimited.after_header(first, schema)?.map(|it| Self::Delimited(Arc::new(it))))
    }

    /// Whether every file or connection starts with a header.
    pub fn needs_header(&self) -> bool {
        matches!(self, Self::Delimited(delimited) if delimited.needs_header())
    }

    /// What writes records that this format reads.
    pub fn encoder(&self) -> Result<Encoder> {
        let encoder = match self {
            Self::Delimited(delimited) => delimited.encoder(),
            Self::Json(json) => json.encoder(),
            Self::Custom(_) => return plan_err!("a decoder cannot write; use CSV or JSON"),
        };
        match encoder {
            Some(encoder) => Ok(encoder),
            None => plan_err!(
                "timestamp_format, date_format and decimal_separator only apply to reading; declare another \
                 table to write to"
            ),
        }
    }
}

/// `record` as text, without a byte-order mark or blank lines around it.
fn as_text(record: &[u8]) -> Result<&str, DecodeError> {
    let is_utf16 = record.starts_with(b"\xff\xfe") || record.starts_with(b"\xfe\xff");
    match std::str::from_utf8(record) {
        Ok(text) if !text.contains('\0') => {
            Ok(text.trim_start_matches('\u{feff}').trim_matches(['\r', '\n']))
        }
        Err(error) if !is_utf16 => Err(format!(
            "byte {} is not UTF-8; convert the text, as with iconv -f CP1252 -t UTF-8",
            error.valid_up_to() + 1
        )
        .into()),
        _ => {
            Err("it has NUL bytes or is UTF-16; convert the text, as with iconv -f UTF-16 -t UTF-8"
                .into())
        }
    }
}

/// The start of `text`, in quotes, for a message.
pub(crate) fn excerpt(text: &str) -> String {
    let end = text.char_indices().nth(QUOTED_CHARS).map_or(text.len(), |(end, _)| end);
    let start = text[..end].replace(char::is_control, " ");
    quoted(&if end < text.len() { start + "…" } else { start })
}
