//! The firewall's keys, and the lines of its rules.

use std::num::NonZeroU32;
use std::sync::Arc;

use ravelin::config::{Compile, Error, Line, Loader, Spanned, shown};
use ravelin::filter::{Filter, Scope};
use ravelin::table::FlowKey;
use serde::Deserialize;

use super::connection::{Connection, Timeouts};
use super::rules::{Action, Decision, Rule, Rules};
use super::sets::Sets;

const MAX_RULES: usize = 100_000;
/// Compiled rules take several times the memory of their text.
const MAX_BYTES: usize = 8 << 20;

/// The keys of a firewall.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// The action, with or without `log`, for a packet that no rule matches. Default: `"drop"`.
    default: Option<Spanned<String>>,
    /// A list of [rules](#rules). Default: none.
    #[serde(default)]
    rules: Vec<Spanned<String>>,
    /// A file with one rule a line. If `rules` is there too, the key that is written first comes
    /// first. Default: none.
    rules_file: Option<Spanned<String>>,
    /// [Named sets of addresses](#sets). Default: none.
    #[serde(default)]
    sets: Sets,
    /// Whether rules see whole datagrams in place of [fragments](#fragments). Default: `true` if
    /// connections are tracked.
    reassemble: Option<Spanned<bool>>,
    /// The answers that each worker sends to rejected packets, and their burst. Default: 1,000.
    rejects_per_second: Option<NonZeroU32>,
    /// The connections that each worker tracks. Default: 131,072.
    max_flows: Option<usize>,
    /// Whether a TCP connection whose SYN was not seen is picked up from an ordinary segment.
    /// Default: `true`.
    midstream: Option<bool>,
    /// How long a connection may be idle. Default: [below](#timeouts).
    timeouts: Option<Timeouts>,
}

impl Compile for Rules {
    type Settings = Settings;

    fn compile(settings: Settings, loader: &Loader) -> Result<Self, Error> {
        let default = settings.default(loader)?;
        let scope = settings.sets.compile(loader)?.with_states();
        let lines = settings.lines(loader)?;
        let mut file: Arc<str> = "".into();
        let mut list = Vec::with_capacity(lines.len());
        for line in &lines {
            if *file != *line.file() {
                file = line.file().into();
            }
            list.push(rule(line, &file, &scope)?);
        }
        let mut rules = Self::from_list(default, list);
        rules.scope = scope;
        settings.adjust(&mut rules, loader)?;
        warn_of_idle_rules(&rules, &lines, loader);
        loader.count("firewall_rules", lines.len());
        Ok(rules)
    }
}

impl Settings {
    fn default(&self, loader: &Loader) -> Result<Decision, Error> {
        let Some(words) = &self.default else {
            return Ok(Action::Drop.into());
        };
        match decision(words.get_ref().trim()) {
            Ok((decision, "")) => Ok(decision),
            Ok(_) => Err(loader.error_at(words, "the default takes no filter: write a last rule")),
            Err(cause) => Err(loader.error_at(words, cause)),
        }
    }

    /// Applies the keys that are not about rules.
    fn adjust(&self, rules: &mut Rules, loader: &Loader) -> Result<(), Error> {
        if let Some(rate) = self.rejects_per_second {
            rules.rejects_per_second = rate.get();
        }
        if let Some(reassemble) = &self.reassemble {
            if !reassemble.get_ref() && rules.tracking.is_some() {
                let cause = "a rule asks about connections, and only a whole datagram shows its connection: remove this key";
                return Err(loader.error_at(reassemble, cause));
            }
            rules.reassembles = *reassemble.get_ref();
        }
        let Some(tracking) = &mut rules.tracking else {
            if self.max_flows.is_some() || self.midstream.is_some() || self.timeouts.is_some() {
                loader.warn(loader.error(
                    "no rule asks about connections, so `max_flows`, `midstream` and `timeouts` have no effect: add `allow established`",
                ));
            }
            return Ok(());
        };
        tracking.max_flows = self.max_flows.unwrap_or(tracking.max_flows);
        tracking.midstream = self.midstream.unwrap_or(tracking.midstream);
        tracking.timeouts = self.timeouts.unwrap_or(tracking.timeouts);
        loader.reserve_table::<FlowKey, Connection>("max_flows", tracking.max_flows)
    }

    /// The lines of `rules` and `rules_file`, in the order in which those keys are written.
    fn lines<'a>(&'a self, loader: &'a Loader) -> Result<Vec<Line<'a>>, Error> {
        let file_at = self.rules_file.as_ref().map_or(0, |name| name.span().start);
        let earlier = self
            .rules
            .partition_point(|rule| rule.span().start < file_at);
        let (before, after) = self.rules.split_at(earlier);
        let file = self
            .rules_file
            .as_ref()
            .map(|name| loader.file_lines(name))
            .transpose()?;
        let lines = loader
            .inline_lines(before)
            .chain(file.into_iter().flatten())
            .chain(loader.inline_lines(after));
        let mut bytes = 0;
        let within_limits = |(count, line): (usize, Line<'a>)| {
            bytes += line.text().len();
            if count == MAX_RULES || bytes > MAX_BYTES {
                return Err(line.error("a firewall takes at most 100,000 rules and 8 MiB of their text: join addresses into networks"));
            }
            Ok(line)
        };
        lines.enumerate().map(within_limits).collect()
    }
}

fn rule(line: &Line<'_>, file: &Arc<str>, scope: &Scope) -> Result<Rule, Error> {
    let (decision, expression) = decision(line.text()).map_err(|cause| line.error(cause))?;
    let offset = line.text().len() - expression.len();
    if expression.is_empty() {
        // More likely a line that lost its end than a wish to match everything.
        let cause = format!(
            "`{decision}` needs a filter after it: for every packet, write `{decision} all`"
        );
        return Err(line.error_at(offset, cause));
    }
    let filter = Filter::parse_in(expression, scope);
    Ok(Rule {
        decision,
        filter: filter.map_err(|error| line.error_at(offset + error.offset(), error.cause()))?,
        origin: Some((Arc::clone(file), line.number())),
    })
}

/// Reads an action and perhaps `log`, and returns the rest too.
fn decision(text: &str) -> Result<(Decision, &str), String> {
    let (word, rest) = first_word(text);
    let action = match word.to_ascii_lowercase().as_str() {
        "allow" => Action::Allow,
        "drop" => Action::Drop,
        "reject" => Action::Reject,
        _ => {
            let shown = shown(word);
            return Err(format!(
                "`{shown}` is not an action: write `allow`, `drop` or `reject`"
            ));
        }
    };
    let (word, after) = first_word(rest.trim_start());
    let logs = word.eq_ignore_ascii_case("log");
    Ok((Decision { action, logs }, if logs { after } else { rest }))
}

fn first_word(text: &str) -> (&str, &str) {
    let end = text.find(|letter: char| letter.is_whitespace() || letter == '(');
    text.split_at(end.unwrap_or(text.len()))
}

fn warn_of_idle_rules(rules: &Rules, lines: &[Line<'_>], loader: &Loader) {
    if lines.is_empty() {
        let action = rules.decision(0).action;
        loader.warn(loader.error(format!(
            "the firewall has no rules, so it will {action} every packet"
        )));
    }
    for (position, line) in lines.iter().enumerate() {
        let first = rules.position(rules.text(position));
        if let Some(first) = first
            .filter(|it| *it != position)
            .and_then(|it| lines.get(it))
        {
            let (file, number) = (first.file(), first.number());
            loader.warn(line.error(format!(
                "this rule repeats {file}:{number}, so it never decides"
            )));
        }
    }
}
