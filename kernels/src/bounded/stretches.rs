//! A watermark over bounded input, on any number of threads, where each window is one slice.
//!
//! A thread does not know the clock that other threads' rows leave. But that clock can only make a
//! stretch of consecutive rows late for whole slices. So each stretch is judged by its own rows and
//! gets its own groups, and at the end those that came too late are dropped.

use arrow_array::RecordBatch;
use hashbrown::HashMap;

use super::held::Held;
use super::part::Part;
use crate::block::{Block, for_each_block};
use crate::error::invalid;
use crate::grid::{Slice, SliceCache};
use crate::plan::{Layers, Rules};
use crate::{Emit, Position, Result};

/// Rows with no other thread's between them.
struct Stretch {
    first_position: i64,
    /// Among those of its part.
    first_group: usize,
    latest: i64,
    /// How many rows it took, by the start and end of their slice.
    rows: HashMap<(i64, i64), u64>,
}

impl Stretch {
    fn count(&mut self, slice: Slice, rows: u64) {
        if slice.covered && rows > 0 {
            *self.rows.entry((slice.from, slice.to)).or_default() += rows;
        }
    }
}

/// One thread's share.
pub(super) struct Stretches {
    part: Part,
    slices: SliceCache,
    stretches: Vec<Stretch>,
    next_position: Option<i64>,
    late: u64,
    /// Rows with gaps between their positions, where other rows may belong.
    held: Held,
}

/// Slices that end by this time have expired, once a row has had the time `latest`.
#[inline(always)]
fn expiry(rules: &Rules, latest: i64) -> i64 {
    latest.saturating_sub(rules.watermark.unwrap_or(0)).saturating_sub(rules.lateness)
}

impl Stretches {
    /// `None` unless the one shared clock decides all, and decides it for whole slices.
    pub(super) fn new(plan: &Layers) -> Option<Self> {
        let rules = &plan.rules;
        let is_simple = rules.watermark.is_some()
            && rules.emit == Emit::Final
            && rules.max_ahead.is_none()
            && !rules.needs_own_time();
        let grid = plan.grid_of_windows().filter(|_| is_simple)?;
        Some(Self {
            part: Part::new(plan),
            slices: SliceCache::new(grid),
            stretches: Vec::new(),
            next_position: None,
            late: 0,
            held: Held::default(),
        })
    }

    pub(super) fn push(
        &mut self,
        plan: &Layers,
        batch: &RecordBatch,
        position: Position<'_>,
    ) -> Result<()> {
        let Position::From(first) = position else { return self.held.push(plan, batch, position) };
        let mut follows = self.next_position == Some(first);
        for_each_block(plan, batch, position, |block| {
            self.take(plan, block, std::mem::replace(&mut follows, true))
        })?;
        self.next_position = follows.then_some(first + batch.num_rows() as i64);
        Ok(())
    }

    /// Folds the rows that are not already known to be late. Unless it `follows` the last block,
    /// this one starts a stretch.
    fn take(&mut self, plan: &Layers, block: Block, follows: bool) -> Result<()> {
        let mut stretch = match self.stretches.pop_if(|_| follows) {
            Some(last) => last,
            None => Stretch {
                first_position: block.positions.at(0),
                first_group: self.part.close_groups(plan)?,
                latest: i64::MIN,
                rows: HashMap::new(),
            },
        };
        let late = self.judge(&plan.rules, &mut stretch, &block);
        self.stretches.push(stretch);
        let late = late?;
        self.late += late.len() as u64;
        match late.len() {
            0 => self.part.push(plan, &block),
            rows if rows == block.len() => Ok(()),
            _ => self.part.push(plan, &block.without(&late, plan.tuning.level)?),
        }
    }

