//! What the threads that serve one enclave share, in any mode.

use std::env;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use ravelin_rings::host::Region;
use ravelin_simulator::Cpu;
use ravelin_usercalls::{self as usercalls, Exit, Launch};

use crate::doorbell::Doorbell;
use crate::quoter::{Quoter, simulated_cpu};
use crate::streams::{Keeper, Notices, Service};
use crate::{Error, Mode, Options};

const STRICT: &str = "RAVELIN_SIM_STRICT";

pub(crate) struct Host {
    /// Held here so that it stays mapped for as long as any thread serves the enclave.
    pub(crate) region: Region,
    pub(crate) workers: Vec<Worker>,
    /// Exits of the threads that are not workers.
    pub(crate) other_exits: AtomicU64,
    pub(crate) service: Service,
    pub(crate) quoter: Quoter,
    /// For `sim` mode.
    pub(crate) cpu: Cpu,
    /// The simulator checks each access to the memory that we lend.
    pub(crate) is_strict: bool,
    pub(crate) notices: Notices,
    pub(crate) keeper: Option<Arc<Keeper>>,
    token: Option<String>,
    advertised: Option<std::net::SocketAddr>,
    halt: OnceLock<Box<dyn Fn() + Send + Sync>>,
    life: Mutex<Life>,
    changed: Condvar,
}

pub(crate) struct Worker {
    pub(crate) doorbell: Doorbell,
    pub(crate) core: Option<usize>,
    pub(crate) exits: AtomicU64,
}

#[derive(Default)]
struct Life {
    ended: bool,
    ending: Option<Result<Exit, Error>>,
    /// No thread serves the enclave any more.
    gone: bool,
}

impl Host {
    pub(crate) fn new(options: &Options, region: Region) -> Result<Self, Error> {
        let worker = |index: usize| {
            Ok(Worker {
                doorbell: Doorbell::new().map_err(Error::Start)?,
                core: options.cores.get(index + 1).copied(),
                exits: AtomicU64::new(0),
            })
        };
        let cpu = simulated_cpu(&options.sim_cpu);
        Ok(Self {
            region,
            workers: (0..options.workers)
                .map(worker)
                .collect::<Result<_, Error>>()?,
            other_exits: AtomicU64::new(0),
            service: Service::new(options.services.clone()),
            quoter: Quoter::new(options.mode, &cpu)?,
            cpu,
            is_strict: options.mode == Mode::Sim && env::var_os(STRICT).is_some_and(|it| it == "1"),
            notices: Notices::default(),
            keeper: options.state.clone().map(Keeper::new).map(Arc::new),
            token: options.token.clone(),
            advertised: options.advertised,
            halt: OnceLock::new(),
            life: Mutex::default(),
            changed: Condvar::new(),
        })
    }

    pub(crate) fn launch(&self) -> Launch {
        let worker = |worker: &Worker| usercalls::Worker {
            doorbell: worker.doorbell.fd(),
            core: worker.core.and_then(|core| core.try_into().ok()),
        };
        Launch {
            token: self.token.clone(),
            advertised: self.advertised,
            region_base: self.lend(self.region.base().expose_provenance() as u64),
            region_len: self.region.size() as u64,
            workers: self.workers.iter().map(worker).collect(),
            vaes: is_x86_feature_detected!("vaes") && is_x86_feature_detected!("vpclmulqdq"),
        }
    }

    /// The name by which the enclave is to know this address of ours.
    pub(crate) fn lend(&self, address: u64) -> u64 {
        match self.is_strict && address != 0 {
            true => ravelin_simulator::watched(address),
            false => address,
        }
    }

    /// Says how to stop the enclave's code from running, before it starts.
    pub(crate) fn halt_with(&self, halt: impl Fn() + Send + Sync + 'static) {
        self.halt.get_or_init(|| Box::new(halt));
    }

    /// Ends the enclave. The first cause counts: later ones only follow from it.
    pub(crate) fn end(&self, ending: Result<Exit, Error>) {
        let mut life = self.life();
        if life.ended {
            return;
        }
        life.ended = true;
        life.ending = Some(ending.and_then(|exit| match exit {
            Exit::Stopped | Exit::StoppedByOwner => Ok(exit),
            _ => Err(Error::Exited(exit)),
        }));
        if matches!(life.ending, Some(Err(_))) {
            self.service.hang_up();
        }
        if let Some(halt) = self.halt.get() {
            halt();
        }
        self.workers
            .iter()
            .for_each(|worker| worker.doorbell.ring());
        self.changed.notify_all();
    }

    pub(crate) fn end_with_code(&self, code: u64) {
        self.end(Exit::from_code(code).ok_or_else(|| Error::unknown_exit(code)));
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.life().ended
    }

    pub(crate) fn wait_for_end(&self, timeout: Duration) -> bool {
        self.wait_until(timeout, |life| life.ended).ended
    }

    /// Records that the last thread has stopped serving the enclave, even if by a panic.
    pub(crate) fn leave(&self) {
        self.end(Err(Error::Crashed("the runner's own thread failed".into())));
        self.life().gone = true;
        self.changed.notify_all();
    }

    pub(crate) fn failure(&self) -> Option<String> {
        Some(self.life().ending.as_ref()?.as_ref().err()?.to_string())
    }

    /// Ends the enclave by force if it still runs, and gives the cause of its end, once.
    pub(crate) fn collect(&self) -> Result<Exit, Error> {
        self.end(Err(Error::Stuck));
        // A thread that is blocked for good is left behind. It can no longer run enclave code.
        let mut life = self.wait_until(Duration::from_secs(3), |life| life.gone);
        life.ending.take().unwrap_or(Err(Error::Stuck))
    }

    fn wait_until(&self, timeout: Duration, done: fn(&Life) -> bool) -> MutexGuard<'_, Life> {
        let waited = (self.changed).wait_timeout_while(self.life(), timeout, |life| !done(life));
        waited.unwrap_or_else(PoisonError::into_inner).0
    }

    fn life(&self) -> MutexGuard<'_, Life> {
        self.life.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
