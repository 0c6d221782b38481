//! Runs the statements that concern streams and jobs.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use datafusion::arrow::array::{ArrayRef, RecordBatch, UInt64Array};
use datafusion::common::{ResolvedTableReference, SchemaReference, TableReference, plan_err};
use datafusion::datasource::source_as_provider;
use datafusion::error::Result;
use datafusion::logical_expr::{DdlStatement, LogicalPlan, LogicalPlanBuilder};
use datafusion::prelude::{DataFrame, SessionContext, ident, lit};
use datafusion::sql::parser::{CreateExternalTable, Statement};
use datafusion::sql::sqlparser::ast;
use parking_lot::Mutex;
use transom_datafusion::send_late_rows_to;

use crate::format::Decoder;
use crate::job::{Job, Jobs, Settings, resolve};
use crate::listing::Listing;
use crate::options::Options;
use crate::statement::{Command, Verb};
use crate::stream::{StreamTable, for_streams, reads_stream};

pub(crate) struct Pipelines {
    context: SessionContext,
    pub jobs: Arc<Jobs>,
    /// By their names in capitals.
    pub decoders: Mutex<HashMap<String, Arc<dyn Decoder>>>,
    /// Until a stream is created, no statement needs a second look.
    has_streams: AtomicBool,
}

pub(crate) enum Outcome {
    /// The statement has run, with this result.
    Done(DataFrame),
    /// A query of a stream, still to be run.
    Live(DataFrame),
    /// The statement is an ordinary one, and has not run.
    Ordinary(Statement),
}

impl Pipelines {
    pub fn new(context: SessionContext) -> Result<Self> {
        let jobs = Arc::default();
        context.register_udtf("jobs", Arc::new(Listing::of_jobs(&jobs)?));
        context.register_udtf("streams", Arc::new(Listing::of_streams()?));
        Ok(Self { context, jobs, decoders: Mutex::default(), has_streams: AtomicBool::new(false) })
    }

    pub fn has_streams(&self) -> bool {
        self.has_streams.load(Ordering::Relaxed)
    }

    /// Runs one statement, if it concerns streams or jobs.
    pub async fn run(&self, sql: &str) -> Result<Outcome> {
        let options = self.context.state_ref().read().config_options().sql_parser.clone();
        match Command::parse(sql, &options)? {
            Command::Show(function) => return self.list(function).await.map(Outcome::Done),
            Command::Jobs(verb, names) => {
                return self.command_jobs(verb, &names).await.map(Outcome::Done);
            }
            Command::CreateJob { name, replaces, options, insert } => {
                self.create_job(&name, replaces, options, insert).await?;
            }
            Command::Other(Statement::CreateExternalTable(table)) if table.unbounded => {
                self.create_stream(table).await?
            }
            Command::Other(statement) if self.has_streams() => {
                return self.run_on_streams(statement).await;
            }
            Command::Other(statement) => return Ok(Outcome::Ordinary(statement)),
        }
        self.nothing().map(Outcome::Done)
    }

    fn nothing(&self) -> Result<DataFrame> {
        Ok(DataFrame::new(self.context.state(), LogicalPlanBuilder::empty(false).build()?))
    }

    async fn list(&self, function: &str) -> Result<DataFrame> {
        self.context.sql(&format!("SELECT * FROM {function}()")).await
    }

    async fn create_stream(&self, statement: CreateExternalTable) -> Result<()> {
        let (replaces, may_exist) = (statement.or_replace, statement.if_not_exists);
        let decoder = self.decoders.lock().get(&statement.file_type).cloned();
        let stream = StreamTable::new(statement, decoder, &self.context.state()).await?;
        let name = stream.name.clone();
        match self.context.table_exist(name.clone())? {
            true if may_exist => return Ok(()),
            true if replaces => {
                self.check_unused(&name)?;
                self.context.deregister_table(name.clone())?;
            }
            true => return plan_err!("the table {name} already exists; use CREATE OR REPLACE"),
            false => {}
        }
        self.has_streams.store(true, Ordering::Relaxed);
        self.context.register_table(name, Arc::new(stream)).map(drop)
    }

    async fn create_job(
        &self,
        name: &TableReference,
        replaces: bool,
        options: Options,
        insert: Statement,
    ) -> Result<()> {
        let state = self.context.state();
        state.schema_for_ref(name.clone())?;
        let earlier = self.jobs.find(&resolve(name, &state)).ok().filter(|_| replaces);
        let job = Job::new(Some(name), insert, Settings::new(options)?, state);
        self.jobs.remove(earlier.as_slice()).await?;
        self.jobs.create(job).await
    }

