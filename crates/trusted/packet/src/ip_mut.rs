//! Changing an IP packet while its checksums stay right.

use std::net::IpAddr;

use crate::field::{Fields, chunk_mut};
use crate::ip::{Layout, locate, version_of};
use crate::{
    Checksum, EtherType, Icmp, IcmpMessage, Ip, Malformed, Protocol, Reason, Tcp, TcpFlags,
};

pub(crate) const OTHER_VERSION: &Reason = &Reason::new(
    "other-ip-version",
    "the new address is not of the packet's IP version",
);
const NO_PORTS: &Reason = &Reason::new("no-ports", "the packet has no TCP or UDP header to change");

const NOT_THAT_ICMP: &Reason = &Reason::new(
    "other-icmp",
    "the packet is not the kind of ICMP message that was to be changed",
);

const DCCP: Protocol = Protocol(33);
const UDP_LITE: Protocol = Protocol(136);

/// An IPv4 or IPv6 packet that can be changed. Read it through [`Self::view`].
///
/// Setters adjust checksums by the difference, so they cost the same for any length and work on a
/// first fragment. A UDP checksum of zero, which means none, stays zero.
#[derive(Debug)]
pub struct IpMut<'a> {
    bytes: &'a mut [u8],
    layout: Layout,
}

impl<'a> IpMut<'a> {
    /// Finds the packet in an Ethernet frame, behind any VLAN tags.
    #[inline(always)]
    pub fn from_frame(frame: &'a mut [u8]) -> Result<Option<Self>, Malformed> {
        Ok(locate(frame)?.and_then(|(start, layout)| {
            let bytes = frame.get_mut(start..start + layout.len)?;
            Some(Self { bytes, layout })
        }))
    }

    /// Reads a packet that starts with its IP header. Bytes past its end are ignored.
    #[inline]
    pub fn parse(bytes: &'a mut [u8]) -> Result<Self, Malformed> {
        Self::parse_as(version_of(bytes), bytes)?.ok_or(Malformed::Ip)
    }

    #[inline(always)]
    pub(crate) fn parse_as(
        kind: EtherType,
        bytes: &'a mut [u8],
    ) -> Result<Option<Self>, Malformed> {
        let Some(Ip { layout, .. }) = Ip::parse_as(kind, bytes, false)? else {
            return Ok(None);
        };
        Ok(bytes
            .get_mut(..layout.len)
            .map(|bytes| Self { bytes, layout }))
    }

