//! Moves columns between DuckDB's vectors and Arrow arrays.

mod dictionary;
mod layout;
mod long_entries;
mod read;
mod strings;
mod write;

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, LargeListArray, StructArray, new_empty_array};
use arrow_buffer::OffsetBuffer;
use arrow_schema::{DataType, Field};
use arrow_select::concat::concat;
pub use dictionary::DictionaryCache;
use layout::Layout;
pub use read::Memory;
use transom::{Error, Result};

use crate::ffi::{Context, LogicalType, Vector};

/// Structs of these fields, whose names DuckDB's type supplies.
pub fn structure(fields: Vec<ArrayRef>) -> Result<ArrayRef> {
    let unnamed = fields.iter().map(|field| Field::new("", field.data_type().clone(), true));
    Ok(Arc::new(StructArray::try_new(unnamed.collect(), fields, None)?))
}

/// Lists of the `elements` between neighbouring `offsets`.
pub fn lists(elements: ArrayRef, offsets: OffsetBuffer<i64>) -> Result<ArrayRef> {
    let field = Arc::new(Field::new_list_field(elements.data_type().clone(), true));
    Ok(Arc::new(LargeListArray::try_new(field, offsets, elements, None)?))
}

/// One list of all the values in `pieces`.
pub fn one_list(pieces: &[ArrayRef]) -> Result<ArrayRef> {
    let values = match pieces {
        [] => new_empty_array(&DataType::Null),
        _ => concat(&pieces.iter().map(AsRef::as_ref).collect::<Vec<_>>())?,
    };
    let offsets = OffsetBuffer::from_lengths([values.len()]);
    lists(values, offsets)
}

/// A DuckDB type, and how its values look in Arrow.
pub struct ColumnType {
    logical: LogicalType,
    layout: Layout,
}

impl ColumnType {
    /// Fails for the few types that have no Arrow form here.
    pub fn new(logical: LogicalType) -> Result<Self> {
        Ok(Self { layout: Layout::of(&logical)?, logical })
    }

    /// The DuckDB type for values that a kernel computes.
    pub fn for_arrow(context: Context, data_type: &DataType) -> Result<Self> {
        Self::new(layout::logical_type(context, data_type)?)
    }

    /// A struct of these fields. That is quicker than [`new`](Self::new), because DuckDB serialises
    /// each part of a type that it hands out.
    pub fn structure(context: Context, fields: &[(impl AsRef<str>, &Self)]) -> Result<Self> {
        let types: Vec<_> = fields.iter().map(|(name, of)| (name, &of.logical)).collect();
        let layout = Layout::Struct(fields.iter().map(|(_, of)| of.layout.clone()).collect());
        Ok(Self { logical: LogicalType::structure(context, &types)?, layout })
    }

    /// A list of this type.
    pub fn list(&self, context: Context) -> Result<Self> {
        let layout = Layout::List(Box::new(self.layout.clone()));
        Ok(Self { logical: self.logical.list(context)?, layout })
    }

    /// `VARCHAR`
    pub fn text(context: Context) -> Result<Self> {
        Self::for_arrow(context, &DataType::Utf8)
    }

    /// `BIGINT`
    pub fn integer(context: Context) -> Result<Self> {
        Self::for_arrow(context, &DataType::Int64)
    }

    /// DuckDB's side, to keep.
    pub fn into_logical(self) -> LogicalType {
        self.logical
    }

    /// DuckDB's side.
    pub fn logical(&self) -> &LogicalType {
        &self.logical
    }

    /// Arrow's side.
    pub fn data_type(&self) -> DataType {
        self.layout.data_type()
    }

    /// Whether the Arrow values are a private encoding, which a constant cannot be cast to.
    pub fn is_encoded(&self) -> bool {
        self.layout.is_encoded()
    }

    /// Reads an enum as its numbers, which group fastest. Only a key can be read so, or `sum` would
    /// take them.
    pub fn use_as_key(&mut self) {
        if let Layout::Ordinal { width, .. } = self.layout
            && let Some(numbers) = layout::unsigned(width)
        {
            self.layout = Layout::Plain(numbers);
        }
    }

    /// A copy of the vector's values.
    pub fn read(&self, vector: Vector) -> Result<ArrayRef> {
        // SAFETY: the array owns its memory.
        unsafe { self.read_as(vector, Memory::Owned) }
    }

    /// The vector's values.
    ///
    /// # Safety
    /// With [`Memory::Borrowed`] the array must not be read after the callback returns.
    pub unsafe fn read_as(&self, vector: Vector, memory: Memory) -> Result<ArrayRef> {
        self.check(vector)?;
        unsafe { self.read_checked(vector, None, memory) }
    }

    /// The vector's values, and with a `cache` as a dictionary where it is one.
    ///
    /// # Safety
    /// As [`read_as`](Self::read_as), and the vector must pass [`check`](Self::check).
    pub unsafe fn read_checked(
        &self,
        vector: Vector,
        cache: Option<&mut DictionaryCache>,
        memory: Memory,
    ) -> Result<ArrayRef> {
        unsafe {
            let dictionary =
                cache.map_or(Ok(None), |cache| cache.read(&self.layout, vector, memory))?;
            dictionary.map_or_else(|| read::read(&self.layout, vector, memory), Ok)
        }
    }

    /// Puts `array` into a flat vector that has as many rows.
    pub fn write(&self, array: &dyn Array, vector: Vector) -> Result<()> {
        self.check(vector)?;
        // SAFETY: the layout is the vector's.
        unsafe { write::write(&self.layout, array, None, vector) }
    }

    /// Makes it safe to treat the vector's memory as `self.layout`.
    pub fn check(&self, vector: Vector) -> Result<()> {
        let found = vector.logical_type()?;
        if found.equals(&self.logical)? {
            return Ok(());
        }
        let (found, expected) = (found.to_text()?, self.logical.to_text()?);
        Err(Error::Invalid(format!("expected a column of type {expected}, not {found}")))
    }
}
