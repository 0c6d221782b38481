//! Aggregates: the trait, the built-in ones, and users' own.

mod accumulator;
mod best;
mod collect;
mod count;
mod covariance;
mod custom;
mod distinct;
mod ends;
mod extreme;
mod function;
mod list;
mod pick;
mod point;
mod position;
mod powers;
mod product;
mod quantile;
mod rows;
mod sliding;
mod sort_key;
mod spread;
mod sum;
mod table;
#[cfg(test)]
mod tests;
mod two_stacks;
mod variance;
mod weighted;

use std::ops::Range;

use arrow_array::ArrayRef;
use arrow_schema::DataType;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Result;

pub(crate) use accumulator::{Accumulator, Cell, Growth, Layout, erase};
pub use custom::Custom;
pub use rows::Rows;
pub(crate) use rows::{Arrival, Cold, Groups, Run};
pub(crate) use table::{Family, Request, Wanted, find};
pub use table::{Signature, signature, signatures};

/// An aggregate that is computed piece by piece.
///
/// ```text
/// rows --update--> a state per key and slice --merge--> a state per window --finish--> values
/// ```
///
/// Rows reach a state in any order, and states merge in any order, so an aggregate that depends on
/// order compares [`Rows::times`] and then [`Rows::positions`]. See [`Custom`] for an example.
pub trait Aggregate: Send + Sync + 'static {
    /// What is remembered of some rows. Snapshots hold it.
    type State: Clone + Send + Sync + Serialize + DeserializeOwned;

    /// Whether rows with a NULL argument are left out before [`update`](Self::update).
    const SKIPS_NULLS: bool = true;
    /// Whether a window whose rows were all left out gives NULL, whatever `finish` says of it.
    const EMPTY_IS_NULL: bool = true;

    /// The type of each result. Built-in aggregates that share a state give several; a user's
    /// gives one.
    fn data_types(&self) -> Vec<DataType>;

    /// The state of no rows. Merging it into another changes nothing.
    fn empty(&self) -> Self::State;

    /// Adds rows to their states, usually through [`Rows::for_each`].
    fn update(&self, rows: &Rows<'_>, states: &mut [Self::State]) -> Result<()>;

    /// Adds the rows of `from` to `into`.
    fn merge(&self, into: &mut Self::State, from: &Self::State);

    /// One array for each of [`data_types`](Self::data_types), with a value for each state.
    fn finish(&self, states: Vec<Self::State>) -> Result<Vec<ArrayRef>>;

    /// As [`finish`](Self::finish), for windows that are runs of `panes`.
    ///
    /// A window's panes are in time order and share no time. Neither end of `windows` ever moves
    /// back, and some may be empty. The default takes three merges a window whatever the overlap;
    /// a state that grows with its rows can do better than that.
    fn finish_windows(
        &self,
        panes: Vec<Self::State>,
        windows: &[Range<usize>],
    ) -> Result<Vec<ArrayRef>> {
        self.finish(two_stacks::slide(panes, windows, &self.empty(), |into, from| {
            self.merge(into, from)
        }))
    }

    /// The bytes that a state owns on the heap.
    fn heap_size(&self, _state: &Self::State) -> usize {
        0
    }

    /// How many rows the result of a state repeats, if it is a list of them. Output batches are
    /// cut so that overlapping windows do not repeat too many at once.
    fn listed_rows(&self, _state: &Self::State) -> Option<usize> {
        None
    }
}
