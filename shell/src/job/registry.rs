//! The jobs of a session.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use datafusion::common::{ResolvedTableReference, exec_err, plan_datafusion_err, plan_err};
use datafusion::error::Result;
use futures::future::{join_all, try_join_all};
use parking_lot::Mutex;

use super::{Figures, Job, JobPlan};

#[derive(Default)]
pub(crate) struct Jobs {
    all: Mutex<Vec<Arc<Job>>>,
    /// Held while jobs start, so that none starts twice.
    starting: tokio::sync::Mutex<()>,
    is_closed: AtomicBool,
}

impl Jobs {
    pub fn all(&self) -> Vec<Arc<Job>> {
        self.all.lock().clone()
    }

    pub fn find(&self, name: &ResolvedTableReference) -> Result<Arc<Job>> {
        let job = self.all().into_iter().find(|job| job.name.as_ref() == Some(name));
        job.ok_or_else(|| {
            plan_datafusion_err!(
                "there is no job {}.{}; SHOW JOBS lists them",
                name.schema,
                name.table
            )
        })
    }

    /// Adds `job`, and starts it unless its options say otherwise. It is left out if that fails.
    pub async fn create(&self, job: Arc<Job>) -> Result<()> {
        {
            let mut all = self.all.lock();
            if job.name.is_some() && all.iter().any(|other| other.name == job.name) {
                return plan_err!("the job {job} already exists; use CREATE OR REPLACE JOB");
            }
            all.push(Arc::clone(&job));
        }
        let started = match job.settings.starts {
            true => self.start(std::slice::from_ref(&job)).await,
            false => JobPlan::new(&job).await.map(drop),
        };
        started.inspect_err(|_| self.forget(&job))
    }

    /// Starts those of `jobs` that are not running. None misses a row of a stream that they share.
    pub async fn start(&self, jobs: &[Arc<Job>]) -> Result<()> {
        let _turn = self.starting.lock().await;
        self.check_open()?;
        let mut plans: Vec<(&Arc<Job>, JobPlan)> = Vec::new();
        for job in jobs.iter().filter(|job| !job.is_running()) {
            if !plans.iter().any(|(planned, _)| Arc::ptr_eq(planned, job)) {
                plans.push((job, JobPlan::new(job).await?));
            }
        }
        for (job, plan) in plans {
            job.start(plan).await?;
        }
        Ok(())
    }

    /// Stops those of `jobs` that are running, and waits until they have committed.
    pub async fn stop(jobs: &[Arc<Job>]) -> Result<()> {
        let running: Vec<_> = jobs.iter().filter(|job| job.is_running()).collect();
        running.iter().for_each(|job| job.ask_to_stop());
        join_all(running.iter().map(|job| job.wait()))
            .await
            .into_iter()
            .try_for_each(|it| it.map(drop))
    }

    pub async fn remove(&self, jobs: &[Arc<Job>]) -> Result<()> {
        Self::stop(jobs).await?;
        jobs.iter().for_each(|job| self.forget(job));
        Ok(())
    }

    /// Waits until none of `jobs` is running, or one has failed.
    pub async fn wait(&self, jobs: &[Arc<Job>]) -> Result<Vec<Figures>> {
        let figures = try_join_all(jobs.iter().map(|job| job.wait())).await?;
        self.check_open().map(|()| figures)
    }

    /// Runs a job without a name to its end, and gives the rows that it wrote. Dropping this stops it.
    pub async fn run(&self, job: Arc<Job>) -> Result<u64> {
        struct StopOnDrop(Arc<Job>);
        impl Drop for StopOnDrop {
            fn drop(&mut self) {
                self.0.ask_to_stop();
            }
        }
        let _stop = StopOnDrop(Arc::clone(&job));
        self.create(Arc::clone(&job)).await?;
        let figures = self.wait(std::slice::from_ref(&job)).await;
        self.forget(&job);
        Ok(figures?.iter().map(|figures| figures.rows_out).sum())
    }

    /// Stops every job for good.
    pub async fn close(&self) -> Result<()> {
        self.is_closed.store(true, Ordering::Relaxed);
        let _turn = self.starting.lock().await;
        Self::stop(&self.all()).await
    }

    fn check_open(&self) -> Result<()> {
        if self.is_closed.load(Ordering::Relaxed) {
            exec_err!("the session is closed")
        } else {
            Ok(())
        }
    }

    fn forget(&self, job: &Arc<Job>) {
        self.all.lock().retain(|other| !Arc::ptr_eq(other, job));
    }
}

impl Drop for Jobs {
    fn drop(&mut self) {
        self.all.get_mut().iter().for_each(|job| job.ask_to_stop());
    }
}
