//! Which input is punctual, and the size of the steps. The contract tests check the windows against the model.

use std::ops::ControlFlow;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, Int64Array, RecordBatch};

use super::{Survey, allowance};
use crate::block::for_each_block;
use crate::bounded::Rest;
use crate::{Aggregator, Duration, Metric, Plan, Position, Query, Tuning, Window};

#[test]
fn a_survey_on_any_number_of_threads_finds_a_row_behind_its_clock() {
    let (mut random, mut verdicts) = (fastrand::Rng::with_seed(1), [0; 2]);
    for _ in 0..600 {
        let (rows, skew) = (random.i64(1..400), random.i64(0..3));
        let keys: Vec<_> = (0..rows).map(|_| random.i64(0..4)).collect();
        let mut times: Vec<_> = (0..).zip(&keys).map(|(row, key)| row - skew * key).collect();
        times[random.usize(..rows as usize)] -= random.i64(0..12);
        let [shared, own] = [[true, false], [false, true], [true, true]][random.usize(..3)]
            .map(|is_set| is_set.then(|| random.i64(0..8)));
        let is_behind = |row: usize, before: usize| {
            let passes =
                |delay: Option<i64>| delay.is_some_and(|delay| times[before] - times[row] > delay);
            passes(shared) || keys[before] == keys[row] && passes(own)
        };
        let expected = !(0..times.len()).any(|row| (0..row).any(|before| is_behind(row, before)));

        let column = |values| Arc::new(Int64Array::from(values)) as ArrayRef;
        let input =
            RecordBatch::try_from_iter([("ts", column(times)), ("key", column(keys))]).unwrap();
        let mut query = Query::new(Window::tumble(Duration::Integer(10)), "ts");
        query.by.push("key".to_owned());
        query.event_time.watermark = shared.map(Duration::Integer);
        query.event_time.key_watermark = own.map(Duration::Integer);
        let tuning = Tuning { block_rows: random.usize(1..4), ..Tuning::default() };
        let (plan, mut blocks) =
            (Plan::tuned(&query, &input.schema(), tuning).unwrap().0, Vec::new());
        let keep = |block| {
            blocks.push(block);
            Ok(())
        };
        for_each_block(&plan, &input, Position::From(0), keep).unwrap();
        let mut survey =
            Survey::new(&plan, allowance(&plan).unwrap(), blocks.len(), random.usize(1..24));
        let verdict =
            std::iter::repeat_with(|| survey.step(&plan, &blocks).unwrap()).flatten().next();
        assert_eq!(verdict, Some(expected));
        verdicts[usize::from(expected)] += 1;
    }
    assert!(verdicts.iter().all(|&count| count > 100), "{verdicts:?}");
}

/// The steps without a replay that a hop over so many ticks takes, with a row at each.
fn steps(rows: i64, size: i64, threads: usize) -> usize {
    let times = Arc::new(Int64Array::from_iter_values(0..rows)) as ArrayRef;
    let input = RecordBatch::try_from_iter([("ts", times)]).unwrap();
    let mut query = Query::new(Window::hop(Duration::Integer(1000), Duration::Integer(size)), "ts");
    query.metrics.push(Metric::new("n", "count", &["ts"]));
    query.event_time.watermark = Some(Duration::Integer(0));
    let tuning = Tuning { block_rows: 64, output_rows: 64, ..Tuning::default() };
    let plan = Plan::tuned(&query, &input.schema(), tuning).unwrap();
    let mut aggregator = Aggregator::new(&plan).holding_up_to(usize::MAX);
    aggregator.push(&input).unwrap();
    let mut rest =
        ControlFlow::Continue(Aggregator::start_combining(vec![aggregator], threads).unwrap());
    let mut steps = 0;
    while let ControlFlow::Continue(combining) = rest {
        steps += usize::from(matches!(combining.0, Rest::Punctual(_)));
        rest = combining.step().unwrap();
    }
    let mut counts = Vec::new();
    for batch in rest.break_value().unwrap().read(0) {
        counts.extend(batch.unwrap()["n"].as_primitive::<Int64Type>().values().iter().copied());
    }
    let count = |end: i64| end.min(rows) - (end - size).max(0);
    assert_eq!(counts, (1000..rows + size).step_by(1000).map(count).collect::<Vec<_>>());
    steps
}

#[test]
fn more_rows_or_more_windows_take_more_steps() {
    for threads in [1, 2] {
        let few = steps(70_000, 2000, threads);
        assert!(steps(280_000, 2000, threads) >= few + 10);
        assert!(steps(70_000, 20_000_000, threads) >= few + 10);
    }
}
