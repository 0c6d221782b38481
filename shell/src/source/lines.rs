//! Lines from a file, a pipe, standard input or a socket.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::{exec_datafusion_err, exec_err};
use datafusion::error::Result;
use datafusion_cli::object_storage::{StdinCarriesCommands, is_stdin_location};
use futures::StreamExt;
use futures::stream::BoxStream;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::sync::mpsc;

use super::batcher::Batcher;
use super::shared::{Reader, Shared};
use super::{Decoding, Feed, Piece, Positions, Scan, Socket, spawn};
use crate::disk::at;
use crate::format::{Lines, excerpt};
use crate::limits::RECORD_BYTES;
use crate::options::Options;

const READ_BYTES: usize = 256 << 10;

pub(crate) struct LineSource {
    input: Input,
    lines: Arc<LineReader>,
    shared: Arc<Shared>,
}

enum Input {
    Path(PathBuf),
    Stdin,
    Socket(Socket),
}

impl LineSource {
    pub fn path_or_stdin(
        path: PathBuf,
        decoding: Arc<Decoding>,
        options: &mut Options,
    ) -> Result<Self> {
        let is_stdin = path
            .to_str()
            .is_some_and(|it| is_stdin_location(it) || it.eq_ignore_ascii_case("stdin"));
        Self::new(if is_stdin { Input::Stdin } else { Input::Path(path) }, decoding, options)
    }

    pub fn socket(socket: Socket, decoding: Arc<Decoding>, options: &mut Options) -> Result<Self> {
        Self::new(Input::Socket(socket), decoding, options)
    }

    fn new(input: Input, decoding: Arc<Decoding>, options: &mut Options) -> Result<Self> {
        let skipped =
            options.parsed("skip_lines", "a whole number", |text| text.trim().parse().ok())?;
        let lines = Arc::new(LineReader { decoding, skipped: skipped.unwrap_or(0) });
        Ok(Self { input, lines, shared: Arc::default() })
    }

    pub fn path(&self) -> Option<&Path> {
        if let Input::Path(path) = &self.input { Some(path) } else { None }
    }

    pub fn scan(self: &Arc<Self>, state: &dyn Session) -> Result<Box<dyn Scan>> {
        match &self.input {
            Input::Stdin if state.config().get_extension::<StdinCarriesCommands>().is_some() => {
                return exec_err!(
                    "standard input carries the SQL, so no stream can read it; use -f or -c"
                );
            }
            Input::Path(path) if path.metadata().map_err(at(path))?.is_file() => {
                return Ok(Box::new(FileScan {
                    path: path.clone(),
                    lines: Arc::clone(&self.lines),
                }));
            }
            _ => {}
        }
        let reader = self.shared.join();
        Ok(Box::new(SharedScan { source: Arc::clone(self), reader: Some(reader).into() }))
    }

    async fn connect(&self) -> Result<BoxStream<'static, Result<Piece>>> {
        /// There is one for the whole process.
        static STDIN_IS_TAKEN: AtomicBool = AtomicBool::new(false);
        let lines = Arc::clone(&self.lines);
        match &self.input {
            Input::Socket(socket) => socket.open(lines).await,
            Input::Path(path) => Ok(lines.read_file(path.clone(), 0)),
            Input::Stdin if STDIN_IS_TAKEN.swap(true, Ordering::Relaxed) => {
                exec_err!("standard input can be read only once. {START_TOGETHER}")
            }
            Input::Stdin => {
                Ok(spawn(|sender| lines.read(tokio::io::stdin(), "line".into(), 0, sender)))
            }
        }
    }
}

const START_TOGETHER: &str =
    "For several jobs, create them with OPTIONS ('start' 'false'), then START JOB a, b";

/// A file can be read again, so each query reads it for itself.
struct FileScan {
    path: PathBuf,
    lines: Arc<LineReader>,
}

#[async_trait]
impl Scan for FileScan {
    fn origin(&self) -> Option<String> {
        Some(format!("file {}", self.path.display()))
    }

