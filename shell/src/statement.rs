//! Parses the statements about jobs and streams, and leaves the rest to DataFusion's parser.

use datafusion::common::{TableReference, plan_datafusion_err};
use datafusion::config::SqlParserOptions;
use datafusion::error::{DataFusionError, Result};
use datafusion::sql::parser::{DFParser, DFParserBuilder, Statement};
use datafusion::sql::planner::object_name_to_table_reference;
use datafusion::sql::sqlparser::dialect::dialect_from_str;
use datafusion::sql::sqlparser::parser::ParserError;
use datafusion::sql::sqlparser::tokenizer::Token;

use crate::options::Options;
use crate::secrets;

pub(crate) enum Command {
    CreateJob {
        name: TableReference,
        replaces: bool,
        options: Options,
        insert: Statement,
    },
    Jobs(Verb, Vec<TableReference>),
    /// `SHOW JOBS` or `SHOW STREAMS`, with the function that lists them.
    Show(&'static str),
    Other(Statement),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Verb {
    Start,
    Stop,
    Wait,
    Describe,
    Drop,
    DropIfExists,
}

const VERBS: [(&[&str], Verb); 8] = [
    (&["START", "JOB"], Verb::Start),
    (&["STOP", "JOB"], Verb::Stop),
    (&["WAIT", "JOB"], Verb::Wait),
    (&["WAIT", "FOR", "JOB"], Verb::Wait),
    (&["DESCRIBE", "JOB"], Verb::Describe),
    (&["DESC", "JOB"], Verb::Describe),
    (&["DROP", "JOB", "IF", "EXISTS"], Verb::DropIfExists),
    (&["DROP", "JOB"], Verb::Drop),
];

impl Command {
    /// Parses one statement.
    pub fn parse(sql: &str, options: &SqlParserOptions) -> Result<Self> {
        let dialect = dialect_from_str(options.dialect);
        let dialect =
            dialect.ok_or_else(|| plan_datafusion_err!("unknown dialect {}", options.dialect))?;
        let parser = DFParserBuilder::new(sql).with_dialect(dialect.as_ref());
        let parser = parser.with_recursion_limit(options.recursion_limit.into()).build()?;
        let mut reader = Reader { parser, normalizes: options.enable_ident_normalization };
        reader.whole_command().map_err(|error| {
            let DataFusionError::SQL(cause, _) = error.find_root() else { return error };
            let ParserError::ParserError(message) = cause.as_ref() else { return error };
            secrets::hide_found_word(message, sql)
                .map_or(error, |it| ParserError::ParserError(it).into())
        })
    }
}

struct Reader<'a> {
    parser: DFParser<'a>,
    normalizes: bool,
}

impl Reader<'_> {
    fn whole_command(&mut self) -> Result<Command> {
        let command = self.command()?;
        let parser = &mut self.parser.parser;
        while parser.consume_token(&Token::SemiColon) {}
        match parser.peek_token() {
            end if end == Token::EOF => Ok(command),
            other => Ok(parser.expected("end of statement", other)?),
        }
    }

    fn command(&mut self) -> Result<Command> {
        let replaces = self.take(&["CREATE", "OR", "REPLACE", "JOB"]);
        if replaces || self.take(&["CREATE", "JOB"]) {
            let (name, options) = (self.name()?, self.options()?);
            if !self.take(&["AS"]) {
                return Ok(self
                    .parser
                    .parser
                    .expected("AS INSERT INTO", self.parser.parser.peek_token())?);
            }
            return Ok(Command::CreateJob {
                name,
                replaces,
                options,
                insert: self.parser.parse_statement()?,
            });
        }
        for function in ["jobs", "streams"] {
            if self.take(&["SHOW", function]) {
                return Ok(Command::Show(function));
            }
        }
        // Without a name after it, `DESCRIBE job` is about a table.
        let has_name = matches!(self.parser.parser.peek_nth_token(2).token, Token::Word(_));
        let can_be = |verb| has_name || verb != Verb::Describe;
        let Some(&(_, verb)) =
            VERBS.iter().find(|&&(words, verb)| can_be(verb) && self.take(words))
        else {
            return self.parser.parse_statement().map(Command::Other);
        };
        let mut names = vec![self.name()?];
        while self.parser.parser.consume_token(&Token::Comma) {
            names.push(self.name()?);
        }
        Ok(Command::Jobs(verb, names))
    }

    /// Takes `words` if they come next.
    fn take(&mut self, words: &[&str]) -> bool {
        let parser = &mut self.parser.parser;
        let comes = |(index, word): (usize, &&str)| match &parser.peek_nth_token_ref(index).token {
            Token::Word(next) => {
                next.quote_style.is_none() && next.value.eq_ignore_ascii_case(word)
            }
            _ => false,
        };
        let found = words.iter().enumerate().all(comes);
        if found {
            words.iter().for_each(|_| parser.advance_token());
        }
        found
    }

    fn name(&mut self) -> Result<TableReference> {
        object_name_to_table_reference(
            self.parser.parser.parse_object_name(false)?,
            self.normalizes,
        )
    }

    fn options(&mut self) -> Result<Options> {
        let mut entries = Vec::new();
        if self.take(&["OPTIONS"]) {
            self.parser.parser.expect_token(&Token::LParen)?;
            while !self.parser.parser.consume_token(&Token::RParen) {
                entries.push((self.parser.parse_option_key()?, self.parser.parse_option_value()?));
                if self.parser.parser.peek_token() != Token::RParen {
                    self.parser.parser.expect_token(&Token::Comma)?;
                }
            }
        }
        Options::new(entries)
    }
}
