//! Steps on the file system.

use std::fs::File;
use std::io;
use std::path::Path;

use datafusion::common::exec_datafusion_err;
use datafusion::error::{DataFusionError, Result};

/// Adds the path to an error.
pub(crate) fn at(path: &Path) -> impl Fn(io::Error) -> DataFusionError {
    move |error| exec_datafusion_err!("{}: {error}", path.display())
}

/// Makes the names in `folder` outlast a loss of power. Windows needs no such step, and has none.
pub(crate) fn sync_folder(folder: &Path) -> Result<()> {
    if cfg!(unix) {
        File::open(folder).and_then(|folder| folder.sync_all()).map_err(at(folder))?;
    }
    Ok(())
}
