//! Cuts bytes into records at line ends, however the bytes arrive.

use super::BYTE_ORDER_MARK;
use super::quotes::{Place, Quotes};

/// Finds records that end with LF, CRLF or CR, and skips empty lines.
pub(crate) struct Lines {
    /// If given, a line end inside quotes ends no record.
    pub quotes: Option<Quotes>,
    buffer: Vec<u8>,
    /// Where the next record starts.
    start: usize,
    /// Where the line starts that is being searched, and how far the search has come.
    line_start: usize,
    searched: usize,
    place: Place,
    /// The numbers of the lines at `start` and `line_start`, from 1.
    first_line: u64,
    line: u64,
    follows_cr: bool,
}

impl Lines {
    pub fn new(quotes: Option<Quotes>) -> Self {
        Self {
            quotes,
            buffer: Vec::new(),
            start: 0,
            line_start: 0,
            searched: 0,
            place: Place::Start,
            first_line: 1,
            line: 1,
            follows_cr: false,
        }
    }

    /// Where to append more bytes.
    pub fn buffer(&mut self) -> &mut Vec<u8> {
        self.buffer.drain(..self.start);
        self.line_start -= self.start;
        self.searched -= std::mem::take(&mut self.start);
        &mut self.buffer
    }

    /// The next complete record, and the number of the line on which it starts. Once the input
    /// `has_ended`, the last needs no line end.
    pub fn next_record(&mut self, has_ended: bool) -> Option<(u64, &[u8])> {
        loop {
            let Some(found) = memchr::memchr2(b'\n', b'\r', &self.buffer[self.searched..]) else {
                self.searched = self.buffer.len();
                if !has_ended || self.start == self.searched {
                    return None;
                }
                let (number, start) = (self.first_line, self.start);
                (self.first_line, self.start) = (self.line + 1, self.searched);
                return Some((number, &self.buffer[start..]));
            };
            let end = self.searched + found;
            let line = &self.buffer[self.line_start..=end];
            if let Some(quotes) = self.quotes
                && (self.place == Place::Quoted || memchr::memchr(quotes.quote, line).is_some())
            {
                let line = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line);
                self.place = line.iter().fold(self.place, |place, &byte| quotes.after(place, byte));
            }
            self.line += u64::from(!(self.follows_cr && line == b"\n"));
            self.follows_cr = self.buffer[end] == b'\r';
            (self.line_start, self.searched) = (end + 1, end + 1);
            if self.place != Place::Quoted {
                let (number, start) = (self.first_line, self.start);
                (self.first_line, self.start) = (self.line, end + 1);
                if start < end {
                    return Some((number, &self.buffer[start..end]));
                }
            }
        }
    }

    /// What follows the last complete record, and the number of its first line.
    pub fn rest(&self) -> (u64, &[u8]) {
        (self.first_line, &self.buffer[self.start..])
    }
}
