//! What the owner's requests do. It runs on the control thread.

mod profile;
mod state;

use std::iter::repeat_n;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::time::{Duration, Instant};

use ravelin::runtime::{Compiled, Heap, Host, HostPort, Installation, Program, Stocks, merge};
use ravelin::{Mac, Time};
use ravelin_control::state::Written;
use ravelin_control::{
    Bundle, Configuration, Counters, Event, Failure, LinkStatus, Report, Request, Response,
};
use ravelin_rings::PortFacts;

use crate::chain::Keeper;
use crate::common::Common;
use crate::crew::Crew;
use crate::link::Served;
use crate::platform::{self, Exit};
use crate::tunnel::Hub;
use crate::violations::Reported;
use crate::worker::{Tracer, Worker, advise_host};

const EVENTS_AT_ONCE: usize = 256;

type Flush<'a> = &'a mut dyn FnMut(Vec<Event>);

pub(crate) struct Instance {
    program: Program,
    common: Arc<Common>,
    crew: Crew,
    hub: Hub,
    keeper: Keeper,
    stocks: Stocks,
    /// The bytes that the running stages reserved in each worker.
    reserved: u64,
    version: Option<u64>,
    replay: bool,
    offline: Offline,
    reported: Reported,
    keeping: state::Keeping,
    profile: profile::Profile,
}

/// How long the service has been away, summed in steps so that a clock set back gains nothing.
struct Offline {
    limit: Duration,
    spent: Duration,
    last_turn: Instant,
}

impl Instance {
    pub(crate) fn new(program: Program, common: Arc<Common>, crew: Crew) -> Self {
        let offline = Offline {
            limit: Duration::MAX,
            spent: Duration::ZERO,
            last_turn: Instant::now(),
        };
        let reported = Reported::default();
        Self {
            hub: Hub::new(Arc::clone(&common), crew.posts()),
            keeper: Keeper::new(Arc::clone(&common), crew.link_posts()),
            program,
            common,
            crew,
            stocks: Stocks::default(),
            reserved: 0,
            version: None,
            replay: false,
            offline,
            reported,
            keeping: state::Keeping::default(),
            profile: profile::Profile::default(),
        }
    }

    fn answer(&mut self, request: Request, flush: Flush<'_>) -> Result<Response, Failure> {
        match request {
            Request::Ping => Ok(Response::Done),
            Request::Configure(new) => self.configure_and_restore(new, flush).map(Response::Report),
            Request::State(step) => self.keep(step, flush).map(Response::State),
            Request::Check(bundle) => self.check(bundle).map(Response::Report),
            Request::Counters => self
                .counters(Worker::counters, flush)
                .map(Response::Counters),
            Request::Handlers => {
                let lists = self.ask_all(|worker| worker.engine.handlers(), flush)?;
                Ok(Response::Handlers(
                    lists.into_iter().next().unwrap_or_default(),
                ))
            }
            Request::Read { stage, handler } if stage == "runtime" && handler == "samples" => {
                self.read_profile(flush).map(Response::Reading)
            }
            Request::Read { stage, handler } => {
                let read = move |worker: &mut Worker| worker.engine.read(&stage, &handler);
                let readings = all_succeeded(self.ask_all(read, flush)?)?;
                Ok(Response::Reading(merge::readings(readings)))
            }
            Request::Write {
                stage,
                handler,
                value,
            } => {
                let write = move |it: &mut Worker| it.engine.write(&stage, &handler, &value);
                all_succeeded(self.ask_all(write, flush)?).map(|_| Response::Done)
            }
            Request::Trace { filter, limit } => {
                let tracer = Tracer::new(&filter, limit).map_err(Failure::Refused)?;
                self.ask_all(|worker| worker.tracer = tracer, flush)
                    .map(|_| Response::Done)
            }
            // It moves the clock ahead, which a live instance could not undo.
            Request::Drain if !self.replay => refuse("only a replay can be drained"),
            Request::Drain => {
                // In rounds, because one worker's last packets may be for another.
                self.ask_all(Worker::finish_input, flush)?;
                self.ask_all(Worker::drain, flush)?;
                self.counters(Worker::settle, flush).map(Response::Counters)
            }
            Request::Gateways(gateways) => {
                self.hub.accept(gateways);
                Ok(Response::Done)
            }
            Request::Neighbours(neighbourhood) => {
                self.keeper.accept(neighbourhood);
                Ok(Response::Done)
            }
            Request::Numbers(grants) => {
                grants.iter().for_each(|grant| self.stocks.accept(grant));
                Ok(Response::Wants(self.stocks.wants().collect()))
            }
            Request::Stop { reason } => {
                self.common.end(Exit::StoppedByOwner);
                platform::notice(&reason);
                Ok(Response::Done)
            }
            _ => refuse("this image does not know that request: build it with a newer release"),
        }
    }

