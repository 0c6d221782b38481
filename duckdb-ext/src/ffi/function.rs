//! Macros, and what all kinds of function share.

use std::marker::PhantomData;
use std::ptr::null_mut;

use sys::DUCKDB_V2_FUNCTION_PARAMETER_KIND::{
    DUCKDB_V2_FUNCTION_PARAMETER_KIND_NAMED_VARIADIC as NAMED,
    DUCKDB_V2_FUNCTION_PARAMETER_KIND_POSITIONAL_VARIADIC as POSITIONAL,
    DUCKDB_V2_FUNCTION_PARAMETER_KIND_STANDARD as STANDARD,
};
use sys::DUCKDB_V2_MACRO_FUNCTION_TYPE::{
    DUCKDB_V2_MACRO_FUNCTION_TYPE_SCALAR, DUCKDB_V2_MACRO_FUNCTION_TYPE_TABLE,
};
use transom::{Error, Result};

use super::{Context, LogicalType, TypeId, Value, Vector, borrow, copy_text, sys};

owned!(MacroBuilder(duckdb_v2_macro_function_handle, duckdb_v2_macro_function_destroy));

/// The extension while it loads. Its functions go into the system catalog, never into a file.
pub struct Extension<'a> {
    pub(super) handle: sys::duckdb_v2_extension_handle,
    pub(super) context: Context<'a>,
}

/// A function that is written in SQL.
#[derive(Default)]
pub struct Macro<'a> {
    /// What it is called.
    pub name: &'a str,
    /// Its parameters, which take any type and default to NULL.
    pub parameters: &'a [&'a str],
    /// A query or an expression.
    pub body: &'a str,
    /// Whether the body is a query.
    pub is_table: bool,
    /// How it is used.
    pub help: Help<'a>,
}

/// What `duckdb_functions()` says of a function. The default is for those that users do not call.
#[derive(Clone, Copy)]
pub struct Help<'a> {
    /// What it does.
    pub description: &'a str,
    /// A statement that uses it.
    pub example: &'a str,
}

impl Default for Help<'_> {
    fn default() -> Self {
        Self {
            description: "Internal to Transom: called by the SQL that its window functions and streams expand to.",
            example: "FROM tumble('range(10)', 'range', 5, metrics => 'count(*)')",
        }
    }
}

impl Help<'_> {
    pub(super) fn add_to(self, docs: sys::duckdb_v2_function_docs_handle) -> Result<()> {
        call!(duckdb_v2_function_docs_set_description(docs, &self.description.into()))?;
        call!(duckdb_v2_function_docs_add_example(docs, &"".into(), &self.example.into()))
    }
}

impl<'a> Extension<'a> {
    pub(super) fn new(input: &'a sys::duckdb_v2_extension_input) -> Self {
        Self { handle: input.extension, context: Context::new(&input.context) }
    }

    /// Registers a macro.
    pub fn add_macro(&self, definition: &Macro) -> Result<()> {
        let kind = match definition.is_table {
            true => DUCKDB_V2_MACRO_FUNCTION_TYPE_TABLE,
            false => DUCKDB_V2_MACRO_FUNCTION_TYPE_SCALAR,
        };
        let factory = self.context.factory()?;
        let builder = MacroBuilder(get!(duckdb_v2_macro_function_create(factory, kind))?);
        call!(duckdb_v2_macro_function_set_name(builder.0, &definition.name.into()))?;
        call!(duckdb_v2_macro_function_set_body(builder.0, &definition.body.into()))?;
        let signature = get!(duckdb_v2_macro_function_get_signature(builder.0))?;
        self.accept_optional(signature, definition.parameters)?;
        definition.help.add_to(get!(duckdb_v2_macro_function_get_docs(builder.0))?)?;
        call!(duckdb_v2_extension_register_macro_function(self.handle, builder.0))
    }

    /// Adds parameters that take any type and default to NULL, so that the checks and messages are ours.
    pub(super) fn accept_optional(
        &self,
        signature: sys::duckdb_v2_function_signature_handle,
        names: &[&str],
    ) -> Result<()> {
        // A NULL of any other type would be a cast, to be bound in every call.
        let (factory, name) = (self.context.factory()?, &"\"NULL\"".into());
        let untyped = LogicalType(get!(duckdb_v2_factory_create_type_from_text(factory, name))?);
        let (any, null) = (self.any()?, Value::null(self.context, &untyped)?);
        names.iter().try_for_each(|&name| {
            let name = &name.into();
            call!(duckdb_v2_function_signature_add_parameter(
                signature, name, any.0, null.0, STANDARD
            ))
        })
    }

