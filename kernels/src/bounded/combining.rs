//! The end of bounded input, for hosts that must not be kept waiting.

use std::ops::ControlFlow;

use super::Windows;
use super::punctual::Punctual;
use super::replay::Remainder;
use crate::Result;

/// Aggregators on their way to [`Windows`], from
/// [`Aggregator::start_combining`](crate::Aggregator::start_combining). Under a watermark, much of
/// the input may still have to be aggregated.
pub struct Combining(pub(super) Rest);

pub(super) enum Rest {
    Nothing(Windows),
    Replay(Box<Remainder>),
    Punctual(Punctual),
}

impl Combining {
    /// Does some milliseconds of the work. Gives the windows if that was all, or else what is left.
    ///
    /// # Errors
    ///
    /// As [`Aggregator::combine`](crate::Aggregator::combine).
    pub fn step(self) -> Result<ControlFlow<Windows, Self>> {
        let rest = match self.0 {
            Rest::Replay(remainder) => remainder.step()?,
            Rest::Punctual(work) => work.step()?,
            done @ Rest::Nothing(_) => done,
        };
        Ok(match rest {
            Rest::Nothing(windows) => ControlFlow::Break(windows),
            rest => ControlFlow::Continue(Self(rest)),
        })
    }

    /// About how many bytes it holds.
    pub fn memory_size(&self) -> usize {
        match &self.0 {
            Rest::Nothing(windows) => windows.memory_size(),
            Rest::Replay(remainder) => remainder.memory_size(),
            Rest::Punctual(work) => work.memory_size(),
        }
    }
}
