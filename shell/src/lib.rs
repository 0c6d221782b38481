//! The `transom` shell as a library: a DataFusion session set up as datafusion-cli's is, with
//! Transom's windows, and a runner for SQL scripts.

mod script;
mod session;

pub use script::run_script;
pub use session::{Session, Settings};
