//! A rule set, arranged so that a packet meets few of its rules.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};

use ravelin::headers::Protocol;
use ravelin_prefilter::{Error, Literal, Prefilter};

use crate::app::{App, Buffer, Buffers};
use crate::detect::QUOTED;
use crate::matching::{Content, Step, Transform};
use crate::rule::{Action, Id, Rule, Scope, Transport};
use crate::settings::Options;

/// Of a longer content, only the end goes to the prefilter.
const MAX_LITERAL: usize = 64;

/// An [`Ids`](crate::Ids)'s rules and limits, compiled from its keys.
pub struct Rules {
    /// In the order in which they are tried.
    pub(crate) list: Vec<Rule>,
    pub(crate) options: Options,
    /// Whether any rule drops.
    pub(crate) inline: bool,
    /// Tells positions in `list` from those in another set's.
    pub(crate) generation: u64,
    pub(crate) wanted: Buffers,
    pub(crate) tcp: Group,
    pub(crate) not_tcp: Group,
    pub(crate) buffers: Vec<(Buffer, Vec<Transform>, Group)>,
    /// Transaction rules that have no literal.
    pub(crate) every_transaction: Vec<u32>,
    pub(crate) addresses: Vec<u32>,
    pub(crate) protocols: Vec<u32>,
    by_id: Vec<(Id, u32)>,
}

/// The rules that look at one kind of data.
pub(crate) struct Group {
    pub(crate) prefilter: Prefilter,
    /// The rule of each literal.
    pub(crate) owners: Vec<u32>,
    /// Those that have no literal.
    pub(crate) others: Vec<u32>,
    /// How far a literal can reach into earlier data.
    pub(crate) reach: usize,
}

/// Each rule's position, and its literal.
type Members<'a> = Vec<(u32, Option<&'a Content>)>;

impl Rules {
    /// For benchmarks: the literal by which the prefilter chooses each rule that has one, and
    /// whether it ignores case.
    #[doc(hidden)]
    pub fn literals(&self) -> impl Iterator<Item = (&[u8], bool)> {
        let contents = self
            .list
            .iter()
            .filter_map(|rule| Some(fast_pattern(rule)?.1));
        contents.map(|content| (literal(content), content.caseless))
    }

    pub(crate) fn new(mut list: Vec<Rule>, options: Options) -> Result<Self, Error> {
        static GENERATIONS: AtomicU64 = AtomicU64::new(1);
        list.sort_by_cached_key(Rule::order);
        list.shrink_to_fit();
        let (mut tcp, mut not_tcp) = (Members::new(), Members::new());
        let mut buffers = BTreeMap::<_, Members<'_>>::new();
        let (mut every_transaction, mut addresses, mut protocols) =
            (Vec::new(), Vec::new(), Vec::new());
        let mut wanted = Buffers::default();
        QUOTED.iter().for_each(|&(buffer, _)| wanted.add(buffer));
        for (index, rule) in (0..).zip(&list) {
            rule.inspections.iter().for_each(|it| wanted.add(it.buffer));
            match (rule.scope, fast_pattern(rule)) {
                (Scope::Addresses, _) => addresses.push(index),
                (Scope::Protocol, _) => protocols.push(index),
                (Scope::Transaction, Some((Some(place), content))) => {
                    buffers
                        .entry(place)
                        .or_default()
                        .push((index, Some(content)));
                }
                (Scope::Transaction, _) => every_transaction.push(index),
                (Scope::Packet | Scope::Stream(_), chosen) => {
                    let member = (index, chosen.map(|(_, content)| content));
                    let (transport, app) = (rule.header.transport, rule.header.app);
                    let only_tcp = transport == Transport::Only(Protocol::TCP);
                    if only_tcp || !matches!(transport, Transport::Only(_) | Transport::Icmp) {
                        tcp.push(member);
                    }
                    if !only_tcp && app.is_none_or(|app| app == App::Dns) {
                        not_tcp.push(member);
                    }
                }
            }
        }
        let buffers = buffers.into_iter().map(|((buffer, transforms), members)| {
            Ok((buffer, transforms.to_vec(), Group::new(&members)?))
        });
        let mut by_id: Vec<_> = list.iter().map(|rule| rule.id).zip(0..).collect();
        by_id.sort_unstable();
        Ok(Self {
            options,
            inline: list.iter().any(|rule| rule.action == Action::Drop),
            generation: GENERATIONS.fetch_add(1, Ordering::Relaxed),
            wanted,
            tcp: Group::new(&tcp)?,
            not_tcp: Group::new(&not_tcp)?,
            buffers: buffers.collect::<Result<_, Error>>()?,
            every_transaction,
            addresses,
            protocols,
            by_id,
            list,
        })
    }

    #[inline]
    pub(crate) fn get(&self, index: u32) -> Option<&Rule> {
        self.list.get(index as usize)
    }

    /// Where the first rule with this id is.
    pub(crate) fn position(&self, id: Id) -> Option<usize> {
        let first = self
            .by_id
            .get(self.by_id.partition_point(|&(known, _)| known < id));
        first
            .filter(|(known, _)| *known == id)
            .map(|&(_, index)| index as usize)
    }
}

impl fmt::Debug for Rules {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} rules", self.list.len())
    }
}

impl Group {
    fn new(members: &Members<'_>) -> Result<Self, Error> {
        let contents = || members.iter().filter_map(|(_, content)| *content);
        let rules = |with: bool| {
            members
                .iter()
                .filter(|it| it.1.is_some() == with)
                .map(|it| it.0)
                .collect()
        };
        Ok(Self {
            prefilter: Prefilter::new(contents().map(|it| Literal::new(literal(it), it.caseless)))?,
            owners: rules(true),
            others: rules(false),
            reach: contents()
                .map(|it| literal(it).len() - 1)
                .max()
                .unwrap_or(0),
        })
    }
}

fn literal(content: &Content) -> &[u8] {
    content
        .bytes
        .last_chunk::<MAX_LITERAL>()
        .map_or(&content.bytes, |end| end)
}

type Place<'a> = Option<(Buffer, &'a [Transform])>;

/// The content that is least likely to be seen, and its buffer.
fn fast_pattern(rule: &Rule) -> Option<(Place<'_>, &Content)> {
    // A body is scanned as it comes, which rules out transforms.
    let inspections = rule
        .inspections
        .iter()
        .filter(|it| !it.buffer.is_body() || it.transforms.is_empty());
    let in_buffers = inspections.map(|it| (Some((it.buffer, &it.transforms[..])), &it.steps[..]));
    let in_payload = rule
        .inspections
        .is_empty()
        .then_some((None, &rule.payload[..]));
    let contents = in_buffers.chain(in_payload).flat_map(|(place, steps)| {
        let undecoded = steps
            .iter()
            .take_while(|step| !matches!(step, Step::Base64(_)));
        undecoded.filter_map(move |step| match step {
            Step::Content(content) if !content.negated => Some((place, content)),
            _ => None,
        })
    });
    contents.max_by_key(|(_, content)| (content.fast_pattern, rarity(literal(content))))
}

fn rarity(bytes: &[u8]) -> usize {
    let weight = |(index, byte): (usize, &u8)| match byte {
        _ if bytes.iter().take(index).any(|earlier| earlier == byte) => 1,
        0 | b' ' | b'\r' | b'\n' => 2,
        b'!'..=b'~' => 3,
        _ => 5,
    };
    bytes.iter().enumerate().map(weight).sum()
}
