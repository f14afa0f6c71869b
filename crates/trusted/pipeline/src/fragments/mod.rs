//! IP reassembly, so that a fragment cannot get round a rule, and fragmentation.
//!
//! ```
//! use ravelin::fragments::Reassembler;
//! use ravelin::prelude::*;
//!
//! struct Filter {
//!     fragments: Reassembler,
//! }
//!
//! # fn judge(_: &Packet) -> Verdict { Ok(()) }
//! impl Pipeline for Filter {
//!     fn packet(&mut self, packet: &mut Packet, cx: &mut Context) -> Verdict {
//!         let Some(datagram) = self.fragments.gather(packet, cx)? else { return Ok(()) };
//!         let verdict = judge(packet);
//!         self.fragments.release(datagram, verdict, packet, cx)
//!     }
//!
//!     fn timer(&mut self, cx: &mut Context) {
//!         self.fragments.expire(cx);
//!     }
//!
//!     fn take_over(&mut self, old: &mut Self) {
//!         self.fragments.take_over(&mut old.fragments);
//!     }
//! }
//! ```

mod gather;
mod shape;
mod split;

use std::fmt;

use gather::{INCOMPLETE, Partial, Piece};
pub use split::split;

use crate::table::Table;
use crate::{Context, Held, Packet, Reason, Verdict};

/// Joins the fragments of IPv4 and IPv6 datagrams of up to 65,535 bytes. It takes about 100 KiB,
/// and keeps the fragments as [held](Context::hold) packets: 512 at most, beyond which the oldest
/// incomplete datagram is dropped.
pub struct Reassembler {
    partials: Table<shape::Key, Partial>,
    /// The fragments of all datagrams, oldest first.
    pieces: Vec<Piece>,
    serial: u64,
    overlap: Overlap,
}

/// What to do where fragments overlap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Overlap {
    /// Drop the datagram (RFC 5722), also if fragmentation splits its transport header (RFC 1858).
    /// An exact copy of a fragment is dropped alone. For a stage that filters, only this is safe.
    #[default]
    Drop,
    /// The bytes that came first count.
    First,
    /// The bytes that came last count.
    Last,
}

/// The claim to the fragments behind a whole packet. Give it back to its [`Reassembler`] while you
/// decide that packet.
#[derive(Debug)]
#[must_use = "its fragments are held until it is released, refragmented or kept whole"]
pub struct Datagram {
    serial: u64,
    id: u32,
    fragments: u16,
    /// The greatest IP length among them.
    longest: u16,
}

impl Datagram {
    const WHOLE: Self = Self {
        serial: 0,
        id: 0,
        fragments: 0,
        longest: 0,
    };

    /// In how many fragments it came, or 0 if it came whole.
    #[inline]
    pub fn fragments(&self) -> usize {
        self.fragments.into()
    }
}

impl Reassembler {
    /// The most fragments that are held, a jumbo frame counting as up to four. Beyond that, the
    /// oldest incomplete datagram is dropped.
    const MAX_FRAGMENTS: usize = 512;

    /// One that drops overlaps, verifies IPv4 header checksums, and waits 30 seconds.
    pub fn new() -> Self {
        Self {
            partials: Table::new(Self::MAX_FRAGMENTS),
            pieces: Vec::with_capacity(Self::MAX_FRAGMENTS),
            serial: 0,
            overlap: Overlap::Drop,
        }
    }

    /// Chooses what to do where fragments overlap.
    #[must_use]
    pub fn with_overlap(self, overlap: Overlap) -> Self {
        Self { overlap, ..self }
    }

