//! The scheduler and the executor.

use std::net::{Ipv4Addr, SocketAddrV4};
use std::num::NonZeroUsize;
use std::sync::Arc;

use ballista_executor::executor_process::{ExecutorProcessConfig, start_executor_process};
use ballista_scheduler::config::SchedulerConfig;
use bytesize::ByteSize;
use clap::Args;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::prelude::{SessionConfig, SessionContext};
use transom_datafusion::ballista::{executor_config, scheduler_config, serve};

use crate::{Outcome, SCHEDULER};

/// How often a busy executor calls the scheduler. Ballista fixes this.
const HEARTBEAT_SECONDS: u64 = 5;

#[derive(Args)]
struct Network {
    /// The address to listen on. Anyone who reaches it can read and write this user's files
    #[arg(long, default_value_t = Ipv4Addr::LOCALHOST, value_name = "IP")]
    listen: Ipv4Addr,
    /// The name by which other machines reach this one [default: the address to listen on]
    #[arg(long, value_name = "HOST", required_if_eq("listen", "0.0.0.0"))]
    advertise: Option<String>,
}

impl Network {
    fn host(&self) -> String {
        self.advertise.clone().unwrap_or_else(|| self.listen.to_string())
    }
}

#[derive(Args)]
pub struct Scheduler {
    #[command(flatten)]
    network: Network,
    /// The port for clients and executors
    #[arg(long, default_value_t = 50050)]
    port: u16,
    /// Count an executor as lost after it is silent for this long
    #[arg(long, default_value_t = 30, value_name = "SECONDS")]
    #[arg(value_parser = clap::value_parser!(u64).range(2 * HEARTBEAT_SECONDS..=86_400))]
    executor_timeout: u64,
}

impl Scheduler {
    pub async fn run(self) -> Outcome {
        let config = SchedulerConfig {
            bind_host: self.network.listen.to_string(),
            bind_port: self.port,
            external_host: self.network.host(),
            executor_timeout_seconds: self.executor_timeout,
            no_executors_grace_period_seconds: self.executor_timeout,
            expire_dead_executor_interval_seconds: HEARTBEAT_SECONDS,
            ..scheduler_config(&SessionContext::new())
        };
        let address = SocketAddrV4::new(self.network.listen, self.port);
        let stopped = serve(config).await;
        Ok(stopped.map_err(|error| format!("cannot serve on {address}: {error}"))?)
    }
}

#[derive(Args)]
pub struct Executor {
    /// The scheduler to work for. The executor waits until it is up
    #[arg(long, default_value = SCHEDULER, value_name = "HOST:PORT", value_parser = host_and_port)]
    scheduler: (String, u16),
    #[command(flatten)]
    network: Network,
    /// The port for shuffled data and results
    #[arg(long, default_value_t = 50051)]
    port: u16,
    /// How many partitions to work on at once [default: one for each core]
    #[arg(long)]
    cores: Option<NonZeroUsize>,
    /// The memory that tasks may hold before they spill or fail, such as 10GiB [default: most of the machine's]
    #[arg(long, value_name = "SIZE")]
    memory_limit: Option<ByteSize>,
    /// The folder for shuffled and spilled data [default: a temporary one]
    #[arg(long, value_name = "FOLDER")]
    work_dir: Option<String>,
}

impl Executor {
    pub async fn run(self) -> Outcome {
        let runtime = match &self.work_dir {
            Some(folder) => RuntimeEnvBuilder::new().with_temp_file_path(folder),
            None => RuntimeEnvBuilder::new(),
        };
        let defaults = executor_config(&SessionContext::new_with_config_rt(
            SessionConfig::new(),
            runtime.build_arc()?,
        ));
        let config = ExecutorProcessConfig {
            scheduler_host: self.scheduler.0,
            scheduler_port: self.scheduler.1,
            scheduler_connect_timeout_seconds: u16::MAX,
            bind_host: self.network.listen.to_string(),
            external_host: Some(self.network.host()),
            port: self.port,
            vcores: self.cores.map_or(defaults.vcores, NonZeroUsize::get),
            memory_pool_size: self.memory_limit.map(|size| size.as_u64()),
            work_dir: self.work_dir,
            ..defaults
        };
        Ok(start_executor_process(Arc::new(config)).await?)
    }
}

pub fn host_and_port(text: &str) -> Result<(String, u16), &'static str> {
    let parts = text.rsplit_once(':').filter(|(host, _)| !host.is_empty() && !host.contains('/'));
    parts
        .and_then(|(host, port)| Some((host.to_owned(), port.parse().ok()?)))
        .ok_or("expected HOST:PORT, such as localhost:50050")
}
