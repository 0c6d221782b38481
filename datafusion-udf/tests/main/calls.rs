//! The ways to write a call.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::datatypes::{DataType, Int64Type};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::functions_aggregate::sum::sum;
use datafusion::logical_expr::{Accumulator, Volatility, create_udaf};
use datafusion::prelude::{SessionContext, col};
use transom_datafusion::DataFrameWindows;
use transom_datafusion::transom::{Metric, Query, Window};

use crate::support::{batches, error, explain, lines, rows, session, sorted};

async fn trades() -> SessionContext {
    let ctx = session(2);
    let values = "('2025-01-06 09:30:10', 'a', 1), ('2025-01-06 09:30:50', 'a', 2), ('2025-01-06 09:31:20', 'a', 4),
                  ('2025-01-06 09:30:20', 'b', 8), (NULL, 'b', 16)";
    batches(
        &ctx,
        &format!("CREATE TABLE t (ts TIMESTAMP, k VARCHAR, v BIGINT) AS VALUES {values}"),
    )
    .await;
    ctx
}

const TOTALS: [&str; 2] = ["2025-01-06T09:30:00 11", "2025-01-06T09:31:00 4"];

#[tokio::test]
async fn every_spelling_of_the_input_gives_the_same_windows() {
    let (ctx, folder) = (trades().await, tempfile::tempdir().unwrap());
    let file = folder.path().join("My trades.parquet").display().to_string();
    batches(&ctx, &format!("COPY t TO '{file}'")).await;
    batches(&ctx, "CREATE VIEW recent AS SELECT * FROM t WHERE v > 0").await;
    for call in [
        "tumble('t', 'ts', '1 minute')",
        "TUMBLE(T, TS, INTERVAL '1' MINUTE) AS w",
        "tumble(public.t, ts, '1m')",
        "tumble(t, ts, INTERVAL '20 seconds' + INTERVAL '40 seconds', origin => date_trunc('day', now()))",
        "time_bucket_cut(t, ts, [DATE '2025-01-06' + TIME '09:30:00', '2025-01-06 09:31', '2025-01-06 ' || '09:32'])",
        "tumble('recent', 'ts', '1m')",
        "tumble(cte, ts, '1m')",
        "tumble('(SELECT * FROM cte WHERE v IN (SELECT v FROM recent))', 'ts', '1m')",
        "tumble((SELECT t.* FROM t JOIN recent r USING (v)), ts, '1m')",
        "tumble((SELECT * FROM t a JOIN (SELECT v AS u, k FROM t) b ON a.v = b.u), ts, '1m')",
        "tumble(hop(t, ts, '1h', '1h'), ts, '1m')",
        "tumble(t, ts, '1m', filter => 'k IN (SELECT k FROM recent)')",
        "TABLE(TUMBLE(TABLE(t), DESCRIPTOR(ts), INTERVAL '1' MINUTES))",
        "TABLE(TUMBLE(DATA => TABLE(t), TIMECOL => DESCRIPTOR(ts), SIZE => INTERVAL '1' MINUTE))",
        &format!("tumble('{file}', 'ts', '1m')"),
    ] {
        let sql = format!(
            "WITH cte AS (SELECT * FROM t) SELECT window_start, sum(v) FROM {call} GROUP BY 1"
        );
        assert_eq!(rows(&ctx, &sql).await, TOTALS, "{call}");
    }
}

#[tokio::test]
async fn views_and_parameters_stay_fused() {
    let ctx = trades().await;
    batches(
        &ctx,
        "CREATE VIEW minutes AS SELECT window_start AS minute, v * 2 AS w FROM tumble(t, ts, '1m')",
    )
    .await;
    let select =
        "SELECT minute, sum(w + $1) FROM minutes WHERE w < $2 GROUP BY minute HAVING count(*) > $3";
    batches(&ctx, &format!("PREPARE totals(BIGINT, BIGINT, BIGINT) AS {select}")).await;
    assert_eq!(rows(&ctx, "EXECUTE totals(100, 10, 1)").await, ["2025-01-06T09:30:00 206"]);
    assert!(explain(&ctx, "EXECUTE totals(100, 10, 1)").await.contains("WindowAggregateExec"));

    let inside =
        "SELECT s FROM tumble(t, ts, '1h', filter => 'v < $1', metrics => 'sum(v) + $2 AS s')";
    let bound = ctx
        .sql(inside)
        .await
        .unwrap()
        .with_param_values(vec![ScalarValue::from(4_i64), 100_i64.into()]);
    assert_eq!(lines(&bound.unwrap().collect().await.unwrap()), ["103"]);
}

#[tokio::test]
async fn scalar_subqueries_keep_their_own_windows() {
    let sql = "SELECT (SELECT count(*) FROM hop(t, ts, '1m', '2m')) AS a, (SELECT count(*) FROM hop(t, ts, '1m', '3m'))";
    assert_eq!(rows(&trades().await, sql).await, ["8 12"]);
}

