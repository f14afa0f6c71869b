//! An admitted session: requests in, answers and events out.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use ravelin_control::{Failure, FromEnclave, Request, Response, ToEnclave, frame};
use ravelin_evidence::{Challenge, PublicKey, Usage};

use super::session::{SILENCE, Session};
use super::{Break, Link, TURN, host_seconds, identity};
use crate::platform;

const EVENTS_AT_ONCE: usize = 256;

/// The longest that an event or a stop waits in a quiet session. Each turn leaves the enclave
/// several times, which is most of what an idle instance costs.
const IDLE_TURN: Duration = Duration::from_millis(100);

/// How soon an instance that is still low on numbers says so again.
const REMINDER: Duration = Duration::from_millis(250);

/// How long an instance that has ended waits for the service to take its last words.
const FAREWELL: Duration = Duration::from_secs(2);

impl Link<'_> {
    pub(super) fn serve(&mut self, mut session: Session, service: PublicKey) -> Break {
        let Err(cause) = self.turns(&mut session, service);
        if let Break::Ended(_) = cause {
            // The instance is over whether or not the service hears of it.
            drop(self.farewell(&mut session));
        }
        cause
    }

    fn turns(&mut self, session: &mut Session, service: PublicKey) -> Result<Infallible, Break> {
        let mut heard = Instant::now();
        // Short after a request or events, when more are likely, and then ever longer.
        let mut wait = Duration::ZERO;
        let mut asked: Option<Instant> = None;
        let mut reported = Vec::new();
        loop {
            self.served.contact(true);
            if let Some(exit) = self.served.ended() {
                return Err(Break::Ended(exit));
            }
            if !self.served.needs_numbers() {
                asked = None;
            } else if asked.is_none_or(|at| at.elapsed() > REMINDER) && !self.wire.is_congested() {
                session.send(&self.wire, &FromEnclave::NeedsNumbers, self.patience())?;
                asked = Some(Instant::now());
            }
            let links = self.served.links();
            if links != reported && !self.wire.is_congested() {
                session.send(
                    &self.wire,
                    &FromEnclave::Links(links.clone()),
                    self.patience(),
                )?;
                reported = links;
            }
            wait = match self.send_events(session)? {
                0 => (wait * 2).clamp(Duration::from_millis(1), IDLE_TURN),
                EVENTS_AT_ONCE.. => Duration::ZERO,
                _ => Duration::from_millis(1),
            };
            if !wait.is_zero() && self.served.sample() {
                wait = wait.min(Duration::from_millis(1));
            }
            if let Some(body) = session.take_body(frame::MAX_MESSAGE)? {
                self.answer(session, service, body)?;
                (heard, wait) = (Instant::now(), Duration::ZERO);
            } else if session.fill(&mut self.wire, wait)? {
                heard = Instant::now();
            } else if heard.elapsed() > self.patience() {
                return Err(Break::lost("the service has fallen silent: dialling again"));
            }
        }
    }

    fn patience(&self) -> Duration {
        if self.patient { Duration::MAX } else { SILENCE }
    }

    fn send_events(&mut self, session: &mut Session) -> Result<usize, Break> {
        // They wait in their own bounded queue, and this thread stays free to notice a stop.
        if self.wire.is_congested() {
            return Ok(0);
        }
        let events = self.served.events(EVENTS_AT_ONCE);
        let count = events.len();
        if count > 0 {
            session.send(&self.wire, &FromEnclave::Events(events), self.patience())?;
        }
        Ok(count)
    }

    fn answer(
        &mut self,
        session: &mut Session,
        service: PublicKey,
        body: Vec<u8>,
    ) -> Result<(), Break> {
        // The id comes first, so a request from a newer release can be refused like any other.
        let id: u64 = frame::decode(&body).map_err(Break::lost)?;
        let message = frame::decode(&body);
        drop(body);
        let result = match message {
            Ok(ToEnclave { request, .. }) => self.perform(session, service, request)?,
            Err(_) => Err(refused(
                "this image does not know that request: build it with a newer release",
            )),
        };
        let reply = |result| frame::encode(&FromEnclave::Reply { id, result });
        let bytes = reply(result)
            .or_else(|error| reply(Err(refused(format!("the answer cannot be sent: {error}")))))
            .map_err(Break::lost)?;
        session.send_bytes(&self.wire, &bytes, self.patience())
    }

    fn perform(
        &mut self,
        session: &mut Session,
        service: PublicKey,
        request: Request,
    ) -> Result<Result<Response, Failure>, Break> {
        let instance = identity().public();
        Ok(match request {
            Request::Attest { nonce } => {
                let challenge = Challenge {
                    nonce,
                    instance,
                    service,
                };
                platform::quote(&challenge.report_data())
                    .map(Response::Quote)
                    .map_err(|error| refused(format!("the host gave no quote: {error}")))
            }
            Request::Usage {
                nonce,
                service_time,
            } => {
                let counters = self.pass_on(session, Request::Counters)?;
                counters
                    .and_then(|counters| self.sign_usage(&counters, service, nonce, service_time))
            }
            request => {
                if let Request::Configure(configuration) = &request {
                    self.patient = configuration.replay;
                }
                self.pass_on(session, request)?
            }
        })
    }

    fn pass_on(
        &mut self,
        session: &mut Session,
        request: Request,
    ) -> Result<Result<Response, Failure>, Break> {
        let (wire, patience) = (&self.wire, self.patience());
        let mut sent = Ok(());
        let result = self.served.handle(request, &mut |events| {
            if sent.is_ok() {
                sent = session.send(wire, &FromEnclave::Events(events), patience);
            }
        });
        sent.map(|()| result)
    }

    fn sign_usage(
        &mut self,
        counters: &Response,
        service: PublicKey,
        nonce: [u8; 32],
        service_time: u64,
    ) -> Result<Response, Failure> {
        let Response::Counters(counters) = counters else {
            return Err(refused("the instance gave no counters"));
        };
        self.latest = host_seconds().max(self.latest).max(self.started);
        let sum = |field: fn(&_) -> u64| {
            counters
                .ports
                .iter()
                .map(field)
                .fold(0, u64::saturating_add)
        };
        let usage = Usage {
            instance_key: identity().public(),
            service_key: service,
            nonce,
            start: self.started,
            end: self.latest,
            service_time,
            rx_packets: sum(|port| port.rx_packets),
            rx_bytes: sum(|port| port.rx_bytes),
            tx_packets: sum(|port| port.tx_packets),
            tx_bytes: sum(|port| port.tx_bytes),
        };
        let bytes = usage.sign(identity()).to_bytes();
        bytes.map(Response::Usage).map_err(refused)
    }

    /// Sends the last events, and waits for the service to close: then it has them all.
    fn farewell(&mut self, session: &mut Session) -> Result<(), Break> {
        let patience = if self.patient {
            Duration::MAX
        } else {
            FAREWELL
        };
        if let Some(written) = self.served.last_snapshot() {
            session.send(&self.wire, &FromEnclave::LastSnapshot(written), patience)?;
        }
        let began = Instant::now();
        while began.elapsed() < patience {
            let events = self.served.events(EVENTS_AT_ONCE);
            if events.is_empty() {
                break;
            }
            session.send(&self.wire, &FromEnclave::Events(events), patience)?;
        }
        session.tls.send_close_notify();
        session.flush(&self.wire, patience)?;
        let began = Instant::now();
        while began.elapsed() < FAREWELL {
            session.fill(&mut self.wire, TURN)?;
        }
        Ok(())
    }
}

fn refused(cause: impl ToString) -> Failure {
    Failure::Refused(cause.to_string())
}
