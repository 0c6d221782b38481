//! A job's checkpoint, and the file that holds it.
//!
//! ```text
//! magic (8 bytes) | version (u32) | Checkpoint, in postcard's wire format | CRC-32 of all before (u32)
//! ```
//!
//! Every release must read every earlier version. tests/fixtures holds one file of each.

use std::fs::{self, File, TryLockError};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::SystemTime;

use atomic_write_file::AtomicWriteFile;
use datafusion::common::{exec_datafusion_err, exec_err};
use datafusion::error::{DataFusionError, Result};
use serde::{Deserialize, Serialize};
use transom_datafusion::OperatorState;

use crate::disk::at;
use crate::source::Positions;

const MAGIC: &[u8; 8] = b"TRANSOMJ";
const VERSION: u32 = 1;

/// It holds no SQL and no options, so no secrets.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Checkpoint {
    /// Names the job's files, over all its restarts.
    pub id: String,
    /// From left to right in the query.
    pub sources: Vec<SourceState>,
    /// The progress and the parts of each operator with state.
    operators: Vec<(Vec<i64>, Vec<Vec<u8>>)>,
    /// The complete files of the output, the late rows and the rejects.
    pub files: [u64; 3],
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct SourceState {
    /// What the positions are in. `None` for a source that cannot be read again.
    pub origin: Option<String>,
    pub positions: Positions,
}

impl Checkpoint {
    /// That of a job that has done nothing. Its id sorts after those of earlier jobs.
    pub fn fresh() -> Self {
        static JOBS: AtomicU32 = AtomicU32::new(0);
        let millis = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis();
        let id =
            format!("{millis}.{}.{}", std::process::id(), JOBS.fetch_add(1, Ordering::Relaxed));
        Self { id, sources: Vec::new(), operators: Vec::new(), files: [0; 3] }
    }

    pub fn take_operators(&mut self) -> Vec<OperatorState> {
        self.operators
            .drain(..)
            .map(|(progress, parts)| OperatorState { progress, parts })
            .collect()
    }

    fn decode(bytes: &[u8]) -> Result<Self, String> {
        let is_whole = |&(sealed, &sum): &(&[u8], &[u8; 4])| {
            crc32fast::hash(sealed) == u32::from_le_bytes(sum)
        };
        let sealed =
            bytes.split_last_chunk().filter(is_whole).and_then(|(it, _)| it.strip_prefix(MAGIC));
        let (&version, body) =
            sealed.and_then(<[u8]>::split_first_chunk).ok_or("it is corrupt or cut short")?;
        match u32::from_le_bytes(version) {
            VERSION => {
                postcard::from_bytes(body).map_err(|error| format!("it is corrupt ({error})"))
            }
            other => Err(format!(
                "it has format {other}, and this release reads up to {VERSION}; upgrade Transom"
            )),
        }
    }
}

/// Where one job keeps its checkpoint. Only one process at a time can have it.
pub(super) struct Store {
    path: PathBuf,
    _lock: File,
}

impl Store {
    pub fn open(folder: &Path, job: &str) -> Result<Self> {
        fs::create_dir_all(folder).map_err(at(folder))?;
        let name: String = url::form_urlencoded::byte_serialize(job.as_bytes()).collect();
        let (path, lock_path) =
            (folder.join(format!("{name}.checkpoint")), folder.join(format!("{name}.lock")));
        let lock = File::create(&lock_path).map_err(at(&lock_path))?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { path, _lock: lock }),
            Err(TryLockError::Error(error)) => Err(at(&lock_path)(error)),
            Err(TryLockError::WouldBlock) => {
                exec_err!(
                    "another process is running this job from {}; stop it first",
                    path.display()
                )
            }
        }
    }

    pub fn read(&self) -> Result<Option<Checkpoint>> {
        match fs::read(&self.path) {
            Ok(bytes) => {
                Checkpoint::decode(&bytes).map(Some).map_err(|cause| self.cannot_resume(&cause))
            }
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(at(&self.path)(error)),
        }
    }

    pub fn write(&self, checkpoint: &Checkpoint, operators: Vec<OperatorState>) -> Result<()> {
        let operators = operators.into_iter().map(|state| (state.progress, state.parts)).collect();
        let mut bytes = [&MAGIC[..], &VERSION.to_le_bytes()].concat();
        postcard::to_extend(&Checkpoint { operators, ..checkpoint.clone() }, &mut bytes)
            .map_err(|error| DataFusionError::External(error.into()))?;
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        let mut file = AtomicWriteFile::open(&self.path).map_err(at(&self.path))?;
        file.write_all(&bytes).and_then(|()| file.commit()).map_err(at(&self.path))
    }

    pub fn cannot_resume(&self, cause: &str) -> DataFusionError {
        exec_datafusion_err!(
            "cannot resume from {}: {cause}. To start over, delete that file and what the job has written",
            self.path.display()
        )
    }
}
