//! Values to bytes and back, in postcard's stable wire format.

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// Appends `value` to `out`.
pub(crate) fn write<T: Serialize + ?Sized>(value: &T, out: &mut Vec<u8>) -> Result<()> {
    postcard::to_extend(value, out).map_err(|error| Error::External(error.into()))
}

/// Takes one value from the front of `bytes`.
pub(crate) fn read<'a, T: Deserialize<'a>>(bytes: &mut &'a [u8]) -> Result<T> {
    let (value, rest) =
        postcard::take_from_bytes(bytes).map_err(|error| corrupt(&error.to_string()))?;
    *bytes = rest;
    Ok(value)
}

/// The error for stored bytes that make no sense.
pub(crate) fn corrupt(detail: &str) -> Error {
    Error::Snapshot(format!(
        "it is corrupt ({detail}); use an earlier copy, or start again from the input"
    ))
}
