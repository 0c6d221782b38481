//! Overlapping windows at a constant number of merges each, and without subtracting.

use std::ops::Range;

/// The merged state of each window of `panes`. Merges keep the panes' order.
///
/// Panes before `middle` have been turned into suffixes that end there, and `back` holds those
/// from `middle` on, so a window is one suffix plus `back`. When a window starts past `middle`,
/// its own panes become the suffixes.
pub(super) fn slide<S: Clone>(
    mut panes: Vec<S>,
    windows: &[Range<usize>],
    empty: &S,
    merge: impl Fn(&mut S, &S),
) -> Vec<S> {
    let (mut middle, mut back_end, mut back) = (0, 0, empty.clone());
    let state_of = |window: &Range<usize>| {
        if window.is_empty() {
            return empty.clone();
        }
        if window.start > middle {
            for next in (window.start + 1..window.end).rev() {
                let (earlier, later) = panes.split_at_mut(next);
                merge(&mut earlier[next - 1], &later[0]);
            }
            (middle, back_end, back) = (window.end, window.end, empty.clone());
        }
        panes[back_end..window.end].iter().for_each(|pane| merge(&mut back, pane));
        back_end = window.end;
        if window.start == middle {
            return back.clone();
        }
        let mut state = panes[window.start].clone();
        merge(&mut state, &back);
        state
    };
    windows.iter().map(state_of).collect()
}
