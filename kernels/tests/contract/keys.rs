//! The ways in which key columns spell the model's key numbers.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::types::Int32Type;
use arrow_array::{
    ArrayRef, BooleanArray, DictionaryArray, FixedSizeBinaryArray, Float64Array, Int64Array,
    ListArray, StringArray, UInt16Array,
};
use arrow_cast::cast;
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_schema::{DataType, TimeUnit};

/// Key 1 is NULL in every layout that has keys.
#[derive(Clone, Debug)]
pub enum KeyLayout {
    None,
    /// Small numbers, cast to this type.
    Number(DataType),
    /// Numbers all over the range of `i64`.
    Scattered,
    /// Floats. Key 0 is either zero, and key 2 is a NaN of either sign.
    Float,
    /// Strings from empty to longer than a view holds, cast to this type.
    Text(DataType),
    /// Strings in a dictionary with unused entries, which all batches share.
    SharedDictionary,
    Uuid,
    List,
    /// A boolean, a string and an integer, none of which tells the keys apart alone.
    Three,
}

impl KeyLayout {
    pub fn all() -> Vec<Self> {
        use DataType::*;
        let numbers =
            [Int16, UInt16, Int32, Int64, UInt64, Date32, Decimal128(20, 2), Decimal256(50, 0)];
        let numbers = numbers.into_iter().chain([Timestamp(TimeUnit::Second, None)]);
        let texts =
            [Utf8, LargeUtf8, Utf8View, Binary, BinaryView, Dictionary(Int32.into(), Utf8.into())];
        let others = [
            Self::None,
            Self::Scattered,
            Self::Float,
            Self::SharedDictionary,
            Self::Uuid,
            Self::List,
            Self::Three,
        ];
        others.into_iter().chain(numbers.map(Self::Number)).chain(texts.map(Self::Text)).collect()
    }

    pub fn names(&self) -> &'static [&'static str] {
        match self {
            Self::None => &[],
            Self::Three => &["k0", "k1", "k2"],
            _ => &["k0"],
        }
    }

    /// The key columns of rows with these `keys`.
    pub fn columns(&self, keys: &[u16]) -> Vec<ArrayRef> {
        let present = || keys.iter().map(|&key| (key != 1).then_some(key));
        let numbers =
            |of: fn(i64) -> i64| Int64Array::from_iter(present().map(|key| Some(of(key?.into()))));
        let column: ArrayRef = match self {
            Self::None => return Vec::new(),
            Self::Number(data_type) => {
                let numbers = cast(&numbers(|key| key * 3), &DataType::Int32).unwrap();
                cast(&numbers, data_type).unwrap()
            }
            Self::Scattered => Arc::new(numbers(|key| (key << 50).wrapping_mul(8191) ^ i64::MIN)),
            Self::Float => {
                let float = |(key, sign): (Option<u16>, f64)| match key? {
                    0 => Some(0.0_f64.copysign(sign)),
                    2 => Some(f64::NAN.copysign(sign)),
                    key => Some(f64::from(key) / 4.0),
                };
                Arc::new(Float64Array::from_iter(
                    present().zip([1.0, -1.0].into_iter().cycle()).map(float),
                ))
            }
            Self::Text(data_type) => cast(&texts(present()), data_type).unwrap(),
            Self::SharedDictionary => {
                let entries = texts((0..keys.iter().max().map_or(0, |most| most + 3)).map(Some));
                Arc::new(DictionaryArray::new(UInt16Array::from_iter(present()), Arc::new(entries)))
            }
            Self::Uuid => {
                let bytes =
                    present().map(|key| Some(u128::from(key?).rotate_right(1).to_be_bytes()));
                Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(bytes, 16).unwrap())
            }
            Self::List => {
                let list = |key: u16| {
                    vec![Some(i32::from(key / 3)); usize::from(key).min(1) + usize::from(key % 3)]
                };
                Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(
                    present().map(|key| key.map(list)),
                ))
            }
            Self::Three => {
                return vec![
                    Arc::new(BooleanArray::from_iter(present().map(|key| Some(key? % 2 == 0)))),
                    Arc::new(texts(present().map(|key| Some(key? / 2 % 2 * 3)))),
                    Arc::new(numbers(|key| key / 4)),
                ];
            }
        };
        vec![column]
    }

    /// The key numbers, all below `count`, that result `columns` of `rows` rows spell.
    pub fn read(&self, columns: &[ArrayRef], rows: usize, count: u16) -> Vec<u16> {
        let all: Vec<u16> = (0..count).collect();
        let known: HashMap<_, _> =
            spell(&self.columns(&all), all.len()).into_iter().zip(all).rev().collect();
        spell(columns, rows).iter().map(|spelling| known[spelling]).collect()
    }
}

fn texts(keys: impl Iterator<Item = Option<u16>>) -> StringArray {
    let text = |key: u16| match key % 3 {
        _ if key == 0 => String::new(),
        0 => format!("a shared, long prefix {key}"),
        1 => format!("{key:012}"),
        _ => format!("键{key}"),
    };
    keys.map(|key| key.map(text)).collect()
}

fn spell(columns: &[ArrayRef], rows: usize) -> Vec<String> {
    let options = FormatOptions::new().with_null("NULL");
    let columns: Vec<_> =
        columns.iter().map(|column| ArrayFormatter::try_new(column, &options).unwrap()).collect();
    let row =
        |row| columns.iter().map(|column| format!("{}|", column.value(row))).collect::<String>();
    (0..rows).map(|index| row(index).replace("-0.0|", "0.0|")).collect()
}
