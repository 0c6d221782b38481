//! Times and keys at the ends of their types, and input with nothing in it.

use transom_tests::{Connection, Host};

const LEAST: i128 = i64::MIN as i128;
const GREATEST: i128 = i64::MAX as i128;

/// A call of each kind over `t`, without its closing bracket.
const KINDS: [&str; 7] = [
    "tumble('t', 'ts', 10",
    "hop('t', 'ts', 5, 10",
    "cumulate('t', 'ts', 5, 10",
    "cumulate('t', 'ts', 10, 'infinite'",
    "session('t', 'ts', 10",
    "time_bucket_cut('t', 'ts', [0, 10]",
    "count_window('t', 'ts', 2",
];

/// With and without a watermark, which take different paths.
const CLOCKS: [&str; 2] = ["", ", watermark => 5"];

fn in_each_host(test: impl Fn(&mut Connection)) {
    Host::ALL.into_iter().for_each(|host| test(&mut Connection::open(host)));
}

/// Makes `t (ts, x)`, with `x` of this type.
fn create(connection: &mut Connection, x: &str, rows: &str) {
    connection
        .execute(&format!("CREATE OR REPLACE TABLE t (ts BIGINT, x {x}); INSERT INTO t {rows}"));
}

/// The bounds of the windows that hold `time`, in numbers that cannot overflow.
fn bounds(kind: &str, time: i128, right: bool) -> Vec<[i128; 2]> {
    let floor = |step: i128| (time - i128::from(right)).div_euclid(step) * step;
    match &kind[..3] {
        "tum" => vec![[floor(10), floor(10) + 10]],
        "hop" => vec![[floor(5) - 5, floor(5) + 5], [floor(5), floor(5) + 10]],
        "cum" => (floor(5) + 5..=floor(10) + 10).step_by(5).map(|end| [floor(10), end]).collect(),
        _ => vec![[time, time + 10]],
    }
}

#[test]
fn a_window_at_either_end_of_i64_is_exact_or_an_overflow() {
    let forms = ["", ", metrics => 'count(*)'", ", metrics => 'count(*)', watermark => 5"];
    in_each_host(|connection| {
        for time in [0, 1, 8, 9, 13].into_iter().flat_map(|by| [LEAST + by, GREATEST - by]) {
            create(connection, "INTEGER", &format!("VALUES ('{time}', 1)"));
            for kind in [KINDS[0], KINDS[1], KINDS[2], KINDS[4]] {
                for (closed, form) in
                    ["left", "right"].iter().flat_map(|it| forms.map(|form| (it, form)))
                {
                    let call = format!("{kind}, closed => '{closed}'{form})");
                    let mut expected = bounds(kind, time, *closed == "right");
                    expected.sort_by_key(|pair| pair.map(|bound| bound.to_string()));
                    let fits = expected.iter().flatten().all(|it| (LEAST..=GREATEST).contains(it));
                    let expected: Vec<_> =
                        expected.iter().map(|it| it.map(|it| it.to_string())).collect();
                    match connection.run(&format!("SELECT window_start, window_end FROM {call}")) {
                        Ok(ours) => assert_eq!(ours.rows, expected, "{call} at {time}"),
                        Err(error) => assert!(
                            !fits && error.contains("overflow"),
                            "{call} at {time}: {error}"
                        ),
                    }
                }
            }
        }
    });
}

#[test]
fn one_input_can_span_all_of_i64() {
    let rows = format!("VALUES ('{}', 1), (1, 2), ('{}', 4)", LEAST + 40, GREATEST - 40);
    in_each_host(|connection| {
        create(connection, "INTEGER", &rows);
        for (kind, total) in KINDS.into_iter().zip(["7", "14", "10", "", "7", "2", "7"]) {
            for clock in CLOCKS {
                let call = format!("{kind}, metrics => 'sum(x) AS x'{clock})");
                match connection.run(&format!("SELECT sum(x) FROM {call}")) {
                    Ok(ours) => assert_eq!(ours.rows, [[total]], "{call}"),
                    Err(error) => assert!(total.is_empty() && error.contains("limit"), "{error}"),
                }
            }
        }
    });
}

#[test]
fn a_window_past_the_last_timestamp_is_an_overflow() {
    in_each_host(|connection| {
        let input = "$$(SELECT CAST('2262-04-11 12:00:00' AS TIMESTAMP(9)) AS ts)$$";
        for size in ["1 day", "1 month"] {
            let error = connection.run(&format!("SELECT * FROM tumble({input}, 'ts', '{size}')"));
            assert!(error.unwrap_err().contains("overflow"));
        }
    });
}

