//! A host that stays open from one statement to the next, errors or not.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::os::fd::OwnedFd;
use std::process::{Child, Command};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use nix::pty::openpty;
use nix::sys::termios::{SetArg, cfmakeraw, tcgetattr, tcsetattr};

use crate::{Host, Session, Table};

/// What a host prints when it has dealt with all that came before.
const DONE: &str = "__done__";
/// A host that is silent for this long has hung.
const PATIENCE: Duration = Duration::from_secs(120);

/// A host's process, with UTC as its time zone.
pub struct Connection {
    host: Host,
    process: Child,
    input: File,
    lines: Receiver<String>,
    _session: Session,
}

impl Connection {
    /// Starts the host in a scratch folder.
    pub fn open(host: Host) -> Self {
        let session = Session::default();
        let (printed, output) = std::io::pipe().expect("a pipe");
        let (input, stdin) = keyboard(host);
        let process = (host.command().current_dir(&session.folder))
            .envs([("TERM", "dumb"), ("RUST_BACKTRACE", "0")])
            .stdin(stdin)
            .stdout(output.try_clone().expect("a second end of the pipe"))
            .stderr(output)
            .spawn()
            .expect("the host starts; `make test` installs it");
        let (sender, lines) = channel();
        std::thread::spawn(move || {
            let mut lines = BufReader::new(printed).split(b'\n').map_while(Result::ok);
            lines.try_for_each(|line| sender.send(String::from_utf8_lossy(&line).into_owned()))
        });
        let mut connection = Self { host, process, input: input.into(), lines, _session: session };
        connection.execute(match host {
            Host::DuckDb => ".bail off\nATTACH ':memory:' AS scratch; USE scratch",
            Host::DataFusion => "SET datafusion.execution.time_zone = 'UTC'",
        });
        connection
    }

    /// Runs statements. Gives the last table that they printed, or their error message.
    ///
    /// # Panics
    ///
    /// If the host crashes, hangs, or reports a panic or an internal error.
    pub fn run(&mut self, sql: &str) -> Result<Table, String> {
        let host = self.host;
        let echo = match host {
            Host::DuckDb => ".print ",
            Host::DataFusion => "\\",
        };
        writeln!(self.input, "{sql};\n{echo}{DONE}").expect("the host reads its input");
        let mut printed = String::new();
        loop {
            let line = (self.lines.recv_timeout(PATIENCE))
                .unwrap_or_else(|_| panic!("{host:?} crashed or hung: {printed}\n{sql:.2000}"));
            if line.contains(DONE) {
                break;
            }
            printed.extend([line.trim_start_matches("> "), "\n"]);
        }
        let is_fault =
            ["panicked", "INTERNAL Error", "Internal error"].map(|it| printed.contains(it));
        assert!(!is_fault.contains(&true), "{host:?}: {printed}\n{sql:.2000}");
        match printed.lines().all(|line| line.is_empty() || line.starts_with(['|', '+'])) {
            true => Ok(Table::parse_all(&printed).pop().unwrap_or(Table::new(Vec::new(), &[]))),
            false => Err(printed),
        }
    }

    /// As [`run`](Self::run), for statements that must succeed.
    #[track_caller]
    pub fn execute(&mut self, sql: &str) -> Table {
        match self.run(sql) {
            Ok(table) => table,
            Err(error) => panic!("{:?}: {error}\n{sql:.2000}", self.host),
        }
    }

    /// The memory that the process has in use.
    pub fn resident_bytes(&self) -> u64 {
        let id = self.process.id().to_string();
        let listed = Command::new("ps").args(["-o", "rss=", "-p", &id]).output().expect("ps runs");
        1024 * String::from_utf8_lossy(&listed.stdout).trim().parse::<u64>().expect("a number")
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        drop(self.process.kill().and_then(|()| self.process.wait()));
    }
}

/// Our end and the host's of its standard input. The shell outlives an error only at a terminal.
fn keyboard(host: Host) -> (OwnedFd, OwnedFd) {
    if host == Host::DuckDb {
        let (theirs, ours) = std::io::pipe().expect("a pipe");
        return (ours.into(), theirs.into());
    }
    let terminal = openpty(None, None).expect("a terminal");
    let mut settings = tcgetattr(&terminal.slave).expect("the terminal's settings");
    cfmakeraw(&mut settings);
    tcsetattr(&terminal.slave, SetArg::TCSANOW, &settings).expect("lines of any length");
    // Unlike the original, a copy is not inherited, so the host ends when this process does.
    (terminal.master.try_clone().expect("a copy of our end"), terminal.slave)
}
