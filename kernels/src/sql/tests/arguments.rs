use sqlparser::ast::{Expr, FunctionArguments};
use sqlparser::dialect::GenericDialect;
use sqlparser::parser::Parser;

use super::*;
use crate::sql::{FUNCTIONS, Input, OPTIONS, Value};

fn text(text: &str) -> Value {
    Value::Text(text.to_owned())
}

fn from_ast(call: &str) -> Arguments {
    let mut parser = Parser::new(&GenericDialect).try_with_sql(call).unwrap();
    let Expr::Function(function) = parser.parse_expr().unwrap() else { panic!("no call") };
    let FunctionArguments::List(list) = function.args else { panic!("no arguments") };
    Arguments::from_ast(&function.name.to_string(), &list.args).unwrap()
}

#[test]
fn text_and_syntax_trees_give_the_same_values() {
    for (written, value) in [
        ("NULL", Value::Null),
        ("FALSE", Value::Bool(false)),
        ("-5", Value::Integer(-5)),
        ("0.50", text("0.50")),
        (r"'a''''b\''c'", text(r"a''b\'c")),
        ("$$it's$$", text("it's")),
        ("INTERVAL '5 minutes'", text("5 minutes")),
        ("INTERVAL '5' MINUTE", text("5 MINUTE")),
        ("INTERVAL 5 MINUTE", text("5 MINUTE")),
        ("TIMESTAMP WITH TIME ZONE '2025-01-06 09:30Z'", text("2025-01-06 09:30Z")),
        ("'09:30'::TIME", text("09:30")),
        ("CAST('2025-01-06' AS DATE)", text("2025-01-06")),
        ("ARRAY[[1, NULL], []]", {
            Value::List(vec![
                Value::List(vec![Value::Integer(1), Value::Null]),
                Value::List(vec![]),
            ])
        }),
        ("TABLE(db.t)", text("db.t")),
        ("DESCRIPTOR(\"Ts\")", text("\"Ts\"")),
        ("ts::TIMESTAMP", text("ts::TIMESTAMP")),
        ("(SELECT '''''' FROM t)", text("(SELECT '''''' FROM t)")),
    ] {
        let call = format!("tumble({written}, by => {written})");
        let expected = Arguments {
            function: "tumble".to_owned(),
            positional: vec![value.clone()],
            named: vec![("by".to_owned(), value)],
        };
        assert_eq!(Arguments::parse(&call).unwrap(), expected);
        assert_eq!(from_ast(&call), expected);
    }
}

#[test]
fn a_printed_call_reads_back() {
    let mut arguments = Arguments::parse(&selecting("max('it''s; --') AS \"价\"")).unwrap();
    for (months, days, nanos) in [(0, 1, 5), (14, 0, 0), (1, -2, -1_500), (0, 0, 0), (0, 0, -1)] {
        arguments.positional[2] = Value::Interval { months, days, nanos };
        let again = Arguments::parse(&arguments.to_string()).unwrap();
        assert_eq!(again.named, arguments.named);
        let size = |call: &Arguments| call.positional[2].duration("size").unwrap();
        assert_eq!(size(&again), size(&arguments));
    }
}

#[test]
fn a_cast_that_changes_a_time_is_not_ignored() {
    for origin in
        ["'2025-01-06 09:30'::DATE", "CAST('2025-01-06 09:30' AS TIME)", "DATE '2025-01-06 09:30Z'"]
    {
        refused(&tumble(&format!("origin => {origin}")), "is not a time: write it like");
    }
}

#[test]
fn a_negated_interval_is_negative() {
    let shift = |value| plan(DUCKDB, &tumble(value)).unwrap().query.window.shift;
    assert_eq!(shift("-INTERVAL '1 hour 5 minutes'"), shift("'-65 minutes'"));
}

#[test]
fn parameters_go_by_position_or_by_any_of_their_names() {
    let by_name = "HOP(DATA => TABLE(t), TimeCol => DESCRIPTOR(ts), SIZE := '1h', slide => '1m', \
                   \"offset\" => '5s', by => NULL);";
    let [first, second] = [by_name, "hop('t', 'ts', '1m', '1h', '5s')"]
        .map(|call| format!("{:?}", plan(DUCKDB, call).unwrap()));
    assert_eq!(first, second);
}

