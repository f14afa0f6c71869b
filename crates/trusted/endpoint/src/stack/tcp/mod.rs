//! TCP: a fixed number of connections, each with a smoltcp socket and interface of its own.
//!
//! smoltcp looks through all the sockets of a set for each packet and each timer. Here a set holds
//! one, and a table, a queue and a heap say which to attend to.

mod accept;
mod connection;
mod cookie;
mod device;
mod flight;
mod segment;
mod stream;

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::task::Poll;

use accept::Listener;
pub(crate) use connection::Connection;
use connection::Owner;
use cookie::Cookies;
use ravelin::headers::{IcmpMessage, Protocol};
use ravelin::table::{FlowKey, Table};
use ravelin::{Handlers, Time, Verdict};
pub(super) use segment::{Segment, ip_header_len};
use smoltcp::socket::tcp::State;

use super::scheduler::Waiter;
use super::timers::Timers;
use super::{Stack, Way};
use crate::reasons::{CLOSED_PORT, OTHER_GATEWAY};
use crate::settings::Limits;
use crate::{Error, Result};

const FULL: Error = Error::Full("the worker has as many `connections` as it may");
const NO_PORT: Error = Error::Full("every local port is in use towards that destination");

pub(super) struct Tcp {
    connections: Vec<Connection>,
    /// By the key of the packets that arrive, with the port's number as its zone.
    table: Table<FlowKey, usize>,
    free: Vec<usize>,
    /// Those that may have something to send.
    touched: VecDeque<usize>,
    /// Those that were in TIME-WAIT when they were listed, oldest first.
    lingering: VecDeque<usize>,
    timers: Timers,
    listeners: Vec<Listener>,
    half_open: usize,
    cookies: Cookies,
    accepted: u64,
    dialled: u64,
    resent: u64,
}

impl Tcp {
    pub(super) fn new(limits: Limits) -> Self {
        let count = limits.connections;
        Self {
            connections: (0..count).map(|_| Connection::new(limits.buffer)).collect(),
            table: Table::new(count),
            free: (0..count).rev().collect(),
            touched: VecDeque::with_capacity(count),
            lingering: VecDeque::with_capacity(count),
            timers: Timers::new(count),
            listeners: Vec::new(),
            half_open: 0,
            cookies: Cookies::default(),
            accepted: 0,
            dialled: 0,
            resent: 0,
        }
    }

    pub(super) fn expire(&mut self, now: Time) {
        while let Some(index) = self.timers.pop(now) {
            self.touch(index);
        }
    }

    pub(super) fn due(&self) -> Time {
        match self.touched.is_empty() {
            true => self.timers.due(),
            false => Time::default(),
        }
    }

    pub(super) fn handlers(&self, handlers: &mut Handlers<'_>) {
        let open = (self.connections.len() - self.free.len()) as u64;
        handlers.number("connections", "connections, in any state", open);
        let half_open = self.half_open as u64;
        handlers.number("half-open", "handshakes under way", half_open);
        handlers.number("accepted", "connections accepted so far", self.accepted);
        handlers.number("dialled", "connections begun from here", self.dialled);
        handlers.number("cookies", "SYN cookies sent", self.cookies.sent());
        handlers.number("resent", "segments sent again", self.resent);
    }

    #[inline]
    fn find(&self, key: &FlowKey) -> Option<usize> {
        self.table.get(self.table.find(key)?).copied()
    }

    #[inline]
    fn touch(&mut self, index: usize) {
        if let Some(connection) = self.connections.get_mut(index)
            && !std::mem::replace(&mut connection.is_touched, true)
        {
            self.touched.push_back(index);
        }
    }
}

impl Stack {
    /// `bytes` is the segment behind a plain IP header.
    pub(super) fn receive_segment(
        &mut self,
        key: FlowKey,
        way: &Way,
        segment: &Segment,
        bytes: &mut [u8],
    ) -> Verdict {
        let index = match self.tcp.find(&key) {
            Some(index) if !self.yields_to(index, segment) => index,
            _ => match self.greet(key, way, segment)? {
                Some(index) => index,
                None => return Ok(()),
            },
        };
        let connection = self.tcp.connections.get_mut(index).ok_or(CLOSED_PORT)?;
        if connection.way.origin.gateway.is_some() && connection.way.origin != way.origin {
            return Err(OTHER_GATEWAY);
        }
        connection.receive(segment, bytes, self.now, &mut self.outbox)?;
        self.tcp.touch(index);
        self.settle(index);
        Ok(())
    }

    /// Takes an ICMP error about the segment that had the number `sequence`.
    pub(super) fn receive_error(
        &mut self,
        key: &FlowKey,
        sequence: u32,
        message: IcmpMessage,
    ) -> Verdict {
        let index = self.tcp.find(key).ok_or(CLOSED_PORT)?;
        let connection = self.tcp.connections.get_mut(index).ok_or(CLOSED_PORT)?;
        connection.receive_error(sequence, message)?;
        self.tcp.touch(index);
        Ok(())
    }

    pub(crate) fn dial(
        &mut self,
        way: Way,
        local: std::net::IpAddr,
        peer: SocketAddr,
    ) -> Result<usize> {
        let key = |port| {
            FlowKey::new(Protocol::TCP, peer, (local, port).into()).with_zone(way.origin.port)
        };
        let is_free = |stack: &Self, port| {
            !stack.tcp.is_listening(port) && stack.tcp.find(&key(port)).is_none()
        };
        let key = key(self.choose_port(is_free).ok_or(NO_PORT)?);
        let first = self.random.next();
        let index = self.claim(key, way, first, Owner::Task).ok_or(FULL)?;
        self.tcp
            .connections
            .get_mut(index)
            .ok_or(FULL)?
            .dial(self.now, &mut self.outbox);
        self.tcp.dialled += 1;
        Ok(index)
    }

