//! Users' own aggregates.

use std::fmt;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::DataType;

use super::collect::Collect;
use super::function::{Function, WholeWindow};
use super::{Accumulator, Aggregate, erase};
use crate::Result;

type Build = dyn Fn(&[DataType]) -> Result<Box<dyn Accumulator>> + Send + Sync;

/// A user's aggregate or function, for [`Metric::custom`](crate::Metric::custom).
///
/// ```
/// use std::sync::Arc;
///
/// use arrow_array::{ArrayRef, Int64Array, cast::AsArray, types::Int64Type};
/// use arrow_schema::DataType;
/// use transom::aggregate::{Aggregate, Custom, Rows};
/// use transom::{Metric, Result};
///
/// struct BitOr;
///
/// impl Aggregate for BitOr {
///     type State = i64;
///
///     fn data_types(&self) -> Vec<DataType> {
///         vec![DataType::Int64]
///     }
///     fn empty(&self) -> i64 {
///         0
///     }
///     fn update(&self, rows: &Rows<'_>, states: &mut [i64]) -> Result<()> {
///         let values = rows.args()[0].as_primitive::<Int64Type>();
///         rows.for_each(states, |state, row| *state |= values.value(row));
///         Ok(())
///     }
///     fn merge(&self, into: &mut i64, from: &i64) {
///         *into |= from;
///     }
///     fn finish(&self, states: Vec<i64>) -> Result<Vec<ArrayRef>> {
///         Ok(vec![Arc::new(Int64Array::from(states))])
///     }
/// }
///
/// let flags = Metric::custom("flags", Custom::aggregate(BitOr), &["status"]);
/// ```
#[derive(Clone)]
pub struct Custom {
    build: Arc<Build>,
    uses_order: bool,
}

impl Custom {
    /// An incremental aggregate.
    pub fn aggregate(aggregate: impl Aggregate) -> Self {
        let prototype = erase(aggregate);
        Self { build: Arc::new(move |_| Ok(prototype.fresh())), uses_order: false }
    }

    /// A function of each window's rows, which returns one value of `data_type`.
    ///
    /// It gets the metric's arguments as the columns `f0`, `f1` and so on, in time order and with
    /// their NULLs. A window without rows is NULL, and the function is not called for it.
    ///
    /// ```
    /// use std::sync::Arc;
    ///
    /// use arrow_array::{Int64Array, cast::AsArray, types::Float64Type};
    /// use arrow_schema::DataType;
    /// use transom::{Metric, aggregate::Custom};
    ///
    /// let upticks = Custom::function(DataType::Int64, |rows| {
    ///     let prices = rows.column(0).as_primitive::<Float64Type>().values();
    ///     let count = prices.windows(2).filter(|pair| pair[1] > pair[0]).count();
    ///     Ok(Arc::new(Int64Array::from(vec![count as i64])))
    /// });
    /// let metric = Metric::custom("upticks", upticks, &["price"]);
    /// ```
    pub fn function(
        data_type: DataType,
        function: impl Fn(&RecordBatch) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Self {
        let function: Arc<Function> = Arc::new(function);
        let build = move |types: &[DataType]| {
            let (data_type, function) = (data_type.clone(), Arc::clone(&function));
            Ok(erase(WholeWindow { rows: Collect::new(types)?, data_type, function }))
        };
        Self { build: Arc::new(build), uses_order: true }
    }

    /// Says that the aggregate reads [`Rows::positions`](super::Rows::positions). Hosts pay for row
    /// numbers only then.
    pub fn ordered(self) -> Self {
        Self { uses_order: true, ..self }
    }

    pub(crate) fn uses_order(&self) -> bool {
        self.uses_order
    }

    /// Its accumulator for arguments of these types.
    pub(crate) fn build(&self, types: &[DataType]) -> Result<Box<dyn Accumulator>> {
        (self.build)(types)
    }
}

impl fmt::Debug for Custom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Custom")
    }
}
