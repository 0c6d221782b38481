//! Users' SQL as trees of tokens.
//!
//! Expressions are never parsed in full: that is the host's job, and only the host knows all of its
//! own syntax. Tokens are enough to find names and calls, and printing them back drops comments and
//! requotes strings, so that no text can leave the place where it is put.

mod item;
mod lex;
mod token;
mod walk;

pub(super) use item::Item;
pub(super) use lex::{check_size, expressions, lex, one_expression};
pub(super) use token::{Kind, Token, print, split};
pub use token::{quote_name, quote_text};
pub(super) use walk::{CallSite, Use, is_query, rewrite, sole_column};
