//! The operators for a cluster, where a task sees only its own partitions, numbered from 0.

mod aggregate;
mod runs;
mod stages;

pub(crate) use aggregate::{ClusterAggregateExec, Stage};
pub(crate) use runs::RunsExec;
