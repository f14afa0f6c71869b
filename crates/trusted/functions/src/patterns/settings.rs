//! The stage's keys, and how its patterns are compiled.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use ravelin::config::{Compile, Error, Line, Loader, Spanned, shown};
use ravelin_prefilter::{Literal, Prefilter};
use regex_syntax::hir::HirKind;
use serde::Deserialize;

use super::Set;
use super::needles::needles;
use super::regex::{self, Regex};
use super::set::Meaning;

const MAX_PATTERNS: usize = 100_000;
const MAX_LENGTH: usize = 4096;
const MAX_TEXT: usize = 4 << 20;
const MAX_WARNINGS: usize = 20;
/// For all regexes together, and for their DFAs.
const REGEX_BYTES: usize = 128 << 20;
const DFA_BYTES: usize = 64 << 20;

/// The keys of a `patterns` stage.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// `"count"` passes every packet. `"drop"` drops one that holds any pattern.
    /// Default: `"count"`.
    action: Action,
    /// ASCII letters match in either case. Default: `false`.
    nocase: bool,
    /// A list of literals, each taken just as it is written. Default: none.
    literals: Vec<Spanned<String>>,
    /// A list of files with one literal a line. Default: none.
    literal_files: Vec<Spanned<String>>,
    /// A list of regular expressions, each taken just as it is written. Default: none.
    regexes: Vec<Spanned<String>>,
    /// A list of files with one regular expression a line. Default: none.
    regex_files: Vec<Spanned<String>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Action {
    #[default]
    Count,
    Drop,
}

/// A [`Set`] in the making.
struct Draft<'a> {
    loader: &'a Loader,
    nocase: bool,
    labels: Vec<Arc<str>>,
    positions: HashMap<Arc<str>, usize>,
    /// For the prefilter: the bytes, and whether either case will do.
    literals: Vec<(Vec<u8>, bool)>,
    meanings: Vec<Meaning>,
    regexes: Vec<(usize, Regex)>,
    unfiltered: Vec<usize>,
    text_bytes: usize,
    regex_bytes: usize,
    dfa_allowance: usize,
    warnings: usize,
}

impl Compile for Set {
    type Settings = Settings;

    fn compile(settings: Settings, loader: &Loader) -> Result<Self, Error> {
        let mut draft = Draft::new(loader, settings.nocase);
        for line in lines(&settings.literals, &settings.literal_files, loader)? {
            if let Some(pattern) = draft.label("literal", &line)? {
                draft.look_for(line.text().into(), draft.nocase, Meaning::Matches(pattern));
            }
        }
        for line in lines(&settings.regexes, &settings.regex_files, loader)? {
            if let Some(pattern) = draft.label("regex", &line)? {
                draft.add_regex(pattern, &line)?;
            }
        }
        draft.finish(settings.action)
    }
}

fn lines<'a>(
    inline: &'a [Spanned<String>],
    files: &'a [Spanned<String>],
    loader: &'a Loader,
) -> Result<impl Iterator<Item = Line<'a>>, Error> {
    let files = files.iter().map(|name| loader.whole_lines(name));
    let files = files.collect::<Result<Vec<_>, _>>()?;
    let inline = inline.iter().map(|string| loader.as_line(string));
    Ok(inline.chain(files.into_iter().flatten()))
}

impl<'a> Draft<'a> {
    fn new(loader: &'a Loader, nocase: bool) -> Self {
        Self {
            loader,
            nocase,
            labels: Vec::new(),
            positions: HashMap::new(),
            literals: Vec::new(),
            meanings: Vec::new(),
            regexes: Vec::new(),
            unfiltered: Vec::new(),
            text_bytes: 0,
            regex_bytes: 0,
            dfa_allowance: DFA_BYTES,
            warnings: 0,
        }
    }

    fn warn(&mut self, line: &Line<'_>, cause: &str) {
        self.warnings += 1;
        if self.warnings <= MAX_WARNINGS {
            self.loader.warn(line.error(cause));
        }
    }

