//! The keys that all four stages have, and `[[stage.sa]]` tables.

use std::collections::HashSet;
use std::fmt::Display;
use std::hash::Hash;
use std::ops::{Range, RangeInclusive};

use ravelin::Side;
use ravelin::config::{Error, Loader, Spanned};
use ravelin::filter::Filter;
use ravelin_tunnel::replay::{History, Limits};

use super::{Entry, Hex, Number, Policy};

const MAX_ASSOCIATIONS: usize = 256;
const DEFAULT_WINDOW: u64 = 1024;

/// Declares a stage's settings from the keys of one association. Those may stand in the stage's own
/// table, or in `[[stage.sa]]` tables, for which the stage's are defaults.
macro_rules! settings {
    ($name:ident { $($(#[$doc:meta])* $key:ident: $type:ty,)* }) => {
        /// The keys of the stage, or of one of its security associations.
        #[derive(serde::Deserialize)]
        #[serde(deny_unknown_fields)]
        pub struct $name {
            $($(#[$doc])* $key: Option<Spanned<$type>>,)*
            /// A filter for the clear packets that the association may carry. The others are
            /// dropped. Default: all.
            #[serde(rename = "match")]
            selector: Option<Spanned<String>>,
            /// Act only on packets from `"inside"` or `"outside"`. The others pass untouched.
            /// Default: both sides.
            from: Option<ravelin::Side>,
            /// A [filter](../filters.md) for packets that pass untouched. Default: none.
            bypass: Option<Spanned<String>>,
            /// Pass ARP, and neighbour solicitations and advertisements for a link-local address or
            /// group or the port's own address. A router with addresses needs this on both stages.
            /// Default: `false`.
            pass_neighbours: Option<bool>,
            /// A table for each of [several associations](esp.md#which-packets), with any of these
            /// keys but `from`, `bypass`, `pass_neighbours` and `sa`. Default: none.
            #[serde(default)]
            sa: Vec<Spanned<Self>>,
        }

        impl $name {
            /// Makes each association with `build`.
            fn policy<T>(
                mut self,
                loader: &Loader,
                mut build: impl FnMut(&Self, &Reader<'_>) -> Result<T, Error>,
            ) -> Result<Policy<T>, Error> {
                let (from, bypass) = (self.from, self.bypass.take());
                let scope = crate::manual::Scope { from, bypass, pass_neighbours: self.pass_neighbours };
                let mut policy = scope.compile(loader)?;
                if self.sa.is_empty() {
                    let reader = Reader::new(loader, None);
                    reader.add(&mut policy, &self.selector, build(&self, &reader)?)?;
                }
                for table in self.sa {
                    let reader = Reader::new(loader, Some(table.span()));
                    let mut sa = table.into_inner();
                    if sa.from.is_some() || sa.bypass.is_some() || sa.pass_neighbours.is_some() || !sa.sa.is_empty() {
                        let cause = "`from`, `bypass`, `pass_neighbours` and `sa` belong to the stage: move them above its first `[[stage.sa]]`";
                        return Err(reader.error(cause));
                    }
                    $(sa.$key = sa.$key.or_else(|| self.$key.clone());)*
                    sa.selector = sa.selector.or_else(|| self.selector.clone());
                    reader.add(&mut policy, &sa.selector, build(&sa, &reader)?)?;
                }
                Ok(policy)
            }
        }
    };
}
pub(crate) use settings;

/// The keys that say which packets a stage acts on.
pub(crate) struct Scope {
    pub(crate) from: Option<Side>,
    pub(crate) bypass: Option<Spanned<String>>,
    pub(crate) pass_neighbours: Option<bool>,
}

impl Scope {
    pub(crate) fn compile<T>(self, loader: &Loader) -> Result<Policy<T>, Error> {
        Ok(Policy {
            from: self.from,
            bypass: filter(&self.bypass, loader)?,
            pass_neighbours: self.pass_neighbours.unwrap_or(false),
            entries: Vec::new(),
        })
    }
}

impl<T> Policy<T> {
    /// For a stage that seals, where the first association that matches is used.
    pub(crate) fn warn_of_hidden(&self, loader: &Loader) {
        if (self.entries.iter().rev().skip(1)).any(|entry| entry.selector.is_none()) {
            let cause = "an association without `match` takes every packet, so later ones get none";
            loader.warn(loader.error(cause));
        }
    }
}

/// Reads the keys of one association.
pub(crate) struct Reader<'a> {
    pub(crate) loader: &'a Loader,
    /// Its `[[stage.sa]]`, if it has one.
    table: Option<Spanned<()>>,
}

type Key<T> = Option<Spanned<T>>;

impl<'a> Reader<'a> {
    pub(crate) fn new(loader: &'a Loader, table: Option<Range<usize>>) -> Self {
        let table = table.map(|span| Spanned::new(span, ()));
        Self { loader, table }
    }

    pub(crate) fn add<T>(
        &self,
        to: &mut Policy<T>,
        selector: &Key<String>,
        sa: T,
    ) -> Result<(), Error> {
        if to.entries.len() == MAX_ASSOCIATIONS {
            return Err(self.error("a stage takes at most 256 security associations"));
        }
        let selector = filter(selector, self.loader)?;
        to.entries.push(Entry { selector, sa });
        self.loader.count("security_associations", 1);
        Ok(())
    }

    pub(crate) fn error(&self, cause: impl Display) -> Error {
        match &self.table {
            Some(table) => self.loader.error_at(table, cause),
            None => self.loader.error(cause),
        }
    }

    pub(crate) fn required<'k, T>(
        &self,
        name: &str,
        key: &'k Key<T>,
    ) -> Result<&'k Spanned<T>, Error> {
        (key.as_ref()).ok_or_else(|| self.error(format!("missing key `{name}`")))
    }

    /// Refuses a key that would have no effect.
    pub(crate) fn absent<T>(&self, key: &Key<T>, cause: &str) -> Result<(), Error> {
        (key.as_ref()).map_or(Ok(()), |value| Err(self.loader.error_at(value, cause)))
    }

    /// Refuses a second association with this `id`.
    pub(crate) fn unique<K: Eq + Hash>(
        &self,
        seen: &mut HashSet<K>,
        id: K,
        what: &str,
    ) -> Result<(), Error> {
        let cause = || self.error(format!("an earlier association has the same {what}"));
        seen.insert(id).then_some(()).ok_or_else(cause)
    }

    /// One of `choices`, whatever its case and hyphens.
    pub(crate) fn choice<T: Copy>(
        &self,
        name: &str,
        key: &Key<String>,
        choices: &[(&str, T)],
    ) -> Result<T, Error> {
        let plain = |text: &str| text.to_ascii_lowercase().replace(['-', '_', ' '], "");
        let names = choices
            .iter()
            .map(|(name, _)| *name)
            .collect::<Vec<_>>()
            .join(", ");
        let Some(value) = key else {
            return Err(self.error(format!("missing key `{name}`: one of {names}")));
        };
        let wanted = plain(value.get_ref());
        let found = choices.iter().find(|(name, _)| plain(name) == wanted);
        let unknown = || format!("unknown `{name}`: write one of {names}");
        (found.map(|(_, choice)| *choice)).ok_or_else(|| self.loader.error_at(value, unknown()))
    }

    /// Exactly `length` bytes. `hint` ends the error.
    pub(crate) fn bytes<'k>(
        &self,
        name: &str,
        key: &'k Key<Hex>,
        length: usize,
        hint: &str,
    ) -> Result<&'k [u8], Error> {
        let value = self.required(name, key)?;
        let Hex(bytes) = value.get_ref();
        if bytes.len() != length {
            let (given, wanted) = (2 * bytes.len(), 2 * length);
            let cause = format!("`{name}` has {given} hex digits and needs {wanted}{hint}");
            return Err(self.loader.error_at(value, cause));
        }
        Ok(bytes)
    }

    pub(crate) fn number<T>(
        &self,
        name: &str,
        key: &Key<Number>,
        range: RangeInclusive<T>,
    ) -> Result<Option<T>, Error>
    where
        T: TryFrom<u64> + PartialOrd + Display,
    {
        let read = |value: &Spanned<Number>| {
            let number = T::try_from(value.get_ref().0).ok();
            number.filter(|it| range.contains(it)).ok_or_else(|| {
                let cause = format!("`{name}` is from {} to {}", range.start(), range.end());
                self.loader.error_at(value, cause)
            })
        };
        key.as_ref().map(read).transpose()
    }

    /// The numbers that a sender uses, from `first_number` on.
    pub(crate) fn numbers(&self, first: &Key<Number>, extended: bool) -> Result<Range<u64>, Error> {
        let end = if extended { u64::MAX } else { 1 << 32 };
        Ok(self
            .number("first_number", first, 1..=end - 1)?
            .unwrap_or(1)..end)
    }

    /// `replay_protect` and `replay_window`, which is at least `least`.
    pub(crate) fn limits(
        &self,
        protect: &Key<bool>,
        window: &Key<Number>,
        least: u64,
        first: u64,
    ) -> Result<Limits, Error> {
        if protect.as_ref().is_some_and(|protect| !protect.get_ref()) {
            return Ok(Limits {
                first,
                window: None,
            });
        }
        if window.as_ref().is_some_and(|it| it.get_ref().0 < least) {
            self.absent(window, "to accept replays, write `replay_protect = false`")?;
        }
        let window = self.number("replay_window", window, least..=History::MAX_WINDOW)?;
        let window = window.or(Some(DEFAULT_WINDOW));
        Ok(Limits { first, window })
    }

    /// A switch that is `default` unless written.
    pub(crate) fn flag(&self, key: &Key<bool>, default: bool) -> bool {
        key.as_ref().map_or(default, |value| *value.get_ref())
    }
}

fn filter(key: &Key<String>, loader: &Loader) -> Result<Option<Filter>, Error> {
    let parse = |text: &Spanned<String>| {
        // It would match everything, and so `bypass = ""` would seal nothing.
        if text.get_ref().trim().is_empty() {
            return Err(loader.error_at(text, "the filter is empty: remove the key, or write one"));
        }
        Filter::parse(text.get_ref()).map_err(|error| loader.error_at(text, error.cause()))
    };
    key.as_ref().map(parse).transpose()
}
