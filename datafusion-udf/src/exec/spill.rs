//! Aggregation state on disk.

use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use datafusion::common::exec_err;
use datafusion::error::Result;
use datafusion::execution::DiskManager;
use datafusion::execution::spill_file::{SpillFile, SpillWriter};
use datafusion::physical_plan::metrics::SpillMetrics;
use futures::TryStreamExt;
use transom::Aggregator;

use super::job::Job;
use crate::error::KernelResult;

/// How many pieces state is split into, then a piece that is still too large, and so on. The counts
/// share no factor, so each split parts what the last kept together. A piece holds two files open.
const PIECES: [usize; 3] = [32, 31, 29];

/// The state of all partitions, in pieces that share no window.
pub(super) struct Spill {
    pieces: Vec<Mutex<Option<Piece>>>,
    depth: usize,
    is_claimed: AtomicBool,
    disk: Arc<DiskManager>,
    metrics: SpillMetrics,
}

struct Piece {
    file: Arc<dyn SpillFile>,
    writer: Box<dyn SpillWriter>,
    /// The lengths of the states in the file.
    lengths: Vec<usize>,
}

impl Spill {
    /// `None` if the state cannot be spilled, or not `depth` times over.
    pub fn new(job: &Job, depth: usize) -> Option<Arc<Self>> {
        let disk = Arc::clone(&job.context.runtime_env().disk_manager);
        let count = PIECES
            .get(depth)
            .filter(|_| job.kernel.plan.can_split() && disk.tmp_files_enabled())?;
        let pieces = (0..*count).map(|_| Mutex::default()).collect();
        Some(Arc::new(Self {
            pieces,
            depth,
            is_claimed: AtomicBool::new(false),
            disk,
            metrics: job.spilled.clone(),
        }))
    }

    pub fn depth(&self) -> usize {
        self.depth
    }

    pub fn pieces(&self) -> usize {
        self.pieces.len()
    }

    /// Whether the caller is the first to ask, and so the one to read the pieces.
    pub fn claim(&self) -> bool {
        !self.is_claimed.swap(true, Ordering::Relaxed)
    }

    pub fn is_empty(&self) -> bool {
        self.piece(0).is_none()
    }

    /// Empties `aggregator` onto the disk.
    pub fn write(&self, aggregator: &mut Aggregator) -> Result<()> {
        self.metrics.spill_file_count.add(1);
        for (index, state) in
            aggregator.split_off(self.pieces()).or_exec_error()?.into_iter().enumerate()
        {
            let mut slot = self.piece(index);
            let piece = match slot.take() {
                Some(piece) => slot.insert(piece),
                None => {
                    let file = self.disk.create_tmp_file("spilling windows")?;
                    slot.insert(Piece { writer: file.open_writer()?, file, lengths: Vec::new() })
                }
            };
            piece.writer.write_all(&state)?;
            piece.lengths.push(state.len());
            self.metrics.spilled_bytes.add(state.len());
        }
        Ok(())
    }

    /// Gives `absorb` each state in one piece, and deletes the piece.
    pub async fn read(
        &self,
        index: usize,
        mut absorb: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let Some(mut piece) = self.piece(index).take() else { return Ok(()) };
        piece.writer.finish()?;
        let (mut chunks, mut buffer) = (piece.file.read_stream()?, Vec::new());
        for length in piece.lengths {
            while buffer.len() < length {
                let Some(chunk) = chunks.try_next().await? else {
                    return exec_err!("a spill file was cut short");
                };
                buffer.extend_from_slice(&chunk);
            }
            absorb(&buffer[..length])?;
            buffer.drain(..length);
        }
        Ok(())
    }

    fn piece(&self, index: usize) -> MutexGuard<'_, Option<Piece>> {
        self.pieces[index].lock().unwrap_or_else(PoisonError::into_inner)
    }
}
