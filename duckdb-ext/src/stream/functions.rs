//! The functions that a stream's triggers and views call. Stored SQL names them, so their names and
//! arguments are part of the format.

use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, new_null_array};
use arrow_schema::DataType;
use transom::{Error, Result, Stream};

use super::definition::Definition;
use super::hash::Hash;
use super::head::Head;
use super::intake::{Chunk, FIRST_COLUMN, Intake};
use super::job::{Action, Cache, Job, Outcome, Request};
use super::log;
use crate::bridge::{ColumnType, one_list};
use crate::call;
use crate::ffi::{
    AggregateFunction, Arguments, Context, Extension, LogicalType, ScalarFunction, Vector,
};
use crate::handle::{Handle, find};
use crate::kernel::{self, Kernel};
use crate::memory::Pool;

pub fn register(extension: &Extension, pool: &Pool, cache: &Cache) -> Result<()> {
    extension.add_aggregate("transom_job", Gather { pool: pool.clone(), cache: cache.clone() })?;
    extension.add_scalar("transom_hash", Hash)?;
    extension.add_scalar("transom_job_try", Try)?;
    extension.add_aggregate("transom_job_finish", Finish)?;
    extension.add_scalar("transom_job_windows", Product::Windows)?;
    extension.add_scalar("transom_job_late", Product::Late)?;
    extension.add_scalar("transom_job_log", Product::Log)
}

/// `transom_job(definition, action, time, position, row, hash, passes the filter, columns...)`:
/// a struct of a new job's `id`. To attach, it also has NULLs that give the state table the types of
/// its `windows` and `head`, which no insert should pay to bind.
struct Gather {
    pool: Pool,
    cache: Cache,
}

struct Gathering {
    request: Arc<Request>,
    intake: Intake,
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
        let (call, columns) = (definition.call()?, arguments.types(FIRST_COLUMN)?);
        let kernel = Kernel::new(&call, kernel::own_columns(&call), &columns, context, || {
            definition.zone.clone()
        })?;
        let integer = ColumnType::integer(context)?.into_logical();
        let mut fields = vec![("id", &integer)];
        let head;
        if action == Action::Attach {
            Stream::new(&kernel.plan)?;
            let time = if call.query.time.is_some() { &columns[0] } else { &integer };
            head = Head::logical_type(time, context)?;
            fields.extend([("windows", kernel.output.logical()), ("head", &head)]);
        }
        let result = LogicalType::structure(context, &fields)?;
        let (budget, cache) = (self.pool.budget(context)?, self.cache.clone());
        let intake = Intake::new(&call, &kernel, arguments, context)?;
        let request = Arc::new(Request { definition, action, kernel, budget, cache });
        Ok((Gathering { request, intake }, result))
    }

    fn update(bound: &Gathering, state: &mut Gathered, arguments: &[Vector]) -> Result<()> {
        let Request { kernel, budget, .. } = &*bound.request;
        state.chunks.push(bound.intake.copy(kernel, budget, arguments)?);
        Ok(())
    }

    fn combine(state: &mut Gathered, other: Gathered) {
        state.chunks.extend(other.chunks);
    }

    fn finalize(bound: &Gathering, state: &mut Gathered, result: Vector) -> Result<()> {
        let new =
            || Handle::new(Job::new(bound.request.clone(), std::mem::take(&mut state.chunks)));
        state.job.get_or_insert_with(new).write_reference(result)
    }
}

fn job(id: i64) -> Result<Arc<Job>> {
    find(id).ok_or_else(log::damaged)
}

/// `transom_job_try(job, head)`: runs the job if it can without the log, and gives the first row of
/// the log that it needs. That is the last row if it needs none, so that a join keeps one.
struct Try;

impl ScalarFunction for Try {
    /// `BIGINT`
    type Bound = ColumnType;

    fn return_type(&self, _: Arguments, context: Context) -> Result<LogicalType> {
        Ok(ColumnType::integer(context)?.into_logical())
    }

    fn bind(&self, arguments: Arguments, context: Context) -> Result<ColumnType> {
        arguments.expect(2)?;
        ColumnType::integer(context)
    }

    fn run(&self, integer: &ColumnType, arguments: &[Vector], result: Vector) -> Result<()> {
        let (job, head) = (job(arguments[0].integer()?)?, Head::read(arguments[1])?);
        let needs_log = !job.is_idle() && !job.run_from_cache(&head)?;
        let first = if needs_log { head.log.start } else { head.log.end.saturating_sub(1) };
        integer.write(&Int64Array::from_value(first, result.rows()?), result)
    }
}

/// `transom_job_finish(job, head, log row)`: runs the job if it has not run, and gives the new head,
/// or NULL if there was nothing to do.
struct Finish;

struct Finishing {
    head: ColumnType,
    row: ColumnType,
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
        arguments.expect(3)?;
        let (head, row) = (arguments.logical_type(1)?, ColumnType::new(log::row_type(context)?)?);
        Ok((Finishing { head: ColumnType::new(head.copy()?)?, row }, head))
    }

    fn update(bound: &Finishing, state: &mut Replay, arguments: &[Vector]) -> Result<()> {
        if state.job.is_none() {
            state.job = Some((arguments[0].integer()?, Head::read(arguments[1])?));
        }
        state.rows.extend(log::rows(&bound.row.read(arguments[2])?));
        Ok(())
    }

    fn combine(state: &mut Replay, other: Replay) {
        state.job = state.job.take().or(other.job);
        state.rows.extend(other.rows);
    }

    fn finalize(bound: &Finishing, state: &mut Replay, result: Vector) -> Result<()> {
        let (id, old) = state.job.as_ref().ok_or_else(log::damaged)?;
        let job = job(*id)?;
        if job.is_idle() {
            return bound.head.write(&new_null_array(&bound.head.data_type(), 1), result);
        }
        if !job.has_run() {
            job.run_from_log(old, std::mem::take(&mut state.rows))?;
        }
        let (Outcome { head, counters, watermark, .. }, kernel) =
            (job.outcome()?, &job.request.kernel);
        let time = kernel
            .query
            .time
            .as_ref()
            .map_or(&DataType::Int64, |_| kernel.schema.field(0).data_type());
        bound.head.write(&head.to_array(*id, counters, *watermark, time)?, result)
    }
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
        let row = match self {
            Self::Windows | Self::Late => arguments.expect(2).and(arguments.logical_type(1)),
            Self::Log => arguments.expect(1).and(log::row_type(context)),
        };
        row?.list(context)
    }

    fn bind(&self, arguments: Arguments, context: Context) -> Result<ColumnType> {
        ColumnType::new(self.return_type(arguments, context)?)
    }

    fn run(&self, list: &ColumnType, arguments: &[Vector], result: Vector) -> Result<()> {
        let job = job(arguments[0].integer()?)?;
        let Outcome { head, windows, late, record, .. } = job.outcome()?;
        let pieces: Vec<ArrayRef> = match self {
            Self::Windows => {
                let present = |batch| job.request.kernel.present(batch);
                windows.iter().map(present).collect::<Result<_>>()?
            }
            Self::Late => late.iter().cloned().collect(),
            Self::Log => vec![log::encode(record, head.log.end - log::rows_of(record))?],
        };
        list.write(&one_list(&pieces)?, result)
    }
}
