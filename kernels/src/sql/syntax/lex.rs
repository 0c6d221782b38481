//! Text to trees of tokens.

use std::any::TypeId;

use sqlparser::dialect::{Dialect, DuckDbDialect};
use sqlparser::tokenizer::{Token as Lexeme, Tokenizer};

use super::token::{Kind, Token, closing, print, quote_text, split};
use crate::error::invalid;
use crate::limits::{EXPRESSION_DEPTH, OPERATORS};
use crate::sql::message::shown;
use crate::{Error, Result};

/// The lexical rules that the hosts share.
#[derive(Debug)]
struct Lexical;

impl Dialect for Lexical {
    // Makes `//` one operator.
    fn dialect(&self) -> TypeId {
        TypeId::of::<DuckDbDialect>()
    }

    fn is_identifier_start(&self, ch: char) -> bool {
        ch.is_ascii_alphabetic() || ch == '_' || !(ch.is_ascii() || ch.is_whitespace())
    }

    fn is_identifier_part(&self, ch: char) -> bool {
        self.is_identifier_start(ch) || ch.is_ascii_digit()
    }

    fn supports_nested_comments(&self) -> bool {
        true
    }

    fn supports_numeric_literal_underscores(&self) -> bool {
        true
    }

    fn supports_string_escape_constant(&self) -> bool {
        true
    }
}

/// The tokens of the argument `what`.
pub fn lex(what: &str, text: &str) -> Result<Vec<Token>> {
    let unreadable = |why: &str| invalid!("cannot read {what} {}: {why}", shown(text));
    if text.contains('\0') {
        return Err(unreadable("it holds a NUL character"));
    }
    let lexemes =
        Tokenizer::new(&Lexical, text).tokenize().map_err(|error| unreadable(&error.message))?;
    let mut outer: Vec<(char, bool, Vec<Token>)> = Vec::new();
    let mut tokens = Vec::new();
    let mut spaced = false;
    for lexeme in lexemes {
        let kind = match lexeme {
            Lexeme::Whitespace(_) => {
                spaced = true;
                continue;
            }
            Lexeme::LParen | Lexeme::LBracket | Lexeme::LBrace => {
                if outer.len() == EXPRESSION_DEPTH {
                    return Err(too_deep(what));
                }
                outer.push((bracket(&lexeme), spaced, std::mem::take(&mut tokens)));
                spaced = false;
                continue;
            }
            Lexeme::RParen | Lexeme::RBracket | Lexeme::RBrace => {
                let (open, was_spaced, before) = outer
                    .pop_if(|(open, ..)| *open == bracket(&lexeme))
                    .ok_or_else(|| unreadable(&format!("`{lexeme}` closes nothing")))?;
                spaced = was_spaced;
                Kind::Group(open, std::mem::replace(&mut tokens, before))
            }
            Lexeme::SemiColon => return Err(unreadable("remove the `;`")),
            Lexeme::Placeholder(name) if name == "$" => return Err(unreadable("remove the `$`")),
            other => leaf(other),
        };
        tokens.push(Token { kind, spaced: std::mem::take(&mut spaced) });
    }
    match outer.last() {
        Some((open, ..)) => Err(unreadable(&format!("`{open}` has no `{}`", closing(*open)))),
        None => Ok(tokens),
    }
}

fn bracket(lexeme: &Lexeme) -> char {
    match lexeme {
        Lexeme::LParen | Lexeme::RParen => '(',
        Lexeme::LBracket | Lexeme::RBracket => '[',
        _ => '{',
    }
}

fn leaf(lexeme: Lexeme) -> Kind {
    match lexeme {
        Lexeme::Word(word) if word.quote_style.is_some() => Kind::Name(word.value),
        Lexeme::Word(word) => Kind::Word(word.value),
        Lexeme::SingleQuotedString(text)
        | Lexeme::EscapedStringLiteral(text)
        | Lexeme::NationalStringLiteral(text) => Kind::Text(text),
        Lexeme::DollarQuotedString(text) => Kind::Text(text.value),
        Lexeme::HexStringLiteral(digits) => Kind::Constant(format!("x{}", quote_text(&digits))),
        Lexeme::Placeholder(name) => Kind::Constant(name),
        Lexeme::Number(..) => Kind::Number(lexeme.to_string()),
        _ => Kind::Symbol(lexeme.to_string()),
    }
}

/// The expressions of a list with commas between them.
pub fn expressions(what: &str, text: &str) -> Result<Vec<Vec<Token>>> {
    let tokens = lex(what, text)?;
    let checked = |part: &[Token]| {
        if part.is_empty() {
            return Err(invalid!("cannot read {what} {}: a comma follows nothing", shown(text)));
        }
        check_size(what, part)?;
        Ok(part.to_vec())
    };
    split(&tokens).into_iter().map(checked).collect()
}

/// The single expression that the argument `what` holds.
pub fn one_expression(what: &str, text: &str, example: &str) -> Result<Vec<Token>> {
    <[_; 1]>::try_from(expressions(what, text)?).map(|[only]| only).map_err(|_| {
        invalid!("{what} must be one SQL expression, such as {example}, not {}", shown(text))
    })
}

/// Refuses an expression that could overflow a host's stack, and gives its length as text.
pub fn check_size(what: &str, expression: &[Token]) -> Result<usize> {
    if longest_chain(what, expression, 0)? > OPERATORS {
        return Err(Error::Limit(format!(
            "an expression in {what} chains more than {OPERATORS} operators, which is the \
             limit. Compute part of it in the input query"
        )));
    }
    Ok(print(expression).len())
}

/// An upper bound on the height of the expression's syntax tree.
fn longest_chain(what: &str, tokens: &[Token], depth: usize) -> Result<usize> {
    if depth > EXPRESSION_DEPTH {
        return Err(too_deep(what));
    }
    let mut longest = 0;
    for part in split(tokens) {
        let (mut operators, mut inner) = (0, 0);
        for token in part {
            if let Kind::Group(_, group) = &token.kind {
                inner = inner.max(longest_chain(what, group, depth + 1)?);
            }
            let chains = matches!(token.kind, Kind::Symbol(_) | Kind::Group('[', _))
                || token.is_keyword() && !token.is_any(&["when", "then", "else"]);
            operators += usize::from(chains);
        }
        longest = longest.max(operators + inner);
    }
    Ok(longest)
}

fn too_deep(what: &str) -> Error {
    Error::Limit(format!(
        "{what} nests brackets more than {EXPRESSION_DEPTH} deep, which is the limit. Compute \
         part of it in a view"
    ))
}
