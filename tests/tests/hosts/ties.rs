//! `first` and `last` break ties by input order, however the host splits its scan.

use transom_tests::{Host, Session};

use crate::assert_same;

/// Five of DuckDB's row groups, with only twelve different times, which keep coming back.
const ROWS: &str = "
    CREATE TABLE source AS SELECT i * 7 % 12 AS ts, hash(i) % 5 AS k, i AS position,
        (hash(i + 1) % 1000)::BIGINT AS v
    FROM range(600000) numbers(i);
    COPY source TO 'ties.parquet' (ROW_GROUP_SIZE 10000);";

#[test]
fn first_and_last_follow_input_order_at_any_thread_count() {
    let session = Session::default();
    let reference = |condition: &str| {
        format!(
            "SELECT ts // 4 * 4 AS w, k, first(position ORDER BY ts, position),
                last(position ORDER BY ts, position)
            FROM source WHERE {condition} GROUP BY w, k;"
        )
    };
    let [all, filtered] = session
        .results(Host::DuckDb, &format!("{ROWS} {} {}", reference("true"), reference("v < 300")));
    let inputs = [
        ("'t'", "", &all),
        ("'t'", "filter => 'v < 300',", &filtered),
        ("'(SELECT * FROM t WHERE v < 300)'", "", &filtered),
        ("'ties.parquet'", "", &all),
        ("'ties.parquet'", "filter => 'v < 300',", &filtered),
    ];
    for host in Host::ALL {
        // Loading on one thread keeps the file's order in the table.
        let mut script = host.set_threads(1) + "CREATE TABLE t AS SELECT * FROM 'ties.parquet';";
        let mut expected = Vec::new();
        for threads in [1, 2, 8] {
            script += &host.set_threads(threads);
            for (input, filter, reference) in inputs {
                script += &format!(
                    "SELECT window_start, k, a, z FROM tumble({input}, 'ts', 4, by => 'k', {filter}
                        metrics => 'first(position) AS a, last(position) AS z');"
                );
                expected.push(((host, threads, input, filter), reference));
            }
        }
        let results: [_; 15] = session.results(host, &script);
        for (ours, (case, reference)) in results.iter().zip(expected) {
            assert_same(case, ours, reference);
        }
    }
}
