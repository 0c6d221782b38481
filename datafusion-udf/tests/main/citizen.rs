//! What DataFusion expects of an operator: pushdown, metrics, memory limits and cancellation.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use async_trait::async_trait;
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::context::QueryPlanner;
use datafusion::execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::memory_pool::{FairSpillPool, GreedyMemoryPool, MemoryPool};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::logical_expr::{Expr, LogicalPlan, TableType};
use datafusion::physical_plan::execution_plan::EvaluationType;
use datafusion::physical_plan::{
    ExecutionPlan, ExecutionPlanProperties, PhysicalExpr, StatisticsArgs, StatisticsContext,
    collect, common, execute_stream, execute_stream_partitioned,
};
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};
use datafusion::prelude::{SessionConfig, SessionContext};
use futures::{FutureExt, StreamExt};

use crate::live::feeds;
use crate::support::{batches, error, explain, lines, physical_plan, rows, session, sorted};

fn numbers(rows: u64) -> String {
    format!("(SELECT value AS ts, value * 7919 % 5000 AS k, value % 10 AS v FROM range({rows}))")
}

fn with_runtime(runtime: RuntimeEnvBuilder, partitions: usize) -> SessionContext {
    let config = SessionConfig::new().with_target_partitions(partitions).with_batch_size(512);
    let ctx = SessionContext::new_with_config_rt(config, runtime.build_arc().unwrap());
    transom_datafusion::register(&ctx).unwrap();
    ctx
}

/// The sum of a metric over all the window operators in `plan`.
fn metric(plan: &Arc<dyn ExecutionPlan>, name: &str) -> usize {
    let own = plan.metrics().filter(|_| plan.name() == "WindowAggregateExec").unwrap_or_default();
    let own: usize = own
        .iter()
        .filter(|metric| metric.value().name() == name)
        .map(|metric| metric.value().as_usize())
        .sum();
    own + plan.children().into_iter().map(|child| metric(child, name)).sum::<usize>()
}

/// The topmost operator with this name.
fn operator(plan: &Arc<dyn ExecutionPlan>, name: &str) -> Arc<dyn ExecutionPlan> {
    if plan.name() == name { Arc::clone(plan) } else { operator(plan.children()[0], name) }
}

async fn run(ctx: &SessionContext, sql: &str) -> (Vec<String>, Arc<dyn ExecutionPlan>) {
    let plan = physical_plan(ctx, sql).await;
    let result = collect(Arc::clone(&plan), ctx.task_ctx())
        .await
        .unwrap_or_else(|error| panic!("{sql}\n{error}"));
    (sorted(lines(&result)), plan)
}

