//! Finds the columns and the calls in an expression.
//!
//! A word is a column only where an operand is due. That is what tells the column `day` from the
//! unit in `INTERVAL 1 day`, and the column `date` from the type in `x::date`.

use super::token::{Kind, Token};
use crate::Result;

/// Keywords that come before an operand, where an operand is due.
const PREFIXES: &[&str] = &[
    "not", "case", "when", "distinct", "all", "both", "leading", "trailing", "from", "where", "by",
];
/// Keywords that come between two operands.
const INFIXES: &[&str] = &[
    "and", "or", "when", "then", "else", "like", "ilike", "glob", "escape", "to", "in", "between",
    "from", "for", "if", "placing", "by", "filter", "group",
];
const CONSTANTS: &[&str] =
    &["null", "true", "false", "current_date", "current_time", "current_timestamp"];

/// Something that an expression reads.
pub enum Use<'a> {
    Column(&'a Token),
    /// Names joined by dots. If it is kept, its first name is visited as a column.
    Path(&'a [Token]),
    Call(&'a CallSite<'a>),
}

/// A function call with the clauses that follow its parentheses.
pub struct CallSite<'a> {
    /// The whole call, from its name on.
    pub tokens: &'a [Token],
    /// The function's name as typed.
    pub name: &'a str,
    pub arguments: &'a [Token],
    pub within_group: bool,
    /// `IGNORE NULLS` (true) or `RESPECT NULLS` (false).
    pub ignore_nulls: Option<bool>,
    /// The condition of `FILTER (WHERE ...)`.
    pub filter: Option<&'a [Token]>,
    /// `OVER` and what follows it, as positions in `tokens`.
    pub over: Option<usize>,
    /// Whether it has two of `FILTER` or `OVER`, of which the last is noted here.
    pub repeats_a_clause: bool,
}

impl<'a> CallSite<'a> {
    fn at(tokens: &'a [Token]) -> Option<Self> {
        let mut site = Self {
            tokens,
            name: tokens.first()?.identifier()?,
            arguments: tokens.get(1)?.inside('(')?,
            within_group: false,
            ignore_nulls: None,
            filter: None,
            over: None,
            repeats_a_clause: false,
        };
        let mut end = 2;
        loop {
            match &tokens[end..] {
                [within, group, _, ..] if within.is("within") && group.is("group") => {
                    site.within_group = true;
                    end += 1;
                }
                [how, nulls, ..] if how.is_any(&["ignore", "respect"]) && nulls.is("nulls") => {
                    site.ignore_nulls = Some(how.is("ignore"));
                }
                [filter, Token { kind: Kind::Group('(', inner), .. }, ..]
                    if filter.is("filter") =>
                {
                    let skip = usize::from(inner.first().is_some_and(|word| word.is("where")));
                    site.repeats_a_clause |= site.filter.replace(&inner[skip..]).is_some();
                }
                [over, _, ..] if over.is("over") => {
                    site.repeats_a_clause |= site.over.replace(end).is_some()
                }
                _ => break,
            }
            end += 2;
        }
        site.tokens = &tokens[..end];
        Some(site)
    }
}

/// Whether the tokens start a query.
pub fn is_query(tokens: &[Token]) -> bool {
    let [first, second, ..] = tokens else { return false };
    first.is_any(&["select", "with", "from", "pivot", "unpivot"])
        || (first.is("values") && second.inside('(').is_some())
}

/// The column that is the whole expression. Alone, even a reserved word such as `end` is one.
pub fn sole_column(expression: &[Token]) -> Option<&Token> {
    match expression {
        [only] if only.identifier().is_some() && !only.is_any(CONSTANTS) => Some(only),
        _ => None,
    }
}

type Visitor<'v> = dyn FnMut(Use) -> Result<Option<Token>> + 'v;

/// Replaces each column and call for which `visit` gives a token, and looks inside the other calls.
/// Subqueries are left alone.
pub fn rewrite(expression: &[Token], visit: &mut Visitor) -> Result<Vec<Token>> {
    Walk { visit, variables: Vec::new() }.level(expression, '(')
}

struct Walk<'w, 'v, 't> {
    visit: &'w mut Visitor<'v>,
    /// The parameters of the lambdas and list comprehensions around this place.
    variables: Vec<&'t str>,
}

/// What a word is where an operand is due.
enum Role {
    /// A keyword, type or label, after which the operand is still due.
    Prefix,
    Constant,
    Operand,
}

