//! Sets of addresses.

use std::cmp::Reverse;
use std::net::IpAddr;

use ipnet::IpNet;

/// IPv4 and IPv6 networks, searched by bisection. Collect it from [`IpNet`]s.
#[derive(Clone, Debug, Default)]
pub struct AddressSet {
    /// The first and last address of each network, in order. None lies within another.
    pub(super) v4: Vec<(u32, u32)>,
    pub(super) v6: Vec<(u128, u128)>,
}

impl AddressSet {
    /// Whether one of the networks holds `address`.
    #[inline]
    pub(crate) fn contains(&self, address: IpAddr) -> bool {
        match address {
            IpAddr::V4(address) => holds(&self.v4, address.to_bits()),
            IpAddr::V6(address) => holds(&self.v6, address.to_bits()),
        }
    }
}

impl FromIterator<IpNet> for AddressSet {
    fn from_iter<I: IntoIterator<Item = IpNet>>(networks: I) -> Self {
        let mut set = Self::default();
        for network in networks {
            match network {
                IpNet::V4(it) => set.v4.push((it.network().into(), it.broadcast().into())),
                IpNet::V6(it) => set.v6.push((it.network().into(), it.broadcast().into())),
            }
        }
        keep_outermost(&mut set.v4);
        keep_outermost(&mut set.v6);
        set
    }
}

fn keep_outermost<T: Ord + Copy>(networks: &mut Vec<(T, T)>) {
    networks.sort_unstable_by_key(|&(first, last)| (first, Reverse(last)));
    networks.dedup_by(|inner, outer| inner.1 <= outer.1);
    networks.shrink_to_fit();
}

#[inline]
fn holds<T: Ord + Copy>(networks: &[(T, T)], address: T) -> bool {
    let at = networks.partition_point(|&(_, last)| last < address);
    networks.get(at).is_some_and(|&(first, _)| first <= address)
}
