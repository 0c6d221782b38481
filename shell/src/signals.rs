//! The signals that end the command.

use std::io;

use futures::stream::{self, BoxStream, SelectAll, StreamExt};

/// Gives the exit code that shells report for each signal.
pub struct Signals(SelectAll<BoxStream<'static, i32>>);

impl Signals {
    /// At a prompt Ctrl-C only ends a statement, so then `with_interrupt` is false.
    #[cfg(unix)]
    pub fn new(with_interrupt: bool) -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        let listen = |kind: SignalKind| {
            let (mut signal, code) = (signal(kind)?, 128 + kind.as_raw_value());
            Ok(stream::poll_fn(move |cx| signal.poll_recv(cx)).map(move |()| code).boxed())
        };
        let kinds =
            with_interrupt.then(SignalKind::interrupt).into_iter().chain([SignalKind::terminate()]);
        kinds.map(listen).collect::<io::Result<_>>().map(Self)
    }

    /// At a prompt Ctrl-C only ends a statement, so then `with_interrupt` is false.
    #[cfg(windows)]
    pub fn new(with_interrupt: bool) -> io::Result<Self> {
        let mut signal = tokio::signal::windows::ctrl_c()?;
        let codes = stream::poll_fn(move |cx| signal.poll_recv(cx)).map(|()| 130).boxed();
        Ok(Self(with_interrupt.then_some(codes).into_iter().collect()))
    }

    pub async fn next(&mut self) -> i32 {
        match self.0.next().await {
            Some(code) => code,
            None => std::future::pending().await,
        }
    }
}
