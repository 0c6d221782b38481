//! Transom's window functions and streams as a loadable DuckDB extension.
//!
//! DuckDB's C API has no table arguments, so each window function is a table macro ([`macros`])
//! that expands to a query written for the call ([`rewrite`]). That query runs in the caller's
//! scope and transaction. It feeds the input to an aggregate ([`windows`]) and reads the result
//! back ([`drain`]), or gives each row its windows with a scalar function ([`assign`]).
//! A [`stream`] does the same from triggers.

#[cfg(target_os = "linux")]
mod allocator;
mod assign;
mod bridge;
mod call;
mod collation;
mod columns;
mod constant;
mod drain;
mod ffi;
mod handle;
mod kernel;
mod macros;
mod memory;
mod position;
mod rewrite;
mod stream;
mod windows;

use ffi::Extension;

fn register(extension: &Extension) -> transom::Result<()> {
    let pool = memory::Pool::default();
    macros::register(extension)?;
    columns::register(extension)?;
    position::register(extension)?;
    collation::register(extension)?;
    assign::register(extension, &pool)?;
    windows::register(extension, &pool)?;
    drain::register(extension)?;
    stream::register(extension, &pool)
}
