//! The logical node that every call becomes.

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use datafusion::arrow::datatypes::{Field, FieldRef, Schema, SchemaRef};
use datafusion::common::{DFSchema, DFSchemaRef, internal_err};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, Extension, LogicalPlan, UserDefinedLogicalNodeCore};
use transom::Assigner;
use transom::sql::Route;

use super::{Bound, Spec};
use crate::error::KernelResult;

/// Windows over the columns of `input`, which has no qualifiers.
///
/// The node holds no expressions. They are in stock projections around it, where type coercion,
/// parameters and subqueries need no help.
#[derive(Debug)]
pub(crate) struct WindowNode {
    pub input: LogicalPlan,
    pub spec: Arc<Spec>,
    /// The operator casts the kernels' output to this.
    pub schema: DFSchemaRef,
}

impl WindowNode {
    pub fn new(input: LogicalPlan, spec: Spec) -> Result<Self> {
        let fields = output_fields(&spec, input.schema().inner())?;
        Self::with_fields(input, spec, fields)
    }

    pub fn with_fields(input: LogicalPlan, spec: Spec, fields: Vec<FieldRef>) -> Result<Self> {
        let schema = Arc::new(DFSchema::try_from(Schema::new(fields))?);
        Ok(Self { input, spec: Arc::new(spec), schema })
    }

    pub fn of(plan: &LogicalPlan) -> Option<&Self> {
        match plan {
            LogicalPlan::Extension(extension) => extension.node.as_any().downcast_ref(),
            _ => None,
        }
    }

    /// The same windows over an input that an optimizer has rewritten.
    pub fn with_input(&self, input: LogicalPlan) -> Result<Self> {
        if input.schema().fields() == self.input.schema().fields() {
            return Ok(Self {
                input,
                spec: Arc::clone(&self.spec),
                schema: Arc::clone(&self.schema),
            });
        }
        let mut spec = Spec::clone(&self.spec);
        spec.carried.retain(|name| input.schema().has_column_with_unqualified_name(name));
        Self::new(input, spec)
    }
}

fn output_fields(spec: &Spec, input: &SchemaRef) -> Result<Vec<FieldRef>> {
    let pick = |name: &String| Ok(Arc::clone(&input.fields()[input.index_of(name)?]));
    let mut fields = spec.carried.iter().map(pick).collect::<Result<Vec<_>>>()?;
    if spec.route == Route::Assign {
        let time = spec.time_type(input)?;
        Assigner::new(&spec.query.window, time).or_plan_error()?;
        fields.extend(
            Bound::BOTH.map(|bound| Arc::new(Field::new(bound.name(), time.clone(), false))),
        );
        return Ok(fields);
    }
    let windows = spec.plan(input)?.schema();
    if spec.route == Route::Aggregate {
        return Ok(windows.fields().to_vec());
    }
    fields.extend(
        spec.appended_bounds().iter().map(|&bound| Arc::clone(&windows.fields()[bound as usize])),
    );
    Ok(fields)
}

impl From<WindowNode> for LogicalPlan {
    fn from(node: WindowNode) -> Self {
        Self::Extension(Extension { node: Arc::new(node) })
    }
}

impl UserDefinedLogicalNodeCore for WindowNode {
    fn name(&self) -> &str {
        "Windows"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.input]
    }

    fn schema(&self) -> &DFSchemaRef {
        &self.schema
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Windows: {}", self.spec)
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, inputs: Vec<LogicalPlan>) -> Result<Self> {
        match <[_; 1]>::try_from(inputs) {
            Ok([input]) => self.with_input(input),
            Err(inputs) => internal_err!("windows take one input, not {}", inputs.len()),
        }
    }

    fn necessary_children_exprs(&self, output_columns: &[usize]) -> Option<Vec<Vec<usize>>> {
        let carried = output_columns.iter().filter_map(|&index| self.spec.carried.get(index));
        let names = self.spec.operands().chain(carried.map(String::as_str));
        let mut needed: BTreeSet<_> = names
            .map(|name| self.input.schema().index_of_column_by_name(None, name))
            .collect::<Option<_>>()?;
        if needed.is_empty() {
            // The kernels count rows in a column.
            needed.insert(0);
        }
        Some(vec![needed.into_iter().collect()])
    }
}

// A query can hold closures, so two nodes are equal only if they share one.
impl PartialEq for WindowNode {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.spec, &other.spec) && self.input == other.input
    }
}

impl Eq for WindowNode {}

impl Hash for WindowNode {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.input, &self.schema).hash(state);
    }
}

impl PartialOrd for WindowNode {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        (self == other).then_some(Ordering::Equal)
    }
}
