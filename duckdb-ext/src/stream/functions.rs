//! The functions that a stream's triggers and views call. Stored SQL names them, so their names and
//! arguments are part of the format.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, BooleanArray, Int64Array, new_null_array};

use arrow_schema::DataType;

use transom::{Error, Result, Stream};

use super::definition::Definition;
use super::job::{Action, Cache, Chunk, Head, Job, Outcome, Request};
use super::log;
use crate::bridge::{ColumnType, one_list, structure};
use crate::call;
use crate::ffi::{
    AggregateFunction, Arguments, Context, Extension, LogicalType, ScalarFunction, Vector,
};
use crate::handle::{Handle, find};
use crate::kernel::Kernel;
use crate::memory::Pool;

/// The fields of `counters` after the watermark.
pub const COUNTERS: [&str; 5] = ["rows_in", "late", "emitted", "keys", "state_bytes"];

pub fn register(extension: &Extension, pool: &Pool, cache: &Cache) -> Result<()> {
    extension.add_aggregate("transom_job", Gather { pool: pool.clone(), cache: cache.clone() })?;
    extension.add_scalar("transom_job_try", Try)?;
    extension.add_aggregate("transom_job_finish", Finish)?;
    extension.add_scalar("transom_job_windows", Product::Windows)?;
    extension.add_scalar("transom_job_late", Product::Late)?;
    extension.add_scalar("transom_job_log", Product::Log)
}

/// `transom_job(definition, action, time, position, row, columns...)`: a struct of a new job's `id`,
/// and of NULLs that have the types of its `windows` and `counters`.
struct Gather {
    pool: Pool,
    cache: Cache,
}

struct Gathering {
    request: Arc<Request>,
    row: ColumnType,
    result: ColumnType,
}

#[derive(Default)]
struct Gathered {
    chunks: Vec<Chunk>,
    job: Option<Handle<Job>>,
}

impl AggregateFunction for Gather {
    type Bound = Gathering;
    type State = Gathered;

    fn bind(&self, arguments: Arguments, context: Context) -> Result<(Gathering, LogicalType)> {
        let definition = Definition::parse(&arguments.value(0)?.to_text()?)?;
        let action = match arguments.value(1)?.to_text()?.as_str() {
            "insert" => Action::Insert,
            "attach" => Action::Attach,
            "advance" => Action::Advance(call::argument(&arguments.value(2)?)?.moment("time")?),
            "flush" => Action::Flush,
            "open" => Action::Open,
            other => return Err(Error::Invalid(format!("a stream has no action '{other}'"))),
        };
        let (call, columns) = (definition.call()?, arguments.types(5)?);
        let kernel = Kernel::new(&call, &columns, context, || definition.zone.clone())?;
        if action == Action::Attach {
            Stream::new(&kernel.plan)?;
        }
        let integer = ColumnType::integer(context)?.into_logical();
        let time = if call.query.time.is_some() { &columns[0] } else { &integer };
        let mut counters = vec![("watermark", time)];
        counters.extend(COUNTERS.map(|name| (name, &integer)));
        let counters = LogicalType::structure(context, &counters)?;
        let fields =
            [("id", &integer), ("windows", kernel.output.logical()), ("counters", &counters)];
        let result = LogicalType::structure(context, &fields)?;
        let (budget, cache) = (self.pool.budget(context)?, self.cache.clone());
        let bound = Gathering {
            request: Arc::new(Request { definition, action, kernel, budget, cache }),
            row: ColumnType::new(arguments.logical_type(4)?)?,
            result: ColumnType::new(result.copy()?)?,
        };
        Ok((bound, result))
    }

    fn update(bound: &Gathering, state: &mut Gathered, arguments: &[Vector]) -> Result<()> {
        let Request { kernel, budget, .. } = &*bound.request;
        let (columns, rows) = (kernel.copy(&arguments[5..])?, bound.row.read(arguments[4])?);
        let bytes = columns.get_array_memory_size() + rows.get_array_memory_size();
        let position = arguments[3].integer()?;
        state.chunks.push(Chunk { position, columns, rows, _reservation: budget.reserve(bytes)? });
        Ok(())
    }

    fn combine(state: &mut Gathered, other: Gathered) {
        state.chunks.extend(other.chunks);
    }

    fn finalize(bound: &Gathering, state: &mut Gathered, result: Vector) -> Result<()> {
        let new =
            || Handle::new(Job::new(bound.request.clone(), std::mem::take(&mut state.chunks)));
        state.job.get_or_insert_with(new).write_reference(&bound.result, result)
    }
}

/// The job whose id is in the first row.
fn job(id: Vector) -> Result<Arc<Job>> {
    find(id.integer()?).ok_or_else(log::damaged)
}

fn outcome(job: &Job) -> Result<&Outcome> {
    job.outcome.get().ok_or_else(log::damaged)
}

/// From the arguments `version, log_start, log_end`.
fn head(arguments: &[Vector]) -> Result<Head> {
    Ok(Head {
        version: arguments[0].integer()?,
        log: arguments[1].integer()?..arguments[2].integer()?,
    })
}

/// `transom_job_try(job, version, log_start, log_end)`: whether the job ran without the log.
struct Try;

impl ScalarFunction for Try {
    type Bound = ColumnType;

    fn return_type(&self, arguments: Arguments, context: Context) -> Result<LogicalType> {
        Ok(self.bind(arguments, context)?.into_logical())
    }

