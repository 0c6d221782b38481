//! Windows on an Apache Ballista cluster.
//!
//! The `transom-ballista` program is a scheduler, an executor and a client built from these
//! functions. Call them yourself to add functions or object stores: register those on a context,
//! and pass it to each.
//!
//! ```no_run
//! use datafusion::prelude::{ParquetReadOptions, SessionContext};
//!
//! # async fn example() -> datafusion::error::Result<()> {
//! let ctx = transom_datafusion::ballista::connect(&SessionContext::new(), "localhost:50050")?;
//! ctx.register_parquet("trades", "/data/trades/", ParquetReadOptions::default()).await?;
//! let bars = "SELECT * FROM tumble(trades, ts, '1 minute', metrics => 'last(price) AS close')";
//! ctx.sql(bars).await?.show().await
//! # }
//! ```

mod codec;
mod serve;
mod wire;

use std::sync::Arc;

use ballista_core::config::TaskSchedulingPolicy;
use ballista_core::extension::{SessionConfigExt, SessionStateExt};
use ballista_core::optimizer::with_ballista_optimizer_rules;
use ballista_executor::executor_process::ExecutorProcessConfig;
use ballista_scheduler::config::SchedulerConfig;
use datafusion::error::Result;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::prelude::{SessionConfig, SessionContext};

use crate::options::Options;
use crate::planner::cluster::ClusterPlanner;
use codec::Codec;
pub use serve::serve;

/// Executors ask for work. A scheduler that pushes it never gets back the cores of the tasks that it
/// cancels when an executor is lost, so later queries can wait for ever.
const SCHEDULING: TaskSchedulingPolicy = TaskSchedulingPolicy::PullStaged;

/// A context like `ctx` that has Transom's windows, and runs its queries on the cluster whose
/// scheduler is at `host:port`. The first query makes the connection.
pub fn connect(ctx: &SessionContext, scheduler: &str) -> Result<SessionContext> {
    let mut state = with_windows(ctx.state())?;
    *state.config_mut() =
        state.config().clone().with_ballista_logical_extension_codec(Codec::new(ctx));
    Ok(SessionContext::new_with_state(state.upgrade_for_ballista(format!("http://{scheduler}"))?))
}

/// What to [`serve`]: a scheduler with Transom's windows and the functions and object stores of `ctx`.
pub fn scheduler_config(ctx: &SessionContext) -> SchedulerConfig {
    let template = ctx.state();
    let session = move |config| {
        let state = SessionStateBuilder::new_from_existing(template.clone())
            .with_config(config)
            .with_runtime_env(runtime(&template).build_arc()?)
            .with_optimizer_rules(with_ballista_optimizer_rules(template.optimizers()));
        let local = with_windows(state.build())?;
        let planner = Arc::new(ClusterPlanner::new(&local));
        Ok(SessionStateBuilder::new_from_existing(local).with_query_planner(planner).build())
    };
    SchedulerConfig {
        scheduling_policy: SCHEDULING,
        override_session_builder: Some(Arc::new(session)),
        override_config_producer: Some(Arc::new(settings)),
        override_logical_codec: Some(Codec::new(ctx)),
        override_physical_codec: Some(Codec::new(ctx)),
        ..SchedulerConfig::default()
    }
}

/// An executor with Transom's operators and the functions and object stores of `ctx`.
pub fn executor_config(ctx: &SessionContext) -> ExecutorProcessConfig {
    let template = ctx.state();
    ExecutorProcessConfig {
        task_scheduling_policy: SCHEDULING,
        override_function_registry: Some(Arc::new((&template).into())),
        override_runtime_producer: Some(Arc::new(move |_| runtime(&template).build_arc())),
        override_config_producer: Some(Arc::new(settings)),
        override_logical_codec: Some(Codec::new(ctx)),
        override_physical_codec: Some(Codec::new(ctx)),
        ..ExecutorProcessConfig::default()
    }
}

fn with_windows(state: SessionState) -> Result<SessionState> {
    let ctx = SessionContext::new_with_state(state);
    crate::register(&ctx)?;
    Ok(ctx.state())
}

/// The settings that a client's are applied to. Those that are missing here are dropped.
fn settings() -> SessionConfig {
    let mut config = SessionConfig::new_with_ballista();
    Options::update(config.options_mut(), |_| ());
    config
}

/// Shares the disk and the object stores, but no cache: a list of files would go stale.
fn runtime(template: &SessionState) -> RuntimeEnvBuilder {
    RuntimeEnvBuilder::from_runtime_env(template.runtime_env())
        .with_cache_manager(Default::default())
}
