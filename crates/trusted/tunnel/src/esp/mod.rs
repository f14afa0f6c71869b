//! The Encapsulating Security Payload (RFC 4303), from the SPI to the tag.
//!
//! ```
//! use ravelin_tunnel::esp::{Association, Key, Opener, Sealer, next_header};
//!
//! let association = || Key::gcm(&[7; 20]).map(|key| Association::new(0x1001, key));
//! let mut sealer = Sealer::new(association()?, 0x5eed);
//! let mut opener = Opener::new(association()?);
//!
//! let mut buffer = [0; 64];
//! buffer[sealer.association().header_len()..][..5].copy_from_slice(b"hello");
//! let length = sealer.seal(&mut buffer, 5, next_header::NONE).unwrap();
//! let opened = opener.open(&mut buffer[..length]).unwrap();
//! assert_eq!(&buffer[opened.payload], b"hello");
//! # Ok::<(), ravelin_tunnel::esp::KeyError>(())
//! ```

mod association;
mod key;
#[cfg(test)]
mod tests;
#[cfg(test)]
mod vectors;
mod window;

use std::ops::Range;

use ravelin_packet::Reason;

pub use association::Association;
pub(crate) use key::aes_gcm;
pub use key::{Integrity, Key, KeyError};
pub use window::REPLAY_WINDOW;
pub(crate) use window::{Window, extend, low_half};

use crate::reasons::{BAD_INNER, EXHAUSTED};

/// Values of ESP's Next Header field.
pub mod next_header {
    /// An IPv4 packet.
    pub const IPV4: u8 = 4;
    /// An IPv6 packet.
    pub const IPV6: u8 = 41;
    /// A dummy, to be discarded (RFC 4303 §2.6).
    pub const NONE: u8 = 59;
    /// An aggregated payload (RFC 9347).
    pub const AGGREGATE: u8 = 144;
}

/// The most that sealing adds after a payload, with any key.
pub const MAX_TRAILER: usize = 15 + 2 + 32;

/// The SPI of a datagram, which says whose [`Opener`] it needs.
#[inline]
pub fn spi(datagram: &[u8]) -> Option<u32> {
    datagram.first_chunk().copied().map(u32::from_be_bytes)
}

/// The sending end of an [`Association`].
pub struct Sealer {
    association: Association,
    /// The last number used.
    sequence: u64,
    iv: u64,
}

impl Sealer {
    /// Starts at sequence number 1.
    ///
    /// IVs count up from `first_iv`. If any other sealer has had or will have this key, even
    /// after a restart, draw it at random: an IV that repeats under AES-GCM gives the key away.
    pub fn new(association: Association, first_iv: u64) -> Self {
        Self {
            association,
            sequence: 0,
            iv: first_iv,
        }
    }

    /// The key and its sizes.
    #[inline]
    pub fn association(&self) -> &Association {
        &self.association
    }

    /// Seals the `length` bytes that lie [`Association::header_len`] bytes into `buffer`.
    /// Gives the length of the datagram, which starts where `buffer` does.
    #[inline]
    pub fn seal(
        &mut self,
        buffer: &mut [u8],
        length: usize,
        next_header: u8,
    ) -> Result<usize, &'static Reason> {
        let sequence = self.sequence.checked_add(1).ok_or(EXHAUSTED)?;
        let sealed = self
            .association
            .seal(sequence, self.iv, buffer, length, next_header)?;
        self.sequence = sequence;
        self.iv = self.iv.wrapping_add(1);
        Ok(sealed)
    }
}

/// The receiving end of an [`Association`], with its replay window.
pub struct Opener {
    association: Association,
    window: Window,
}

impl Opener {
    /// Starts with an empty window.
    pub fn new(association: Association) -> Self {
        Self {
            association,
            window: Window::default(),
        }
    }

    /// Checks and decrypts a datagram. After an error its bytes are unspecified, and the window
    /// has moved only if the tag was right.
    #[inline]
    pub fn open(&mut self, datagram: &mut [u8]) -> Result<Opened, &'static Reason> {
        self.association.open(&mut self.window, datagram)
    }
}

/// What an authentic datagram held.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Opened {
    /// Where in the datagram the plaintext now lies.
    pub payload: Range<usize>,
    /// One of [`next_header`], or whatever else the peer wrote.
    pub next_header: u8,
    /// With the high half, if numbers are extended.
    pub sequence: u64,
    /// No later datagram came before it, so its source address is the peer's latest.
    pub newest: bool,
}

impl Opened {
    /// Where in `datagram` the IP packet of a tunnel-mode payload lies. `None` is a dummy.
    #[inline]
    pub fn packet(&self, datagram: &[u8]) -> Result<Option<Range<usize>>, &'static Reason> {
        if self.next_header == next_header::NONE {
            return Ok(None);
        }
        let packet = crate::inner::trim(datagram.get(self.payload.clone()).ok_or(BAD_INNER)?)?;
        if crate::inner::next_header(packet) != self.next_header {
            return Err(BAD_INNER);
        }
        Ok(Some(self.payload.start..self.payload.start + packet.len()))
    }
}
