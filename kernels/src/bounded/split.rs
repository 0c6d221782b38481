//! A part's groups as byte strings that share no window. They are not kept between releases.

use std::hash::BuildHasher;

use foldhash::quality::FixedState;
use hashbrown::HashMap;

use super::combine::{counting_sort, slices_are_windows};
use super::part::{Part, wider};
use crate::error::invalid;
use crate::plan::Layers;
use crate::{Result, stored};

pub(super) fn split(plan: &Layers, part: &Part, pieces: usize) -> Result<Vec<Vec<u8>>> {
    if pieces == 0 || u32::try_from(pieces).is_err() {
        return Err(invalid!("state splits into 1 to {} pieces, not {pieces}", u32::MAX));
    }
    let mut scratch = Vec::new();
    let hashes: Vec<u64> = (0..part.keys.len() as u32)
        .map(|key| part.keys.shared_hash(key, &mut scratch))
        .collect::<Result<_>>()?;
    // Before the origin is known, no two slices are sure to be in different windows.
    let by_slice = slices_are_windows(plan) && plan.query.window.align.is_none();
    let piece_of = |(&key, &from): (&u32, &i64)| {
        (FixedState::default().hash_one((hashes[key as usize], if by_slice { from } else { 0 }))
            % pieces as u64) as u32
    };
    let buckets: Vec<u32> = part.labels.keys.iter().zip(&part.labels.from).map(piece_of).collect();
    let (order, offsets) = counting_sort(&buckets, pieces);
    offsets.windows(2).map(|ends| write(part, &order[ends[0]..ends[1]])).collect()
}

/// The times of all rows, each group's label, then the states. A key is written where it first
/// appears, and by its number after that.
fn write(part: &Part, groups: &[u32]) -> Result<Vec<u8>> {
    let (mut out, mut numbers) = (Vec::new(), HashMap::new());
    stored::write(&(part.times, groups.len()), &mut out)?;
    for &group in groups {
        let (group, known) = (group as usize, numbers.len());
        let key = part.labels.keys[group];
        let number = *numbers.entry(key).or_insert(known);
        stored::write(&(number, part.labels.from[group], part.labels.last.get(group)), &mut out)?;
        if number == known {
            part.keys.write(key, &mut out)?;
        }
    }
    part.states.write(groups, &mut out)?;
    Ok(out)
}

pub(super) fn absorb(part: &mut Part, mut bytes: &[u8]) -> Result<()> {
    let (times, count): (_, usize) = stored::read(&mut bytes)?;
    part.states.check_room(count)?;
    let (mut keys, mut labels) = (Vec::new(), Vec::new());
    for _ in 0..count {
        let (number, from, last): (usize, i64, Option<i64>) = stored::read(&mut bytes)?;
        if number == keys.len() {
            keys.push(part.keys.read(&mut bytes)?);
        }
        let key = keys.get(number).filter(|_| last.is_some() == part.has_sessions());
        labels.push((
            *key.ok_or_else(|| stored::corrupt("a group does not fit the query"))?,
            from,
            last,
        ));
    }
    let first = part.labels.len();
    part.states.extend_to(first + count);
    part.states.read(&(first as u32..(first + count) as u32).collect::<Vec<_>>(), &mut bytes)?;
    for (key, from, last) in labels {
        part.labels.push(key, from);
        part.labels.last.extend(last);
    }
    part.times = wider(part.times, times);
    Ok(())
}
