//! A mistake in a file, with its place.

use std::fmt;

use miette::{Diagnostic, Report};
use ravelin_control::{Bundle, ConfigError};
use serde_json::{Value, json};

use super::{escape, with_hint};

/// Characters shown on each side of a mistake.
const CONTEXT: usize = 70;

#[derive(Debug)]
struct Mistake {
    error: ConfigError,
    excerpt: Option<String>,
}

impl fmt::Display for Mistake {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let excerpt = self.excerpt.as_deref().unwrap_or_default();
        write!(out, "{}{excerpt}", escape(&self.error.to_string()))
    }
}

impl std::error::Error for Mistake {}
impl Diagnostic for Mistake {}

/// `FILE:LINE:COLUMN: CAUSE`, and the line itself if `bundle` has it.
pub(crate) fn config_error(error: &ConfigError, bundle: Option<&Bundle>) -> Report {
    let mut error = error.clone();
    let mut files = bundle
        .into_iter()
        .flat_map(|bundle| [&bundle.main].into_iter().chain(&bundle.files));
    let file = files.find(|file| file.name == error.at.file);
    let [row, column] = [error.at.line, error.at.column].map(|it| (it as usize).saturating_sub(1));
    let line = file.and_then(|file| file.text.lines().nth(row));
    error.cause = with_hint(&error.cause, line.unwrap_or_default());
    let excerpt = line.map(|line| excerpt(&without_keys(line), column));
    Mistake { error, excerpt }.into()
}

/// The `cause` of any failure, and for a mistake in a file its place too.
pub(crate) fn failure_json(failure: &Report) -> Value {
    match failure.downcast_ref::<Mistake>() {
        Some(mistake) => config_error_json(&mistake.error),
        None => {
            let causes: Vec<_> = failure.chain().map(ToString::to_string).collect();
            json!({ "cause": causes.join(": ") })
        }
    }
}

pub(super) fn config_error_json(ConfigError { at, cause }: &ConfigError) -> Value {
    json!({ "file": at.file, "line": at.line, "column": at.column, "cause": cause })
}

/// The part of `line` around `column`, over a caret.
fn excerpt(line: &str, column: usize) -> String {
    let part = |from: usize, length: usize| {
        let part: String = line.chars().skip(from).take(length).collect();
        escape(&part.replace('\t', " "))
    };
    let before = part(column.saturating_sub(CONTEXT), column.min(CONTEXT));
    let indent = " ".repeat(before.chars().count());
    format!("\n  {before}{}\n  {indent}^", part(column, CONTEXT))
}

/// `line` with a `*` for each character of what may be a key, since errors end up in logs: what
/// follows a word that ends in `key` or `salt`, and every long run of hex digits.
fn without_keys(line: &str) -> String {
    const LONG: usize = 17;
    let lower = line.to_ascii_lowercase();
    let ends = (lower
        .match_indices("key")
        .chain(lower.match_indices("salt")))
    .map(|(at, word)| at + word.len())
    .filter(|&end| lower[end..].starts_with([' ', '\t', '=', ':', '"', '\'']));
    let is_reference = |&end: &usize| lower[end..].trim_start_matches([' ', '=']).starts_with('{');
    let value = ends.filter(|end| !is_reference(end)).min();
    let (before, after) = line.split_at(value.unwrap_or(line.len()));
    let letters: Vec<char> = before.chars().collect();
    let runs = letters.chunk_by(|a, b| a.is_ascii_hexdigit() == b.is_ascii_hexdigit());
    let before = runs.flat_map(|run| {
        let hide = run.len() >= LONG && run[0].is_ascii_hexdigit();
        run.iter().map(move |&it| if hide { '*' } else { it })
    });
    let after = (after.chars()).map(|it| if it.is_alphanumeric() { '*' } else { it });
    before.chain(after).collect()
}

#[cfg(test)]
mod tests {
    use ravelin_control::{Location, TextFile};

    use super::*;

    #[test]
    fn the_caret_stands_under_the_mistake_and_json_has_its_place() {
        let file = TextFile {
            name: "a.rules".into(),
            text: "allow tcp\r\n\tdrop\u{1b} prot 5\r\n".into(),
        };
        let bundle = Bundle {
            files: vec![file],
            ..Bundle::default()
        };
        let at = Location {
            file: "a.rules".into(),
            line: 2,
            column: 8,
        };
        let cause = "what?".into();
        let shown = config_error(&ConfigError { at, cause }, Some(&bundle));
        let expected = "a.rules:2:8: what?\n   drop\\u{1b} prot 5\n              ^";
        assert_eq!(shown.to_string(), expected);
        let expected = json!({ "file": "a.rules", "line": 2, "column": 8, "cause": "what?" });
        assert_eq!(failure_json(&shown), expected);
    }
}
