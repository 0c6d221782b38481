//! Follows the quotes of delimited text.

/// The characters that give delimited text its shape.
#[derive(Clone, Copy)]
pub(crate) struct Quotes {
    pub delimiter: u8,
    pub quote: u8,
}

/// A place in a field.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Place {
    /// Before anything but spaces.
    Start,
    Bare,
    Quoted,
    /// After a quote that closes the field, unless another follows.
    Closed,
    /// In spaces after the closing quote.
    Padded,
    /// In text after the closing quote.
    Stray,
}

impl Quotes {
    pub(super) fn after(self, place: Place, byte: u8) -> Place {
        use Place::*;
        match place {
            Quoted if byte == self.quote => Closed,
            Quoted => Quoted,
            Start | Closed if byte == self.quote => Quoted,
            _ if byte == self.delimiter || byte == b'\n' || byte == b'\r' => Start,
            Start if byte == b' ' => Start,
            Start | Bare => Bare,
            Closed | Padded if byte == b' ' => Padded,
            Closed | Padded | Stray => Stray,
        }
    }

    pub(super) fn count_fields(self, line: &[u8]) -> usize {
        let mut place = Place::Start;
        let ends_field = |&&byte: &&u8| {
            place = self.after(place, byte);
            place == Place::Start && byte == self.delimiter
        };
        1 + line.iter().filter(ends_field).count()
    }

    pub(super) fn is_blank(self, line: &[u8]) -> bool {
        line.iter().all(|&byte| byte == b' ' || byte == self.delimiter)
    }

    /// Whether some field in `lines` may start or end with a space.
    pub(super) fn has_padding(self, lines: &[u8]) -> bool {
        let is_edge = |byte: u8| (byte == self.delimiter) | (byte == b'\n') | (byte == b'\r');
        let pairs = lines.iter().zip(lines.get(1..).unwrap_or_default());
        // Without an early exit, this is vectorised.
        pairs.fold(lines.starts_with(b" "), |found, (&a, &b)| {
            found | ((a == b' ') & is_edge(b)) | (is_edge(a) & (b == b' '))
        })
    }

    /// Appends `record` as a line, without spaces around its quoted fields, or any if `trims`.
    ///
    /// Arrow's reader would take an open quote to run on into the next record.
    pub(super) fn tidy(
        self,
        record: &[u8],
        trims: bool,
        out: &mut Vec<u8>,
    ) -> Result<(), &'static str> {
        let (mut place, mut spaces) = (Place::Start, 0);
        for &byte in record.iter().chain(b"\n") {
            let next = self.after(place, byte);
            if next == Place::Stray {
                return Err("text follows a closing quote; inside quotes, write a quote twice");
            }
            if byte == b' ' && byte != self.delimiter && next != Place::Quoted {
                spaces += 1;
            } else {
                let is_inner = place == Place::Bare && next == Place::Bare;
                let is_around_quotes = next == Place::Quoted || place == Place::Padded;
                if is_inner || !(trims || is_around_quotes) {
                    out.resize(out.len() + spaces, b' ');
                }
                spaces = 0;
                out.push(byte);
            }
            place = next;
        }
        match place {
            Place::Quoted => Err(
                "a quote is not closed; close it or, if values have line breaks, set 'newlines_in_values' 'true'",
            ),
            _ => Ok(()),
        }
    }
}
