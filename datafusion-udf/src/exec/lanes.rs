//! Reads several streams as one, and keeps them abreast.

use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use datafusion::error::Result;
use futures::StreamExt;
use futures::stream::BoxStream;

/// Streams that each have a measure of progress. The one furthest behind is read first, because
/// what the others run ahead by is state that cannot yet be freed.
pub(super) struct Lanes<T> {
    /// Those that have not ended, by increasing progress.
    open: Vec<Lane<T>>,
}

struct Lane<T> {
    index: usize,
    stream: BoxStream<'static, Result<T>>,
    progress: i64,
    /// Since when it has had nothing to give. A lane that nobody reads is not silent.
    silent_since: Option<Instant>,
}

pub(super) enum Arrival<T> {
    /// From the lane with this index.
    Item(usize, T),
    LaneEnded,
    AllEnded,
}

impl<T> Lanes<T> {
    pub fn new(streams: impl IntoIterator<Item = BoxStream<'static, Result<T>>>) -> Self {
        let lane = |(index, stream)| Lane { index, stream, progress: i64::MIN, silent_since: None };
        Self { open: streams.into_iter().enumerate().map(lane).collect() }
    }

    pub async fn next(&mut self) -> Result<Arrival<T>> {
        std::future::poll_fn(|cx| self.poll(cx)).await
    }

    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<Arrival<T>>> {
        for (place, lane) in self.open.iter_mut().enumerate() {
            match lane.stream.poll_next_unpin(cx) {
                Poll::Pending => {
                    lane.silent_since = lane.silent_since.or_else(|| Some(Instant::now()))
                }
                Poll::Ready(Some(item)) => {
                    lane.silent_since = None;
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
            lane.silent_since.zip(patience).is_some_and(|(since, limit)| since.elapsed() >= limit)
        };
        self.open.iter().find(|lane| !is_idle(lane)).map(|lane| lane.progress)
    }

    pub fn have_ended(&self) -> bool {
        self.open.is_empty()
    }
}
