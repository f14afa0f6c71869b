//! The stage that answers DNS queries on their way to a server.

mod answers;
mod query;
mod record;
mod settings;
#[cfg(test)]
mod tests;
mod zone;

use std::hash::BuildHasher;
use std::time::Duration;

use ravelin::build::Frame;
use ravelin::config::Shared;
use ravelin::headers::dns::{self, Message, Reply};
use ravelin::headers::{Ethernet, Ip, Udp};
use ravelin::prelude::*;
use ravelin::state::{Records, Saved};
use ravelin::table::{FlowKey, KeyedHash, Table};

use self::answers::{Answers, Scope};
use self::query::Query;
pub use self::settings::Rules;

/// How long a server has to answer.
const PATIENCE: Duration = Duration::from_secs(10);

/// `kind = "dns-cache"`: answers from static records and from the answers that it has seen.
pub struct DnsCache {
    rules: Shared<Rules>,
    answers: Answers,
    asked: Table<Exchange, Asked>,
    counts: Counts,
}

/// A query's addresses, ports and number.
type Exchange = (FlowKey, u16);

/// A question that went on to its server.
#[derive(Clone, Copy)]
struct Asked {
    scope: Scope,
    /// A keyed hash of its name, type and class.
    question: u64,
}

#[derive(Clone, Copy, Default)]
struct Counts {
    hits: u64,
    fixed: u64,
    misses: u64,
    unasked: u64,
}

/// The headers of a whole, undamaged UDP datagram between two hosts.
struct Datagram<'a> {
    ethernet: Ethernet<'a>,
    ip: Ip<'a>,
    udp: Udp<'a>,
}

impl DnsCache {
    /// An empty cache.
    pub fn new(rules: &Shared<Rules>) -> Self {
        Self {
            answers: Answers::new(rules.max_answers),
            asked: Table::new(rules.max_answers),
            rules: rules.clone(),
            counts: Counts::default(),
        }
    }

    /// Gives `Some` if the client has its answer.
    fn ask(&mut self, packet: &Packet, cx: &mut Context) -> Option<()> {
        let datagram = Datagram::of(packet, |udp| udp.destination_port())?;
        let query = Query::of(Message::parse(datagram.udp.payload()).ok()?)?;
        let buffer = &mut [0; Reply::MAX_LEN];
        if let Some(reply) = self.rules.zone.answer(&query, buffer) {
            datagram.answer(reply, cx)?;
            cx.note(format_args!("{query}: a static record"));
            self.counts.fixed += 1;
            return Some(());
        }
        let port = cx.ports().get(packet.ingress())?;
        let scope = Scope {
            server: datagram.ip.destination(),
            port: packet.ingress(),
            takes_secrets: port.tunnelled || port.clear_exit,
            site: packet.gateway().map_or(0, |number| site(number, cx)),
            vlan: datagram.vlan(),
            flags: query.flags?,
        };
        let max_ttl = self.rules.max_ttl;
        if let Some(reply) = self
            .answers
            .answer(scope, &query, buffer, cx.now(), max_ttl)
        {
            datagram.answer(reply, cx)?;
            cx.note(format_args!("{query}: a hit"));
            self.counts.hits += 1;
            return Some(());
        }
        cx.note(format_args!("{query}: a miss"));
        self.counts.misses += 1;
        let asked = Asked {
            scope,
            question: self.digest(&query.question),
        };
        let exchange = (FlowKey::of(&datagram.ip).ok()?, query.message.id());
        self.asked.insert(exchange, asked, cx.now() + PATIENCE).ok();
        cx.wake_at(cx.now() + PATIENCE);
        None
    }

    fn learn(&mut self, packet: &Packet, cx: &mut Context) -> Option<()> {
        let datagram = Datagram::of(packet, |udp| udp.source_port())?;
        let response = Message::parse(datagram.udp.payload()).ok()?;
        let question = query::only_question(&response).filter(|_| response.is_response())?;
        let exchange = (FlowKey::of(&datagram.ip).ok()?.reversed(), response.id());
        let digest = self.digest(&question);
        let asked = self.asked.find(&exchange).filter(|&id| {
            let asked = self.asked.get(id);
            asked.is_some_and(|asked| asked.question == digest)
        });
        let Some(asked) = asked.and_then(|id| self.asked.remove(id)) else {
            self.counts.unasked += 1;
            return None;
        };
        let lifetime = query::lifetime(&response, self.rules.max_ttl)?;
        let (scope, now) = (asked.value.scope, cx.now());
        // A reply from the cache has no tunnel mark, so it would leave where this response may not.
        if cx.ports().get(packet.ingress())?.tunnelled && !scope.takes_secrets {
            return None;
        }
        (self.answers).keep(scope, &response, now, now + lifetime);
        cx.wake_at(now + lifetime);
        Some(())
    }

