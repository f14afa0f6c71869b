//! Connections.

use std::net::SocketAddr;
use std::task::{Poll, ready};

use ravelin::Time;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{decode, encode};
use crate::stack::{Connection, Handle, Stack, wait};
use crate::{Error, Result, now};

/// A TCP connection.
///
/// Every method takes `&self`, so one task can read and write at once with
/// [`try_join`](crate::try_join), and several can share it in an `Arc`. What tasks write leaves
/// together at the end of the turn, with no need to flush.
///
/// Dropping it sends what is left and closes, or resets if there is unread data.
#[derive(Debug)]
pub struct TcpStream {
    pub(super) handle: Handle,
    local: SocketAddr,
    peer: SocketAddr,
}

impl TcpStream {
    pub(super) fn new(stack: &Stack, index: usize) -> Self {
        let (local, peer) = stack.ends(index);
        Self {
            handle: stack.handle(index),
            local,
            peer,
        }
    }

    /// Opens a connection, from a port whose replies come back to this worker.
    pub async fn connect(peer: impl Into<SocketAddr>) -> Result<Self> {
        let (peer, since) = (peer.into(), now());
        let stream = wait(|stack| {
            let (way, local) = ready!(stack.poll_route(peer.ip(), since))?;
            let index = stack.dial(way, local, peer)?;
            Poll::Ready(Ok(Self::new(stack, index)))
        })
        .await?;
        stream.writer(|it, _| it.poll_established()).await?;
        Ok(stream)
    }

    /// This end's address.
    pub fn local_addr(&self) -> SocketAddr {
        self.local
    }

    /// The other end's address.
    pub fn peer_addr(&self) -> SocketAddr {
        self.peer
    }

    /// Waits for some bytes, and says how many. 0 means that the peer has finished.
    ///
    /// Until they are read, bytes narrow the peer's window.
    pub async fn read(&self, buffer: &mut [u8]) -> Result<usize> {
        self.reader(|it, _| it.read(buffer)).await
    }

    /// Fills `buffer`, or fails with [`Error::Closed`] if the peer finishes first.
    pub async fn read_exact(&self, mut buffer: &mut [u8]) -> Result<()> {
        while !buffer.is_empty() {
            match self.read(buffer).await? {
                0 => return Err(Error::Closed),
                length => buffer = buffer.get_mut(length..).unwrap_or_default(),
            }
        }
        Ok(())
    }

    /// Waits for room in the buffer, writes what fits, and says how much that was.
    pub async fn write(&self, data: &[u8]) -> Result<usize> {
        self.writer(|it, _| it.write(data)).await
    }

    /// Writes all of `data`, as fast as the peer takes it.
    pub async fn write_all(&self, mut data: &[u8]) -> Result<()> {
        while !data.is_empty() {
            let length = self.write(data).await?;
            data = data.get(length..).unwrap_or_default();
        }
        Ok(())
    }

    /// Waits for a message: four bytes of length, most significant first, and that many bytes.
    /// `None` means that the peer has finished. It takes a whole message or nothing.
    ///
    /// # Errors
    ///
    /// [`Error::TooLong`] if the message is longer than `buffer`, or than half of the endpoint's
    /// `buffer`. The message then stays unread.
    pub async fn read_message<'a>(&self, buffer: &'a mut [u8]) -> Result<Option<&'a [u8]>> {
        let length = self.reader(|it, _| it.read_message(buffer)).await?;
        Ok(length.and_then(|length| buffer.get(..length)))
    }

    /// Writes what [`read_message`](Self::read_message) reads: all of it at once, or nothing.
    pub async fn write_message(&self, message: &[u8]) -> Result<()> {
        self.writer(|it, _| it.write_message(message)).await
    }

    /// As [`read_message`](Self::read_message), and decodes it as [postcard](https://postcard.jamesmunns.com).
    pub async fn receive<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        let receive = self.reader(|it, scratch| {
            let message = ready!(it.read_message(scratch))?.and_then(|end| scratch.get(..end));
            Poll::Ready(message.map(decode).transpose())
        });
        receive.await
    }

    /// Sends what [`receive`](Self::receive) receives.
    pub async fn send(&self, message: &(impl Serialize + Sync)) -> Result<()> {
        (self.writer(|it, scratch| it.write_message(encode(message, scratch)?))).await
    }

    /// Tells the peer, after what was written, that nothing more will come. Reading goes on.
    pub fn shutdown(&self) {
        self.change(Connection::shut);
    }

    /// Resets the connection, and discards what has not been sent.
    pub fn abort(&self) {
        self.change(Connection::abort);
    }

    fn change(&self, change: fn(&mut Connection, Time)) {
        // Outside a task, the whole stack is being dropped.
        let _ = self.handle.with(|stack, index| stack.change(index, change));
    }

    fn reader<T>(
        &self,
        mut attempt: impl FnMut(&mut Connection, &mut [u8]) -> Poll<Result<T>>,
    ) -> impl Future<Output = Result<T>> {
        (self.handle).wait(move |stack, index| stack.poll_reader(index, &mut attempt))
    }

    fn writer<T>(
        &self,
        mut attempt: impl FnMut(&mut Connection, &mut [u8]) -> Poll<Result<T>>,
    ) -> impl Future<Output = Result<T>> {
        (self.handle).wait(move |stack, index| stack.poll_writer(index, &mut attempt))
    }
}

impl Drop for TcpStream {
    fn drop(&mut self) {
        self.change(Connection::release);
    }
}
