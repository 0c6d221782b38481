//! Drives a kernel stream: feeds it partitions and the wall clock, and routes its late rows.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use datafusion::arrow::array::{Int64Array, RecordBatch, UInt64Array};
use datafusion::arrow::compute::{concat_batches, take_record_batch};
use datafusion::arrow::datatypes::Schema;
use datafusion::common::exec_err;
use datafusion::error::Result;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::physical_plan::metrics::{Count, Gauge, MetricBuilder};
use futures::{StreamExt, TryStreamExt, future, stream};
use transom::sql::Route;
use transom::{OnLate, Plan, Stream};

use super::job::Job;
use super::lanes::{Arrival, Lanes};
use super::wall_clock::WallClock;
use super::{conform, ticks};
use crate::Member;
use crate::error::KernelResult;
use crate::logical::Bound;
use crate::options::{LateRows, Options};

/// What one batch, or one tick of the wall clock, brought out.
pub(super) struct Step {
    pub rows: Vec<RecordBatch>,
    /// Every window that ends at or before this time has now been emitted.
    pub complete_through: Option<i64>,
}

pub(super) struct Driver {
    job: Job,
    stream: Stream,
    partitions: Lanes<RecordBatch>,
    /// Whether the watermark waits for the slowest of several partitions.
    holds_watermark: bool,
    /// `None` on bounded input, whose result must not depend on how fast it is read.
    wall_clock: Option<WallClock>,
    late_rows: Option<Arc<dyn LateRows>>,
    is_done: bool,
    memory: MemoryReservation,
    counters: Counters,
}

struct Counters {
    rows_in: Count,
    late: Count,
    outside: Gauge,
    keys: Gauge,
    peak_memory: Gauge,
    watermark: Arc<AtomicI64>,
}

impl Driver {
    pub fn try_new(
        job: Job,
        is_live: bool,
        member: Option<Member>,
        watermark: Arc<AtomicI64>,
    ) -> Result<Self> {
        let (input, context, spec) =
            (Arc::clone(&job.input), Arc::clone(&job.context), &job.kernel.spec);
        let streams = (0..job.partitions()).map(move |partition| {
            let batches = input.execute(partition, Arc::clone(&context))?;
            Ok(batches.try_filter(|batch| future::ready(batch.num_rows() > 0)).boxed())
        });
        let mut partitions = match is_live {
            true => Lanes::new(streams.collect::<Result<_>>()?, member),
            false => Lanes::new(vec![stream::iter(streams).try_flatten().boxed()], None),
        };

        let rules = &spec.query.event_time;
        let mut wall_clock = is_live.then(|| WallClock::new(&job.kernel));
        let holds_watermark =
            is_live && job.partitions() > 1 && rules.watermark.is_some() && !spec.arrival_time;
        let mut stream = match partitions.restore().as_deref() {
            None => Stream::new(&job.kernel.plan).or_exec_error()?,
            Some([snapshot]) => {
                let (stream, _) = Stream::restore(&job.kernel.plan, snapshot).or_exec_error()?;
                wall_clock.iter_mut().for_each(|clock| clock.resume(stream.watermark()));
                stream
            }
            Some(_) => return exec_err!("it is of another query, with other windows"),
        };
        if holds_watermark {
            stream.hold_watermark(Some(i64::MIN)).or_exec_error()?;
        }

        let metric = || MetricBuilder::new(&job.metrics);
        let counters = Counters {
            rows_in: metric().counter("input_rows", 0),
            late: metric().counter("late_rows", 0),
            outside: metric().gauge("rows_in_no_window", 0),
            keys: metric().gauge("keys", 0),
            peak_memory: metric().peak_memory_usage("peak_mem_used", 0),
            watermark,
        };
        let late_rows = Options::of(job.context.session_config().options())
            .late_rows
            .clone()
            .filter(|_| is_live);
        let memory = job.memory(false);
        Ok(Self {
            job,
            stream,
            partitions,
            holds_watermark,
            wall_clock,
            late_rows,
            is_done: false,
            memory,
            counters,
        })
    }

