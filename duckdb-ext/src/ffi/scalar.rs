//! Scalar functions.

use transom::Result;

use super::function::{set_argument_handling, vectors};
use super::{
    Arguments, Context, ErrorSlot, Extension, Help, LogicalType, Vector, borrow, guard, opaque, sys,
};

owned!(Builder(duckdb_v2_scalar_function_handle, duckdb_v2_scalar_function_destroy));

/// A scalar function of any arguments, which sees NULLs too.
pub trait ScalarFunction: Send + Sync + 'static {
    /// What a call site keeps between binding and running.
    type Bound: Send + Sync + 'static;
    /// Whether it gets its arguments in the form in which DuckDB compares them.
    const COLLATES: bool = false;

    /// The type of a call's result.
    fn return_type(&self, arguments: Arguments, context: Context) -> Result<LogicalType>;

    /// Checks a call.
    fn bind(&self, arguments: Arguments, context: Context) -> Result<Self::Bound>;

    /// Fills `result`, which is flat and has as many rows as each argument.
    fn run(&self, bound: &Self::Bound, arguments: &[Vector], result: Vector) -> Result<()>;
}

impl Extension<'_> {
    /// Registers a scalar function.
    pub fn add_scalar<F: ScalarFunction>(&self, name: &str, function: F) -> Result<()> {
        let factory = self.context.factory()?;
        let builder = Builder(get!(duckdb_v2_scalar_function_create(factory))?);
        let handle = builder.0;
        call!(duckdb_v2_scalar_function_set_name(handle, &name.into()))?;
        Help::default().add_to(get!(duckdb_v2_scalar_function_get_docs(handle))?)?;
        self.accept_anything(get!(duckdb_v2_scalar_function_get_signature(handle))?)?;
        call!(duckdb_v2_scalar_function_set_user_data(handle, &mut opaque(function)))?;
        set_argument_handling(F::COLLATES, |key, value| {
            call!(duckdb_v2_scalar_function_set_property(handle, key, value))
        })?;
        call!(duckdb_v2_scalar_function_set_resolve_types_callback(handle, Some(resolve::<F>)))?;
        call!(duckdb_v2_scalar_function_set_bind_callback(handle, Some(bind::<F>)))?;
        call!(duckdb_v2_scalar_function_set_exec_callback(handle, Some(run::<F>)))?;
        call!(duckdb_v2_extension_register_scalar_function(self.handle, handle))
    }
}

unsafe extern "C" fn resolve<F: ScalarFunction>(
    info: sys::duckdb_v2_function_bind_info_handle,
    result: sys::duckdb_v2_scalar_function_resolve_types_info_handle,
    context: sys::duckdb_v2_context_handle,
    error: ErrorSlot,
) {
    guard(error, || {
        let arguments = Arguments::new(&info);
        // SAFETY: `add_scalar` stored an `F`.
        let function: &F = unsafe { arguments.function()? };
        let returned = function.return_type(arguments, Context::new(&context))?;
        call!(duckdb_v2_scalar_function_resolve_types_set_return_type(result, returned.0))
    });
}

unsafe extern "C" fn bind<F: ScalarFunction>(
    info: sys::duckdb_v2_function_bind_info_handle,
    result: sys::duckdb_v2_scalar_function_bind_info_handle,
    context: sys::duckdb_v2_context_handle,
    error: ErrorSlot,
) {
    guard(error, || {
        let arguments = Arguments::new(&info);
        // SAFETY: `add_scalar` stored an `F`.
        let function: &F = unsafe { arguments.function()? };
        let bound = function.bind(arguments, Context::new(&context))?;
        call!(duckdb_v2_scalar_function_bind_set_bind_data(result, &mut opaque(bound)))
    });
}

unsafe extern "C" fn run<F: ScalarFunction>(
    info: sys::duckdb_v2_scalar_function_exec_info_handle,
    _: sys::duckdb_v2_context_handle,
    error: ErrorSlot,
) {
    guard(error, || {
        let function = get!(duckdb_v2_scalar_function_exec_get_user_data(info));
        let bound = get!(duckdb_v2_scalar_function_exec_get_bind_data(info));
        // SAFETY: `add_scalar` and `bind` stored these types.
        let (function, bound): (&F, &F::Bound) = unsafe { (borrow(function)?, borrow(bound)?) };
        let arguments = vectors(
            |[a, b, c, d]| call!(duckdb_v2_scalar_function_exec_get_arg_count(info, a, b, c, d)),
            |index| get!(duckdb_v2_scalar_function_exec_get_arg(info, index)),
        )?;
        let result = Vector::new(get!(duckdb_v2_scalar_function_exec_get_result(info))?);
        result.resize(get!(duckdb_v2_scalar_function_exec_get_row_count(info))? as usize)?;
        function.run(bound, &arguments, result)
    });
}
