//! Holding fragments until their datagram is complete.

use std::ops::Range;
use std::time::Duration;

use ravelin_packet::{IpHeader, Malformed};

use super::shape::Shape;
use super::{Datagram, Overlap, Reassembler};
use crate::context::NO_BUFFER;
use crate::table::Id;
use crate::{Context, Held, Packet, Reason};

const OVERLAP: &Reason = &Reason::new("fragment-overlap", "fragments of its datagram overlap");
const DUPLICATE: &Reason = &Reason::new("duplicate-fragment", "the same fragment is held already");
const IMPOSSIBLE: &Reason = &Reason::new(
    "malformed-fragment",
    "its datagram is over 65,535 bytes, has two ends, or has a fragment of an impossible length",
);
const BAD_CHECKSUM: &Reason = &Reason::new("bad-checksum", "the IPv4 header's checksum is wrong");
const CROWDED_OUT: &Reason = &Reason::new(
    "reassembly-full",
    "newer fragments needed the room of its incomplete datagram",
);
pub(super) const INCOMPLETE: &Reason = &Reason::new(
    "reassembly-timeout",
    "the rest of its datagram did not come in time",
);

/// How long a datagram may take from its first fragment on.
const TIMEOUT: Duration = Duration::from_secs(30);

/// The explicit congestion notification "congestion experienced".
const CONGESTED: u8 = 3;

/// A datagram of which some fragments have come.
pub(super) struct Partial {
    /// Unlike a table's id, never used again.
    pub(super) serial: u64,
    /// Every byte before this has come.
    covered: usize,
    length: Option<usize>,
    /// Why it was given up. The rest of its fragments go the same way (RFC 5722, 4).
    failure: Option<&'static Reason>,
}

/// A held fragment.
pub(super) struct Piece {
    pub(super) held: Held,
    pub(super) serial: u64,
    id: Id,
    range: Range<usize>,
    /// How many ordinary fragments it counts as.
    weight: usize,
}

