//! Aggregate functions over a whole input.

use std::ffi::c_void;
use std::sync::Mutex;

use sys::DUCKDB_V2_FUNCTION_PROPERTY_KEY::DUCKDB_V2_FUNCTION_PROPERTY_AGG_ORDER_DEPENDENT as ORDER_DEPENDENT;
use sys::DUCKDB_V2_FUNCTION_PROPERTY_VALUE::DUCKDB_V2_FUNCTION_PROPERTY_AGG_ORDER_DEPENDENT_NO as NO;
use transom::{Error, Result};

use super::function::{set_argument_handling, vectors};
use super::{
    Arguments, Context, ErrorSlot, Extension, Help, LogicalType, Vector, borrow, drop_boxed, guard,
    opaque, sys,
};
use crate::handle::lock;

owned!(Builder(duckdb_v2_aggregate_function_handle, duckdb_v2_aggregate_function_destroy));

/// An aggregate of any arguments, without `GROUP BY`. Each thread fills a state of its own.
pub trait AggregateFunction: Send + Sync + 'static {
    /// What a call site keeps between binding and running.
    type Bound: Send + Sync + 'static;
    /// What has been aggregated. It lives until DuckDB drops the plan or runs it again.
    type State: Default + Send + 'static;

    /// Checks a call, and gives the type of its result.
    fn bind(&self, arguments: Arguments, context: Context) -> Result<(Self::Bound, LogicalType)>;

    /// Takes a chunk of at least one row.
    fn update(bound: &Self::Bound, state: &mut Self::State, arguments: &[Vector]) -> Result<()>;

    /// Takes over another thread's state.
    fn combine(state: &mut Self::State, other: Self::State);

    /// Fills `result`, which is flat and has one row.
    fn finalize(bound: &Self::Bound, state: &mut Self::State, result: Vector) -> Result<()>;
}

impl Extension<'_> {
    /// Registers an aggregate function.
    pub fn add_aggregate<F: AggregateFunction>(&self, name: &str, function: F) -> Result<()> {
        let factory = self.context.factory()?;
        let builder = Builder(get!(duckdb_v2_aggregate_function_create(factory))?);
        let handle = builder.0;
        call!(duckdb_v2_aggregate_function_set_name(handle, &name.into()))?;
        Help::default().add_to(get!(duckdb_v2_aggregate_function_get_docs(handle))?)?;
        self.accept_anything(get!(duckdb_v2_aggregate_function_get_signature(handle))?)?;
        call!(duckdb_v2_aggregate_function_set_user_data(handle, &mut opaque(function)))?;
        let set = |key, value| call!(duckdb_v2_aggregate_function_set_property(handle, key, value));
        set_argument_handling(false, set)?;
        // Where order matters, rows bring their positions.
        set(ORDER_DEPENDENT, NO)?;
        call!(duckdb_v2_aggregate_function_set_bind_callback(handle, Some(bind::<F>)))?;
        call!(duckdb_v2_aggregate_function_set_size_callback(handle, Some(size)))?;
        call!(duckdb_v2_aggregate_function_set_init_callback(handle, Some(init::<F>)))?;
        call!(duckdb_v2_aggregate_function_set_update_callback(handle, Some(update::<F>)))?;
        call!(duckdb_v2_aggregate_function_set_combine_callback(handle, Some(combine::<F>)))?;
        call!(duckdb_v2_aggregate_function_set_finalize_callback(handle, Some(finalize::<F>)))?;
        call!(duckdb_v2_aggregate_function_set_destroy_callback(handle, Some(destroy::<F>)))?;
        call!(duckdb_v2_extension_register_aggregate_function(self.handle, handle))
    }
}

/// DuckDB's storage for one state. It holds a boxed [`Cell`], and may be unaligned.
type Slot = *mut c_void;

/// A state, until it is combined into another.
///
/// The API asks `combine` to leave its source as it is, but a copy would double a query's memory.
/// Only `OVER` uses a source again, and it then gets an error rather than an empty state.
type Cell<F> = Mutex<Option<<F as AggregateFunction>::State>>;

fn reused() -> Error {
    Error::Invalid("this aggregate is internal to Transom and cannot be used with OVER".into())
}

/// # Safety
/// `slots` must point to `count` slots.
unsafe fn slots<'a>(slots: *mut Slot, count: u64) -> &'a [Slot] {
    if count == 0 { &[] } else { unsafe { std::slice::from_raw_parts(slots, count as usize) } }
}

/// # Safety
/// [`init`] must have filled the slot.
unsafe fn cell<'a, F: AggregateFunction>(slot: Slot) -> &'a Cell<F> {
    unsafe { &*slot.cast::<*const Cell<F>>().read_unaligned() }
}

/// DuckDB groups an aggregate whose input refers to an enclosing query.
fn grouped() -> Error {
    Error::Invalid(
        "a window function's arguments cannot use columns of an enclosing query. Put the column \
         in `by` and join on it instead"
            .into(),
    )
}

unsafe extern "C" fn bind<F: AggregateFunction>(
    info: sys::duckdb_v2_function_bind_info_handle,
    result: sys::duckdb_v2_aggregate_function_bind_info_handle,
    context: sys::duckdb_v2_context_handle,
    error: ErrorSlot,
) {
    guard(error, || {
        let arguments = Arguments::new(&info);
        // SAFETY: `add_aggregate` stored an `F`.
        let function: &F = unsafe { arguments.function()? };
        let (bound, returned) = function.bind(arguments, Context::new(&context))?;
        call!(duckdb_v2_aggregate_function_bind_set_return_type(result, returned.0))?;
        call!(duckdb_v2_function_bind_set_bind_data(info, &mut opaque(bound)))
    });
}

