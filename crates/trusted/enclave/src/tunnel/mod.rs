//! Tunnelled ports.
//!
//! Each worker's [`Tunnels`] opens datagrams before the stages and seals what leaves. It passes key
//! exchanges and beats to the [`Hub`]'s thread, and takes [`Order`]s back, through queues that
//! neither lock nor allocate.
//!
//! In the counters, a datagram that arrives is consumed and its packets are created; a packet that
//! leaves is consumed and its datagram is created.

mod clock;
mod hub;
mod inbound;
mod outbound;
mod path;
mod plan;
mod post;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use ravelin::neighbour::Neighbours;
use ravelin::runtime::{Engine, Meta};
use ravelin::{Batch, Budget, Mac, Time};
use ravelin_tunnel::session::{Channel, MAX_GATEWAYS};

pub(crate) use self::clock::Clock;
pub(crate) use self::hub::Hub;
use self::outbound::Outgoing;
pub(crate) use self::outbound::RING_FULL;
use self::path::Path;
use self::plan::Plan;
use self::post::Order;
pub(crate) use self::post::Post;

/// About how many bytes of datagrams make one burst, so that their packets stay in the cache and
/// cannot empty the pool.
const BURST_BYTES: usize = 5_900;

/// One worker's end of every session.
pub(crate) struct Tunnels {
    post: Arc<Post>,
    plan: Arc<Plan>,
    /// By gateway.
    peers: Box<[Option<Box<Peer>>]>,
    clock: Clock,
    /// The host's time, for what must go on while no gateway vouches for the clock.
    host_now: Time,
    neighbours: Option<Box<Neighbours<()>>>,
    /// By port: the Ethernet address of its next hop, once that is known.
    hops: Box<[Option<Mac>]>,
    outgoing: Outgoing,
    /// A bit for each gateway whose channel has something to send.
    unflushed: u64,
    /// Key exchanges and beats that the hub has not given back.
    lent: [usize; 2],
    /// A "too big" error on its way into the stages.
    error: (Vec<u8>, Option<Meta>),
    errors: Budget,
    burst: usize,
    /// Bytes of datagrams opened in this turn.
    opened: usize,
    /// A datagram for another worker has come since the worker last asked.
    misplaced: bool,
    /// The stages' time is ours, and not that of a replay or of a neighbour in a chain.
    pub(crate) keeps_time: bool,
}

const _: () = assert!(MAX_GATEWAYS <= u64::BITS as usize);

/// What a worker's tunnels need of a new configuration.
pub(crate) struct Handover(Order);

/// One gateway's session.
struct Peer {
    channel: Channel,
    port: u16,
    /// From the newest authentic datagram.
    path: Option<Path>,
    /// By lane: datagrams owed to a gateway that paces them.
    owed: [u32; 2],
    /// Added to this gateway's times, once the first has come.
    skew: Option<std::time::Duration>,
}

impl Tunnels {
    pub(crate) fn new(post: Arc<Post>) -> Self {
        Self {
            post,
            plan: Arc::default(),
            peers: (0..MAX_GATEWAYS).map(|_| None).collect(),
            clock: Clock::default(),
            host_now: Time::default(),
            neighbours: None,
            hops: vec![None; ravelin::Ports::MAX.into()].into(),
            outgoing: Outgoing::new(),
            unflushed: 0,
            lent: [0; 2],
            error: (Vec::with_capacity(2 * ravelin::build::CONTROL_LEN), None),
            errors: Budget::new(1000, 64),
            burst: Batch::MAX,
            opened: 0,
            misplaced: false,
            keeps_time: true,
        }
    }

    pub(crate) fn install(&mut self, Handover(order): Handover, engine: &mut Engine) {
        self.take_orders(engine);
        self.obey(order, engine);
    }

    /// Whether any port is tunnelled.
    #[inline]
    pub(crate) fn are_in_use(&self) -> bool {
        self.plan.has_tunnels
    }

    /// How many frames to take from the ring at once.
    #[inline]
    pub(crate) fn burst(&self) -> usize {
        self.burst
    }

    /// Whether this turn can take another burst. Short frames need several to fill a datagram.
    #[inline]
    pub(crate) fn have_room(&self) -> bool {
        self.opened < BURST_BYTES / 2
    }

