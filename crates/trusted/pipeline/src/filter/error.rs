//! A mistake in an expression.

use std::fmt;

/// A mistake in a filter expression. It displays as `CAUSE (column N of the filter)`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    offset: usize,
    cause: String,
}

impl Error {
    pub(super) fn new(offset: usize, cause: impl Into<String>) -> Self {
        Self {
            offset,
            cause: cause.into(),
        }
    }

    /// Where the mistake is, in bytes from the start of the expression.
    pub fn offset(&self) -> usize {
        self.offset
    }

    /// Where the mistake is, counted from 1.
    pub(crate) fn column(&self) -> usize {
        self.offset + 1
    }

    /// What is wrong. It holds no control character.
    pub fn cause(&self) -> &str {
        &self.cause
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (column {} of the filter)", self.cause, self.column())
    }
}

impl std::error::Error for Error {}
