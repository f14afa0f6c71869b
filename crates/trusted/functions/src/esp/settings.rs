//! The keys of `esp-seal` and `esp-open`.

use std::collections::HashSet;
use std::net::IpAddr;
use std::sync::atomic::AtomicU64;

use ravelin::config::{Compile, Error, Loader, Spanned};
use ravelin_tunnel::esp::{Association, Integrity, Key};
use ravelin_tunnel::outer::Outer;
use ravelin_tunnel::replay::History;

use super::open::{Inbound, Receiver};
use super::seal::{Outbound, Sender, Sequence};
use crate::manual::{self, Hex, Number, Policy, Reader, settings};

/// RFC 3948.
const UDP_PORT: u16 = 4500;

#[derive(Clone, Copy)]
enum Mode {
    Gcm,
    Cbc,
}

/// With the bytes of `key`.
const CIPHERS: [(&str, (Mode, usize)); 5] = [
    ("aes-128-gcm", (Mode::Gcm, 20)),
    ("aes-256-gcm", (Mode::Gcm, 36)),
    ("aes-128-cbc", (Mode::Cbc, 16)),
    ("aes-192-cbc", (Mode::Cbc, 24)),
    ("aes-256-cbc", (Mode::Cbc, 32)),
];

/// With the bytes of `integrity_key`.
const INTEGRITY: [(&str, (Integrity, usize)); 3] = [
    ("hmac-sha1-96", (Integrity::HmacSha1_96, 20)),
    ("hmac-sha256-128", (Integrity::HmacSha256_128, 32)),
    ("hmac-sha512-256", (Integrity::HmacSha512_256, 64)),
];

/// Adds the keys that both directions have.
macro_rules! esp_settings {
    ($name:ident { $($own:tt)* }) => {
        settings!($name {
            /// The association's number, 1 to 0xffffffff. Required.
            spi: Number,
            /// One of the [ciphers](#ciphers). Required.
            cipher: String,
            /// The cipher's key, in hex. Required.
            key: Hex,
            /// The HMAC that goes with a CBC cipher. Required for CBC.
            integrity: String,
            /// The HMAC's key, in hex. Required for CBC.
            integrity_key: Hex,
            /// Use 64-bit sequence numbers. Default: `false`.
            esn: bool,
            /// The first sequence number. `esp-open` refuses lower ones. Default: 1.
            first_number: Number,
            /// ESP in UDP (RFC 3948). `esp-open` takes only the form that this names.
            /// Default: `false`.
            udp: bool,
            /// With `udp`, this end's port. Default: 4500.
            local_port: Number,
            $($own)*
        });

        impl $name {
            /// With a name for its state.
            fn association(&self, reader: &Reader<'_>) -> Result<(Association, [u8; 32]), Error> {
                reader.required("spi", &self.spi)?;
                let spi = reader.number("spi", &self.spi, 1..=u32::MAX)?.unwrap_or(0);
                let (mode, length) = reader.choice("cipher", &self.cipher, &CIPHERS)?;
                let bytes = reader.bytes("key", &self.key, length, mode.hint())?;
                let key = mode.key(bytes, &self.integrity, &self.integrity_key, reader)?;
                let esn = reader.flag(&self.esn, false);
                let name = manual::name("ravelin esp 1", &[bytes, &spi.to_be_bytes(), &[esn.into()]]);
                Ok((Association::new(spi, key).extended(esn), name))
            }

            fn port(&self, name: &str, key: &Option<Spanned<Number>>, reader: &Reader<'_>) -> Result<Option<u16>, Error> {
                if !reader.flag(&self.udp, false) {
                    return reader.absent(key, "raw ESP has no ports: add `udp = true`").map(|()| None);
                }
                Ok(reader.number(name, key, 1..=u16::MAX)?.or(Some(UDP_PORT)))
            }
        }
    };
}

esp_settings!(SealSettings {
    /// With `udp`, the peer's port. Default: 4500.
    remote_port: Number,
    /// The outer source address, IPv4 or IPv6. Required.
    local: String,
    /// The outer destination, of the same IP version. Required.
    remote: String,
    /// The longest outer packet, 576 to 9,202. Default: that of the ingress port's peer, if known.
    mtu: Number,
    /// Take sequence numbers [from the service](macsec.md#packet-numbers). Default: `false`.
    record_numbers: bool,
});

