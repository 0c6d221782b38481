//! The row that wins by a key, and on a tie by time and then input order.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

use super::Rows;
use crate::value::Value;

/// A row's time and position. No two rows share one.
pub(super) type Stamp = (i64, i64);

#[inline(always)]
pub(super) fn stamp(rows: &Rows<'_>, row: usize) -> Stamp {
    (rows.times[row], rows.positions.at(row))
}

/// The winner so far, and what is kept of it.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Best<K, V> {
    pub(super) key: K,
    pub(super) stamp: Stamp,
    pub(super) value: V,
}

/// How the winner's key and stamp compare with those of other rows.
#[derive(Clone, Copy)]
pub(super) struct Contest {
    pub(super) key: Ordering,
    pub(super) stamp: Ordering,
}

impl Contest {
    /// The least key, and the first of ties.
    pub(super) const LEAST: Self = Self { key: Ordering::Less, stamp: Ordering::Less };
    /// The greatest key, and the first of ties.
    pub(super) const GREATEST: Self = Self { key: Ordering::Greater, stamp: Ordering::Less };
    /// The greatest key, and the last of ties.
    pub(super) const LAST: Self = Self { key: Ordering::Greater, stamp: Ordering::Greater };

    /// Makes a row the winner if it beats the one that is held.
    #[inline(always)]
    pub(super) fn offer<K: Value, V>(
        self,
        held: &mut Option<Best<K, V>>,
        key: K::Ref<'_>,
        stamp: Stamp,
        value: impl FnOnce() -> V,
    ) {
        let wins = held.as_ref().is_none_or(|held| match K::compare(key, &held.key) {
            Ordering::Equal => stamp.cmp(&held.stamp) == self.stamp,
            order => order == self.key,
        });
        if wins {
            *held = Some(Best { key: K::own(key), stamp, value: value() });
        }
    }

    pub(super) fn merge<K: Value, V: Clone>(
        self,
        into: &mut Option<Best<K, V>>,
        from: &Option<Best<K, V>>,
    ) {
        if let Some(from) = from {
            self.offer(into, from.key.borrow(), from.stamp, || from.value.clone());
        }
    }
}
