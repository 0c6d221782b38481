//! Our windows against each host's own SQL, and the hosts against each other.

mod aggregates;
mod errors;
mod extremes;
mod flights;
mod limits;
mod metrics;
mod names;
mod ties;

use transom_tests::Table;

/// Asserts that a result has rows, and the same ones as the reference.
#[track_caller]
fn assert_same(what: impl std::fmt::Debug, ours: &Table, reference: &Table) {
    assert!(!reference.rows.is_empty(), "{what:?}: the reference is empty");
    if let Some(difference) = ours.difference(reference) {
        panic!("{what:?}: {difference}");
    }
}
