//! The gateway's half of a key exchange.

use std::collections::VecDeque;
use std::time::Duration;

use ravelin_evidence::{Identity, PublicKey, tls};
use ravelin_packet::Reason;
use rustls::ClientConnection;

use super::Event;
use crate::reasons::{KEY_EXCHANGE, REFLECTED, STALE_EXCHANGE};
use crate::session::flight::{self, Envelope, Piece, Turn};
use crate::session::keys::Exporter;
use crate::session::spi::End;
use crate::session::terms::{Answer, Grant, Offer};
use crate::session::{ALPN, Keys, Terms, VERSION};

/// How often an unanswered flight is sent again, and for how long.
const REPEAT: Duration = Duration::from_millis(200);
const PATIENCE: Duration = Duration::from_secs(2);

pub(super) struct Exchange {
    tls: Box<ClientConnection>,
    turn: Turn,
    offer: Offer,
    send_at: Duration,
    progressed: Duration,
}

pub(super) enum Outcome {
    Keys(Box<Granted>),
    UnknownSession,
    Failed(Event),
}

/// The fruit of an exchange.
pub(super) struct Granted {
    pub(super) session: u64,
    pub(super) instance: PublicKey,
    pub(super) terms: Terms,
    pub(super) grant: Grant,
    pub(super) data: Vec<Keys>,
    pub(super) beats: Keys,
}

impl Exchange {
    pub(super) fn begin(
        identity: &Identity,
        envelope: &Envelope,
        instances: Vec<PublicKey>,
        id: u64,
        offer: Offer,
        now: Duration,
    ) -> Result<Self, ravelin_evidence::Error> {
        let mut tls = Box::new(tls::client(identity, ALPN, move |key| {
            instances.contains(key)
        })?);
        let mut turn = Turn::new(id, 0);
        turn.answer(envelope, &mut tls);
        Ok(Self {
            tls,
            turn,
            offer,
            send_at: now,
            progressed: now,
        })
    }

    pub(super) fn is_stuck(&self, now: Duration) -> bool {
        now >= self.progressed + PATIENCE
    }

    pub(super) fn poll(&mut self, now: Duration, outbox: &mut VecDeque<Vec<u8>>) -> Duration {
        if self.send_at <= now {
            outbox.extend(self.turn.sent.iter().cloned());
            self.send_at = now + REPEAT;
        }
        self.send_at
    }

    pub(super) fn take(
        &mut self,
        envelope: &Envelope,
        piece: &Piece<'_>,
        now: Duration,
    ) -> Result<Option<Outcome>, &'static Reason> {
        let failed = |event| Ok(Some(Outcome::Failed(event)));
        if !piece.flight.is_multiple_of(2) {
            return Err(REFLECTED);
        }
        if piece.exchange == self.turn.exchange && piece.version != VERSION {
            return failed(Event::Version(piece.version));
        }
        if (piece.exchange, piece.flight) != (self.turn.exchange, self.turn.awaited) {
            return Err(STALE_EXCHANGE);
        }
        let Some(flight) = self.turn.collect(piece)? else {
            return Ok(None);
        };
        let offered = !self.tls.is_handshaking();
        match flight::read(&mut self.tls, &flight) {
            Ok(None) => {
                if !offered && !self.tls.is_handshaking() {
                    self.offer.time = now;
                    flight::write(&mut self.tls, &self.offer)?;
                }
                self.turn.answer(envelope, &mut self.tls);
                (self.send_at, self.progressed) = (now, now);
                Ok(None)
            }
            Ok(Some(Answer::Accepted(grant))) if !Terms::DATAGRAM.contains(&grant.datagram) => {
                let cause = format!("the instance grants datagrams of {} bytes", grant.datagram);
                failed(Event::Failed(cause))
            }
            Ok(Some(Answer::Accepted(grant))) => {
                Ok(Some(Outcome::Keys(Box::new(self.finish(grant)?))))
            }
            Ok(Some(Answer::UnknownSession)) => Ok(Some(Outcome::UnknownSession)),
            Ok(Some(Answer::Refused(cause))) => failed(Event::Refused(cause)),
            Err(rustls::Error::InvalidCertificate(_)) => failed(Event::Unattested),
            Err(error) => failed(Event::Failed(error.to_string())),
        }
    }

    fn finish(&self, grant: Grant) -> Result<Granted, &'static Reason> {
        let mut terms = self.offer.terms;
        terms.datagram = terms.datagram.min(grant.datagram);
        let exporter = Exporter {
            tls: &self.tls,
            end: End::Gateway,
            cipher: terms.cipher,
            grant,
        };
        Ok(Granted {
            session: self.offer.session,
            instance: tls::peer(&self.tls).map_err(|_| KEY_EXCHANGE)?,
            terms,
            grant,
            data: exporter.data(terms.lanes())?,
            beats: exporter.beats()?,
        })
    }
}
