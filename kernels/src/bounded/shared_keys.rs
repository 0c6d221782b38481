//! One numbering for the keys of all threads.
//!
//! A key belongs to the first part that has it. Finding that only reads the parts' tables, so all
//! threads can take part, where adding keys to one table would be left to one.

use std::hint::select_unpredictable;

use arrow_array::{Array, ArrayRef};
use arrow_select::concat::concat;

use super::parallel;
use crate::keys::{Keys, UNKNOWN, too_many};
use crate::plan::Layers;
use crate::{Result, limits};

pub(super) struct SharedKeys {
    /// The key columns, by shared id.
    pub(super) columns: Vec<ArrayRef>,
    /// For each part, the shared ids of its own. The first part's stay the same, and are not listed.
    pub(super) ids: Vec<Vec<u32>>,
    pub(super) count: usize,
}

impl SharedKeys {
    pub(super) fn new(plan: &Layers, parts: &[Keys], threads: usize) -> Result<Self> {
        let threads =
            parallel::threads_for(&plan.tuning, parts.iter().map(Keys::len).sum(), threads);
        let step = plan.tuning.partition_groups;
        let shares = parts.iter().enumerate().flat_map(|(part, keys)| {
            (0..keys.len()).step_by(step).map(move |from| (part, from..keys.len().min(from + step)))
        });
        let shares = parallel::map(shares.collect(), threads, |(part, ids)| {
            Share::new(parts, part, ids.map(|id| id as u32).collect())
        })?;
        let mut ids = vec![Vec::new(); parts.len()];
        let mut count = parts.first().map_or(0, Keys::len);
        for Share { part, owners, .. } in shares.iter().filter(|share| share.part > 0) {
            for &(owner, id) in owners {
                let is_own = owner as usize == *part;
                let earlier = ids[owner as usize].get(id as usize).map_or(id, |&shared| shared);
                ids[*part].push(select_unpredictable(is_own, count as u32, earlier));
                count += usize::from(is_own);
            }
        }
        if count > limits::GROUPS {
            return Err(too_many("keys"));
        }
        let column = |column: usize| {
            let pieces: Vec<&dyn Array> =
                shares.iter().map(|share| share.columns[column].as_ref()).collect();
            Ok(concat(&pieces)?)
        };
        let columns = match shares.is_empty() {
            true => Keys::new(&plan.key_codecs, plan.tuning.level).values([])?,
            false => (0..plan.key_codecs.len()).map(column).collect::<Result<_>>()?,
        };
        Ok(Self { columns, ids, count })
    }
}

/// Consecutive keys of one part.
struct Share {
    part: usize,
    /// The part that each belongs to, and its id there.
    owners: Vec<(u32, u32)>,
    /// The values of those that belong to this part.
    columns: Vec<ArrayRef>,
}

impl Share {
    fn new(parts: &[Keys], part: usize, mut ids: Vec<u32>) -> Result<Self> {
        let mut owners: Vec<_> = ids.iter().map(|&id| (part as u32, id)).collect();
        let first = ids[0];
        for (earlier, keys) in (0..).zip(&parts[..part]) {
            let (found, mut missing) = (keys.find(&parts[part], ids.clone()), Vec::new());
            for (id, there) in ids.into_iter().zip(found) {
                match there {
                    UNKNOWN => missing.push(id),
                    _ => owners[(id - first) as usize] = (earlier, there),
                }
            }
            ids = missing;
        }
        Ok(Self { part, owners, columns: parts[part].values(ids)? })
    }
}
