//! A bad call gets the same message in both hosts, and the message names what is wrong.

use transom_tests::{Host, Session};

const TABLE: &str = "
    CREATE OR REPLACE TABLE t (ts TIMESTAMP(6), day DATE, sym VARCHAR, price DOUBLE, volume BIGINT);
    INSERT INTO t VALUES
        ('2025-01-06 09:35:00', '2025-01-06', 'a', 1, 9223372036854775807),
        ('2025-01-06 09:35:01', '2025-01-06', 'a', 1, 1),
        ('2025-01-06 09:30:00', '2025-01-06', 'a', 2, 1);";

/// Calls, and words that their message must have.
const CALLS: &[(&str, &[&str])] = &[
    ("tumble('t', 'tz', '1 hour')", &["tz", "volume"]),
    ("tumble('t', 'ts', '1 hour', by => 'symbol', metrics => 'count(*)')", &["symbol", "day"]),
    ("tumble('t', 'ts', '1 hour', metrics => 'sum(prize)')", &["prize", "price"]),
    ("tumble('t', 'ts', '0 seconds')", &["size"]),
    ("tumble('t', 'ts', '1M')", &["1M", "month"]),
    ("tumble('t', 'ts', 'a while')", &["a while"]),
    ("tumble('t', 'day', '1 hour')", &["1 hour"]),
    ("tumble('t', 'volume', '1 hour')", &["integer"]),
    ("tumble('t', 'sym', '1 hour')", &["time"]),
    ("tumble('t', 'ts', '1 hour', closed => 'both')", &["both", "left", "right"]),
    ("tumble('t', 'ts', '1 hour', timezone => 'Europe/Paris')", &["zone"]),
    ("tumble('t', 'ts', '1 hour', metrics => 'price')", &["price", "aggregate"]),
    ("tumble('t', 'ts', '1 hour', metrics => 'sum(max(price))')", &["max"]),
    ("tumble('t', 'ts', '1 hour', metrics => 'avg(sym)')", &["avg"]),
    ("tumble('t', 'ts', '1 hour', metrics => 'quantile(price, 1.5)')", &["1.5"]),
    ("tumble('t', 'ts', '1 hour', metrics => 'sum(volume)')", &["overflow"]),
    ("tumble('t', 'ts', '1 hour', metrics => 'sum(price)', fill => 'sideways')", &["sideways"]),
    ("tumble('t', 'ts', '1 minute', metrics => 'sum(price)', watermark => '0s')", &["on_late"]),
    (
        "tumble('t', 'ts', '1 minute', metrics => 'sum(price)', emit => 'often')",
        &["often", "final"],
    ),
    ("hop('t', 'ts', '1 hour', '1 minute')", &["slide", "sub_window"]),
    ("session('t', 'ts', '-5 minutes')", &["gap"]),
    ("count_window('t', 'ts', 0)", &["size"]),
    ("time_bucket_cut('t', 'ts', ['2025-01-06 10:05', '2025-01-06 10:00'])", &["increas"]),
];

/// The first line of an error, without the kind that the host puts before it.
fn message(error: &str) -> &str {
    let line = error.lines().next().unwrap_or_default();
    let kinds = ["Error: ", "error: ", "Error during planning: "];
    let start = kinds.iter().filter_map(|kind| Some(line.rfind(kind)? + kind.len())).max();
    &line[start.unwrap_or(0)..]
}

#[test]
fn both_hosts_give_the_same_message() {
    let session = Session::default();
    let mut problems = Vec::new();
    for (call, words) in CALLS {
        let script = format!("{TABLE} SELECT * FROM {call};");
        let errors = Host::ALL.map(|host| session.run(host, &script).err().unwrap_or_default());
        let [duckdb, datafusion] = errors.each_ref().map(|error| message(error));
        if duckdb != datafusion || !words.iter().all(|word| duckdb.contains(word)) {
            problems.push(format!("{call} should say {words:?}\n  {duckdb}\n  {datafusion}"));
        }
    }
    assert!(problems.is_empty(), "{}", problems.join("\n"));
}

/// The host resolves names, so these messages are its own.
#[test]
fn both_hosts_name_what_they_cannot_find() {
    let calls = [
        ("tumble('t', 'ts', '1 hour', metrics => 'sum(prize * 2)')", "prize"),
        ("tumble('t', 'ts', '1 hour', metrics => 'summ(price)')", "summ"),
        ("tumble('trades', 'ts', '1 hour')", "trades"),
    ];
    let session = Session::default();
    for host in Host::ALL {
        for (call, name) in calls {
            let error = session.run(host, &format!("{TABLE} SELECT * FROM {call};")).unwrap_err();
            assert!(message(&error).contains(name), "{call} in {host:?}: {error}");
        }
    }
}
