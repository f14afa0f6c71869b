//! A stranger, whose parts are datagrams without their HMACs.

use ravelin_tunnel::session::Kind;

use super::ends::{Enclave, Gateway, MAC, signed};

pub(super) fn check_enclave(pieces: &[&[u8]]) -> Option<()> {
    let mut enclave = Enclave::new();
    let replies = pieces.iter().flat_map(|it| enclave.receive(&signed(it)).1);
    let replies = Vec::from_iter(replies);
    assert_eq!(enclave.effects, 0, "a stranger got more than a reply");
    assert!(replies.iter().all(|it| is_exchange(it)));
    replies.first().map(drop)
}

pub(super) fn check_gateway(pieces: &[&[u8]]) -> Option<()> {
    let (mut gateway, mut any) = (Gateway::new(0), None);
    let hello = gateway.transmit().remove(0);
    for piece in pieces {
        let mut piece = piece.to_vec();
        // The exchange's number is random, and travels in clear.
        if let Some(number) = piece.get_mut(12..20) {
            number.copy_from_slice(&hello[12..20]);
        }
        any = any.or(gateway.receive(&signed(&piece)));
        assert!(gateway.transmit().iter().all(|it| is_exchange(it)));
    }
    assert_eq!(gateway.dialer.totals().sessions, 0);
    any.map(drop)
}

fn is_exchange(datagram: &[u8]) -> bool {
    matches!(Kind::at_enclave(datagram), Ok(Kind::Exchange(_)))
}

pub(super) fn unsigned(datagrams: &[Vec<u8>]) -> Vec<Vec<u8>> {
    let pieces = datagrams.iter().map(|it| it[..it.len() - MAC].to_vec());
    pieces.collect()
}
