//! Pragmas that expand to statements, which DuckDB runs in one transaction.

use transom::Result;

use super::{Arguments, Context, ErrorSlot, Extension, Help, guard, opaque, sys};

owned!(Builder(duckdb_v2_pragma_function_handle, duckdb_v2_pragma_function_destroy));

impl Extension<'_> {
    /// Registers a pragma. `expand` gets an argument for each parameter, NULL if it was left out.
    pub fn add_pragma<F>(
        &self,
        name: &str,
        parameters: &[&str],
        help: Help,
        expand: F,
    ) -> Result<()>
    where
        F: Fn(Arguments, Context) -> Result<String> + Send + Sync + 'static,
    {
        let factory = self.context.factory()?;
        let builder = Builder(get!(duckdb_v2_pragma_function_create(factory))?);
        let handle = builder.0;
        call!(duckdb_v2_pragma_function_set_name(handle, &name.into()))?;
        help.add_to(get!(duckdb_v2_pragma_function_get_docs(handle))?)?;
        self.accept_optional(get!(duckdb_v2_pragma_function_get_signature(handle))?, parameters)?;
        call!(duckdb_v2_pragma_function_set_user_data(handle, &mut opaque(expand)))?;
        call!(duckdb_v2_pragma_function_set_query_callback(handle, Some(query::<F>)))?;
        call!(duckdb_v2_extension_register_pragma_function(self.handle, handle))
    }
}

unsafe extern "C" fn query<F: Fn(Arguments, Context) -> Result<String>>(
    info: sys::duckdb_v2_function_bind_info_handle,
    result: sys::duckdb_v2_pragma_function_query_info_handle,
    context: sys::duckdb_v2_context_handle,
    error: ErrorSlot,
) {
    guard(error, || {
        let arguments = Arguments::new(&info);
        // SAFETY: `add_pragma` stored an `F`.
        let expand: &F = unsafe { arguments.function()? };
        let statements = expand(arguments, Context::new(&context))?;
        call!(duckdb_v2_pragma_function_query_set_query(result, &(&statements).into()))
    });
}