    /// Lets a function take any arguments and decide its type when it is bound. Only generated SQL
    /// calls these functions, and they check what they get.
    pub(super) fn accept_anything(
        &self,
        signature: sys::duckdb_v2_function_signature_handle,
    ) -> Result<()> {
        let (any, none) = (self.any()?, null_mut());
        for (name, kind) in [("arguments", POSITIONAL), ("options", NAMED)] {
            let name = &name.into();
            call!(duckdb_v2_function_signature_add_parameter(signature, name, any.0, none, kind))?;
        }
        call!(duckdb_v2_function_signature_set_return_type(signature, any.0))
    }

    fn any(&self) -> Result<LogicalType> {
        LogicalType::simple(self.context, TypeId::DUCKDB_V2_LOGICAL_TYPE_ID_ANY)
    }
}

/// Through `set`, shows a function its NULLs, and its strings as they are or else as they `collate`.
pub(super) fn set_argument_handling(
    collates: bool,
    set: impl Fn(
        sys::DUCKDB_V2_FUNCTION_PROPERTY_KEY,
        sys::DUCKDB_V2_FUNCTION_PROPERTY_VALUE,
    ) -> Result<()>,
) -> Result<()> {
    use sys::DUCKDB_V2_FUNCTION_PROPERTY_KEY::*;
    use sys::DUCKDB_V2_FUNCTION_PROPERTY_VALUE::*;
    let collation = match collates {
        true => DUCKDB_V2_FUNCTION_PROPERTY_COLLATION_HANDLING_PUSH_COMBINABLE,
        false => DUCKDB_V2_FUNCTION_PROPERTY_COLLATION_HANDLING_IGNORE,
    };
    set(DUCKDB_V2_FUNCTION_PROPERTY_COLLATION_HANDLING, collation)?;
    set(
        DUCKDB_V2_FUNCTION_PROPERTY_NULL_HANDLING,
        DUCKDB_V2_FUNCTION_PROPERTY_NULL_HANDLING_SPECIAL,
    )
}

/// Adds up the counts of the four kinds of argument: fixed or variadic, by position or by name.
fn count_arguments(get: impl FnOnce([*mut u64; 4]) -> Result<()>) -> Result<u64> {
    let mut counts = [0; 4];
    get(counts.each_mut().map(std::ptr::from_mut))?;
    Ok(counts.iter().sum())
}

/// The arguments of a call that is running, from the API's calls to `count` them and to `get` one.
pub(super) fn vectors<'a>(
    count: impl FnOnce([*mut u64; 4]) -> Result<()>,
    get: impl Fn(u64) -> Result<sys::duckdb_v2_vector_handle>,
) -> Result<Vec<Vector<'a>>> {
    let count = count_arguments(count)?;
    let mut vectors = Vec::with_capacity(count as usize);
    for index in 0..count {
        vectors.push(Vector::new(get(index)?));
    }
    Ok(vectors)
}

/// The arguments of a call that is being bound.
#[derive(Clone, Copy)]
pub struct Arguments<'a>(sys::duckdb_v2_function_bind_info_handle, PhantomData<&'a ()>);

impl<'a> Arguments<'a> {
    pub(super) fn new(handle: &'a sys::duckdb_v2_function_bind_info_handle) -> Self {
        Self(*handle, PhantomData)
    }

    /// The function that they are given to.
    ///
    /// # Safety
    /// It must have been registered with an `F` as its user data.
    pub(super) unsafe fn function<F>(self) -> Result<&'a F> {
        let function = get!(duckdb_v2_function_bind_get_user_data(self.0));
        unsafe { borrow(function) }
    }

    /// How many there are.
    pub fn count(self) -> Result<usize> {
        let count = count_arguments(|[a, b, c, d]| {
            call!(duckdb_v2_function_bind_get_arg_count(self.0, a, b, c, d))
        });
        Ok(count? as usize)
    }

    /// Each argument's name, which is empty if it was given by position.
    pub fn names(self) -> Result<Vec<String>> {
        let name = |index| get!(duckdb_v2_function_bind_get_arg_name(self.0, index as u64));
        // SAFETY: the names are borrowed from the call.
        (0..self.count()?).map(|index| name(index).map(|name| unsafe { copy_text(name) })).collect()
    }

    /// Fails unless there are exactly `expected`.
    pub fn expect(self, expected: usize) -> Result<()> {
        match self.count()? {
            count if count == expected => Ok(()),
            count => Err(Error::Invalid(format!(
                "this function is internal to Transom and takes {expected} arguments, not {count}"
            ))),
        }
    }

    /// An argument's type.
    pub fn logical_type(self, index: usize) -> Result<LogicalType> {
        get!(duckdb_v2_function_bind_get_arg_type(self.0, index as u64)).map(LogicalType)
    }

    /// The types of the arguments from `first` on.
    pub fn types(self, first: usize) -> Result<Vec<LogicalType>> {
        (first..self.count()?).map(|index| self.logical_type(index)).collect()
    }

    /// The value of a constant argument.
    pub fn value(self, index: usize) -> Result<Value> {
        get!(duckdb_v2_function_bind_get_arg_value(self.0, index as u64)).map(Value)
    }
}
