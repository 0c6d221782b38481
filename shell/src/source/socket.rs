//! TCP connections.

use std::sync::Arc;

use datafusion::common::{exec_datafusion_err, plan_err};
use datafusion::error::{DataFusionError, Result};
use futures::stream::BoxStream;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::lines::LineReader;
use super::{BadRecord, Piece, spawn};
use crate::options::Options;

pub(crate) struct Socket {
    address: String,
    listens: bool,
}

impl Socket {
    /// `address` is `host:port`. Without a host it is on loopback.
    pub fn new(address: &str, options: &mut Options) -> Result<Self> {
        let parts = address.trim_end_matches('/').rsplit_once(':');
        let Some((host, port)) =
            parts.filter(|(_, port)| port.parse::<u16>().is_ok_and(|it| it > 0))
        else {
            return plan_err!(
                "write the LOCATION as 'tcp://host:port', or as 'tcp://:port' for loopback"
            );
        };
        let host = if host.is_empty() { "127.0.0.1" } else { host };
        Ok(Self {
            address: format!("{host}:{port}"),
            listens: options.flag("listen")?.unwrap_or(false),
        })
    }

    pub(super) async fn open(
        &self,
        lines: Arc<LineReader>,
    ) -> Result<BoxStream<'static, Result<Piece>>> {
        let address = &self.address;
        if self.listens {
            let listener = TcpListener::bind(address).await;
            let listener = listener
                .map_err(|error| exec_datafusion_err!("cannot listen on {address}: {error}"))?;
            return Ok(spawn(|sender| accept(listener, lines, sender)));
        }
        let connection = TcpStream::connect(address).await.map_err(|error| {
            exec_datafusion_err!("cannot connect to {address}: {error}. To wait for senders there, set 'listen' 'true'")
        })?;
        Ok(spawn(|sender| lines.read(connection, "line".into(), 0, sender)))
    }
}

/// Reads every sender that connects. A fault in one connection counts as a bad record.
async fn accept(
    listener: TcpListener,
    lines: Arc<LineReader>,
    sender: mpsc::Sender<Piece>,
) -> Result<()> {
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            accepted = listener.accept() => {
                let (connection, peer) = accepted?;
                let read = Arc::clone(&lines).read(connection, format!("sender {peer}, line"), 0, sender.clone());
                connections.spawn(async move { (peer, read.await) });
            }
            Some(ended) = connections.join_next() => {
                if let (peer, Err(error)) = ended.map_err(|error| DataFusionError::ExecutionJoin(Box::new(error)))? {
                    let (position, error) = (format!("sender {peer}"), error.message().into_owned());
                    let content = Err(Arc::new(BadRecord { position, record: Vec::new(), error }));
                    if sender.send(Piece { content, next: 0 }).await.is_err() {
                        return Ok(());
                    }
                }
            }
        }
    }
}
