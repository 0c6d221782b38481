//! The kernels on one core. Each group that reads the input has a pass that does nothing else.

use std::hint::black_box;
use std::sync::Arc;
use std::time;

use arrow_array::{Array, Int64Array, RecordBatch};
use criterion::measurement::WallTime;
use criterion::{
    BenchmarkGroup, Criterion, SamplingMode, Throughput, criterion_group, criterion_main,
};
use transom::{Aggregator, Assigner, Plan, Query, Stream, Window};
use transom_benches::{BATCH_ROWS, Keys, bars, cut, market, seconds, trades};

/// More than the caches hold.
const ROWS: usize = 1 << 22;

type Group<'a> = BenchmarkGroup<'a, WallTime>;

fn group<'a>(criterion: &'a mut Criterion, name: &str, rows: usize) -> Group<'a> {
    let mut group = criterion.benchmark_group(name);
    group.sampling_mode(SamplingMode::Flat).throughput(Throughput::Elements(rows as u64));
    group
}

/// Adds up every word of every buffer, which is the least that any kernel must do.
fn read_only(group: &mut Group, batches: &[RecordBatch]) {
    let columns = batches.iter().flat_map(RecordBatch::columns);
    let own_buffers = |column: &Arc<dyn Array>| {
        let mut buffers = column.to_data().buffers().to_vec();
        // A slice of strings shares the bytes of the whole array.
        if let [offsets, bytes] = &mut buffers[..] {
            let offsets = offsets.typed_data::<i32>();
            let (start, end) = (offsets[0] as usize, offsets[offsets.len() - 1] as usize);
            *bytes = bytes.slice_with_length(start, end - start);
        }
        buffers
    };
    let buffers: Vec<_> = columns.flat_map(own_buffers).collect();
    let sum = |bytes: &[u8]| {
        bytes.as_chunks().0.iter().fold(0, |sum, &word| u64::from_ne_bytes(word).wrapping_add(sum))
    };
    group.bench_function("read only", |bencher| {
        bencher.iter(|| buffers.iter().fold(0, |total, buffer| total ^ sum(black_box(buffer))));
    });
}

fn aggregate(group: &mut Group, name: &str, query: &Query, batches: &[RecordBatch]) {
    let plan = Plan::new(query, &batches[0].schema()).unwrap();
    group.bench_function(name, |bencher| {
        bencher.iter(|| {
            let mut aggregator = Aggregator::new(&plan);
            batches.iter().for_each(|batch| aggregator.push(batch).unwrap());
            aggregator.finish().unwrap()
        });
    });
}

fn stream(group: &mut Group, name: &str, query: &Query, batches: &[RecordBatch]) {
    let plan = Plan::new(&query.clone().watermark(seconds(5)), &batches[0].schema()).unwrap();
    group.bench_function(name, |bencher| {
        bencher.iter(|| {
            let mut stream = Stream::new(&plan).unwrap();
            for batch in batches {
                black_box(stream.push(batch).unwrap());
            }
            stream.flush().unwrap()
        });
    });
}

fn minute_bars() -> Query {
    bars(Window::tumble(seconds(60)))
}

fn without_keys(criterion: &mut Criterion) {
    let batches = cut(&market(ROWS, Keys::None, 0.0), BATCH_ROWS);
    let mut group = group(criterion, "no keys", ROWS);
    read_only(&mut group, &batches);
    aggregate(&mut group, "bars", &minute_bars(), &batches);
}

fn with_keys(criterion: &mut Criterion) {
    for (name, keys) in [("dictionary keys", Keys::Dictionary), ("string keys", Keys::Strings)] {
        let batches = cut(&market(ROWS, keys, 0.0), BATCH_ROWS);
        let mut group = group(criterion, name, ROWS);
        read_only(&mut group, &batches);
        aggregate(&mut group, "bars", &minute_bars().by("sym"), &batches);
        aggregate(
            &mut group,
            "hop-60",
            &bars(Window::hop(seconds(60), seconds(3600))).by("sym"),
            &batches,
        );
        aggregate(&mut group, "session", &bars(Window::session(seconds(10))).by("sym"), &batches);
    }
}

fn assignment(criterion: &mut Criterion) {
    let batches = cut(&market(ROWS, Keys::None, 0.0).project(&[0]).unwrap(), BATCH_ROWS);
    let mut group = group(criterion, "assign", ROWS);
    read_only(&mut group, &batches);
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
    aggregate(&mut group, "no watermark", &query, &cut(&whole, BATCH_ROWS));
    for (batch_rows, rows) in [(BATCH_ROWS, ROWS), (100, ROWS / 4), (1, ROWS / 64)] {
        group.throughput(Throughput::Elements(rows as u64));
        stream(
            &mut group,
            &format!("stream, batches of {batch_rows}"),
            &query,
            &cut(&whole.slice(0, rows), batch_rows),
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
        .warm_up_time(time::Duration::from_millis(200))
        .measurement_time(time::Duration::from_secs(1));
    targets = without_keys, with_keys, assignment, disorder, open_keys
}
criterion_main!(kernels);
