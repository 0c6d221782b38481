//! The end of bounded input, for hosts that must not be kept waiting.

use std::ops::ControlFlow;

use super::Windows;
use super::replay::Remainder;
use crate::Result;

/// Aggregators on their way to [`Windows`], from
/// [`Aggregator::start_combining`](crate::Aggregator::start_combining). Under a watermark, much of
/// the input may still have to be replayed.
pub struct Combining(pub(super) ControlFlow<Windows, Box<Remainder>>);

impl Combining {
    /// Does some milliseconds of the work. Gives the windows if that was all, or else what is left.
    ///
    /// # Errors
    ///
    /// As [`Aggregator::combine`](crate::Aggregator::combine).
    pub fn step(self) -> Result<ControlFlow<Windows, Self>> {
        Ok(match self.0 {
            ControlFlow::Break(windows) => ControlFlow::Break(windows),
            ControlFlow::Continue(mut remainder) => match remainder.replay_some()? {
                true => ControlFlow::Continue(Self(ControlFlow::Continue(remainder))),
                false => ControlFlow::Break(Windows::ready(remainder.finish()?)),
            },
        })
    }

    /// About how many bytes it holds.
    pub fn memory_size(&self) -> usize {
        match &self.0 {
            ControlFlow::Break(windows) => windows.memory_size(),
            ControlFlow::Continue(remainder) => remainder.memory_size(),
        }
    }
}