    async fn command_jobs(&self, verb: Verb, names: &[TableReference]) -> Result<DataFrame> {
        let state = self.context.state();
        let jobs = names.iter().map(|name| self.jobs.find(&resolve(name, &state)));
        let jobs: Vec<_> =
            jobs.filter(|job| job.is_ok() || verb != Verb::DropIfExists).collect::<Result<_>>()?;
        match verb {
            Verb::Start => self.jobs.start(&jobs).await?,
            Verb::Stop => Jobs::stop(&jobs).await?,
            Verb::Wait => drop(self.jobs.wait(&jobs).await?),
            Verb::Drop | Verb::DropIfExists => self.jobs.remove(&jobs).await?,
            Verb::Describe => {
                let is_named = |name: &ResolvedTableReference| {
                    ident("schema")
                        .eq(lit(name.schema.as_ref()))
                        .and(ident("name").eq(lit(name.table.as_ref())))
                };
                let named = jobs.iter().filter_map(|job| job.name.as_ref()).map(is_named);
                return self
                    .list("jobs")
                    .await?
                    .filter(named.fold(lit(false), |any, named| any.or(named)));
            }
        }
        self.nothing()
    }

    async fn run_on_streams(&self, statement: Statement) -> Result<Outcome> {
        use ast::Statement::{CreateView, Insert, Query};
        let context = SessionContext::new_with_state(for_streams(self.context.state()));
        match &statement {
            Statement::Statement(sql) if matches!(**sql, Query(_) | Insert(_)) => {}
            // Only with a destination do a view's windows keep whole late rows. A job gives the real one.
            Statement::Statement(sql) if matches!(**sql, CreateView(_)) => {
                send_late_rows_to(&context, tokio::sync::mpsc::channel(1).0);
            }
            _ => return Ok(Outcome::Ordinary(statement)),
        }
        let plan = context.state().statement_to_plan(statement.clone()).await?;
        let writes_stream = match &plan {
            LogicalPlan::Dml(insert) => source_as_provider(&insert.target)?.is::<StreamTable>(),
            _ => false,
        };
        match plan {
            _ if !writes_stream && !reads_stream(&plan)? => Ok(Outcome::Ordinary(statement)),
            LogicalPlan::Ddl(_) => self.context.execute_logical_plan(plan).await.map(Outcome::Done),
            LogicalPlan::Dml(_) => {
                let job = Job::new(
                    None,
                    statement,
                    Settings::new(Options::default())?,
                    self.context.state(),
                );
                let count: ArrayRef = Arc::new(UInt64Array::from(vec![self.jobs.run(job).await?]));
                self.context
                    .read_batch(RecordBatch::try_from_iter([("count", count)])?)
                    .map(Outcome::Done)
            }
            _ => Ok(Outcome::Live(DataFrame::new(context.state(), plan))),
        }
    }

    /// Keeps `statement` from taking a table from under a job. With CASCADE, a schema's jobs go too.
    pub async fn before_ddl(&self, statement: &DdlStatement) -> Result<()> {
        let schema = match statement {
            DdlStatement::DropTable(table) => return self.check_unused(&table.name),
            DdlStatement::CreateMemoryTable(table) if table.or_replace => {
                return self.check_unused(&table.name);
            }
            DdlStatement::CreateExternalTable(table) if table.or_replace => {
                return self.check_unused(&table.name);
            }
            DdlStatement::DropCatalogSchema(schema) => schema,
            _ => return Ok(()),
        };
        let member = match schema.name.clone() {
            SchemaReference::Bare { schema } => TableReference::partial(schema, ""),
            SchemaReference::Full { schema, catalog } => TableReference::full(catalog, schema, ""),
        };
        let member = resolve(&member, &self.context.state());
        let is_inside = |name: &ResolvedTableReference| {
            name.catalog == member.catalog && name.schema == member.schema
        };
        let (own, others): (Vec<_>, Vec<_>) =
            self.jobs.all().into_iter().partition(|job| job.name.as_ref().is_some_and(is_inside));
        match (others.iter().find(|job| job.uses(is_inside)), own.first()) {
            (Some(job), _) => {
                plan_err!("the job {job} uses a table of {}; STOP JOB first", schema.name)
            }
            (_, Some(job)) if !schema.cascade => {
                plan_err!("the job {job} is in {}; add CASCADE to drop it too", schema.name)
            }
            _ => self.jobs.remove(&own).await,
        }
    }

    fn check_unused(&self, table: &TableReference) -> Result<()> {
        let resolved = resolve(table, &self.context.state());
        match self.jobs.all().iter().find(|job| job.uses(|name| *name == resolved)) {
            Some(job) => plan_err!("the job {job} uses {table}; STOP JOB first"),
            None => Ok(()),
        }
    }
}
