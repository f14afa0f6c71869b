//! An ordered list of rules, which the workers share.

use std::fmt::{self, Display};
use std::sync::Arc;

use ravelin::filter::{Classifier, Filter, Scope};

use super::connection::Tracking;

/// A firewall's rules and its default, compiled from its keys or made by [`Rules::new`].
#[derive(Debug)]
pub struct Rules {
    pub(super) classifier: Classifier,
    /// One for each rule, then one for the default, as in `labels`.
    decisions: Vec<Decision>,
    labels: Vec<Label>,
    /// The first position of each rule's text, in the order of the texts.
    by_text: Vec<usize>,
    /// There only if a rule asks about connections.
    pub(super) tracking: Option<Tracking>,
    pub(super) reassembles: bool,
    pub(super) rejects_per_second: u32,
    /// For the filters that handlers are given.
    pub(super) scope: Scope,
}

/// What becomes of a packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Action {
    /// It goes on to the next stage.
    Allow,
    /// It is dropped, and its sender is not told.
    Drop,
    /// It is dropped, and its sender gets a TCP reset or an ICMP error.
    Reject,
}

/// The words before a rule's filter.
#[derive(Clone, Copy, Debug)]
pub(super) struct Decision {
    pub(super) action: Action,
    pub(super) logs: bool,
}

pub(super) struct Rule {
    pub(super) decision: Decision,
    pub(super) filter: Filter,
    pub(super) origin: Option<Origin>,
}

/// A file and a line.
type Origin = (Arc<str>, u32);

#[derive(Debug)]
struct Label {
    /// In lower case with single spaces. A rule keeps its counter while this stays the same.
    text: Box<str>,
    origin: Option<Origin>,
}

impl Rules {
    /// Rules that are tried in order, and the action when none matches. If a filter
    /// [tests the state](Filter::tests_state), connections are tracked with the default limits.
    pub fn new(default: Action, rules: impl IntoIterator<Item = (Action, Filter)>) -> Self {
        let rule = |(action, filter): (Action, _)| Rule {
            decision: action.into(),
            filter,
            origin: None,
        };
        Self::from_list(default.into(), rules.into_iter().map(rule).collect())
    }

    pub(super) fn from_list(default: Decision, list: Vec<Rule>) -> Self {
        let (mut decisions, mut labels, mut filters) = (Vec::new(), Vec::new(), Vec::new());
        for rule in list {
            let text = format!("{} {}", rule.decision, rule.filter);
            labels.push(Label::new(&text, rule.origin));
            decisions.push(rule.decision);
            filters.push(rule.filter);
        }
        labels.push(Label::new(&default.to_string(), None));
        decisions.push(default);
        let mut by_text: Vec<_> = (0..filters.len()).collect();
        by_text.sort_by_key(|&position| text_at(&labels, position));
        by_text.dedup_by_key(|position| text_at(&labels, *position));
        let tracks = filters.iter().any(Filter::tests_state);
        Self {
            classifier: Classifier::new(filters),
            decisions,
            labels,
            by_text,
            tracking: tracks.then(Tracking::default),
            reassembles: tracks,
            rejects_per_second: 1000,
            scope: Scope::default().with_states(),
        }
    }

    /// The number of rules, which is also the default's position.
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.classifier.filters().len()
    }

    #[inline]
    pub(super) fn decision(&self, position: usize) -> Decision {
        let decision = self.decisions.get(position).copied();
        decision.unwrap_or(Action::Drop.into())
    }

    pub(super) fn text(&self, position: usize) -> &str {
        text_at(&self.labels, position)
    }

    /// `rule 3 (FILE:LINE)`, or `default`.
    pub(super) fn name(&self, position: usize) -> impl Display {
        fmt::from_fn(move |f| {
            if position >= self.len() {
                return f.write_str("default");
            }
            write!(f, "rule {}", position + 1)?;
            let origin = self.labels.get(position).and_then(|it| it.origin.as_ref());
            origin.map_or(Ok(()), |(file, line)| write!(f, " ({file}:{line})"))
        })
    }

    /// The position of the first rule with this text.
    pub(super) fn position(&self, text: &str) -> Option<usize> {
        let found = self
            .by_text
            .binary_search_by_key(&text, |&it| self.text(it));
        self.by_text.get(found.ok()?).copied()
    }

    /// The positions, here and in `old`, of each rule that both have, and of an unchanged default.
    ///
    /// A worker calls this between two batches, so it takes one pass and does not allocate.
    pub(super) fn shared_with<'a>(
        &'a self,
        old: &'a Self,
    ) -> impl Iterator<Item = (usize, usize)> + 'a {
        let mut olds = old.by_text.iter().copied().peekable();
        let rules = self.by_text.iter().filter_map(move |&position| {
            let text = self.text(position);
            while olds.next_if(|&other| old.text(other) < text).is_some() {}
            Some((position, olds.next_if(|&other| old.text(other) == text)?))
        });
        let same_default = self.text(self.len()) == old.text(old.len());
        rules.chain(same_default.then_some((self.len(), old.len())))
    }
}

fn text_at(labels: &[Label], position: usize) -> &str {
    labels.get(position).map_or("", |label| &label.text)
}

impl Label {
    fn new(written: &str, origin: Option<Origin>) -> Self {
        let words: Vec<_> = written.split_whitespace().collect();
        let text = words.join(" ").to_ascii_lowercase().into();
        Self { text, origin }
    }
}

impl From<Action> for Decision {
    #[inline]
    fn from(action: Action) -> Self {
        let logs = false;
        Self { action, logs }
    }
}

impl Display for Decision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.action, if self.logs { " log" } else { "" })
    }
}

impl Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Allow => "allow",
            Self::Drop => "drop",
            Self::Reject => "reject",
        })
    }
}
