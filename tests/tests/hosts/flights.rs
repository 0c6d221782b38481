//! Real data, out of order and with missing times, against each host's own queries.

use transom_tests::{Host, Session};

use crate::assert_same;

const VIEWS: &str = "
    CREATE OR REPLACE VIEW flights AS SELECT * FROM 'examples/data/flights.parquet';
    CREATE OR REPLACE VIEW weather AS SELECT * FROM 'examples/data/weather.parquet';";

const METRICS: &str = "count(*), count(dep_delay), sum(distance), avg(dep_delay), min(tailnum), \
    max(dep_delay), median(dep_delay), stddev(dep_delay), count(DISTINCT carrier)";

/// The host's own way to round `ts` down to a multiple of `size`.
fn bucket(host: Host, size: &str) -> String {
    match host {
        Host::DuckDb => format!("time_bucket(INTERVAL '{size}', ts)"),
        Host::DataFusion => format!("date_bin(INTERVAL '{size}', ts)"),
    }
}

/// Compares both forms of `call`, by origin, with grouping `rows` by their `start`.
fn check_both_forms(host: Host, call: &str, start: &str, rows: &str) {
    let [aggregating, row_form, reference] = Session::default().results(
        host,
        &format!(
            "{VIEWS}
            SELECT * EXCLUDE (window_end) FROM {call}, by => 'origin', metrics => '{METRICS}');
            SELECT window_start, origin, {METRICS} FROM {call}) GROUP BY window_start, origin;
            SELECT {start} AS w, origin, {METRICS} FROM {rows} WHERE ts IS NOT NULL GROUP BY w, origin;"
        ),
    );
    assert_same((host, "aggregating form"), &aggregating, &reference);
    assert_same((host, "row form"), &row_form, &reference);
}

#[test]
fn tumble_equals_group_by() {
    for host in Host::ALL {
        check_both_forms(
            host,
            "tumble('flights', 'ts', '6 hours'",
            &bucket(host, "6 hours"),
            "flights",
        );
    }
}

#[test]
fn hop_equals_group_by_over_copied_rows() {
    for host in Host::ALL {
        let start = format!("{} - back", bucket(host, "12 hours"));
        let rows = "flights CROSS JOIN
            (VALUES (INTERVAL '0 hours'), (INTERVAL '12 hours'), (INTERVAL '24 hours')) copies(back)";
        check_both_forms(host, "hop('flights', 'ts', '12 hours', '36 hours'", &start, rows);
    }
}

#[test]
fn cut_points_equal_group_by() {
    for host in Host::ALL {
        let call = "time_bucket_cut('flights', 'ts', ['10:00', '14:00', '23:00']";
        let start = format!(
            "{} + CASE WHEN date_part('hour', ts) < 14
                THEN INTERVAL '10 hours' ELSE INTERVAL '14 hours' END",
            bucket(host, "1 day")
        );
        let rows = "(SELECT * FROM flights WHERE date_part('hour', ts) BETWEEN 10 AND 22) inside";
        check_both_forms(host, call, &start, rows);
    }
}

#[test]
fn new_york_days_follow_the_clock() {
    let [reference] = Session::default().results(
        Host::DuckDb,
        &format!(
            "{VIEWS} SET TimeZone = 'America/New_York';
            SELECT date_trunc('day', ts) AS day, day + INTERVAL 1 DAY, origin, count(*), avg(temp)
            FROM weather GROUP BY day, origin;"
        ),
    );
    for host in Host::ALL {
        let call =
            "tumble('weather', 'ts', '1 day', timezone => 'America/New_York', by => 'origin',
            metrics => 'count(*) AS n, avg(temp) AS temp')";
        let hours = "(date_part('epoch', window_end) - date_part('epoch', window_start)) / 3600";
        let [days, unusual] = Session::default().results(
            host,
            &format!(
                "{VIEWS} SELECT * FROM {call};
                SELECT DISTINCT window_start, CAST({hours} AS INT) FROM {call} WHERE {hours} <> 24;"
            ),
        );
        assert_same(host, &days, &reference);
        let expected = [["2013-03-10 05:00:00+00", "23"], ["2013-11-03 04:00:00+00", "25"]];
        assert_eq!(unusual.rows, expected, "{host:?}");
    }
}

#[test]
fn sessions_per_aircraft_equal_the_lag_query() {
    // A quarter of a million sessions are compared in the host, so that they need no printing.
    let script = format!(
        "{VIEWS}
        CREATE TABLE ours AS SELECT * FROM session('flights', 'ts', '12 hours', by => 'tailnum',
            metrics => 'count(*) AS n, sum(distance) AS miles');
        CREATE TABLE reference AS
        SELECT min(ts) AS window_start, max(ts) + INTERVAL '12 hours' AS window_end, tailnum,
            count(*) AS n, sum(distance) AS miles
        FROM (
            SELECT *, sum(starts) OVER (PARTITION BY tailnum ORDER BY ts) AS number
            FROM (
                SELECT *, CASE WHEN ts < lag(ts) OVER (PARTITION BY tailnum ORDER BY ts)
                    + INTERVAL '12 hours' THEN 0 ELSE 1 END AS starts
                FROM flights WHERE ts IS NOT NULL) marked) numbered
        GROUP BY tailnum, number;
        SELECT count(*) AS sessions, sum(n) AS flights FROM ours;
        SELECT count(*) AS sessions, sum(n) AS flights FROM reference;
        SELECT count(*) AS missing FROM (SELECT * FROM reference EXCEPT SELECT * FROM ours) rest;"
    );
    for host in Host::ALL {
        let [ours, reference, missing] = Session::default().results(host, &script);
        assert_same(host, &ours, &reference);
        assert_eq!(ours.rows[0][1], (336_776 - 8_255).to_string());
        assert_eq!(missing.rows, [["0"]], "{host:?}");
    }
}

#[test]
fn the_demo_prints_a_table_for_each_query() {
    let tables = Session::default().run(Host::DuckDb, ".read examples/demo.sql").unwrap();
    assert_eq!(tables.iter().map(|table| table.rows.len()).collect::<Vec<_>>(), [5, 5, 5, 5, 4]);
}
