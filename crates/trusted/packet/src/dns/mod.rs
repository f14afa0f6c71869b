//! DNS messages (RFC 1035).
//!
//! ```
//! use ravelin_packet::dns::{Message, RecordType};
//!
//! let query = b"\x12\x34\x01\0\0\x01\0\0\0\0\0\0\x07example\x03org\0\0\x01\0\x01";
//! let question = Message::parse(query)?.questions().next().unwrap();
//! assert_eq!(question.name.to_string(), "example.org");
//! assert_eq!(question.kind, RecordType::A);
//! # Ok::<(), ravelin_packet::Malformed>(())
//! ```

mod name;
mod numbers;
mod reply;

pub use name::{Name, NameBuf, ParseNameError};
pub use numbers::{RecordType, ResponseCode};
pub use reply::Reply;

use crate::Malformed;
use crate::field::{Fields, chunk};

/// The port of DNS over UDP and TCP.
pub const PORT: u16 = 53;

/// The Internet class, the only one in common use.
pub const CLASS_IN: u16 = 1;

/// A message whose header and questions are well formed. Records are checked as they are read.
#[derive(Clone, Copy, Debug)]
pub struct Message<'a> {
    bytes: &'a [u8],
    header: &'a [u8; 12],
    records_at: usize,
}

/// What a message asks.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Question<'a> {
    /// The name.
    pub name: Name<'a>,
    /// The type of the records that are wanted.
    pub kind: RecordType,
    /// Their class.
    pub class: u16,
}

/// A resource record.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Record<'a> {
    /// Where in the message it stands.
    pub section: Section,
    /// Its owner.
    pub name: Name<'a>,
    /// Its type.
    pub kind: RecordType,
    /// Its class. For [`RecordType::OPT`], the longest message that the sender takes.
    pub class: u16,
    /// The seconds for which it may be kept. For [`RecordType::OPT`], flags.
    pub ttl: u32,
    /// Its data. Names in there may point into the message: see [`Message::name_at`].
    pub data: &'a [u8],
    /// Where the data starts in the message.
    pub data_at: usize,
}

/// The parts of a message that hold records, in their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Section {
    /// Records that answer the question.
    Answer,
    /// Records that name the zone or its servers.
    Authority,
    /// Anything else.
    Additional,
}

impl<'a> Message<'a> {
    /// The length of the header.
    pub const HEADER_LEN: usize = 12;

    /// Reads a UDP payload, or a message of a TCP stream without its two bytes of length.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Malformed> {
        let header: &[u8; 12] = bytes.first_chunk().ok_or(Malformed::Dns)?;
        let mut records_at = Self::HEADER_LEN;
        for _ in 0..header.be16::<4>() {
            (_, records_at) = question(bytes, records_at).ok_or(Malformed::Dns)?;
        }
        Ok(Self {
            bytes,
            header,
            records_at,
        })
    }

    /// The whole message.
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// The number that a response repeats from its query.
    pub fn id(&self) -> u16 {
        self.header.be16::<0>()
    }

    /// Whether this is a response rather than a query.
    pub fn is_response(&self) -> bool {
        self.header[2] & 0x80 != 0
    }

    /// The operation: 0 for an ordinary query.
    pub fn opcode(&self) -> u8 {
        self.header[2] >> 3 & 0xf
    }

    /// Whether the sender cut the message to fit a datagram.
    pub fn is_truncated(&self) -> bool {
        self.header[2] & 0x02 != 0
    }

    /// Whether the client wants the server to ask other servers.
    pub fn desires_recursion(&self) -> bool {
        self.header[2] & 0x01 != 0
    }

    /// Whether the server has checked the data's signatures. In a query, whether the client wants
    /// to know (RFC 6840).
    pub fn is_authenticated(&self) -> bool {
        self.header[3] & 0x20 != 0
    }

    /// Whether the client wants data even if its signatures are wrong (RFC 4035).
    pub fn disables_checking(&self) -> bool {
        self.header[3] & 0x10 != 0
    }

    /// The outcome, in a response.
    pub fn code(&self) -> ResponseCode {
        ResponseCode(self.header[3] & 0xf)
    }

    /// The questions. Nearly every message has one.
    pub fn questions(&self) -> impl Iterator<Item = Question<'a>> + use<'a> {
        let (bytes, mut at) = (self.bytes, Self::HEADER_LEN);
        (0..self.header.be16::<4>()).map_while(move |_| {
            let found;
            (found, at) = question(bytes, at)?;
            Some(found)
        })
    }

    /// Where the questions end and the records start.
    #[doc(hidden)]
    pub fn records_at(&self) -> usize {
        self.records_at
    }

    /// The records of every section. Nothing follows an `Err`.
    pub fn records(&self) -> impl Iterator<Item = Result<Record<'a>, Malformed>> + use<'a> {
        let counts = [
            (Section::Answer, self.header.be16::<6>()),
            (Section::Authority, self.header.be16::<8>()),
            (Section::Additional, self.header.be16::<10>()),
        ];
        let (bytes, mut next) = (self.bytes, Some(self.records_at));
        let sections = counts
            .into_iter()
            .flat_map(|(section, count)| std::iter::repeat_n(section, count.into()));
        sections.map_while(move |section| {
            let found = record(bytes, next?, section);
            next = found.map(|record| record.data_at + record.data.len());
            Some(found.ok_or(Malformed::Dns))
        })
    }

    /// The name that starts at an offset, such as the [`Record::data_at`] of a CNAME.
    pub fn name_at(&self, offset: usize) -> Result<Name<'a>, Malformed> {
        let (name, _) = Name::parse(self.bytes, offset).ok_or(Malformed::Dns)?;
        Ok(name)
    }
}

fn question(bytes: &[u8], at: usize) -> Option<(Question<'_>, usize)> {
    let (name, at) = Name::parse(bytes, at)?;
    let fixed = chunk::<4>(bytes, at)?;
    let (kind, class) = (RecordType(fixed.be16::<0>()), fixed.be16::<2>());
    Some((Question { name, kind, class }, at + 4))
}

fn record(bytes: &[u8], at: usize, section: Section) -> Option<Record<'_>> {
    let (Question { name, kind, class }, at) = question(bytes, at)?;
    let (fixed, data_at) = (chunk::<6>(bytes, at)?, at + 6);
    Some(Record {
        section,
        name,
        kind,
        class,
        ttl: fixed.be32::<0>(),
        data: bytes.get(data_at..)?.get(..fixed.be16::<4>().into())?,
        data_at,
    })
}