    /// The packet, for reading. It is not parsed again.
    #[inline(always)]
    pub fn view(&self) -> Ip<'_> {
        Ip::split(self.bytes, self.layout)
    }

    /// Sets the time to live, which IPv6 calls the hop limit.
    #[inline]
    pub fn set_ttl(&mut self, ttl: u8) {
        if self.layout.v6 {
            self.set_header::<7, 1>([ttl]);
        } else {
            self.set_header::<8, 2>([ttl, self.layout.protocol.0]);
        }
    }

    /// Sets DSCP (the high six bits) and ECN (the low two).
    #[inline]
    pub fn set_traffic_class(&mut self, class: u8) {
        let [first, second] = self.bytes.first_chunk().copied().unwrap_or_default();
        self.set_header::<0, 2>(if self.layout.v6 {
            [0x60 | class >> 4, class << 4 | second & 0x0f]
        } else {
            [first, class]
        });
    }

    /// Sets the source address.
    ///
    /// Fails if it is of the other IP version, or if the transport checksum is cut off.
    #[inline(always)]
    pub fn set_source(&mut self, address: impl Into<IpAddr>) -> Result<(), &'static Reason> {
        match (address.into(), self.layout.v6) {
            (IpAddr::V4(address), false) => self.set_address::<12, 4>(address.octets(), true),
            (IpAddr::V6(address), true) => self.set_address::<8, 16>(address.octets(), true),
            _ => Err(OTHER_VERSION),
        }
    }

    /// Sets the destination address, and fails as [`Self::set_source`] does.
    ///
    /// While a routing header or source route has hops left, transport checksums cover its last
    /// hop and not this address, so they stay as they are.
    #[inline(always)]
    pub fn set_destination(&mut self, address: impl Into<IpAddr>) -> Result<(), &'static Reason> {
        let covered = self.view().route_end().is_none();
        match (address.into(), self.layout.v6) {
            (IpAddr::V4(address), false) => self.set_address::<16, 4>(address.octets(), covered),
            (IpAddr::V6(address), true) => self.set_address::<24, 16>(address.octets(), covered),
            _ => Err(OTHER_VERSION),
        }
    }

    /// Sets the source port. Fails unless the packet has a TCP or UDP header.
    #[inline]
    pub fn set_source_port(&mut self, port: u16) -> Result<(), &'static Reason> {
        self.set_port(0, port)
    }

    /// Sets the destination port. Fails unless the packet has a TCP or UDP header.
    #[inline]
    pub fn set_destination_port(&mut self, port: u16) -> Result<(), &'static Reason> {
        self.set_port(2, port)
    }

    /// Sets the identifier of a ping or its answer. Fails for any other packet.
    #[inline]
    pub fn set_echo_id(&mut self, id: u16) -> Result<(), &'static Reason> {
        let Some(IcmpMessage::EchoRequest { id: old, .. } | IcmpMessage::EchoReply { id: old, .. }) =
            self.view().icmp()?.map(|icmp| icmp.message())
        else {
            return Err(NOT_THAT_ICMP);
        };
        self.replace_in_payload(4, id);
        self.update_icmp_checksum(old, id);
        // With no pseudo-header a reply can be all zeros, and then only 0xffff sums right.
        if id == 0 && self.payload_mut().iter().all(|&byte| byte == 0) {
            self.replace_in_payload(2, u16::MAX);
        }
        Ok(())
    }

    /// Lets `edit` change the packet that an ICMP error quotes. Fails for any other packet.
    ///
    /// The quote may end anywhere after its IP headers. Its setters skip a checksum that is cut off.
    pub fn edit_quoted(
        &mut self,
        edit: impl FnOnce(&mut IpMut<'_>) -> Result<(), &'static Reason>,
    ) -> Result<(), &'static Reason> {
        let icmp = self.view().icmp()?.ok_or(NOT_THAT_ICMP)?;
        let quoted = icmp.quoted()?.ok_or(NOT_THAT_ICMP)?;
        let (layout, end) = (quoted.layout, Icmp::HEADER_LEN + quoted.bytes().len());
        let bytes = self.payload_mut().get_mut(Icmp::HEADER_LEN..end);
        let mut quoted = IpMut {
            bytes: bytes.unwrap_or_default(),
            layout,
        };
        let sum = |ip: &IpMut<'_>| !Checksum::new().with(ip.bytes).finish();
        let old = sum(&quoted);
        let result = edit(&mut quoted);
        let new = sum(&quoted);
        self.update_icmp_checksum(old, new);
        result
    }

    /// Lowers the maximum segment size that a TCP SYN or SYN-ACK announces, so that full segments
    /// fit in IP packets of `mtu` bytes. Says whether it changed anything.
    #[inline]
    pub fn clamp_mss(&mut self, mtu: usize) -> Result<bool, Malformed> {
        let headers = if self.layout.v6 { 60 } else { 40 };
        let limit = u16::try_from(mtu.saturating_sub(headers)).unwrap_or(u16::MAX);
        let too_large = |tcp: Tcp<'_>| {
            let syn = tcp.flags().contains(TcpFlags::SYN);
            syn.then(|| tcp.mss_options().find(|&(_, mss)| mss > limit))?
        };
        let mut changed = false;
        // The option may be repeated, and receivers differ on which one counts.
        while let Some((at, _)) = self.view().tcp()?.and_then(too_large) {
            self.set_transport_word(at, limit)?;
            changed = true;
        }
        Ok(changed)
    }

    /// Lets `edit` change the transport header and data, then computes the checksum of TCP, UDP
    /// or ICMP afresh. A fragment's cannot be computed, and stays as `edit` leaves it.
    pub fn edit_payload<T>(&mut self, edit: impl FnOnce(&mut [u8]) -> T) -> T {
        let result = edit(self.payload_mut());
        let is_udp = self.layout.protocol == Protocol::UDP;
        let at = match self.layout.protocol {
            _ if self.layout.fragment.is_some() => return result,
            Protocol::TCP => 16,
            Protocol::UDP => 6,
            Protocol::ICMP | Protocol::ICMPV6 => 2,
            _ => return result,
        };
        self.replace_in_payload(at, 0);
        match self.view().transport_sum() {
            Some(0) if is_udp => self.replace_in_payload(at, 0xffff),
            sum => self.replace_in_payload(at, sum.unwrap_or(0)),
        };
        result
    }

    #[inline]
    fn payload_mut(&mut self) -> &mut [u8] {
        self.bytes
            .get_mut(self.layout.header_len..)
            .unwrap_or_default()
    }

    #[inline]
    fn replace_in_payload(&mut self, at: usize, value: u16) -> Option<[u8; 2]> {
        chunk_mut(self.payload_mut(), at).map(|word| std::mem::replace(word, value.to_be_bytes()))
    }

    /// Replaces a field of the fixed header. In IPv4, `AT` is even.
    #[inline(always)]
    fn set_header<const AT: usize, const LEN: usize>(&mut self, new: [u8; LEN]) {
        let Some(field) = chunk_mut(self.bytes, AT) else {
            return;
        };
        let old = std::mem::replace(field, new);
        if let (false, Some(header)) = (self.layout.v6, self.bytes.first_chunk_mut::<20>()) {
            header.set::<10, 2>(Checksum::update(header.be16::<10>(), old, new).to_be_bytes());
        }
    }

    #[inline(always)]
    fn set_address<const AT: usize, const LEN: usize>(
        &mut self,
        new: [u8; LEN],
        covered: bool,
    ) -> Result<(), &'static Reason> {
        let old = *chunk_mut(self.bytes, AT).ok_or(Malformed::Ip)?;
        if covered {
            self.update_transport_checksum(old, new)?;
        }
        self.set_header::<AT, LEN>(new);
        Ok(())
    }

    #[inline(always)]
    fn set_port(&mut self, at: usize, port: u16) -> Result<(), &'static Reason> {
        let has_ports = matches!(self.layout.protocol, Protocol::TCP | Protocol::UDP);
        if !has_ports || self.view().is_later_fragment() {
            return Err(NO_PORTS);
        }
        Ok(self.set_transport_word(at, port)?)
    }

    #[inline(always)]
    fn set_transport_word(&mut self, at: usize, value: u16) -> Result<(), Malformed> {
        let old = chunk_mut(self.payload_mut(), at).map_or(0, |word| u16::from_be_bytes(*word));
        // A word at an odd offset is summed with its bytes exchanged.
        let summed = |word: u16| {
            if at.is_multiple_of(2) {
                word.to_be_bytes()
            } else {
                word.to_le_bytes()
            }
        };
        self.update_transport_checksum(summed(old), summed(value))?;
        self.replace_in_payload(at, value);
        Ok(())
    }

    #[inline]
    fn update_icmp_checksum(&mut self, old: u16, new: u16) {
        if let Some(field) = chunk_mut(self.payload_mut(), 2) {
            let checksum = u16::from_be_bytes(*field);
            *field = Checksum::update(checksum, old.to_be_bytes(), new.to_be_bytes()).to_be_bytes();
        }
    }

    /// Adjusts a checksum that covers the pseudo-header.
    #[inline(always)]
    fn update_transport_checksum<const N: usize>(
        &mut self,
        old: [u8; N],
        new: [u8; N],
    ) -> Result<(), Malformed> {
        let protocol = self.layout.protocol;
        let (at, cut) = match protocol {
            _ if self.view().is_later_fragment() => return Ok(()),
            Protocol::TCP => (16, Malformed::Tcp),
            Protocol::UDP | UDP_LITE => (6, Malformed::Udp),
            DCCP => (6, Malformed::Truncated),
            Protocol::ICMPV6 => (2, Malformed::Icmp),
            _ => return Ok(()),
        };
        let Some(field) = chunk_mut(self.payload_mut(), at) else {
            // Only a quoted packet can be truncated.
            return match self.view().is_truncated() {
                true => Ok(()),
                false => Err(self.view().blame(cut)),
            };
        };
        let zero_is_none = matches!(protocol, Protocol::UDP | UDP_LITE);
        let checksum = u16::from_be_bytes(*field);
        *field = match Checksum::update(checksum, old, new) {
            _ if zero_is_none && checksum == 0 => [0; 2],
            0 if zero_is_none => [0xff; 2],
            updated => updated.to_be_bytes(),
        };
        Ok(())
    }
}