    #[inline]
    pub(crate) fn take_misplaced(&mut self) -> bool {
        std::mem::take(&mut self.misplaced)
    }

    /// Frames that wait in here.
    pub(crate) fn held(&self) -> u64 {
        (self.outgoing.len() + self.lent.iter().sum::<usize>()) as u64
    }

    /// Takes the hub's orders, and gives the time that stages may see.
    #[inline]
    pub(crate) fn attend(&mut self, host_now: Time, engine: &mut Engine) -> Time {
        (self.host_now, self.opened) = (host_now, 0);
        self.take_orders(engine);
        if self.are_in_use() {
            self.clock.read(host_now)
        } else {
            host_now
        }
    }

    /// The host's time at which stages will see `time`, unless a gateway must be heard first.
    pub(crate) fn on_host_clock(&self, time: Time) -> Option<Time> {
        if self.are_in_use() {
            self.clock.host_time_of(time)
        } else {
            Some(time)
        }
    }

    /// For a worker that is about to sleep, and so can afford an exit.
    pub(crate) fn wake_hub(&self) {
        if self.lent != [0; 2] {
            self.post.wake_hub();
        }
    }

    #[inline]
    fn take_orders(&mut self, engine: &mut Engine) {
        while !self.post.orders.is_empty() {
            if let Some(order) = self.post.orders.pop() {
                self.obey(order, engine);
            }
        }
    }

    /// Takes orders in the middle of a turn. If the stages keep the gateways' time, they get the new
    /// one too: what a new session's packets start would otherwise expire at once.
    #[cold]
    fn catch_up(&mut self, engine: &mut Engine) {
        self.take_orders(engine);
        if self.keeps_time {
            engine.advance(self.clock.read(self.host_now));
        }
    }

    #[cold]
    fn obey(&mut self, mut order: Order, engine: &mut Engine) {
        self.exchange(&mut order, engine);
        // Freeing it here would take the allocator's lock.
        self.post.spent.push(order).ok();
    }

    /// Leaves in `order` whatever it replaces.
    fn exchange(&mut self, order: &mut Order, engine: &mut Engine) {
        match order {
            Order::Plan(plan, neighbours) => {
                std::mem::swap(&mut self.plan, plan);
                std::mem::swap(&mut self.neighbours, neighbours);
                self.hops.fill(None);
                engine.name_gateways(Arc::clone(&self.plan.names));
            }
            Order::Session(gateway, peer) => {
                if let Some(slot) = self.peers.get_mut(usize::from(*gateway)) {
                    std::mem::swap(slot, peer);
                }
                let sizes = self
                    .peers
                    .iter()
                    .flatten()
                    .map(|peer| peer.channel.terms().datagram);
                self.burst = sizes
                    .max()
                    .map_or(Batch::MAX, |size| (BURST_BYTES / usize::from(size)).max(1));
            }
            Order::Renew(gateway, keys) => {
                if let Some(peer) = peer(&mut self.peers, *gateway) {
                    *keys = keys.take().and_then(|keys| peer.channel.install(keys));
                }
            }
            &mut Order::Heard {
                gateway,
                generation,
                time,
                path,
            } => {
                if let Some(peer) = peer(&mut self.peers, gateway) {
                    peer.channel.switch(generation);
                    if peer.port == path.port {
                        peer.path = Some(path);
                    }
                    self.clock
                        .hear(time, &mut peer.skew, self.host_now, engine.now());
                }
                self.find_next_hop(path.port, engine);
            }
            Order::Reply(path, frame) => {
                self.find_next_hop(path.port, engine);
                self.reply(path, frame, engine);
            }
            Order::Done(mail, verdict) => {
                let Some(mail) = mail.take() else { return };
                if let Some(lent) = self.lent.get_mut(usize::from(mail.is_beat)) {
                    *lent -= 1;
                }
                engine.recycle(mail.packet);
                match verdict {
                    Ok(()) => engine.tally().consumed += 1,
                    Err(reason) => engine.refuse(reason),
                }
            }
        }
    }
}

#[inline]
fn peer(peers: &mut [Option<Box<Peer>>], gateway: u8) -> Option<&mut Peer> {
    peers.get_mut(usize::from(gateway))?.as_deref_mut()
}
