//! Reads several streams as one, and keeps them abreast.

use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use datafusion::error::Result;
use futures::StreamExt;
use futures::stream::BoxStream;

use crate::{Member, OperatorState};

/// Streams that each have a measure of progress. The one furthest behind is read first, because
/// what the others run ahead by is state that cannot yet be freed.
pub(super) struct Lanes<T> {
    /// Those that have not ended, by increasing progress.
    open: Vec<Lane<T>>,
    count: usize,
    /// The reader's part in checkpoints, if the query has them.
    member: Option<Member>,
}

struct Lane<T> {
    index: usize,
    stream: BoxStream<'static, Result<T>>,
    progress: i64,
    /// When it was first and last found to have nothing to give. A lane that nobody reads, or that
    /// a checkpoint has paused, is not silent.
    silence: Option<(Instant, Instant)>,
}

pub(super) enum Arrival<T> {
    /// From the lane with this index.
    Item(usize, T),
    LaneEnded,
    AllEnded,
    /// The reader must [`save`](Lanes::save) its state.
    Checkpoint,
}

impl<T> Lanes<T> {
    pub fn new(streams: Vec<BoxStream<'static, Result<T>>>, member: Option<Member>) -> Self {
        let lane = |(index, stream)| Lane { index, stream, progress: i64::MIN, silence: None };
        let open: Vec<_> = streams.into_iter().enumerate().map(lane).collect();
        Self { count: open.len(), open, member }
    }

    /// Takes up the progress in the checkpoint that the query starts from. Returns the reader's state.
    pub fn restore(&mut self) -> Option<Vec<Vec<u8>>> {
        let state = self.member.as_ref()?.take_restored()?;
        // With more partitions than before, the indices may have moved. No progress is always safe.
        if state.progress.len() == self.count {
            state.progress.into_iter().enumerate().for_each(|(lane, it)| self.advance(lane, it));
        }
        Some(state.parts)
    }

    /// Saves the reader's state, if the query has checkpoints. Once the lanes have ended, call it
    /// after all the reader's output is taken.
    pub fn save(&self, parts: impl FnOnce() -> Result<Vec<Vec<u8>>>) -> Result<()> {
        let Some(member) = &self.member else { return Ok(()) };
        let mut progress = vec![i64::MIN; self.count];
        self.open.iter().for_each(|lane| progress[lane.index] = lane.progress);
        member.save(OperatorState { progress, parts: parts()? });
        if self.have_ended() {
            member.end();
        }
        Ok(())
    }

    /// Whether a checkpoint is under way, so that the reader must emit nothing of its own accord.
    pub fn are_paused(&self) -> bool {
        self.member.as_ref().is_some_and(Member::is_paused)
    }

    pub async fn next(&mut self) -> Result<Arrival<T>> {
        std::future::poll_fn(|cx| self.poll(cx)).await
    }

    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<Arrival<T>>> {
        let arrival = self.poll_lanes(cx);
        match &self.member {
            Some(member) if arrival.is_ready() => member.work(),
            Some(member) if member.wait() && member.must_save() => {
                return Poll::Ready(Ok(Arrival::Checkpoint));
            }
            _ => {}
        }
        arrival
    }

    fn poll_lanes(&mut self, cx: &mut Context<'_>) -> Poll<Result<Arrival<T>>> {
        let are_paused = self.are_paused();
        for (place, lane) in self.open.iter_mut().enumerate() {
            match lane.stream.poll_next_unpin(cx) {
                Poll::Pending if are_paused => {}
                Poll::Pending => {
                    let now = Instant::now();
                    lane.silence.get_or_insert((now, now)).1 = now;
                }
                Poll::Ready(Some(item)) => {
                    lane.silence = None;
                    return Poll::Ready(item.map(|item| Arrival::Item(lane.index, item)));
                }
                Poll::Ready(None) => {
                    self.open.remove(place);
                    return Poll::Ready(Ok(Arrival::LaneEnded));
                }
            }
        }
        if self.open.is_empty() { Poll::Ready(Ok(Arrival::AllEnded)) } else { Poll::Pending }
    }

    /// Raises a lane's progress. Among equals it goes last, so that they take turns.
    pub fn advance(&mut self, index: usize, progress: i64) {
        let Some(place) = self.open.iter().position(|lane| lane.index == index) else { return };
        let mut lane = self.open.remove(place);
        lane.progress = lane.progress.max(progress);
        let place = self.open.partition_point(|other| other.progress <= lane.progress);
        self.open.insert(place, lane);
    }

    /// The least progress among the lanes that have neither ended nor been silent for `patience`.
    pub fn least_progress(&self, patience: Option<Duration>) -> Option<i64> {
        let is_idle = |lane: &&Lane<T>| {
            lane.silence.zip(patience).is_some_and(|((first, last), limit)| last - first >= limit)
        };
        self.open.iter().find(|lane| !is_idle(lane)).map(|lane| lane.progress)
    }

    pub fn have_ended(&self) -> bool {
        self.open.is_empty()
    }
}
