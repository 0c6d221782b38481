//! What is timed: each function prepares a pass over `batches`, to be run many times.

use std::hint::black_box;
use std::sync::Arc;

use arrow_array::{Array, RecordBatch};
use transom::{Aggregator, Plan, Query, Stream};

use crate::seconds;

/// Adds up every word of every buffer, which is the least that any kernel must do.
pub fn read_only(batches: &[RecordBatch]) -> impl Fn() + use<> {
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
    move || {
        black_box(buffers.iter().fold(0, |total, buffer| total ^ sum(black_box(buffer))));
    }
}

/// Runs `query` as a bounded one.
pub fn aggregate<'a>(query: &Query, batches: &'a [RecordBatch]) -> impl Fn() + use<'a> {
    let plan = Plan::new(query, &batches[0].schema()).unwrap();
    move || {
        let mut aggregator = Aggregator::new(&plan);
        batches.iter().for_each(|batch| aggregator.push(batch).unwrap());
        black_box(aggregator.finish().unwrap());
    }
}

/// Runs `query` as a stream, under a watermark of five seconds.
pub fn stream<'a>(query: &Query, batches: &'a [RecordBatch]) -> impl Fn() + use<'a> {
    let plan = Plan::new(&query.clone().watermark(seconds(5)), &batches[0].schema()).unwrap();
    move || {
        let mut stream = Stream::new(&plan).unwrap();
        for batch in batches {
            black_box(stream.push(batch).unwrap());
        }
        black_box(stream.flush().unwrap());
    }
}
