//! Sets up the shell's session.

use std::num::NonZeroUsize;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::CatalogProviderList;
use datafusion::common::plan_datafusion_err;
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SessionState, TaskContext};
use datafusion::logical_expr::{DdlStatement, ExplainFormat, LogicalPlan};
use datafusion::object_store::ObjectStore;
use datafusion::prelude::{DataFrame, SessionConfig, SessionContext};
use datafusion_cli::catalog::DynamicObjectStoreCatalog;
use datafusion_cli::cli_context::CliSessionContext;
use datafusion_cli::functions::ParquetMetadataFunc;
use datafusion_cli::object_storage::StdinCarriesCommands;
use futures::{TryStreamExt, future};
use url::Url;

use crate::Decoder;
use crate::pipelines::{Outcome, Pipelines};
use crate::script::statements;

/// How a [`Session`] starts. `DATAFUSION_*` environment variables set the rest.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// The rows in a batch.
    pub batch_size: Option<NonZeroUsize>,
    /// The bytes that queries may hold before they spill or fail.
    pub memory_limit: Option<usize>,
    /// The bytes that queries may spill.
    pub disk_limit: Option<usize>,
    /// Whether SQL comes from standard input, so that no table can.
    pub stdin_carries_sql: bool,
}

/// A DataFusion session that has Transom's windows, streams and jobs, and reads files and URLs by name.
///
/// Its jobs need the Tokio runtime that started them: [`close`](Self::close) it before that ends.
pub struct Session {
    context: SessionContext,
    /// Without the wrappers that find files by name, which cannot drop a schema.
    catalogs: Arc<dyn CatalogProviderList>,
    pub(crate) pipelines: Pipelines,
}

impl Session {
    /// Starts a session.
    pub fn new(settings: &Settings) -> Result<Self> {
        let mut runtime = RuntimeEnvBuilder::new();
        if let Some(bytes) = settings.memory_limit {
            runtime = runtime.with_memory_limit(bytes, 1.0);
        }
        if let Some(bytes) = settings.disk_limit {
            runtime = runtime.with_max_temp_directory_size(bytes as u64);
        }
        let context = SessionContext::new_with_config_rt(config(settings)?, runtime.build_arc()?);
        let catalogs = Arc::clone(context.state().catalog_list());
        let context = context.enable_url_table();
        let with_files = Arc::clone(context.state().catalog_list());
        context.register_catalog_list(Arc::new(DynamicObjectStoreCatalog::new(
            with_files,
            context.state_weak_ref(),
        )));
        context.register_udtf("parquet_metadata", Arc::new(ParquetMetadataFunc {}));
        transom_datafusion::register(&context)?;
        Ok(Self { pipelines: Pipelines::new(context.clone())?, context, catalogs })
    }

    /// The context, for registering tables and functions. Only [`sql`](Self::sql) knows streams and jobs.
    pub fn context(&self) -> &SessionContext {
        &self.context
    }

    /// Runs statements, and gives the result of the last. If that is a query, it runs when it is read.
    pub async fn sql(&self, sql: &str) -> Result<DataFrame> {
        let mut last: Option<DataFrame> = None;
        for sql in statements(sql) {
            if let Some(earlier) = last.take() {
                earlier.execute_stream().await?.try_for_each(|_| future::ok(())).await?;
            }
            last = Some(match self.pipelines.run(sql).await? {
                Outcome::Done(result) | Outcome::Live(result) => result,
                Outcome::Ordinary(statement) => {
                    let plan = self.context.state().statement_to_plan(statement).await?;
                    self.execute_logical_plan(plan).await?
                }
            });
        }
        last.ok_or_else(|| plan_datafusion_err!("there is no statement"))
    }

    /// Lets streams be `STORED AS name`.
    pub fn register_decoder(&self, name: &str, decoder: impl Decoder + 'static) {
        self.pipelines.decoders.lock().insert(name.to_uppercase(), Arc::new(decoder));
    }

    /// Whether a stream has been created.
    pub fn has_streams(&self) -> bool {
        self.pipelines.has_streams()
    }

    /// Waits until no job is running, or fails as soon as one has.
    pub async fn wait_for_jobs(&self) -> Result<()> {
        self.pipelines.jobs.wait(&self.pipelines.jobs.all()).await.map(drop)
    }

    /// Stops every job for good, and waits until they have committed.
    pub async fn close(&self) -> Result<()> {
        self.pipelines.jobs.close().await
    }
}

fn config(settings: &Settings) -> Result<SessionConfig> {
    let mut options = ConfigOptions::from_env()?;
    if std::env::var_os("DATAFUSION_EXPLAIN_FORMAT").is_none() {
        options.explain.format = ExplainFormat::Tree;
    }
    if std::env::var_os("DATAFUSION_FORMAT_NULL").is_none() {
        options.format.null = "NULL".to_owned();
    }
    let mut config = SessionConfig::from(options).with_information_schema(true);
    if let Some(rows) = settings.batch_size {
        config = config.with_batch_size(rows.get());
    }
    if settings.stdin_carries_sql {
        config = config.with_extension(Arc::new(StdinCarriesCommands));
    }
    Ok(config)
}

#[async_trait]
impl CliSessionContext for Session {
    fn task_ctx(&self) -> Arc<TaskContext> {
        self.context.task_ctx()
    }

    fn session_state(&self) -> SessionState {
        self.context.state()
    }

    fn register_object_store(
        &self,
        url: &Url,
        store: Arc<dyn ObjectStore>,
    ) -> Option<Arc<dyn ObjectStore>> {
        self.context.register_object_store(url, store)
    }

    fn register_table_options_extension_from_scheme(&self, scheme: &str) {
        self.context.register_table_options_extension_from_scheme(scheme);
    }

    async fn execute_logical_plan(&self, plan: LogicalPlan) -> Result<DataFrame> {
        let LogicalPlan::Ddl(statement) = &plan else {
            return self.context.execute_logical_plan(plan).await;
        };
        self.pipelines.before_ddl(statement).await?;
        let mut state = self.context.state();
        match statement {
            // A table keeps the order of the query that fills it, as it would on one thread.
            DdlStatement::CreateMemoryTable(_) => {
                state.config_mut().options_mut().set("transom.keep_order", "true")?
            }
            DdlStatement::DropCatalogSchema(_) => {
                state.register_catalog_list(Arc::clone(&self.catalogs))
            }
            _ => return self.context.execute_logical_plan(plan).await,
        }
        SessionContext::new_with_state(state).execute_logical_plan(plan).await
    }
}
