//! The connection on whose behalf a callback runs.

use std::marker::PhantomData;

use transom::Result;

use super::{Value, sys};

/// Gives a callback the connection's settings, and lets it make types.
#[derive(Clone, Copy)]
pub struct Context<'a>(sys::duckdb_v2_context_handle, PhantomData<&'a ()>);

impl<'a> Context<'a> {
    pub(super) fn new(handle: &'a sys::duckdb_v2_context_handle) -> Self {
        Self(*handle, PhantomData)
    }

    pub(super) fn factory(self) -> Result<sys::duckdb_v2_factory_handle> {
        get!(duckdb_v2_context_get_factory(self.0))
    }

    /// The value of a setting, as `current_setting` prints it.
    pub fn setting(self, name: &str) -> Result<String> {
        let config = get!(duckdb_v2_context_get_config(self.0))?;
        let mut value = Value(std::ptr::null_mut());
        get!(duckdb_v2_config_get_option_value(config, &name.into(), &mut value.0))?;
        value.to_text()
    }
}
