//! DuckDB's types.

use std::ptr::null;

use transom::Result;

use super::value::render;
use super::{Context, Value, copy_text, sys};

/// The kind of a [`LogicalType`].
pub type TypeId = sys::DUCKDB_V2_LOGICAL_TYPE_ID;

owned! {
    /// A type with its parameters.
    pub LogicalType(duckdb_v2_logical_type_handle, duckdb_v2_logical_type_destroy)
}

owned!(QualifiedName(duckdb_v2_qname_handle, duckdb_v2_qname_destroy));

// SAFETY: a type is immutable, and its parts are counted atomically.
unsafe impl Send for LogicalType {}
// SAFETY: as above.
unsafe impl Sync for LogicalType {}

impl LogicalType {
    /// A type without parameters.
    pub fn simple(context: Context, id: TypeId) -> Result<Self> {
        Self::with_parameters(context, id, None, &[])
    }

    /// The type `schema.name` in the catalog, as the connection's transaction sees it.
    pub fn find(context: Context, schema: &str, name: &str) -> Result<Self> {
        let (factory, parts) = (context.factory()?, [schema.into(), name.into()]);
        let name = QualifiedName(get!(duckdb_v2_qname_create(parts.as_ptr(), 2))?);
        get!(duckdb_v2_factory_create_type_from_name(factory, name.0, null(), null(), 0)).map(Self)
    }

    /// `DECIMAL(precision, scale)`
    pub fn decimal(context: Context, precision: u8, scale: i8) -> Result<Self> {
        let parameters =
            [Value::integer(context, precision.into())?, Value::integer(context, scale.into())?];
        Self::with_parameters(context, TypeId::DUCKDB_V2_LOGICAL_TYPE_ID_DECIMAL, None, &parameters)
    }

    /// A list of this type.
    pub fn list(&self, context: Context) -> Result<Self> {
        let element = Value::of_type(context, self)?;
        Self::with_parameters(context, TypeId::DUCKDB_V2_LOGICAL_TYPE_ID_LIST, None, &[element])
    }

    /// A struct with these fields.
    pub fn structure(context: Context, fields: &[(impl AsRef<str>, &Self)]) -> Result<Self> {
        let names: Vec<_> = fields.iter().map(|(name, _)| name.as_ref().into()).collect();
        let types = fields.iter().map(|(_, of)| Value::of_type(context, of));
        let types = types.collect::<Result<Vec<_>>>()?;
        let id = TypeId::DUCKDB_V2_LOGICAL_TYPE_ID_STRUCT;
        Self::with_parameters(context, id, Some(&names), &types)
    }

    fn with_parameters(
        context: Context,
        id: TypeId,
        names: Option<&[sys::duckdb_v2_str]>,
        values: &[Value],
    ) -> Result<Self> {
        let (factory, names) = (context.factory()?, names.map_or(null(), <[_]>::as_ptr));
        let values: Vec<_> = values.iter().map(|value| value.0).collect();
        let (pointer, count) = (values.as_ptr(), values.len() as u64);
        get!(duckdb_v2_factory_create_type_from_id(factory, id, names, pointer, count)).map(Self)
    }

    /// Another handle to the same type.
    pub fn copy(&self) -> Result<Self> {
        get!(duckdb_v2_logical_type_copy(self.0)).map(Self)
    }

    /// The kind.
    pub fn id(&self) -> Result<TypeId> {
        get!(duckdb_v2_logical_type_get_id(self.0))
    }

    /// Whether both are the same type.
    pub fn equals(&self, other: &Self) -> Result<bool> {
        get!(duckdb_v2_logical_type_is_equal(self.0, other.0))
    }

    /// The type as SQL.
    pub fn to_text(&self) -> Result<String> {
        render(|buffer, capacity| get!(duckdb_v2_logical_type_to_text(self.0, buffer, capacity)))
    }

    /// How many fields, members, labels or other parameters it has.
    pub fn parameter_count(&self) -> Result<usize> {
        Ok(get!(duckdb_v2_logical_type_get_param_count(self.0))? as usize)
    }

    /// A parameter's name, which may be empty, and its value.
    pub fn parameter(&self, index: usize) -> Result<(String, Value)> {
        let mut name = sys::duckdb_v2_str::default();
        let value = get!(duckdb_v2_logical_type_get_param(self.0, index as u64, &mut name))?;
        // SAFETY: the name is borrowed from `self`.
        Ok((unsafe { copy_text(name) }, Value(value)))
    }

    /// The names of a struct's fields.
    pub fn field_names(&self) -> Result<Vec<String>> {
        (0..self.parameter_count()?).map(|index| Ok(self.parameter(index)?.0)).collect()
    }

    /// The names and types of a struct's fields.
    pub fn fields(&self) -> Result<Vec<(String, Self)>> {
        let field = |(name, of): (String, Value)| Ok((name, of.to_type()?));
        (0..self.parameter_count()?).map(|index| self.parameter(index).and_then(field)).collect()
    }

    /// A parameter that is a type.
    pub fn child(&self, index: usize) -> Result<Self> {
        self.parameter(index)?.1.to_type()
    }
}
