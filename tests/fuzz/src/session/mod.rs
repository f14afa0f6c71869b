//! Both ends of a tunnel's session. No pieces open one for a stranger, who knows only public keys.
//! A peer with its private key may say anything, and still gets terms that are in range, packets
//! delivered once only, and no datagram longer than was agreed.

mod ends;
mod peer;
mod stranger;

use self::ends::{Enclave, Gateway};
use crate::input::{join, parts, take};

/// The input is a byte that chooses the end and who speaks to it, then what they say.
pub fn check(mut input: &[u8]) -> Option<()> {
    let [choices] = take(&mut input)?;
    let parts = parts(input);
    match choices & 3 {
        0 => stranger::check_enclave(&parts),
        1 => stranger::check_gateway(&parts),
        2 => peer::check_enclave(&parts),
        _ => peer::check_gateway(choices >> 2, &parts),
    }
}

/// The first flight of each end, and a session with each end in each framing.
pub fn seeds() -> Vec<Vec<u8>> {
    let hello = Gateway::new(0).transmit();
    let mut enclave = Enclave::new();
    let answer = hello.iter().flat_map(|it| enclave.receive(it).1);
    let answer = stranger::unsigned(&Vec::from_iter(answer));
    let mut hello = stranger::unsigned(&hello);
    // The start of the first flight again, as the second.
    let mut second = hello[0][..40].to_vec();
    second[21..24].copy_from_slice(&[3, 0, 1]);
    hello.push(second);
    let mut seeds = vec![join(&[0], &hello), join(&[1], &answer)];
    for terms in [0, 5, 2, 7] {
        let [offer, grant] = peer::seeds(terms);
        seeds.extend([join(&[2], &offer), join(&[3 | terms << 2], &grant)]);
    }
    seeds
}
