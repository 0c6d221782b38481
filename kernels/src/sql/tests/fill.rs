use arrow_cast::display::array_value_to_string;
use arrow_schema::DataType;

use super::*;
use crate::{Fill, Literal};

fn filling(metrics: &str, fill: &str) -> String {
    tumble(&format!("metrics => {}, fill => {fill}", quote_text(metrics)))
}

fn fills(call: &Call) -> Vec<Fill> {
    call.query.metrics.iter().map(|metric| metric.fill.clone()).collect()
}

/// The first metric's SQL, with each of the kernel's metrics replaced by its fill.
fn first_metric(metrics: &str, fill: &str) -> String {
    let call = plan(DUCKDB, &filling(metrics, fill)).unwrap();
    assert!(call.query.fill.unwrap().markers);
    let rename = |sql: String, metric: &crate::Metric| {
        sql.replace(
            &format!("\"{}\"", metric.name),
            &format!("{:?}({})", metric.fill, metric.args[0]),
        )
    };
    let sql = call.query.metrics.iter().fold(call.after[2].sql.clone(), rename);
    sql.replace("__transom_", "").replace('"', "")
}

#[test]
fn the_kernel_fills_bare_aggregates_and_counts_stay_zero() {
    for (rule, fill) in [
        ("' NULL '", Fill::Null),
        ("'Prev'", Fill::Previous),
        ("'linear'", Fill::Linear),
        ("0", Fill::Constant(Literal::Integer(0))),
        ("'-1.5'", Fill::Constant(Literal::Float(-1.5))),
        ("'n/a'", Fill::Constant(Literal::Text("n/a".into()))),
        ("'''prev'''", Fill::Constant(Literal::Text("prev".into()))),
    ] {
        let call = plan(DUCKDB, &filling("(max(v)), count(*), window_end AS e", rule)).unwrap();
        assert_eq!(fills(&call), [fill, Fill::Empty]);
        assert_eq!(call.after[4].sql, r#""window_end""#);
        assert!(!call.query.fill.unwrap().markers);
    }
}

#[test]
fn a_constant_keeps_its_digits() {
    let wide = DataType::Decimal128(38, 18);
    for (rule, data_type, shown) in [
        ("1.1", &wide, "1.100000000000000000"),
        ("-1.1e-7", &wide, "-0.000000110000000000"),
        ("-1.123456789012345678", &wide, "-1.123456789012345678"),
        ("12345678901234567891", &DataType::UInt64, "12345678901234567891"),
        ("0.33333333333333333333", &DataType::Float64, "0.3333333333333333"),
        ("000001", &DataType::Utf8, "000001"),
        ("000001", &DataType::Int64, "1"),
    ] {
        let call = plan(DUCKDB, &filling("max(v)", &quote_text(rule))).unwrap();
        let [Fill::Constant(constant)] = &fills(&call)[..] else { panic!("no constant") };
        assert_eq!(array_value_to_string(&constant.array(data_type).unwrap(), 0).unwrap(), shown);
    }
}

#[test]
fn a_list_has_a_rule_for_each_metric() {
    for rules in ["[NULL, 'prev', 7]", "'null, prev, 7'"] {
        let call =
            plan(DUCKDB, &filling("count(*) AS n, max(v) AS a, max(v) AS b", rules)).unwrap();
        assert_eq!(fills(&call), [Fill::Null, Fill::Previous, Fill::Constant(Literal::Integer(7))]);
    }
}

#[test]
fn a_rule_applies_to_an_expressions_final_value() {
    let metric = "max(v) + 1";
    assert_eq!(first_metric(metric, "'null'"), "CASE WHEN NOT filled THEN Null(v) + 1 END");
    assert_eq!(
        first_metric(metric, "'0'"),
        "CASE WHEN NOT filled THEN Null(v) + 1 ELSE cast_to_type(0, Null(v) + 1) END"
    );
    assert_eq!(
        first_metric(metric, "'prev'"),
        "CASE WHEN NOT filled OR has_previous THEN Previous(v) + 1 END"
    );
    assert_eq!(
        first_metric("max(v) - window_start", "'prev'"),
        "CASE WHEN NOT filled OR has_previous THEN Previous(v) - previous_start END"
    );
    let widened = "ELSE cast_to_type('0.5', CASE WHEN true THEN Null(v) + 1 ELSE 0.5 END) END";
    assert!(first_metric(metric, "'0.5'").ends_with(widened));
    let [from, to] = ["Previous", "Next"].map(|fill| format!("CAST({fill}(v) + 1 AS DOUBLE)"));
    assert_eq!(
        first_metric(metric, "'linear'"),
        format!("CASE WHEN NOT filled THEN {from} ELSE {from} + ({to} - {from}) * fraction END")
    );
    assert_eq!(
        first_metric("first(v) AS open, last(w) AS close", "['prev( Close )', 'null']"),
        "CASE WHEN NOT filled THEN Null(v) WHEN has_previous THEN cast_to_type(Previous(w), Null(v)) END"
    );
}

#[test]
fn a_host_aggregate_runs_on_the_neighbours_rows() {
    let call = plan(DATAFUSION, &filling("bit_or(v)", "'linear'")).unwrap();
    assert_eq!(fills(&call), [Fill::Previous, Fill::Next]);
    let rows: Vec<_> =
        call.host_aggregates.iter().map(|aggregate| aggregate.rows.clone()).collect();
    assert_eq!(rows, call.kernel_columns()[2..4]);
}

#[test]
fn bad_rules_are_named() {
    let metrics = "first(v) AS open, last(v) AS close";
    refused(&filling(metrics, "['prev']"), "fill lists 1 rule(s) for 2 metric(s)");
    refused(&filling(metrics, "'liner'"), "unknown fill rule 'liner'. Did you mean 'linear'?");
    refused(
        &filling(metrics, "'prev(clsoe)'"),
        "Did you mean `close`? The metrics are open, close",
    );
    refused(&filling(metrics, "[['prev'], 'prev']"), "fill must be 'null', 'prev',");
}
