//! Bounded input: one aggregator for each partition, merged once, then read by all partitions.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use datafusion::arrow::array::RecordBatch;
use datafusion::common::runtime::SpawnedTask;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::memory_pool::{MemoryLimit, MemoryReservation};
use datafusion::physical_plan::metrics::MetricBuilder;
use futures::future::{BoxFuture, Shared, try_join_all};
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt, stream};
use transom::{Aggregator, Position};

use super::job::Job;
use super::spill::Spill;
use crate::error::KernelResult;

/// Each partition numbers its rows from a multiple of this, so that no partition waits to learn how
/// many rows come before it. It leaves room for 2^22 partitions of a trillion rows.
pub(super) const POSITIONS_PER_PARTITION: i64 = 1 << 40;

pub(super) type Batches = BoxStream<'static, Result<RecordBatch>>;
type Run = Shared<BoxFuture<'static, Result<Aggregated, Arc<DataFusionError>>>>;

/// The operator's latest execution. Only its output streams keep it alive, so dropping them stops
/// the work and frees its memory.
#[derive(Debug, Default)]
pub(super) struct Runs(Mutex<Latest>);

#[derive(Debug, Default)]
struct Latest {
    run: Weak<Run>,
    /// The output partitions that have yet to join it. Any other starts a new one.
    awaited: HashSet<usize>,
}

impl Runs {
    pub fn read(&self, job: Job, partition: usize, threads: usize) -> Batches {
        let mut latest = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let run = if latest.awaited.remove(&partition) {
            // Windows go to whichever partition asks first. Those that have left took them all.
            let Some(run) = latest.run.upgrade() else { return stream::empty().boxed() };
            run
        } else {
            let run = Arc::new(aggregate(job.clone(), threads).map_err(Arc::new).boxed().shared());
            let awaited = (0..threads).filter(|&other| other != partition).collect();
            *latest = Latest { run: Arc::downgrade(&run), awaited };
            run
        };
        let aggregated = Run::clone(&run).map_err(DataFusionError::Shared);
        let read = move |aggregated: Aggregated| {
            aggregated.read(job, threads).inspect(move |_| {
                let _kept_alive = &run;
            })
        };
        aggregated.map_ok(read).try_flatten_stream().boxed()
    }
}

#[derive(Clone)]
pub(super) enum Aggregated {
    Merged(Arc<Merged>),
    Spilled(Arc<Spill>),
}

impl Aggregated {
    pub async fn of(
        mut parts: Vec<Part>,
        spill: Option<Arc<Spill>>,
        job: &Job,
        threads: usize,
    ) -> Result<Self> {
        let Some(spill) = spill.filter(|spill| !spill.is_empty()) else {
            return Merged::of(parts, job, threads).await.map(Self::Merged);
        };
        parts.iter_mut().try_for_each(|part| spill.write(&mut part.aggregator))?;
        Ok(Self::Spilled(spill))
    }

    pub fn read(self, job: Job, threads: usize) -> Batches {
        match self {
            Self::Merged(merged) => merged.read(job),
            // One partition does it all, so that only one piece is in memory at a time.
            Self::Spilled(spill) if spill.claim() => {
                let pieces = stream::iter(0..spill.pieces());
                pieces
                    .then(move |piece| restore(Arc::clone(&spill), piece, job.clone(), threads))
                    .try_flatten()
                    .boxed()
            }
            Self::Spilled(_) => stream::empty().boxed(),
        }
    }
}

/// An aggregator and its share of the memory pool.
pub(super) struct Part {
    pub aggregator: Aggregator,
    memory: MemoryReservation,
    /// The size past which it spills even if the pool has room. `None` if it cannot spill.
    budget: Option<usize>,
}

impl Part {
    /// One of `peers` parts that fill at the same time.
    pub fn new(job: &Job, peers: usize, spill: Option<&Spill>) -> Self {
        // Half the pool stays free for the merge, and for the operators around this one.
        let budget = spill.map(|_| match job.context.memory_pool().memory_limit() {
            MemoryLimit::Finite(bytes) => bytes / 2 / peers,
            _ => usize::MAX,
        });
        // Under a watermark the other parts hold their rows anyway.
        let held = if peers > 1 { usize::MAX } else { 0 };
        Self {
            aggregator: Aggregator::new(&job.kernel.plan).holding_up_to(held),
            memory: job.memory(spill.is_some()),
            budget,
        }
    }