    fn configure(&mut self, new: Configuration, flush: Flush<'_>) -> Result<Report, Failure> {
        if let Some(running) = self.version.filter(|&it| new.version < it && !new.rollback) {
            let offered = new.version;
            return refuse(format!(
                "version {offered} is older than the running {running}: ask for a rollback"
            ));
        }
        let host = self.host(new.replay);
        let compiled = self.compile(new.bundle, &host)?;
        let (wanted, offered) = (compiled.ports.iter().count(), host.ports.len());
        if wanted > offered {
            return refuse(format!(
                "the configuration has {wanted} ports and the host {offered}: \
                 give `ravelin run` one `--port` for each `[[port]]`"
            ));
        }
        let mut pipelines: Vec<_> = (0..self.crew.len())
            .map(|_| compiled.instantiate())
            .collect();
        let report = pipelines
            .first_mut()
            .map(|it| compiled.report(it))
            .unwrap_or_default();
        let steering = pipelines
            .first_mut()
            .map(Installation::steering)
            .unwrap_or_default();
        self.keeper.prepare(&compiled.ports)?;
        let tunnels = self.hub.configure(Arc::clone(&compiled.ports), steering)?;
        self.keeper.close_changed(&compiled.ports);
        advise_host(&self.common.region, &compiled.ports, steering);
        let install = |(pipeline, tunnels)| {
            move |worker: &mut Worker| worker.install(pipeline, tunnels, new.replay)
        };
        // The old pipelines come back, and are freed here rather than on a worker.
        self.ask(pipelines.into_iter().zip(tunnels).map(install), flush)?;
        self.keeper.open_new(&compiled.ports);
        self.profile = profile::Profile::default();
        self.reserved = compiled.reserved();
        self.stocks = compiled.stocks;
        (self.version, self.replay) = (Some(new.version), new.replay);
        self.offline.limit = Duration::from_secs(new.offline_seconds);
        Ok(report)
    }

    fn check(&self, bundle: Bundle) -> Result<Report, Failure> {
        let compiled = self.compile(bundle, &self.host(false))?;
        Ok(compiled.report(&mut compiled.instantiate()))
    }

    fn compile(&self, bundle: Bundle, host: &Host) -> Result<Compiled, Failure> {
        // A native executable has no limit.
        if let (used, size @ 1..) = platform::heap() {
            bundle.main.check_size(size.saturating_sub(used))?;
        }
        let mut compiled = self.program.compile(bundle, host)?;
        if let (used, size @ 1..) = platform::heap() {
            compiled.check_heap(Heap {
                size,
                used,
                running: self.reserved,
                workers: self.crew.len() as u64,
            })?;
        }
        Ok(compiled)
    }

    fn counters(
        &mut self,
        count: fn(&mut Worker) -> Counters,
        flush: Flush<'_>,
    ) -> Result<Counters, Failure> {
        let counters = merge::counters(self.ask_all(count, flush)?);
        self.reported.is_urgent = true;
        let (heap_used, heap_size) = platform::heap();
        let (alerts, alerts_lost) = self.common.alerts.totals();
        Ok(Counters {
            alerts,
            alerts_lost,
            heap_used,
            heap_size,
            version: self.version,
            ..counters
        })
    }

