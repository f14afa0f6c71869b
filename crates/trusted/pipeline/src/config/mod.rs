//! Settings, and rules that are compiled once and shared by the workers.
//!
//! Plain settings need only `serde::Deserialize`. For rules that come from lines or files, or that
//! need checking, implement [`Compile`] and ask for a [`Shared`]:
//!
//! ```
//! use std::collections::HashSet;
//! use std::net::IpAddr;
//!
//! use ravelin::config::{Compile, Error, Loader, Spanned};
//!
//! #[derive(serde::Deserialize)]
//! #[serde(deny_unknown_fields)]
//! struct Settings {
//!     hosts_file: Spanned<String>,
//! }
//!
//! struct Blocklist(HashSet<IpAddr>);
//!
//! impl Compile for Blocklist {
//!     type Settings = Settings;
//!
//!     fn compile(settings: Settings, loader: &Loader) -> Result<Self, Error> {
//!         let lines = loader.file_lines(&settings.hosts_file)?;
//!         let hosts = lines.map(|line| line.text().parse().map_err(|cause| line.error(cause)));
//!         Ok(Self(hosts.collect::<Result<_, _>>()?))
//!     }
//! }
//! ```
//!
//! The owner's side sends every file that a key ending in `_file` or `_files` names. Anywhere that
//! a string can stand, `{ secret = "NAME" }` stands for one that the owner's service keeps.

mod document;
mod error;
mod kept;
mod lines;
mod link;
mod loader;
pub(crate) mod memory;
mod ports;
mod shared;
mod spanned;
pub(crate) mod tunnel;

pub(crate) use document::{Table, take_tables};
pub use error::Error;
pub(crate) use kept::Kept;
pub use lines::Line;
pub use loader::Loader;
pub use shared::{Compile, Shared};
pub use spanned::Spanned;

/// The start of a user's text, fit to quote in an error.
pub fn shown(text: &str) -> String {
    text.chars().take(40).flat_map(char::escape_debug).collect()
}

/// The settings of a stage that takes no keys.
#[derive(Clone, Copy, Debug, Default, serde::Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct NoSettings {}
