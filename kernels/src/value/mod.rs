//! Every Arrow type as one of three kinds of value, so that keys and aggregates are written three
//! times at most: a 64-bit word, a 128-bit word, or bytes.

mod bytes;
pub(crate) mod numbers;
mod words;

use std::cmp::Ordering;
use std::fmt::Debug;
use std::hash::Hash;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, downcast_primitive_array, make_array};
use arrow_buffer::{ArrowNativeType, BooleanBuffer, Buffer, NullBuffer, ScalarBuffer};
use arrow_data::ArrayData;
use arrow_row::{RowConverter, SortField};
use arrow_schema::DataType;
use fearless_simd::{Level, Simd};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Result;
use crate::error::invalid;

pub(crate) use bytes::{Bytes, INLINE_BYTES};
pub(crate) use words::float_word;

/// The kind of value that stands for a type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Domain {
    /// `i64`
    Word,
    /// `i128`
    Wide,
    /// [`Bytes`]
    Bytes,
}

/// What the values are for. Only floats differ by it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// Handing back unchanged. Floats are their bits, in no useful order.
    Keep,
    /// Sorting as SQL does: all NaNs are one value, the greatest. -0.0 comes before 0.0.
    Order,
    /// Sorting and grouping: as `Order`, but -0.0 is 0.0.
    Equality,
}

/// Turns arrays of one type into values, and back.
#[derive(Clone, Debug)]
pub(crate) struct Codec {
    data_type: DataType,
    domain: Domain,
    purpose: Purpose,
    /// For nested types, intervals and whatever else has no simpler form.
    rows: Option<Arc<RowConverter>>,
}

impl Codec {
    pub(crate) fn new(data_type: &DataType, purpose: Purpose) -> Result<Self> {
        let data_type = plain_type(data_type).clone();
        let domain = words::domain(&data_type).unwrap_or(Domain::Bytes);
        let mut rows = None;
        if domain == Domain::Bytes && !bytes::is_raw(&data_type) {
            let converter = RowConverter::new(vec![SortField::new(data_type.clone())]);
            rows = Some(Arc::new(converter.map_err(|_| {
                invalid!(
                    "values of type {data_type} cannot be compared or kept; cast them to a string"
                )
            })?));
        }
        Ok(Self { data_type, domain, purpose, rows })
    }

    /// The type that values come back as: never a dictionary.
    pub(crate) fn data_type(&self) -> &DataType {
        &self.data_type
    }

    pub(crate) fn domain(&self) -> Domain {
        self.domain
    }
}