    /// Takes a fragment and gives `None`, until its datagram is complete. Then `packet` becomes the
    /// whole datagram, with the headers of its first fragment and the tunnel mark of any.
    ///
    /// A packet that is no fragment, or cannot be read, stays as it is and gives `Some` at once.
    #[inline(always)]
    pub fn gather(
        &mut self,
        packet: &mut Packet,
        cx: &mut Context,
    ) -> Result<Option<Datagram>, &'static Reason> {
        match packet.ip() {
            Ok(Some(ip)) if ip.fragment().is_some() => self.add(packet, cx),
            _ => Ok(Some(Datagram::WHOLE)),
        }
    }

    /// Gives each fragment the `verdict` on the whole `packet`: they go on as they came, with its
    /// ports and marks, or are all dropped. Return the result as your own verdict.
    #[inline]
    pub fn release(
        &mut self,
        datagram: Datagram,
        verdict: Verdict,
        packet: &mut Packet,
        cx: &mut Context,
    ) -> Verdict {
        if datagram.fragments == 0 {
            return verdict;
        }
        self.settle(datagram.serial, verdict, packet, cx);
        Ok(())
    }

    /// As [`release`](Self::release), for a `packet` that you have changed: it goes on in new
    /// fragments, none longer than the longest that came.
    #[inline]
    pub fn refragment(
        &mut self,
        datagram: Datagram,
        verdict: Verdict,
        packet: &mut Packet,
        cx: &mut Context,
    ) -> Verdict {
        if datagram.fragments == 0 {
            return verdict;
        }
        self.cut_again(datagram, verdict, packet, cx);
        Ok(())
    }

    /// [Hands](Context::hand_over) the `packet` to another worker, as it is now. One that came in
    /// fragments goes in fragments, which that worker gathers again.
    pub fn hand_over(
        &mut self,
        datagram: Datagram,
        packet: &mut Packet,
        worker: usize,
        cx: &mut Context,
    ) -> Verdict {
        if datagram.fragments == 0 {
            return cx.hand_over(packet, worker);
        }
        cx.hand_over_made(worker, |cx| self.cut_again(datagram, Ok(()), packet, cx));
        Ok(())
    }

    /// Consumes the fragments, and leaves the whole packet to you. No port takes a frame of more
    /// than [`Packet::MAX_FRAME`] bytes.
    #[inline]
    pub fn keep_whole(&mut self, datagram: Datagram, cx: &mut Context) {
        if datagram.fragments > 0 {
            (self.take(datagram.serial)).for_each(|held| cx.consume_held(held));
        }
    }

    /// Drops the datagrams that have waited too long. Call it from [`timer`](crate::Pipeline::timer).
    pub fn expire(&mut self, cx: &mut Context) {
        self.partials.expire(cx.now(), |expired| {
            let held = take(&mut self.pieces, expired.value.serial);
            held.for_each(|held| cx.discard(held, INCOMPLETE));
        });
        cx.wake_at(self.partials.next_expiry());
    }

    /// Takes the fragments that `old` holds, and keeps its own settings.
    pub fn take_over(&mut self, old: &mut Self) {
        self.partials.take_over(&mut old.partials);
        std::mem::swap(&mut self.pieces, &mut old.pieces);
        self.serial = old.serial;
    }

    #[cold]
    fn cut_again(
        &mut self,
        datagram: Datagram,
        verdict: Verdict,
        packet: &mut Packet,
        cx: &mut Context,
    ) {
        let (frame, mtu) = (packet.bytes(), datagram.longest);
        let finish = |fragment: &mut Packet| {
            fragment.meta = packet.meta;
            Ok(())
        };
        let verdict = verdict.and_then(|()| match packet.ip() {
            _ if packet.is_gap() => Ok(()),
            Ok(Some(ip)) if ip.is_ipv6() => split::split_v6(frame, mtu, datagram.id, cx, finish),
            _ => split(frame, mtu, cx, finish),
        });
        let serial = datagram.serial;
        if verdict.is_ok() {
            self.keep_whole(datagram, cx);
        }
        self.settle(serial, verdict, packet, cx);
    }

    #[cold]
    fn settle(&mut self, serial: u64, verdict: Verdict, packet: &mut Packet, cx: &mut Context) {
        let Some(whole) = cx.remove(packet) else {
            // The stage has consumed or held it, in the place of its fragments.
            return self.take(serial).for_each(|held| cx.consume_held(held));
        };
        let meta = whole.meta;
        // It was only a view of the fragments, so the counters need not know of it.
        cx.pool.give(whole);
        cx.ledger.tally.created = cx.ledger.tally.created.saturating_sub(1);
        if let Err(reason) = verdict {
            return self.discard(serial, reason, cx);
        }
        for held in self.take(serial) {
            if let Some(fragment) = cx.release(held) {
                fragment.meta = meta;
            }
        }
    }

    fn discard(&mut self, serial: u64, reason: &'static Reason, cx: &mut Context) {
        self.take(serial).for_each(|held| cx.discard(held, reason));
    }

    fn take(&mut self, serial: u64) -> impl Iterator<Item = Held> {
        take(&mut self.pieces, serial)
    }
}

fn take(pieces: &mut Vec<Piece>, serial: u64) -> impl Iterator<Item = Held> {
    let taken = pieces.extract_if(.., move |piece| piece.serial == serial);
    taken.map(|piece| piece.held)
}

impl Default for Reassembler {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Reassembler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reassembler")
            .field("fragments", &self.pieces.len())
            .finish_non_exhaustive()
    }
}
