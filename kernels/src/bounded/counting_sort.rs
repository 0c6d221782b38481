//! Sorting by small numbers.

/// Equal ranges of some numbers, about as many as the numbers, so that few share one.
#[derive(Clone, Copy)]
pub(super) struct Cells {
    least: i64,
    greatest: i64,
    shift: u32,
}

impl Cells {
    /// For `count` numbers, at least one, from `least` to `greatest`.
    pub(super) fn new(least: i64, greatest: i64, count: usize) -> Self {
        Self { least, greatest, shift: (greatest.abs_diff(least) / count as u64).max(1).ilog2() }
    }

    #[inline]
    pub(super) fn of(self, number: i64) -> u32 {
        (number.abs_diff(self.least) >> self.shift) as u32
    }

    /// The indices of `numbers` in order of their cell.
    pub(super) fn order(self, numbers: impl Iterator<Item = i64>) -> Vec<u32> {
        let cells: Vec<_> = numbers.map(|number| self.of(number)).collect();
        counting_sort(&cells, self.of(self.greatest) as usize + 1).0
    }
}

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
