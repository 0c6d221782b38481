//! Every aggregate in every kind of window.

use proptest::prelude::*;
use transom::Duration::Integer as Ticks;
use transom::aggregate::{signature, signatures};
use transom::{Error, Function, Literal, Metric, Query, SortKey, Window};

use crate::bounded::{equals_the_model, many_rows};
use crate::case::Case;
use crate::drive::Delivery;
use crate::generate::{self, Order, cases, check, metrics};
use crate::model::Model;
use crate::row::{Row, Value};
use crate::time_type::TimeType;

/// Every aggregate, over each sort of column that it takes. `-column` sorts descending, NULLs first.
#[rustfmt::skip]
pub const CALLS: &[&str] = &[
    "count()", "count(x)", "count(coded)", "count_distinct(wild)", "count_distinct(view)",
    "nunique(y)", "nunique(coded, true)", "nunique(money, false)", "collect(word, wild)",
    "sum(x)", "sum(single)", "sum(y)", "sum(tiny)", "sum(wild)", "sum(money)",
    "avg(x)", "avg(y)", "avg(wild)", "avg(big)", "avg(money)", "prod(y)", "product(wild)",
    "sum2(wild)", "sum2(big)", "sum3(y)", "sum4(money)",
    "min(wild)", "min(single)", "min(big)", "min(money)", "min(view)", "min(keep)",
    "max(wild)", "max(tiny)", "max(big)", "max(word)", "max(coded)",
    "arg_min(word, wild)", "arg_min(x, id)", "arg_max(money, y)", "arg_max(id, view)",
    "first(wild)", "first(word)", "first_value(coded)", "last(money)", "last(keep)", "last_value(view)",
    "first(x) by -wild id", "first(word) by id", "last(big) by word -id",
    "firstNot(word)", "firstNot(y)", "lastNot(wild)", "lastNot(view)", "lastNot(x) by -y id",
    "imin(y)", "imin(word)", "imax(wild)", "imax(big)", "ifirstNot(x)", "ilastNot(coded)",
    "var(x)", "var_samp(wild)", "var_pop(money)", "std(y)", "stddev(single)", "stddev_samp(x)",
    "stddev_pop(wild)", "sem(x)",
    "covar(x, y)", "covar_samp(wild, x)", "covar_pop(money, tiny)", "corr(x, y)", "beta(x, y)",
    "regr_slope(y, money)", "wsum(wild, y)", "wsum(money, y)", "wavg(x, y)", "vwap(money, tiny)",
    "med(y)", "median(x)", "median(wild)", "median(big)", "median(money)",
    "quantile(x, 0.3)", "quantile(y, 0)", "quantile(wild, 1)", "quantile(x, 0.25, 'lower')",
    "quantile(wild, 0.75, 'higher')", "quantile_cont(single, 0.9)", "percentile(y, 37.5)",
    "percentile(x, 25, 'midpoint')", "percentile(x, 50, 'nearest')",
    "quantile_disc(big, 0.5)", "quantile_disc(word, 0.75)", "quantile_disc(wild, 0)",
    "searchK(wild, 1)", "searchK(money, 3)", "searchK(view, 2)", "mode(y)", "mode(wild)", "mode(coded)",
];

/// The metric that one of [`CALLS`] spells, named after it.
pub fn metric(call: &str) -> Metric {
    let (function, rest) = call.split_once('(').unwrap();
    let (arguments, order) = rest.split_once(')').unwrap();
    let mut metric = Metric::new(call, function, &[]);
    for argument in arguments.split_terminator(", ") {
        let text = argument.strip_prefix('\'').map(|text| Literal::Text(text.replace('\'', "")));
        let number = argument
            .parse()
            .map(Literal::Integer)
            .ok()
            .or(argument.parse().map(Literal::Float).ok());
        match text.or(number).or(argument.parse().map(Literal::Bool).ok()) {
            Some(literal) => metric.params.push(literal),
            None => metric.args.push(argument.to_owned()),
        }
    }
    let term = |term: &str| {
        let descending = term.starts_with('-');
        SortKey {
            column: term.trim_start_matches('-').to_owned(),
            descending,
            nulls_first: descending,
        }
    };
    metric.order_by = order.split_whitespace().skip(1).map(term).collect();
    metric
}

