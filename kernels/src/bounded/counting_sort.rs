//! Sorting by small numbers.

/// The indices of `buckets` in order of their bucket, and where each bucket starts and ends.
pub(super) fn counting_sort(buckets: &[u32], count: usize) -> (Vec<u32>, Vec<usize>) {
    let mut offsets = vec![0; count + 2];
    if buckets.is_sorted() {
        let offsets =
            (0..=count).map(|bucket| buckets.partition_point(|&other| (other as usize) < bucket));
        return ((0..buckets.len() as u32).collect(), offsets.collect());
    }
    buckets.iter().for_each(|&bucket| offsets[bucket as usize + 2] += 1);
    (1..offsets.len()).for_each(|bucket| offsets[bucket] += offsets[bucket - 1]);
    let mut order = vec![0; buckets.len()];
    for (index, &bucket) in buckets.iter().enumerate() {
        let next = &mut offsets[bucket as usize + 1];
        order[*next] = index as u32;
        *next += 1;
    }
    offsets.pop();
    (order, offsets)
}
