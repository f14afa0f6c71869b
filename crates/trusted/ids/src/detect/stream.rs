//! The rules that look at a stream's bytes, and the way from those bytes to the parsers.

use super::Visit;
use crate::app::{App, Buffer, Recognised, could_be_tls_hello, is_tls_hello};
use crate::flow::Direction;
use crate::pieces::Run;
use crate::reasons::NO_MEMORY;
use crate::rule::{Reach, Rule, Scope};
use crate::tcp::{Session, Stream, Window};

impl Visit<'_> {
    /// Inspects the bytes that come next. If they are `scanned`, `chosen` has their rules.
    pub(super) fn deliver(
        &mut self,
        session: &mut Session,
        direction: Direction,
        mut run: Run<'_>,
        scanned: bool,
    ) {
        let refusals = self.kit.pool.refusals;
        while !run.bytes.is_empty() {
            if session[direction].unsettled && session[direction].window.starts_span(run) {
                self.catch_up(session, direction, true);
            }
            // A sender can start a new message within a hello, by acknowledging something new.
            let window = &session[direction].window;
            let earlier = session[direction]
                .hello
                .filter(|_| run.start == window.end());
            let may_be_hello = window.starts_message(run)
                && run.start > 0
                && run.bytes.starts_with(&[0x16])
                && self.may_turn_to_tls(session, direction);
            let stream = &mut session[direction];
            if stream.window.push(run, &mut self.kit.pool).is_err() {
                self.facts.tcp.halves[direction].next = run.end();
                break;
            }
            let mut starts = earlier.into_iter().chain(may_be_hello.then_some(run.start));
            stream.hello = starts.find(|&at| could_be_tls_hello(stream.window.from(at)));
            if let Some(offset) = stream
                .hello
                .take_if(|at| is_tls_hello(stream.window.from(*at)))
            {
                self.turn_to_tls(session, direction, offset);
            }
            let stream = &mut session[direction];
            let end = stream.window.end();
            self.facts.tcp.halves[direction].next = end;
            if stream.window.start() == 0 {
                self.recognise(stream.window.from(0), direction);
            } else if stream.window.message() == run.start
                && self.facts.app.is_none()
                && !self.facts.unrecognised[direction]
            {
                // The start was missed, so the start of this message stands for it.
                self.recognise(stream.window.from(run.start), direction);
            } else {
                self.facts.unrecognised[direction] = true;
            }
            self.arm(stream, direction, run.start, scanned);
            self.try_stream(stream, direction, false);
            if self.is_established() {
                self.parse(session, direction.opposite(), false);
                self.parse(session, direction, false);
            }
            run = run.from(end);
        }
        if self.kit.pool.refusals > refusals {
            // These bytes will not be inspected again if they are sent again.
            self.doubt = Some(NO_MEMORY);
            self.facts.blocked |= self.rules.inline;
        }
    }

    pub(super) fn recognise(&mut self, start: &[u8], direction: Direction) {
        if self.facts.app.is_none() && !self.facts.unrecognised[direction] {
            match App::recognise(start, direction, self.key.destination().port()) {
                Recognised::As(app) => self.facts.app = Some(app),
                Recognised::Never => self.facts.unrecognised[direction] = true,
                Recognised::NotYet => {}
            }
        }
    }

    /// After `CONNECT` or `STARTTLS`.
    fn may_turn_to_tls(&self, session: &Session, direction: Direction) -> bool {
        let all_between = Direction::BOTH
            .iter()
            .all(|&way| session[way].parser.is_between_messages());
        // These servers go on after a line of junk, so a false hello must not hide the rest.
        let window = &session.to_client.window;
        let answer = window.from(window.message()).trim_ascii_end();
        let answer = answer
            .rsplit(|&byte| byte == b'\n')
            .next()
            .unwrap_or(answer);
        let is_invited = match self.facts.app {
            Some(App::Tls) => false,
            Some(App::Smtp) => answer.starts_with(b"220") && window.message() > 0,
            Some(App::Ftp) => answer.starts_with(b"234"),
            _ => true,
        };
        direction == Direction::ToServer && is_invited && all_between
    }

    /// For the hello that starts at `offset`.
    fn turn_to_tls(&mut self, session: &mut Session, direction: Direction, offset: u64) {
        self.facts.app = Some(App::Tls);
        for way in Direction::BOTH {
            let stream = &mut session[way];
            stream.parser.release(&mut self.kit.pool);
            stream.transaction.release(&mut self.kit.pool);
            stream.parsed = if way == direction {
                offset
            } else {
                stream.window.end()
            };
        }
    }

    /// Tries the rules again without new bytes, since something else has changed.
    pub(super) fn catch_up(&mut self, session: &mut Session, direction: Direction, settled: bool) {
        let stream = &mut session[direction];
        if stream.generation != self.rules.generation {
            self.arm(stream, direction, stream.window.end(), false);
        }
        self.try_stream(stream, direction, settled);
        self.parse(session, direction, settled);
    }

    /// The sender has said all that it will.
    pub(super) fn finish(&mut self, session: &mut Session, direction: Direction) {
        if session[direction].is_waiting() {
            self.catch_up(session, direction, true);
        }
        let Stream {
            parser,
            transaction,
            window,
            ..
        } = &mut session[direction];
        parser.finish(transaction, &mut self.kit.tools(self.rules, direction));
        self.try_transaction(transaction, window.from(window.message()), direction, true);
    }

    /// Notes the rules whose literal ends after `offset`.
    fn arm(&mut self, stream: &mut Stream, direction: Direction, offset: u64, scanned: bool) {
        let (rules, route, window) = (self.rules, self.route(direction), &stream.window);
        let reach = rules.tcp.reach as u64;
        let mut from = offset.saturating_sub(reach).max(window.start());
        if std::mem::replace(&mut stream.generation, rules.generation) != rules.generation {
            stream.armed.retain(|_, _| false);
            from = window.start();
        }
        let kit = &mut *self.kit;
        kit.due.clear();
        if scanned {
            kit.due.extend_from_slice(&kit.chosen);
        }
        if from < offset || !scanned {
            let unscanned =
                window
                    .all()
                    .from(from)
                    .until(if scanned { offset + reach } else { u64::MAX });
            kit.due
                .extend(route.select(&rules.tcp, unscanned.bytes, &mut kit.scratch));
        }
        kit.due.sort_unstable();
        for &index in &kit.due {
            if rules
                .get(index)
                .is_some_and(|rule| matches!(rule.scope, Scope::Stream(_)))
            {
                stream.armed.set(index.into(), window.end(), &mut kit.pool);
            }
        }
    }

    fn try_stream(&mut self, stream: &mut Stream, direction: Direction, settled: bool) {
        let Stream {
            window,
            armed,
            fired,
            ..
        } = stream;
        armed.retain(|_, end| end > window.start());
        fired.retain(|_, end| end > window.span());
        let early = !self.is_established();
        let mut unsettled = early && stream.parsed < window.end();
        let rules = self.rules;
        for index in armed
            .iter()
            .filter_map(|(index, _)| u32::try_from(index).ok())
        {
            let Some(
                rule @ &Rule {
                    scope: Scope::Stream(reach),
                    ..
                },
            ) = rules.get(index)
            else {
                continue;
            };
            if fired.get(rule.id.number()).is_some() {
                continue;
            }
            if !self.allows(rule, direction) {
                unsettled |= rule.header.app.is_some() && !self.facts.is_app_decided();
            } else if self.matches_anew(rule, reach, window) {
                if reach.sees_end && rule.can_wait() && !settled {
                    unsettled = true;
                } else {
                    fired.set(rule.id.number(), window.end(), &mut self.kit.pool);
                    self.fire(index, direction, true, None);
                }
            }
        }
        stream.unsettled = unsettled && !settled;
    }

    /// Whether it matches in a way that it did not before this span.
    fn matches_anew(&mut self, rule: &Rule, reach: Reach, window: &Window) -> bool {
        let (start, message) = (window.start(), window.message());
        let origins = match reach.sees_start {
            // The first message may have gone on after an answer.
            true => [
                (message >= start || !reach.placed).then_some(message.max(start)),
                (start == 0 && message > 0).then_some(0),
            ],
            false => [Some(start), None],
        };
        origins.into_iter().flatten().any(|origin| {
            let (view, span) = (window.from(origin), window.from(window.span()));
            let earlier = view.get(..view.len() - span.len()).unwrap_or_default();
            let mut matches =
                |bytes: &[u8]| !bytes.is_empty() && self.matches(rule, &rule.payload, bytes);
            matches(view) && (!matches(earlier) || !reach.sees_start && matches(span))
        })
    }

    /// Hands the parser what it has not read, and tries the rules on each step that it makes.
    fn parse(&mut self, session: &mut Session, direction: Direction, settled: bool) {
        let (stream, peer) = session.split(direction);
        let Stream {
            window,
            parser,
            transaction,
            parsed,
            ..
        } = stream;
        let (Some(app), true) = (self.facts.app, *parsed < window.end() || settled) else {
            return;
        };
        let message = window.from(window.message());
        let unread = window.all().from(*parsed);
        if unread.start > *parsed {
            parser.skip(
                unread.start - *parsed,
                transaction,
                &mut self.kit.tools(self.rules, direction),
            );
            self.try_transaction(transaction, &[], direction, true);
        }
        *parsed = window.end();
        let mut input = unread.bytes;
        while !input.is_empty() {
            parser.advance(
                app,
                &mut input,
                transaction,
                &mut self.kit.tools(self.rules, direction),
            );
            if transaction.fresh.has(Buffer::Method) {
                transaction
                    .all(Buffer::Method)
                    .take(1)
                    .for_each(|method| peer.parser.expect_answer(method));
            }
            self.try_transaction(transaction, message, direction, false);
        }
        if settled {
            self.try_transaction(transaction, message, direction, true);
        }
        self.facts.encrypted[direction] |= parser.is_encrypted();
    }
}
