//! Sends our nodes, operators and functions between processes, and leaves the rest to Ballista.

use std::sync::Arc;

use ballista_core::serde::{BallistaLogicalExtensionCodec, BallistaPhysicalExtensionCodec};
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::catalog::TableProvider;
use datafusion::common::{TableReference, internal_err, plan_err};
use datafusion::datasource::file_format::FileFormatFactory;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::logical_expr::{Expr, Extension, LogicalPlan, ScalarUDF};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::SessionContext;
use datafusion_proto::bytes::{
    Serializeable, physical_plan_from_bytes_with_extension_codec,
    physical_plan_to_bytes_with_extension_codec,
};
use datafusion_proto::logical_plan::LogicalExtensionCodec;
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};
use serde::{Deserialize, Serialize};

use super::wire::{self, Columns, Windows};
use crate::exec::cluster::{ClusterAggregateExec, RunsExec, Stage};
use crate::exec::{Kernel, Mode, NumberRowsExec, WindowAggregateExec, WindowAssignExec};
use crate::logical::{Reduce, WindowNode};

#[derive(Serialize, Deserialize)]
enum Operator {
    Assign(Windows),
    Local(Windows, Mode),
    NumberRows,
    Cluster { windows: Windows, rows: Columns, stage: Stage },
    Runs { plan: Vec<u8>, is_numbered: bool },
}

/// A [`Reduce`]: its call, the columns of its rows, and its result.
#[derive(Serialize, Deserialize)]
struct HostAggregate(Vec<u8>, Columns, Columns);

#[derive(Debug)]
pub(super) struct Codec {
    logical: BallistaLogicalExtensionCodec,
    physical: BallistaPhysicalExtensionCodec,
    /// Where to find the aggregate inside a [`Reduce`]. DataFusion decodes functions without a context.
    functions: Arc<TaskContext>,
}

impl Codec {
    pub fn new(ctx: &SessionContext) -> Arc<Self> {
        Arc::new(Self {
            logical: Default::default(),
            physical: Default::default(),
            functions: ctx.task_ctx(),
        })
    }

    fn operator(&self, plan: &dyn ExecutionPlan) -> Result<Option<Operator>> {
        let windows = |kernel: &Kernel| Windows::of(&kernel.spec, &kernel.schema);
        Ok(Some(if let Some(exec) = plan.downcast_ref::<WindowAssignExec>() {
            Operator::Assign(Windows::of(&exec.spec, &exec.schema())?)
        } else if let Some(exec) = plan.downcast_ref::<WindowAggregateExec>() {
            Operator::Local(windows(exec.kernel())?, exec.mode)
        } else if let Some(exec) = plan.downcast_ref::<ClusterAggregateExec>() {
            Operator::Cluster {
                windows: windows(&exec.kernel)?,
                rows: Columns::of(&exec.rows)?,
                stage: exec.stage,
            }
        } else if let Some(exec) = plan.downcast_ref::<RunsExec>() {
            let plan = physical_plan_to_bytes_with_extension_codec(Arc::clone(&exec.plan), self)?;
            Operator::Runs { plan: plan.into(), is_numbered: exec.is_numbered }
        } else if plan.is::<NumberRowsExec>() {
            Operator::NumberRows
        } else {
            return Ok(None);
        }))
    }

    fn plan(
        &self,
        operator: Operator,
        input: Arc<dyn ExecutionPlan>,
        ctx: &TaskContext,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let kernel = |windows: Windows, rows: &SchemaRef| {
            let (spec, schema) = windows.into_parts()?;
            Kernel::try_new(spec, rows, schema).map(Arc::new)
        };
        Ok(match operator {
            Operator::Assign(windows) => {
                let (spec, schema) = windows.into_parts()?;
                Arc::new(WindowAssignExec::try_new(input, spec, schema)?)
            }
            Operator::Local(windows, mode) => {
                let kernel = kernel(windows, &input.schema())?;
                Arc::new(WindowAggregateExec::try_new(input, kernel, mode)?)
            }
            Operator::NumberRows => Arc::new(NumberRowsExec::new(input)),
            Operator::Cluster { windows, rows, stage } => {
                let rows = rows.schema()?;
                Arc::new(ClusterAggregateExec::new(input, kernel(windows, &rows)?, rows, stage))
            }
            Operator::Runs { plan, is_numbered } => {
                let plan = physical_plan_from_bytes_with_extension_codec(&plan, ctx, self)?;
                Arc::new(RunsExec::with_tickets(input, plan, is_numbered)?)
            }
        })
    }

