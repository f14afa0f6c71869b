//! One connection, as its task sees it.

use std::task::Poll;

use ravelin::Time;
use smoltcp::socket::tcp::{RecvError, State};

use super::connection::{Connection, Owner};
use crate::{Error, Result};

/// A message's length, as a big-endian number.
const PREFIX: usize = 4;

impl Connection {
    pub(crate) fn poll_established(&self) -> Poll<Result<()>> {
        match self.state() {
            State::SynSent | State::SynReceived => Poll::Pending,
            State::Closed => Poll::Ready(Err(self.error.unwrap_or(Error::Refused))),
            _ => Poll::Ready(Ok(())),
        }
    }

    #[inline]
    pub(crate) fn read(&mut self, buffer: &mut [u8]) -> Poll<Result<usize>> {
        match self.socket_mut().recv_slice(buffer) {
            Ok(0) if !buffer.is_empty() => Poll::Pending,
            Ok(length) => Poll::Ready(Ok(length)),
            Err(RecvError::Finished) => Poll::Ready(Ok(0)),
            Err(RecvError::InvalidState) => Poll::Ready(Err(self.failure())),
        }
    }

    #[inline]
    pub(crate) fn write(&mut self, data: &[u8]) -> Poll<Result<usize>> {
        if self.room()? == 0 && !data.is_empty() {
            return Poll::Pending;
        }
        Poll::Ready(self.socket_mut().send_slice(data).or(Err(Error::Closed)))
    }

    /// Takes a whole message or nothing, so that giving up on one loses no bytes.
    #[inline]
    pub(crate) fn read_message(&mut self, buffer: &mut [u8]) -> Poll<Result<Option<usize>>> {
        let (waiting, mut prefix) = (self.socket().recv_queue(), [0; PREFIX]);
        if waiting == 0 {
            return self.read(&mut prefix).map_ok(|_| None);
        }
        if self.socket_mut().peek_slice(&mut prefix) == Ok(PREFIX) {
            let length = u32::from_be_bytes(prefix) as usize;
            let buffer = buffer.get_mut(..length).filter(|_| self.fits(length));
            let buffer = buffer.ok_or(Error::TooLong)?;
            if waiting >= PREFIX + length {
                let _ = self.read(&mut prefix)?;
                return self.read(buffer).map_ok(Some);
            }
        }
        match self.state() {
            State::Established | State::FinWait1 | State::FinWait2 => Poll::Pending,
            State::Closed => Poll::Ready(Err(self.failure())),
            _ => Poll::Ready(Err(Error::Closed)),
        }
    }

    /// Writes a whole message or nothing, so that several tasks can share the stream.
    #[inline]
    pub(crate) fn write_message(&mut self, message: &[u8]) -> Poll<Result<()>> {
        let length = u32::try_from(message.len()).ok();
        let length = length.filter(|_| self.fits(message.len()));
        let prefix = length.ok_or(Error::TooLong)?.to_be_bytes();
        if self.room()? < PREFIX + message.len() {
            return Poll::Pending;
        }
        let _ = self.write(&prefix)?;
        self.write(message).map_ok(drop)
    }

    pub(crate) fn shut(&mut self, _: Time) {
        self.is_shut = true;
    }

    pub(crate) fn abort(&mut self, _: Time) {
        self.error.get_or_insert(Error::Closed);
        self.socket_mut().abort();
    }

    /// Its task has let go of it.
    pub(crate) fn release(&mut self, now: Time) {
        (self.owner, self.is_shut) = (Owner::Nobody, true);
        (self.heard_at, self.clock_stops) = (now, Time::NEVER);
        match self.state() {
            State::SynSent | State::SynReceived => self.forget(Error::Closed),
            _ => self.refuse_unread(),
        }
    }

    /// The peer must learn that nobody has read its data (RFC 2525, 2.17).
    pub(super) fn refuse_unread(&mut self) {
        if self.socket().can_recv() && self.socket().is_open() {
            self.socket_mut().abort();
        }
    }

    #[inline]
    pub(super) fn is_readable(&self) -> bool {
        self.socket().can_recv() || !self.socket().may_recv()
    }

    #[inline]
    pub(super) fn is_writable(&self) -> bool {
        self.socket().can_send() || !self.socket().may_send()
    }

    /// Half of the buffer, so that the window stays open while the rest of a message comes.
    #[inline]
    fn fits(&self, length: usize) -> bool {
        length <= self.socket().recv_capacity() / 2
    }

    #[inline]
    fn room(&self) -> Result<usize> {
        let socket = self.socket();
        match (self.is_shut, socket.may_send()) {
            (true, _) => Err(Error::Closed),
            (_, false) => Err(self.failure()),
            _ => Ok(socket.send_capacity() - socket.send_queue()),
        }
    }

    fn failure(&self) -> Error {
        self.error.unwrap_or(Error::Reset)
    }
}
