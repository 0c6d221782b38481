//! What small random inputs do not reach: long slides, large groups, and hard numbers.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type};
use arrow_array::{ArrayRef, Decimal128Array, Float64Array, Int64Array, RecordBatch, StringArray};
use arrow_schema::DataType;
use arrow_select::concat::concat_batches;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::Custom;
use crate::{Aggregator, Duration, Literal, Metric, Plan, Query, Result, SortKey, Window};

fn hop(slide: i64, size: i64) -> Window {
    Window::hop(Duration::Integer(slide), Duration::Integer(size))
}

fn call(function: &str, args: &[&str], params: &[Literal]) -> Metric {
    Metric::new(&format!("{function}{args:?}{params:?}"), function, args)
        .with_params(params.to_vec())
}

/// Row `i` has the time `t = i`. The columns are `x` and `y`.
fn table(columns: &[ArrayRef]) -> RecordBatch {
    let times: ArrayRef = Arc::new(Int64Array::from_iter_values(0..columns[0].len() as i64));
    let columns = ["t", "x", "y"].into_iter().zip([times].into_iter().chain(columns.to_vec()));
    RecordBatch::try_from_iter(columns).unwrap()
}

/// Aggregates in two parts, so that states merge.
fn run(window: Window, metrics: Vec<Metric>, rows: &RecordBatch) -> Result<RecordBatch> {
    let plan = Plan::new(&Query { metrics, ..Query::new(window, "t") }, &rows.schema())?;
    let mut parts = vec![Aggregator::new(&plan), Aggregator::new(&plan)];
    let step = rows.num_rows() / 5 + 1;
    for (piece, start) in (0..rows.num_rows()).step_by(step).enumerate() {
        let batch = rows.slice(start, step.min(rows.num_rows() - start));
        parts[piece % 2].push_at(&batch, crate::Position::From(start as i64))?;
    }
    let windows = Aggregator::combine(parts, 1)?;
    let batches: Vec<_> =
        (0..windows.partitions()).flat_map(|i| windows.read(i)).collect::<Result<_>>()?;
    Ok(concat_batches(&plan.schema(), &batches)?)
}

/// A metric's values as floats.
fn floats(output: &RecordBatch, metric: usize) -> Vec<Option<f64>> {
    let column = arrow_cast::cast(output.column(2 + metric), &DataType::Float64).unwrap();
    column.as_primitive::<Float64Type>().iter().collect()
}

/// The value of a metric over all rows.
fn total(metric: Metric, columns: &[ArrayRef]) -> f64 {
    floats(&run(hop(1 << 30, 1 << 30), vec![metric], &table(columns)).unwrap(), 0)[0].unwrap()
}

fn doubles(values: impl IntoIterator<Item = f64>) -> ArrayRef {
    Arc::new(Float64Array::from_iter_values(values))
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 48,
        rng_seed: RngSeed::Fixed(4),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn sliding_ranks_and_counts_equal_those_of_each_sorted_window(
        noise in prop::collection::vec(prop::option::weighted(0.9, 0..1000_i64), 1..1500),
        (levels, trend) in (select(&[1, 5, 1000][..]), -1..=1_i64),
        (slide, overlap) in select(&[(1, 7), (3, 60), (20, 2), (20, 9), (500, 1), (400, 3)][..]),
        (grows, as_text) in any::<(bool, bool)>(),
    ) {
        let value = |(row, noise): (i64, &Option<i64>)| Some(5000 + (*noise)? % levels + trend * row);
        let values: Vec<_> = (0..).zip(&noise).map(value).collect();
        let x: ArrayRef = Arc::new(Int64Array::from(values.clone()));
        let y = arrow_cast::cast(&x, if as_text { &DataType::Utf8 } else { &DataType::Int64 }).unwrap();
        let (step, size) = (Duration::Integer(slide), Duration::Integer(slide * overlap));
        let window = if grows { Window::cumulate(step, Some(size)) } else { Window::hop(step, size) };
        let metrics = vec![
            call("median", &["x"], &[]),
            call("quantile_disc", &[if grows { "y" } else { "x" }], &[Literal::Float(0.9)]),
            call("searchK", &["y"], &[Literal::Integer(12)]),
            call("mode", &["y"], &[]),
            call("nunique", &["y"], &[]),
            call("count_distinct", &["x"], &[]),
        ];
        let output = run(window, metrics, &table(&[x, y])).unwrap();
        let results = [0, 1, 2, 3, 4, 5].map(|metric| floats(&output, metric));
        let bound = |column: usize, row| {
            output.column(column).as_primitive::<Int64Type>().value(row).clamp(0, values.len() as i64)
        };
        for row in 0..output.num_rows() {
            let rows = &values[bound(0, row) as usize..bound(1, row) as usize];
            let mut sorted: Vec<i64> = rows.iter().flatten().copied().collect();
            sorted.sort_unstable();
            let mut counts = BTreeMap::new();
            sorted.iter().for_each(|&value| *counts.entry(value).or_insert(0) += 1);
            let (n, at) = (sorted.len(), |index: usize| sorted.get(index).map(|&value| value as f64));
            let expected = [
                at(n / 2).zip(at(n.saturating_sub(1) / 2)).map(|(a, b)| (a + b) / 2.0),
                at((9 * n).div_ceil(10).saturating_sub(1)),
                at(11),
                counts.iter().min_by_key(|&(_, count)| -count).map(|(&value, _)| value as f64),
                Some((counts.len() + usize::from(n < rows.len())) as f64),
                Some(counts.len() as f64),
            ];
            prop_assert_eq!(results.each_ref().map(|result| result[row]), expected, "window {}", row);
        }
    }
}