impl<'t> Walk<'_, '_, 't> {
    fn level(&mut self, tokens: &'t [Token], bracket: char) -> Result<Vec<Token>> {
        let outer_variables = self.variables.len();
        if bracket == '[' {
            let declared = tokens.iter().skip_while(|token| !token.is("for")).skip(1);
            self.declare(declared.take_while(|token| !token.is("in")));
        }
        let mut out = Vec::with_capacity(tokens.len());
        let mut operand_due = true;
        let mut index = 0;
        while let Some(token) = tokens.get(index) {
            let (before, rest) = tokens.split_at(index);
            let mut replacement = None;
            let mut length = 1;
            match &token.kind {
                Kind::Symbol(symbol) => operand_due = !matches!(symbol.as_str(), "." | "::"),
                Kind::Group(open, inner) => {
                    let type_parameters = *open == '(' && !operand_due;
                    let trims = before.last().is_some_and(|word| word.is("trim"));
                    if !type_parameters && (trims || !is_query(inner)) {
                        let kind = Kind::Group(*open, self.level(inner, *open)?);
                        replacement = Some(Token { kind, spaced: false });
                    }
                    operand_due = false;
                }
                Kind::Word(_) | Kind::Name(_) if operand_due => match self.role(rest, bracket) {
                    Role::Prefix => {}
                    Role::Constant => operand_due = false,
                    Role::Operand => match CallSite::at(rest) {
                        Some(site) => {
                            replacement = (self.visit)(Use::Call(&site))?;
                            if replacement.is_some() {
                                (length, operand_due) = (site.tokens.len(), false);
                            } else if token.is("extract") {
                                out.push(token.clone());
                                replacement = Some(self.extract(site.arguments)?);
                                (length, operand_due) = (2, false);
                            }
                        }
                        None => {
                            (replacement, length) = self.column(rest)?;
                            operand_due = false;
                        }
                    },
                },
                Kind::Word(_) | Kind::Name(_) => operand_due = expects_operand(before, rest),
                Kind::Text(_) | Kind::Number(_) | Kind::Constant(_) => operand_due = false,
            }
            let kind = replacement.map_or_else(|| token.kind.clone(), |new| new.kind);
            out.push(Token { kind, spaced: token.spaced });
            index += length;
        }
        self.variables.truncate(outer_variables);
        Ok(out)
    }

    /// The replacement for the column that `tokens` start with, and how many tokens it replaces.
    fn column(&mut self, tokens: &[Token]) -> Result<(Option<Token>, usize)> {
        let mut length = 1;
        while let [dot, field @ ..] = &tokens[length..]
            && dot.is(".")
            && field.first().is_some_and(|name| name.identifier().is_some())
            && CallSite::at(field).is_none()
        {
            length += 2;
        }
        if length > 1
            && let Some(replacement) = (self.visit)(Use::Path(&tokens[..length]))?
        {
            return Ok((Some(replacement), length));
        }
        Ok(((self.visit)(Use::Column(&tokens[0]))?, 1))
    }

    /// The parentheses of `EXTRACT(field FROM operand)`, whose field is no column.
    fn extract(&mut self, arguments: &'t [Token]) -> Result<Token> {
        let (field, operand) = arguments.split_at(arguments.len().min(1));
        Ok(Token::parenthesised([field, &self.level(operand, '(')?].concat()))
    }

    fn role(&mut self, tokens: &'t [Token], bracket: char) -> Role {
        let (word, rest) = (&tokens[0], &tokens[1..]);
        let next_is = |words: &[&str]| rest.first().is_some_and(|next| next.is_any(words));
        let next = rest.first().map(|next| &next.kind);
        let is_literal =
            |kind: Option<&Kind>| matches!(kind, Some(Kind::Text(_) | Kind::Number(_)));
        let is_group = matches!(next, Some(Kind::Group(..)));
        if word.is("lambda") && rest.first().is_some_and(|next| next.identifier().is_some()) {
            self.declare(rest.iter().take_while(|token| !token.is(":")));
            return Role::Prefix;
        }
        if next_is(&["->"]) && !is_literal(rest.get(1).map(|body| &body.kind)) {
            self.declare([word].into_iter());
        }
        let is_label = next_is(&[":=", "=>"]) || (bracket == '{' && next_is(&[":"]));
        let is_type = is_literal(next) || (is_group && word.is_any(&["interval", "array"]));
        let is_map = word.is("map") && matches!(next, Some(Kind::Group('{', _)));
        let is_variable = |name: &str| self.variables.iter().any(|v| v.eq_ignore_ascii_case(name));
        if word.is_any(PREFIXES) || is_label || is_type || is_map || next_is(&["by"]) {
            Role::Prefix
        } else if word.is_any(CONSTANTS)
            || next_is(&["with", "without"])
            || word.identifier().is_some_and(is_variable)
        {
            Role::Constant
        } else {
            Role::Operand
        }
    }

    fn declare(&mut self, names: impl Iterator<Item = &'t Token>) {
        self.variables.extend(names.filter_map(Token::identifier));
    }
}

/// Whether an operand follows the first word of `rest`, which comes after the operand in `before`.
fn expects_operand(before: &[Token], rest: &[Token]) -> bool {
    match before {
        [.., dot] if dot.is(".") => CallSite::at(rest).is_some(),
        [.., at, _] if at.is("at") && rest[0].is("zone") => true,
        _ => rest[0].is_any(INFIXES),
    }
}
