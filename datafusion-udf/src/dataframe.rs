//! Windows without SQL.

use datafusion::error::Result;
use datafusion::prelude::{DataFrame, ident};
use transom::Query;
use transom::sql::Route;

use crate::logical::{Operands, Spec, plan_windows};

/// Adds windows to [`DataFrame`]. Its context needs [`register`](crate::register).
pub trait DataFrameWindows {
    /// Runs `query` over this frame's columns.
    ///
    /// With metrics this is the aggregating form. Without, it is the row form, and an
    /// [`aggregate`](DataFrame::aggregate) that follows is fused as `GROUP BY` is.
    ///
    /// ```
    /// use datafusion::prelude::SessionContext;
    /// use transom_datafusion::DataFrameWindows;
    /// use transom_datafusion::transom::{Duration, Metric, Query, Window};
    ///
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> datafusion::error::Result<()> {
    /// let ctx = SessionContext::new();
    /// transom_datafusion::register(&ctx)?;
    ///
    /// let query = Query::new(Window::tumble(Duration::Integer(25)), "value")
    ///     .metric(Metric::new("total", "sum", &["value"]));
    /// let totals = ctx.sql("SELECT * FROM range(100)").await?.windows(query)?;
    /// assert_eq!(totals.count().await?, 4);
    /// # Ok(())
    /// # }
    /// ```
    fn windows(self, query: Query) -> Result<DataFrame>;
}

impl DataFrameWindows for DataFrame {
    fn windows(self, query: Query) -> Result<DataFrame> {
        let (state, input) = self.into_parts();
        let spec = Spec::new(Route::of(&query), query);
        let mut operands = Operands::default();
        spec.operands().for_each(|name| operands.define(name, ident(name)));
        let plan = plan_windows(input, operands, spec, state.config_options())?;
        Ok(DataFrame::new(state, plan))
    }
}