    pub async fn step(&mut self) -> Result<Option<Step>> {
        if self.is_done {
            return self.save().map(|()| None);
        }
        let arrival = match self.wall_clock.as_ref().is_some_and(WallClock::is_needed) {
            true => tokio::time::timeout(WallClock::TICK, self.partitions.next())
                .await
                .ok()
                .transpose()?,
            false => Some(self.partitions.next().await?),
        };

        // During a checkpoint only rows that are already under way may move the clocks.
        let has_input = matches!(arrival, Some(Arrival::Item(..) | Arrival::LaneEnded));
        let moves_clocks = has_input || !self.partitions.are_paused();

        let compute = self.job.compute.clone();
        let timer = compute.timer();
        let (mut windows, late) = match arrival {
            Some(Arrival::Item(partition, batch)) => self.push(partition, batch)?,
            Some(Arrival::AllEnded) => (self.finish()?, None),
            Some(Arrival::Checkpoint) => self.save().map(|()| (Vec::new(), None))?,
            Some(Arrival::LaneEnded) | None => (Vec::new(), None),
        };
        if moves_clocks && !self.partitions.have_ended() {
            self.move_clocks(&mut windows).or_exec_error()?;
        }
        let mut rows = self.rows(windows)?;
        self.account()?;
        timer.done();

        if let Some(late) = late {
            rows.extend(self.route(late).await?);
        }
        Ok(Some(Step { rows, complete_through: self.stream.emitted_through() }))
    }

    /// Returns the windows that `batch` brings out, and its late rows.
    fn push(
        &mut self,
        partition: usize,
        mut batch: RecordBatch,
    ) -> Result<(Vec<RecordBatch>, Option<RecordBatch>)> {
        let spec = &self.job.kernel.spec;
        if let Some(now) = self.wall_clock.as_mut().and_then(WallClock::arrival_time) {
            let mut columns = batch.columns().to_vec();
            columns[spec.time_index(batch.schema_ref())?] =
                Arc::new(Int64Array::from_value(now, batch.num_rows()));
            batch = conform(&columns, batch.num_rows(), batch.schema_ref())?;
        }
        let output = self.stream.push(&batch).or_exec_error()?;
        self.counters.rows_in.add(batch.num_rows());
        self.counters.late.add(output.late.len());

        let needs_latest = self.holds_watermark || spec.idle_timeout.is_some();
        let latest = needs_latest
            .then(|| latest_time(&self.job.kernel.plan, &batch, &output.late))
            .transpose()?
            .flatten();
        self.partitions
            .advance(partition, latest.filter(|_| self.holds_watermark).unwrap_or(i64::MIN));
        if let Some(clock) = &mut self.wall_clock {
            clock.saw_rows(latest);
        }
        let late = (!output.late.is_empty())
            .then(|| take_record_batch(&batch, &UInt64Array::from(output.late)));
        Ok((output.windows, late.transpose()?))
    }

    fn move_clocks(&mut self, windows: &mut Vec<RecordBatch>) -> transom::Result<()> {
        let Some(clock) = &mut self.wall_clock else { return Ok(()) };
        let slowest = self.partitions.least_progress(clock.idle_timeout);
        if self.holds_watermark {
            windows.extend(self.stream.hold_watermark(slowest)?);
        }
        if let Some(now) = clock.arrival_time() {
            windows.extend(self.stream.advance_ticks(now)?);
        } else if slowest.is_none()
            && let Some(time) = clock.while_idle(self.stream.watermark())
        {
            windows.extend(self.stream.advance_ticks(time)?);
        }
        if clock.take_due_update() {
            windows.extend(self.stream.report_waiting()?);
        }
        Ok(())
    }

    fn save(&self) -> Result<()> {
        self.partitions.save(|| Ok(vec![self.stream.snapshot(&[]).or_exec_error()?]))
    }

    fn finish(&mut self) -> Result<Vec<RecordBatch>> {
        self.is_done = true;
        // A bounded query reads on after a late row, so that the error can count them all.
        self.refuse_late_rows()?;
        let mut windows = Vec::new();
        if self.holds_watermark {
            windows.extend(self.stream.hold_watermark(None).or_exec_error()?);
        }
        if self.job.kernel.spec.query.event_time.flush {
            windows.extend(self.stream.flush().or_exec_error()?);
        }
        Ok(windows)
    }

