//! The hash of an input row. Their sum is the checksum by which a stream knows the rows it has seen.
//!
//! Sums are stored, so no value's hash may ever change. DuckDB does not promise that of its own
//! `hash`, which is also slower.

use arrow_array::cast::AsArray;
use arrow_array::types::{ByteViewType, Float32Type, Float64Type};
use arrow_array::{Array, GenericByteViewArray, UInt64Array, downcast_primitive_array};
use arrow_buffer::ToByteSlice;
use arrow_schema::DataType;
use transom::{Error, Result};

use crate::bridge::{ColumnType, Memory};
use crate::ffi::{Arguments, Context, LogicalType, ScalarFunction, Vector};

// Arbitrary, from the hexadecimal digits of pi.
const SEED: u64 = 0x243f_6a88_85a3_08d3;
const MULTIPLIER: u64 = 0xa409_3822_299f_31d1;
const NULL: u64 = 0x4528_21e6_38d0_1377;

/// `transom_hash(row)`
pub struct Hash;

impl ScalarFunction for Hash {
    /// The types of the row and of the result.
    type Bound = (ColumnType, ColumnType);

    fn return_type(&self, arguments: Arguments, context: Context) -> Result<LogicalType> {
        arguments.expect(1)?;
        Ok(ColumnType::for_arrow(context, &DataType::UInt64)?.into_logical())
    }

    fn bind(&self, arguments: Arguments, context: Context) -> Result<Self::Bound> {
        let hash = ColumnType::new(self.return_type(arguments, context)?)?;
        Ok((ColumnType::new(arguments.logical_type(0)?)?, hash))
    }

    fn run(&self, (row, hash): &Self::Bound, arguments: &[Vector], result: Vector) -> Result<()> {
        // SAFETY: only the hashes are kept.
        let rows = unsafe { row.read_as(arguments[0], Memory::Borrowed)? };
        hash.write(&UInt64Array::from(words(&rows)?), result)
    }
}

/// A word for each value. Those of structs are well mixed.
fn words(array: &dyn Array) -> Result<Vec<u64>> {
    let mut words = vec![0; array.len()];
    fold::<false>(array, &mut words)?;
    if let Some(nulls) = array.nulls() {
        (!nulls.inner()).set_indices().for_each(|row| words[row] = NULL);
    }
    Ok(words)
}

/// Gives each row's word to [`Hashes`]. Those of NULLs are arbitrary.
fn fold<const MIXES: bool>(array: &dyn Array, hashes: &mut [u64]) -> Result<()> {
    let into = Hashes::<MIXES>(hashes);
    match array.data_type() {
        DataType::Boolean => into.add(array.as_boolean().values().iter().map(u64::from)),
        DataType::Float32 => into.add(floats(array.as_primitive::<Float32Type>().values())),
        DataType::Float64 => into.add(floats(array.as_primitive::<Float64Type>().values())),
        DataType::Utf8View => into.add(strings(array.as_string_view())),
        DataType::BinaryView => into.add(strings(array.as_binary_view())),
        &DataType::FixedSizeBinary(width) => {
            into.add(array.as_fixed_size_binary().value_data().chunks(width as usize).map(bytes))
        }
        DataType::LargeList(_) => {
            let lists = array.as_list::<i64>();
            let elements = words(lists.values())?;
            let list = |&[start, end]: &[i64; 2]| sequence(&elements[start as usize..end as usize]);
            into.add(lists.offsets().array_windows().map(list))
        }
        &DataType::FixedSizeList(_, size) => into
            .add(words(array.as_fixed_size_list().values())?.chunks(size as usize).map(sequence)),
        DataType::Struct(_) => {
            let mut own = vec![SEED; array.len()];
            for field in array.as_struct().columns() {
                match field.null_count() {
                    0 => fold::<true>(field, &mut own)?,
                    _ => Hashes::<true>(&mut own).add(words(field)?.into_iter()),
                }
            }
            into.add(own.into_iter())
        }
        _ => downcast_primitive_array! {
            array => into.add(array.values().iter().map(|value| bytes(value.to_byte_slice()))),
            other => return Err(Error::Invalid(format!("cannot hash values of {other}"))),
        },
    }
    Ok(())
}

/// A hash for each row. A word is mixed into it, or else replaces it.
struct Hashes<'a, const MIXES: bool>(&'a mut [u64]);

impl<const MIXES: bool> Hashes<'_, MIXES> {
    fn add(self, words: impl Iterator<Item = u64>) {
        for (hash, word) in self.0.iter_mut().zip(words) {
            *hash = if MIXES { mix(*hash, word) } else { word };
        }
    }
}

/// Values that DuckDB takes for equal get one word, since storing or exporting may swap them.
fn floats<T: Copy + Into<f64>>(values: &[T]) -> impl Iterator<Item = u64> {
    let word = |value: f64| if value.is_nan() { u64::MAX } else { (value + 0.0).to_bits() };
    values.iter().map(move |&value| word(value.into()))
}

fn strings<T: ByteViewType>(array: &GenericByteViewArray<T>) -> impl Iterator<Item = u64> {
    let word = |(row, &view): (usize, &u128)| match view as u32 {
        ..=12 => bytes(&view.to_le_bytes()),
        length => mix(bytes(array.value(row).as_ref()), length.into()),
    };
    array.views().iter().enumerate().map(word)
}

/// Up to eight bytes are their own word.
#[inline(always)]
fn bytes(bytes: &[u8]) -> u64 {
    let word = |part: &[u8]| {
        let mut padded = [0; 8];
        padded[..part.len()].copy_from_slice(part);
        u64::from_le_bytes(padded)
    };
    bytes.chunks(8).map(word).reduce(|hash, word| mix(SEED, hash) ^ word).unwrap_or(0)
}

fn sequence(words: &[u64]) -> u64 {
    words.iter().copied().fold(SEED, mix)
}

#[inline(always)]
fn mix(hash: u64, word: u64) -> u64 {
    let product = u128::from(hash ^ word) * u128::from(MULTIPLIER);
    product as u64 ^ (product >> 64) as u64
}
