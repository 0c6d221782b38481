//! One use of a stream's kernel by one statement.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock};

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::SchemaRef;
use arrow_select::interleave::interleave;
use transom::{Counters, Moment, OnLate, Result, Stream};

use super::definition::Definition;
use super::head::Head;
use super::intake::Chunk;
use super::log;
use crate::bridge::structure;
use crate::handle::{lock, random_id};
use crate::kernel::Kernel;
use crate::memory::{Budget, Reservation};

/// Changes may take this many log rows (256 KiB) before a snapshot replaces them, however small it is.
const MIN_CHANGE_ROWS: i64 = 4096;

#[derive(Clone, Copy, PartialEq)]
pub enum Action {
    /// Takes the rows, if there are any.
    Insert,
    /// Takes the rows, and checks the stored state even if there are none.
    Attach,
    Advance(Moment),
    Flush,
    /// Gives the open windows, and changes nothing.
    Open,
}

/// What a statement asks of a stream.
pub struct Request {
    pub definition: Definition,
    pub action: Action,
    pub kernel: Kernel,
    pub budget: Budget,
    pub cache: Cache,
}

pub struct Job {
    pub request: Arc<Request>,
    chunks: Vec<Chunk>,
    outcome: OnceLock<Outcome>,
}

pub struct Outcome {
    pub head: Head,
    pub windows: Vec<RecordBatch>,
    pub late: Option<ArrayRef>,
    /// What ends the log from now on.
    pub record: Vec<u8>,
    pub counters: Counters,
    pub watermark: Option<i64>,
    _reservation: Reservation,
}

/// The last version that was used of each stream in a database.
#[derive(Clone, Default)]
pub struct Cache(Arc<Mutex<HashMap<(String, u64), Slot>>>);

type Slot = Arc<Mutex<Option<Live>>>;

struct Live {
    stream: Stream,
    version: i64,
    /// The columns that it was made for.
    schema: SchemaRef,
    snapshot_rows: i64,
    reservation: Reservation,
}

impl Cache {
    /// Frees the streams of this name. Any that is still in use will be replayed.
    pub fn forget(&self, name: &str) {
        lock(&self.0).retain(|(known, _), _| !known.eq_ignore_ascii_case(name));
    }

    fn slot(&self, definition: &Definition) -> Slot {
        lock(&self.0).entry((definition.name.clone(), definition.id)).or_default().clone()
    }
}

impl Job {
    pub fn new(request: Arc<Request>, mut chunks: Vec<Chunk>) -> Self {
        chunks.sort_unstable_by_key(|chunk| chunk.position);
        Self { request, chunks, outcome: OnceLock::new() }
    }

    /// Whether it is an insert of no rows, which every stream on a stream sees often.
    pub fn is_idle(&self) -> bool {
        self.request.action == Action::Insert && self.chunks.is_empty()
    }

    pub fn has_run(&self) -> bool {
        self.outcome.get().is_some()
    }

    /// Fails until it has run.
    pub fn outcome(&self) -> Result<&Outcome> {
        self.outcome.get().ok_or_else(log::damaged)
    }

    /// Runs if it can without the log, and tells whether it has run.
    pub fn run_from_cache(&self, head: &Head) -> Result<bool> {
        let Request { definition, kernel, cache, .. } = &*self.request;
        let slot = cache.slot(definition);
        let mut slot = lock(&slot);
        let fits = |live: &mut Live| live.version == head.version && live.schema == kernel.schema;
        // While it is out of its slot, a failure leaves no half-changed stream behind.
        if !self.has_run()
            && let Some(live) = slot.take_if(fits)
        {
            *slot = Some(self.run(live, head)?);
        }
        Ok(self.has_run())
    }

