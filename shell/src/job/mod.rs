//! Jobs: INSERTs that run in the background.
//!
//! `plan` prepares one, `runner` moves and commits its rows, and `registry` holds a session's.

mod checkpoint;
mod link;
mod monitor;
mod outputs;
mod plan;
mod registry;
mod runner;
mod settings;

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use checkpoint::SourceState;
use datafusion::common::{ResolvedTableReference, TableReference, exec_err};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::SessionState;
use datafusion::sql::parser::Statement;
use futures::FutureExt;
pub(crate) use link::Link;
pub(crate) use monitor::Figures;
use monitor::Monitor;
use parking_lot::Mutex;
use plan::JobPlan;
pub(crate) use registry::Jobs;
use runner::Runner;
pub(crate) use settings::Settings;
use tokio::runtime::Handle;
use tokio::sync::{Notify, oneshot, watch};

pub(crate) struct Job {
    /// `None` for an INSERT that its caller waits for.
    pub name: Option<ResolvedTableReference>,
    pub insert: Statement,
    pub settings: Settings,
    /// The session as it was when the job was created, but with today's tables.
    state: SessionState,
    phase: watch::Sender<Phase>,
    /// Without checkpoints: where the sources were when the job last stopped in good order.
    stopped_at: Mutex<Vec<SourceState>>,
}

enum Phase {
    Running { monitor: Monitor, stop: Arc<Notify>, tables: Vec<ResolvedTableReference> },
    Idle(Status, Figures),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Status {
    Created,
    Running,
    Stopped,
    Finished,
    Failed,
}

impl Status {
    pub fn name(self) -> &'static str {
        match self {
            Self::Created => "created",
            Self::Running => "running",
            Self::Stopped => "stopped",
            Self::Finished => "finished",
            Self::Failed => "failed",
        }
    }
}

impl Job {
    pub fn new(
        name: Option<&TableReference>,
        insert: Statement,
        settings: Settings,
        state: SessionState,
    ) -> Arc<Self> {
        let phase = watch::Sender::new(Phase::Idle(Status::Created, Figures::default()));
        let name = name.map(|name| resolve(name, &state));
        Arc::new(Self { name, insert, settings, state, phase, stopped_at: Mutex::default() })
    }

    pub fn report(&self) -> (Status, Figures) {
        match &*self.phase.borrow() {
            Phase::Running { monitor, .. } => (Status::Running, monitor.figures()),
            Phase::Idle(status, figures) => (*status, figures.clone()),
        }
    }

    pub fn is_running(&self) -> bool {
        matches!(*self.phase.borrow(), Phase::Running { .. })
    }

    /// Whether it is running, and reads or writes a table that `is_chosen`.
    pub fn uses(&self, is_chosen: impl Fn(&ResolvedTableReference) -> bool) -> bool {
        matches!(&*self.phase.borrow(), Phase::Running { tables, .. } if tables.iter().any(is_chosen))
    }

    pub fn ask_to_stop(&self) {
        if let Phase::Running { stop, .. } = &*self.phase.borrow() {
            stop.notify_one();
        }
    }

    /// Waits until it is not running. Gives its error if it failed.
    pub async fn wait(&self) -> Result<Figures> {
        drop(self.phase.subscribe().wait_for(|phase| matches!(phase, Phase::Idle(..))).await);
        match (self.report(), &self.name) {
            ((Status::Failed, Figures { error: Some(error), .. }), None) => exec_err!("{error}"),
            ((Status::Failed, Figures { error: Some(error), .. }), _) => {
                exec_err!("job {self} failed: {error}")
            }
            ((_, figures), _) => Ok(figures),
        }
    }

    /// Runs `plan` on a thread of its own. Returns once the job has started, or with why it cannot.
    async fn start(self: &Arc<Self>, plan: JobPlan) -> Result<()> {
        let tables = plan.tables.clone();
        let (runner, monitor) = plan.open(self).await?;
        let (stop, (started, has_started)) = (Arc::new(Notify::new()), oneshot::channel());
        let idle =
            self.phase.send_replace(Phase::Running { monitor, stop: Arc::clone(&stop), tables });
        let (job, runtime) = (Arc::clone(self), Handle::current());
        let work = move || {
            let outcome =
                runtime.block_on(AssertUnwindSafe(job.run(runner, started, &stop)).catch_unwind());
            job.end(outcome.unwrap_or_else(|_| exec_err!("it panicked")));
        };
        if let Err(error) = std::thread::Builder::new()
            .name("job".into())
            .stack_size(crate::STACK_BYTES)
            .spawn(work)
        {
            self.phase.send_replace(idle);
            return Err(DataFusionError::IoError(error));
        }
        if has_started.await.is_ok() { Ok(()) } else { self.wait().await.map(drop) }
    }

    async fn run(
        &self,
        mut runner: Runner,
        started: oneshot::Sender<()>,
        stop: &Notify,
    ) -> Result<Status> {
        runner.start().await?;
        // The caller may have been interrupted.
        started.send(()).ok();
        let has_stopped = runner.run(stop).await?;
        *self.stopped_at.lock() = runner.checkpoint.sources;
        runner.fault.map_or(Ok(if has_stopped { Status::Stopped } else { Status::Finished }), Err)
    }

    fn end(&self, outcome: Result<Status>) {
        let error = outcome.as_ref().err().map(|error| error.message().into_owned());
        let figures = Figures { error, ..self.report().1 };
        self.phase.send_replace(Phase::Idle(outcome.unwrap_or(Status::Failed), figures));
    }
}

impl fmt::Display for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.name {
            Some(name) => TableReference::partial(name.schema.clone(), name.table.clone())
                .to_quoted_string()
                .fmt(f),
            None => f.write_str("INSERT"),
        }
    }
}

/// `name` in the session's default catalog and schema, unless it gives its own.
pub(crate) fn resolve(name: &TableReference, state: &SessionState) -> ResolvedTableReference {
    let defaults = &state.config_options().catalog;
    name.clone().resolve(&defaults.default_catalog, &defaults.default_schema)
}
