//! How a gateway shares packets among an instance's workers.

use ravelin_packet::steering::Key;
use serde::{Deserialize, Serialize};

use super::Lane;

/// What the instance's stages need of a gateway. The grant tells it, and so does every beat,
/// since a reload can change it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sharing(pub(super) u8);

impl Sharing {
    const ALONE: u8 = 1 << 6;

    /// `keys` is by lane. An instance that must be `alone` cannot share traffic with another.
    pub fn new([lan, wan]: [Key; 2], alone: bool) -> Self {
        Self(lan as u8 | (wan as u8) << 3 | if alone { Self::ALONE } else { 0 })
    }

    /// What decides the worker of a packet that came by `lane`.
    #[inline]
    pub(crate) fn key(self, lane: Lane) -> Key {
        Key::from_number(self.0 >> (3 * lane as u8) & 7)
    }

    /// Whether the stages give out ports of an address, which two instances must not do at once.
    #[inline]
    pub fn is_alone(self) -> bool {
        self.0 & Self::ALONE != 0
    }
}
