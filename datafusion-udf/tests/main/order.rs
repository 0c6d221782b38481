//! Input order decides ties, count windows and late rows, at any number of partitions.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch};
use datafusion::datasource::MemTable;
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::file::properties::WriterProperties;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::prelude::SessionContext;

use crate::support::{batches, physical_plan, rows, session};

const ROWS: i64 = 6000;

/// Rows numbered in input order. A thousand share each time.
fn numbered(ids: std::ops::Range<i64>) -> RecordBatch {
    let column = |value: fn(i64) -> i64| {
        Arc::new(Int64Array::from_iter_values(ids.clone().map(value))) as ArrayRef
    };
    RecordBatch::try_from_iter([
        ("id", column(|id| id)),
        ("ts", column(|id| id / 1000)),
        ("k", column(|id| id % 7)),
    ])
    .unwrap()
}

fn write_parquet(path: std::path::PathBuf, rows: &RecordBatch) {
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(50)).build();
    let mut writer =
        ArrowWriter::try_new(std::fs::File::create(path).unwrap(), rows.schema(), Some(properties))
            .unwrap();
    writer.write(rows).unwrap();
    writer.close().unwrap();
}

/// The same rows as `memory`, `one_file`, `many_files`, `text` and, with its order reversed, `reversed`.
async fn tables(partitions: usize, folder: &std::path::Path) -> SessionContext {
    let ctx = session(partitions);
    // Uneven and growing, so that sorting by size or taking another partition's work would show.
    let pieces: Vec<_> =
        (0..20).map(|piece| numbered(15 * piece * piece..15 * (piece + 1) * (piece + 1))).collect();
    let table =
        MemTable::try_new(pieces[0].schema(), vec![pieces[..5].to_vec(), pieces[5..].to_vec()])
            .unwrap();
    ctx.register_table("memory", Arc::new(table)).unwrap();

    std::fs::create_dir_all(folder.join("many")).unwrap();
    pieces.iter().enumerate().for_each(|(index, piece)| {
        write_parquet(folder.join(format!("many/{index:02}.parquet")), piece)
    });
    write_parquet(folder.join("one.parquet"), &numbered(0..ROWS));
    let text: String = (0..ROWS).map(|id| format!("{id},{},{}\n", id / 1000, id % 7)).collect();
    std::fs::write(folder.join("rows.csv"), format!("id,ts,k\n{text}")).unwrap();

    let folder = folder.display();
    for statement in [
        "SET datafusion.optimizer.repartition_file_min_size = 1".to_owned(),
        format!("CREATE EXTERNAL TABLE one_file STORED AS PARQUET LOCATION '{folder}/one.parquet'"),
        format!("CREATE EXTERNAL TABLE many_files STORED AS PARQUET LOCATION '{folder}/many/'"),
        format!("CREATE EXTERNAL TABLE text STORED AS CSV LOCATION '{folder}/rows.csv'"),
        "CREATE TABLE reversed AS SELECT * FROM memory ORDER BY id DESC".to_owned(),
        "CREATE VIEW resorted AS SELECT * FROM reversed ORDER BY id".to_owned(),
    ] {
        batches(&ctx, &statement).await;
    }
    ctx
}

#[tokio::test(flavor = "multi_thread")]
async fn input_order_holds_at_any_number_of_partitions() {
    for partitions in [1, 2, 8] {
        let folder = tempfile::tempdir().unwrap();
        let ctx = tables(partitions, folder.path()).await;
        for input in [
            "memory",
            "one_file",
            "many_files",
            "text",
            "resorted",
            "(SELECT * FROM memory WHERE id % 3 > 0)",
            "(SELECT id + 1 AS id, ts, k FROM one_file WHERE k <> 2)",
            "(SELECT * FROM reversed ORDER BY id)",
            "(SELECT * FROM (SELECT * FROM reversed ORDER BY id LIMIT 4500) WHERE k > 0)",
            "(SELECT * FROM many_files LIMIT 4500)",
            "(SELECT * FROM memory LIMIT 4500)",
            "(SELECT * FROM memory WHERE id < 2500 UNION ALL SELECT * FROM many_files WHERE id >= 2500)",
            "(SELECT value AS id, value / 1000 AS ts, value % 7 AS k FROM range(6000))",
            "(SELECT id, ts, k FROM hop(memory, ts, 1, 2))",
        ] {
            for call in
                [format!("hop({input}, ts, 1, 2"), format!("count_window({input}, NULL, 100")]
            {
                let metrics =
                    "first(id) = min(id) AND last(id) = max(id) AND max(id) - min(id) < 2000 AS ok";
                let sql =
                    format!("SELECT bool_and(ok) FROM {call}, by => 'k', metrics => '{metrics}')");
                assert_eq!(rows(&ctx, &sql).await, ["true"], "{partitions} partitions: {call}");
            }
            let late = format!(
                "SELECT count(*) FROM tumble({input}, id, 1, watermark => 0, emit => 'late')"
            );
            assert_eq!(rows(&ctx, &late).await, ["0"], "{partitions} partitions: {input}");
        }
    }
}

#[tokio::test]
async fn ordered_input_is_still_read_in_parallel() {
    let folder = tempfile::tempdir().unwrap();
    let ctx = tables(8, folder.path()).await;
    for input in ["memory", "one_file", "many_files", "text"] {
        let sql = format!(
            "SELECT * FROM tumble({input}, ts, 2, filter => 'k > 0', metrics => 'first(id) AS id')"
        );
        let mut plan = physical_plan(&ctx, &sql).await;
        while plan.name() != "WindowAggregateExec" {
            plan = Arc::clone(plan.children()[0]);
        }
        assert_eq!(plan.children()[0].output_partitioning().partition_count(), 8, "{input}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_replay_over_windows_or_a_join_finds_no_late_rows() {
    let folder = tempfile::tempdir().unwrap();
    let ctx = tables(8, folder.path()).await;
    for input in [
        "(SELECT window_start AS id, count(*) AS n FROM tumble(reversed, id, 2) GROUP BY window_start, k)",
        "(SELECT id, n FROM (VALUES (0, 1), (1, 1)) AS names(parity, n) JOIN memory ON id % 2 = parity)",
    ] {
        let sql = format!(
            "SELECT sum(s) FROM tumble({input}, id, 10, watermark => 0, metrics => 'sum(n) AS s')"
        );
        assert_eq!(rows(&ctx, &sql).await, [ROWS.to_string()], "{input}");
    }
}
