//! The two hosts as processes.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::TempDir;

use crate::Table;

/// A program that runs our SQL.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Host {
    /// The stock CLI with the extension loaded.
    DuckDb,
    /// The `transom` shell.
    DataFusion,
}

impl Host {
    /// Both hosts.
    pub const ALL: [Self; 2] = [Self::DuckDb, Self::DataFusion];

    /// The name in code block markers and snapshot files.
    pub fn name(self) -> &'static str {
        match self {
            Self::DuckDb => "duckdb",
            Self::DataFusion => "datafusion",
        }
    }

    /// The statement that sets how many threads a query uses.
    pub fn set_threads(self, threads: usize) -> String {
        match self {
            Self::DuckDb => format!("SET threads = {threads};"),
            Self::DataFusion => format!("SET datafusion.execution.target_partitions = {threads};"),
        }
    }

    /// The command that runs a script and prints its results as tables.
    pub(crate) fn command(self) -> Command {
        match self {
            Self::DuckDb => {
                let extension = built("TRANSOM_EXTENSION", "target/transom.duckdb_extension");
                let extension = extension.to_string_lossy().replace('\'', "''");
                let mut command = Command::new(duckdb_cli());
                command.args(["-no-init", "-unsigned", "-bail", "-markdown", "-nullvalue", "NULL"]);
                command.args(["-cmd", &format!("LOAD '{extension}'; SET TimeZone = 'UTC';")]);
                command.arg("session.db");
                command
            }
            Self::DataFusion => {
                let mut command = Command::new(built("TRANSOM_SHELL", "target/release/transom"));
                command.args(["--quiet", "--format", "table", "--maxrows", "inf"]);
                command.env("DATAFUSION_FORMAT_NULL", "NULL");
                command
            }
        }
    }
}

/// The root of the repository.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the crate is in a workspace")
}

/// The program itself rather than its launcher, so that its process can be measured and ended.
fn duckdb_cli() -> PathBuf {
    let pythons = fs::read_dir(root().join("target/venv/lib")).into_iter().flatten().flatten();
    let mut programs = pythons.map(|python| python.path().join("site-packages/duckdb_cli/duckdb"));
    programs.find(|program| program.exists()).expect("the DuckDB CLI; `make test` installs it")
}

fn built(variable: &str, default: &str) -> PathBuf {
    let path = root().join(std::env::var_os(variable).unwrap_or_else(|| default.into()));
    assert!(path.exists(), "{} is missing: run `make test`, or set {variable}", path.display());
    path
}

/// A scratch folder that holds `examples/`, the files that scripts write, and DuckDB's database.
pub struct Session {
    pub(crate) folder: TempDir,
}

impl Default for Session {
    fn default() -> Self {
        let folder = TempDir::new().expect("a scratch folder");
        std::os::unix::fs::symlink(root().join("examples"), folder.path().join("examples"))
            .expect("a link to the examples");
        Self { folder }
    }
}

impl Session {
    /// Runs `script` in a new process. Gives the tables that it printed, or its error message.
    ///
    /// # Panics
    ///
    /// If the host crashes, which is never the right way to refuse a query.
    pub fn run(&self, host: Host, script: &str) -> Result<Vec<Table>, String> {
        fs::write(self.folder.path().join("script.sql"), script).expect("a writable folder");
        let output = host
            .command()
            .args(["-f", "script.sql"])
            .current_dir(&self.folder)
            .env("RUST_BACKTRACE", "0")
            .stdin(Stdio::null())
            .output()
            .expect("the host starts; `make test` installs it");
        let (printed, errors) =
            (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
        match output.status.code() {
            Some(0) => Ok(Table::parse_all(&printed)),
            Some(1) if !errors.contains("panicked") => Err(errors.into_owned()),
            _ => panic!("{host:?} crashed ({}): {errors}\n{script}", output.status),
        }
    }

    /// Runs a `script` that must succeed, and gives its last `N` tables.
    pub fn results<const N: usize>(&self, host: Host, script: &str) -> [Table; N] {
        let mut tables =
            self.run(host, script).unwrap_or_else(|error| panic!("{host:?}: {error}\n{script}"));
        assert!(tables.len() >= N, "{host:?} printed {} of {N} tables:\n{script}", tables.len());
        tables.split_off(tables.len() - N).try_into().expect("N tables")
    }
}
