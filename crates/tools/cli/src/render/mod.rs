//! What the commands show. Text from packets, rules or peers goes through [`escape`] or [`json`].

mod config;
mod counters;
mod events;
mod hint;
mod mistake;
mod output;

use std::path::Path;

pub(crate) use config::{report, report_json, warnings};
pub(crate) use counters::{counters, drops_json};
pub(crate) use events::{event, trace};
pub(crate) use hint::with_hint;
pub(crate) use mistake::{config_error, failure_json};
pub(crate) use output::{aside, draw, failure, is_read, notice, print, start_log, stream};
pub(crate) use ravelin_service::printable::{escape, json};

/// Escapes each line of a text that has several.
pub(crate) fn lines(text: &str) -> String {
    let line = |line: &str| line.split('\t').map(escape).collect::<Vec<_>>().join("\t");
    text.lines().map(line).collect::<Vec<_>>().join("\n")
}

/// A path within a line.
pub(crate) fn path(path: &Path) -> String {
    escape(&path.to_string_lossy())
}

/// A path within a command that the reader will paste into a shell.
pub(crate) fn argument(path: &Path) -> String {
    let path = self::path(path);
    let quoted = shlex::try_quote(&path).expect("a NUL has been escaped");
    quoted.into_owned()
}

/// `1234567` as `1,234,567`.
pub(crate) fn count(number: u64) -> String {
    indicatif::HumanCount(number).to_string()
}
