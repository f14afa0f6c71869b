//! The enclave's end, against one who knows a gateway's public key and so can make its envelopes.

use ravelin_evidence::tls;
use ravelin_packet::Reason;

use super::*;
use crate::reasons::KEY_EXCHANGE;
use crate::session::flight::Turn;
use crate::session::terms::{Answer, Offer};

/// The seed of the accepted gateway's key.
const OFFICE: u8 = 1;

fn start() -> (Listener, Envelope) {
    let (mut listener, key) = (Listener::new(identity(2), 1), identity(OFFICE).public());
    listener.accept(&[("office".into(), key)], &mut Vec::new());
    (listener, Envelope::new(&key))
}

fn give(listener: &mut Listener, flight: &[Vec<u8>]) -> Result<Vec<Action>, &'static Reason> {
    let arrival = Arrival {
        now: SECOND,
        datagram: 9000,
        judge: &|_, _| Ok(()),
        sharing: &|_, _| Sharing::default(),
    };
    let mut actions = Vec::new();
    for piece in flight {
        listener.receive(&mut piece.clone(), &arrival, &mut actions)?;
    }
    Ok(actions)
}

/// Whether an exchange that proves the key with this seed opens a session.
fn dial(seed: u8) -> Result<bool, &'static Reason> {
    let (mut listener, envelope) = start();
    let mut tls = tls::client(&identity(seed), ALPN, |_| true).unwrap();
    let offer = Offer {
        session: 1,
        renewal: false,
        terms: Terms::default(),
        time: SECOND,
    };
    // TLS keeps it until the handshake is over.
    flight::write(&mut tls, &offer)?;
    let mut turn = Turn::new(1, 0);
    for _ in 0..2 {
        turn.answer(&envelope, &mut tls);
        for action in give(&mut listener, &turn.sent)? {
            if let Action::Reply(piece) = action
                && let Some(whole) = turn.collect(&envelope.unwrap(&piece)?)?
            {
                flight::read::<_, Answer>(&mut tls, &whole).unwrap();
            }
        }
    }
    Ok(listener.gateways().any(|(.., terms)| terms.is_some()))
}

#[test]
fn only_the_gateway_s_private_key_opens_its_session() {
    assert_eq!((dial(OFFICE), dial(7)), (Ok(true), Err(KEY_EXCHANGE)));
}

#[test]
fn a_fifth_exchange_pushes_out_the_oldest() {
    let (mut listener, envelope) = start();
    // A known exchange gets its last answer again, and a new one fails afresh.
    let mut is_known =
        |exchange| give(&mut listener, &envelope.wrap(exchange, 1, b"not TLS")).is_ok();
    assert_eq!([0, 1, 2, 3, 4].map(&mut is_known), [false; 5]);
    assert_eq!([1, 0].map(is_known), [true, false]);
}
