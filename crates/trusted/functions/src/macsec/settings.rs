//! The keys of `macsec-seal` and `macsec-open`.

use std::collections::HashSet;
use std::ops::Range;

use ravelin::config::{Compile, Error, Loader, Spanned};
use ravelin_tunnel::macsec::{Association, Channel, Format, Xpn};
use ravelin_tunnel::replay::History;

use super::id;
use super::open::{Inbound, Receiver};
use super::seal::{Outbound, Sender};
use crate::manual::{self, Hex, Number, Policy, Reader, settings};

/// With the bytes of `key`, and whether packet numbers have 64 bits.
const CIPHERS: [(&str, (usize, bool)); 6] = [
    ("gcm-aes-128", (16, false)),
    ("gcm-aes-256", (32, false)),
    ("gcm-aes-xpn-128", (16, true)),
    ("gcm-aes-xpn-256", (32, true)),
    ("aes-128-gcm", (16, false)),
    ("aes-256-gcm", (32, false)),
];

/// What both directions make of their keys.
struct Keyed {
    association: Association,
    /// The same wherever nonces could meet, so it leaves out the association number.
    name: [u8; 32],
    numbers: Range<u64>,
}

/// Adds the keys that both directions have.
macro_rules! macsec_settings {
    ($name:ident { $($own:tt)* }) => {
        settings!($name {
            /// `gcm-aes-128` or `gcm-aes-256`, which may be written `aes-128-gcm` and
            /// `aes-256-gcm`. With 64-bit packet numbers, `gcm-aes-xpn-128` or `gcm-aes-xpn-256`.
            /// Required.
            cipher: String,
            /// 32 or 64 hex digits. Required.
            key: Hex,
            /// The sender's channel in 16 hex digits: an Ethernet address, then a port. Required.
            sci: Hex,
            /// The association number, 0 to 3. Default: 0.
            an: Number,
            /// The short SCI, as a number. Required for XPN.
            ssci: Number,
            /// 24 hex digits. Change it only with the key. Required for XPN.
            salt: Hex,
            /// The lowest packet number to send or accept. Default: 1.
            first_number: Number,
            $($own)*
        });

        impl $name {
            fn keyed(&self, reader: &Reader<'_>) -> Result<Keyed, Error> {
                let (length, extended) = reader.choice("cipher", &self.cipher, &CIPHERS)?;
                let key = reader.bytes("key", &self.key, length, " for this cipher")?;
                let hint = ": the sender's Ethernet address, then a port such as 0001";
                let sci = array(reader.bytes("sci", &self.sci, 8, hint)?);
                let number = reader.number("an", &self.an, 0..=3)?.unwrap_or(0);
                let xpn = xpn(extended, &self.ssci, &self.salt, reader)?;
                let association = Association::new(key, sci, number, xpn);
                Ok(Keyed {
                    association: association.ok_or_else(|| reader.error("the key does not suit the cipher"))?,
                    name: name(key, sci, xpn),
                    numbers: reader.numbers(&self.first_number, extended)?,
                })
            }
        }
    };
}

macsec_settings!(SealSettings {
    /// `false` protects against change only. `macsec-open` takes both. Default: `true`.
    encrypt: bool,
    /// `false` leaves the SCI out, for a link with one sender. Default: `true`, unless
    /// `end_station` is.
    send_sci: bool,
    /// Leave the SCI out, and say that it is the frame's source address with port 1. `sci` must end
    /// in `0001`. Default: `false`.
    end_station: bool,
});

macsec_settings!(OpenSettings {
    /// `false` accepts replays. Default: `true`.
    replay_protect: bool,
    /// 0 to 4,096 frames. 0 takes them only in order. Default: 1,024.
    replay_window: Number,
});

impl Compile for Outbound {
    type Settings = SealSettings;

    fn compile(settings: SealSettings, loader: &Loader) -> Result<Self, Error> {
        let policy = settings.policy(loader, |sa, reader| {
            let Keyed {
                association,
                name,
                numbers,
            } = sa.keyed(reader)?;
            let end_station = reader.flag(&sa.end_station, false);
            let channel = match (reader.flag(&sa.send_sci, !end_station), end_station) {
                (true, false) => Channel::Explicit,
                (false, false) => Channel::Implicit,
                (false, true) if association.sci().ends_with(&[0, 1]) => Channel::EndStation,
                (_, true) => {
                    let cause =
                        "`end_station` needs an SCI that ends in 0001, and does not send it";
                    return Err(reader.error(cause));
                }
            };
            let encrypt = reader.flag(&sa.encrypt, true);
            Ok(Sender {
                association,
                format: Format { encrypt, channel },
                numbers: loader.numbers(name, numbers)?,
            })
        })?;
        policy.warn_of_hidden(loader);
        Ok(Self(policy))
    }
}

impl Compile for Inbound {
    type Settings = OpenSettings;

    fn compile(settings: OpenSettings, loader: &Loader) -> Result<Self, Error> {
        let mut seen = HashSet::new();
        let mut policy = settings.policy(loader, |sa, reader| {
            let Keyed {
                association,
                name,
                numbers,
            } = sa.keyed(reader)?;
            reader.unique(&mut seen, id(&association), "`sci` and `an`")?;
            Ok(Receiver {
                association,
                limits: reader.limits(&sa.replay_protect, &sa.replay_window, 0, numbers.start)?,
                history: loader.keep(&name, History::default),
            })
        })?;
        policy
            .entries
            .sort_by_key(|entry| id(&entry.sa.association));
        let mut peers = seen.into_iter().map(|(sci, _)| sci);
        let only_peer = peers.next().filter(|&first| peers.all(|sci| sci == first));
        Ok(Self { policy, only_peer })
    }
}

fn xpn(
    extended: bool,
    ssci: &Option<Spanned<Number>>,
    salt: &Option<Spanned<Hex>>,
    reader: &Reader<'_>,
) -> Result<Option<Xpn>, Error> {
    if !extended {
        let cause = "only the `gcm-aes-xpn` ciphers take this key";
        reader.absent(ssci, cause)?;
        return reader.absent(salt, cause).map(|()| None);
    }
    reader.required("ssci", ssci)?;
    let ssci = reader.number("ssci", ssci, 0..=u32::MAX)?.unwrap_or(0);
    Ok(Some(Xpn {
        ssci: ssci.to_be_bytes(),
        salt: array(reader.bytes("salt", salt, 12, "")?),
    }))
}

/// The key, and the part of the nonce that is not the packet number.
fn name(key: &[u8], sci: [u8; 8], xpn: Option<Xpn>) -> [u8; 32] {
    let Some(Xpn { ssci, salt }) = xpn else {
        return manual::name("ravelin macsec 1", &[key, &sci]);
    };
    let prefix = u32::from_be_bytes(ssci) ^ u32::from_be_bytes(array(&salt));
    manual::name("ravelin macsec 1", &[key, &prefix.to_be_bytes()])
}

/// The first bytes of a value whose length has been checked.
fn array<const N: usize>(bytes: &[u8]) -> [u8; N] {
    bytes.first_chunk().copied().unwrap_or([0; N])
}
