//! Select lists and fill rules, as each host evaluates the SQL that is written for them.

use transom_tests::{Host, Session, Table};

use crate::assert_same;

/// Rows in the first and fourth minutes.
const TABLE: &str = r#"
    CREATE OR REPLACE TABLE t (ts TIMESTAMP, k VARCHAR, v BIGINT, s VARCHAR, "end" INT);
    INSERT INTO t VALUES
        ('2025-01-06 10:00:10', 'a', 1, 'x', 0), ('2025-01-06 10:00:20', 'a', 2, 'it''s', 5),
        ('2025-01-06 10:03:30', 'a', 12, NULL, 7);"#;

/// A select list that ends in the metric `m`, its fill, and `m` in each of the four minutes.
const CASES: &[(&str, &str, [&str; 4])] = &[
    ("sum(v) + 1 AS m", "'0'", ["4", "0", "0", "13"]),
    ("sum(v) + 1 AS m", "'0.5'", ["4", "0.5", "0.5", "13"]),
    ("coalesce(sum(v), 9) AS m", "'null'", ["3", "NULL", "NULL", "12"]),
    ("60 / count(*) AS m", "'prev'", ["30", "30", "30", "60"]),
    ("sum(v) * sum(v) AS m", "'linear'", ["9", "54", "99", "144"]),
    ("count(DISTINCT v) AS m", "'prev'", ["2", "0", "0", "1"]),
    ("count(*) AS m", "['-1']", ["2", "-1", "-1", "1"]),
    ("imax(v) AS m", "'null'", ["1", "NULL", "NULL", "0"]),
    ("[first(v), last(v)] AS m", "'prev'", ["[1, 2]", "[1, 2]", "[1, 2]", "[12, 12]"]),
    ("last(v) * 2 AS c, first(v) AS m", "['null', 'prev(c)']", ["1", "4", "4", "12"]),
    ("bit_or(t.v) AS m", "'linear'", ["3", "6", "9", "12"]),
    ("sum(v) AS v, bit_or(v) + v AS m", "'prev'", ["6", "6", "6", "24"]),
    ("string_agg(k, '-') AS m", "'n/a'", ["a-a", "n/a", "n/a", "a"]),
    ("extract(minute FROM window_end) AS m", "'0'", ["1", "2", "3", "4"]),
    ("count(*) + extract(minute FROM window_end) AS m", "'prev'", ["3", "3", "3", "5"]),
    ("firstNot(\"end\", 0) m", "'null'", ["5", "NULL", "NULL", "7"]),
    ("last(s IGNORE NULLS) || '); --' /* ) */ AS m -- '", "'-'", ["it's); --", "-", "-", "NULL"]),
    ("max(v) AS \"a\"\"; 价\", \"a\"\"; 价\" + 1 AS m", "'7'", ["3", "7", "7", "13"]),
];

#[test]
fn metrics_and_their_fills_are_as_documented() {
    let session = Session::default();
    for (metrics, fill, values) in CASES {
        let script = format!(
            "{TABLE} SELECT extract(minute FROM window_start) AS minute, m
             FROM tumble('t', 'ts', '1 minute', by => 'k', metrics => '{}', fill => {fill});",
            metrics.replace('\'', "''")
        );
        let row = |(minute, value): (usize, &&str)| vec![minute.to_string(), (*value).to_owned()];
        let rows: Vec<_> = values.iter().enumerate().map(row).collect();
        let expected = Table::new(vec!["minute".to_owned(), "m".to_owned()], &rows);
        for host in Host::ALL {
            let [result] = session.results(host, &script);
            assert_same((host, metrics, fill), &result, &expected);
        }
    }
}