#[tokio::test]
async fn the_bounds_replace_columns_of_their_names() {
    let ctx = trades().await;
    let sql =
        "SELECT * FROM tumble(tumble(t, ts, '1m', metrics => 'sum(v) AS s'), window_start, '1h')";
    assert_eq!(
        rows(&ctx, sql).await,
        ["11 2025-01-06T09:00:00 2025-01-06T10:00:00", "4 2025-01-06T09:00:00 2025-01-06T10:00:00"]
    );
}

/// Writes its values side by side, so it shows the order in which it got them.
#[derive(Debug, Default)]
struct Digits(i64);

impl Accumulator for Digits {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        values[0]
            .as_primitive::<Int64Type>()
            .iter()
            .flatten()
            .for_each(|digit| self.0 = self.0 * 10 + digit);
        Ok(())
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        Ok(self.0.into())
    }

    fn size(&self) -> usize {
        size_of::<Self>()
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![self.0.into()])
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.update_batch(states)
    }
}

#[tokio::test]
async fn a_users_aggregate_runs_even_under_a_built_in_name() {
    let ctx = trades().await;
    for name in ["digits", "sum"] {
        let (number, digits) = (
            DataType::Int64,
            Arc::new(|_: datafusion::logical_expr::function::AccumulatorArgs| {
                Ok(Box::<Digits>::default() as _)
            }),
        );
        let state = Arc::new(vec![number.clone()]);
        ctx.register_udaf(create_udaf(
            name,
            vec![number.clone()],
            Arc::new(number),
            Volatility::Immutable,
            digits,
            state,
        ));
    }
    let metrics =
        "digits(v) AS a, digits(v ORDER BY v DESC) FILTER (WHERE k = ''a'') + max(v) AS b";
    assert_eq!(
        rows(&ctx, &format!("SELECT a, b FROM tumble(t, ts, '1h', metrics => '{metrics}')")).await,
        ["1824 429"]
    );
    assert_eq!(
        rows(&ctx, "SELECT sum(v ORDER BY v) FROM tumble(t, ts, '1h') GROUP BY window_end").await,
        ["1248"]
    );
}

#[tokio::test]
async fn host_aggregates_take_fill_and_parts_of_a_hop() {
    let ctx = trades().await;
    let filled = "SELECT x FROM tumble(t, ts, '20s', filter => 'k = ''a''', metrics => 'bit_or(v) AS x', fill => 'prev')";
    assert_eq!(rows(&ctx, filled).await, ["1", "1", "2", "2", "4"]);
    let tail = "SELECT x, y FROM hop(t, ts, '1m', '2m', metrics => 'bit_or(v) AS x,
                bit_or(v) OVER (RANGE INTERVAL ''1 minute'' PRECEDING) AS y')";
    assert_eq!(rows(&ctx, tail).await, ["11 11", "15 4", "4 NULL"]);
}

#[tokio::test]
async fn data_frames_have_both_forms() {
    let ctx = trades().await;
    let table = ctx.table("t").await.unwrap();
    let minutes = Query::new(Window::tumble("1 minute".parse().unwrap()), "ts");

    let totals =
        table.clone().windows(minutes.clone().metric(Metric::new("total", "sum", &["v"]))).unwrap();
    let totals = totals.select_columns(&["window_start", "total"]).unwrap();
    assert_eq!(sorted(lines(&totals.collect().await.unwrap())), TOTALS);

    let grouped = table
        .windows(minutes)
        .unwrap()
        .aggregate(vec![col("window_start")], vec![sum(col("v"))])
        .unwrap();
    let plan =
        lines(&grouped.clone().explain(false, false).unwrap().collect().await.unwrap()).concat();
    assert!(plan.contains("WindowAggregateExec"), "{plan}");
    assert_eq!(sorted(lines(&grouped.collect().await.unwrap())), TOTALS);
}

#[tokio::test]
async fn mistakes_are_named() {
    let ctx = trades().await;
    for (call, cause) in [
        ("tumble('missing', 'ts', '1m')", "missing' not found"),
        ("tumble(t, 'when_traded', '1m')", "no column 'when_traded'; its columns are ts, k, v"),
        ("tumble(t, ts, '1m', by => 'venue')", "no column 'venue'"),
        ("tumble(t, ts, '1m', metrics => 'bit_or(v + size)')", "no column 'size'"),
        ("tumble('absent.parquet', 'ts', '1m')", "no readable file"),
        ("tumble(t, k, '1m')", "time"),
        ("tumble(t, ts, '1m', metrics => 'sum(v +) AS s')", "v +"),
        ("tumble(t, ts, '1m', metrics => 'sum(v) AS s', watermark => '0s')", "1 late row"),
    ] {
        let message = error(&ctx, &format!("SELECT * FROM {call}")).await;
        assert!(message.contains(cause), "{call}: {message}");
    }
}