    fn read_function(&self, name: &str, bytes: &[u8]) -> Result<Arc<ScalarUDF>> {
        let Some(HostAggregate(call, rows, result)) = wire::read(bytes)? else {
            return plan_err!(
                "the function '{name}' must be registered on the scheduler and the executors too"
            );
        };
        let call = Expr::from_bytes_with_ctx(&call, &self.functions)?;
        let result = Arc::clone(only(result.schema()?.fields())?);
        Ok(Arc::new(Reduce::new(call, rows.schema()?, result).into()))
    }
}

/// Writes nothing for other functions, which are then found by name.
fn write_function(function: &ScalarUDF, out: &mut Vec<u8>) -> Result<()> {
    let Some(reduce) = function.inner().downcast_ref::<Reduce>() else { return Ok(()) };
    let result = Columns::of(&Schema::new([Arc::clone(&reduce.result)]))?;
    wire::write(
        &HostAggregate(reduce.call.to_bytes()?.into(), Columns::of(&reduce.rows)?, result),
        out,
    )
}

fn only<T>(items: &[T]) -> Result<&T> {
    match items {
        [item] => Ok(item),
        _ => internal_err!("encoded windows have {} parts where one belongs", items.len()),
    }
}

impl LogicalExtensionCodec for Codec {
    fn try_encode(&self, extension: &Extension, out: &mut Vec<u8>) -> Result<()> {
        match extension.node.as_any().downcast_ref::<WindowNode>() {
            Some(node) => wire::write(&Windows::of(&node.spec, node.schema.inner())?, out),
            None => self.logical.try_encode(extension, out),
        }
    }

    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[LogicalPlan],
        ctx: &TaskContext,
    ) -> Result<Extension> {
        let Some(windows) = wire::read::<Windows>(bytes)? else {
            return self.logical.try_decode(bytes, inputs, ctx);
        };
        let (spec, schema) = windows.into_parts()?;
        let node =
            WindowNode { input: only(inputs)?.clone(), spec, schema: Arc::new(schema.try_into()?) };
        Ok(Extension { node: Arc::new(node) })
    }

    fn try_encode_udf(&self, function: &ScalarUDF, out: &mut Vec<u8>) -> Result<()> {
        write_function(function, out)
    }

    fn try_decode_udf(&self, name: &str, bytes: &[u8]) -> Result<Arc<ScalarUDF>> {
        self.read_function(name, bytes)
    }

    fn try_encode_table_provider(
        &self,
        name: &TableReference,
        _: Arc<dyn TableProvider>,
        _: &mut Vec<u8>,
    ) -> Result<()> {
        plan_err!(
            "the table {name} exists only in this process. A cluster reads files: use CREATE EXTERNAL TABLE"
        )
    }

    fn try_decode_table_provider(
        &self,
        bytes: &[u8],
        name: &TableReference,
        schema: SchemaRef,
        ctx: &TaskContext,
    ) -> Result<Arc<dyn TableProvider>> {
        self.logical.try_decode_table_provider(bytes, name, schema, ctx)
    }

    fn try_encode_file_format(
        &self,
        out: &mut Vec<u8>,
        format: Arc<dyn FileFormatFactory>,
    ) -> Result<()> {
        self.logical.try_encode_file_format(out, format)
    }

    fn try_decode_file_format(
        &self,
        bytes: &[u8],
        ctx: &TaskContext,
    ) -> Result<Arc<dyn FileFormatFactory>> {
        self.logical.try_decode_file_format(bytes, ctx)
    }
}

impl PhysicalExtensionCodec for Codec {
    fn try_encode(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        out: &mut Vec<u8>,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        match self.operator(plan.as_ref())? {
            Some(operator) => wire::write(&operator, out),
            None => self.physical.try_encode(plan, out, converter),
        }
    }

    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Arc<dyn ExecutionPlan>],
        ctx: &TaskContext,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        match wire::read(bytes)? {
            Some(operator) => self.plan(operator, Arc::clone(only(inputs)?), ctx),
            None => self.physical.try_decode(bytes, inputs, ctx, converter),
        }
    }

    fn try_encode_udf(&self, function: &ScalarUDF, out: &mut Vec<u8>) -> Result<()> {
        write_function(function, out)
    }

    fn try_decode_udf(&self, name: &str, bytes: &[u8]) -> Result<Arc<ScalarUDF>> {
        self.read_function(name, bytes)
    }
}
