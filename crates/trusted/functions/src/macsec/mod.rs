//! MACsec (IEEE 802.1AE) with manual keys.

mod open;
mod seal;
mod settings;
#[cfg(test)]
mod tests;

use std::fmt::{self, Display};

pub use open::{Inbound, MacsecOpen};
use ravelin_tunnel::macsec::{Association, Sci};
pub use seal::{MacsecSeal, Outbound};

#[inline]
fn id(association: &Association) -> (Sci, u8) {
    (association.sci(), association.number())
}

#[inline]
fn label((sci, number): (Sci, u8)) -> impl Display {
    fmt::from_fn(move |f| write!(f, "sci {:016x} an {number}", u64::from_be_bytes(sci)))
}
