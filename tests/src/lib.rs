//! Runs SQL in the DuckDB CLI and in the `transom` shell, and compares what they print.
//!
//! `make test` builds both. `TRANSOM_EXTENSION` and `TRANSOM_SHELL` name other builds.

mod connection;
mod host;
mod page;
mod table;

pub use connection::Connection;
pub use host::{Host, Session, root};
pub use page::{Example, Expected, examples};
pub use table::Table;
