//! Parts for aggregates that follow overlapping windows by adding and removing panes.

use std::ops::Range;

/// Each of `panes` panes as a window of its own.
pub(super) fn one_pane_each(panes: usize) -> Vec<Range<usize>> {
    (0..panes).map(|pane| pane..pane + 1).collect()
}

/// Splits windows where one shares no pane with the one before. Gives each stretch with its panes.
pub(super) fn stretches(
    windows: &[Range<usize>],
) -> impl Iterator<Item = (&[Range<usize>], Range<usize>)> {
    let stretches = windows.chunk_by(|earlier, later| later.start < earlier.end);
    stretches.map(|stretch| (stretch, stretch[0].start..stretch[stretch.len() - 1].end))
}

/// For each window of a stretch, the panes that leave and the panes that enter.
pub(super) fn changes(
    stretch: &[Range<usize>],
) -> impl Iterator<Item = (Range<usize>, Range<usize>)> {
    let mut last = stretch[0].start..stretch[0].start;
    stretch.iter().map(move |window| {
        let last = std::mem::replace(&mut last, window.clone());
        (last.start..window.start, last.end..window.end)
    })
}

/// Slots that know their greatest value. A change takes logarithmic time at most, and constant
/// time on average unless it is to a leading value.
pub(super) struct Tournament<T> {
    /// Node `i` is the greater of nodes `2i` and `2i + 1`. The slots are the second half.
    nodes: Vec<Option<T>>,
}

impl<T: Copy + Ord> Tournament<T> {
    /// At least one slot, all empty.
    pub(super) fn new(slots: usize) -> Self {
        Self { nodes: vec![None; 2 * slots.max(1)] }
    }

    pub(super) fn greatest(&self) -> Option<T> {
        self.nodes[1]
    }

    #[inline]
    pub(super) fn set(&mut self, slot: usize, mut value: Option<T>) {
        let mut node = self.nodes.len() / 2 + slot;
        while node > 0 && self.nodes[node] != value {
            self.nodes[node] = value;
            value = value.max(self.nodes[node ^ 1]);
            node /= 2;
        }
    }
}