unsafe extern "C" fn size(
    info: sys::duckdb_v2_aggregate_function_size_info_handle,
    error: ErrorSlot,
) {
    let bytes = size_of::<*const c_void>() as u64;
    guard(error, || call!(duckdb_v2_aggregate_function_size_set_state_size(info, bytes)));
}

unsafe extern "C" fn init<F: AggregateFunction>(
    info: sys::duckdb_v2_aggregate_function_init_info_handle,
    error: ErrorSlot,
) {
    guard(error, || {
        let states = get!(duckdb_v2_aggregate_function_init_get_states(info))?;
        let count = get!(duckdb_v2_aggregate_function_init_get_state_count(info))?;
        // SAFETY: each slot has the size that `size` asked for.
        unsafe {
            for slot in slots(states, count) {
                let cell = Box::new(Mutex::new(Some(F::State::default())));
                slot.cast::<*mut Cell<F>>().write_unaligned(Box::into_raw(cell));
            }
        }
        Ok(())
    });
}

unsafe extern "C" fn update<F: AggregateFunction>(
    info: sys::duckdb_v2_aggregate_function_update_info_handle,
    error: ErrorSlot,
) {
    guard(error, || {
        let bound = get!(duckdb_v2_aggregate_function_update_get_bind_data(info));
        let states = get!(duckdb_v2_aggregate_function_update_get_states(info))?;
        let rows = get!(duckdb_v2_aggregate_function_update_get_row_count(info))?;
        // SAFETY: `bind` stored this type, and there is a slot for each row.
        let (bound, states): (&F::Bound, _) = unsafe { (borrow(bound)?, slots(states, rows)) };
        let Some(&slot) = states.first() else { return Ok(()) };
        // All are equal if each equals the next, and `memcmp` is the fastest way to see that.
        // SAFETY: a pointer has an address's layout.
        let addresses =
            unsafe { std::slice::from_raw_parts(states.as_ptr().cast::<usize>(), states.len()) };
        if addresses[1..] != addresses[..addresses.len() - 1] {
            return Err(grouped());
        }
        let arguments = vectors(
            |[a, b, c, d]| {
                call!(duckdb_v2_aggregate_function_update_get_arg_count(info, a, b, c, d))
            },
            |index| get!(duckdb_v2_aggregate_function_update_get_arg(info, index)),
        )?;
        // SAFETY: DuckDB initialises a state before it uses it.
        let mut state = lock(unsafe { cell::<F>(slot) });
        F::update(bound, state.as_mut().ok_or_else(reused)?, &arguments)
    });
}

unsafe extern "C" fn combine<F: AggregateFunction>(
    info: sys::duckdb_v2_aggregate_function_combine_info_handle,
    error: ErrorSlot,
) {
    guard(error, || {
        let sources = get!(duckdb_v2_aggregate_function_combine_get_sources(info))?;
        let targets = get!(duckdb_v2_aggregate_function_combine_get_targets(info))?;
        let count = get!(duckdb_v2_aggregate_function_combine_get_state_count(info))?;
        // SAFETY: both are `count` initialised slots.
        unsafe {
            for (&source, &target) in slots(sources, count).iter().zip(slots(targets, count)) {
                let other = lock(cell::<F>(source)).take().ok_or_else(reused)?;
                F::combine(lock(cell::<F>(target)).as_mut().ok_or_else(reused)?, other);
            }
        }
        Ok(())
    });
}

unsafe extern "C" fn finalize<F: AggregateFunction>(
    info: sys::duckdb_v2_aggregate_function_finalize_info_handle,
    error: ErrorSlot,
) {
    guard(error, || {
        let bound = get!(duckdb_v2_aggregate_function_finalize_get_bind_data(info));
        let states = get!(duckdb_v2_aggregate_function_finalize_get_states(info))?;
        let count = get!(duckdb_v2_aggregate_function_finalize_get_state_count(info))?;
        if count != 1 || get!(duckdb_v2_aggregate_function_finalize_get_result_offset(info))? != 0 {
            return Err(grouped());
        }
        let result = Vector::new(get!(duckdb_v2_aggregate_function_finalize_get_result(info))?);
        result.resize(1)?;
        // SAFETY: `bind` stored this type, and there is one initialised slot.
        let (bound, state): (&F::Bound, _) = unsafe { (borrow(bound)?, cell::<F>(*states)) };
        F::finalize(bound, lock(state).as_mut().ok_or_else(reused)?, result)
    });
}

unsafe extern "C" fn destroy<F: AggregateFunction>(
    info: sys::duckdb_v2_aggregate_function_destroy_info_handle,
    error: ErrorSlot,
) {
    guard(error, || {
        let states = get!(duckdb_v2_aggregate_function_destroy_get_states(info))?;
        let count = get!(duckdb_v2_aggregate_function_destroy_get_state_count(info))?;
        // SAFETY: DuckDB destroys each initialised state once.
        unsafe {
            for slot in slots(states, count) {
                drop_boxed::<Cell<F>>(slot.cast::<*mut c_void>().read_unaligned());
            }
        }
        Ok(())
    });
}
