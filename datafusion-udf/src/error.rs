//! The kernels' errors as DataFusion's.

use datafusion::error::{DataFusionError, Result};

pub(crate) trait KernelResult<T> {
    /// Reports a failure as a fault in the query.
    fn or_plan_error(self) -> Result<T>;
    /// Reports a failure as one that the data caused.
    fn or_exec_error(self) -> Result<T>;
}

impl<T> KernelResult<T> for transom::Result<T> {
    fn or_plan_error(self) -> Result<T> {
        self.map_err(|error| DataFusionError::Plan(error.to_string()))
    }

    fn or_exec_error(self) -> Result<T> {
        self.map_err(|error| DataFusionError::Execution(error.to_string()))
    }
}
