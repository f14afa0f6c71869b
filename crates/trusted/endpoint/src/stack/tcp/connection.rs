//! One connection, as the network sees it.

use std::time::Duration;

use ravelin::headers::{IcmpMessage, Tcp, TcpFlags};
use ravelin::table::{FlowKey, Id};
use ravelin::{Time, Verdict};
use smoltcp::iface::{Interface, SocketHandle, SocketSet, SocketStorage};
use smoltcp::socket::tcp::{CongestionControl, Socket, SocketBuffer, State};
use smoltcp::time::Instant;
use smoltcp::wire::IpEndpoint;

use super::device::{self, Device, Numbers, Output};
use super::segment::{Segment, ip_header_len, is_before};
use crate::Error;
use crate::reasons::{OUT_OF_WINDOW, UNSUPPORTED};
use crate::stack::Way;
use crate::stack::outbox::Outbox;
use crate::stack::scheduler::Waiter;

const HALF_OPEN: Duration = Duration::from_secs(10);
const DIALLING: Duration = Duration::from_secs(30);
const KEEP_ALIVE: Duration = Duration::from_secs(30);
/// Longer than smoltcp's longest pause between two probes of a closed window.
const SILENCE: Duration = Duration::from_secs(120);
/// How long a connection without a task may make no progress.
const ORPHANED: Duration = Duration::from_secs(60);
const PAUSE: Duration = Duration::from_secs(1);

pub(crate) struct Connection {
    sockets: SocketSet<'static>,
    socket: SocketHandle,
    interface: Interface,
    numbers: Numbers,
    /// The end of the peer's last segment.
    heard_up_to: u32,
    /// When the peer last gave us reason to wait for it.
    pub(super) heard_at: Time,
    /// smoltcp forgets unread data at the end of TIME-WAIT, so its clock stops here for a task.
    pub(super) clock_stops: Time,
    is_forgotten: bool,
    /// The task has nothing more to write.
    pub(super) is_shut: bool,
    /// Why it ended, if the peer did not reset it.
    pub(super) error: Option<Error>,
    pub(super) key: FlowKey,
    pub(super) way: Way,
    pub(super) owner: Owner,
    /// Its place in the table, until it has ended.
    pub(super) entry: Option<Id>,
    pub(super) reader: Waiter,
    pub(super) writer: Waiter,
    pub(super) is_touched: bool,
    pub(super) is_listed: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Owner {
    Pool,
    /// A peer that has not answered our SYN yet.
    Handshake,
    /// A task, or a listener's queue.
    Task,
    /// Its task has let go, and it is closing.
    Nobody,
}

impl Connection {
    pub(super) fn new(buffer: usize) -> Self {
        let [receive, send] = [(); 2].map(|()| SocketBuffer::new(vec![0; buffer]));
        let mut socket = Socket::new(receive, send);
        socket.set_keep_alive(Some(KEEP_ALIVE.into()));
        let (mut sockets, way) = (SocketSet::new(vec![SocketStorage::EMPTY]), Way::none());
        Self {
            socket: sockets.add(socket),
            sockets,
            interface: device::interface(way.mtu),
            numbers: Numbers::default(),
            heard_up_to: 0,
            heard_at: Time::default(),
            clock_stops: Time::NEVER,
            is_forgotten: false,
            is_shut: false,
            error: None,
            key: FlowKey::default(),
            way,
            owner: Owner::Pool,
            entry: None,
            reader: Waiter::default(),
            writer: Waiter::default(),
            is_touched: false,
            is_listed: false,
        }
    }

    /// Makes it as good as new. `first` is the sequence number of our SYN.
    pub(super) fn begin(&mut self, key: FlowKey, way: Way, first: u32, now: Time) {
        if way.mtu != self.way.mtu {
            self.interface = device::interface(way.mtu);
        }
        (self.key, self.way, self.numbers) = (key, way, Numbers::new(first));
        (self.heard_at, self.clock_stops) = (now, Time::NEVER);
        (self.is_forgotten, self.is_shut, self.error) = (false, false, None);
        (self.reader, self.writer) = Default::default();
        let socket = self.socket_mut();
        socket.abort();
        socket.set_congestion_control(CongestionControl::Reno);
    }

    pub(super) fn dial(&mut self, now: Time, outbox: &mut Outbox) {
        let socket: &mut Socket<'_> = self.sockets.get_mut(self.socket);
        let [peer, own] = [self.key.source(), self.key.destination()]
            .map(|it| IpEndpoint::new(it.ip().into(), it.port()));
        match socket.connect(self.interface.context(), peer, own) {
            Ok(()) => self.drive(None, now, outbox, true),
            Err(_) => self.forget(Error::Unreachable),
        }
    }

