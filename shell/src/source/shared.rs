//! Lets several queries read an input that gives its records only once.

use std::collections::{HashMap, VecDeque};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use datafusion::error::{DataFusionError, Result};
use futures::stream::BoxStream;
use futures::{Stream, StreamExt};
use parking_lot::Mutex;

use super::Piece;
use crate::limits::BATCHES_AHEAD;

/// An input that goes at the pace of its slowest reader. With none it stays open and waits, so that
/// the next query starts where the last one stopped.
#[derive(Default)]
pub(super) struct Shared {
    state: Mutex<State>,
    opening: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct State {
    input: Option<BoxStream<'static, Result<Piece>>>,
    has_ended: bool,
    /// What some reader has yet to take.
    waiting: VecDeque<Result<Piece, Arc<DataFusionError>>>,
    readers: HashMap<u64, Cursor>,
    next_id: u64,
}

#[derive(Default)]
struct Cursor {
    /// An index into `waiting`.
    next: usize,
    waker: Option<Waker>,
}

impl Shared {
    /// A reader of all that is still to be taken. An input that has ended must be opened again.
    pub fn join(self: &Arc<Self>) -> Reader {
        let mut state = self.state.lock();
        if state.has_ended && state.readers.is_empty() {
            *state = State::default();
        }
        let (id, joined_midway) =
            (state.next_id, state.input.is_some() && !state.readers.is_empty());
        state.next_id += 1;
        state.readers.insert(id, Cursor::default());
        Reader { shared: Arc::clone(self), id, joined_midway }
    }

    /// Awaits `connect`, unless the input is open.
    pub async fn open(
        &self,
        connect: impl Future<Output = Result<BoxStream<'static, Result<Piece>>>>,
    ) -> Result<()> {
        let _turn = self.opening.lock().await;
        if self.state.lock().input.is_none() {
            let input = connect.await?;
            self.state.lock().input = Some(input);
        }
        Ok(())
    }
}

impl State {
    /// Forgets what every reader has taken, and wakes those that wait.
    fn settle(&mut self) {
        let taken = self.readers.values().map(|cursor| cursor.next).min().unwrap_or(0);
        self.waiting.drain(..taken);
        for cursor in self.readers.values_mut() {
            cursor.next -= taken;
            cursor.waker.take().into_iter().for_each(Waker::wake);
        }
    }
}

pub(super) struct Reader {
    shared: Arc<Shared>,
    id: u64,
    /// Whether another reader was under way, and may have taken records that this one lacks.
    pub joined_midway: bool,
}

impl Stream for Reader {
    type Item = Result<Piece>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let state = &mut *self.shared.state.lock();
        let cursor = state.readers.entry(self.id).or_default();
        if cursor.next == state.waiting.len() {
            let input = state.input.as_mut().filter(|_| state.waiting.len() < BATCHES_AHEAD);
            match input.map_or(Poll::Pending, |input| input.poll_next_unpin(cx)) {
                Poll::Ready(Some(piece)) => {
                    state.has_ended = piece.is_err();
                    state.waiting.push_back(piece.map_err(Arc::new));
                }
                Poll::Ready(None) => {
                    state.has_ended = true;
                    state.settle();
                    return Poll::Ready(None);
                }
                Poll::Pending => {
                    cursor.waker = Some(cx.waker().clone());
                    return Poll::Pending;
                }
            }
        }
        let piece = state.waiting[cursor.next].clone();
        cursor.next += 1;
        state.settle();
        Poll::Ready(Some(piece.map_err(DataFusionError::Shared)))
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        let mut state = self.shared.state.lock();
        state.readers.remove(&self.id);
        state.settle();
    }
}
