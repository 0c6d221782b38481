//! Input rows and values, as the model holds them and as Arrow does.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Float64Type, Int64Type};
use arrow_array::{
    Array, ArrayRef, BooleanArray, Decimal128Array, Float64Array, Int32Array, Int64Array,
    StringArray,
};
use arrow_cast::cast;
use arrow_schema::DataType;

/// One input row. Its time is in the model's ticks, and its key is a number that a
/// [`KeyLayout`](crate::keys::KeyLayout) spells.
#[derive(Clone, Debug, Default)]
pub struct Row {
    pub time: Option<i64>,
    pub key: u16,
    /// Different in every row, and in no useful order.
    pub id: i64,
    /// Eighths, which add up exactly.
    pub x: Option<f64>,
    /// Small integers that often tie.
    pub y: Option<i32>,
    /// Floats with NaN, infinities and both zeros.
    pub wild: Option<f64>,
    /// Integers at the ends of their range.
    pub big: Option<i64>,
    /// Hundredths.
    pub money: Option<i64>,
    pub word: Option<&'static str>,
    pub keep: Option<bool>,
}

impl Row {
    pub fn get(&self, column: &str) -> Value {
        let value = match column {
            "id" => Some(Value::Int(self.id.into())),
            "x" | "single" => self.x.map(Value::Float),
            "y" | "tiny" => self.y.map(|y| Value::Int(y.into())),
            "wild" => self.wild.map(Value::Float),
            "big" => self.big.map(|big| Value::Int(big.into())),
            "money" => self.money.map(|money| Value::Hundredths(money.into())),
            "word" | "view" | "coded" => self.word.map(|word| Value::Text(word.into())),
            "keep" => self.keep.map(|keep| Value::Int(keep.into())),
            _ => panic!("there is no column {column}"),
        };
        value.unwrap_or(Value::Null)
    }
}

/// The columns that [`Row::get`] names. Some repeat another in a different Arrow type.
pub fn value_columns(rows: &[Row]) -> Vec<(&'static str, ArrayRef)> {
    let x = Float64Array::from_iter(rows.iter().map(|row| row.x));
    let y = Int32Array::from_iter(rows.iter().map(|row| row.y));
    let word = StringArray::from_iter(rows.iter().map(|row| row.word));
    let money = Decimal128Array::from_iter(rows.iter().map(|row| row.money.map(i128::from)));
    let coded = DataType::Dictionary(DataType::UInt8.into(), DataType::Utf8.into());
    vec![
        ("single", cast(&x, &DataType::Float32).unwrap()),
        ("tiny", cast(&y, &DataType::Int8).unwrap()),
        ("view", cast(&word, &DataType::Utf8View).unwrap()),
        ("coded", cast(&word, &coded).unwrap()),
        ("x", Arc::new(x)),
        ("y", Arc::new(y)),
        ("word", Arc::new(word)),
        ("money", Arc::new(money.with_precision_and_scale(18, 2).unwrap())),
        ("id", Arc::new(Int64Array::from_iter_values(rows.iter().map(|row| row.id)))),
        ("wild", Arc::new(Float64Array::from_iter(rows.iter().map(|row| row.wild)))),
        ("big", Arc::new(Int64Array::from_iter(rows.iter().map(|row| row.big)))),
        ("keep", Arc::new(BooleanArray::from_iter(rows.iter().map(|row| row.keep)))),
    ]
}

/// A value of any column.
#[derive(Clone, Debug)]
pub enum Value {
    Null,
    Int(i128),
    Hundredths(i128),
    Float(f64),
    Text(String),
    List(Vec<Value>),
}

impl Value {
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    pub fn float(&self) -> Option<f64> {
        match *self {
            Self::Int(int) => Some(int as f64),
            Self::Hundredths(hundredths) => Some(hundredths as f64 / 100.0),
            Self::Float(float) => Some(float),
            _ => None,
        }
    }

    /// SQL's order of two values of one column: the zeros are equal, and NaN is greatest.
    pub fn order(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Int(a), Self::Int(b)) | (Self::Hundredths(a), Self::Hundredths(b)) => a.cmp(b),
            (Self::Text(a), Self::Text(b)) => a.cmp(b),
            _ => {
                let (a, b) = (self.float().unwrap(), other.float().unwrap());
                a.partial_cmp(&b).unwrap_or(a.is_nan().cmp(&b.is_nan()))
            }
        }
    }

    /// The values of a result column. A struct is the list of its fields.
    pub fn read(array: &dyn Array) -> Vec<Self> {
        fn all<T>(items: impl IntoIterator<Item = Option<T>>, of: fn(T) -> Value) -> Vec<Value> {
            items.into_iter().map(|item| item.map_or(Value::Null, of)).collect()
        }
        let to = |data_type| cast(array, &data_type).unwrap();
        match array.data_type() {
            DataType::Float32 | DataType::Float64 => {
                all(to(DataType::Float64).as_primitive::<Float64Type>(), Self::Float)
            }
            DataType::Decimal128(_, 2) => {
                all(array.as_primitive::<Decimal128Type>(), Self::Hundredths)
            }
            DataType::Utf8 | DataType::Utf8View => {
                all(to(DataType::Utf8).as_string::<i32>(), |text| Self::Text(text.into()))
            }
            DataType::List(_) => {
                all(array.as_list::<i32>().iter(), |items| Self::List(Self::read(&items)))
            }
            DataType::Struct(_) => {
                let fields: Vec<_> =
                    array.as_struct().columns().iter().map(|field| Self::read(field)).collect();
                let row = |row: usize| {
                    Self::List(fields.iter().map(|field| field[row].clone()).collect())
                };
                (0..array.len()).map(row).collect()
            }
            _ => all(to(DataType::Int64).as_primitive::<Int64Type>(), |int| Self::Int(int.into())),
        }
    }
}

/// Exact, apart from the last digits of floats.
impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Null, Self::Null) => true,
            (Self::Int(a), Self::Int(b)) | (Self::Hundredths(a), Self::Hundredths(b)) => a == b,
            (Self::Text(a), Self::Text(b)) => a == b,
            (Self::List(a), Self::List(b)) => a == b,
            (Self::Float(a), Self::Float(b)) if a.is_finite() => {
                (a - b).abs() <= 1e-9 * a.abs().max(1.0)
            }
            (Self::Float(a), Self::Float(b)) => a == b || (a.is_nan() && b.is_nan()),
            _ => false,
        }
    }
}