    /// Takes a SYN and answers it, unless a cookie has done that.
    pub(super) fn accept(&mut self, syn: &Segment, now: Time, outbox: &mut Outbox, aloud: bool) {
        let port = self.key.destination().port();
        if self.socket_mut().listen(port).is_ok() {
            let flags = TcpFlags::SYN;
            self.pretend(&Segment { flags, ..*syn }, now, outbox);
            self.drive(None, now, outbox, aloud);
        }
        if !aloud {
            self.numbers.flight.stop_timing();
        }
    }

    #[inline]
    pub(super) fn receive(
        &mut self,
        segment: &Segment,
        bytes: &mut [u8],
        now: Time,
        outbox: &mut Outbox,
    ) -> Verdict {
        if self.state() == State::SynSent {
            self.numbers.acknowledged = segment.sequence.wrapping_add(1);
        }
        let buffer = u32::try_from(self.socket().recv_capacity()).unwrap_or(u32::MAX);
        let (expected, end) = (self.numbers.acknowledged, segment.end());
        // smoltcp scales the window of its own SYN, so it would take more than its buffer holds.
        let data_end = segment.sequence.wrapping_add(segment.length);
        if segment.length > 0 && is_before(expected.wrapping_add(buffer), data_end) {
            return Err(OUT_OF_WINDOW);
        }
        // smoltcp would also take data that follows the peer's FIN (RFC 9293, 3.10.7.4).
        if segment.length > 0 && is_before(expected, data_end) && self.has_heard_fin() {
            return Err(OUT_OF_WINDOW);
        }
        let is_near = end.wrapping_sub(expected).wrapping_add(buffer) <= 2 * buffer + 1;
        if is_near
            && segment.flags.contains(TcpFlags::ACK)
            && self.numbers.flight.spans(segment.acknowledgment)
        {
            self.heard_up_to = end;
            if self.numbers.flight.acknowledged(segment, now) || self.owner == Owner::Task {
                self.heard_at = now;
            }
        }
        self.feed(bytes, now, outbox);
        if self.owner == Owner::Nobody {
            self.refuse_unread();
        }
        Ok(())
    }

    pub(super) fn receive_error(&mut self, sequence: u32, message: IcmpMessage) -> Verdict {
        // RFC 5927, 4.1: whoever did not see the segment must guess its number.
        if self.numbers.flight.len() == 0 || !self.numbers.flight.spans(sequence) {
            return Err(OUT_OF_WINDOW);
        }
        match message {
            IcmpMessage::TooBig { mtu } => {
                let least = if self.key.is_ipv6() { 1280 } else { 576 };
                let mtu = u16::try_from(mtu).unwrap_or(u16::MAX).max(least);
                self.way.mtu = self.way.mtu.min(mtu);
                self.interface = device::interface(self.way.mtu);
            }
            IcmpMessage::Unreachable if self.state() == State::SynSent => {
                self.forget(Error::Unreachable);
            }
            _ => return Err(UNSUPPORTED),
        }
        Ok(())
    }

    /// Sends what is due, as far as the outbox has room. Says when to call it again.
    #[inline]
    pub(super) fn flush(&mut self, now: Time, outbox: &mut Outbox) -> Time {
        if self.has_ended() {
            return Time::NEVER;
        }
        if self.patience() <= now {
            self.error.get_or_insert(Error::TimedOut);
            self.socket_mut().abort();
        }
        let (state, is_sent) = (self.state(), self.socket().send_queue() == 0);
        // In LAST-ACK smoltcp ignores duplicate acknowledgments, so the data goes first.
        if self.is_shut && (state != State::CloseWait || is_sent) {
            self.socket_mut().close();
        }
        if state == State::TimeWait && self.owner == Owner::Task {
            self.clock_stops = self.clock_stops.min(now + PAUSE);
        }
        let mut due = self.send(now, outbox);
        if due > now && self.loss_due() <= now {
            self.report_loss(now, outbox);
            due = self.send(now, outbox);
        }
        due.min(self.loss_due()).min(self.patience())
    }

    /// Ends it without a word to the peer. What has arrived in order can still be read.
    pub(super) fn forget(&mut self, error: Error) {
        self.error.get_or_insert(error);
        self.socket_mut().abort();
        self.is_forgotten = true;
    }

    /// Whether the network has nothing more to do with it.
    #[inline]
    pub(super) fn has_ended(&self) -> bool {
        self.socket().remote_endpoint().is_none() || self.is_forgotten
    }

    #[inline]
    pub(super) fn is_lingering(&self) -> bool {
        self.owner == Owner::Nobody && self.state() == State::TimeWait
    }

    pub(super) fn acknowledged(&self) -> u32 {
        self.numbers.acknowledged
    }

    pub(super) fn take_resent(&mut self) -> u64 {
        std::mem::take(&mut self.numbers.flight.resent)
    }

    #[inline]
    pub(super) fn state(&self) -> State {
        self.socket().state()
    }

    #[inline]
    pub(super) fn socket(&self) -> &Socket<'static> {
        self.sockets.get(self.socket)
    }