    /// Runs on the state in the log's rows.
    pub fn run_from_log(&self, head: &Head, rows: Vec<log::Row>) -> Result<()> {
        let Request { definition, action, kernel, budget, cache } = &*self.request;
        let records = log::decode(rows, head.log.clone())?;
        let (snapshot, changes) = records.split_first().ok_or_else(log::damaged)?;
        // A new stream's log is one empty record.
        let (mut stream, mut token) = match head.version {
            0 => (Stream::new(&kernel.plan)?, token_of(0).to_vec()),
            _ => Stream::restore(&kernel.plan, snapshot)?,
        };
        for change in changes {
            token = stream.apply_changes(change)?;
        }
        if token != token_of(head.version) {
            return Err(log::damaged());
        }
        stream.track_changes();
        let (version, schema) = (head.version, kernel.schema.clone());
        let (snapshot_rows, reservation) = (log::rows_of(snapshot), budget.reserve(0)?);
        let slot = cache.slot(definition);
        // A reader may be on an old snapshot, so it leaves the writer's version alone.
        if *action != Action::Open {
            *lock(&slot) = None;
        }
        let live = self.run(Live { stream, version, schema, snapshot_rows, reservation }, head)?;
        lock(&slot).get_or_insert(live);
        Ok(())
    }

    fn run(&self, mut live: Live, head: &Head) -> Result<Live> {
        let stream = &mut live.stream;
        let (windows, late) = match self.request.action {
            Action::Insert | Action::Attach => {
                let batches: Vec<_> =
                    self.chunks.iter().map(|chunk| chunk.columns.clone()).collect();
                let output = stream.push_all(&batches)?;
                (output.windows, self.late_rows(&output.late)?)
            }
            Action::Advance(moment) => (stream.advance(moment)?, None),
            Action::Flush => (stream.flush()?, None),
            Action::Open => (stream.open_windows()?, None),
        };
        let (counters, watermark) = (stream.counters(), stream.watermark());
        live.reservation.move_to(&self.request.budget, counters.state_bytes)?;
        let (mut head, mut record) = (head.clone(), Vec::new());
        if self.request.action != Action::Open {
            record = live.record(&mut head)?;
            let hashes = self.chunks.iter().map(|chunk| chunk.hashes).fold(0, u64::wrapping_add);
            head.add_batch(self.chunks.iter().map(|chunk| chunk.inserted).sum(), hashes);
        }
        let bytes: usize = windows.iter().map(RecordBatch::get_array_memory_size).sum();
        let _reservation = self.request.budget.reserve(bytes + record.len())?;
        let outcome = Outcome { head, windows, late, record, counters, watermark, _reservation };
        self.outcome.get_or_init(|| outcome);
        Ok(live)
    }

    fn late_rows(&self, late: &[u64]) -> Result<Option<ArrayRef>> {
        if late.is_empty() || self.request.kernel.query.event_time.on_late == OnLate::Drop {
            return Ok(None);
        }
        let ends = self.chunks.iter().scan(0, |end, chunk| {
            *end += chunk.columns.num_rows();
            Some(*end)
        });
        let starts: Vec<_> = std::iter::once(0).chain(ends).collect();
        let locate = |&row: &u64| {
            let chunk = starts.partition_point(|&start| start <= row as usize) - 1;
            (chunk, row as usize - starts[chunk])
        };
        let places: Vec<_> = late.iter().map(locate).collect();
        let field = |index: usize| {
            let pieces = self.chunks.iter().map(|chunk| chunk.fields[index].as_ref());
            interleave(&pieces.collect::<Vec<_>>(), &places)
        };
        let fields = (0..self.chunks[0].fields.len()).map(field).collect::<Result<_, _>>()?;
        structure(fields).map(Some)
    }
}

impl Live {
    /// Makes the stream's present state a new version, and gives the record that stores it.
    ///
    /// A snapshot is taken once the changes outweigh the last one, so that it costs each batch no
    /// more than its own changes did.
    fn record(&mut self, head: &mut Head) -> Result<Vec<u8>> {
        let Range { mut start, end } = head.log;
        self.version = random_id();
        let token = token_of(self.version);
        let mut record = self.stream.take_changes(&token)?;
        let change_rows = end - start - self.snapshot_rows + log::rows_of(&record);
        if head.version == 0 || change_rows > self.snapshot_rows.max(MIN_CHANGE_ROWS) {
            record = self.stream.snapshot(&token)?;
            self.snapshot_rows = log::rows_of(&record);
            start = end;
        }
        (head.version, head.log) = (self.version, start..end + log::rows_of(&record));
        Ok(record)
    }
}

fn token_of(version: i64) -> [u8; 8] {
    version.to_le_bytes()
}
