//! Which Arrow type stands for each DuckDB type.

use std::sync::Arc;

use arrow_schema::{DataType, Field, Fields, IntervalUnit, TimeUnit};
use transom::{Error, Result};

use crate::ffi::{Context, LogicalType, TypeId};

/// How a type's values are stored in a vector, and so how they become an array.
#[derive(Clone)]
pub enum Layout {
    /// A byte each.
    Boolean,
    /// The same bytes as this Arrow primitive.
    Plain(DataType),
    /// A decimal of 16 bits, as this `Decimal32`.
    ShortDecimal(DataType),
    /// An integer that is no number, as big-endian bytes, which sort as it does.
    Ordinal { width: usize, is_signed: bool },
    /// Strings or blobs, as this view type.
    Bytes(DataType),
    /// Lists and maps.
    List(Box<Layout>),
    /// Lists of a fixed length.
    Array(Box<Layout>, usize),
    /// Structs and unions.
    Struct(Vec<Layout>),
}

/// The types whose bytes are an Arrow primitive's. The first that matches is taken in each direction.
fn plain_types() -> [(TypeId, DataType); 22] {
    use DataType::*;
    use TimeUnit::*;
    [
        (TypeId::DUCKDB_V2_LOGICAL_TYPE_ID_TINYINT, Int8),
        (TypeId::DUCKDB_V2_LOGICAL_TYPE_ID_SMALLINT, Int16),
        (TypeId::DUCKDB_V2_LOGICAL_TYPE_ID_INTEGER, Int32),
        (TypeId::DUCKDB_V2_LOGICAL_TYPE_ID_BIGINT, Int64),
        (TypeId::DUCKDB_V2_LOGICAL_TYPE_ID_UTINYINT, UInt8),
        (TypeId::DUCKDB_V2_LOGICAL_TYPE_ID_USMALLINT, UInt16),
        (TypeId::DUCKDB_V2_LOGICAL_TYPE_ID_UINTEGER, UInt32),
        (TypeId::DUCKDB_V2_LOGICAL_TYPE_ID_UBIGINT, UInt64),
        (TypeId::DUCKDB_V2_LOGICAL_TYPE_ID_HUGEINT, Decimal128(38, 0)),
        (TypeId::DUCKDB_V2_LOGICAL_TYPE_ID_FLOAT, Float32),
        (TypeId::DUCKDB_V2_LOGICAL_TYPE_ID_DOUBLE, Float64),
        (TypeId::DUCKDB_V2_LOGICAL_TYPE_ID_DATE, Date32),
        (TypeId::DUCKDB_V2_LOGICAL_TYPE_ID_TIME, Time64(Microsecond)),
        (TypeId::DUCKDB_V2_LOGICAL_TYPE_ID_TIME_NS, Time64(Nanosecond)),
        (TypeId::DUCKDB_V2_LOGICAL_TYPE_ID_TIMESTAMP_SEC, Timestamp(Second, None)),
        (TypeId::DUCKDB_V2_LOGICAL_TYPE_ID_TIMESTAMP_MS, Timestamp(Millisecond, None)),
        (TypeId::DUCKDB_V2_LOGICAL_TYPE_ID_TIMESTAMP, Timestamp(Microsecond, None)),
        (TypeId::DUCKDB_V2_LOGICAL_TYPE_ID_TIMESTAMP_NS, Timestamp(Nanosecond, None)),
        (TypeId::DUCKDB_V2_LOGICAL_TYPE_ID_TIMESTAMP_TZ, Timestamp(Microsecond, Some(UTC.into()))),
        (
            TypeId::DUCKDB_V2_LOGICAL_TYPE_ID_TIMESTAMP_TZ_NS,
            Timestamp(Nanosecond, Some(UTC.into())),
        ),
        // The last field holds microseconds. No kernel computes with it.
        (TypeId::DUCKDB_V2_LOGICAL_TYPE_ID_INTERVAL, Interval(IntervalUnit::MonthDayNano)),
        (TypeId::DUCKDB_V2_LOGICAL_TYPE_ID_SQLNULL, Int32),
    ]
}

const UTC: &str = "+00:00";