#[test]
fn misplaced_arguments_are_named() {
    refused("tumbel('t')", "unknown window function `tumbel`. Did you mean `tumble`?");
    refused("hop('t', 'ts', '1m')", "size is missing or NULL in hop(input, time, slide, size)");
    refused("tumble('t', 'NULL', '1m')", "time is missing");
    refused(&tumble("'0s', 'sym'"), "'sym' is one argument too many");
    refused(&tumble("size => '2m'"), "size is given twice, as '1 minute' and as '2m'");
    refused(&tumble("watermak => '1s'"), "unknown option `watermak`. Did you mean `watermark`?");
    refused(&tumble("colour => 1"), "unknown option `colour`. The options are shift, by,");
    refused(&tumble("by => 'a', 'b'"), "`'b'` follows a named argument");
    refused("SELECT 1", "expected one call");
}

#[test]
fn the_catalog_examples_are_valid() {
    for function in FUNCTIONS {
        plan(DATAFUSION, function.example).unwrap();
    }
    for option in OPTIONS {
        let mut call = Arguments::parse("count_window('t', 'ts', 20)").unwrap();
        let defaults = "f(metrics => 'max(v)', fill => 'null')";
        call.named = Arguments::parse(defaults).unwrap().named;
        call.named.retain(|(name, _)| name != option.name);
        let without = format!("{:?}", Call::new(&call, DATAFUSION));
        let given = format!("f({} => {})", option.name, option.example);
        call.named.extend(Arguments::parse(&given).unwrap().named);
        let with = Call::new(&call, DATAFUSION);
        assert!(with.is_ok(), "{with:?}");
        assert_ne!(format!("{with:?}"), without, "{} has no effect", option.name);
    }
}

#[test]
fn inputs_are_told_apart() {
    let input = |host, text| {
        plan(host, &format!("tumble({}, 'ts', '1m')", quote_text(text))).unwrap().input
    };
    for (text, sql) in [
        (" Db.\"My.Table\" ", r#""db"."My.Table""#),
        ("order", r#""order""#),
        ("成交", r#""成交""#),
        ("(FROM t -- all\n)", "(FROM t)"),
        ("SELECT * FROM 'a.csv'", "(SELECT * FROM 'a.csv')"),
        ("(FROM a) UNION (FROM b)", "((FROM a) UNION (FROM b))"),
        ("select*from t", "(select*from t)"),
        ("pivot.t", r#""pivot"."t""#),
        ("read_csv('a')", "(SELECT * FROM read_csv('a'))"),
        ("'a.csv'", "'a.csv'"),
    ] {
        assert_eq!(input(DATAFUSION, text).sql(), sql);
    }
    assert_eq!(input(DUCKDB, "Trades").sql(), r#""Trades""#);
    assert_eq!(input(DUCKDB, r#"`a"b`."c`d""#).sql(), r#""a""b"."c`d""#);
    for path in
        ["a.PARQUET", "data/*.csv", "s3://b/k", "it's.csv", "a--b", "t; DROP TABLE t", "(1) a.csv"]
    {
        assert_eq!(input(DUCKDB, path), Input::File(path.to_owned()));
    }
    for path in ["pivot.csv", "pivot*.csv", "from-2024.parquet", "select/a.csv", "with/"] {
        assert_eq!(input(DUCKDB, path), Input::File(path.to_owned()));
    }
    refused("tumble('(FROM t); DROP TABLE t', 'ts', '1m')", "remove the `;`");
    refused("tumble(' ', 'ts', '1m')", "input must be a table, a file or a query");
}

#[test]
fn only_calls_that_are_read_from_are_wrapped() {
    let mut input = Input::Query(
        "(SELECT a, hop(b) FROM t, HOP('u') JOIN (FROM session(v)) ORDER BY a, hop(b))".to_owned(),
    );
    input.wrap_calls("o", "i").unwrap();
    assert_eq!(
        input.sql(),
        "(SELECT a, hop(b) FROM t, \"o\"(\"i\" ('hop','u')) JOIN (FROM \"o\"(\"i\" ('session',v))) ORDER BY a, hop(b))"
    );
}
