//! A setting with its place in the configuration.

use std::ops::Range;

use serde::{Deserialize, Deserializer};

/// A value that knows where it was written, for [`Loader::error_at`](super::Loader::error_at).
#[derive(Clone, Debug)]
pub struct Spanned<T> {
    span: Range<usize>,
    value: T,
}

impl<T> Spanned<T> {
    /// A value that stands at these bytes of the configuration.
    pub fn new(span: Range<usize>, value: T) -> Self {
        Self { span, value }
    }

    /// The bytes of the configuration at which it stands.
    pub fn span(&self) -> Range<usize> {
        self.span.clone()
    }

    /// The value.
    pub fn get_ref(&self) -> &T {
        &self.value
    }

    /// The value, without its place.
    pub fn into_inner(self) -> T {
        self.value
    }

    pub(crate) fn get_mut(&mut self) -> &mut T {
        &mut self.value
    }

    /// Not `From`, which would tie authors to the parser's version.
    pub(super) fn from_toml(parsed: toml::Spanned<T>) -> Self {
        Self::new(parsed.span(), parsed.into_inner())
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Spanned<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        toml::Spanned::deserialize(deserializer).map(Self::from_toml)
    }
}