#[tokio::test(flavor = "multi_thread")]
async fn state_ten_times_the_pool_spills() {
    let input = numbers(200_000);
    for windows in [
        format!("tumble({input}, ts, 1000, by => 'k', metrics => 'sum(v) AS n, first(ts) AS m')"),
        format!("tumble({input}, ts, 1, metrics => 'sum(v) AS n, last(k) AS m')"),
        format!(
            "hop({input}, ts, 5000, 15000, by => 'k', metrics => 'count(*) AS n, median(ts) AS m')"
        ),
        format!("session({input}, ts, 10, by => 'k', metrics => 'sum(v) AS n, bit_xor(ts) AS m')"),
    ] {
        let sql = format!("SELECT count(*), sum(n * (window_end % 1009)), sum(m) FROM {windows}");
        let (expected, plan) = run(&with_runtime(RuntimeEnvBuilder::new(), 1), &sql).await;
        let size = metric(&plan, "peak_mem_used") / 10;
        let pools: [(Arc<dyn MemoryPool>, _); 2] =
            [(Arc::new(GreedyMemoryPool::new(size)), 1), (Arc::new(FairSpillPool::new(size)), 4)];
        for (pool, partitions) in pools {
            let ctx = with_runtime(
                RuntimeEnvBuilder::new().with_memory_pool(Arc::clone(&pool)),
                partitions,
            );
            let (result, plan) = run(&ctx, &sql).await;
            assert_eq!(result, expected, "{windows}");
            assert!(metric(&plan, "spilled_bytes") > 0);
            drop(plan);
            assert_eq!((pool.reserved(), ctx.runtime_env().disk_manager.used_disk_space()), (0, 0));
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn count_windows_in_time_order_spill_through_a_sort() {
    let windows = format!(
        "count_window({}, 'nullif(k, 7)', 50, slide => 20, by => 'v', metrics => 'first(ts) AS a, sum(ts) AS b')",
        numbers(200_000)
    );
    let sql = format!(
        "SELECT count(*), sum(a * window_end), sum(b % 1009 * window_start) FROM {windows}"
    );
    let limited = with_runtime(RuntimeEnvBuilder::new().with_memory_limit(450_000, 1.0), 4);
    batches(&limited, "SET datafusion.execution.sort_spill_reservation_bytes = 50000").await;
    assert_eq!(
        rows(&limited, &sql).await,
        rows(&with_runtime(RuntimeEnvBuilder::new(), 4), &sql).await
    );
}

#[tokio::test]
async fn a_replay_fits_a_small_pool() {
    let sql = format!(
        "SELECT sum(n) FROM tumble({}, ts, 100, by => 'v', watermark => 5, metrics => 'count(*) AS n')",
        numbers(200_000)
    );
    assert_eq!(
        rows(&with_runtime(RuntimeEnvBuilder::new().with_memory_limit(500_000, 1.0), 2), &sql)
            .await,
        ["200000"]
    );
}

#[tokio::test]
async fn without_a_disk_a_full_pool_is_an_error() {
    let no_disk = DiskManagerBuilder::default().with_mode(DiskManagerMode::Disabled);
    let ctx = with_runtime(
        RuntimeEnvBuilder::new().with_memory_limit(100_000, 1.0).with_disk_manager_builder(no_disk),
        1,
    );
    let message = error(
        &ctx,
        &format!("SELECT * FROM tumble({}, ts, 1, metrics => 'sum(v)')", numbers(100_000)),
    )
    .await;
    assert!(
        message.contains("Resources exhausted") && message.contains("WindowAggregateExec"),
        "{message}"
    );
}

#[tokio::test]
async fn dropping_the_result_stops_the_work() {
    let ctx = with_runtime(RuntimeEnvBuilder::new(), 4);
    let pool = Arc::clone(&ctx.runtime_env().memory_pool);
    let sql = format!("SELECT * FROM tumble({}, ts, 1000, metrics => 'sum(v)')", numbers(1 << 50));
    let plan = physical_plan(&ctx, &sql).await;
    let mut result = execute_stream(Arc::clone(&plan), ctx.task_ctx()).unwrap();
    for _ in 0..20 {
        assert!(result.next().now_or_never().is_none());
        tokio::task::yield_now().await;
    }
    assert!(metric(&plan, "input_rows") > 0 && pool.reserved() > 0);

    drop(result);
    for _ in 0..20 {
        tokio::task::yield_now().await;
    }
    assert_eq!(pool.reserved(), 0);
}

#[tokio::test]
async fn one_partition_of_the_result_leaves_nothing_in_the_plan() {
    let ctx = with_runtime(RuntimeEnvBuilder::new(), 4);
    let sql = format!("SELECT * FROM tumble({}, ts, 1, metrics => 'sum(v)')", numbers(20_000));
    let plan = physical_plan(&ctx, &sql).await;
    assert_eq!(plan.output_partitioning().partition_count(), 4);
    let mut partition = plan.execute(2, ctx.task_ctx()).unwrap();
    partition.next().await.unwrap().unwrap();
    assert!(ctx.runtime_env().memory_pool.reserved() > 0);

    drop(partition);
    assert_eq!(ctx.runtime_env().memory_pool.reserved(), 0);
}

#[tokio::test]
async fn partitions_can_be_read_one_after_another_in_any_order() {
    let sql = format!("SELECT * FROM tumble({}, ts, 1, metrics => 'sum(v)')", numbers(50_000));
    for (pool, spills) in [(1 << 30, false), (400_000, true)] {
        let ctx = with_runtime(RuntimeEnvBuilder::new().with_memory_limit(pool, 1.0), 4);
        let (plan, mut result) = (physical_plan(&ctx, &sql).await, Vec::new());
        for partition in [3, 0, 2, 1] {
            let batches = plan.execute(partition, ctx.task_ctx()).unwrap();
            result.extend(common::collect(batches).await.unwrap());
        }
        assert_eq!((lines(&result).len(), metric(&plan, "spilled_bytes") > 0), (50_000, spills));
    }
}

#[tokio::test]
async fn the_operator_declares_its_tasks_and_has_its_metrics_from_the_start() {
    let ctx = with_runtime(RuntimeEnvBuilder::new(), 4);
    let sql = format!("SELECT * FROM tumble({}, ts, 10, metrics => 'sum(v)')", numbers(20_000));
    let windows = operator(&physical_plan(&ctx, &sql).await, "WindowAggregateExec");
    assert_eq!(windows.properties().evaluation_type, EvaluationType::Eager);

    let partitions = execute_stream_partitioned(Arc::clone(&windows), ctx.task_ctx()).unwrap();
    let at_the_start = windows.metrics().unwrap().iter().count();
    for batches in partitions {
        common::collect(batches).await.unwrap();
    }
    assert_eq!(windows.metrics().unwrap().iter().count(), at_the_start);
    assert_eq!(metric(&windows, "input_rows"), 20_000);
}

#[tokio::test]
async fn a_join_to_a_table_shows_its_expressions() {
    let ctx = session(1);
    let [_feed] = feeds(&ctx, "t", DataType::Int64);
    let sql = "SELECT v FROM t JOIN (VALUES ('a'), ('b')) names(name) ON name = k";
    let (join, mut seen) =
        (operator(&physical_plan(&ctx, sql).await, "LookupJoinExec"), Vec::new());
    let mut visit = |expr: &Arc<dyn PhysicalExpr>| {
        seen.push(expr.to_string());
        Ok(TreeNodeRecursion::Continue)
    };
    join.apply_expressions(&mut visit).unwrap();
    assert_eq!(seen[..2], ["name@0", "k@0"]);
}

#[tokio::test]
async fn a_filter_on_the_bounds_or_keys_prunes_the_scan() {
    let (ctx, folder) = (session(1), tempfile::tempdir().unwrap());
    let file = folder.path().join("t.parquet").display().to_string();
    batches(
        &ctx,
        &format!("COPY {} TO '{file}' OPTIONS ('max_row_group_size' '1000')", numbers(10_000)),
    )
    .await;
    for windows in [
        format!(
            "(SELECT window_start, v, count(*) AS n FROM hop('{file}', ts, 100, 500) GROUP BY window_start, v)"
        ),
        format!(
            "hop('{file}', ts, 100, 500, by => 'v', metrics => 'count(*) AS n, max(k) AS unused')"
        ),
    ] {
        let sql = format!(
            "SELECT sum(n) FROM {windows} WHERE window_start BETWEEN 4100 AND 4200 AND v = 3"
        );
        let (result, plan) = run(&ctx, &sql).await;
        assert_eq!((result, metric(&plan, "input_rows")), (vec!["100".to_owned()], 60));

        let analyzed = lines(&batches(&ctx, &format!("EXPLAIN ANALYZE {sql}")).await).concat();
        for expected in [
            "projection=[ts, v]",
            "row_groups_pruned_statistics=10 total → 1 matched",
            "input_rows=60",
        ] {
            assert!(analyzed.contains(expected), "no {expected} in {analyzed}");
        }
    }
}

#[tokio::test]
async fn the_row_form_keeps_its_inputs_order_and_estimates_its_rows() {
    let ctx = session(1);
    let sql = "SELECT * FROM hop(range(1000), value, 10, 30) ORDER BY value";
    let plan = explain(&ctx, sql).await;
    assert!(!plan.contains("SortExec"), "{plan}");

    batches(&ctx, "CREATE TABLE t AS SELECT * FROM range(1000)").await;
    let plan = physical_plan(&ctx, "SELECT * FROM hop(t, value, 10, 30)").await;
    let statistics =
        StatisticsContext::new().compute(plan.as_ref(), &StatisticsArgs::new()).unwrap();
    assert_eq!(statistics.num_rows, Precision::Inexact(3000));
}

#[tokio::test]
async fn a_plan_can_run_twice() {
    let ctx = session(1);
    batches(&ctx, &format!("CREATE TABLE t AS {}", numbers(1000))).await;
    let (first, plan) = run(&ctx, "SELECT * FROM tumble(t, ts, 100, metrics => 'sum(v)')").await;
    assert_eq!(sorted(lines(&collect(plan, ctx.task_ctx()).await.unwrap())), first);
}

#[tokio::test]
async fn windows_start_afresh_in_each_round_of_a_recursive_query() {
    let sql = "WITH RECURSIVE r(t, n) AS (SELECT 1 AS t, 0 AS n UNION ALL
                 SELECT window_end, m + 1 FROM tumble(r, t, 10, metrics => 'max(n) AS m') WHERE m < 3)
               SELECT * FROM r";
    assert_eq!(rows(&session(4), sql).await, ["1 0", "10 1", "20 2", "30 3"]);
}

/// A table whose scan is a finished plan.
#[derive(Debug)]
struct PlannedTable(Arc<dyn ExecutionPlan>);

#[async_trait]
impl TableProvider for PlannedTable {
    fn schema(&self) -> SchemaRef {
        self.0.schema()
    }

    fn table_type(&self) -> TableType {
        TableType::View
    }

    async fn scan(
        &self,
        _: &dyn Session,
        _: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::clone(&self.0))
    }
}

#[tokio::test]
async fn a_plan_that_is_optimized_again_keeps_its_input_order() {
    let ctx = session(4);
    let input =
        "(SELECT value / 500 AS ts, value AS v FROM range(1000) ORDER BY value * 7 % 1000 DESC)";
    let sql = format!("SELECT a FROM tumble({input}, ts, 1, metrics => 'first(v) AS a')");
    ctx.register_table("planned", Arc::new(PlannedTable(physical_plan(&ctx, &sql).await))).unwrap();
    assert_eq!(rows(&ctx, "SELECT * FROM planned").await, ["428", "857"]);
}

#[derive(Debug, Default)]
struct CountingPlanner(AtomicUsize);

#[async_trait]
impl QueryPlanner for CountingPlanner {
    async fn create_physical_plan(
        &self,
        plan: &LogicalPlan,
        session: &dyn Session,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        self.0.fetch_add(1, Ordering::Relaxed);
        DefaultPhysicalPlanner::default().create_physical_plan(plan, session).await
    }
}

#[tokio::test]
async fn registering_keeps_the_session_and_its_planner() {
    let planner = Arc::new(CountingPlanner::default());
    let state = SessionStateBuilder::new()
        .with_default_features()
        .with_query_planner(Arc::clone(&planner) as _);
    let ctx = SessionContext::new_with_state(state.build());
    batches(&ctx, "CREATE VIEW t AS SELECT * FROM range(10)").await;
    let (id, before) = (ctx.state().session_id().to_owned(), planner.0.load(Ordering::Relaxed));
    transom_datafusion::register(&ctx).unwrap();
    transom_datafusion::register(&ctx).unwrap();

    assert_eq!(
        rows(&ctx, "SELECT s FROM tumble(t, value, 5, metrics => 'sum(value) AS s')").await,
        ["10", "35"]
    );
    assert_eq!(
        planner.0.load(Ordering::Relaxed) - before,
        2,
        "once for the input, and once for the rest"
    );
    assert_eq!(ctx.state().session_id(), id);
}