    /// Tries something that waits for data. It also gets room for one message.
    #[inline]
    pub(crate) fn poll_reader<T>(
        &mut self,
        index: usize,
        attempt: impl FnOnce(&mut Connection, &mut [u8]) -> Poll<Result<T>>,
    ) -> Poll<Result<T>> {
        self.poll_as(|it| &mut it.reader, index, attempt)
    }

    /// As [`Self::poll_reader`], for something that waits for an acknowledgment.
    #[inline]
    pub(crate) fn poll_writer<T>(
        &mut self,
        index: usize,
        attempt: impl FnOnce(&mut Connection, &mut [u8]) -> Poll<Result<T>>,
    ) -> Poll<Result<T>> {
        self.poll_as(|it| &mut it.writer, index, attempt)
    }

    #[inline(always)]
    fn poll_as<T>(
        &mut self,
        waiter: impl FnOnce(&mut Connection) -> &mut Waiter,
        index: usize,
        attempt: impl FnOnce(&mut Connection, &mut [u8]) -> Poll<Result<T>>,
    ) -> Poll<Result<T>> {
        let connection = self.tcp.connections.get_mut(index).ok_or(Error::Closed)?;
        let outcome = attempt(connection, &mut self.scratch);
        match outcome {
            Poll::Pending => self.tasks.enlist(waiter(connection)),
            Poll::Ready(_) => self.tcp.touch(index),
        }
        outcome
    }

    /// Changes a connection in a way that never waits.
    pub(crate) fn change(&mut self, index: usize, change: impl FnOnce(&mut Connection, Time)) {
        if let Some(connection) = self.tcp.connections.get_mut(index) {
            change(connection, self.now);
            self.tasks.wake(&mut connection.writer);
            self.tcp.touch(index);
            self.settle(index);
        }
    }

    /// The local and the remote address.
    pub(crate) fn ends(&self, index: usize) -> (SocketAddr, SocketAddr) {
        let key = self.tcp.connections.get(index).map(|it| it.key);
        let key = key.unwrap_or_default();
        (key.destination(), key.source())
    }

    pub(super) fn flush_connections(&mut self) {
        while self.outbox.has_room()
            && let Some(index) = self.tcp.touched.pop_front()
            && let Some(connection) = self.tcp.connections.get_mut(index)
        {
            connection.is_touched = false;
            let due = connection.flush(self.now, &mut self.outbox);
            self.tcp.resent += connection.take_resent();
            if connection.has_ended() {
                self.settle(index);
            } else if due <= self.now {
                self.tcp.touch(index);
            } else {
                self.tcp.timers.arm(index, due);
            }
        }
    }

    /// Ends, without a word, the connections whose way a reload has taken away.
    pub(super) fn forget_stranded(&mut self) {
        for index in 0..self.tcp.connections.len() {
            if let Some(it) = self.tcp.connections.get_mut(index)
                && it.entry.is_some()
                && !it.way.holds(it.key.destination().ip(), &self.plan)
            {
                it.forget(Error::Unreachable);
                self.settle(index);
            }
        }
    }

    /// Takes a free connection, or else the one that has been in TIME-WAIT for longest.
    fn claim(&mut self, key: FlowKey, way: Way, first: u32, owner: Owner) -> Option<usize> {
        self.make_room();
        let index = self.tcp.free.pop()?;
        let connection = self.tcp.connections.get_mut(index)?;
        connection.begin(key, way, first, self.now);
        connection.owner = owner;
        // The table is as large as the pool, so it has room.
        let entry = self.tcp.table.insert(key, index, Time::NEVER).ok();
        connection.entry = entry.map(|entry| entry.id);
        self.tcp.half_open += usize::from(owner == Owner::Handshake);
        self.tcp.touch(index);
        Some(index)
    }

    /// Whether a connection is free, or could be made so.
    fn make_room(&mut self) -> bool {
        while self.tcp.free.is_empty()
            && let Some(index) = self.tcp.lingering.pop_front()
            && let Some(connection) = self.tcp.connections.get_mut(index)
        {
            connection.is_listed = false;
            if connection.is_lingering() {
                connection.forget(Error::Closed);
                self.settle(index);
            }
        }
        !self.tcp.free.is_empty()
    }

    /// Draws the consequences of whatever has happened to a connection.
    #[inline]
    fn settle(&mut self, index: usize) {
        let tcp = &mut self.tcp;
        let Some(connection) = tcp.connections.get_mut(index) else {
            return;
        };
        let state = connection.state();
        if connection.reader.is_waiting() && connection.is_readable() {
            self.tasks.wake(&mut connection.reader);
        }
        if connection.writer.is_waiting() && connection.is_writable() {
            self.tasks.wake(&mut connection.writer);
        }
        if connection.has_ended() {
            if let Some(entry) = connection.entry.take() {
                tcp.table.remove(entry);
            }
            if matches!(connection.owner, Owner::Handshake | Owner::Nobody) {
                tcp.half_open -= usize::from(connection.owner == Owner::Handshake);
                connection.owner = Owner::Pool;
                tcp.free.push(index);
            }
        } else if connection.owner == Owner::Handshake {
            if matches!(state, State::Established | State::CloseWait) {
                self.establish(index);
            }
        } else if connection.is_lingering() && !std::mem::replace(&mut connection.is_listed, true) {
            tcp.lingering.push_back(index);
        }
    }
}
