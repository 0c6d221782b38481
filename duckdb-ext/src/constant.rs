//! Scalar functions whose value is settled when they are bound.

use transom::Result;

use crate::ffi::{Arguments, Context, LogicalType, ScalarFunction, Value, Vector};

/// Computes its value from the arguments' types or from the catalog.
pub struct Constant(pub fn(Arguments, Context) -> Result<Value>);

impl ScalarFunction for Constant {
    type Bound = Value;

    fn return_type(&self, arguments: Arguments, context: Context) -> Result<LogicalType> {
        self.bind(arguments, context)?.logical_type()
    }

    fn bind(&self, arguments: Arguments, context: Context) -> Result<Value> {
        self.0(arguments, context)
    }

    fn run(&self, value: &Value, _: &[Vector], result: Vector) -> Result<()> {
        result.repeat(value, result.rows()?)
    }
}
