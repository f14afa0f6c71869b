//! The stage that protects frames.

use ravelin::config::Shared;
use ravelin::prelude::*;
use ravelin::{Mac, Numbers};
use ravelin_tunnel::macsec::{Association, Channel, Format, ICV_LEN};

use super::{id, label};
use crate::manual::{Policy, next_number};

const OTHER_STATION: &Reason = &Reason::new(
    "other-station",
    "with `end_station`, a frame's source must be the address in the SCI",
);

/// `kind = "macsec-seal"`: protects each frame, with packet numbers that the service grants.
///
/// # Drop reasons from libraries
///
/// - `no-number`: it waits for the service to grant numbers
/// - `key-exhausted`: no packet number is left, or the service was restored: change the key
pub struct MacsecSeal(Shared<Outbound>);

/// The security associations of a [`MacsecSeal`].
pub struct Outbound(pub(super) Policy<Sender>);

pub(super) struct Sender {
    pub(super) association: Association,
    pub(super) format: Format,
    pub(super) numbers: Numbers,
}

impl MacsecSeal {
    /// One worker's stage.
    pub fn new(outbound: &Shared<Outbound>) -> Self {
        Self(outbound.clone())
    }
}

impl Pipeline for MacsecSeal {
    #[inline]
    fn packet(&mut self, packet: &mut Packet, cx: &mut Context) -> Verdict {
        let Outbound(policy) = &*self.0;
        if policy.passes(packet, cx)? {
            return Ok(());
        }
        let Sender {
            association,
            format,
            numbers,
        } = policy.choose(packet)?;
        cx.note(format_args!("{}", label(id(association))));
        let (source, [station @ .., _, _]) = (packet.ethernet()?.source(), association.sci());
        if format.channel == Channel::EndStation && source != Mac(station) {
            return Err(OTHER_STATION);
        }
        packet.push_front(format.tag_len())?;
        packet.push_back(ICV_LEN)?;
        association.seal(*format, numbers.take()?, packet.bytes_mut())
    }

    fn handlers(&mut self, handlers: &mut Handlers<'_>) {
        self.0.0.describe(handlers, |sa| {
            let next = next_number(sa.numbers.peek());
            format!("{}: {next}", label(id(&sa.association)))
        });
    }
}
