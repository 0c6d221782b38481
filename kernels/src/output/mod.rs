//! Slices become windows, and windows become batches. Bounded and streaming input share all of it.

mod fill;
mod sheet;
mod walk;

pub(crate) use sheet::{Firing, Panes, Sheet};
pub(crate) use walk::{Course, Horizon, Starts, Step, Walk, refuse_gap};
