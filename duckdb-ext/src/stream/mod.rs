//! Streams: windows that triggers keep up to date in the inserting transaction.
//!
//! ```text
//! INSERT INTO input ─ trigger ─▶ UPDATE state ─┬─ trigger ─▶ INSERT INTO output
//!                                              ├─ trigger ─▶ INSERT INTO late
//!                                              └─ triggers ▶ append to and trim the log
//! ```
//!
//! The state table's one row, the [`head`], names the current version of the kernel's state, and
//! makes a second writer conflict. The [`log`] holds that state as a snapshot and the changes since.
//! A [`job`] gives the rows from the [`intake`] to the kernel, which is cached by version and
//! replayed from the log on a miss, so that no rollback or other connection can see the wrong one.
//! [`statements`] writes all the SQL, [`functions`] are what that SQL calls, and [`definition`] is
//! what the catalog remembers of a stream.

mod definition;
mod functions;
mod guards;
mod hash;
mod head;
mod intake;
mod job;
mod log;
mod pragmas;
mod statements;

use crate::ffi::Extension;
use crate::memory::Pool;

pub fn register(extension: &Extension, pool: &Pool) -> transom::Result<()> {
    let cache = job::Cache::default();
    functions::register(extension, pool, &cache)?;
    pragmas::register(extension, &cache)
}
