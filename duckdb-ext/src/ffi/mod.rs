//! A safe layer over the calls of DuckDB's C API (version 2) that the extension uses.
//!
//! Every handle in this module comes from DuckDB and is wrapped so that it cannot outlive its
//! owner: owned ones are destroyed on drop, borrowed ones carry the callback's lifetime. That is
//! what makes the calls behind [`call!`] and [`get!`] sound.

use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};

use libduckdb_sys::v2 as sys;
use sys::DUCKDB_V2_ERROR::{DUCKDB_V2_ERROR_INPUT_INVALID, DUCKDB_V2_ERROR_NONE};
use transom::{Error, Result};

/// Calls an API function whose last parameter is the error slot.
macro_rules! call {
    ($function:ident($($argument:expr),* $(,)?)) => {{
        let mut error = std::ptr::null_mut();
        // SAFETY: see the module's documentation.
        let code = unsafe { libduckdb_sys::v2::$function($($argument,)* &mut error) };
        $crate::ffi::check(code, error)
    }};
}

/// Calls an API function that ends with an output parameter and the error slot.
macro_rules! get {
    ($function:ident($($argument:expr),* $(,)?)) => {{
        let mut output = std::mem::MaybeUninit::uninit();
        // SAFETY: a call that succeeds has written its output.
        call!($function($($argument,)* output.as_mut_ptr())).map(|()| unsafe { output.assume_init() })
    }};
}

/// Declares a handle that is destroyed on drop.
macro_rules! owned {
    ($(#[$meta:meta])* $visibility:vis $name:ident($handle:ident, $destroy:ident)) => {
        $(#[$meta])*
        $visibility struct $name(pub(super) libduckdb_sys::v2::$handle);

        impl Drop for $name {
            fn drop(&mut self) {
                // SAFETY: the handle is ours and is not used again.
                unsafe { libduckdb_sys::v2::$destroy(&mut self.0) };
            }
        }
    };
}

mod aggregate;
mod context;
mod function;
mod pragma;
mod scalar;
mod source;
mod types;
mod value;
mod vector;

pub use aggregate::AggregateFunction;
pub use context::Context;
pub use function::{Arguments, Extension, Help, Macro};
pub use scalar::ScalarFunction;
pub use source::Source;
pub use types::{LogicalType, TypeId};
pub use value::Value;
pub use vector::{CHUNK_ROWS, Vector, View};

type ErrorSlot = *mut sys::duckdb_v2_error_info_handle;

owned!(ErrorInfo(duckdb_v2_error_info_handle, duckdb_v2_error_info_destroy));

#[inline]
fn check(code: sys::DUCKDB_V2_ERROR, error: sys::duckdb_v2_error_info_handle) -> Result<()> {
    if code == DUCKDB_V2_ERROR_NONE { Ok(()) } else { Err(failure(&ErrorInfo(error))) }
}

#[cold]
fn failure(error: &ErrorInfo) -> Error {
    let mut text = sys::duckdb_v2_str::default();
    // SAFETY: the text is borrowed from `error`, which is still alive when it is copied.
    Error::Invalid(unsafe {
        // Without the kind of error, which DuckDB puts before the message again.
        sys::duckdb_v2_error_info_get_raw_text(error.0, &mut text);
        copy_text(text)
    })
}

/// # Safety
/// The owner of `text` must be alive.
unsafe fn copy_text(text: sys::duckdb_v2_str) -> String {
    if text.ptr.is_null() {
        return String::new();
    }
    let bytes = unsafe { std::slice::from_raw_parts(text.ptr.cast(), text.len as usize) };
    String::from_utf8_lossy(bytes).into_owned()
}

/// Runs the body of a callback. A panic must not unwind into DuckDB, and some error codes
/// invalidate the database, so every failure is reported as invalid input.
fn guard(slot: ErrorSlot, body: impl FnOnce() -> Result<()>) {
    let message = match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => return,
        Ok(Err(error)) => error.to_string(),
        Err(panic) => {
            let text = panic.downcast_ref::<String>().map(String::as_str);
            let cause = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
            format!("a bug in Transom stopped this query ({cause}). Please report it")
        }
    };
    // SAFETY: DuckDB passes every callback a slot that holds a live error.
    unsafe {
        sys::duckdb_v2_error_info_set_code(*slot, DUCKDB_V2_ERROR_INPUT_INVALID);
        sys::duckdb_v2_error_info_set_text(*slot, &(&message).into());
    }
}

/// Hands `value` over to DuckDB, which drops it on any thread.
fn opaque<T: Send + Sync + 'static>(value: T) -> sys::duckdb_v2_opaque {
    let ptr = Box::into_raw(Box::new(value)).cast();
    sys::duckdb_v2_opaque { ptr, destroy: Some(drop_boxed::<T>), equals: None }
}

/// # Safety
/// `pointer` must come from `Box::<T>::into_raw`, and not be used again.
unsafe extern "C" fn drop_boxed<T>(pointer: *mut c_void) {
    // A destructor has nowhere to report a panic.
    let _ = catch_unwind(AssertUnwindSafe(|| drop(unsafe { Box::from_raw(pointer.cast::<T>()) })));
}

/// # Safety
/// `pointer` must be null or what [`opaque`] made of a `T` that DuckDB still holds.
unsafe fn borrow<'a, T>(pointer: Result<*mut c_void>) -> Result<&'a T> {
    let value = unsafe { pointer?.cast::<T>().as_ref() };
    value.ok_or_else(|| Error::Invalid("DuckDB ran a Transom function without binding it".into()))
}

/// The entry point, which DuckDB finds by the name of the extension's file.
///
/// # Safety
/// Only DuckDB may call this.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn transom_init_c_api_v2(input: *const sys::duckdb_v2_extension_input) {
    let input = unsafe { &*input };
    // On failure DuckDB has recorded the reason, and no API function can be called.
    if unsafe { sys::duckdb_rs_extension_api_v2_init(input, "v2.0.0") } == Ok(true) {
        guard(input.err, || crate::register(&Extension::new(input)));
    }
}
