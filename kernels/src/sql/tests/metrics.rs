use super::*;
use crate::{Function, Literal, Metric, SortKey};

/// The kernel's only metric and its function's name.
fn only_metric(metrics: &str) -> (String, Metric) {
    let mut call = plan(DATAFUSION, &selecting(metrics)).unwrap();
    assert_eq!(call.query.metrics.len(), 1);
    let metric = call.query.metrics.remove(0);
    let Function::Builtin(function) = &metric.function else { panic!("not built in") };
    (function.to_lowercase(), metric)
}

#[test]
fn work_is_split_around_the_kernel_and_done_once() {
    let metrics =
        "sum(p * v) AS v, SUM(P*V) / sum(v) AS vwap, [first(p), v], window_end - window_start";
    let call = plan(DUCKDB, &selecting(metrics)).unwrap();
    assert_eq!(sql(&call.before), [r#""ts""#, r#""sym""#, "p * v", r#""v""#, r#""p""#]);
    assert_eq!(
        call.kernel_columns(),
        ["window_start", "window_end", "sym", "sum(p * v)", "sum(v)", "first(p)"]
    );
    assert_eq!(
        names(&call.after)[3..],
        ["v", "vwap", "[first(p), v]", "window_end - window_start"]
    );
    assert_eq!(
        sql(&call.after)[3..],
        [
            r#""sum(p * v)""#,
            r#""sum(p * v)" / "sum(v)""#,
            r#"["first(p)", "sum(p * v)"]"#,
            r#""window_end" - "window_start""#
        ]
    );
}

#[test]
fn an_earlier_metric_keeps_its_precedence() {
    let call =
        plan(DUCKDB, &selecting("max(p) - min(p) AS spread, round(spread * 2) AS x")).unwrap();
    assert_eq!(call.after[4].sql, r#"round(("max(p)" - "min(p)") * 2)"#);
}

#[test]
fn names_follow_the_host() {
    let call = tumble(
        r#"by => ['Sym, s.Venue', 'end'], metrics => 'max(A) High, max("A") AS "Top", low: min(a)'"#,
    );
    let duckdb = plan(DUCKDB, &call).unwrap();
    assert_eq!(names(&duckdb.after)[2..], ["Sym", "Venue", "end", "High", "Top", "low"]);
    assert_eq!(sql(&duckdb.before)[1..], [r#""Sym""#, "s.Venue", r#""end""#, r#""A""#]);
    let datafusion = plan(DATAFUSION, &call).unwrap();
    assert_eq!(names(&datafusion.after)[2..], ["sym", "venue", "end", "high", "Top", "low"]);
    assert_eq!(sql(&datafusion.before)[4..], [r#""a""#, r#""A""#]);

    let differing_in_case = selecting(r#"max(a) AS "X", min(a) AS x"#);
    plan(DATAFUSION, &differing_in_case).unwrap();
    assert!(plan(DUCKDB, &differing_in_case).unwrap_err().to_string().contains("two columns"));
}

#[test]
fn a_last_keyword_is_no_alias() {
    for metric in [
        "max(ts) + INTERVAL 1 day",
        "max(a)::int",
        "max(a) IS NULL",
        "CASE WHEN true THEN max(a) END",
    ] {
        assert_eq!(plan(DUCKDB, &selecting(metric)).unwrap().after[3].name, metric);
    }
}

#[test]
fn keys_can_repeat_be_renamed_and_share_a_name_with_a_bound() {
    let options = "by => 'k AS a, k AS b, window_end AS bar', metrics => 'concat(k, b, bar) AS c', \
                   emit => 'updates'";
    let call = plan(DATAFUSION, &tumble(options)).unwrap();
    assert_eq!(names(&call.after), ["window_start", "window_end", "a", "b", "bar", "c", "firing"]);
    let [_, _, key, bar, _] = &call.kernel_columns()[..] else { panic!("not two keys") };
    assert_ne!(bar, "window_end");
    assert_eq!(call.after[5].sql, format!(r#"concat("{key}", "{key}", "{bar}")"#));
}

#[test]
fn clauses_become_the_kernels_settings() {
    for (metric, function, args) in [
        ("count(*)", "count", &[][..]),
        ("sum(v ORDER BY ts)", "sum", &["v"]),
        ("COUNT(1)", "count", &[]),
        ("count(DISTINCT v)", "count_distinct", &["v"]),
        ("VWAP(p, v)", "wavg", &["p", "v"]),
        ("first(v IGNORE NULLS)", "firstnot", &["v"]),
        ("last_value(v) IGNORE NULLS close", "lastnot", &["v"]),
        ("last(v) RESPECT NULLS", "last", &["v"]),
        ("lastNot(v, -1)", "lastnot", &["CASE WHEN v = (-1) THEN NULL ELSE v END"]),
    ] {
        let (found, metric) = only_metric(metric);
        assert_eq!(found, function);
        assert_eq!(metric.args, args);
    }
    let (_, metric) = only_metric("quantile(v, .25, 'lower') FILTER (WHERE v > 0)");
    assert_eq!(metric.params, [Literal::Float(0.25), Literal::Text("lower".into())]);
    assert_eq!(metric.filter.as_deref(), Some("v > 0"));

    let key = |column: &str, descending, nulls_first| SortKey {
        column: column.into(),
        descending,
        nulls_first,
    };
    let (_, metric) = only_metric("first(v ORDER BY a DESC, b + 1 NULLS FIRST IGNORE NULLS)");
    assert_eq!(metric.order_by, [key("a", true, false), key("b + 1", false, true)]);

    for frame in
        ["INTERVAL '5 minutes' PRECEDING", "BETWEEN INTERVAL 5 MINUTE PRECEDING AND CURRENT ROW"]
    {
        let (_, metric) = only_metric(&format!("avg(v) OVER (RANGE {frame})"));
        assert_eq!(metric.tail, Some("5m".parse().unwrap()));
    }
}

#[test]
fn other_aggregates_go_to_the_host() {
    for (metric, host_sql, columns) in [
        ("round(bit_or(v) / sum(v))", r#"bit_or("v")"#, &["v"][..]),
        ("sum(DISTINCT v + v)", r#"sum(DISTINCT "v" + "v")"#, &["v"]),
        ("bit_or(t.v.abs())", r#"bit_or("t.v".abs())"#, &["t.v"]),
        ("max(v, 3)", r#"max("v", 3)"#, &["v"]),
        ("bit_or(v) OVER (RANGE 5 PRECEDING)", r#"bit_or("v")"#, &["v"]),
        ("bit_or(1) FILTER (WHERE true)", "bit_or(1) FILTER (WHERE true)", &["ts"]),
        (
            "string_agg(sym, ',' ORDER BY x)",
            r#"string_agg("sym", ',' ORDER BY "x")"#,
            &["sym", "x"],
        ),
    ] {
        for host in [DUCKDB, DATAFUSION] {
            let call = plan(host, &selecting(metric)).unwrap();
            let [aggregate] = &call.host_aggregates[..] else { panic!("not one in {metric}") };
            assert_eq!(aggregate.sql, host_sql);
            assert_eq!(aggregate.columns, columns);
            let collected = &call.query.metrics[0];
            assert_eq!((&collected.name, &collected.args), (&aggregate.rows, &aggregate.columns));
            assert_eq!(collected.tail.is_some(), metric.contains("OVER"));
            assert!(call.after[3].sql.contains(&aggregate.name));
        }
    }
}

#[test]
fn a_host_that_cannot_name_its_aggregates_gets_the_outermost_call() {
    let call = selecting("concat(sym, abs(bit_or(v))) || lower(sym)");
    let host_sql = |host| plan(host, &call).unwrap().host_aggregates.remove(0).sql;
    assert_eq!(host_sql(DUCKDB), r#"concat("sym", abs(bit_or("v")))"#);
    assert_eq!(host_sql(DATAFUSION), r#"bit_or("v")"#);
}

#[test]
fn a_stored_call_goes_on_without_a_clause_that_is_not_heeded() {
    let arguments = crate::sql::Arguments::parse(&selecting("nunique(v IGNORE NULLS)")).unwrap();
    let call = crate::sql::Call::stored(&arguments, DUCKDB).unwrap();
    assert!(
        matches!(&call.query.metrics[0].function, crate::Function::Builtin(name) if name == "nunique")
    );
}

#[test]
fn mistakes_are_named() {
    for (metrics, message) in [
        ("price", "`price` in metrics is outside any aggregate"),
        ("max(v) AS high, hihg + 1", "Did you mean `high`?"),
        ("later, max(v) AS later", "`later` in metrics is outside any aggregate"),
        ("round(sum(v) / price)", "as in last(price)"),
        ("sum(v - avg(v))", "aggregates cannot be nested, but `sum(v - avg(v))` holds `avg(v)`"),
        ("sum(v) FILTER (WHERE v > min(v))", "holds `min(v)`"),
        ("vwap(p)", "vwap takes 2 argument(s), but `vwap(p)` has 1"),
        ("sum(*)", "Only count takes `*`"),
        ("quantile(v, q)", "`q` in `quantile(v, q)` must be a plain constant"),
        ("imax(v ORDER BY p)", "`imax(v ORDER BY p)` is not supported"),
        ("quantile_cont(v, 0.1 ORDER BY v DESC)", "Leave out ORDER BY"),
        ("nunique(v IGNORE NULLS)", "Use count(DISTINCT x)"),
        ("count(DISTINCT)", "Say what is to be distinct"),
        ("sum(v) FILTER (WHERE a) FILTER (WHERE b)", "once each"),
        ("sem(DISTINCT v)", "sem takes no DISTINCT"),
        ("sum(v) OVER (ORDER BY ts)", "The only OVER is that of an aggregate in a hop"),
        ("lag(sym) OVER ()", "Apply other window functions to the result"),
        ("sum(unnest(v))", "`unnest(v)` in metrics gives several rows or columns"),
        ("v", "earlier metric. Add it to by"),
        ("max(v) AS", "write `expression AS name`"),
        ("max(v) AS sym", "two columns named `sym`"),
        ("window_start", "two columns named `window_start`"),
        ("*", "leave metrics out"),
        (" ", "metrics must be a select list"),
    ] {
        refused(&selecting(metrics), message);
    }
    refused(
        &tumble("by => 'max(v) AS k'"),
        "by is computed for each row, so it cannot hold `max(v)`",
    );
    refused(&tumble("by => '1'"), "by takes columns or expressions");
    refused(&tumble("filter => 'v > avg(v)'"), "cannot hold `avg(v)`");
    let misspelt = plan(DATAFUSION, &selecting("CAST(vwpa(p, v) AS INT)")).unwrap_err().to_string();
    assert!(misspelt.starts_with("unknown function `vwpa` in `vwpa(p, v)`. Did you mean `vwap`?"));
}