    fn host(&self, replay: bool) -> Host {
        let port = |facts: &PortFacts| HostPort {
            mac: Some(Mac(facts.mac)).filter(|mac| *mac != Mac::default() && !mac.is_multicast()),
            mtu: Some(facts.mtu).filter(|mtu| *mtu >= 68),
        };
        Host {
            ports: self.common.region.ports().iter().map(port).collect(),
            two_sided: replay,
            bare_tunnels: replay,
        }
    }

    fn ask_all<T: Send + 'static>(
        &mut self,
        job: impl FnOnce(&mut Worker) -> T + Clone + Send + 'static,
        flush: Flush<'_>,
    ) -> Result<Vec<T>, Failure> {
        self.ask(repeat_n(job, self.crew.len()), flush)
    }

    /// What the jobs caused reaches the owner before their results do.
    fn ask<T: Send + 'static>(
        &mut self,
        jobs: impl Iterator<Item = impl FnOnce(&mut Worker) -> T + Send + 'static>,
        flush: Flush<'_>,
    ) -> Result<Vec<T>, Failure> {
        let (common, reported, replay) = (&self.common, &mut self.reported, self.replay);
        let mut pass_on = || {
            let events = take_events(common, reported, usize::MAX);
            events
                .chunks(EVENTS_AT_ONCE)
                .for_each(|chunk| flush(chunk.to_vec()));
            // A live instance's alerts wait, so that a flood of them cannot hold up an answer.
            if replay {
                common.alerts.flush(EVENTS_AT_ONCE, flush);
            }
        };
        let results = self.crew.ask(jobs, &mut pass_on);
        pass_on();
        results
    }
}

impl Served for Instance {
    fn handle(&mut self, request: Request, flush: Flush<'_>) -> Result<Response, Failure> {
        // An author's code runs here too. Its panic has ended the instance; let the link say so.
        panic::catch_unwind(AssertUnwindSafe(|| self.answer(request, flush)))
            .unwrap_or_else(|_| refuse("the enclave panicked: see its last event"))
    }

    fn events(&mut self, max: usize) -> Vec<Event> {
        self.reported.is_urgent |= self.ended().is_some();
        let mut events = take_events(&self.common, &mut self.reported, max);
        events.extend(self.common.alerts.take(max - events.len()));
        events
    }

    fn links(&self) -> Vec<LinkStatus> {
        self.keeper.status()
    }

    fn sample(&mut self) -> bool {
        self.profile.sample()
    }

    fn needs_numbers(&self) -> bool {
        self.stocks.wants().next().is_some()
    }

    fn contact(&mut self, connected: bool) {
        self.reported.is_in_doubt |= !connected;
        let offline = &mut self.offline;
        let last_turn = std::mem::replace(&mut offline.last_turn, Instant::now());
        let step = offline.last_turn.saturating_duration_since(last_turn);
        offline.spent = if connected {
            Duration::ZERO
        } else {
            offline.spent.saturating_add(step)
        };
        if offline.spent > offline.limit {
            self.save_and_end(Exit::OfflineLimit, connected);
        } else if self.keeps_state() && self.common.region.stopping() {
            self.save_and_end(Exit::Stopped, connected);
        }
    }

    fn last_snapshot(&self) -> Option<Written> {
        self.keeping.last
    }

    fn ended(&self) -> Option<Exit> {
        // A worker that panicked has finished too, and has set its cause by then.
        let finished = self.crew.has_finished();
        self.common.ended().or(finished.then_some(Exit::Stopped))
    }
}

fn take_events(common: &Common, reported: &mut Reported, max: usize) -> Vec<Event> {
    let now = Time::from_nanos(common.region.clock());
    // A violation stays in its counter until there is room, so that none is lost.
    if !common.events.is_full() {
        for violation in common.violations.report(reported, now) {
            common.events.push_last(violation);
        }
    }
    common.events.take(max, now)
}

fn all_succeeded<T>(results: Vec<Result<T, String>>) -> Result<Vec<T>, Failure> {
    results
        .into_iter()
        .collect::<Result<_, _>>()
        .map_err(Failure::Refused)
}

fn refuse<T>(cause: impl Into<String>) -> Result<T, Failure> {
    Err(Failure::Refused(cause.into()))
}
