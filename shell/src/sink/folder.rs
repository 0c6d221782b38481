//! Writes files to a local folder, each row exactly once.
//!
//! Files are numbered, and written in a hidden folder. A checkpoint says how many are complete, and
//! only then are they moved into sight. After a crash, hidden files below that number are moved, and
//! the others are deleted: their rows will come again.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::RecordBatch;
use datafusion::catalog::TableProvider;
use datafusion::common::file_options::csv_writer::CsvWriterOptions;
use datafusion::config::CsvOptions;
use datafusion::datasource::file_format::csv::CsvFormat;
use datafusion::datasource::file_format::json::JsonFormat;
use datafusion::datasource::file_format::parquet::ParquetFormat;
use datafusion::datasource::listing::ListingTable;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::file::properties::{WriterProperties, WriterPropertiesBuilder};

use super::Sink;
use crate::disk::{at, sync_folder};
use crate::format::Encoder;

/// How a sink names and cuts its files.
pub(crate) struct Files {
    /// What starts their names. No other sink has it.
    pub prefix: String,
    /// How many the last checkpoint holds.
    pub committed: u64,
    /// The most rows in one.
    pub rows: usize,
}

pub(super) struct FolderSink {
    folder: PathBuf,
    hidden: PathBuf,
    extension: String,
    encoding: Encoding,
    files: Files,
    /// How many are complete, the committed ones among them.
    complete: u64,
    open: Option<OpenFile>,
    memory: MemoryReservation,
    runtime: Arc<RuntimeEnv>,
}

enum Encoding {
    Parquet(Box<WriterProperties>),
    Text(Encoder),
}

struct OpenFile {
    writer: Writer,
    rows: usize,
}

enum Writer {
    Parquet(Box<ArrowWriter<File>>),
    Text(File, Encoder),
}

impl Encoding {
    fn of(table: &ListingTable, state: &SessionState) -> Result<Option<Self>> {
        let format = table.options().format.as_ref();
        if let Some(parquet) = format.downcast_ref::<ParquetFormat>() {
            let mut options = parquet.options().clone();
            options.arrow_schema(&table.schema());
            return Ok(Some(Self::Parquet(Box::new(
                WriterPropertiesBuilder::try_from(&options)?.build(),
            ))));
        }
        if format.compression_type().is_some_and(|it| it.is_compressed()) {
            return Ok(None);
        }
        let Some(csv) = format.downcast_ref::<CsvFormat>() else {
            let has_lines = format
                .downcast_ref::<JsonFormat>()
                .is_some_and(|it| it.options().newline_delimited);
            return Ok(has_lines.then_some(Self::Text(Encoder::Json)));
        };
        let has_header =
            csv.options().has_header.or(Some(state.config_options().catalog.has_header));
        let options =
            CsvWriterOptions::try_from(&CsvOptions { has_header, ..csv.options().clone() })?;
        let encoder = Encoder::Delimited(Box::new(options.writer_options));
        encoder.check(&table.schema())?;
        Ok(Some(Self::Text(encoder)))
    }
}

impl FolderSink {
    /// The sink for `table`, if that is one local folder, without partitions or a declared order.
    pub fn open(
        table: &dyn TableProvider,
        files: Files,
        state: &SessionState,
    ) -> Result<Option<Self>> {
        let Some(table) = table.downcast_ref::<ListingTable>() else { return Ok(None) };
        let options = table.options();
        let is_plain =
            options.table_partition_cols.is_empty() && options.file_sort_order.is_empty();
        let folder = match &table.table_paths()[..] {
            [url] if is_plain && url.is_collection() && url.scheme() == "file" => {
                url.get_url().to_file_path().ok()
            }
            _ => None,
        };
        let Some((folder, encoding)) = folder.zip(Encoding::of(table, state)?) else {
            return Ok(None);
        };
        let runtime = Arc::clone(state.runtime_env());
        let sink = Self {
            hidden: folder.join(format!(".{}", files.prefix)),
            folder,
            extension: options.format.get_ext(),
            encoding,
            complete: files.committed,
            files,
            open: None,
            memory: MemoryConsumer::new("FolderSink").register(&runtime.memory_pool),
            runtime,
        };
        sink.recover()?;
        Ok(Some(sink))
    }

