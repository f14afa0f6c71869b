//! The thread that exchanges the links' keys and watches them, so that no worker has to.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use ravelin::{Ports, Time};
use ravelin_control::{EventKind, Failure, Link, LinkStatus, Neighbourhood};

use super::post::{End, Letter, Order, Post};
use super::tie::Tie;
use crate::common::Common;
use crate::events::Pending;
use crate::platform::Doorbell;
use crate::rounds::{Rounds, lock, serve};

/// Between two beats of a lane, and two attempts to join.
const TICK: Duration = Duration::from_millis(250);

/// The control thread's hold on the links. The thread starts with the first link.
pub(crate) struct Keeper {
    state: Arc<Mutex<State>>,
    thread: Option<thread::Thread>,
}

struct State {
    office: Office,
    neighbourhood: Option<Neighbourhood>,
    /// By port.
    ties: BTreeMap<u16, Tie>,
    ticked: Time,
}

/// A link's way to the workers and to the owner.
pub(super) struct Office {
    common: Arc<Common>,
    workers: Vec<(Arc<Post>, Doorbell)>,
    /// A worker has something new, and may be asleep.
    unrung: bool,
}

impl Keeper {
    pub(crate) fn new(common: Arc<Common>, workers: Vec<(Arc<Post>, Doorbell)>) -> Self {
        let state = State {
            office: Office {
                common,
                workers,
                unrung: false,
            },
            neighbourhood: None,
            ties: BTreeMap::new(),
            ticked: Time::default(),
        };
        Self {
            state: Arc::new(Mutex::new(state)),
            thread: None,
        }
    }

    /// Makes sure that these ports' links can be served. It changes no link.
    pub(crate) fn prepare(&mut self, ports: &Ports) -> Result<(), Failure> {
        if self.thread.is_some() || ports.links().next().is_none() {
            return Ok(());
        }
        let state = Arc::clone(&self.state);
        let spawned = thread::Builder::new().spawn(move || serve(&state));
        let refusal = "the image has no thread left for links: raise `threads`";
        let spawned = spawned.map_err(|_| Failure::Refused(refusal.into()))?;
        let thread = self.thread.insert(spawned.thread().clone());
        for (post, _) in &lock(&self.state).office.workers {
            post.keeper.get_or_init(|| thread.clone());
        }
        Ok(())
    }

    /// Before the workers take `ports`: closes each link that they change or remove.
    pub(crate) fn close_changed(&self, ports: &Ports) {
        let State { office, ties, .. } = &mut *lock(&self.state);
        ties.retain(|&port, tie| {
            let stays = ports.get(port).and_then(|it| it.link.as_ref()) == Some(tie.link());
            if !stays {
                office.give(port, || None);
            }
            stays
        });
        office.ring();
    }

    /// After the workers have taken `ports`: opens the links that are new.
    pub(crate) fn open_new(&self, ports: &Ports) {
        let mut state = lock(&self.state);
        for (port, link) in ports.links() {
            let new = || Tie::new(port, link.clone());
            state.ties.entry(port).or_insert_with(new);
        }
        self.introduce(&mut state);
    }

    /// Takes the service's word on who the neighbours are.
    pub(crate) fn accept(&self, neighbourhood: Neighbourhood) {
        let mut state = lock(&self.state);
        state.neighbourhood = Some(neighbourhood);
        self.introduce(&mut state);
    }

    pub(crate) fn status(&self) -> Vec<LinkStatus> {
        lock(&self.state).ties.values().map(Tie::status).collect()
    }

    fn introduce(&self, state: &mut State) {
        if let Some(neighbourhood) = &state.neighbourhood {
            let ties = state.ties.values_mut();
            ties.for_each(|tie| tie.introduce(neighbourhood, &mut state.office));
        }
        state.office.ring();
        self.thread.iter().for_each(thread::Thread::unpark);
    }
}

impl Rounds for State {
    const PERIOD: Duration = TICK;
    const EAGER: Duration = Duration::from_millis(4);
    const EAGER_ROUNDS: u8 = 25;

    fn common(&self) -> &Common {
        &self.office.common
    }

    fn round(&mut self) -> bool {
        let Self { office, ties, .. } = self;
        let now = Time::from_nanos(office.common.region.clock());
        let mut exchanging = false;
        for (post, _) in office.workers.clone() {
            while post.spent.pop().is_some() {}
            for letter in std::iter::from_fn(|| post.mail.pop()).take(Link::MAX) {
                if let Some(tie) = ties.get_mut(&letter.port) {
                    exchanging |= tie.receive(letter.datagram(), now, office);
                }
            }
        }
        // The region's clock lags a little, and may have been set back.
        let is_due = now.since(self.ticked) > TICK * 3 / 4 || now < self.ticked;
        if is_due {
            self.ticked = now;
        }
        ties.values_mut()
            .for_each(|tie| tie.review(now, is_due, office));
        if is_due && !ties.is_empty() {
            office.beat();
        }
        office.ring();
        exchanging
    }
}

impl Office {
    pub(super) fn workers(&self) -> u8 {
        self.workers.len().try_into().unwrap_or(u8::MAX)
    }

    /// Gives each worker in turn its end of a link. Orders are never lost: a worker takes them even
    /// while its output is blocked.
    pub(super) fn give(&mut self, port: u16, mut end: impl FnMut() -> Option<End>) {
        self.unrung = true;
        for (post, doorbell) in &self.workers {
            let end = end().map(Box::new);
            let mut order = Order { port, end };
            while post.spent.pop().is_some() {}
            while let Err(refused) = post.orders.push(order) {
                if self.common.ended().is_some() || self.common.region.stopping() {
                    return;
                }
                order = refused;
                doorbell.ring();
                thread::sleep(State::EAGER);
            }
        }
    }

    /// It leaves after every earlier order has been given.
    pub(super) fn send(&mut self, port: u16, datagram: &[u8]) {
        if let Some(((post, _), letter)) = self.workers.first().zip(Letter::new(port, datagram)) {
            self.unrung |= post.letters.push(letter).is_ok();
        }
    }

    pub(super) fn beat(&mut self) {
        self.unrung = true;
        for (post, _) in &self.workers {
            post.beat.store(true, Relaxed);
        }
    }

    pub(super) fn tell(&self, event: EventKind) {
        self.common.events.push(Pending::Other(None, event));
    }

    /// Whether an event would be kept.
    pub(super) fn can_tell(&self) -> bool {
        !self.common.events.is_full()
    }

    fn ring(&mut self) {
        if std::mem::take(&mut self.unrung) {
            self.workers.iter().for_each(|(_, bell)| bell.ring());
        }
    }
}