    /// Counts a block's rows into `stretch`, and returns those that it makes late.
    fn judge(&mut self, rules: &Rules, stretch: &mut Stretch, block: &Block) -> Result<Vec<usize>> {
        let (mut slice, mut rows, mut late) = (self.slices.get(block.extent.least)?, 0, Vec::new());
        let mut latest = stretch.latest;
        if block.extent.greatest < slice.to && expiry(rules, latest) < slice.to {
            (latest, rows) = (latest.max(block.extent.greatest), block.len() as u64);
        } else {
            for (row, &time) in block.times.iter().enumerate() {
                if time < slice.from || time >= slice.to {
                    stretch.count(slice, std::mem::take(&mut rows));
                    slice = self.slices.get(time)?;
                }
                match slice.covered && slice.to <= expiry(rules, latest) {
                    true => late.push(row),
                    false => rows += 1,
                }
                latest = latest.max(time);
            }
        }
        stretch.count(slice, rows);
        stretch.latest = latest;
        Ok(late)
    }

    pub(super) fn memory_size(&self) -> usize {
        self.part.memory_size() + self.held.memory_size() + size_of_val(&self.stretches[..])
    }
}

/// The groups that a stream would have emitted, and how many rows it would have found late.
pub(super) fn finish(
    plan: &Layers,
    mut shares: Vec<Stretches>,
    threads: usize,
) -> Result<(Vec<Part>, u64)> {
    let rest = take_held(plan, &mut shares, threads)?;
    shares.extend(rest);
    shares.iter_mut().try_for_each(|share| share.part.finish(plan))?;
    let mut order: Vec<_> = (shares.iter().enumerate())
        .flat_map(|(share, Stretches { stretches, .. })| {
            let places = stretches.iter().enumerate();
            places.map(move |(index, stretch)| (stretch.first_position, share, index))
        })
        .collect();
    order.sort_unstable();
    if let Some(pair) = order.windows(2).find(|pair| pair[0].0 == pair[1].0) {
        return Err(invalid!(
            "two batches both have the position {}; give each its place in the input with push_at",
            pair[0].0
        ));
    }
    let stretches = shares.iter().flat_map(|share| &share.stretches);
    let last_expiry = expiry(&plan.rules, stretches.map(|all| all.latest).fold(i64::MIN, i64::max));
    let stays_open = |to: i64| !plan.query.event_time.flush && to > last_expiry;
    let (mut latest, mut late) = (i64::MIN, shares.iter().map(|share| share.late).sum());
    for (_, share, index) in order {
        let Stretches { part, stretches, .. } = &mut shares[share];
        let (stretch, expired) = (&stretches[index], expiry(&plan.rules, latest));
        let (mut first_kept, mut last_kept) = (i64::MIN, i64::MAX);
        for (&(from, to), &rows) in &stretch.rows {
            if to <= expired {
                (late, first_kept) = (late + rows, first_kept.max(to));
            } else if stays_open(to) {
                last_kept = last_kept.min(from.saturating_sub(1));
            }
        }
        if (first_kept, last_kept) != (i64::MIN, i64::MAX) {
            let end = stretches.get(index + 1).map_or(usize::MAX, |next| next.first_group);
            part.drop_groups(stretch.first_group..end, first_kept..=last_kept);
        }
        latest = latest.max(stretch.latest);
    }
    Ok((shares.into_iter().map(|share| share.part).collect(), late))
}

/// Makes stretches of the held rows, now that all that can lie between them is known.
fn take_held(plan: &Layers, shares: &mut [Stretches], threads: usize) -> Result<Option<Stretches>> {
    let Some(mut rest) = Stretches::new(plan) else { return Ok(None) };
    let (mut held, mut starts) = (Held::default(), Vec::new());
    for share in shares {
        held.append(std::mem::take(&mut share.held));
        starts.extend(share.stretches.iter().map(|stretch| stretch.first_position));
    }
    starts.sort_unstable();
    let mut last_gap = None;
    for block in held.in_input_order(plan, threads)? {
        let (mut row, positions) = (0, block.positions.all());
        while let Some(&position) = positions.get(row) {
            let gap = starts.partition_point(|&start| start <= position);
            let end = positions
                .partition_point(|position| starts.get(gap).is_none_or(|next| position < next));
            let piece = block.slice(row..end);
            let piece = piece.clone().at_times(piece.times, plan.tuning.level);
            rest.take(plan, piece, last_gap.replace(gap) == Some(gap))?;
            row = end;
        }
    }
    Ok((!rest.stretches.is_empty()).then_some(rest))
}
