//! A part's groups as byte strings that share no window. They are not kept between releases.

use std::hash::BuildHasher;

use foldhash::quality::FixedState;
use hashbrown::HashMap;

use super::counting_sort::counting_sort;
use super::part::{Part, wider};
use super::segment::Segment;
use crate::error::invalid;
use crate::keys::Keys;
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
    let by_slice = plan.slices_are_windows && plan.query.window.align.is_none();
    let piece_of = |(&key, &from): (&u32, &i64)| {
        (FixedState::default().hash_one((hashes[key as usize], if by_slice { from } else { 0 }))
            % pieces as u64) as u32
    };
    let mut written: Vec<Piece> = (0..pieces).map(|_| Piece::default()).collect();
    for (index, piece) in written.iter_mut().enumerate() {
        let has_first_key = !hashes.is_empty() && piece_of((&0, &0)) as usize == index;
        stored::write(&(part.times, has_first_key), &mut piece.bytes)?;
    }
    for segment in part.segments() {
        let buckets: Vec<u32> =
            segment.labels.keys.iter().zip(&segment.labels.from).map(piece_of).collect();
        let (order, offsets) = counting_sort(&buckets, pieces);
        for (piece, &[start, end]) in written.iter_mut().zip(offsets.array_windows()) {
            piece.write(&part.keys, segment, &order[start..end])?;
        }
    }
    Ok(written.into_iter().map(|piece| piece.bytes).collect())
}

/// The times of all rows, [`Part::has_first_key`], then for each segment its groups' labels and their
/// states. A key is written where it first appears, and by its number after that.
#[derive(Default)]
struct Piece {
    bytes: Vec<u8>,
    key_numbers: HashMap<u32, usize>,
}

impl Piece {
    fn write(
        &mut self,
        keys: &Keys,
        Segment { labels, states, .. }: &Segment,
        groups: &[u32],
    ) -> Result<()> {
        stored::write(&groups.len(), &mut self.bytes)?;
        for &group in groups {
            let (group, known) = (group as usize, self.key_numbers.len());
            let number = *self.key_numbers.entry(labels.keys[group]).or_insert(known);
            stored::write(&(number, labels.from[group], labels.last.get(group)), &mut self.bytes)?;
            if number == known {
                keys.write(labels.keys[group], &mut self.bytes)?;
            }
        }
        states.write(groups, &mut self.bytes)
    }
}

pub(super) fn absorb(part: &mut Part, mut bytes: &[u8]) -> Result<()> {
    let (times, has_first_key): (_, bool) = stored::read(&mut bytes)?;
    part.times = wider(part.times, times);
    *part.has_first_key.get_or_insert(false) |= has_first_key;
    let mut keys = Vec::new();
    while !bytes.is_empty() {
        let count: usize = stored::read(&mut bytes)?;
        part.open.states.check_room(count)?;
        let mut labels = Vec::new();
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
        let (first, segment) = (part.open.labels.len(), &mut part.open);
        segment.states.extend_to(first + count);
        segment
            .states
            .read(&(first as u32..(first + count) as u32).collect::<Vec<_>>(), &mut bytes)?;
        for (key, from, last) in labels {
            segment.labels.push(key, from);
            segment.labels.last.extend(last);
        }
    }
    Ok(())
}
