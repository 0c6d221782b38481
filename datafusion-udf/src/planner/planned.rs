//! Stands a finished physical plan in for part of a logical one.

use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchemaRef, TableReference, internal_datafusion_err};
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan, TableScanBuilder, TableType};
use datafusion::physical_plan::ExecutionPlan;

use super::seal::seal;
use crate::exec::WindowAggregateExec;

#[derive(Clone, Debug)]
pub(super) struct Operator {
    pub exec: Arc<dyn ExecutionPlan>,
    /// On unbounded input: an operator with the same rows that reports which windows are complete.
    pub closing: Option<Arc<WindowAggregateExec>>,
}

/// A table whose scan is the operator that we plan for `logical`.
#[derive(Debug)]
pub(super) struct Planned {
    logical: LogicalPlan,
    operator: OnceLock<Operator>,
}

impl Planned {
    pub fn logical(&self) -> &LogicalPlan {
        &self.logical
    }

    pub fn fill(&self, operator: Operator) {
        self.operator.get_or_init(|| operator);
    }

    /// The operator behind `plan`, if it scans such a table.
    pub fn operator_of(plan: &LogicalPlan) -> Option<Operator> {
        let LogicalPlan::TableScan(scan) = plan else { return None };
        source_as_provider(&scan.source).ok()?.downcast_ref::<Self>()?.operator.get().cloned()
    }
}

/// Replaces the topmost `chosen` parts of `plan` by tables, which the caller must fill.
pub(super) fn set_aside(
    plan: LogicalPlan,
    label: &str,
    chosen: impl Fn(&LogicalPlan) -> bool,
) -> Result<(LogicalPlan, Vec<Arc<Planned>>)> {
    let mut tables = Vec::new();
    let plan = plan.transform_down_with_subqueries(|logical| {
        if !chosen(&logical) {
            return Ok(Transformed::no(logical));
        }
        let schema = Arc::clone(logical.schema());
        let table = Arc::new(Planned { logical, operator: OnceLock::new() });
        tables.push(Arc::clone(&table));
        scan(format!("{label} {}", tables.len()), table, schema).map(Transformed::yes)
    })?;
    Ok((plan.data, tables))
}

/// A scan that keeps the qualifiers of `schema`. Scans with the same `name` count as equal.
pub(super) fn scan(
    name: String,
    table: Arc<dyn TableProvider>,
    schema: DFSchemaRef,
) -> Result<LogicalPlan> {
    // The table's own column names may repeat, which the builder would refuse.
    let builder = TableScanBuilder::new(TableReference::bare(name), provider_as_source(table));
    let mut scan = builder.with_projection(Some(Vec::new())).build()?;
    (scan.projection, scan.projected_schema) = (None, schema);
    Ok(LogicalPlan::TableScan(scan))
}

#[async_trait]
impl TableProvider for Planned {
    fn schema(&self) -> SchemaRef {
        Arc::clone(self.logical.schema().inner())
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        _: &dyn Session,
        _: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let operator = self
            .operator
            .get()
            .ok_or_else(|| internal_datafusion_err!("windows were not planned"))?;
        seal(Arc::clone(&operator.exec))
    }
}
