//! The one error type.

use arrow_schema::ArrowError;

/// What went wrong. Each message names the cause and the way out, and reads the same in every host.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An argument, option, column or type that cannot be used.
    #[error("{0}")]
    Invalid(String),
    /// A result or a window bound that its type cannot hold.
    #[error("overflow: {0}")]
    Overflow(String),
    /// A stated limit was passed.
    #[error("{0}")]
    Limit(String),
    /// Rows came too late for their windows, and the query has nowhere to put them.
    #[error(
        "{0} late row(s) arrived after their windows had expired. Wait longer with `watermark` or \
         `lateness`, list them with emit => 'late', or discard them with on_late => 'drop'"
    )]
    Late(u64),
    /// Stored state that is truncated, corrupt, or from another query.
    #[error("cannot restore the stored state: {0}")]
    Snapshot(String),
    /// An Arrow kernel failed.
    #[error(transparent)]
    Arrow(#[from] ArrowError),
    /// A user's aggregate or function failed.
    #[error(transparent)]
    External(Box<dyn std::error::Error + Send + Sync>),
}

impl Error {
    /// The error for a column `name` that is not among the input's `columns`.
    pub fn unknown_column(name: &str, columns: &[&str]) -> Self {
        let columns = columns.join(", ");
        Self::Invalid(format!("the input has no column '{name}'; its columns are {columns}"))
    }
}

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// An [`Error::Invalid`] with a formatted message.
macro_rules! invalid {
    ($($message:tt)*) => { $crate::Error::Invalid(format!($($message)*)) };
}
pub(crate) use invalid;
