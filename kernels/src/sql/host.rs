//! What a call needs to know of its host.

use super::syntax::{Kind, Token};

/// A host's rules for names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// Names keep their case and are compared without it, quoted or not.
    DuckDb,
    /// Names are compared exactly.
    DataFusion {
        /// Whether unquoted names are lower-cased first (`enable_ident_normalization`).
        normalize: bool,
    },
}

impl Dialect {
    /// The name that a word or a quoted name stands for.
    pub(super) fn name(self, token: &Token) -> Option<String> {
        match (&token.kind, self) {
            (Kind::Word(word), Self::DataFusion { normalize: true }) => {
                Some(word.to_ascii_lowercase())
            }
            _ => token.identifier().map(str::to_owned),
        }
    }

    /// A text that is equal for names that the host takes to be the same.
    pub(super) fn fold(self, name: &str) -> String {
        match self {
            Self::DuckDb => name.to_ascii_lowercase(),
            Self::DataFusion { .. } => name.to_owned(),
        }
    }

    /// A text that is equal for expressions that differ only in spacing, case and quoting.
    pub(super) fn fingerprint(self, expression: &[Token]) -> String {
        let of_token = |token: &Token| match (&token.kind, self.name(token)) {
            (Kind::Group(open, inner), _) => format!("{open}{})", self.fingerprint(inner)),
            // `null` is not the column "null".
            (_, Some(name)) if !token.is_any(&["null", "true", "false"]) => {
                format!("{:?}", self.fold(&name))
            }
            (other, _) => format!("{other:?}"),
        };
        expression.iter().map(of_token).collect()
    }
}

/// What a host knows of a function's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FunctionKind {
    /// It is an aggregate.
    Aggregate,
    /// It is some other function.
    Scalar,
    /// There is no such function.
    Missing,
    /// The host cannot tell.
    Unknown,
}

/// The engine that will evaluate a call's expressions.
#[derive(Clone, Copy)]
pub struct Host<'a> {
    /// Its rules for names.
    pub dialect: Dialect,
    /// Looks up a function by its lower-case name.
    pub function_kind: &'a dyn Fn(&str) -> FunctionKind,
}
