//! What happens at the gate each time a thread leaves its enclave.

use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, UNIX_EPOCH};
use std::{fs, mem};

use ravelin_simulator::Registers;
use ravelin_usercalls::{Exit, call};

use super::route::{Crash, Route};
use crate::Error;
use crate::host::{Host, Worker};

/// In RDI, in place of a usercall's number: the thread has ended.
const RETURNED: u64 = 0;
/// Fortanix's usercall `exit(panic)`.
const STANDARD_EXIT: u64 = 10;
/// Fortanix's usercall `insecure_time()`. Most of an idle enclave's calls are this one, and
/// Fortanix's runner would wake two threads for each.
const INSECURE_TIME: u64 = 13;
/// Fortanix's usercall `alloc(size, alignment)`, which gives its address in RDX.
const ALLOC: u64 = 14;

/// A loaded enclave, as the gate knows it.
pub(super) struct Guest {
    host: Arc<Host>,
    route: Route,
    threads: Vec<(usize, Mutex<Thread>)>,
    elf: PathBuf,
}

#[derive(Default)]
struct Thread {
    worker: Option<usize>,
    /// Its last exit was to say that an allocation had failed.
    heap_full: bool,
    /// It waits for Fortanix's runner to answer an `alloc`.
    borrows: bool,
}

impl Guest {
    pub(super) fn new(host: Arc<Host>, route: Route, tcss: &[usize], elf: PathBuf) -> Self {
        Self {
            host,
            route,
            threads: tcss.iter().map(|&tcs| (tcs, Mutex::default())).collect(),
            elf,
        }
    }

    pub(super) fn thread_at(&self, address: usize) -> Option<usize> {
        self.threads.iter().position(|(tcs, _)| *tcs == address)
    }

    /// Runs a thread until it makes a call that is for Fortanix's runner, and leaves that in
    /// `registers`. Once the enclave has ended, for any cause, that call is a plain `exit`.
    pub(super) fn run(&self, index: usize, registers: &mut Registers) {
        let (tcs, thread) = &self.threads[index];
        let mut thread = thread.lock().unwrap_or_else(PoisonError::into_inner);
        let resumed = Registers {
            r10: registers.r10,
            ..Registers::default()
        };
        if mem::take(&mut thread.borrows) {
            registers.rdx = self.host.lend(registers.rdx);
        }
        let mut pinned = None;
        while !self.host.has_ended() {
            let worker = thread.worker.map(|worker| &self.host.workers[worker]);
            if let Some(core) = worker.and_then(|worker| worker.core) {
                pinned.get_or_insert_with(|| Pinned::to(core));
            }
            // SAFETY: `host` keeps the enclave and its region mapped, and whoever runs an image
            // trusts it with this process. The registers are those that its ABI asks for.
            let left = unsafe { self.route.enter(*tcs, registers) };
            let exits = worker.map_or(&self.host.other_exits, |worker| &worker.exits);
            exits.fetch_add(1, Relaxed);
            let rsi = match left {
                Ok(()) => match self.serve(&mut thread, registers.rdi, registers.rsi) {
                    Some(answer) => answer,
                    None => return self.pass_on(&mut thread, registers),
                },
                Err(crash) => {
                    self.crashed(index, &thread, &crash);
                    break;
                }
            };
            *registers = Registers { rsi, ..resumed };
        }
        *registers = Registers {
            rdi: STANDARD_EXIT,
            ..Registers::default()
        };
    }

    /// Fortanix's runner knows nothing of watched addresses.
    fn pass_on(&self, thread: &mut Thread, call: &mut Registers) {
        thread.borrows = call.rdi == ALLOC;
        if self.host.is_strict {
            for argument in [&mut call.rsi, &mut call.rdx, &mut call.r8, &mut call.r9] {
                *argument = ravelin_simulator::unwatched(*argument);
            }
        }
    }

