//! Parallel table functions without arguments.

use sys::DUCKDB_V2_ORDER_PRESERVATION::DUCKDB_V2_ORDER_PRESERVATION_NO_ORDER as NO_ORDER;
use transom::Result;

use super::{
    Context, ErrorSlot, Extension, Help, LogicalType, TypeId, Vector, borrow, guard, opaque, sys,
};

owned!(Builder(duckdb_v2_table_function_handle, duckdb_v2_table_function_destroy));

/// One scan of a table function with one `BIGINT` column, which all threads run, in no order.
pub trait Source: Default + Send + Sync + 'static {
    /// The column's name.
    const COLUMN: &str;
    /// The number of rows that the planner expects.
    const ESTIMATE: u64;
    /// One thread's part of the scan.
    type Local: Send + Sync + 'static;

    /// Starts a thread's part.
    fn local(&self) -> Self::Local;

    /// Fills `column`. Leaving it empty ends the thread's part.
    fn next(local: &Self::Local, column: Vector, context: Context) -> Result<()>;

    /// How much is done, from 0 to 1.
    fn progress(&self) -> f64;
}

impl Extension<'_> {
    /// Registers a table function.
    pub fn add_source<S: Source>(&self, name: &str) -> Result<()> {
        let factory = self.context.factory()?;
        let builder = Builder(get!(duckdb_v2_table_function_create(factory))?);
        let handle = builder.0;
        call!(duckdb_v2_table_function_set_name(handle, &name.into()))?;
        Help::default().add_to(get!(duckdb_v2_table_function_get_docs(handle))?)?;
        call!(duckdb_v2_table_function_set_bind_callback(handle, Some(bind::<S>)))?;
        call!(duckdb_v2_table_function_set_init_global_callback(handle, Some(start::<S>)))?;
        call!(duckdb_v2_table_function_set_init_local_callback(handle, Some(start_local::<S>)))?;
        call!(duckdb_v2_table_function_set_exec_callback(handle, Some(next::<S>)))?;
        call!(duckdb_v2_table_function_set_progress_callback(handle, Some(progress::<S>)))?;
        call!(duckdb_v2_extension_register_table_function(self.handle, handle))
    }
}

unsafe extern "C" fn bind<S: Source>(
    _: sys::duckdb_v2_function_bind_info_handle,
    result: sys::duckdb_v2_table_function_bind_info_handle,
    context: sys::duckdb_v2_context_handle,
    error: ErrorSlot,
) {
    guard(error, || {
        let id = TypeId::DUCKDB_V2_LOGICAL_TYPE_ID_BIGINT;
        let (name, column) = (S::COLUMN.into(), LogicalType::simple(Context::new(&context), id)?);
        call!(duckdb_v2_table_function_bind_add_result_column(result, &name, column.0))?;
        call!(duckdb_v2_table_function_bind_set_cardinality(result, S::ESTIMATE, false))?;
        call!(duckdb_v2_table_function_bind_set_order_preservation(result, NO_ORDER))
    });
}

unsafe extern "C" fn start<S: Source>(
    info: sys::duckdb_v2_table_function_init_global_info_handle,
    _: sys::duckdb_v2_context_handle,
    error: ErrorSlot,
) {
    guard(error, || {
        let scan = &mut opaque(S::default());
        call!(duckdb_v2_table_function_init_global_set_global_state(info, scan))?;
        // DuckDB lowers this to its `threads` setting.
        call!(duckdb_v2_table_function_init_global_set_max_threads(info, u32::MAX.into()))
    });
}

unsafe extern "C" fn start_local<S: Source>(
    info: sys::duckdb_v2_table_function_init_local_info_handle,
    _: sys::duckdb_v2_context_handle,
    error: ErrorSlot,
) {
    guard(error, || {
        let scan = get!(duckdb_v2_table_function_init_local_get_global_state(info));
        // SAFETY: `start` stored an `S`.
        let local = unsafe { borrow::<S>(scan)? }.local();
        call!(duckdb_v2_table_function_init_local_set_local_state(info, &mut opaque(local)))
    });
}

unsafe extern "C" fn next<S: Source>(
    info: sys::duckdb_v2_table_function_exec_info_handle,
    context: sys::duckdb_v2_context_handle,
    error: ErrorSlot,
) {
    guard(error, || {
        let local = get!(duckdb_v2_table_function_exec_get_local_state(info));
        let chunk = get!(duckdb_v2_table_function_exec_get_output_chunk(info))?;
        let column = Vector::new(get!(duckdb_v2_data_chunk_get_vector(chunk, 0))?);
        // SAFETY: `start_local` stored this type.
        S::next(unsafe { borrow(local)? }, column, Context::new(&context))
    });
}

unsafe extern "C" fn progress<S: Source>(
    info: sys::duckdb_v2_table_function_progress_info_handle,
    _: sys::duckdb_v2_context_handle,
    error: ErrorSlot,
) {
    guard(error, || {
        let scan = get!(duckdb_v2_table_function_progress_get_global_state(info));
        // SAFETY: `start` stored an `S`.
        let done = unsafe { borrow::<S>(scan) }.map_or(0.0, S::progress);
        call!(duckdb_v2_table_function_progress_set_progress(info, done))
    });
}
