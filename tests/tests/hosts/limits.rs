//! Past each limit a call is refused by name, and the connection goes on.

use transom_tests::{Connection, Host};

const TABLE: &str = "CREATE TABLE t (ts BIGINT); INSERT INTO t VALUES (0), (9000000)";

fn metrics(text: &str) -> String {
    format!("tumble('t', 'ts', 10, metrics => '{text}')")
}

/// Calls, and the figure that their message must have.
fn calls() -> Vec<(String, &'static str)> {
    let keyed = |keys: usize, options: &str| {
        let rows = format!("(SELECT * FROM t, range({keys}) AS keys(k) ORDER BY ts)");
        format!(
            "tumble('{rows}', 'ts', 1, by => 'k', metrics => 'count(*)', fill => 'null'{options})"
        )
    };
    let many: Vec<_> = (0..1001).map(|n| format!("sum(ts + {n})")).collect();
    let doubling: Vec<_> = (1..40).map(|n| format!("m{0} + m{0} AS m{n}", n - 1)).collect();
    vec![
        ("hop('t', 'ts', 1, 10000001)".into(), "10000000"),
        ("cumulate('t', 'ts', 1, 10000001, metrics => 'count(*)')".into(), "10000000"),
        ("tumble('t', 'ts * 2', 1, metrics => 'count(*)', fill => 'null')".into(), "10000000"),
        ("cumulate('t', 'ts * 2', 1, 'infinite', metrics => 'count(*)')".into(), "10000000"),
        (keyed(300, ""), "2000000000"),
        (keyed(300, ", watermark => 0"), "100000000"),
        (metrics(&many.join(", ")), "1000"),
        (metrics(&format!("count(*) AS m0, {}", doubling.join(", "))), "1048576"),
        (metrics(&format!("sum({}ts{})", "(".repeat(100_000), ")".repeat(100_000))), "64"),
        (metrics(&format!("sum(ts{})", " + 1".repeat(100_000))), "500"),
        (metrics(&format!("sum({}ts)", "- ".repeat(100_000))), "500"),
    ]
}

#[test]
fn every_limit_refuses() {
    for host in Host::ALL {
        let mut connection = Connection::open(host);
        connection.execute(TABLE);
        for (call, figure) in calls() {
            let outcome = connection.run(&format!("SELECT count(*) FROM {call}"));
            let is_named = outcome.as_ref().is_err_and(|error| error.contains(figure));
            assert!(is_named, "{host:?}: {call:.200} gave {:.500}", format!("{outcome:?}"));
            let after = connection.execute(&format!("SELECT n FROM {}", metrics("count(*) AS n")));
            assert_eq!(after.rows, [["1"], ["1"]]);
        }
    }
}

/// What is just inside a limit must not overflow the host's stack.
#[test]
fn the_longest_expression_runs() {
    let chain = format!("sum(ts{}) AS n", " + 1".repeat(490));
    for host in Host::ALL {
        let mut connection = Connection::open(host);
        connection.execute(TABLE);
        let sums = connection.execute(&format!("SELECT n FROM {}", metrics(&chain)));
        assert_eq!(sums.rows, [["490"], ["9000490"]], "{host:?}");
    }
}
