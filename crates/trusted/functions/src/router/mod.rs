//! The stage that routes IPv4 and IPv6.

mod compile;
mod direct;
mod fast;
mod forward;
mod icmp;
mod route;
mod table;
#[cfg(test)]
mod tests;
mod trie;

use ravelin::Held;
use ravelin::config::Shared;
use ravelin::neighbour::Neighbours;
use ravelin::prelude::*;

use self::icmp::Reporter;
pub use self::table::Routes;
pub(crate) use self::table::is_martian;

/// `kind = "router"`: sends each IP packet on by the longest prefix that matches its destination.
///
/// On ports with addresses it is a station on the link, with ARP, NDP, ping and ICMP errors. It
/// chooses the port, so it belongs at the end of a pipeline.
///
/// # Drop reasons from libraries
///
/// - `neighbours-full`: too many neighbours are known or being asked for
/// - `malformed-ip`, `truncated`: it fails the header checks of RFC 1812, 5.2.2, as does a frame
///   cut by a capture's snap length
pub struct Router {
    routes: Shared<Routes>,
    state: State,
}

/// What outlives a reload.
struct State {
    neighbours: Neighbours<Held>,
    reporter: Reporter,
    /// Holds a copy of a held packet while others are made from it.
    scratch: Vec<u8>,
}

impl Router {
    /// One worker's router.
    pub fn new(routes: &Shared<Routes>) -> Self {
        Self {
            routes: routes.clone(),
            state: State {
                neighbours: Neighbours::new(&routes.bulletin),
                reporter: Reporter::new(),
                scratch: Vec::with_capacity(usize::from(u16::MAX) + Packet::HEADROOM),
            },
        }
    }
}

impl Pipeline for Router {
    fn packet(&mut self, packet: &mut Packet, cx: &mut Context) -> Verdict {
        self.state.route(&self.routes, packet, cx)
    }

    #[inline]
    fn batch(&mut self, batch: &mut Batch, cx: &mut Context) {
        if cx.is_tracing() {
            batch.each(cx, |packet, cx| self.packet(packet, cx));
        } else {
            self.state.route_batch(&self.routes, batch, cx);
        }
    }

    fn timer(&mut self, cx: &mut Context) {
        self.state.tend_neighbours(&self.routes, cx);
    }

    fn handlers(&mut self, handlers: &mut Handlers<'_>) {
        let Routes { v4, v6, .. } = &*self.routes;
        handlers.text("table", "the size of the routing table", || {
            let (count_v4, count_v6) = (v4.trie.entries().len(), v6.entries().len());
            let kib = (v4.bytes() + v6.bytes()) >> 10;
            format!("{count_v4} IPv4 and {count_v6} IPv6 prefixes in {kib} KiB")
        });
        let neighbours = &mut self.state.neighbours;
        let rows = neighbours.iter().map(|(neighbour, mac)| {
            let mac = mac.map_or_else(|| "unresolved".to_owned(), |mac| mac.to_string());
            (
                format!("{} port {} {mac}", neighbour.address, neighbour.port),
                1,
            )
        });
        handlers.table(
            "neighbours",
            "each neighbour, and how many workers know it",
            rows,
        );
        handlers.action(
            "flush-neighbours",
            "forget the neighbours' Ethernet addresses",
            |_| {
                neighbours.flush();
                Ok(())
            },
        );
    }

    fn take_over(&mut self, old: &mut Self) {
        std::mem::swap(&mut self.state, &mut old.state);
    }
}
