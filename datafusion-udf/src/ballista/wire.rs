//! Our plan nodes as bytes. Only the same release reads them.

use std::sync::Arc;

use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::arrow::ipc::reader::StreamReader;
use datafusion::arrow::ipc::writer::StreamWriter;
use datafusion::common::{internal_datafusion_err, plan_err};
use datafusion::error::Result;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use transom::Function;

use crate::logical::Spec;

/// No protobuf message starts with this, so it tells our nodes from Ballista's.
const MARK: &[u8] = b"transom";
const RELEASE: &str = env!("CARGO_PKG_VERSION");

pub(super) fn write(message: &impl Serialize, out: &mut Vec<u8>) -> Result<()> {
    out.extend(MARK);
    postcard::to_extend(&(RELEASE, message), out)
        .map_err(|error| internal_datafusion_err!("cannot encode windows: {error}"))
}

/// `None` if the bytes are not ours.
pub(super) fn read<T: DeserializeOwned>(bytes: &[u8]) -> Result<Option<T>> {
    let Some(bytes) = bytes.strip_prefix(MARK) else { return Ok(None) };
    let unreadable = |error| internal_datafusion_err!("cannot decode windows: {error}");
    let (release, message) = postcard::take_from_bytes::<&str>(bytes).map_err(unreadable)?;
    if release != RELEASE {
        return plan_err!(
            "this plan comes from Transom {release}, but this process is Transom {RELEASE}. \
             Run one release on the client, the scheduler and every executor"
        );
    }
    postcard::from_bytes(message).map(Some).map_err(unreadable)
}

/// A schema, as an Arrow stream with no batches.
#[derive(Serialize, Deserialize)]
pub(super) struct Columns(Vec<u8>);

impl Columns {
    pub fn of(schema: &Schema) -> Result<Self> {
        Ok(Self(StreamWriter::try_new(Vec::new(), schema)?.into_inner()?))
    }

    pub fn schema(&self) -> Result<SchemaRef> {
        Ok(StreamReader::try_new(self.0.as_slice(), None)?.schema())
    }
}

/// What a node or an operator computes, and the columns that it returns.
#[derive(Serialize, Deserialize)]
pub(super) struct Windows {
    spec: Spec,
    output: Columns,
}

impl Windows {
    pub fn of(spec: &Spec, output: &Schema) -> Result<Self> {
        if let Some(metric) =
            spec.query.metrics.iter().find(|it| matches!(it.function, Function::Custom(_)))
        {
            return plan_err!(
                "the metric '{}' is Rust code in this process, so a cluster cannot run it. \
                 Make it an AggregateUDF, and register that on the scheduler and the executors too",
                metric.name
            );
        }
        Ok(Self { spec: spec.clone(), output: Columns::of(output)? })
    }

    pub fn into_parts(self) -> Result<(Arc<Spec>, SchemaRef)> {
        Ok((Arc::new(self.spec), self.output.schema()?))
    }
}
