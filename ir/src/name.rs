//! The names of inputs, outputs and dimensions.

use std::borrow::Borrow;
use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

/// An identifier of the `.kw` language. Whatever has a `Name` can be printed as program text or
/// used as a file name with no escaping.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Name(Arc<str>);

/// Text that cannot be a [`Name`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidName {
    /// The text is empty or has other characters than an identifier may.
    #[error("{0:?} is not a name; use ASCII letters, digits and `_`, and start with no digit")]
    NotAnIdentifier(String),
    /// The text is a keyword of the language.
    #[error("`{0}` is a reserved word; choose another name")]
    Reserved(String),
    /// The text is longer than [`Name::MAX_LEN`].
    #[error("a name has {0} characters; the limit is {max}", max = Name::MAX_LEN)]
    TooLong(usize),
}

impl Name {
    /// The longest name, which leaves room for an extension in a file name.
    pub const MAX_LEN: usize = 200;
    /// The words that the language keeps for itself.
    pub const RESERVED: &[&str] = &["input", "output", "true", "false", "inf", "nan", "None"];

    /// Checks that `text` is an identifier and no reserved word.
    pub fn new(text: &str) -> Result<Self, InvalidName> {
        let starts_well = text.starts_with(|first: char| !first.is_ascii_digit());
        if text.len() > Self::MAX_LEN {
            Err(InvalidName::TooLong(text.len()))
        } else if !starts_well || !text.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'_') {
            Err(InvalidName::NotAnIdentifier(text.to_owned()))
        } else if Self::RESERVED.contains(&text) {
            Err(InvalidName::Reserved(text.to_owned()))
        } else {
            Ok(Self(text.into()))
        }
    }
}

impl Deref for Name {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for Name {
    fn borrow(&self) -> &str {
        self
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self)
    }
}
