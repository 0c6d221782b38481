//! Tells shuffled rows from those of keys that each have their own clock. A wrong answer only costs
//! time.

use hashbrown::HashMap;

use crate::block::Block;

pub(super) struct Disorder {
    typical_slice: u64,
    /// Once rows have gone back for this many groups, no sample is needed.
    many_groups: usize,
    keys_go_back: bool,
    /// How many groups rows had gone back for at the last sample.
    sampled_at: Option<usize>,
}

/// Whether a block spans slices, and a sample of its rows often lie well before the last.
pub(super) fn jumps_about(block: &Block, typical_slice: u64) -> bool {
    let falls = |&&[a, b]: &&[i64; 2]| b < a && a.abs_diff(b) > typical_slice / 8;
    block.extent.greatest.abs_diff(block.extent.least) >= typical_slice
        && block.times.array_windows().take(16).filter(falls).count() >= 4
}

impl Disorder {
    pub(super) fn new(typical_slice: i64, many_groups: usize) -> Self {
        let typical_slice = typical_slice as u64;
        Self { typical_slice, many_groups, keys_go_back: false, sampled_at: None }
    }

    /// Whether a block's rows keep going back to earlier slices of their `keys`. The rows before
    /// it have done so for `revisited` groups.
    pub(super) fn is_shuffled(&mut self, block: &Block, keys: &[u32], revisited: usize) -> bool {
        if !jumps_about(block, self.typical_slice) {
            return false;
        }
        self.keys_go_back = self.keys_go_back
            || revisited > self.many_groups
            || self.sampled_at.replace(revisited) != Some(revisited)
                && self.often_go_back(&block.times, keys);
        self.keys_go_back
    }

    /// Whether, in a sample, many rows lie well before an earlier one of their key.
    fn often_go_back(&self, times: &[i64], keys: &[u32]) -> bool {
        const SAMPLE: usize = 1024;
        let (mut latest, mut behind) = (HashMap::with_capacity(keys.len().min(SAMPLE)), 0);
        for (&key, &time) in keys.iter().zip(times).take(SAMPLE) {
            let latest = latest.entry(key).or_insert(time);
            *latest = time.max(*latest);
            behind += usize::from(latest.abs_diff(time) > self.typical_slice / 2);
        }
        let repeated = keys.len().min(SAMPLE) - latest.len();
        behind >= 8 && behind > repeated / 8
    }
}