    #[inline]
    pub(super) fn socket_mut(&mut self) -> &mut Socket<'static> {
        self.sockets.get_mut(self.socket)
    }

    #[inline]
    fn has_heard_fin(&self) -> bool {
        use State::{CloseWait, Closing, LastAck, TimeWait};
        matches!(self.state(), CloseWait | Closing | LastAck | TimeWait)
    }

    /// When to give up on the peer.
    #[inline]
    fn patience(&self) -> Time {
        match (self.state(), self.owner) {
            (State::TimeWait | State::Closed, _) => Time::NEVER,
            (_, Owner::Handshake) => self.heard_at + HALF_OPEN,
            (State::SynSent, _) => self.heard_at + DIALLING,
            (_, Owner::Nobody) => self.heard_at + ORPHANED,
            _ => self.heard_at + SILENCE,
        }
    }

    #[inline]
    fn mss(&self) -> usize {
        usize::from(self.way.mtu) - ip_header_len(&self.key) - Tcp::HEADER_LEN
    }

    #[inline]
    fn loss_due(&self) -> Time {
        match self.socket().send_queue() > 0 && self.socket().is_open() {
            true => self.numbers.flight.due(self.mss()),
            false => Time::NEVER,
        }
    }

    /// Makes smoltcp resend its oldest segment, by repeating the peer's last acknowledgment.
    #[cold]
    fn report_loss(&mut self, now: Time, outbox: &mut Outbox) {
        let (acknowledgment, window) = self.numbers.flight.give_up(self.mss(), now);
        let mut repeat = Segment {
            sequence: self.numbers.acknowledged,
            acknowledgment,
            flags: TcpFlags::ACK,
            ..Segment::default()
        };
        if is_before(repeat.sequence, self.heard_up_to) {
            repeat.sequence = self.heard_up_to;
        }
        // A change of the window, and the change back, start its count to three afresh.
        let other = window.checked_add(1).unwrap_or(u16::MAX - 1);
        for window in [other, window, window, window, window] {
            self.pretend(&Segment { window, ..repeat }, now, outbox);
        }
    }

    #[inline]
    fn send(&mut self, now: Time, outbox: &mut Outbox) -> Time {
        let mut fruitless = 0;
        loop {
            // Nagle's rule keeps a long transfer's segments full, and holds up nothing short.
            let (flight, mss) = (self.numbers.flight.len(), self.mss());
            let is_long = flight >= 2 * mss && self.socket().send_queue() >= flight + mss;
            self.socket_mut().set_nagle_enabled(is_long);

            let clock = now.min(self.clock_stops);
            let due = self.interface.poll_at(instant(clock), &self.sockets);
            let due = due.map_or(Time::NEVER, time);
            if due > self.clock_stops {
                return Time::NEVER;
            } else if due > now || !outbox.has_room() {
                return due;
            } else if fruitless == 2 {
                // A timer that smoltcp fails to clear must not become a storm.
                return now + PAUSE;
            }
            self.numbers.was_bare = true;
            self.drive(None, now, outbox, true);
            fruitless += u8::from(self.numbers.was_bare);
        }
    }

    /// Gives smoltcp a segment of our own making, as if from the peer.
    fn pretend(&mut self, segment: &Segment, now: Time, outbox: &mut Outbox) {
        let mut bytes = [0; 80];
        if let Ok(length) = segment.write(&self.key, None, &mut bytes) {
            self.feed(bytes.get_mut(..length).unwrap_or_default(), now, outbox);
        }
    }

    #[inline]
    fn feed(&mut self, bytes: &mut [u8], now: Time, outbox: &mut Outbox) {
        let header = bytes.get_mut(ip_header_len(&self.key)..);
        self.numbers.shift_back(header.unwrap_or_default());
        self.drive(Some(bytes), now, outbox, true);
    }

    /// Lets smoltcp take a packet, or else send one.
    #[inline]
    fn drive(&mut self, input: Option<&[u8]>, now: Time, outbox: &mut Outbox, is_aloud: bool) {
        let mut device = Device {
            input,
            output: Some(Output {
                key: &self.key,
                way: &self.way,
                numbers: &mut self.numbers,
                outbox,
                now,
                is_aloud,
            }),
            mtu: self.way.mtu,
        };
        let (clock, sockets) = (instant(now.min(self.clock_stops)), &mut self.sockets);
        if input.is_some() {
            (self.interface).poll_ingress_single(clock, &mut device, sockets);
        } else {
            self.interface.poll_egress(clock, &mut device, sockets);
        }
    }
}

#[inline]
fn instant(time: Time) -> Instant {
    Instant::from_micros((time.as_nanos() / 1000).cast_signed())
}

#[inline]
fn time(instant: Instant) -> Time {
    Time::from_nanos((instant.total_micros().cast_unsigned()).saturating_mul(1000))
}
