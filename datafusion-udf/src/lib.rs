//! Transom's stream windows as DataFusion table functions.
//!
//! ```
//! use datafusion::prelude::SessionContext;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> datafusion::error::Result<()> {
//! let ctx = SessionContext::new();
//! transom_datafusion::register(&ctx)?;
//!
//! let sql = "SELECT window_start, sum(value) FROM tumble(range(100), value, 25) GROUP BY window_start";
//! assert_eq!(ctx.sql(sql).await?.count().await?, 4);
//! # Ok(())
//! # }
//! ```
//!
//! A call passes through four modules: `sql` turns it into a logical node, `logical` optimizes
//! around that node, `planner` chooses operators for it, and `exec` runs the kernels.

#[cfg(feature = "ballista")]
pub mod ballista;
mod checkpoint;
mod dataframe;
mod error;
mod exec;
mod logical;
mod options;
mod planner;
mod sql;
mod watermark;

use std::any::Any;
use std::sync::Arc;

use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::prelude::SessionContext;

pub use checkpoint::{Checkpointer, Member, OperatorState};
pub use dataframe::DataFrameWindows;
pub use options::{LateRows, send_late_rows_to};
pub use transom;
pub use watermark::watermark;

/// Adds `tumble`, `hop`, `cumulate`, `session`, `time_bucket_cut` and `count_window` to `ctx`.
///
/// The context keeps its tables, functions, rules and query planner, but not its prepared
/// statements. Install a query planner of your own first: Transom's wraps it. A second call does
/// nothing.
///
/// This turns `datafusion.sql_parser.enable_subquery_sort_elimination` off, because the `ORDER BY`
/// of a subquery, view or CTE sets a window's input order.
pub fn register(ctx: &SessionContext) -> Result<()> {
    let state = ctx.state_ref();
    let mut state = state.write();
    let host_planner = Arc::clone(state.query_planner());
    if (host_planner.as_ref() as &dyn Any).is::<planner::WindowPlanner>() {
        return Ok(());
    }

    // Only the builder can replace a query planner or put a rule among the others.
    let mut extended = SessionStateBuilder::new_from_existing(state.clone())
        .with_session_id(state.session_id().to_owned())
        .with_optimizer_rules(logical::with_window_rules(state.optimizers()))
        .with_physical_optimizer_rules(planner::with_physical_rules(state.physical_optimizers()))
        .with_query_planner(Arc::new(planner::WindowPlanner::wrapping(host_planner)))
        .build();
    sql::register(&mut extended)?;
    let config = extended.config_mut().options_mut();
    config.sql_parser.enable_subquery_sort_elimination = false;
    options::Options::update(config, |_| ());
    *state = extended;
    Ok(())
}
