//! The thread that exchanges keys and answers beats, so that no worker has to.

use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use ravelin::neighbour::{Bulletin, Neighbours};
use ravelin::{Ports, Steering, Time};
use ravelin_control::{EventKind, Failure};
use ravelin_evidence::PublicKey;
use ravelin_tunnel::session::{Action, Arrival, GatewayTag, Listener, MAX_GATEWAYS, OUTER_ROOM};

use super::post::{LOANS, Mail};
use super::{Handover, Order, Path, Peer, Plan, Post};
use crate::common::Common;
use crate::events::Pending;
use crate::platform::Doorbell;
use crate::rounds::{Rounds, lock, serve};

/// The owner hears of a host whose clock is further than this from a gateway's.
const SKEW: Duration = Duration::from_secs(60);

/// The control thread's hold on the tunnels. The thread starts with the first tunnelled port.
pub(crate) struct Hub {
    state: Arc<Mutex<State>>,
    started: bool,
}

struct State {
    common: Arc<Common>,
    workers: Vec<(Arc<Post>, Doorbell)>,
    /// By worker: it has new orders, and may be asleep.
    unrung: Vec<bool>,
    listener: Listener,
    plan: Arc<Plan>,
    steering: Steering,
    /// By gateway: its session's port, and whether its clock has been compared with the host's.
    sessions: [(u16, bool); MAX_GATEWAYS],
}

impl Hub {
    pub(crate) fn new(common: Arc<Common>, workers: Vec<(Arc<Post>, Doorbell)>) -> Self {
        let state = State {
            common,
            unrung: vec![false; workers.len()],
            listener: Listener::new(crate::link::identity().clone(), workers.len()),
            workers,
            plan: Arc::default(),
            steering: Steering::default(),
            sessions: [(0, false); MAX_GATEWAYS],
        };
        Self {
            state: Arc::new(Mutex::new(state)),
            started: false,
        }
    }

    /// Gives what each worker must take with these ports. Sessions that they still allow go on.
    pub(crate) fn configure(
        &mut self,
        ports: Arc<Ports>,
        steering: Steering,
    ) -> Result<Vec<Handover>, Failure> {
        if !self.started && ports.iter().any(|(_, port)| port.is_tunnel()) {
            let state = Arc::clone(&self.state);
            let thread = thread::Builder::new()
                .spawn(move || serve(&state))
                .map_err(|_| {
                    Failure::Refused(
                        "the image has no thread left for tunnels: raise `threads`".into(),
                    )
                })?;
            for (post, _) in &lock(&self.state).workers {
                post.hub.get_or_init(|| thread.thread().clone());
            }
            self.started = true;
        }
        let mut state = lock(&self.state);
        state.steering = steering;
        let tags = state.plan.tags.clone();
        Ok(state.replan(ports, tags, Vec::new()))
    }

    pub(crate) fn accept(&self, gateways: Vec<(String, [u8; 32])>) {
        let gateways: Vec<_> = gateways
            .into_iter()
            .map(|(name, key)| (name, PublicKey(key)))
            .collect();
        let (mut state, mut actions) = (lock(&self.state), Vec::new());
        state.listener.accept(&gateways, &mut actions);
        let seated = |name: &String| state.listener.gateways().any(|(_, known, _)| known == name);
        let (seated, left): (Vec<_>, Vec<_>) = gateways.iter().partition(|(name, _)| seated(name));
        if let Some((name, _)) = left.first() {
            state.log(format!(
                "`{name}` is refused: an instance has at most {MAX_GATEWAYS} gateways"
            ));
        }
        let tags = seated.iter().map(|(_, key)| GatewayTag::of(key)).collect();
        let ports = Arc::clone(&state.plan.ports);
        for (worker, handover) in state.replan(ports, tags, actions).into_iter().enumerate() {
            state.order(worker, handover.0);
        }
        state.ring();
    }
}

impl Rounds for State {
    const PERIOD: Duration = Duration::from_millis(40);
    const EAGER: Duration = Duration::from_millis(1);
    const EAGER_ROUNDS: u8 = 30;

    fn common(&self) -> &Common {
        &self.common
    }

    fn round(&mut self) -> bool {
        let mut exchanging = false;
        for (worker, (post, _)) in (0..=u8::MAX).zip(self.workers.clone()) {
            for mail in std::iter::from_fn(|| post.mail.pop()).take(2 * LOANS) {
                exchanging |= !mail.is_beat;
                self.read(worker, mail);
            }
        }
        let mut actions = Vec::new();
        self.listener
            .retain(self.now(), |_, _, _| true, &mut actions);
        self.carry_out(actions, None);
        self.ring();
        exchanging
    }
}