#[test]
fn distinct_state_follows_the_distinct_values() {
    let rows = table(&[Arc::new(Int64Array::from_iter_values((0..100_000).map(|i| i % 10)))]);
    let size = |function| {
        let query = Query::new(hop(1 << 30, 1 << 30), "t").metric(call(function, &["x"], &[]));
        let mut part = Aggregator::new(&Plan::new(&query, &rows.schema()).unwrap());
        part.push(&rows).unwrap();
        part.memory_size()
    };
    assert!(size("mode") < size("count") + 4096);
    assert!(size("median") > size("count") + 800_000);
}

#[test]
fn spread_is_accurate_at_any_level() {
    let steps = || (0..5000_i32).map(|i| i * 7 % 11);
    let mean = f64::from(steps().sum::<i32>()) / 5000.0;
    let variance = steps().map(|step| (f64::from(step) - mean).powi(2)).sum::<f64>() / 4999.0;
    let wide = steps().map(|step| 10_i128.pow(37) + i128::from(step));
    let wide = Decimal128Array::from_iter_values(wide).with_precision_and_scale(38, 2).unwrap();
    for (x, unit) in [
        (doubles(steps().map(|step| 1e9 + f64::from(step) / 1024.0)), 1.0 / 1024.0),
        (
            Arc::new(Int64Array::from_iter_values(steps().map(|step| i64::MAX - i64::from(step)))),
            -1.0,
        ),
        (Arc::new(wide), 0.01),
    ] {
        let columns = [x, doubles(steps().map(|step| f64::from(step) - 1e12))];
        for (function, args, expected) in [
            ("var", &["x"][..], variance * unit * unit),
            ("covar", &["x", "y"], variance * unit),
            ("beta", &["x", "y"], unit),
            ("corr", &["x", "y"], f64::signum(unit)),
        ] {
            let found = total(call(function, args, &[]), &columns);
            assert!((found / expected - 1.0).abs() < 1e-12, "{function}: {found} for {expected}");
        }
    }
}

#[test]
fn extremes_do_not_overflow_on_the_way() {
    let product = |values: &[f64]| total(call("prod", &["x"], &[]), &[doubles(values.to_vec())]);
    assert!((product(&[1e300, 1e300, 3.0, 1e-300, 1e-300]) - 3.0).abs() < 1e-14);
    assert_eq!(product(&[1e300, 1e300, 1e300, 0.0]), 0.0);
    assert_eq!(product(&[1e300, -1e300]), f64::NEG_INFINITY);

    let median = |values: ArrayRef| total(call("median", &["x"], &[]), &[values]);
    assert_eq!(median(Arc::new(Int64Array::from(vec![i64::MIN, i64::MAX]))), -0.5);
    assert_eq!(median(doubles([f64::MAX, f64::MAX])), f64::MAX);
    assert_eq!(total(call("var", &["x"], &[]), &[doubles([1e200, -1e200, 0.0])]), f64::INFINITY);
}