/// One of the three kinds of value. NULL is not a value: what stands in its slot is arbitrary.
pub(crate) trait Value:
    Clone + Debug + Default + Ord + Hash + Send + Sync + Serialize + DeserializeOwned + 'static
{
    /// A value still in its column. It sorts as the value does.
    type Ref<'a>: Copy + Ord + Hash;
    /// The values of one array.
    type Column;

    /// The values of `array`, which has the codec's type.
    fn column(codec: &Codec, array: &ArrayRef, level: Level) -> Result<Self::Column>;
    fn at(column: &Self::Column, row: usize) -> Self::Ref<'_>;
    /// The column, if it is the values themselves. A loop over that is the faster.
    fn as_slice(_column: &Self::Column) -> Option<&[Self]> {
        None
    }
    fn borrow(&self) -> Self::Ref<'_>;
    fn own(value: Self::Ref<'_>) -> Self;
    fn compare(value: Self::Ref<'_>, other: &Self) -> Ordering;
    /// The reverse of [`column`](Self::column).
    fn array(codec: &Codec, values: Vec<Self>, nulls: Option<NullBuffer>) -> Result<ArrayRef>;
    fn heap_size(&self) -> usize {
        0
    }

    /// [`array`](Self::array) with a NULL for each `None`.
    fn nullable_array(codec: &Codec, values: Vec<Option<Self>>) -> Result<ArrayRef> {
        let nulls = validity(&values, Option::is_some);
        Self::array(codec, values.into_iter().map(Option::unwrap_or_default).collect(), nulls)
    }
}

/// A value of fixed width.
pub(crate) trait Word:
    From<i64>
    + Copy
    + ArrowNativeType
    + std::ops::Not<Output = Self>
    + for<'a> Value<Ref<'a> = Self, Column = ScalarBuffer<Self>>
{
    const LEAST: Self;
    const GREATEST: Self;

    /// What lowers a pair to a word and its complement, each where that is less.
    #[inline(always)]
    fn pair_lowerer(_: impl Simd) -> impl Fn([Self; 2], Self) -> [Self; 2] {
        |pair, word| [pair[0].min(word), pair[1].min(!word)]
    }
}

/// Evaluates `$body` with `$V` as the [`Value`] type of `$codec`.
macro_rules! with_value {
    ($codec:expr, $V:ident => $body:expr) => {
        match $codec.domain() {
            $crate::value::Domain::Word => {
                type $V = i64;
                $body
            }
            $crate::value::Domain::Wide => {
                type $V = i128;
                $body
            }
            $crate::value::Domain::Bytes => {
                type $V = $crate::value::Bytes;
                $body
            }
        }
    };
}
pub(crate) use with_value;

/// The type without its dictionary or run-end encoding.
pub(crate) fn plain_type(data_type: &DataType) -> &DataType {
    match data_type {
        DataType::Dictionary(_, values) => plain_type(values),
        DataType::RunEndEncoded(_, values) => plain_type(values.data_type()),
        plain => plain,
    }
}

/// A type in words that do not depend on the host's layout of it.
pub(crate) fn describe(data_type: &DataType) -> String {
    use DataType as T;
    match plain_type(data_type) {
        text if text.is_string() => "strings",
        T::Binary | T::LargeBinary | T::BinaryView | T::FixedSizeBinary(_) => {
            "bytes, UUIDs or labels"
        }
        T::Boolean => "booleans",
        T::Timestamp(_, None) => "timestamps without a zone",
        T::Timestamp(..) => "timestamps",
        T::Time32(_) | T::Time64(_) => "times of day",
        T::Date32 | T::Date64 => "dates",
        T::Interval(_) | T::Duration(_) => "intervals",
        T::Decimal32(..) | T::Decimal64(..) | T::Decimal128(..) => "decimals",
        T::Struct(_) => "structs",
        T::List(_) | T::LargeList(_) | T::FixedSizeList(..) => "lists",
        number if number.is_integer() => "integers",
        number if number.is_floating() => "floats",
        other => return other.to_string(),
    }
    .to_owned()
}

/// The array without its dictionary or run-end encoding.
pub(crate) fn plain(array: &ArrayRef) -> Result<ArrayRef> {
    match array.data_type() {
        encoded @ (DataType::Dictionary(..) | DataType::RunEndEncoded(..)) => {
            Ok(arrow_cast::cast(array, plain_type(encoded))?)
        }
        _ => Ok(Arc::clone(array)),
    }
}

/// The validity of these slots, or `None` if all are valid.
pub(crate) fn validity<T>(items: &[T], is_valid: impl Fn(&T) -> bool) -> Option<NullBuffer> {
    Some(NullBuffer::new(BooleanBuffer::collect_bool(items.len(), |index| is_valid(&items[index]))))
        .filter(|nulls| nulls.null_count() > 0)
}

/// The values of a primitive array whose elements are as wide as `T`. The NULL type has zeros.
pub(crate) fn native<T: ArrowNativeType>(array: &dyn Array) -> ScalarBuffer<T> {
    downcast_primitive_array! {
        array => array.values().inner().clone().into(),
        _ => vec![T::default(); array.len()].into(),
    }
}

/// The reverse of [`native`].
pub(crate) fn fixed_width<T: ArrowNativeType>(
    data_type: &DataType,
    values: Vec<T>,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    let data = ArrayData::builder(data_type.clone()).len(values.len()).nulls(nulls);
    Ok(make_array(data.add_buffer(Buffer::from_vec(values)).build()?))
}
