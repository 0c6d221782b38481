//! Each aggregate by its textbook definition.

use std::cmp::Ordering;

use transom::{Function, Literal, Metric, SortKey};

use crate::row::{Row, Value};

/// The metric over a window's `rows`, which are in time order.
pub fn compute(metric: &Metric, mut rows: Vec<&Row>) -> Value {
    let Function::Builtin(name) = &metric.function else {
        panic!("only built-in aggregates are modelled")
    };
    rows.retain(|row| metric.filter.as_ref().is_none_or(|filter| row.get(filter) == Value::Int(1)));
    rows.sort_by(|a, b| {
        metric.order_by.iter().map(|term| compare(term, a, b)).fold(Ordering::Equal, Ordering::then)
    });
    let table: Vec<Vec<Value>> =
        rows.iter().map(|row| metric.args.iter().map(|arg| row.get(arg)).collect()).collect();
    let complete: Vec<&Vec<Value>> =
        table.iter().filter(|row| !row.iter().any(Value::is_null)).collect();
    let floats = |column: usize| -> Vec<f64> {
        complete.iter().map(|row| row[column].float().unwrap()).collect()
    };
    let sorted = || {
        let mut values: Vec<Value> = complete.iter().map(|row| row[0].clone()).collect();
        values.sort_by(Value::order);
        values
    };
    let distinct = || sorted().chunk_by(|a, b| a.order(b).is_eq()).count();
    let count = |count: usize| Some(Value::Int(count as i128));
    let place = |place: Option<usize>| Some(Value::Int(place.map_or(-1, |place| place as i128)));
    let params: Vec<Value> = metric.params.iter().map(constant).collect();
    let wanted = |row: &Vec<Value>| !row[0].is_null();
    let first_column = |place: Option<usize>| place.map(|place| table[place][0].clone());
    // The place of the first complete row whose last column is the least, or the greatest.
    let extreme = |better: Ordering| {
        let places = (0..table.len()).filter(|&place| !table[place].iter().any(Value::is_null));
        let by = |place: usize| table[place].last().unwrap();
        places.reduce(|best, place| if by(place).order(by(best)) == better { place } else { best })
    };
    let param = || params[0].float().unwrap();
    let how =
        params.get(1).map_or("linear", |how| if let Value::Text(how) = how { how } else { "" });

    let value = match name.to_lowercase().as_str() {
        "count" => count(complete.len()),
        "count_distinct" => count(distinct()),
        "nunique" => count(
            distinct() + usize::from(complete.len() < table.len() && params != [Value::Int(1)]),
        ),
        "collect" => Some(Value::List(table.iter().cloned().map(Value::List).collect())),
        "first" | "first_value" => table.first().map(|row| row[0].clone()),
        "last" | "last_value" => table.last().map(|row| row[0].clone()),
        "firstnot" => first_column(table.iter().position(wanted)),
        "lastnot" => first_column(table.iter().rposition(wanted)),
        "ifirstnot" => place(table.iter().position(wanted)),
        "ilastnot" => place(table.iter().rposition(wanted)),
        "min" | "arg_min" => first_column(extreme(Ordering::Less)),
        "max" | "arg_max" => first_column(extreme(Ordering::Greater)),
        "imin" => place(extreme(Ordering::Less)),
        "imax" => place(extreme(Ordering::Greater)),
        _ if complete.is_empty() => None,
        "sum" => Some(sum(&sorted())),
        "avg" => Some(Value::Float(sum(&sorted()).float().unwrap() / complete.len() as f64)),
        "med" | "median" => Some(quantile(&sorted(), 0.5, how)),
        "quantile" | "quantile_cont" => Some(quantile(&sorted(), param(), how)),
        "percentile" => Some(quantile(&sorted(), param() / 100.0, how)),
        "quantile_disc" => {
            Some(sorted()[(complete.len() as f64 * param()).ceil().max(1.0) as usize - 1].clone())
        }
        "searchk" => sorted().get(param() as usize - 1).cloned(),
        "mode" => sorted()
            .chunk_by(|a, b| a.order(b).is_eq())
            .rev()
            .max_by_key(|run| run.len())
            .map(|run| run[0].clone()),
        other => statistic(other, &floats(0), &floats(metric.args.len() - 1)).map(Value::Float),
    };
    value.unwrap_or(Value::Null)
}