    /// The operator's rows for the `windows` of one step, in its declared order.
    fn rows(&self, mut windows: Vec<RecordBatch>) -> Result<Vec<RecordBatch>> {
        let kernel = &self.job.kernel;
        if kernel.spec.route == Route::Late {
            return Ok(Vec::new());
        }
        if !windows.is_empty() && self.wall_clock.is_some() && kernel.spec.closes_in_order() {
            windows = sorted_by_end(windows)?;
        }
        windows.iter().map(|windows| kernel.rows(windows)).collect()
    }

    fn account(&self) -> Result<()> {
        let counters = self.stream.counters();
        self.counters.outside.set(counters.outside as usize);
        self.counters.keys.set(counters.keys);
        self.counters.peak_memory.set_max(counters.state_bytes);
        let watermark = self.stream.watermark().unwrap_or(i64::MIN);
        self.counters.watermark.store(watermark, Ordering::Relaxed);
        self.memory.try_resize(counters.state_bytes)
    }

    /// Sends `late` where it belongs. It is returned if that is the operator's output.
    async fn route(&mut self, late: RecordBatch) -> Result<Option<RecordBatch>> {
        let kernel = Arc::clone(&self.job.kernel);
        if kernel.spec.route == Route::Late {
            let late = select(&late, kernel.spec.carried.iter().map(|name| (name, name)))?;
            return conform(late.columns(), late.num_rows(), &kernel.schema).map(Some);
        }
        match (self.late_rows.clone(), kernel.spec.late_columns.as_slice()) {
            (Some(destination), []) => destination.write(late).await?,
            (Some(destination), columns) => {
                let late = select(&late, columns.iter().map(|(name, alias)| (name, alias)))?;
                destination.write(late).await?;
            }
            (None, _) if self.wall_clock.is_some() => self.refuse_late_rows()?,
            (None, _) => {}
        }
        Ok(None)
    }

    fn refuse_late_rows(&self) -> Result<()> {
        let (spec, late) = (&self.job.kernel.spec, self.stream.counters().late);
        let has_way_out = self.late_rows.is_some()
            || spec.route == Route::Late
            || spec.query.event_time.on_late == OnLate::Drop;
        if late == 0 || has_way_out {
            Ok(())
        } else {
            Err(transom::Error::Late(late)).or_exec_error()
        }
    }
}

/// The latest of `times`, apart from the `late` rows: those that are too far ahead move no clock.
fn latest_time(plan: &Plan, batch: &RecordBatch, late: &[u64]) -> Result<Option<i64>> {
    if late.is_empty() {
        return plan.latest_time(batch).or_exec_error();
    }
    let on_time = (0..batch.num_rows() as u64).filter(|row| late.binary_search(row).is_err());
    plan.latest_time(&take_record_batch(batch, &UInt64Array::from_iter_values(on_time))?)
        .or_exec_error()
}

fn sorted_by_end(windows: Vec<RecordBatch>) -> Result<Vec<RecordBatch>> {
    let mut ends = Vec::new();
    for batch in &windows {
        ends.extend_from_slice(ticks(batch.column(Bound::End as usize))?.values());
    }
    if ends.is_sorted() {
        return Ok(windows);
    }
    let mut order: Vec<u64> = (0..ends.len() as u64).collect();
    order.sort_by_key(|&row| ends[row as usize]);
    let all = concat_batches(windows[0].schema_ref(), &windows)?;
    Ok(vec![take_record_batch(&all, &UInt64Array::from(order))?])
}

/// The columns of `batch` with the first names, under the second.
fn select<'a>(
    batch: &RecordBatch,
    names: impl Iterator<Item = (&'a String, &'a String)>,
) -> Result<RecordBatch> {
    let (mut fields, mut columns) = (Vec::new(), Vec::new());
    for (name, alias) in names {
        let index = batch.schema_ref().index_of(name)?;
        fields.push(batch.schema_ref().field(index).clone().with_name(alias));
        columns.push(Arc::clone(batch.column(index)));
    }
    conform(&columns, batch.num_rows(), &Arc::new(Schema::new(fields)))
}