    /// Reserves what the aggregator now holds, or else spills it.
    pub fn settle(&mut self, spill: Option<&Spill>) -> Result<()> {
        let size = self.aggregator.memory_size();
        let Some((spill, budget)) = spill.zip(self.budget) else {
            return self.memory.try_resize(size);
        };
        if size > budget || self.memory.try_resize(size).is_err() {
            spill.write(&mut self.aggregator)?;
            self.memory.free();
        }
        Ok(())
    }
}

/// Not `async`, so that the metrics exist once the operator is executed, as DataFusion expects.
fn aggregate(job: Job, threads: usize) -> impl Future<Output = Result<Aggregated>> {
    let spill = Spill::new(&job, 0);
    let partitions = 0..job.partitions();
    let mut tasks: Vec<_> =
        partitions.map(|partition| consume(job.clone(), partition, spill.clone())).collect();
    async move {
        let parts = match tasks.len() {
            1 => vec![tasks.remove(0).await?],
            _ => try_join_all(tasks.into_iter().map(SpawnedTask::spawn).map(join)).await?,
        };
        Aggregated::of(parts, spill, &job, threads).await
    }
}

async fn join<T: 'static>(task: SpawnedTask<Result<T>>) -> Result<T> {
    task.join_unwind().await.map_err(|error| DataFusionError::ExecutionJoin(Box::new(error)))?
}

fn consume(
    job: Job,
    partition: usize,
    spill: Option<Arc<Spill>>,
) -> impl Future<Output = Result<Part>> {
    let rows_in = MetricBuilder::new(&job.metrics).counter("input_rows", partition);
    let peak = MetricBuilder::new(&job.metrics).peak_memory_usage("peak_mem_used", partition);
    async move {
        let mut part = Part::new(&job, job.partitions(), spill.as_deref());
        let mut position = partition as i64 * POSITIONS_PER_PARTITION;
        let mut input = job.input.execute(partition, Arc::clone(&job.context))?;
        while let Some(batch) = input.try_next().await? {
            let _timer = job.compute.timer();
            part.aggregator.push_at(&batch, Position::From(position)).or_exec_error()?;
            position += batch.num_rows() as i64;
            rows_in.add(batch.num_rows());
            part.settle(spill.as_deref())?;
            peak.set_max(part.memory.size());
        }
        let _timer = job.compute.timer();
        part.aggregator.fold_waiting_rows().or_exec_error()?;
        Ok(part)
    }
}

/// Aggregates one spilled piece. If even that is too large, it is spilled in smaller pieces.
async fn restore(spilled: Arc<Spill>, piece: usize, job: Job, threads: usize) -> Result<Batches> {
    let spill = Spill::new(&job, spilled.depth() + 1);
    let mut part = Part::new(&job, 1, spill.as_deref());
    let absorb = |state: &[u8]| {
        part.aggregator.absorb(state).or_exec_error()?;
        part.settle(spill.as_deref())
    };
    spilled.read(piece, absorb).await?;
    Ok(Aggregated::of(vec![part], spill, &job, threads).await?.read(job, threads))
}

type Piece = Box<dyn Iterator<Item = transom::Result<RecordBatch>> + Send>;

/// Windows whose pieces go to whichever output partition asks first.
pub(super) struct Merged {
    /// Each keeps only its own state, so the output can take the memory of those before.
    pieces: Mutex<std::vec::IntoIter<Piece>>,
    _memory: MemoryReservation,
}

impl Merged {
    async fn of(parts: Vec<Part>, job: &Job, threads: usize) -> Result<Arc<Self>> {
        let (aggregators, held): (Vec<_>, Vec<_>) =
            parts.into_iter().map(|part| (part.aggregator, part.memory)).unzip();
        let (compute, memory) = (job.compute.clone(), job.memory(false));
        let merge = move || {
            let _timer = compute.timer();
            let windows = Aggregator::combine(aggregators, threads).or_exec_error()?;
            drop(held);
            memory.try_resize(windows.memory_size())?;
            let pieces: Vec<_> = (0..windows.partitions())
                .map(|piece| Box::new(windows.read(piece)) as Piece)
                .collect();
            Ok(Arc::new(Self { pieces: Mutex::new(pieces.into_iter()), _memory: memory }))
        };
        if threads == 1 { merge() } else { join(SpawnedTask::spawn_blocking(merge)).await }
    }

    fn read(self: Arc<Self>, job: Job) -> Batches {
        let pieces = std::iter::from_fn(move || {
            self.pieces.lock().unwrap_or_else(PoisonError::into_inner).next()
        });
        let mut batches = pieces.flatten();
        let next = move || {
            let _timer = job.compute.timer();
            Some(batches.next()?.or_exec_error().and_then(|windows| job.kernel.rows(&windows)))
        };
        stream::iter(std::iter::from_fn(next)).boxed()
    }
}
