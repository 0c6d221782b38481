//! Tokens, and their way back to text.

use sqlparser::keywords::ALL_KEYWORDS;

use crate::Literal;

/// A name in double quotes, which both hosts read back unchanged.
pub fn quote_name(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// A string literal, which both hosts read back unchanged.
pub fn quote_text(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    /// A keyword or an unquoted name.
    Word(String),
    /// A quoted name.
    Name(String),
    /// A string, without its quotes.
    Text(String),
    Number(String),
    /// A parameter or a binary string, as written.
    Constant(String),
    /// An operator or punctuation.
    Symbol(String),
    /// An opening bracket and all up to its partner.
    Group(char, Vec<Token>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Token {
    pub kind: Kind,
    /// Whether a space or a comment comes before it.
    pub spaced: bool,
}

impl Token {
    pub fn name(name: &str) -> Self {
        Self { kind: Kind::Name(name.to_owned()), spaced: true }
    }

    pub fn parenthesised(tokens: Vec<Token>) -> Self {
        Self { kind: Kind::Group('(', tokens), spaced: true }
    }

    /// The text of a word or a quoted name.
    pub fn identifier(&self) -> Option<&str> {
        match &self.kind {
            Kind::Word(text) | Kind::Name(text) => Some(text),
            _ => None,
        }
    }

    /// Whether this is the keyword (in any case) or the symbol `expected`.
    pub fn is(&self, expected: &str) -> bool {
        matches!(&self.kind, Kind::Word(text) | Kind::Symbol(text) if text.eq_ignore_ascii_case(expected))
    }

    pub fn is_any(&self, expected: &[&str]) -> bool {
        expected.iter().any(|word| self.is(word))
    }

    pub fn is_keyword(&self) -> bool {
        matches!(&self.kind, Kind::Word(word) if ALL_KEYWORDS.binary_search(&word.to_ascii_uppercase().as_str()).is_ok())
    }

    /// The contents, if this is a group that opens with `bracket`.
    pub fn inside(&self, bracket: char) -> Option<&[Token]> {
        match &self.kind {
            Kind::Group(open, tokens) if *open == bracket => Some(tokens),
            _ => None,
        }
    }

    /// The value of `tokens`, if they are one number, string or boolean.
    pub fn literal(tokens: &[Token]) -> Option<Literal> {
        let number = |text: String| {
            let text = text.replace('_', "");
            text.parse().map(Literal::Integer).or_else(|_| text.parse().map(Literal::Float)).ok()
        };
        match tokens {
            [word] if word.is_any(&["true", "false"]) => Some(Literal::Bool(word.is("true"))),
            [Token { kind: Kind::Text(text), .. }] => Some(Literal::Text(text.clone())),
            [Token { kind: Kind::Number(digits), .. }] => number(digits.clone()),
            [sign, Token { kind: Kind::Number(digits), .. }] if sign.is_any(&["-", "+"]) => {
                number(print(&tokens[..1]) + digits)
            }
            [group] => Self::literal(group.inside('(')?),
            _ => None,
        }
    }
}

/// The parts between commas. A trailing comma adds none.
pub fn split(tokens: &[Token]) -> Vec<&[Token]> {
    let mut parts: Vec<_> = tokens.split(|token| token.is(",")).collect();
    parts.pop_if(|last| last.is_empty());
    parts
}

pub fn closing(open: char) -> char {
    match open {
        '(' => ')',
        '[' => ']',
        _ => '}',
    }
}

/// The tokens as SQL text on one line.
pub fn print(tokens: &[Token]) -> String {
    let mut out = String::new();
    print_into(tokens, &mut out);
    out
}

fn print_into(tokens: &[Token], out: &mut String) {
    for (index, token) in tokens.iter().enumerate() {
        if index > 0 && (token.spaced || would_join(&tokens[index - 1], token, out)) {
            out.push(' ');
        }
        match &token.kind {
            Kind::Word(text) | Kind::Number(text) | Kind::Constant(text) | Kind::Symbol(text) => {
                out.push_str(text);
            }
            Kind::Name(name) => out.push_str(&quote_name(name)),
            Kind::Text(text) => out.push_str(&quote_text(text)),
            Kind::Group(open, inner) => {
                out.push(*open);
                print_into(inner, out);
                out.push(closing(*open));
            }
        }
    }
}

/// Whether a host could read two touching tokens as a comment or as another kind of quoting.
fn would_join(previous: &Token, next: &Token, out: &str) -> bool {
    match &next.kind {
        Kind::Symbol(symbol) => {
            (out.ends_with('-') && symbol.starts_with('-'))
                || (out.ends_with('/') && symbol.starts_with('*'))
        }
        Kind::Group(..) => false,
        _ => !matches!(previous.kind, Kind::Symbol(_)),
    }
}
