//! The product's two ends, each of which trusts the other's key.

use std::time::Duration;

use ravelin_evidence::Identity;
use ravelin_tunnel::session::{
    Action, Arrival, Channel, Dialer, Framing, Kind, Listener, Options, Sharing, Terms,
};
use ring::digest::{SHA256, digest};
use ring::hmac;

pub(super) const NOW: Duration = Duration::from_secs(1_800_000_000);
pub(super) const MAC: usize = 16;

thread_local! {
    pub(super) static GATEWAY: Identity = Identity::from_seed(&[1; 32]).unwrap();
    pub(super) static ENCLAVE: Identity = Identity::from_seed(&[2; 32]).unwrap();
}

/// Appends the HMAC, for which the gateway's public key is enough.
pub(super) fn signed(piece: &[u8]) -> Vec<u8> {
    let public = GATEWAY.with(Identity::public);
    let secret = [&b"ravelin tunnel envelope"[..], &public.0].concat();
    let key = hmac::Key::new(hmac::HMAC_SHA256, digest(&SHA256, &secret).as_ref());
    [piece, &hmac::sign(&key, piece).as_ref()[..MAC]].concat()
}

/// Two bits choose the framing, and the next one a second lane.
pub(super) fn terms(choices: u8) -> Terms {
    use Framing::{Aggregate, Paced, Padded, Plain};
    let mut terms = Terms::default();
    terms.framing = [Plain, Aggregate, Padded, Paced][usize::from(choices & 3)];
    terms.bounce = choices & 4 != 0;
    terms
}

pub(super) struct Enclave {
    listener: Listener,
    /// Of the session, once there is one.
    pub(super) channels: Vec<Channel>,
    /// How many actions were more than a reply.
    pub(super) effects: usize,
}

impl Enclave {
    pub(super) fn new() -> Self {
        let mut listener = Listener::new(ENCLAVE.with(Clone::clone), 2);
        let accepted = ("office".into(), GATEWAY.with(Identity::public));
        listener.accept(&[accepted], &mut Vec::new());
        Self {
            listener,
            channels: Vec::new(),
            effects: 0,
        }
    }

    /// Gives the bytes of packets delivered, unless it is refused, and the replies.
    pub(super) fn receive(&mut self, datagram: &[u8]) -> (Option<usize>, Vec<Vec<u8>>) {
        let (mut datagram, mut delivered, mut replies) = (datagram.to_vec(), 0, Vec::new());
        if let Ok(Kind::Data { worker, lane, .. }) = Kind::at_enclave(&datagram) {
            let deliver = |packet: &[u8]| delivered += packet.len();
            let channel = self.channels.get_mut(usize::from(worker));
            let opened = channel.and_then(|it| it.open(lane, &mut datagram, deliver).ok());
            return (opened.map(|_| delivered), replies);
        }
        let arrival = Arrival {
            now: NOW,
            datagram: *Terms::DATAGRAM.end(),
            judge: &|_, _| Ok(()),
            sharing: &|_, _| Sharing::default(),
        };
        let mut actions = Vec::new();
        let result = self.listener.receive(&mut datagram, &arrival, &mut actions);
        for action in actions {
            self.effects += usize::from(!matches!(action, Action::Reply(_)));
            match action {
                Action::Reply(reply) => replies.push(reply),
                Action::Open { channels, .. } => self.channels = channels,
                _ => {}
            }
        }
        (result.ok().map(|()| 0), replies)
    }
}

pub(super) struct Gateway {
    pub(super) dialer: Dialer,
    pub(super) now: Duration,
}

impl Gateway {
    pub(super) fn new(choices: u8) -> Self {
        let mut options = Options::default();
        options.terms = terms(choices);
        let mut dialer = Dialer::new(GATEWAY.with(Clone::clone), options);
        dialer.trust(&[ENCLAVE.with(Identity::public)]);
        Self { dialer, now: NOW }
    }

    /// Gives the bytes of packets delivered, unless it is refused.
    pub(super) fn receive(&mut self, datagram: &[u8]) -> Option<usize> {
        let mut delivered = 0;
        let deliver = |_, packet: &[u8]| delivered += packet.len();
        (self
            .dialer
            .receive(self.now, &mut datagram.to_vec(), deliver))
        .ok()?;
        Some(delivered)
    }

    pub(super) fn transmit(&mut self) -> Vec<Vec<u8>> {
        assert!(self.dialer.poll(self.now) > self.now, "it would spin");
        while let Some(event) = self.dialer.event() {
            // The other end's words must not forge a line of the log.
            assert!(!event.to_string().contains(char::is_control), "{event:?}");
        }
        std::iter::from_fn(|| self.dialer.transmit()).collect()
    }
}
