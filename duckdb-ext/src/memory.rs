//! Counts the kernels' memory against `memory_limit`, which DuckDB's allocator does not see.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use transom::{Error, Result};

use crate::ffi::Context;

/// The bytes that all queries of one database hold.
#[derive(Clone, Default)]
pub struct Pool(Arc<AtomicUsize>);

/// A pool, and the limit that was set when a query was bound.
#[derive(Clone)]
pub struct Budget {
    pool: Pool,
    limit: usize,
}

/// Bytes that are counted until it is dropped.
pub struct Reservation {
    budget: Budget,
    bytes: usize,
}

impl Pool {
    pub fn budget(&self, context: Context) -> Result<Budget> {
        let setting = context.setting("memory_limit")?;
        let limit = parse_size(&setting)
            .ok_or_else(|| Error::Invalid(format!("cannot read memory_limit '{setting}'")))?;
        Ok(Budget { pool: self.clone(), limit })
    }
}

impl Budget {
    pub fn limit(&self) -> usize {
        self.limit
    }

    pub fn reserve(&self, bytes: usize) -> Result<Reservation> {
        let mut reservation = Reservation { budget: self.clone(), bytes: 0 };
        reservation.resize(bytes)?;
        Ok(reservation)
    }
}

impl Reservation {
    /// Resizes it under the limit of a later query of the same database.
    pub fn move_to(&mut self, budget: &Budget, bytes: usize) -> Result<()> {
        self.budget.limit = budget.limit;
        self.resize(bytes)
    }

    pub fn resize(&mut self, bytes: usize) -> Result<()> {
        let Budget { pool: Pool(used), limit } = &self.budget;
        let before = std::mem::replace(&mut self.bytes, bytes);
        if bytes < before {
            used.fetch_sub(before - bytes, Relaxed);
        } else if bytes > before {
            let total = used.fetch_add(bytes - before, Relaxed) + (bytes - before);
            if total > *limit {
                return Err(Error::Limit(format!(
                    "out of memory: windows need more than memory_limit ({} MiB). Raise it with \
                     SET memory_limit, or use fewer keys, longer windows or less input at a time",
                    limit >> 20
                )));
            }
        }
        Ok(())
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.budget.pool.0.fetch_sub(self.bytes, Relaxed);
    }
}

/// Reads a size as DuckDB prints it, such as `18.4 GiB`.
fn parse_size(text: &str) -> Option<usize> {
    let (number, unit) = text.split_once(' ')?;
    let power =
        ["byte", "KiB", "MiB", "GiB", "TiB", "PiB"].iter().position(|u| unit.starts_with(u))?;
    Some((number.parse::<f64>().ok()? * 1024_f64.powi(power as i32)) as usize)
}