    async fn open(&self, from: Option<&Positions>) -> Result<Vec<Feed>> {
        let start = from.and_then(|positions| positions.get(&0).copied());
        let pieces = Arc::clone(&self.lines).read_file(self.path.clone(), start.unwrap_or(0));
        Ok(vec![Feed { pieces, start }])
    }
}

struct SharedScan {
    source: Arc<LineSource>,
    reader: parking_lot::Mutex<Option<Reader>>,
}

#[async_trait]
impl Scan for SharedScan {
    async fn open(&self, _: Option<&Positions>) -> Result<Vec<Feed>> {
        let reader = self.reader.lock().take().unwrap_or_else(|| self.source.shared.join());
        if reader.joined_midway && !matches!(self.source.input, Input::Socket(_)) {
            return exec_err!(
                "another query is reading this pipe, and this one would miss rows. {START_TOGETHER}"
            );
        }
        self.source.shared.open(self.source.connect()).await?;
        Ok(vec![Feed { pieces: reader.boxed(), start: None }])
    }
}

pub(super) struct LineReader {
    decoding: Arc<Decoding>,
    /// The lines above the header or the data.
    skipped: u64,
}

impl LineReader {
    fn read_file(
        self: Arc<Self>,
        path: PathBuf,
        from_line: u64,
    ) -> BoxStream<'static, Result<Piece>> {
        // Opening a pipe waits for its writer, so the task does it.
        spawn(|sender| async move {
            let file = tokio::fs::File::open(&path).await.map_err(at(&path))?;
            self.read(file, "line".into(), from_line, sender).await
        })
    }

    /// Reads `input` to its end, leaving out the records that start before `from_line`.
    pub async fn read(
        self: Arc<Self>,
        mut input: impl AsyncRead + Unpin,
        label: String,
        from_line: u64,
        sender: mpsc::Sender<Piece>,
    ) -> Result<()> {
        let mut batcher = Batcher::new(&self.decoding, label.clone(), sender);
        let mut lines = Lines::new(batcher.format.quotes_across_lines());
        let (mut is_first, mut has_ended) = (true, false);
        loop {
            while let Some((line, record)) = lines.next_record(has_ended) {
                if line <= self.skipped || batcher.format.is_blank(record) {
                    continue;
                }
                if std::mem::take(&mut is_first) {
                    let header = batcher
                        .format
                        .after_header(record, &self.decoding.schema)
                        .map_err(|error| {
                            let record = excerpt(&String::from_utf8_lossy(record));
                            exec_datafusion_err!("{label} {line}: {error}. The header is {record}")
                        })?;
                    if let Some(format) = header {
                        (lines.quotes, batcher.format) = (format.quotes_across_lines(), format);
                        continue;
                    }
                    batcher.first_line = Some(line);
                }
                if line >= from_line && batcher.push(line, record) {
                    batcher.flush().await?;
                }
            }
            let (line, rest) = lines.rest();
            if has_ended && line < from_line {
                return exec_err!(
                    "the job had read to line {}, but the file is now shorter",
                    from_line - 1
                );
            }
            if has_ended {
                return batcher.flush().await;
            }
            if rest.len() > RECORD_BYTES {
                batcher.flush().await?;
                return exec_err!(
                    "{label} {line} is longer than {} MiB; a line end or a closing quote is missing",
                    RECORD_BYTES >> 20
                );
            }
            let is_between_records = rest.is_empty();
            let buffer = lines.buffer();
            buffer.reserve(READ_BYTES);
            match batcher.wait_for(input.read_buf(buffer)).await? {
                None | Some(Ok(1..)) => {}
                Some(Ok(0)) => has_ended = true,
                Some(Err(error))
                    if error.kind() == ErrorKind::ConnectionReset && is_between_records =>
                {
                    has_ended = true
                }
                Some(Err(error)) => {
                    batcher.flush().await?;
                    return exec_err!("{label} {line} could not be read: {error}");
                }
            }
        }
    }
}