#[test]
fn the_calls_cover_every_aggregate() {
    let name = |call: &&str| match metric(call).function {
        Function::Builtin(name) => signature(&name).unwrap().name,
        Function::Custom(_) => unreachable!(),
    };
    let covered: Vec<_> = CALLS.iter().map(name).collect();
    for signature in signatures() {
        assert!(covered.contains(&signature.name), "{} is not tested", signature.name);
    }
}

#[test]
fn a_few_aggregates_in_any_window() {
    equals_the_model(cases(generate::any_windows(), metrics(CALLS.to_vec())));
}

#[test]
fn a_few_aggregates_under_overlap() {
    equals_the_model(cases(generate::hops(), metrics(CALLS.to_vec())));
}

/// One window of each kind.
pub fn window_kinds() -> [Window; 7] {
    [
        Window::tumble(Ticks(10)),
        Window::hop(Ticks(4), Ticks(14)),
        Window::cumulate(Ticks(5), Some(Ticks(20))),
        Window::cumulate(Ticks(15), None),
        Window::cut(&[-20, 0, 5, 50].map(transom::Moment::Integer)),
        Window::session(Ticks(4)),
        Window::count(7, 3),
    ]
}

#[test]
fn all_aggregates_together_in_each_kind_of_window() {
    let rows = Order::NearlyTime(9).arrange(many_rows(200, 3));
    for window in window_kinds() {
        let query = Query {
            metrics: CALLS.iter().copied().map(metric).collect(),
            ..Query::new(window.clone(), "ts")
        };
        let case = Case::new(TimeType::Int64, query, rows.clone());
        let mut aggregator = transom::Aggregator::new(&case.plan());
        aggregator.push(&case.batch(&rows)).unwrap();
        let outcome = case.same_windows(
            &case.read(&aggregator.finish().unwrap()),
            &Model::bounded(&case).emitted(),
        );
        outcome.unwrap_or_else(|error| panic!("{window:?}: {error}"));
    }
}

#[test]
fn an_integer_sum_fails_only_if_a_windows_total_does_not_fit() {
    let cases = (cases(generate::any_windows(), Just(vec![metric("sum(big)")])), 0..12_usize);
    check((cases, Delivery::any()), |((mut case, rows), delivery)| {
        case.rows.truncate(rows);
        let expected = Model::bounded(&case).emitted();
        let fits = expected
            .iter()
            .all(|row| !matches!(row.values[0], Value::Int(sum) if i64::try_from(sum).is_err()));
        match delivery.run(&case) {
            Err(Error::Overflow(_)) if !fits => Ok(()),
            ours => case.same_windows(&case.read(&ours?), &expected),
        }
    });
}

#[test]
fn moments_are_accurate_at_a_high_level_with_a_small_spread() {
    let calls = ["var(x)", "stddev_pop(x)", "covar(x, wild)", "corr(x, wild)", "beta(x, wild)"];
    // Results are compared in units of the spread, where the model's tolerance means something.
    let units = [1e-6, 1e-3, 1e-6, 1.0, 1.0];
    let shapes = prop_oneof![generate::tumbles(), generate::hops(), generate::sessions()].boxed();
    check(
        (cases(shapes, Just(calls.map(metric).to_vec())), Delivery::any()),
        |(mut case, delivery)| {
            for row in &mut case.rows {
                row.x = row.x.map(|x| 1e9 + x * 1e-5);
                row.wild = row.y.map(|y| -1e9 + f64::from(y) * 1e-3);
            }
            let [ours, expected] =
                [case.read(&delivery.run(&case)?), Model::bounded(&case).emitted()].map(
                    |mut rows| {
                        for (value, unit) in
                            rows.iter_mut().flat_map(|row| row.values.iter_mut().zip(units))
                        {
                            *value = value
                                .float()
                                .map_or(Value::Null, |float| Value::Float(float / unit));
                        }
                        rows
                    },
                );
            case.same_windows(&ours, &expected)
        },
    );
}

#[test]
fn a_huge_value_affects_only_the_windows_that_hold_it() {
    let calls = ["sum(x)", "avg(x)", "sum2(x)", "var(x)", "median(x)"];
    equals_the_model(cases(generate::hops(), Just(calls.map(metric).to_vec())).prop_map(
        |mut case| {
            if let Some(row) = case.rows.first_mut() {
                *row = Row { x: Some(1e100), ..row.clone() };
            }
            case
        },
    ));
}