    fn bind(&self, arguments: Arguments, context: Context) -> Result<ColumnType> {
        arguments.expect(4)?;
        ColumnType::for_arrow(context, &DataType::Boolean)
    }

    fn run(&self, boolean: &ColumnType, arguments: &[Vector], result: Vector) -> Result<()> {
        let has_run = job(arguments[0])?.run_from_cache(&head(&arguments[1..])?)?;
        boolean.write(&BooleanArray::from(vec![has_run; result.rows()?]), result)
    }
}

/// `transom_job_finish(job, version, log_start, log_end, counters, log row)`: runs the job if it has
/// not run, and gives the state's new `job`, `version`, `log_start`, `log_end` and `counters`.
struct Finish;

struct Finishing {
    row: ColumnType,
    counters: ColumnType,
    result: ColumnType,
}

#[derive(Default)]
struct Replay {
    job: Option<(i64, Head)>,
    rows: Vec<log::Row>,
}

impl AggregateFunction for Finish {
    type Bound = Finishing;
    type State = Replay;

    fn bind(&self, arguments: Arguments, context: Context) -> Result<(Finishing, LogicalType)> {
        arguments.expect(6)?;
        let (integer, counters) = (ColumnType::integer(context)?, arguments.logical_type(4)?);
        let mut fields =
            ["job", "version", "log_start", "log_end"].map(|n| (n, integer.logical())).to_vec();
        fields.push(("counters", &counters));
        let result = LogicalType::structure(context, &fields)?;
        let bound = Finishing {
            row: ColumnType::new(log::row_type(context)?)?,
            counters: ColumnType::new(counters)?,
            result: ColumnType::new(result.copy()?)?,
        };
        Ok((bound, result))
    }

    fn update(bound: &Finishing, state: &mut Replay, arguments: &[Vector]) -> Result<()> {
        state.job = Some((arguments[0].integer()?, head(&arguments[1..])?));
        state.rows.extend(log::rows(&bound.row.read(arguments[5])?));
        Ok(())
    }

    fn combine(state: &mut Replay, other: Replay) {
        state.job = state.job.take().or(other.job);
        state.rows.extend(other.rows);
    }

    fn finalize(bound: &Finishing, state: &mut Replay, result: Vector) -> Result<()> {
        let (id, old) = state.job.as_ref().ok_or_else(log::damaged)?;
        let job = find::<Job>(*id).ok_or_else(log::damaged)?;
        if job.outcome.get().is_none() {
            job.run_from_log(old, std::mem::take(&mut state.rows))?;
        }
        let outcome = outcome(&job)?;
        let Head { version, log } = &outcome.head;
        let mut fields = [*id, *version, log.start, log.end].map(integer).to_vec();
        fields.push(counters(&job, outcome, &bound.counters)?);
        bound.result.write(&structure(fields)?, result)
    }
}

fn counters(job: &Job, outcome: &Outcome, of: &ColumnType) -> Result<ArrayRef> {
    let Some((counters, watermark)) = &outcome.counters else {
        return Ok(new_null_array(&of.data_type(), 1));
    };
    let kernel = &job.request.kernel;
    let mut watermark: ArrayRef = Arc::new(Int64Array::from(vec![*watermark]));
    if kernel.query.time.is_some() {
        let time = kernel.schema.field(0).data_type();
        if *time == DataType::Date32 {
            watermark = arrow_cast::cast(&watermark, &DataType::Int32)?;
        }
        watermark = arrow_cast::cast(&watermark, time)?;
    }
    let counts = [
        counters.rows_in,
        counters.late,
        counters.emitted,
        counters.keys as u64,
        counters.state_bytes as u64,
    ];
    structure(std::iter::once(watermark).chain(counts.map(|count| integer(count as i64))).collect())
}

fn integer(value: i64) -> ArrayRef {
    Arc::new(Int64Array::from(vec![value]))
}

/// `transom_job_windows(job, a value of their type)`, `transom_job_late(job, likewise)` and
/// `transom_job_log(job)`: a list of the rows that a finished job adds to a table.
enum Product {
    Windows,
    Late,
    Log,
}

impl ScalarFunction for Product {
    type Bound = ColumnType;

    fn return_type(&self, arguments: Arguments, context: Context) -> Result<LogicalType> {
        match self {
            Self::Windows | Self::Late => arguments.logical_type(1)?.list(context),
            Self::Log => arguments.expect(1).and_then(|()| log::row_type(context)?.list(context)),
        }
    }

    fn bind(&self, arguments: Arguments, context: Context) -> Result<ColumnType> {
        ColumnType::new(self.return_type(arguments, context)?)
    }

    fn run(&self, list: &ColumnType, arguments: &[Vector], result: Vector) -> Result<()> {
        let job = job(arguments[0])?;
        let Outcome { head, windows, late, record, .. } = outcome(&job)?;
        let pieces: Result<Vec<_>> = match self {
            Self::Windows => {
                windows.iter().map(|batch| job.request.kernel.present(batch)).collect()
            }
            Self::Late => late.iter().cloned().map(Ok).collect(),
            Self::Log => {
                record.iter().map(|r| log::encode(r, head.log.end - log::rows_of(r))).collect()
            }
        };
        list.write(&one_list(&pieces?)?, result)
    }
}
