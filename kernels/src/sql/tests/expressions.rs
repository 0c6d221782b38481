use proptest::prelude::*;

use super::*;
use crate::limits::{EXPRESSION_DEPTH, METRICS, OPERATORS};
use crate::sql::syntax::{Use, lex, print, rewrite};

fn filtering(condition: &str) -> String {
    tumble(&format!("filter => {}", quote_text(condition)))
}

#[test]
fn columns_are_told_from_the_words_around_them() {
    for (expression, expected) in [
        ("day + INTERVAL 1 day - INTERVAL (n) hour + interval", "day n interval"),
        ("date::date > DATE '2025-01-01' AND CAST(time AS DECIMAL(9, 2)) IS NOT NULL", "date time"),
        ("CASE a WHEN 1 THEN b ELSE NULL END NOT BETWEEN c AND d", "a b c d"),
        ("extract(year FROM a AT TIME ZONE z) IS DISTINCT FROM b COLLATE nocase", "a z b"),
        ("a::TIMESTAMP WITH TIME ZONE < TIMESTAMP WITH TIME ZONE '2025-01-01' OR b", "a b"),
        ("{x: a, 'y': b}.x + struct_pack(y := c).y + d[e:f] + MAP {'k': g}['k']", "a b c d e f g"),
        ("a.round(b).abs() + s.field + c::STRUCT(x INT)", "a b s c"),
        (
            "list_transform(a, lambda x, i: x + i + b) || [y + c FOR y IN d IF y > 0] || x",
            "a b c d x",
        ),
        ("f(DISTINCT a, b ORDER BY c DESC NULLS FIRST, d) FILTER (WHERE NOT e)", "a b c d e"),
        ("f(0.5) WITHIN GROUP (ORDER BY a) + trim(BOTH b FROM c) + trim(FROM d)", "a b c d"),
        ("a IN (SELECT x FROM t) OR a NOT IN (b, true) OR a LIKE c ESCAPE '!'", "a a b a c"),
        ("a ** 2 // b + ARRAY[c][1] + f(values, j -> 'k')", "a b c values j"),
    ] {
        let mut found = Vec::new();
        let tokens = lex("test", expression).unwrap();
        let same = rewrite(&tokens, &mut |used| {
            if let Use::Column(column) = used {
                found.push(column.identifier().unwrap().to_owned());
            }
            Ok(None)
        });
        assert_eq!(found.join(" "), expected, "{expression}");
        assert_eq!(print(&same.unwrap()), expression);
    }
}

#[test]
fn text_stays_text() {
    for (written, printed) in [
        ("a = 1 -- )", "a = 1"),
        ("a /* ; /* ) */ */ = 1", "a = 1"),
        ("a = '); DROP TABLE t; --'", "a = '); DROP TABLE t; --'"),
        (r"a = E'\'' OR `b``c` = $x$'$x$", "a = '''' OR \"b`c\" = ''''"),
        ("a-/**/-b", "a- -b"),
        ("a |/* b", "a |/ * b"),
        ("0x1e'\\'", "x'1e' '\\'"),
    ] {
        assert_eq!(plan(DUCKDB, &filtering(written)).unwrap().filter.unwrap(), printed);
    }
    refused(&filtering("true) OR (true"), "`)` closes nothing");
    refused(&filtering("f(a]"), "`]` closes nothing");
    refused(&filtering("(a"), "`(` has no `)`");
    refused(&filtering("a; DROP TABLE t"), "remove the `;`");
    refused(&filtering("a = 'b"), "Unterminated string");
    refused(&filtering("a /* b"), "comment");
    refused(&filtering("a, b"), "filter must be one SQL expression");
    refused(&filtering("-- nothing"), "filter must be one SQL expression");
    refused(&selecting("max(a),, max(b)"), "a comma follows nothing");
}

#[test]
fn limits_are_named() {
    let nested = |depth| format!("{}a{}", "(".repeat(depth), ")".repeat(depth));
    plan(DUCKDB, &filtering(&nested(EXPRESSION_DEPTH))).unwrap();
    refused(&filtering(&nested(EXPRESSION_DEPTH + 1)), "deep, which is the limit");
    plan(DUCKDB, &filtering(&"x + ".repeat(OPERATORS))).unwrap();
    for link in ["x + ", "x XOR ", "x SIMILAR TO ", "[1]"] {
        refused(&filtering(&link.repeat(OPERATORS + 1)), "operators, which is the limit");
    }
    plan(DUCKDB, &filtering(&format!("a IN ({})", "-1, ".repeat(10 * OPERATORS)))).unwrap();

    let many = |count| (0..count).map(|n| format!("max(c{n}),")).collect::<String>();
    plan(DUCKDB, &selecting(&many(METRICS))).unwrap();
    refused(&selecting(&many(METRICS + 1)), "aggregates, which is the limit");
    let doubling: String = (0..60).map(|n| format!(", m{n} + m{n} AS m{}", n + 1)).collect();
    refused(&selecting(&format!("max(v) AS m0{doubling}")), "bytes, which is the limit");
}

const PIECES: &[&str] = &[
    "a",
    "\"b\"",
    "sym",
    "1",
    "'x'",
    "(",
    ")",
    "[",
    "]",
    ",",
    " ",
    "-",
    "/",
    "*",
    ".",
    "::",
    "$",
    "'",
    "\"",
    "e",
    "\\",
    "\n",
    ":",
    "sum(",
    "first(",
    "f(",
    " AS ",
    " ORDER BY ",
    " FILTER (",
    " OVER ",
    "extract(",
    "lambda ",
    " NULLS ",
    "DISTINCT ",
    " WITHIN GROUP ",
    "INTERVAL ",
];

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 5000,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn whatever_is_accepted_stays_inside_its_parentheses(
        pieces in prop::collection::vec(prop::sample::select(PIECES), 0..8),
        wrapper in prop::sample::select(&["", "sum", "first", "f"][..]),
    ) {
        if let Ok(call) = plan(DUCKDB, &selecting(&format!("{wrapper}({})", pieces.concat()))) {
            let host_aggregates = call.host_aggregates.iter().map(|aggregate| aggregate.sql.as_str());
            for sql in sql(&call.before).into_iter().chain(sql(&call.after)).chain(host_aggregates) {
                let wrapped = format!("({sql})");
                let tokens = lex("test", &wrapped).unwrap();
                prop_assert_eq!((tokens.len(), print(&tokens)), (1, wrapped));
            }
        }
    }
}