esp_settings!(OpenSettings {
    /// `false` accepts replays. Default: `true`.
    replay_protect: bool,
    /// 1 to 4,096 packets. Default: 1,024.
    replay_window: Number,
});

impl Compile for Outbound {
    type Settings = SealSettings;

    fn compile(settings: SealSettings, loader: &Loader) -> Result<Self, Error> {
        let policy = settings.policy(loader, SealSettings::sender)?;
        policy.warn_of_hidden(loader);
        Ok(Self(policy))
    }
}

impl SealSettings {
    fn sender(&self, reader: &Reader<'_>) -> Result<Sender, Error> {
        let (association, name) = self.association(reader)?;
        let source = address("local", &self.local, reader)?;
        let destination = address("remote", &self.remote, reader)?;
        if source.is_ipv6() != destination.is_ipv6() {
            reader.absent(
                &self.remote,
                "`local` and `remote` must be of one IP version",
            )?;
        }
        let local_port = self.port("local_port", &self.local_port, reader)?;
        let ports = local_port.zip(self.port("remote_port", &self.remote_port, reader)?);
        let numbers = reader.numbers(&self.first_number, reader.flag(&self.esn, false))?;
        let sequence = if reader.flag(&self.record_numbers, false) {
            Sequence::Recorded(reader.loader.numbers(name, numbers)?)
        } else {
            let name = [&name[..], &numbers.start.to_be_bytes()].concat();
            let next = reader.loader.keep(&name, || AtomicU64::new(numbers.start));
            Sequence::Counted(next, numbers.end)
        };
        Ok(Sender {
            association,
            outer: Outer {
                source,
                destination,
                ports,
            },
            sequence,
            mtu: reader.number("mtu", &self.mtu, 576..=9202)?,
        })
    }
}

impl Compile for Inbound {
    type Settings = OpenSettings;

    fn compile(settings: OpenSettings, loader: &Loader) -> Result<Self, Error> {
        let mut seen = HashSet::new();
        let mut policy = settings.policy(loader, |sa, reader| {
            let (association, name) = sa.association(reader)?;
            reader.unique(&mut seen, association.spi(), "`spi`")?;
            let first = reader
                .numbers(&sa.first_number, reader.flag(&sa.esn, false))?
                .start;
            Ok(Receiver {
                association,
                port: sa.port("local_port", &sa.local_port, reader)?,
                limits: reader.limits(&sa.replay_protect, &sa.replay_window, 1, first)?,
                history: loader.keep(&name, History::default),
            })
        })?;
        policy
            .entries
            .sort_by_key(|entry| entry.sa.association.spi());
        Ok(Self(policy))
    }
}

impl Mode {
    fn hint(self) -> &'static str {
        match self {
            Self::Gcm => " for this cipher: the key, then 8 digits of salt",
            Self::Cbc => " for this cipher",
        }
    }

    fn key(
        self,
        bytes: &[u8],
        integrity: &Option<Spanned<String>>,
        integrity_key: &Option<Spanned<Hex>>,
        reader: &Reader<'_>,
    ) -> Result<Key, Error> {
        let key = match self {
            Self::Gcm => {
                let cause = "AES-GCM checks integrity itself: remove this key";
                reader.absent(integrity, cause)?;
                reader.absent(integrity_key, cause)?;
                Key::gcm(bytes)
            }
            Self::Cbc => {
                let (integrity, length) = reader.choice("integrity", integrity, &INTEGRITY)?;
                let key = reader.bytes("integrity_key", integrity_key, length, " for this HMAC")?;
                Key::cbc(bytes, integrity, key)
            }
        };
        key.map_err(|cause| reader.error(cause))
    }
}

fn address(
    name: &str,
    key: &Option<Spanned<String>>,
    reader: &Reader<'_>,
) -> Result<IpAddr, Error> {
    let text = reader.required(name, key)?;
    let parsed = text.get_ref().trim().parse::<IpAddr>().ok();
    parsed.filter(|it| !it.is_unspecified()).ok_or_else(|| {
        let cause = format!("`{name}` is one IP address, like 192.0.2.1 or 2001:db8::1");
        reader.loader.error_at(text, cause)
    })
}