/// The aggregates of floats. `x` and `y` are the first and the last column, which may be one.
pub fn statistic(name: &str, x: &[f64], y: &[f64]) -> Option<f64> {
    let n = x.len() as f64;
    let sample = || (n > 1.0).then(|| comoment(x, y) / (n - 1.0));
    let powers = |power| x.iter().map(|x| x.powi(power)).sum();
    let weighted: f64 = x.iter().zip(y).map(|(x, w)| x * w).sum();
    let over = |total: f64, divisor: f64| (divisor != 0.0).then(|| total / divisor);
    match name {
        "prod" | "product" => Some(x.iter().product()),
        "sum2" => Some(powers(2)),
        "sum3" => Some(powers(3)),
        "sum4" => Some(powers(4)),
        "var" | "var_samp" | "covar" | "covar_samp" => sample(),
        "var_pop" | "covar_pop" => Some(comoment(x, y) / n),
        "std" | "stddev" | "stddev_samp" => sample().map(f64::sqrt),
        "stddev_pop" => Some((comoment(x, y) / n).sqrt()),
        "sem" => sample().map(|variance| (variance / n).sqrt()),
        "corr" => over(comoment(x, y), (comoment(x, x) * comoment(y, y)).sqrt()),
        "beta" | "regr_slope" => over(comoment(x, y), comoment(y, y)),
        "wsum" => Some(weighted),
        "wavg" | "vwap" => over(weighted, y.iter().sum()),
        _ => panic!("{name} is not modelled"),
    }
}

/// The sum of products of deviations, in two passes. Taking off the first value beforehand is
/// exact for values at one level, so the mean is not rounded at that level.
fn comoment(x: &[f64], y: &[f64]) -> f64 {
    let deviations = |values: &[f64]| {
        let offsets: Vec<f64> = values.iter().map(|value| value - values[0]).collect();
        let mean = offsets.iter().sum::<f64>() / offsets.len() as f64;
        offsets.into_iter().map(move |offset| offset - mean)
    };
    deviations(x).zip(deviations(y)).map(|(x, y)| x * y).sum()
}

fn sum(values: &[Value]) -> Value {
    let add = |total: Value, value: Value| match (total, value) {
        (Value::Int(a), Value::Int(b)) => Value::Int(a + b),
        (Value::Hundredths(a), Value::Hundredths(b)) => Value::Hundredths(a + b),
        (a, b) => Value::Float(a.float().unwrap() + b.float().unwrap()),
    };
    values.iter().cloned().reduce(add).unwrap()
}

fn quantile(sorted: &[Value], q: f64, how: &str) -> Value {
    let position = (sorted.len() - 1) as f64 * q;
    let (low, high) = (&sorted[position.floor() as usize], &sorted[position.ceil() as usize]);
    let fraction = match how {
        "linear" => position.fract(),
        "lower" => 0.0,
        "higher" => 1.0,
        "midpoint" => 0.5,
        "nearest" => f64::from(position.fract() > 0.5),
        _ => panic!("{how} is not modelled"),
    };
    let (from, to) = (low.float().unwrap(), high.float().unwrap());
    Value::Float(match (low, high) {
        _ if fraction == 0.0 => from,
        _ if fraction == 1.0 => to,
        // The midpoint of the extreme integers is small, and lost if they are rounded first.
        (Value::Int(low), Value::Int(high)) if fraction == 0.5 => (low + high) as f64 / 2.0,
        _ => from * (1.0 - fraction) + to * fraction,
    })
}

fn compare(term: &SortKey, a: &Row, b: &Row) -> Ordering {
    let (a, b) = (a.get(&term.column), b.get(&term.column));
    let (order, reversed) = if a.is_null() || b.is_null() {
        (a.is_null().cmp(&b.is_null()), term.nulls_first)
    } else {
        (a.order(&b), term.descending)
    };
    if reversed { order.reverse() } else { order }
}

fn constant(literal: &Literal) -> Value {
    match literal {
        Literal::Bool(flag) => Value::Int((*flag).into()),
        Literal::Integer(int) => Value::Int((*int).into()),
        Literal::Float(float) => Value::Float(*float),
        Literal::Text(text) => Value::Text(text.clone()),
    }
}
