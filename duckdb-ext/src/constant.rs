//! Scalar functions whose value is settled when they are bound.

use arrow_schema::DataType;
use transom::Result;

use crate::bridge::ColumnType;
use crate::ffi::{Arguments, Context, LogicalType, ScalarFunction, Value, Vector};

/// Computes a value of this type from the arguments' types or from the catalog.
pub struct Constant(pub DataType, pub fn(Arguments, Context) -> Result<Value>);

impl ScalarFunction for Constant {
    type Bound = Value;

    fn return_type(&self, _: Arguments, context: Context) -> Result<LogicalType> {
        Ok(ColumnType::for_arrow(context, &self.0)?.into_logical())
    }

    fn bind(&self, arguments: Arguments, context: Context) -> Result<Value> {
        self.1(arguments, context)
    }

    fn run(&self, value: &Value, _: &[Vector], result: Vector) -> Result<()> {
        result.repeat(value, result.rows()?)
    }
}