    /// Gives a pattern its number, unless it has one.
    fn label(&mut self, kind: &str, line: &Line<'_>) -> Result<Option<usize>, Error> {
        let (text, pattern) = (line.text(), self.labels.len());
        self.text_bytes += text.len();
        if text.is_empty() {
            return Err(line.error(format!(
                "an empty {kind} would match every packet: remove it"
            )));
        } else if text.len() > MAX_LENGTH {
            return Err(line.error("a pattern takes at most 4,096 bytes: shorten this one"));
        } else if pattern == MAX_PATTERNS || self.text_bytes > MAX_TEXT {
            return Err(line.error("a stage takes at most 100,000 patterns and 4 MiB of their text: put the rest in another"));
        }
        let Entry::Vacant(entry) = self.positions.entry(format!("{kind} {text}").into()) else {
            let cause = format!("`{}` is listed already, and counts once", shown(text));
            self.warn(line, &cause);
            return Ok(None);
        };
        self.labels.push(Arc::clone(entry.key()));
        Ok(Some(*entry.insert(pattern)))
    }

    fn look_for(&mut self, bytes: Vec<u8>, nocase: bool, meaning: Meaning) {
        self.literals.push((bytes, nocase));
        self.meanings.push(meaning);
    }

    fn add_regex(&mut self, pattern: usize, line: &Line<'_>) -> Result<(), Error> {
        let hir = regex::parse(line.text(), self.nocase);
        let hir = hir.map_err(|(offset, cause)| line.error_at(offset, cause))?;
        let properties = hir.properties();
        if properties.minimum_len() == Some(0) && properties.look_set().is_empty() {
            let cause = "this regex matches an empty text, and so every payload";
            self.warn(line, cause);
        } else if has_delimiters(line.text()) {
            let cause = "its slashes and flags are taken as text: for `/abc/i`, write `(?i)abc`";
            self.warn(line, cause);
        }
        if let HirKind::Literal(literal) = hir.kind() {
            self.look_for(literal.0.to_vec(), false, Meaning::Matches(pattern));
            return Ok(());
        }
        let regex = Regex::new(&hir, &mut self.dfa_allowance).map_err(|cause| line.error(cause))?;
        self.regex_bytes += regex.memory();
        if self.regex_bytes > REGEX_BYTES {
            return Err(line.error("the regexes up to here take over 128 MiB: use fewer, or lower their counts of repetitions"));
        }
        let index = self.regexes.len();
        self.regexes.push((pattern, regex));
        match needles(&hir) {
            Some(all) => {
                (all.into_iter()).for_each(|it| self.look_for(it, true, Meaning::Try(index)))
            }
            None => self.unfiltered.push(index),
        }
        Ok(())
    }

    fn finish(self, action: Action) -> Result<Set, Error> {
        let loader = self.loader;
        if let more @ 1.. = self.warnings.saturating_sub(MAX_WARNINGS) {
            loader.warn(loader.error(format!("further warnings about patterns: {more}")));
        }
        if self.labels.is_empty() {
            loader.warn(loader.error("the stage has no patterns, so nothing will match"));
        }
        loader.count("patterns", self.labels.len());
        if !self.unfiltered.is_empty() {
            loader.count("regexes_on_every_payload", self.unfiltered.len());
        }
        let literals = self.literals.iter();
        let prefilter = Prefilter::new(literals.map(|(it, nocase)| Literal::new(it, *nocase)));
        Ok(Set {
            action,
            labels: self.labels,
            positions: self.positions,
            prefilter: prefilter.map_err(|cause| loader.error(cause))?,
            meanings: self.meanings,
            regexes: self.regexes,
            unfiltered: self.unfiltered,
        })
    }
}

/// Whether it is written as Perl and Snort write a regex with flags.
fn has_delimiters(text: &str) -> bool {
    let parts = text
        .strip_prefix('/')
        .and_then(|rest| rest.rsplit_once('/'));
    parts.is_some_and(|(_, flags)| !flags.is_empty() && flags.chars().all(|it| "imsx".contains(it)))
}