    /// Gives the answer to a call, unless it is left to Fortanix's runner.
    fn serve(&self, thread: &mut Thread, number: u64, argument: u64) -> Option<u64> {
        let host = &self.host;
        let heap_was_full = mem::replace(&mut thread.heap_full, number == call::HEAP_FULL);
        let index = usize::try_from(argument).ok();
        let worker: Option<&Worker> = index.and_then(|index| host.workers.get(index));
        match (number, worker) {
            (call::BECOME_WORKER, Some(_)) => thread.worker = index,
            (call::WAIT, Some(worker)) => worker.doorbell.wait(),
            (call::RING, Some(worker)) => worker.doorbell.ring(),
            (call::HEAP_FULL, _) => {}
            (call::EXIT, _) => host.end_with_code(argument),
            (STANDARD_EXIT, _) if heap_was_full => host.end(Ok(Exit::OutOfHeap)),
            (STANDARD_EXIT, _) if argument != 0 => host.end(Ok(Exit::Panic)),
            (STANDARD_EXIT, _) => {
                // Either `main` returned, or another thread is on its way out with the real cause.
                host.wait_for_end(Duration::from_secs(1));
                host.end(Ok(Exit::Stopped));
            }
            (INSECURE_TIME, _) => {
                let now = UNIX_EPOCH.elapsed().unwrap_or_default();
                return now.as_nanos().try_into().ok();
            }
            (RETURNED, _) => {
                thread.worker = None;
                return None;
            }
            _ => return None,
        }
        Some(0)
    }

    fn crashed(&self, index: usize, thread: &Thread, crash: &Crash) {
        // Halting an enclave makes its threads fault.
        if self.host.has_ended() {
            return;
        }
        let name = match (thread.worker, index) {
            (Some(worker), _) => format!("worker {worker}"),
            (None, 0) => "the control thread".into(),
            (None, _) => format!("thread {index}"),
        };
        let text = crash.explain(&name, fs::read(&self.elf).ok().as_deref());
        self.host.end(Err(Error::Crashed(text)));
    }
}

/// Keeps this thread on a core until dropped: next, it may serve any other of the enclave's threads.
struct Pinned(libc::cpu_set_t);

impl Pinned {
    fn to(core: usize) -> Self {
        // SAFETY: zeros are the empty set, and the size is the set's.
        let before = unsafe {
            let mut before = mem::zeroed();
            libc::sched_getaffinity(0, size_of::<libc::cpu_set_t>(), &mut before);
            before
        };
        // The core was tried at the start. If it has gone since, any other is better than none.
        drop(ravelin_poller::pin(core));
        Self(before)
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        // SAFETY: the size is the set's.
        unsafe { libc::sched_setaffinity(0, size_of_val(&self.0), &self.0) };
    }
}

#[cfg(test)]
mod tests {
    use ravelin_rings::host::{Plan, Region};

    use super::*;
    use crate::{Mode, Options};

    /// How an enclave ends whose one thread makes these calls.
    fn ending(calls: &[(u64, u64)]) -> String {
        let (region, _) = Region::create(&Plan::new(1, Vec::new())).unwrap();
        let host = Arc::new(Host::new(&Options::new(Mode::Sim, "", ""), region).unwrap());
        let guest = Guest::new(host.clone(), Route::Enclu, &[], PathBuf::new());
        let mut thread = Thread::default();
        for &(number, argument) in calls {
            guest.serve(&mut thread, number, argument);
        }
        host.leave();
        host.collect()
            .map_or_else(|error| error.to_string(), |exit| format!("{exit:?}"))
    }

    #[test]
    fn an_abort_is_put_down_to_the_heap_only_straight_after_a_failed_allocation() {
        let (full, abort) = ((call::HEAP_FULL, 0), (STANDARD_EXIT, 1));
        assert!(ending(&[full, abort]).contains("raise heap-size"));
        assert!(ending(&[full, (call::RING, 0), abort]).contains("panicked"));
    }

    #[test]
    fn the_first_cause_counts() {
        let owner = (call::EXIT, Exit::StoppedByOwner.code().into());
        assert_eq!(ending(&[owner, (STANDARD_EXIT, 1)]), "StoppedByOwner");
        assert!(ending(&[(call::EXIT, 9999), owner]).contains("code 9999"));
    }

    #[test]
    fn a_ring_lasts_until_the_wait_and_an_unknown_worker_has_no_doorbell() {
        let calls = [
            (call::RING, 0),
            (call::WAIT, 0),
            (call::WAIT, 7),
            (call::EXIT, 0),
        ];
        assert_eq!(ending(&calls), "Stopped");
    }
}