    fn digest(&self, question: &dns::Question<'_>) -> u64 {
        let asked = (question.name, question.kind, question.class);
        self.answers.hash.hash_one(asked)
    }
}

/// By its name where that is known, since a restart can give a gateway another's number.
fn site(gateway: u8, cx: &Context) -> u64 {
    KeyedHash::from_key([0; 32]).hash_one(cx.gateway_name(gateway).ok_or(gateway))
}

impl<'a> Datagram<'a> {
    /// The stage judges nothing, so what it cannot read simply passes.
    fn of(packet: &'a Packet, server_port: fn(&Udp<'_>) -> u16) -> Option<Self> {
        let ethernet = packet.ethernet().ok()?;
        let ip = ethernet.ip().ok()??;
        let udp = ip.udp().ok()?.filter(|udp| server_port(udp) == dns::PORT)?;
        let to_group = ethernet.destination().is_multicast() || ip.destination().is_multicast();
        let sound = ip.fragment().is_none() && !to_group && ip.has_valid_checksums();
        sound.then_some(Self { ethernet, ip, udp })
    }

    fn vlan(&self) -> u16 {
        self.ethernet.vlans().next().map_or(0, |tag| tag.id())
    }

    /// As the server would.
    fn answer(&self, reply: &[u8], cx: &mut Context) -> Option<()> {
        let header = Frame::reply_to(&self.ethernet, self.ethernet.destination());
        let header = header.ip(self.ip.destination(), self.ip.source());
        let build = |packet: &mut Packet| {
            let length =
                header.udp(packet.bytes_mut(), dns::PORT, self.udp.source_port(), reply)?;
            packet.truncate(length);
            Ok(())
        };
        let headers = self.ethernet.header_len() + 40 + Udp::HEADER_LEN;
        cx.reply(headers + reply.len(), build).ok()
    }
}

impl Pipeline for DnsCache {
    fn packet(&mut self, packet: &mut Packet, cx: &mut Context) -> Verdict {
        if packet.side() != self.rules.clients {
            self.learn(packet, cx);
        } else if self.ask(packet, cx).is_some() {
            cx.consume(packet);
        }
        Ok(())
    }

    fn timer(&mut self, cx: &mut Context) {
        self.asked.expire(cx.now(), drop);
        let next = self.answers.expire(cx.now());
        cx.wake_at(next.min(self.asked.next_expiry()));
    }

    fn handlers(&mut self, handlers: &mut Handlers<'_>) {
        let counts = self.counts;
        handlers.number("hits", "queries answered from the cache", counts.hits);
        handlers.number(
            "static",
            "queries answered from static records",
            counts.fixed,
        );
        handlers.number("misses", "queries passed on to their server", counts.misses);
        handlers.number("unasked", "responses to no known query", counts.unasked);
        handlers.number("answers", "answers in the cache", self.answers.len() as u64);
        handlers.number(
            "capacity",
            "answers that fit",
            self.answers.capacity() as u64,
        );
        handlers.action(
            "flush",
            "forget every answer, or those for a name and all under it",
            |name| {
                match name.trim() {
                    "" => self.answers.clear(),
                    name => self
                        .answers
                        .forget(&name.parse().map_err(|cause| format!("{cause}"))?),
                }
                Ok(())
            },
        );
    }

    fn take_over(&mut self, old: &mut Self) {
        self.counts = old.counts;
        // Answers that came from the other side were never vouched for by this one.
        if self.rules.clients == old.rules.clients {
            self.answers.take_over(&mut old.answers);
            self.asked.take_over(&mut old.asked);
        }
    }

    fn save(&mut self, cursor: u64, records: &mut Records, cx: &Context) -> Option<u64> {
        self.answers.save(cursor, records, cx.now())
    }

    fn restore(&mut self, saved: &Saved<'_>, cx: &mut Context) {
        self.answers.restore(saved, cx.now());
    }
}
