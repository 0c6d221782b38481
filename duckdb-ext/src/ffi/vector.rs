//! The columns that functions read and write.

use std::marker::PhantomData;

use sys::DUCKDB_V2_VECTOR_TYPE::DUCKDB_V2_VECTOR_TYPE_OTHER;
use transom::Result;

use super::{LogicalType, Value, sys};

/// The most rows that a table function returns at once.
pub const CHUNK_ROWS: usize = 2048;

/// A column of a chunk, borrowed for the length of a callback.
#[derive(Clone, Copy)]
pub struct Vector<'a>(sys::duckdb_v2_vector_handle, PhantomData<&'a ()>);

/// A vector's storage. Row `i` is in slot `selection[i]`, or in slot `i` without a selection.
pub struct View<'a> {
    /// The slots. Those of NULLs, and those that no row selects, hold anything.
    pub data: *const u8,
    /// A bit for each slot, set if it is not NULL. Null if none is.
    pub validity: *const u64,
    /// The slot of each row.
    pub selection: Option<&'a [u32]>,
    /// The number of rows.
    pub rows: usize,
}

impl<'a> Vector<'a> {
    pub(super) fn new(handle: sys::duckdb_v2_vector_handle) -> Self {
        Self(handle, PhantomData)
    }

    /// The type of its values.
    pub fn logical_type(self) -> Result<LogicalType> {
        get!(duckdb_v2_vector_get_logical_type(self.0)).map(LogicalType)
    }

    fn is_compressed(self) -> Result<bool> {
        Ok(get!(duckdb_v2_vector_get_vector_type(self.0))? == DUCKDB_V2_VECTOR_TYPE_OTHER)
    }

    /// The first of some integers, if they are kept as a sequence that counts up by one.
    pub fn counts_from(self) -> Result<Option<i64>> {
        // Integers have no other compressed form.
        if !self.is_compressed()? || self.rows()? < 2 {
            return Ok(None);
        }
        let (first, second) = (self.integer()?, self.value(1)?.to_integer()?);
        Ok((first.checked_add(1) == Some(second)).then_some(first))
    }

    /// The storage, decompressed if need be.
    pub fn view(self) -> Result<View<'a>> {
        // A constant's selection is a shared run of zeros, only as long as a chunk.
        if self.is_compressed()? || self.rows()? > CHUNK_ROWS {
            self.flatten()?;
        }
        let view = get!(duckdb_v2_vector_get_view(self.0))?;
        let rows = view.count as usize;
        // SAFETY: a selection has an entry for each row.
        let selection =
            (!view.sel.is_null()).then(|| unsafe { std::slice::from_raw_parts(view.sel, rows) });
        Ok(View { data: view.data.cast(), validity: view.validity, selection, rows })
    }

    /// Gives each row, here and in all children, its own slot.
    pub fn flatten(self) -> Result<()> {
        call!(duckdb_v2_vector_flatten(self.0))
    }

    /// The number of rows.
    pub fn rows(self) -> Result<usize> {
        Ok(get!(duckdb_v2_vector_get_size(self.0))? as usize)
    }

    /// Sets the number of rows, keeping those that it has. Earlier pointers become invalid.
    pub fn resize(self, rows: usize) -> Result<()> {
        call!(duckdb_v2_vector_set_size(self.0, rows as u64))
    }

    /// A struct's field, with a row for each of the struct's.
    pub fn field(self, index: usize) -> Result<Self> {
        // The children of a dictionary or a constant are its entries', not its rows'.
        self.flatten()?;
        self.child(index)
    }

    /// How many [children](Self::child) it has.
    pub fn child_count(self) -> Result<usize> {
        Ok(get!(duckdb_v2_vector_get_child_count(self.0))? as usize)
    }

    /// A field of a flat struct, or at index 0 the elements of a list.
    pub fn child(self, index: usize) -> Result<Self> {
        get!(duckdb_v2_vector_get_child(self.0, index as u64)).map(Self::new)
    }

    /// One row's value.
    pub fn value(self, row: usize) -> Result<Value> {
        get!(duckdb_v2_vector_get_value(self.0, row as u64)).map(Value)
    }

    /// The first row, as an integer.
    pub fn integer(self) -> Result<i64> {
        self.value(0)?.to_integer()
    }

    /// Makes it `rows` times one value.
    pub fn repeat(self, value: &Value, rows: usize) -> Result<()> {
        call!(duckdb_v2_vector_make_constant(self.0, value.0, rows as u64))
    }

    /// Makes a row of a flat vector NULL, in its fields too.
    pub fn set_null(self, row: usize) -> Result<()> {
        call!(duckdb_v2_vector_set_null(self.0, row as u64))
    }

    /// The slots of a flat vector.
    pub fn data_mut(self) -> Result<*mut u8> {
        Ok(get!(duckdb_v2_vector_get_data_mutable(self.0))?.cast())
    }

    /// The validity bits of a flat vector.
    pub fn validity_mut(self) -> Result<*mut u64> {
        get!(duckdb_v2_vector_flat_get_validity_mutable(self.0))
    }

    /// Room for the bytes of long strings, which lives as long as the vector's values.
    pub fn allocate(self, bytes: usize) -> Result<*mut u8> {
        let arena = get!(duckdb_v2_vector_get_arena(self.0))?;
        get!(duckdb_v2_arena_allocate(arena, bytes as u64))
    }
}