impl Layout {
    pub fn of(logical: &LogicalType) -> Result<Self> {
        let child = |index| Self::of(&logical.child(index)?);
        let children = || (0..logical.parameter_count()?).map(child).collect::<Result<Vec<_>>>();
        let number = |index| logical.parameter(index)?.1.to_integer();
        let unsigned = |width| Self::Ordinal { width, is_signed: false };
        Ok(match logical.id()? {
            TypeId::DUCKDB_V2_LOGICAL_TYPE_ID_BOOLEAN => Self::Boolean,
            TypeId::DUCKDB_V2_LOGICAL_TYPE_ID_DECIMAL => {
                match (number(0)? as u8, number(1)? as i8) {
                    (digits @ ..=4, scale) => {
                        Self::ShortDecimal(DataType::Decimal32(digits, scale))
                    }
                    (digits @ ..=9, scale) => Self::Plain(DataType::Decimal32(digits, scale)),
                    (digits @ ..=18, scale) => Self::Plain(DataType::Decimal64(digits, scale)),
                    (digits, scale) => Self::Plain(DataType::Decimal128(digits, scale)),
                }
            }
            TypeId::DUCKDB_V2_LOGICAL_TYPE_ID_ENUM => match logical.parameter_count()? {
                ..=0xFF => unsigned(1),
                0x100..=0xFFFF => unsigned(2),
                _ => unsigned(4),
            },
            TypeId::DUCKDB_V2_LOGICAL_TYPE_ID_TIME_TZ => unsigned(8),
            TypeId::DUCKDB_V2_LOGICAL_TYPE_ID_UHUGEINT => unsigned(16),
            TypeId::DUCKDB_V2_LOGICAL_TYPE_ID_UUID => Self::Ordinal { width: 16, is_signed: true },
            TypeId::DUCKDB_V2_LOGICAL_TYPE_ID_VARCHAR => Self::Bytes(DataType::Utf8View),
            // The API promises no layout for GEOMETRY. In the pinned release it is that of BLOB.
            TypeId::DUCKDB_V2_LOGICAL_TYPE_ID_BLOB
            | TypeId::DUCKDB_V2_LOGICAL_TYPE_ID_BIT
            | TypeId::DUCKDB_V2_LOGICAL_TYPE_ID_BIGNUM
            | TypeId::DUCKDB_V2_LOGICAL_TYPE_ID_GEOMETRY => Self::Bytes(DataType::BinaryView),
            TypeId::DUCKDB_V2_LOGICAL_TYPE_ID_LIST => Self::List(Box::new(child(0)?)),
            TypeId::DUCKDB_V2_LOGICAL_TYPE_ID_MAP => {
                Self::List(Box::new(Self::Struct(children()?)))
            }
            TypeId::DUCKDB_V2_LOGICAL_TYPE_ID_ARRAY => {
                Self::Array(Box::new(child(0)?), number(1)? as usize)
            }
            TypeId::DUCKDB_V2_LOGICAL_TYPE_ID_STRUCT | TypeId::DUCKDB_V2_LOGICAL_TYPE_ID_TUPLE => {
                Self::Struct(children()?)
            }
            TypeId::DUCKDB_V2_LOGICAL_TYPE_ID_UNION => {
                let tag = Self::Plain(DataType::UInt8);
                Self::Struct(std::iter::once(tag).chain(children()?).collect())
            }
            id => match plain_types().into_iter().find(|(plain, _)| *plain == id) {
                Some((_, data_type)) => Self::Plain(data_type),
                None => {
                    return Err(Error::Invalid(format!(
                        "a column of type {} cannot be used here. Cast it, say to VARCHAR, or \
                         leave it out of the input",
                        logical.to_text()?
                    )));
                }
            },
        })
    }

    pub fn data_type(&self) -> DataType {
        match self {
            Self::Boolean => DataType::Boolean,
            Self::Plain(of) | Self::ShortDecimal(of) | Self::Bytes(of) => of.clone(),
            Self::Ordinal { width, .. } => DataType::FixedSizeBinary(*width as i32),
            Self::List(element) => DataType::LargeList(element.as_element()),
            Self::Array(element, size) => {
                DataType::FixedSizeList(element.as_element(), *size as i32)
            }
            Self::Struct(fields) => DataType::Struct(Self::as_fields(fields)),
        }
    }

    pub fn as_element(&self) -> Arc<Field> {
        Arc::new(Field::new_list_field(self.data_type(), true))
    }

    pub fn as_fields(fields: &[Self]) -> Fields {
        let field = |(i, of): (usize, &Self)| Field::new(format!("f{i}"), of.data_type(), true);
        fields.iter().enumerate().map(field).collect()
    }

    pub fn is_encoded(&self) -> bool {
        match self {
            Self::Boolean | Self::ShortDecimal(_) => false,
            Self::Plain(of) => matches!(of, DataType::Interval(_)),
            Self::Bytes(of) => *of == DataType::BinaryView,
            Self::Ordinal { .. } | Self::List(_) | Self::Array(..) | Self::Struct(_) => true,
        }
    }
}

/// The DuckDB type of values that a kernel computes rather than picks.
pub fn logical_type(context: Context, data_type: &DataType) -> Result<LogicalType> {
    let id = match *data_type {
        DataType::Boolean => TypeId::DUCKDB_V2_LOGICAL_TYPE_ID_BOOLEAN,
        DataType::Utf8 => TypeId::DUCKDB_V2_LOGICAL_TYPE_ID_VARCHAR,
        DataType::Binary => TypeId::DUCKDB_V2_LOGICAL_TYPE_ID_BLOB,
        DataType::Decimal128(digits, scale) => return LogicalType::decimal(context, digits, scale),
        _ => match plain_types().into_iter().find(|(_, plain)| plain == data_type) {
            Some((id, _)) => id,
            None => return Err(Error::Invalid(format!("DuckDB has no type for {data_type}"))),
        },
    };
    LogicalType::simple(context, id)
}

/// The unsigned integer of `width` bytes, up to the widest enum's.
pub fn unsigned(width: usize) -> Option<DataType> {
    let types = [DataType::UInt8, DataType::UInt16, DataType::UInt32];
    types.into_iter().find(|of| of.primitive_width() == Some(width))
}

/// Turns an [`Layout::Ordinal`]'s integers into sortable bytes, or with `decode` back.
pub fn swap_ordinals(bytes: &mut [u8], width: usize, is_signed: bool, decode: bool) {
    let sign = if decode { width - 1 } else { 0 };
    let flip = if is_signed { 0x80 } else { 0 };
    match width {
        1 => {}
        2 => swap::<2>(bytes, sign, flip),
        4 => swap::<4>(bytes, sign, flip),
        8 => swap::<8>(bytes, sign, flip),
        _ => swap::<16>(bytes, sign, flip),
    }
}

fn swap<const WIDTH: usize>(bytes: &mut [u8], sign: usize, flip: u8) {
    for value in bytes.as_chunks_mut::<WIDTH>().0 {
        value.reverse();
        value[sign] ^= flip;
    }
}
