//! The values that a group keeps. Allocating for them is much of their cost.

use smallvec::SmallVec;

use crate::value::Value;

/// Many groups have no more values than this, and need no allocation.
const INLINE: usize = 3;
/// The others skip the smallest sizes.
const FIRST_CAPACITY: usize = 16;

/// It is stored as a `Vec` would be.
pub(super) type List<V> = SmallVec<V, INLINE>;

#[inline(always)]
pub(super) fn push<V>(list: &mut List<V>, value: V) {
    if list.len() == INLINE {
        list.reserve_exact(FIRST_CAPACITY - INLINE);
    }
    list.push(value);
}

/// The bytes that a list owns. It is asked after every block, so it only samples the values.
pub(super) fn heap_size<V: Value>(list: &List<V>) -> usize {
    let stride = (list.len() / 16).max(64);
    let owned: usize = list.chunks(stride).map(|run| run[0].heap_size() * run.len()).sum();
    owned + if list.spilled() { list.capacity() * size_of::<V>() } else { 0 }
}