#[test]
fn infinite_times_are_in_no_window_and_move_no_clock() {
    let mut connection = Connection::open(Host::DuckDb);
    for time in ["DATE", "TIMESTAMP", "TIMESTAMP_NS", "TIMESTAMPTZ"] {
        connection.execute(&format!(
            "CREATE OR REPLACE TABLE t (ts {time});
            INSERT INTO t VALUES ('infinity'), ('2025-01-06'), ('-infinity')"
        ));
        for options in ["", ", metrics => 'count(*)', fill => 'null'", ", watermark => '0s'"] {
            let sql = format!("SELECT window_end::DATE FROM tumble('t', 'ts', '1 day'{options})");
            assert_eq!(connection.execute(&sql).rows, [["2025-01-07"]], "{time}{options}");
        }
    }
}

#[test]
fn input_without_rows_or_times_has_no_windows() {
    in_each_host(|connection| {
        for rows in ["SELECT 1, 2 WHERE false", "VALUES (NULL, 1), (NULL, 2)"] {
            create(connection, "INTEGER", rows);
            for (kind, clock) in KINDS.iter().flat_map(|kind| CLOCKS.map(|clock| (kind, clock))) {
                for form in ["", ", metrics => 'median(x), array_agg(x)'"] {
                    let sql = format!("SELECT count(*) FROM {kind}{clock}{form})");
                    assert_eq!(connection.execute(&sql).rows, [["0"]], "{sql}");
                }
            }
        }
    });
}

#[test]
fn a_column_of_nulls_is_one_key_and_has_no_values() {
    let metrics = "count(*), count(x), sum(x), max(x), first(x), median(x), corr(x, ts)";
    in_each_host(|connection| {
        create(connection, "DOUBLE", "VALUES (1, NULL), (2, NULL)");
        for input in ["t", "(SELECT ts, NULL AS x FROM t)"] {
            let sql = format!(
                "SELECT * FROM tumble('{input}', 'ts', 10, by => 'x', metrics => '{metrics}')"
            );
            let expected = ["0", "10", "NULL", "2", "0", "NULL", "NULL", "NULL", "NULL", "NULL"];
            assert_eq!(connection.execute(&sql).rows, [expected], "{input}");
        }
    });
}

/// Requires that every kind of window gives `x` these numbers of rows, as `describe` tells it.
fn assert_keys(connection: &mut Connection, describe: &str, expected: &[[&str; 2]]) {
    for (kind, clock) in KINDS.iter().flat_map(|kind| CLOCKS.map(|clock| (kind, clock))) {
        let call = format!("{kind}, by => 'x', metrics => 'count(*) AS n'{clock})");
        let ours = connection.execute(&format!("SELECT DISTINCT {describe}, n FROM {call}"));
        assert_eq!(ours.rows, expected, "{call}");
    }
}

#[test]
fn keys_of_no_length_and_of_a_megabyte() {
    let long = |end: char| format!("(1, repeat('k', 1048575) || '{end}')");
    let rows =
        format!("VALUES (1, ''), (1, NULL), (1, ''), {}, {}, {}", long('a'), long('b'), long('a'));
    in_each_host(|connection| {
        create(connection, "VARCHAR", &rows);
        let expected = [["0", "2"], ["1048576", "1"], ["1048576", "2"], ["NULL", "1"]];
        assert_keys(connection, "length(x)", &expected);
    });
}

#[test]
fn both_zeros_are_one_key_and_so_are_all_nans() {
    let values = ["0.0", "-0.0", "NaN", "-NaN"].map(|it| format!("(1, CAST('{it}' AS DOUBLE))"));
    in_each_host(|connection| {
        for float in ["FLOAT", "DOUBLE"] {
            create(connection, float, &format!("VALUES {}", values.join(", ")));
            assert_keys(connection, "isnan(x)", &[["false", "2"], ["true", "2"]]);
        }
    });
}

#[test]
fn nested_keys_differ_by_any_part() {
    let rows = "VALUES (1, [1, NULL]), (1, [1]), (1, [1, NULL]), (1, NULL)";
    in_each_host(|connection| {
        create(connection, "INTEGER[]", rows);
        assert_keys(connection, "x", &[["NULL", "1"], ["[1, NULL]", "2"], ["[1]", "1"]]);
    });
}