impl Reassembler {
    #[cold]
    pub(super) fn add(
        &mut self,
        packet: &mut Packet,
        cx: &mut Context,
    ) -> Result<Option<Datagram>, &'static Reason> {
        let shape = Shape::of(packet)?;
        if let IpHeader::V4(header) = shape.ip.header()
            && !header.has_valid_checksum()
        {
            return Err(BAD_CHECKSUM);
        }
        // Jumbo buffers are scarce, and reception needs them too.
        let weight = packet.len().div_ceil(2048).min(4);
        self.make_room(weight, cx);
        let (key, range, more) = (shape.key(packet), shape.range(), shape.more);
        let id = match self.partials.find(&key) {
            Some(id) => id,
            None => self.begin(&shape, packet, cx)?,
        };
        match self.admit(id, &shape, cx) {
            Err(reason) if reason.name() == DUPLICATE.name() => return Err(reason),
            Err(reason) => return Err(self.give_up(id, reason, cx)),
            Ok(()) => {}
        }
        // A little longer than the timeout, so that `expire` names the cause.
        let held = cx.hold(packet, TIMEOUT + Duration::from_secs(1))?;
        let partial = self.partials.get_mut(id).ok_or(INCOMPLETE)?;
        let serial = partial.serial;
        partial.length = partial.length.or((!more).then_some(range.end));
        self.pieces.push(Piece {
            held,
            serial,
            id,
            range,
            weight,
        });
        while let Some(next) = (self.pieces.iter())
            .find(|piece| piece.serial == serial && piece.range.contains(&partial.covered))
        {
            partial.covered = next.range.end;
        }
        let Some(length) = partial.length.filter(|length| *length == partial.covered) else {
            return Ok(None);
        };
        self.partials.remove(id);
        let mut datagram = Datagram {
            serial,
            id: key.id,
            ..Datagram::WHOLE
        };
        match self.assemble(&mut datagram, length, cx) {
            Ok(whole) => {
                cx.ledger.tally.created += 1;
                *packet = whole;
                Ok(Some(datagram))
            }
            Err(reason) => {
                self.discard(serial, reason, cx);
                Ok(None)
            }
        }
    }

    /// The oldest datagram goes first. A flood must then fill all the room between two fragments
    /// of a datagram to harm it, and not merely once in a timeout.
    fn make_room(&mut self, weight: usize, cx: &mut Context) {
        while let Some(&Piece { serial, id, .. }) = self.pieces.first()
            && self.pieces.iter().map(|it| it.weight).sum::<usize>() + weight > Self::MAX_FRAGMENTS
        {
            self.discard(serial, CROWDED_OUT, cx);
            if self.partials.get(id).is_some_and(|it| it.serial == serial) {
                self.partials.remove(id);
            }
        }
    }

    fn begin(
        &mut self,
        shape: &Shape<'_>,
        packet: &Packet,
        cx: &mut Context,
    ) -> Result<Id, &'static Reason> {
        self.serial += 1;
        let partial = Partial {
            serial: self.serial,
            covered: 0,
            length: None,
            failure: None,
        };
        let deadline = cx.now() + TIMEOUT;
        let inserted = self.partials.insert(shape.key(packet), partial, deadline)?;
        if let Some(evicted) = inserted.evicted {
            self.discard(evicted.value.serial, CROWDED_OUT, cx);
        }
        cx.wake_at(deadline);
        Ok(inserted.id)
    }

    /// Whether a fragment agrees with those that came before it.
    fn admit(&self, id: Id, shape: &Shape<'_>, cx: &mut Context) -> Result<(), &'static Reason> {
        let partial = self.partials.get(id).ok_or(INCOMPLETE)?;
        partial.failure.map_or(Ok(()), Err)?;
        let (range, strict) = (shape.range(), self.overlap == Overlap::Drop);
        let mut others = self.pieces.iter().filter(|it| it.serial == partial.serial);
        let fits = match (partial.length, shape.more) {
            (Some(length), true) => range.end <= length,
            (Some(length), false) => range.end == length,
            (None, more) => more || others.clone().all(|it| it.range.end <= range.end),
        };
        if !fits || !shape.is_possible() {
            return Err(IMPOSSIBLE);
        }
        if !strict {
            return Ok(());
        }
        if shape.is_tiny() {
            return Err(Malformed::TinyFragment.into());
        }
        let Some(other) =
            others.find(|it| it.range.start < range.end && range.start < it.range.end)
        else {
            return Ok(());
        };
        // Networks do repeat packets, and RFC 8200, 4.5 lets the datagram survive that.
        let held = cx.held(&other.held).and_then(|it| Shape::of(it).ok());
        match held
            .is_some_and(|it| (it.range(), it.more, it.data) == (range, shape.more, shape.data))
        {
            true => Err(DUPLICATE),
            false => Err(OVERLAP),
        }
    }

    fn give_up(&mut self, id: Id, reason: &'static Reason, cx: &mut Context) -> &'static Reason {
        if let Some(partial) = self.partials.get_mut(id) {
            partial.failure = Some(reason);
            let serial = partial.serial;
            self.discard(serial, reason, cx);
        }
        reason
    }

    /// Builds the datagram of `length` bytes of data, in a buffer that no counter knows of yet.
    fn assemble(
        &self,
        datagram: &mut Datagram,
        length: usize,
        cx: &mut Context,
    ) -> Result<Packet, &'static Reason> {
        let serial = datagram.serial;
        let pieces = self.pieces.iter().filter(|piece| piece.serial == serial);
        let mut starts = pieces.clone().filter(|piece| piece.range.start == 0);
        let first = match self.overlap {
            Overlap::Last => starts.next_back(),
            _ => starts.next(),
        };
        let first = &first.ok_or(INCOMPLETE)?.held;
        let packet = cx.held(first).ok_or(INCOMPLETE)?;
        let (data_at, meta) = (Shape::of(packet)?.headers.len(), packet.meta);
        let mut whole = cx.pool.take(data_at + length, meta).ok_or(NO_BUFFER)?;
        let mut fill = || {
            let first = Shape::of(cx.held(first).ok_or(INCOMPLETE)?)?;
            first.write_headers(whole.bytes_mut()).ok_or(IMPOSSIBLE)?;
            let mut congested = false;
            let copy = |piece: &Piece| {
                let fragment = cx.held(&piece.held).ok_or(INCOMPLETE)?;
                copy_in(fragment, &mut whole, data_at, datagram).map(|met| congested |= met)
            };
            // What is written last wins.
            match self.overlap {
                Overlap::Last => pieces.clone().try_for_each(copy)?,
                _ => pieces.clone().rev().try_for_each(copy)?,
            }
            // An overlap may have rewritten the extension headers.
            let ip = whole.ip_mut()?.filter(|ip| ip.view().fragment().is_none());
            let mut ip = ip.ok_or(IMPOSSIBLE)?;
            // RFC 3168, 5.3.
            if congested {
                ip.set_traffic_class(ip.view().traffic_class() | CONGESTED);
            }
            Ok(())
        };
        if let Err(reason) = fill() {
            cx.pool.give(whole);
            return Err(reason);
        }
        whole.meta.timestamp = cx.cause.timestamp;
        cx.cause.decrypted |= whole.meta.decrypted;
        Ok(whole)
    }
}

/// Says whether the fragment met congestion.
fn copy_in(
    fragment: &Packet,
    whole: &mut Packet,
    data_at: usize,
    datagram: &mut Datagram,
) -> Result<bool, &'static Reason> {
    let shape = Shape::of(fragment)?;
    let data = whole.bytes_mut().get_mut(data_at..).unwrap_or_default();
    let place = data.get_mut(shape.range()).ok_or(IMPOSSIBLE)?;
    place.copy_from_slice(shape.data);
    whole.meta.secret |= fragment.meta.secret;
    whole.meta.decrypted |= fragment.meta.decrypted;
    let length = u16::try_from(shape.ip.bytes().len()).unwrap_or(u16::MAX);
    datagram.longest = datagram.longest.max(length);
    datagram.fragments += 1;
    Ok(shape.ip.traffic_class() & CONGESTED == CONGESTED)
}
