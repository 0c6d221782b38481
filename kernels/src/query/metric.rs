//! One aggregate column of the output.

use std::fmt;
use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, Float64Array, Int64Array, StringArray};
use arrow_schema::DataType;
use serde::{Deserialize, Serialize};

use crate::aggregate::Custom;
use crate::{Duration, Fill};

/// A constant argument, such as a quantile's `q`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Literal {
    /// `true` or `false`
    Bool(bool),
    /// A whole number.
    Integer(i64),
    /// Any other number.
    Float(f64),
    /// A string.
    Text(String),
}

impl Literal {
    /// An array of this one value as `data_type`, if that type can hold it.
    pub(crate) fn array(&self, data_type: &DataType) -> Option<ArrayRef> {
        let array: ArrayRef = match self {
            Self::Float(value) if data_type.is_integer() && value.fract() != 0.0 => return None,
            Self::Integer(_) | Self::Float(_) if data_type.is_temporal() => return None,
            Self::Bool(value) => Arc::new(BooleanArray::from(vec![*value])),
            Self::Integer(value) => Arc::new(Int64Array::from(vec![*value])),
            // Scaled as a float, 1.1 would become 1.100000000000000128.
            Self::Float(value)
                if matches!(
                    data_type,
                    DataType::Decimal128(_, 0..) | DataType::Decimal64(_, 0..)
                ) =>
            {
                Arc::new(StringArray::from(vec![value.to_string()]))
            }
            Self::Float(value) => Arc::new(Float64Array::from(vec![*value])),
            Self::Text(value) => Arc::new(StringArray::from(vec![value.as_str()])),
        };
        arrow_cast::cast(&array, data_type).ok().filter(|cast| cast.null_count() == 0)
    }
}

impl fmt::Display for Literal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(value) => value.fmt(f),
            Self::Integer(value) => value.fmt(f),
            Self::Float(value) => value.fmt(f),
            Self::Text(value) => write!(f, "'{value}'"),
        }
    }
}

/// One term of the `ORDER BY` inside `first` or `last`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SortKey {
    /// The input column to sort by.
    pub column: String,
    /// Whether greater values come first.
    pub descending: bool,
    /// Whether NULLs come before all values.
    pub nulls_first: bool,
}

/// The aggregate that a [`Metric`] computes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Function {
    /// A built-in aggregate, by any of its names in any case.
    Builtin(String),
    /// A user's aggregate or function. Serializing it is an error.
    #[serde(skip)]
    Custom(Custom),
}

/// An aggregate over input columns, and the name of its output column.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Metric {
    /// The name of the output column.
    pub name: String,
    /// The aggregate.
    pub function: Function,
    /// The input columns that it reads. `count` with none counts rows.
    pub args: Vec<String>,
    /// The constants that follow the columns.
    pub params: Vec<Literal>,
    /// A boolean input column. Only rows where it is true count.
    pub filter: Option<String>,
    /// Replaces time order in `first`, `last` and their relatives.
    pub order_by: Vec<SortKey>,
    /// In a hop, aggregates only this last part of each window.
    pub tail: Option<Duration>,
    /// The value in empty windows, if the query fills them.
    pub fill: Fill,
}

impl Metric {
    /// The built-in aggregate `function` of the columns `args`, in an output column `name`.
    pub fn new(name: &str, function: &str, args: &[&str]) -> Self {
        Self::of(name, Function::Builtin(function.to_owned()), args)
    }

    /// A user's aggregate of the columns `args`, in an output column `name`.
    pub fn custom(name: &str, function: Custom, args: &[&str]) -> Self {
        Self::of(name, Function::Custom(function), args)
    }

    /// Sets the constants that follow the columns.
    pub fn with_params(mut self, params: impl IntoIterator<Item = Literal>) -> Self {
        self.params = params.into_iter().collect();
        self
    }

    /// Sets the value in empty windows.
    pub fn with_fill(mut self, fill: Fill) -> Self {
        self.fill = fill;
        self
    }

    fn of(name: &str, function: Function, args: &[&str]) -> Self {
        Self {
            name: name.to_owned(),
            function,
            args: args.iter().map(|&arg| arg.to_owned()).collect(),
            params: Vec::new(),
            filter: None,
            order_by: Vec::new(),
            tail: None,
            fill: Fill::Empty,
        }
    }
}
