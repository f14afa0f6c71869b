//! Packet filters in the language of tcpdump (pcap-filter).
//!
//! ```
//! use ravelin::filter::Filter;
//! use ravelin::prelude::*;
//!
//! const UNWANTED: &Reason = &Reason::new("unwanted", "the filter matched");
//!
//! struct DropMatching(Filter);
//!
//! impl Pipeline for DropMatching {
//!     fn packet(&mut self, packet: &mut Packet, _: &mut Context) -> Verdict {
//!         if self.0.matches(packet)? { Err(UNWANTED) } else { Ok(()) }
//!     }
//! }
//!
//! let stage = DropMatching(Filter::parse("from outside and tcp dst port (ssh or telnet)")?);
//! # Ok::<(), ravelin::filter::Error>(())
//! ```
//!
//! A filter agrees with tcpdump on plain packets. Unlike tcpdump it looks through VLAN tags and
//! IPv6 extension headers, and says when a packet lacks the bytes that it needs. `docs/filters.md`
//! describes the language. A [`Classifier`] finds the first match among many filters.

mod bytes;
mod classifier;
mod error;
mod judge;
mod parse;
mod parsed;
mod scope;
mod set;
#[cfg(test)]
mod tests;
mod tree;

use std::fmt;
use std::str::FromStr;

pub use classifier::{Classifier, Match, Probe};
pub use error::Error;
#[doc(hidden)]
pub use parsed::Parsed;
pub use scope::{Scope, State};
use serde::{Deserialize, Deserializer, de};
pub use set::AddressSet;

use self::judge::Outcome;
use self::tree::Node;
use crate::{Packet, Reason};

/// A compiled expression. In a configuration it is written as a string.
#[derive(Clone, Debug)]
pub struct Filter {
    root: Node,
    text: Box<str>,
}

impl Filter {
    /// Compiles an expression of up to 65,536 bytes. An empty one matches every packet.
    pub fn parse(text: &str) -> Result<Self, Error> {
        Self::parse_in(text, &Scope::default())
    }

    /// Like [`Self::parse`], for an expression that may name address sets and connection states.
    pub fn parse_in(text: &str, scope: &Scope) -> Result<Self, Error> {
        Ok(Self {
            root: parse::expression(text, scope)?,
            text: text.into(),
        })
    }

    /// Whether it tests a packet's [`State`].
    pub fn tests_state(&self) -> bool {
        self.root.tests_state()
    }

    /// Whether `packet` matches.
    ///
    /// `Err` means that the filter cannot judge: the answer depends on bytes that are missing or
    /// malformed. Drop such a packet, or it gets round the rule.
    #[inline]
    pub fn matches(&self, packet: &Packet) -> Result<bool, &'static Reason> {
        self.matches_parsed(&Parsed::new(packet))
    }

    /// Like [`Self::matches`], when several filters test one packet.
    #[doc(hidden)]
    #[inline(always)]
    pub fn matches_parsed(&self, packet: &Parsed<'_>) -> Result<bool, &'static Reason> {
        match self.root.judge(packet) {
            Outcome::Yes => Ok(true),
            Outcome::No | Outcome::Void => Ok(false),
            Outcome::Unknown(fault) => Err(fault.into()),
        }
    }
}

/// Writes the expression as it was given.
impl fmt::Display for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl FromStr for Filter {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::parse(text)
    }
}

impl<'de> Deserialize<'de> for Filter {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::parse(&String::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}
