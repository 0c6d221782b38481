//! The table functions `jobs()` and `streams()`.

use std::sync::{Arc, Weak};

use async_trait::async_trait;
use datafusion::arrow::array::{ArrayRef, RecordBatch, StringArray, UInt64Array};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableFunctionArgs, TableFunctionImpl, TableProvider};
use datafusion::common::plan_err;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;

use crate::job::Jobs;
use crate::stream::{StreamTable, reads_stream};

/// A table that is read anew by each query.
#[derive(Clone, Debug)]
pub(crate) struct Listing {
    /// `None` lists the streams.
    jobs: Option<Weak<Jobs>>,
    schema: SchemaRef,
}

impl Listing {
    pub fn of_jobs(jobs: &Arc<Jobs>) -> Result<Self> {
        Ok(Self { jobs: Some(Arc::downgrade(jobs)), schema: job_rows(&Jobs::default())?.schema() })
    }

    pub fn of_streams() -> Result<Self> {
        Ok(Self { jobs: None, schema: stream_rows(&[])?.schema() })
    }
}

fn texts<T: AsRef<str>>(values: impl Iterator<Item = Option<T>>) -> ArrayRef {
    Arc::new(values.collect::<StringArray>())
}

fn counts(values: impl Iterator<Item = Option<u64>>) -> ArrayRef {
    Arc::new(values.collect::<UInt64Array>())
}

fn table<const N: usize>(columns: [(&str, ArrayRef); N]) -> Result<RecordBatch> {
    Ok(RecordBatch::try_from_iter_with_nullable(
        columns.map(|(name, column)| (name, column, true)),
    )?)
}

fn job_rows(jobs: &Jobs) -> Result<RecordBatch> {
    let jobs: Vec<_> = jobs.all().into_iter().filter(|job| job.name.is_some()).collect();
    let (statuses, figures): (Vec<_>, Vec<_>) = jobs.iter().map(|job| job.report()).unzip();
    table([
        ("schema", texts(jobs.iter().map(|job| job.name.as_ref().map(|name| &name.schema)))),
        ("name", texts(jobs.iter().map(|job| job.name.as_ref().map(|name| &name.table)))),
        ("status", texts(statuses.iter().map(|status| Some(status.name())))),
        ("rows_in", counts(figures.iter().map(|it| Some(it.rows_in)))),
        ("rows_out", counts(figures.iter().map(|it| Some(it.rows_out)))),
        ("late", counts(figures.iter().map(|it| Some(it.late)))),
        ("rejected", counts(figures.iter().map(|it| Some(it.rejected)))),
        ("watermark", texts(figures.iter().map(|it| it.watermark.as_ref()))),
        ("lag", counts(figures.iter().map(|it| it.lag))),
        ("error", texts(figures.iter().map(|it| it.error.as_ref()))),
        ("options", texts(jobs.iter().map(|job| Some(&job.settings.listed)))),
        ("sql", texts(jobs.iter().map(|job| Some(job.insert.to_string())))),
    ])
}

/// A stream, or a view of one, with its schema's name and its own.
type Named = (String, String, Arc<dyn TableProvider>);

fn stream_rows(streams: &[Named]) -> Result<RecordBatch> {
    let inputs: Vec<_> =
        streams.iter().map(|(_, _, table)| table.downcast_ref::<StreamTable>()).collect();
    table([
        ("schema", texts(streams.iter().map(|(schema, ..)| Some(schema)))),
        ("name", texts(streams.iter().map(|(_, name, _)| Some(name)))),
        ("kind", texts(inputs.iter().map(|input| Some(input.map_or("view", |_| "table"))))),
        ("format", texts(inputs.iter().map(|input| input.map(|it| &it.stored_as)))),
        ("location", texts(inputs.iter().map(|input| input.map(|it| &it.location)))),
        ("sql", texts(streams.iter().map(|(.., table)| table.get_table_definition()))),
    ])
}

async fn find_streams(state: &SessionState) -> Result<Vec<Named>> {
    let (catalogs, mut streams) = (state.catalog_list(), Vec::new());
    for catalog in catalogs.catalog_names().iter().filter_map(|name| catalogs.catalog(name)) {
        for schema_name in catalog.schema_names() {
            let Some(schema) = catalog.schema(&schema_name) else { continue };
            for name in schema.table_names() {
                let Some(table) = schema.table(&name).await? else { continue };
                let is_view =
                    table.get_logical_plan().map(|plan| reads_stream(&plan)).transpose()?;
                if is_view.unwrap_or(table.is::<StreamTable>()) {
                    streams.push((schema_name.clone(), name, table));
                }
            }
        }
    }
    streams.sort_by(|a, b| (&a.0, &a.1).cmp(&(&b.0, &b.1)));
    Ok(streams)
}

impl TableFunctionImpl for Listing {
    fn call_with_args(&self, args: TableFunctionArgs<'_, '_>) -> Result<Arc<dyn TableProvider>> {
        match args.exprs() {
            [] => Ok(Arc::new(self.clone())),
            _ => plan_err!("jobs() and streams() take no arguments; use WHERE"),
        }
    }
}

#[async_trait]
impl TableProvider for Listing {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let rows = match (&self.jobs, session.as_any().downcast_ref()) {
            (Some(jobs), _) => job_rows(&jobs.upgrade().unwrap_or_default())?,
            (None, Some(state)) => stream_rows(&find_streams(state).await?)?,
            (None, None) => return plan_err!("streams() needs a SessionState"),
        };
        Ok(MemorySourceConfig::try_new_exec(&[vec![rows]], self.schema(), projection.cloned())?)
    }
}
