//! Runs a scheduler that fails the queries that a lost executor worked on.

use std::sync::Arc;

use ballista_core::error::Result;
use ballista_core::serde::protobuf::failed_task::FailedReason;
use ballista_core::serde::protobuf::task_status::Status;
use ballista_scheduler::cluster::{BallistaCluster, ClusterStateEvent, ClusterStateEventStream};
use ballista_scheduler::config::SchedulerConfig;
use ballista_scheduler::scheduler_process::{create_scheduler, start_grpc_service_with_listener};
use ballista_scheduler::scheduler_server::SchedulerServer;
use ballista_scheduler::state::execution_stage::{ExecutionStage, TaskInfo};
use datafusion_proto::protobuf::{LogicalPlanNode, PhysicalPlanNode};
use futures::StreamExt;
use tokio::net::TcpListener;

type Scheduler = SchedulerServer<LogicalPlanNode, PhysicalPlanNode>;

/// Runs a scheduler on the host and port of `config`, until that fails.
///
/// Use this rather than Ballista's own server, which tries to redo the stages of a lost executor.
/// Its adaptive planner then waits for ever, and its static one can count rows twice. Here the
/// queries that it worked on fail instead.
pub async fn serve(config: SchedulerConfig) -> Result<()> {
    // A task that cannot fetch its input would also start a second attempt.
    let config = SchedulerConfig { stage_max_failures: 1, ..config };
    config.validate()?;
    let listener = TcpListener::bind((config.bind_host.as_str(), config.bind_port)).await?;
    let cluster = BallistaCluster::new_from_config(&config).await?;
    let events = cluster.cluster_state().cluster_state_events().await?;
    let scheduler: Scheduler = create_scheduler(cluster, Arc::new(config)).await?;
    let server = start_grpc_service_with_listener(listener, scheduler.clone());
    futures::try_join!(server, cancel_after_losses(&scheduler, events)).map(drop)
}

async fn cancel_after_losses(
    scheduler: &Scheduler,
    mut events: ClusterStateEventStream,
) -> Result<()> {
    while let Some(event) = events.next().await {
        let ClusterStateEvent::RemovedExecutor { executor_id } = event else { continue };
        for (id, job) in scheduler.state.task_manager.get_running_job_cache().iter() {
            let is_hit = {
                let graph = job.execution_graph.read().await;
                let stages = graph.stages().values().filter_map(ExecutionStage::task_infos);
                stages.flatten().any(|task| was_on(task, &executor_id))
            };
            if is_hit {
                scheduler.cancel_job(id.clone()).await?;
            }
        }
    }
    Ok(())
}

/// Ballista hears of the loss too, and may already have marked the executor's tasks as lost.
fn was_on(task: &TaskInfo, lost_executor: &str) -> bool {
    match &task.task_status {
        Status::Running(task) => task.executor_id == lost_executor,
        Status::Successful(task) => task.executor_id == lost_executor,
        Status::Failed(task) => matches!(task.failed_reason, Some(FailedReason::ResultLost(_))),
    }
}
