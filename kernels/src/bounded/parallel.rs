//! Work shared between scoped threads.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use crate::{Result, Tuning};

/// How many of `threads` are worth starting for `work` rows or groups. Starting one costs about as
/// much as a partition does.
pub(super) fn threads_for(tuning: &Tuning, work: usize, threads: usize) -> usize {
    threads.min(work / tuning.partition_groups).max(1)
}

/// Cuts `0..length` into `count` runs of about equal length.
pub(super) fn equal_ranges(length: usize, count: usize) -> impl Iterator<Item = Range<usize>> {
    (0..count).map(move |index| length * index / count..length * (index + 1) / count)
}

/// Cuts `items` likewise.
pub(super) fn shares<T>(items: Vec<T>, count: usize) -> impl Iterator<Item = Vec<T>> {
    let (ranges, mut items) = (equal_ranges(items.len(), count), items.into_iter());
    ranges.map(move |range| items.by_ref().take(range.len()).collect())
}

/// Maps `items` in order, on up to `threads` threads, this one among them.
pub(super) fn map<T: Send, U: Send>(
    items: Vec<T>,
    threads: usize,
    work: impl Fn(T) -> Result<U> + Sync,
) -> Result<Vec<U>> {
    let helpers = threads.min(items.len()).saturating_sub(1);
    let (queue, done) = (Mutex::new(items.into_iter().enumerate()), Mutex::new(Vec::new()));
    let next = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
    let drain = || {
        while let Some((index, item)) = next() {
            let result = work(item);
            done.lock().unwrap_or_else(PoisonError::into_inner).push((index, result));
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..helpers {
            // If the system refuses a thread, the others do its share.
            drop(std::thread::Builder::new().spawn_scoped(scope, drain));
        }
        drain();
    });
    let mut done = done.into_inner().unwrap_or_else(PoisonError::into_inner);
    done.sort_by_key(|result| result.0);
    done.into_iter().map(|result| result.1).collect()
}
