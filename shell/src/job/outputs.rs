//! A job's sinks: one for its query's rows, and maybe one each for late rows and bad records.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BinaryArray, RecordBatch, StringArray, new_null_array};
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{DataType, FieldRef, Schema, SchemaRef};
use datafusion::catalog::TableProvider;
use datafusion::common::{TableReference, exec_datafusion_err, exec_err, plan_err};
use datafusion::error::Result;
use datafusion::execution::SessionState;

use super::checkpoint::Checkpoint;
use crate::sink::{self, Files, Sink, Trouble};
use crate::source::BadRecord;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Rows,
    Late,
    Rejects,
}

impl Role {
    fn name(self) -> &'static str {
        match self {
            Self::Rows => "rows",
            Self::Late => "late",
            Self::Rejects => "rejects",
        }
    }
}

const REJECT_COLUMNS: [&str; 4] = ["source", "position", "record", "error"];

pub(super) struct Target {
    pub role: Role,
    pub name: TableReference,
    pub table: Arc<dyn TableProvider>,
}

struct Output {
    role: Role,
    name: TableReference,
    schema: SchemaRef,
    sink: Box<dyn Sink>,
}

pub(super) struct Outputs(Vec<Output>);

impl Outputs {
    pub async fn open(
        targets: Vec<Target>,
        from: &Checkpoint,
        file_rows: usize,
        state: &SessionState,
    ) -> Result<Self> {
        let mut outputs = Vec::new();
        for Target { role, name, table } in targets {
            let schema = table.schema();
            let is_known = |field: &FieldRef| REJECT_COLUMNS.contains(&field.name().as_str());
            if role == Role::Rejects && !schema.fields().iter().all(is_known) {
                return plan_err!(
                    "the rejects table {name} can have only the columns {}",
                    REJECT_COLUMNS.join(", ")
                );
            }
            let prefix = format!("{}-{}", role.name(), from.id);
            let files = Files { prefix, committed: from.files[role as usize], rows: file_rows };
            outputs.push(Output {
                role,
                name,
                schema,
                sink: sink::open(table, files, state).await?,
            });
        }
        Ok(Self(outputs))
    }

    /// Writes `rows`, whose columns go to those of the same name. The table's others get NULL.
    pub async fn write(&mut self, role: Role, rows: &RecordBatch) -> Result<()> {
        let Some(output) = self.0.iter_mut().find(|output| output.role == role) else {
            return Ok(());
        };
        let rows = by_name(rows, &output.schema);
        let rows = rows.map_err(|error| {
            exec_datafusion_err!("cannot write to {}: {}", output.name, error.message())
        })?;
        if rows.num_rows() > 0 { output.sink.write(rows).await } else { Ok(()) }
    }

    pub async fn reject(&mut self, stream_name: &str, bad: &BadRecord) -> Result<()> {
        let text = |text: &str| Arc::new(StringArray::from(vec![text])) as ArrayRef;
        let wants_bytes = |output: &Output| {
            let column = output.schema.field_with_name("record");
            output.role == Role::Rejects
                && column.is_ok_and(|it| DataType::is_binary(it.data_type()))
        };
        let record = match self.0.iter().any(wants_bytes) {
            true => Arc::new(BinaryArray::from_vec(vec![&bad.record])),
            false => text(&String::from_utf8_lossy(&bad.record)),
        };
        let columns = [text(stream_name), text(&bad.position), record, text(&bad.error)];
        self.write(
            Role::Rejects,
            &RecordBatch::try_from_iter(REJECT_COLUMNS.into_iter().zip(columns))?,
        )
        .await
    }

    pub fn is_full(&self) -> bool {
        self.0.iter().any(|output| output.sink.is_full())
    }

    /// Makes what was written last, and notes that in `checkpoint`.
    pub async fn prepare(&mut self, checkpoint: &mut Checkpoint) -> Result<()> {
        for output in &mut self.0 {
            if let Some(files) = output.sink.prepare().await? {
                checkpoint.files[output.role as usize] = files;
            }
        }
        Ok(())
    }

    pub fn publish(&mut self) -> Result<()> {
        self.0.iter_mut().try_for_each(|output| output.sink.publish())
    }

    pub fn troubles(&self) -> Vec<Trouble> {
        self.0.iter().filter_map(|output| output.sink.trouble()).collect()
    }
}

fn by_name(rows: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let names = |schema: &Schema| {
        schema.fields().iter().map(|it| it.name().clone()).collect::<Vec<_>>().join(", ")
    };
    if !schema.fields().iter().any(|field| rows.column_by_name(field.name()).is_some()) {
        return exec_err!("it has none of the columns {}", names(rows.schema_ref()));
    }
    let strict = CastOptions { safe: false, ..CastOptions::default() };
    let column = |field: &FieldRef| match rows.column_by_name(field.name()) {
        Some(column) => cast_with_options(column, field.data_type(), &strict),
        None => Ok(new_null_array(field.data_type(), rows.num_rows())),
    };
    Ok(RecordBatch::try_new(
        Arc::clone(schema),
        schema.fields().iter().map(column).collect::<Result<_, _>>()?,
    )?)
}
