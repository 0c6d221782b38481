//! Storing a stream and bringing it back.

use super::Stream;
use super::envelope::{Kind, open, seal};
use crate::error::invalid;
use crate::{Error, Plan, Result, stored};

impl Stream {
    /// The whole state, with `token` inside: typically the source offset to resume from.
    /// The format is versioned and checksummed, and later releases read it.
    pub fn snapshot(&self, token: &[u8]) -> Result<Vec<u8>> {
        seal(Kind::Snapshot, &self.plan.0, self.table.shard, token, |out| self.write_state(out))
    }

    /// The stream that made a [`snapshot`](Self::snapshot), and its token.
    ///
    /// # Errors
    ///
    /// [`Error::Snapshot`] if the bytes are truncated, corrupt, of a later format, or of another query.
    pub fn restore(plan: &Plan, snapshot: &[u8]) -> Result<(Self, Vec<u8>)> {
        let (header, mut record) = open(Kind::Snapshot, &plan.0, snapshot)?;
        let mut stream =
            Self::shard(plan, header.shard.index as usize, header.shard.count as usize)?;
        stream.read_record(&mut record, None)?;
        match record.is_empty() {
            true => Ok((stream, header.token.to_vec())),
            false => Err(stored::corrupt("there are bytes after its end")),
        }
    }

    /// Starts a log of changes from the present state, dropping any that were not taken.
    ///
    /// A snapshot costs as much as the state is large. Changes cost as much as the keys that
    /// batches touched, so they can be stored after every batch, and replaced by a snapshot now and then.
    pub fn track_changes(&mut self) {
        // The log is by key.
        self.table.dissolve_cohorts(&self.plan.0, &self.clocks);
        self.changes = Some(Vec::new());
    }

    /// What changed since the last call, or since [`track_changes`](Self::track_changes).
    ///
    /// # Errors
    ///
    /// If changes are not tracked.
    pub fn take_changes(&mut self, token: &[u8]) -> Result<Vec<u8>> {
        let records = self
            .changes
            .as_mut()
            .ok_or_else(|| invalid!("this stream keeps no changes; call track_changes first"))?;
        seal(Kind::Changes, &self.plan.0, self.table.shard, token, |out| {
            out.append(records);
            Ok(())
        })
    }

    /// Repeats changes that were taken from a stream in this one's state. Returns their token.
    ///
    /// # Errors
    ///
    /// As [`restore`](Self::restore), and if the changes do not come next. If their checksum is
    /// right but their content is not, some may have been applied: drop the stream.
    pub fn apply_changes(&mut self, changes: &[u8]) -> Result<Vec<u8>> {
        let (header, mut records) = open(Kind::Changes, &self.plan.0, changes)?;
        if header.shard != self.table.shard {
            return Err(Error::Snapshot(format!(
                "these changes are of shard {}; apply them to that one",
                header.shard.index
            )));
        }
        while !records.is_empty() {
            self.read_record(&mut records, Some(self.turns + 1))?;
        }
        Ok(header.token.to_vec())
    }
}
