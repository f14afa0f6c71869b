//! The IPv6 header and its extension headers (RFC 8200).

use std::net::Ipv6Addr;

use crate::field::Fields;
use crate::ip::Layout;
use crate::{Fragment, Malformed, Protocol};

/// An IPv6 header with its extension headers. [`Ip`](crate::Ip) has the fields that IPv4 shares.
#[derive(Clone, Copy, Debug)]
pub struct Ipv6<'a> {
    pub(crate) fixed: &'a [u8; 40],
    pub(crate) extensions: &'a [u8],
}

impl<'a> Ipv6<'a> {
    /// The length of the header without extension headers.
    pub const HEADER_LEN: usize = 40;

    #[inline]
    pub(crate) fn layout(bytes: &[u8]) -> Result<Layout, Malformed> {
        let (fixed, rest) = bytes.split_first_chunk::<40>().ok_or(Malformed::Ip)?;
        if fixed[0] >> 4 != 6 {
            return Err(Malformed::Ip);
        }
        let protocol = Protocol(fixed[6]);
        let payload_len = match fixed.be16::<4>() {
            0 if matches!(protocol, Protocol::TCP | Protocol::UDP) => rest.len(),
            len => len.into(),
        };
        let (len, header_len) = (Self::HEADER_LEN + payload_len, Self::HEADER_LEN);
        let layout = Layout {
            v6: true,
            len,
            header_len,
            protocol,
            fragment: None,
        };
        if protocol.is_extension() {
            return skip_extensions(layout, rest.get(..payload_len).unwrap_or(rest));
        }
        Ok(layout)
    }

    /// The source address.
    #[inline]
    pub fn source(&self) -> Ipv6Addr {
        self.fixed.field::<8, 16>().into()
    }

    /// The destination address.
    #[inline]
    pub fn destination(&self) -> Ipv6Addr {
        self.fixed.field::<24, 16>().into()
    }

    /// The 20-bit flow label.
    #[inline]
    pub fn flow_label(&self) -> u32 {
        self.fixed.be32::<0>() & 0x000f_ffff
    }

    /// The extension headers, in order.
    #[inline]
    pub fn extensions(&self) -> impl Iterator<Item = Extension<'a>> + use<'a> {
        Extensions::new(Protocol(self.fixed[6]), self.extensions).map_while(Result::ok)
    }

    /// The last address of a routing header that is still being followed (RFC 8200, 8.1).
    pub(crate) fn route_end(&self) -> Option<Ipv6Addr> {
        let routes = self
            .extensions()
            .filter(|header| header.kind == Protocol::ROUTING);
        let ends = routes.filter_map(|header| match header.bytes.split_first_chunk::<8>()? {
            ([_, _, _, 0, ..], _) => None,
            // Segment routing lists the last hop first (RFC 8754).
            ([_, _, 4, ..], route) => route.first_chunk::<16>().copied(),
            // RPL leaves out a prefix that the destination shares, and pads (RFC 6554).
            ([_, _, 3, _, elided, pad, ..], route) => {
                let mut address = self.destination().octets();
                let suffix = address.get_mut(usize::from(elided & 0x0f)..)?;
                let end = route.len().checked_sub((pad >> 4).into())?;
                suffix.copy_from_slice(route.get(end.checked_sub(suffix.len())?..end)?);
                Some(address)
            }
            (_, route) => route.last_chunk::<16>().copied(),
        });
        ends.last().map(Ipv6Addr::from)
    }
}

fn skip_extensions(mut layout: Layout, payload: &[u8]) -> Result<Layout, Malformed> {
    for header in Extensions::new(layout.protocol, payload) {
        let header = header?;
        layout.header_len += header.bytes.len();
        layout.protocol = header.next;
        layout.fragment = layout.fragment.or(header.fragment());
    }
    Ok(layout)
}

/// One IPv6 extension header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Extension<'a> {
    /// Which header this is.
    pub kind: Protocol,
    /// What follows it.
    pub next: Protocol,
    /// The whole header.
    pub bytes: &'a [u8],
}

impl Extension<'_> {
    /// What a fragment header says, unless the fragment is the whole packet (RFC 6946).
    #[inline]
    pub fn fragment(&self) -> Option<Fragment> {
        let header: &[u8; 8] = self.bytes.first_chunk()?;
        let bits = header.be16::<2>();
        (self.kind == Protocol::FRAGMENT && bits & 0xfff9 != 0).then(|| Fragment {
            id: header.be32::<4>(),
            offset: bits & 0xfff8,
            more: bits & 1 != 0,
        })
    }
}

/// Walks a chain of extension headers that nothing has checked yet.
///
/// It ends at the upper-layer protocol, at the data of a later fragment, or after one error.
#[derive(Clone, Debug)]
pub struct Extensions<'a> {
    next: Protocol,
    rest: &'a [u8],
    count: usize,
    fragmented: bool,
}

impl<'a> Extensions<'a> {
    /// The most extension headers that a packet may have.
    pub(crate) const MAX: usize = 16;

    /// Starts from the IPv6 header's next-header field and the bytes after that header.
    #[inline]
    pub fn new(first: Protocol, payload: &'a [u8]) -> Self {
        Self {
            next: first,
            rest: payload,
            count: 0,
            fragmented: false,
        }
    }

    fn read(&mut self, kind: Protocol) -> Result<Extension<'a>, Malformed> {
        self.count += 1;
        if self.count > Self::MAX {
            return Err(Malformed::TooManyExtensions);
        }
        let cut = if self.fragmented {
            Malformed::TinyFragment
        } else {
            Malformed::Extension
        };
        let &[next, len] = self.rest.first_chunk().ok_or(cut)?;
        let len = match kind {
            Protocol::FRAGMENT if self.fragmented => return Err(Malformed::Extension),
            Protocol::FRAGMENT => 8,
            Protocol::AH => (usize::from(len) + 2) * 4,
            _ => (usize::from(len) + 1) * 8,
        };
        let (bytes, rest) = self.rest.split_at_checked(len).ok_or(cut)?;
        let header = Extension {
            kind,
            next: Protocol(next),
            bytes,
        };
        let fragment = header.fragment();
        self.rest = rest;
        self.fragmented |= fragment.is_some();
        if fragment.is_none_or(|fragment| fragment.is_first()) {
            self.next = header.next;
        }
        Ok(header)
    }
}

impl<'a> Iterator for Extensions<'a> {
    type Item = Result<Extension<'a>, Malformed>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let kind = std::mem::replace(&mut self.next, Protocol::NONE);
        kind.is_extension().then(|| self.read(kind))
    }
}
