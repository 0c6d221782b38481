//! Appends lines to a file or a pipe.

use std::path::{Path, PathBuf};

use async_trait::async_trait;
use datafusion::arrow::array::RecordBatch;
use datafusion::error::Result;
use tokio::fs::File;
use tokio::io::AsyncWriteExt;

use super::Sink;
use crate::disk::at;
use crate::format::Encoder;

pub(crate) struct PipeSink {
    path: PathBuf,
    encoder: Encoder,
    /// Opening a pipe waits for its reader, so the first rows do it.
    file: Option<File>,
}

impl PipeSink {
    pub fn new(path: &Path, encoder: Encoder) -> Self {
        Self { path: path.to_owned(), encoder, file: None }
    }
}

#[async_trait]
impl Sink for PipeSink {
    async fn write(&mut self, rows: RecordBatch) -> Result<()> {
        let (lines, path) = (self.encoder.encode(&rows, false)?, &self.path);
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(
                File::options().append(true).create(true).open(path).await.map_err(at(path))?,
            ),
        };
        file.write_all(&lines).await.and(file.flush().await).map_err(at(path))
    }

    async fn prepare(&mut self) -> Result<Option<u64>> {
        if let Some(file) = self.file.as_ref().filter(|_| self.path.is_file()) {
            file.sync_data().await.map_err(at(&self.path))?;
        }
        Ok(None)
    }
}
