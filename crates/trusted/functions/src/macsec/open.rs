//! The stage that checks and unwraps protected frames.

use std::sync::Arc;

use ravelin::config::Shared;
use ravelin::prelude::*;
use ravelin_tunnel::macsec::{Association, Sci, SecTag};
use ravelin_tunnel::replay::{History, Limits};

use super::{id, label};
use crate::manual::Policy;

const UNKNOWN_CHANNEL: &Reason = &Reason::new(
    "unknown-channel",
    "no key is known for the frame's SCI and association number",
);

/// `kind = "macsec-open"`: replaces each MACsec frame by the one inside it, and drops all others.
///
/// # Drop reasons from libraries
///
/// - `not-macsec`: it is in clear, or has a VLAN tag before its MACsec tag
/// - `bad-sectag`: it has a malformed tag, or is cut short
/// - `replayed`, `too-old`: it was accepted before, or is behind the window
/// - `bad-tag`: it was altered, or the keys or cipher differ
pub struct MacsecOpen(Shared<Inbound>);

/// The security associations of a [`MacsecOpen`].
pub struct Inbound {
    pub(super) policy: Policy<Receiver>,
    /// The sender of frames that name none, if the link has only one.
    pub(super) only_peer: Option<Sci>,
}

pub(super) struct Receiver {
    pub(super) association: Association,
    pub(super) limits: Limits,
    pub(super) history: Arc<History>,
}

impl MacsecOpen {
    /// One worker's stage.
    pub fn new(inbound: &Shared<Inbound>) -> Self {
        Self(inbound.clone())
    }
}

impl Pipeline for MacsecOpen {
    #[inline]
    fn packet(&mut self, packet: &mut Packet, cx: &mut Context) -> Verdict {
        let Inbound { policy, only_peer } = &*self.0;
        if policy.passes(packet, cx)? {
            return Ok(());
        }
        let tag = SecTag::parse(packet.bytes())?;
        let wanted = (tag.sci.or(*only_peer).ok_or(UNKNOWN_CHANNEL)?, tag.number);
        cx.note(format_args!("{}", label(wanted)));
        let entry = policy.find(wanted, |sa| id(&sa.association));
        let entry = entry.ok_or(UNKNOWN_CHANNEL)?;
        let Receiver {
            association,
            limits,
            history,
        } = &entry.sa;
        let clear = association.open(&tag, history, *limits, packet.bytes_mut())?;
        packet.truncate(clear.end);
        packet.remove_front(clear.start)?;
        entry.accept(packet, cx)
    }

    fn handlers(&mut self, handlers: &mut Handlers<'_>) {
        self.0.policy.describe(handlers, |sa| {
            let highest = sa.history.highest();
            format!("{}: highest {highest}", label(id(&sa.association)))
        });
    }
}
