//! Tells a protocol by the first bytes of a connection.

use serde::{Deserialize, Serialize};

use super::dns;
use crate::flow::Direction;

/// Snapshots hold these by position: add at the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum App {
    Http,
    Tls,
    Dns,
    Ssh,
    Smtp,
    Ftp,
    Smb,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Recognised {
    As(App),
    NotYet,
    Never,
}

/// Case does not matter, and `_` is a space or a tab.
const CLIENT_STARTS: [(App, &str); 4] = [
    (
        App::Http,
        "GET_ POST_ HEAD_ PUT_ DELETE_ OPTIONS_ CONNECT_ TRACE_ PATCH_ PROPFIND_",
    ),
    (App::Smtp, "EHLO HELO"),
    (App::Ftp, "USER_ PASS_ PORT_ FEAT AUTH_TLS"),
    (App::Ssh, "SSH-"),
];
const SERVER_STARTS: [(App, &str); 3] = [
    (App::Http, "HTTP/1. HTTP/0.9"),
    (App::Ftp, "220_( 220-FileZilla"),
    (App::Ssh, "SSH-"),
];
const POP3_PORT: u16 = 110;
/// A request line with an unusual method must show its version within this many bytes.
const PATIENCE: usize = 4096;

impl App {
    pub(crate) fn named(name: &str) -> Option<Self> {
        let all = [
            Self::Http,
            Self::Tls,
            Self::Dns,
            Self::Ssh,
            Self::Smtp,
            Self::Ftp,
            Self::Smb,
        ];
        match name {
            "http1" => Some(Self::Http),
            "ssl" => Some(Self::Tls),
            _ => all.into_iter().find(|app| app.name() == name),
        }
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Http => "http",
            Self::Tls => "tls",
            Self::Dns => "dns",
            Self::Ssh => "ssh",
            Self::Smtp => "smtp",
            Self::Ftp => "ftp",
            Self::Smb => "smb",
        }
    }

    /// By the first bytes of one direction of a TCP connection to `port`.
    pub(crate) fn recognise(start: &[u8], direction: Direction, port: u16) -> Recognised {
        match start {
            _ if is_tls_hello(start) => return Recognised::As(Self::Tls),
            [0, _, _, _, 0xfd..=0xff, b'S', b'M', b'B', ..] | [0x81, 0, 0, 0x44, b' ', ..] => {
                return Recognised::As(Self::Smb);
            }
            [b'2', b'2', b'0', ..] if port == 21 => return Recognised::As(Self::Ftp),
            [b'2', b'2', b'0', ..] if matches!(port, 25 | 587) => {
                return Recognised::As(Self::Smtp);
            }
            _ => {}
        }
        let text = start.trim_ascii_start();
        let table = if direction == Direction::ToServer {
            &CLIENT_STARTS[..]
        } else {
            &SERVER_STARTS[..]
        };
        let begins = |prefix: &str| {
            let same = |(wanted, byte): (u8, &u8)| {
                if wanted == b'_' {
                    matches!(byte, b' ' | b'\t')
                } else {
                    wanted.eq_ignore_ascii_case(byte)
                }
            };
            text.len() >= prefix.len() && prefix.bytes().zip(text).all(same)
        };
        if let Some(&(app, _)) = table
            .iter()
            .find(|(_, prefixes)| prefixes.split(' ').any(begins))
        {
            return if app == Self::Ftp && port == POP3_PORT {
                Recognised::Never
            } else {
                Recognised::As(app)
            };
        }
        if port == dns::PORT && start.get(2..).is_some_and(dns::is_plausible) {
            return Recognised::As(Self::Dns);
        }
        let (line, rest) = super::split_at_byte(text, b'\n');
        let method = super::split_at_byte(line, b' ').0;
        let may_be_request =
            direction == Direction::ToServer && method.iter().all(u8::is_ascii_graphic);
        if may_be_request && memchr::memmem::find(line, b" HTTP/1.").is_some() {
            Recognised::As(Self::Http)
        } else if start.len() < PATIENCE && (text.len() < 14 || may_be_request && rest.is_none()) {
            Recognised::NotYet
        } else {
            Recognised::Never
        }
    }

    /// Whether only a server would send this, for a flow whose start was missed.
    pub(crate) fn is_answer(payload: &[u8]) -> bool {
        payload.starts_with(b"HTTP/1.") || matches!(payload, [0x16, 3, _, _, _, 2, 0, ..])
    }
}

/// Whether it is one, or too little has come to tell.
pub(crate) fn could_be_tls_hello(start: &[u8]) -> bool {
    let mut hello = [0x16, 3, 1, 0, 0, 1];
    hello
        .iter_mut()
        .zip(start)
        .for_each(|(to, &byte)| *to = byte);
    is_tls_hello(&hello)
}

pub(crate) fn is_tls_hello(start: &[u8]) -> bool {
    matches!(start, [0x16, 3, 0..=4, _, _, 1 | 2, ..])
}
