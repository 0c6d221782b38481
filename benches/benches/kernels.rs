//! The kernels on one core. Each group that reads the input has a pass that does nothing else.

use std::hint::black_box;
use std::sync::Arc;
use std::time::Duration;

use arrow_array::Int64Array;
use criterion::measurement::WallTime;
use criterion::{
    BenchmarkGroup, Criterion, SamplingMode, Throughput, criterion_group, criterion_main,
};
use transom::{Assigner, Plan, Stream, Window};
use transom_benches::passes::{aggregate, read_only, stream};
use transom_benches::{BATCH_ROWS, Keys, ROWS, bars, cut, market, minute_bars, seconds, trades};

type Group<'a> = BenchmarkGroup<'a, WallTime>;

fn group<'a>(criterion: &'a mut Criterion, name: &str, rows: usize) -> Group<'a> {
    let mut group = criterion.benchmark_group(name);
    group.sampling_mode(SamplingMode::Flat).throughput(Throughput::Elements(rows as u64));
    group
}

fn time(group: &mut Group, name: &str, pass: impl Fn()) {
    group.bench_function(name, |bencher| bencher.iter(&pass));
}

fn without_keys(criterion: &mut Criterion) {
    let batches = cut(&market(ROWS, Keys::None, 0.0), BATCH_ROWS);
    let mut group = group(criterion, "no keys", ROWS);
    time(&mut group, "read only", read_only(&batches));
    time(&mut group, "bars", aggregate(&minute_bars(), &batches));
}

fn with_keys(criterion: &mut Criterion) {
    for (name, keys) in [("dictionary keys", Keys::Dictionary), ("string keys", Keys::Strings)] {
        let batches = cut(&market(ROWS, keys, 0.0), BATCH_ROWS);
        let mut group = group(criterion, name, ROWS);
        time(&mut group, "read only", read_only(&batches));
        time(&mut group, "bars", aggregate(&minute_bars().by("sym"), &batches));
        time(
            &mut group,
            "hop-60",
            aggregate(&bars(Window::hop(seconds(60), seconds(3600))).by("sym"), &batches),
        );
        time(
            &mut group,
            "session",
            aggregate(&bars(Window::session(seconds(10))).by("sym"), &batches),
        );
    }
}

fn assignment(criterion: &mut Criterion) {
    let batches = cut(&market(ROWS, Keys::None, 0.0).project(&[0]).unwrap(), BATCH_ROWS);
    let mut group = group(criterion, "assign", ROWS);
    time(&mut group, "read only", read_only(&batches));
    for (name, window) in
        [("tumble", Window::tumble(seconds(60))), ("hop-5", Window::hop(seconds(60), seconds(300)))]
    {
        let assigner = Assigner::new(&window, batches[0].column(0).data_type()).unwrap();
        group.bench_function(name, |bencher| {
            bencher.iter(|| {
                for batch in &batches {
                    black_box(assigner.assign(batch.column(0)).unwrap());
                }
            });
        });
    }
}

fn disorder(criterion: &mut Criterion) {
    let (whole, query) = (market(ROWS, Keys::Dictionary, 0.05), minute_bars().by("sym"));
    let mut group = group(criterion, "5% out of order", ROWS);
    time(&mut group, "no watermark", aggregate(&query, &cut(&whole, BATCH_ROWS)));
    for (batch_rows, rows) in [(BATCH_ROWS, ROWS), (100, ROWS / 4), (1, ROWS / 64)] {
        group.throughput(Throughput::Elements(rows as u64));
        time(
            &mut group,
            &format!("stream, batches of {batch_rows}"),
            stream(&query, &cut(&whole.slice(0, rows), batch_rows)),
        );
    }
}

/// A batch that closes nothing should cost the same however many keys are open.
fn open_keys(criterion: &mut Criterion) {
    let one_row_each = |keys: i64| {
        trades(vec![0; keys as usize], Some(Arc::new(Int64Array::from_iter_values(0..keys))))
    };
    let batch = one_row_each(1000);
    let plan = Plan::new(&minute_bars().by("sym").watermark(seconds(5)), &batch.schema()).unwrap();
    let mut group = group(criterion, "1,000 rows that close nothing", batch.num_rows());
    for keys in [1000, 1_000_000] {
        let mut stream = Stream::new(&plan).unwrap();
        stream.push(&one_row_each(keys)).unwrap();
        group.bench_function(format!("{keys} open keys"), |bencher| {
            bencher.iter(|| stream.push(&batch).unwrap())
        });
    }
}

criterion_group! {
    name = kernels;
    config = Criterion::default()
        .sample_size(10)
        .nresamples(2000)
        .warm_up_time(Duration::from_millis(200))
        .measurement_time(Duration::from_secs(1));
    targets = without_keys, with_keys, assignment, disorder, open_keys
}
criterion_main!(kernels);