    fn recover(&self) -> Result<()> {
        fs::create_dir_all(&self.hidden).map_err(at(&self.hidden))?;
        for entry in fs::read_dir(&self.hidden).map_err(at(&self.hidden))? {
            let entry = entry.map_err(at(&self.hidden))?;
            match entry.file_name().to_str().and_then(|name| name.parse().ok()) {
                Some(number) if number < self.files.committed => self.show(number)?,
                _ => fs::remove_file(entry.path()).map_err(at(&entry.path()))?,
            }
        }
        self.announce()
    }

    fn hidden_path(&self, number: u64) -> PathBuf {
        self.hidden.join(number.to_string())
    }

    fn show(&self, number: u64) -> Result<()> {
        let path =
            self.folder.join(format!("{}-{number:010}.{}", self.files.prefix, self.extension));
        fs::rename(self.hidden_path(number), &path).map_err(at(&path))
    }

    /// Makes new names last, and this session's queries see them.
    fn announce(&self) -> Result<()> {
        self.runtime.cache_manager.get_list_files_cache().inspect(|listings| listings.clear());
        sync_folder(&self.folder)
    }

    fn append(&mut self, rows: &RecordBatch) -> Result<()> {
        let path = self.hidden_path(self.complete);
        let file = match &mut self.open {
            Some(file) => file,
            none => {
                let file = File::create(&path).map_err(at(&path))?;
                let writer = match &self.encoding {
                    Encoding::Parquet(properties) => {
                        let properties = Some(WriterProperties::clone(properties));
                        Writer::Parquet(Box::new(ArrowWriter::try_new(
                            file,
                            rows.schema(),
                            properties,
                        )?))
                    }
                    Encoding::Text(encoder) => Writer::Text(file, encoder.clone()),
                };
                none.insert(OpenFile { writer, rows: 0 })
            }
        };
        match &mut file.writer {
            Writer::Parquet(writer) => {
                writer.write(rows)?;
                if self.memory.try_resize(writer.memory_size()).is_err() {
                    writer.flush()?;
                    self.memory.free();
                }
            }
            Writer::Text(text, encoder) => {
                text.write_all(&encoder.encode(rows, file.rows == 0)?).map_err(at(&path))?
            }
        }
        file.rows += rows.num_rows();
        if file.rows == self.files.rows { self.close() } else { Ok(()) }
    }

    fn close(&mut self) -> Result<()> {
        let file = match self.open.take().map(|file| file.writer) {
            None => return Ok(()),
            Some(Writer::Parquet(writer)) => writer.into_inner()?,
            Some(Writer::Text(file, _)) => file,
        };
        file.sync_all().map_err(at(&self.hidden_path(self.complete)))?;
        self.memory.free();
        self.complete += 1;
        Ok(())
    }
}

#[async_trait]
impl Sink for FolderSink {
    async fn write(&mut self, rows: RecordBatch) -> Result<()> {
        let mut written = 0;
        while written < rows.num_rows() {
            let room = self.files.rows - self.open.as_ref().map_or(0, |file| file.rows);
            let count = room.min(rows.num_rows() - written);
            self.append(&rows.slice(written, count))?;
            written += count;
        }
        Ok(())
    }

    fn is_full(&self) -> bool {
        self.complete > self.files.committed
    }

    async fn prepare(&mut self) -> Result<Option<u64>> {
        self.close()?;
        if self.is_full() {
            sync_folder(&self.hidden)?;
        }
        Ok(Some(self.complete))
    }

    fn publish(&mut self) -> Result<()> {
        if !self.is_full() {
            return Ok(());
        }
        (self.files.committed..self.complete).try_for_each(|number| self.show(number))?;
        self.files.committed = self.complete;
        self.announce()
    }
}

impl Drop for FolderSink {
    fn drop(&mut self) {
        // This fails if a failure left files, which the next start deals with.
        drop(fs::remove_dir(&self.hidden));
    }
}
