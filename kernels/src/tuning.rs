//! The vector width and the thresholds between strategies. None of them changes a result.

use fearless_simd::Level;

/// Lets tests reach every path with a few rows.
#[doc(hidden)]
#[derive(Clone, Copy, Debug)]
pub struct Tuning {
    /// The instruction set of the vector loops.
    pub level: Level,
    /// Rows that go through all passes together, so that they stay in cache between them.
    pub block_rows: usize,
    /// Runs of one group are reduced in lanes once they average this many rows.
    pub run_rows: usize,
    /// Groups in each independent piece of the output.
    pub partition_groups: usize,
    /// Rows in an output batch.
    pub output_rows: usize,
    /// A stream evaluates its pending windows once they refer to this many groups.
    pub pending_cells: usize,
    /// A stream renumbers its keys once it has forgotten this many, and more than it holds.
    pub forgotten_keys: usize,
}

impl Default for Tuning {
    fn default() -> Self {
        Self {
            level: Level::new(),
            block_rows: 8192,
            run_rows: 8,
            partition_groups: 1 << 15,
            output_rows: 8192,
            pending_cells: 1 << 16,
            forgotten_keys: 4096,
        }
    }
}

impl Tuning {
    /// About how many groups stay in cache.
    pub(crate) fn cached_groups(&self) -> usize {
        self.partition_groups * 3 / 2
    }

    /// Every instruction set that this processor has, each with default and with tiny thresholds.
    pub fn all() -> Vec<Self> {
        let best = Level::new();
        #[allow(unused_mut, reason = "only x86 has levels between")]
        let mut levels = vec![Level::baseline(), best];
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        {
            levels.extend(best.as_sse4_2().map(Level::Sse4_2));
            levels.extend(best.as_avx2().map(Level::Avx2));
        }
        let tiny = |level| Self {
            level,
            block_rows: 37,
            run_rows: 2,
            partition_groups: 3,
            output_rows: 4,
            pending_cells: 3,
            forgotten_keys: 1,
        };
        levels
            .into_iter()
            .flat_map(|level| [Self { level, ..Self::default() }, tiny(level)])
            .collect()
    }
}

/// Compiles a plain loop once per instruction set, and runs the one for `level`.
/// What the loop calls must be `#[inline(always)]` to take part.
macro_rules! vectorised {
    ($level:expr, $work:expr) => {
        fearless_simd::dispatch!($level, _ => $work)
    };
}
pub(crate) use vectorised;

/// Maps a slice into a new vector, in a loop that [`vectorised!`] can widen.
#[inline(always)]
pub(crate) fn map_slice<T: Copy, U: Copy>(values: &[T], map: impl Fn(T) -> U) -> Vec<U> {
    // `collect` would hide the loop in a function that is compiled for the baseline only.
    let mut mapped = Vec::with_capacity(values.len());
    for (to, &from) in mapped.spare_capacity_mut().iter_mut().zip(values) {
        to.write(map(from));
    }
    // SAFETY: the loop wrote that many. Zeroing them first would double the cost of a conversion.
    unsafe { mapped.set_len(values.len()) };
    mapped
}
