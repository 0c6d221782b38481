//! The kernels against a slow model of the SQL contract, through the public API.
//!
//! The cases are seeded. `PROPTEST_CASES` and `PROPTEST_RNG_SEED` try more and other ones.

mod aggregates;
mod bounded;
mod case;
mod drive;
mod event_time;
mod generate;
mod hosts;
mod keys;
mod limits;
mod many_keys;
mod model;
mod row;
mod snapshots;
mod state;
mod stored_format;
mod time_type;
