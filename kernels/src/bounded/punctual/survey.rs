//! Finds out on all threads, a step at a time, whether any row is behind its clock.

use std::ops::Range;

use super::{Allowance, rows_per_step};
use crate::Result;
use crate::block::Block;
use crate::bounded::backlog::leading;
use crate::bounded::parallel;
use crate::keys::Keys;
use crate::plan::Layers;

/// The earliest and latest time of some rows.
#[derive(Clone, Copy)]
struct Span(i64, i64);

impl Span {
    const EMPTY: Self = Self(i64::MAX, i64::MIN);

    /// Adds rows that come next in the input. Returns whether none is more than `allowance` behind
    /// those before.
    #[inline(always)]
    fn extend(&mut self, next: Self, allowance: i64) -> bool {
        let is_punctual = next.0.saturating_add(allowance) >= self.1;
        *self = Self(self.0.min(next.0), self.1.max(next.1));
        is_punctual
    }
}

/// One thread's run of the input, judged as if no row came before it.
struct Run {
    unread: Range<usize>,
    is_punctual: bool,
    all: Span,
    keys: Keys,
    by_key: Vec<Span>,
}

pub(in crate::bounded) struct Survey {
    allowance: Allowance,
    /// In input order.
    runs: Vec<Run>,
}

impl Survey {
    pub(in crate::bounded) fn new(
        plan: &Layers,
        allowance: Allowance,
        blocks: usize,
        threads: usize,
    ) -> Self {
        let run = |unread| Run {
            unread,
            is_punctual: true,
            all: Span::EMPTY,
            keys: Keys::new(&plan.key_codecs, plan.tuning.level),
            by_key: Vec::new(),
        };
        Self { allowance, runs: parallel::equal_ranges(blocks, threads).map(run).collect() }
    }

    /// Reads more of the `blocks`, which are in input order. Returns whether all their rows are
    /// punctual, once that is known.
    pub(in crate::bounded) fn step(
        &mut self,
        plan: &Layers,
        blocks: &[Block],
    ) -> Result<Option<bool>> {
        let (allowance, threads) = (self.allowance, self.runs.len());
        parallel::map(self.runs.iter_mut().collect(), threads, |run| {
            run.read(leading(&blocks[run.unread.clone()], rows_per_step(plan)), allowance)
        })?;
        if self.runs.iter().any(|run| !run.is_punctual) {
            return Ok(Some(false));
        }
        let [first, others @ ..] = &mut self.runs[..] else { return Ok(Some(true)) };
        if others.iter().chain([&*first]).any(|run| !run.unread.is_empty()) {
            return Ok(None);
        }
        others.iter().try_for_each(|next| first.append(next, allowance))?;
        Ok(Some(first.is_punctual))
    }

    pub(in crate::bounded) fn memory_size(&self) -> usize {
        self.runs.iter().map(|run| run.keys.memory_size() + size_of_val(&run.by_key[..])).sum()
    }
}

impl Run {
    fn read(&mut self, blocks: &[Block], allowance: Allowance) -> Result<()> {
        self.unread.start += blocks.len();
        let mut ids = Vec::new();
        for block @ Block { extent, times, .. } in blocks {
            let rows = || times.iter().map(|&time| Span(time, time));
            if let Some(most) = allowance.behind_all {
                self.is_punctual &= match extent.ascending {
                    true => self.all.extend(Span(extent.least, extent.greatest), most),
                    false => rows().all(|row| self.all.extend(row, most)),
                };
            }
            if let Some(most) = allowance.behind_own_key {
                self.keys.intern(&block.keys, block.len(), &mut ids)?;
                self.extend_keys(&ids, rows(), most);
            }
            if !self.is_punctual {
                break;
            }
        }
        Ok(())
    }

    fn append(&mut self, next: &Self, allowance: Allowance) -> Result<()> {
        if let Some(most) = allowance.behind_all {
            self.is_punctual &= self.all.extend(next.all, most);
        }
        if let Some(most) = allowance.behind_own_key {
            let ids = self.keys.adopt(&next.keys, 0..next.by_key.len() as u32)?;
            self.extend_keys(&ids, next.by_key.iter().copied(), most);
        }
        Ok(())
    }

    fn extend_keys(&mut self, ids: &[u32], spans: impl Iterator<Item = Span>, allowance: i64) {
        self.by_key.resize(self.keys.len(), Span::EMPTY);
        let by_key = &mut self.by_key[..];
        self.is_punctual &=
            ids.iter().zip(spans).all(|(&id, span)| by_key[id as usize].extend(span, allowance));
    }
}
