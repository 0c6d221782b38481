//! Ids for keys that hardly repeat. Each is the first row with that key, so no key is stored.

use std::hash::{BuildHasher, Hash};
use std::hint::select_unpredictable;

use arrow_array::{Array, ArrayRef};
use arrow_buffer::NullBuffer;
use fearless_simd::Level;
use foldhash::fast::RandomState;

use super::pair;
use crate::Result;
use crate::value::{Bytes, Codec, Domain, INLINE_BYTES, Value};

/// For each of `rows` rows, the first that is equal to it in all the `columns`. None is a dictionary.
pub(crate) fn first_rows(
    codecs: &[Codec],
    columns: &[ArrayRef],
    rows: usize,
    level: Level,
) -> Result<Vec<u32>> {
    let mut firsts =
        codecs.iter().zip(columns).map(|(codec, column)| in_column(codec, column, level));
    let leading = firsts.next().unwrap_or_else(|| Ok(vec![0; rows]))?;
    firsts.try_fold(leading, |before, last| {
        let last = last?;
        Ok(first_equal(rows, None, |row| pair(before[row], last[row])))
    })
}

fn in_column(codec: &Codec, array: &ArrayRef, level: Level) -> Result<Vec<u32>> {
    fn by_value<V: Value>(array: &ArrayRef, values: &V::Column) -> Vec<u32> {
        first_equal(array.len(), array.logical_nulls(), |row| V::at(values, row))
    }
    Ok(match codec.domain() {
        Domain::Word => by_value::<i64>(array, &i64::column(codec, array, level)?),
        Domain::Wide => by_value::<i128>(array, &i128::column(codec, array, level)?),
        Domain::Bytes => {
            let strings = Bytes::column(codec, array, level)?;
            let views = &strings.views()[..];
            match views.iter().all(|&view| view as u32 as usize <= INLINE_BYTES) {
                true => first_equal(array.len(), array.logical_nulls(), |row| views[row]),
                false => by_value::<Bytes>(array, &strings),
            }
        }
    })
}

/// In each round the first row to hash to a slot takes it, and those that differ from that row try
/// again. Probing would mispredict a branch for every other row.
fn first_equal<T: Hash + Eq>(
    rows: usize,
    nulls: Option<NullBuffer>,
    value: impl Fn(usize) -> T,
) -> Vec<u32> {
    let (first_null, mut pending): (_, Vec<u32>) = match &nulls {
        Some(nulls) => {
            (nulls.iter().position(|is_valid| !is_valid), nulls.inner().set_indices_u32().collect())
        }
        None => (None, (0..rows as u32).collect()),
    };
    let mut firsts = vec![first_null.unwrap_or(0) as u32; rows];
    let mut takers = vec![0; (2 * rows).next_power_of_two()];
    let hasher = RandomState::default();
    for round in 0_u64.. {
        if pending.is_empty() {
            break;
        }
        let mask = (8 * pending.len()).next_power_of_two().min(takers.len()) - 1;
        let slot =
            |&row: &u32| (hasher.hash_one((value(row as usize), round)) as usize & mask) as u32;
        let mut slots: Vec<u32> = pending.iter().map(slot).collect();
        for (&slot, &row) in slots.iter().zip(&pending).rev() {
            takers[slot as usize] = row;
        }
        slots.iter_mut().for_each(|slot| *slot = takers[*slot as usize]);
        let mut left = 0;
        for (index, &taker) in slots.iter().enumerate() {
            let row = pending[index];
            (firsts[row as usize], pending[left]) = (taker, row);
            left += select_unpredictable(value(taker as usize) == value(row as usize), 0, 1);
        }
        pending.truncate(left);
    }
    firsts
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_array::Int64Array;
    use arrow_schema::DataType;
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::TestRunner;

    use super::*;
    use crate::value::Purpose;

    #[test]
    fn each_row_finds_the_first_with_its_keys() {
        use DataType::{Decimal128, Int64, Utf8, Utf8View};
        let key = || proptest::option::of(-40..40_i64);
        let types = vec(select(vec![Int64, Decimal128(30, 0), Utf8, Utf8View]), 0..3);
        let cases = (vec([key(), key()], 0..300), types, select(&[1, 1 << 37]));
        let outcome = TestRunner::deterministic().run(&cases, |(rows, types, scale)| {
            let (mut codecs, mut columns) = (Vec::new(), Vec::new());
            for (index, of) in types.iter().enumerate() {
                let keys: Int64Array = rows.iter().map(|row| Some(row[index]? * scale)).collect();
                columns.push(arrow_cast::cast(&(Arc::new(keys) as ArrayRef), of)?);
                codecs.push(Codec::new(of, Purpose::Equality)?);
            }
            let first = |row: &[Option<i64>; 2]| {
                rows.iter().position(|other| other[..types.len()] == row[..types.len()]).unwrap()
                    as u32
            };
            let expected: Vec<_> = rows.iter().map(first).collect();
            prop_assert_eq!(first_rows(&codecs, &columns, rows.len(), Level::new())?, expected);
            Ok(())
        });
        outcome.unwrap();
    }
}