#[test]
fn a_quantile_is_at_the_position_that_was_written() {
    let higher = call("quantile", &["x"], &[Literal::Float(0.07), Literal::Text("Higher".into())]);
    assert_eq!(total(higher, &[doubles((0..=100).map(f64::from))]), 7.0);
    let from_top = call("quantile_disc", &["x"], &[Literal::Float(-0.2)]);
    assert_eq!(total(from_top, &[doubles((0..10).map(f64::from))]), 8.0);
}

#[test]
fn order_by_sorts_as_sql_does() {
    let x = doubles([0.0, -f64::NAN, -0.0, 1.0, 1.0]);
    let y = Arc::new(StringArray::from(vec![Some("a"), Some("b"), Some("b"), None, Some("b")]));
    let row_of = |function, terms: &[(&str, bool, bool)]| {
        let key = |&(column, descending, nulls_first): &(&str, _, _)| SortKey {
            column: column.into(),
            descending,
            nulls_first,
        };
        let metric =
            Metric { order_by: terms.iter().map(key).collect(), ..call(function, &["t"], &[]) };
        total(metric, &[x.clone(), y.clone()])
    };
    assert_eq!(row_of("first", &[("x", false, false)]), 0.0);
    assert_eq!(row_of("first", &[("x", true, false)]), 1.0);
    assert_eq!(row_of("last", &[("x", true, false)]), 2.0);
    assert_eq!(row_of("first", &[("x", false, false), ("y", false, false)]), 0.0);
    assert_eq!(row_of("last", &[("y", false, false), ("x", false, false)]), 3.0);
    assert_eq!(row_of("last", &[("y", false, true), ("x", false, false)]), 1.0);
}

#[test]
fn bad_constants_are_refused() {
    let text = |text: &str| Literal::Text(text.into());
    for (function, params, expected) in [
        ("quantile", &[Literal::Float(1.5)][..], "from 0 to 1, not 1.5"),
        ("percentile", &[Literal::Integer(5), text("cubic")], "'nearest', not 'cubic'"),
        ("searchK", &[Literal::Integer(0)], "from 1, not 0"),
        ("nunique", &[text("maybe")], "true or false"),
    ] {
        let error = run(hop(1, 1), vec![call(function, &["x"], params)], &table(&[doubles([1.0])]));
        let error = error.unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn a_function_gets_each_window_in_time_order() {
    let digits = |declared| {
        let function = Custom::function(declared, |rows| {
            let values = rows.column(0).as_primitive::<Float64Type>().values();
            Ok(doubles([values.iter().fold(0.0, |number, digit| number * 10.0 + digit)]))
        });
        let rows = table(&[doubles([1.0, 2.0, 3.0, 4.0, 5.0])]);
        run(hop(2, 4), vec![Metric::custom("digits", function, &["x"])], &rows)
    };
    assert_eq!(
        floats(&digits(DataType::Float64).unwrap(), 0),
        [12.0, 1234.0, 345.0, 5.0].map(Some)
    );
    assert!(digits(DataType::Int64).unwrap_err().to_string().contains("declared type Int64"));
}

#[test]
fn extremes_of_long_runs_of_floats_keep_nan_and_the_sign_of_zero() {
    let mut random = fastrand::Rng::with_seed(1);
    let odd = [0.0, -0.0, f64::NAN, -f64::NAN, f64::INFINITY, f64::NEG_INFINITY, f64::MAX];
    for tuning in crate::Tuning::all().into_iter().cycle().take(2000) {
        let least = random.choice([-1.0, -0.5, 0.0]).unwrap();
        let mut values: Vec<_> = (0..random.usize(1..70)).map(|_| least + random.f64()).collect();
        for _ in 0..random.usize(..4) {
            let row = random.usize(..values.len());
            values[row] = random.choice(odd).unwrap();
        }
        let rows = table(&[doubles(values.clone())]);
        let metrics = vec![call("min", &["x"], &[]), call("max", &["x"], &[])];
        let query = Query { metrics, ..Query::new(hop(100, 100), "t") };
        let mut aggregator = Aggregator::new(&Plan::tuned(&query, &rows.schema(), tuning).unwrap());
        aggregator.push(&rows).unwrap();
        let output = aggregator.finish().unwrap().remove(0);

        values.iter_mut().filter(|value| value.is_nan()).for_each(|value| *value = f64::NAN);
        values.sort_by(f64::total_cmp);
        let ours = [0, 1].map(|metric| floats(&output, metric)[0].unwrap().to_bits());
        assert_eq!(ours, [values[0], values[values.len() - 1]].map(f64::to_bits), "{values:?}");
    }
}