impl State {
    fn read(&mut self, worker: u8, mut mail: Mail) {
        let (plan, port, steering) = (&self.plan, mail.path.port, self.steering);
        let arrival = Arrival {
            now: self.now(),
            datagram: mail
                .path
                .room(plan.ports.get(port).and_then(|port| port.tunnel.mtu)),
            judge: &|name, terms| plan.judge(port, name, terms),
            sharing: &|gateway, terms| plan.sharing(port, gateway, terms, steering),
        };
        let datagram = mail
            .packet
            .bytes_mut()
            .get_mut(mail.payload.clone())
            .unwrap_or_default();
        let mut actions = Vec::new();
        let verdict = self.listener.receive(datagram, &arrival, &mut actions);
        self.carry_out(actions, Some((worker.into(), mail.path)));
        self.order(worker.into(), Order::Done(Some(mail), verdict));
    }

    fn replan(
        &mut self,
        ports: Arc<Ports>,
        tags: Vec<GatewayTag>,
        mut actions: Vec<Action>,
    ) -> Vec<Handover> {
        let names = self
            .listener
            .gateways()
            .map(|(number, name, _)| (number, name));
        let plan = Arc::new(Plan::new(ports, names, tags));
        let (now, sessions, workers) = (self.now(), self.sessions, self.workers.len());
        let keep = |gateway: u8, name: &str, terms: &_| {
            let session = sessions.get(usize::from(gateway));
            session.is_some_and(|&(port, _)| plan.judge(port, name, terms).is_ok())
        };
        self.listener.retain(now, keep, &mut actions);
        self.carry_out(actions, None);
        self.ring();
        self.plan = Arc::clone(&plan);
        let bulletin = Bulletin::default();
        let neighbours = || {
            plan.needs_neighbours()
                .then(|| Box::new(Neighbours::new(&bulletin)))
        };
        (0..workers)
            .map(|_| Handover(Order::Plan(Arc::clone(&plan), neighbours())))
            .collect()
    }

    /// `from` is the worker and the path of the datagram that caused the actions.
    fn carry_out(&mut self, actions: Vec<Action>, from: Option<(usize, Path)>) {
        let workers = 0..self.workers.len();
        for action in actions {
            match (action, from) {
                (Action::Close(gateway), _) => {
                    self.log(format!("the tunnel of `{}` has ended", self.name(gateway)));
                    workers
                        .clone()
                        .for_each(|worker| self.order(worker, Order::Session(gateway, None)));
                }
                (Action::Open { gateway, channels }, Some((_, Path { port, .. }))) => {
                    self.log(format!(
                        "`{}` has opened a tunnel on port {port}",
                        self.name(gateway)
                    ));
                    if let Some(session) = self.sessions.get_mut(usize::from(gateway)) {
                        *session = (port, false);
                    }
                    for (worker, channel) in channels.into_iter().enumerate() {
                        let peer = Peer {
                            channel,
                            port,
                            path: None,
                            owed: [0; 2],
                            skew: None,
                        };
                        self.order(worker, Order::Session(gateway, Some(Box::new(peer))));
                    }
                }
                (Action::Renew { gateway, keys }, _) => {
                    for (worker, keys) in keys.into_iter().enumerate() {
                        self.order(worker, Order::Renew(gateway, Some(keys)));
                    }
                }
                (
                    Action::Heard {
                        gateway,
                        generation,
                        time,
                    },
                    Some((_, path)),
                ) => {
                    self.compare_clocks(gateway, time);
                    let time = Time::default() + time;
                    for worker in workers.clone() {
                        self.order(
                            worker,
                            Order::Heard {
                                gateway,
                                generation,
                                time,
                                path,
                            },
                        );
                    }
                }
                (Action::Reply(datagram), Some((worker, path))) => {
                    self.order(
                        worker,
                        Order::Reply(path, [&[0; OUTER_ROOM], &*datagram].concat()),
                    );
                }
                (_, None) => {}
            }
        }
    }

    fn compare_clocks(&mut self, gateway: u8, time: Duration) {
        let apart = self.now().abs_diff(time);
        let session = self.sessions.get_mut(usize::from(gateway));
        if apart > SKEW && session.is_some_and(|(_, told)| !std::mem::replace(told, true)) {
            let (seconds, name) = (apart.as_secs(), self.name(gateway));
            let what = format!("the host's clock is {seconds} s from that of the gateway `{name}`");
            self.common.events.push(Pending::Other(
                None,
                EventKind::Violation { what, count: 1 },
            ));
        }
    }

    /// Orders are never lost. A worker takes them even while its output is blocked.
    fn order(&mut self, worker: usize, mut order: Order) {
        let Some(((post, doorbell), unrung)) =
            self.workers.get(worker).zip(self.unrung.get_mut(worker))
        else {
            return;
        };
        *unrung = true;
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

    fn ring(&mut self) {
        for ((_, doorbell), unrung) in self.workers.iter().zip(&mut self.unrung) {
            if std::mem::take(unrung) {
                doorbell.ring();
            }
        }
    }

    fn name(&self, gateway: u8) -> &str {
        self.plan
            .names
            .get(usize::from(gateway))
            .and_then(Option::as_deref)
            .unwrap_or_default()
    }

    fn log(&self, message: String) {
        let log = EventKind::Log {
            stage: "runtime".into(),
            message,
            suppressed: 0,
        };
        self.common.events.push(Pending::Other(None, log));
    }

    fn now(&self) -> Duration {
        Duration::from_nanos(self.common.region.clock())
    }
}
