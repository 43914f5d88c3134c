//! Splits text into tokens.

use std::ops::Range;

/// A range of bytes in the text.
pub(super) type Span = Range<usize>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Word,
    /// Whatever starts like a number, with all that sticks to it.
    Number,
    /// A quoted word, with its quotes.
    Quoted,
    /// An operator, a bracket, or any character that fits nothing else.
    Symbol,
    /// A line break outside brackets, or a semicolon.
    Separator,
    End,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Token<'s> {
    pub kind: Kind,
    pub text: &'s str,
    pub start: usize,
}

impl Token<'_> {
    pub fn span(self) -> Span {
        self.start..self.start + self.text.len()
    }
}

#[derive(Clone)]
pub(super) struct Lexer<'s> {
    text: &'s str,
    position: usize,
    open_brackets: usize,
}

impl<'s> Lexer<'s> {
    pub fn new(text: &'s str) -> Self {
        Self { text, position: 0, open_brackets: 0 }
    }

    /// The next token. At the end of the text, that is [`Kind::End`] for good.
    pub fn token(&mut self) -> Token<'s> {
        self.skip_blanks();
        let (start, rest) = (self.position, &self.text[self.position..]);
        let (kind, length) = match rest.as_bytes() {
            [] => (Kind::End, 0),
            [b'\n' | b'\r' | b';', ..] => (Kind::Separator, 1),
            [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => (Kind::Number, number_length(rest)),
            [b'.', b'.', b'.', ..] => (Kind::Symbol, 3),
            [b'=' | b'!' | b'<' | b'>', b'=', ..] => (Kind::Symbol, 2),
            [first @ (b'*' | b'/' | b'<' | b'>'), second, ..] if first == second => {
                (Kind::Symbol, 2)
            }
            [quote @ (b'"' | b'\''), ..] => {
                let closing = 1 + word_length(&rest[1..]);
                let closed = rest.as_bytes().get(closing) == Some(quote);
                if closed { (Kind::Quoted, closing + 1) } else { (Kind::Symbol, 1) }
            }
            _ => match word_length(rest) {
                0 => (Kind::Symbol, rest.chars().next().map_or(0, char::len_utf8)),
                length => (Kind::Word, length),
            },
        };
        let text = &rest[..length];
        match text {
            "(" | "[" => self.open_brackets += 1,
            ")" | "]" => self.open_brackets = self.open_brackets.saturating_sub(1),
            _ => {}
        }
        self.position += length;
        Token { kind, text, start }
    }

    fn skip_blanks(&mut self) {
        let blank = |c: char| c.is_whitespace() && (self.open_brackets > 0 || !is_line_break(c));
        let mut rest = self.text[self.position..].trim_start_matches(blank);
        while rest.starts_with('#') {
            rest = rest.trim_start_matches(|c| !is_line_break(c)).trim_start_matches(blank);
        }
        self.position = self.text.len() - rest.len();
    }
}

pub(super) fn is_line_break(c: char) -> bool {
    matches!(c, '\n' | '\r')
}

/// A word takes in letters of any script, so that a name with one is refused as a whole.
fn word_length(text: &str) -> usize {
    text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len())
}

fn number_length(text: &str) -> usize {
    let bytes = text.as_bytes();
    let continues = |at: usize| match bytes[at] {
        b'+' | b'-' => matches!(bytes[at - 1], b'e' | b'E') && !text.starts_with("0x"),
        other => other.is_ascii_alphanumeric() || matches!(other, b'.' | b'_'),
    };
    (1..bytes.len()).find(|&at| !continues(at)).unwrap_or(bytes.len())
}
