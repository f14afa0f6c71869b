//! The signal handler that stands in for the processor.
//!
//! `ENCLU` raises SIGILL on a CPU without SGX, and SIGSEGV on one that has it. Both signals are
//! synchronous: the handler only ever takes a lock or frees memory at an instruction that we know,
//! where the thread holds no lock of the host's.

use std::ffi::c_void;
use std::sync::{Arc, OnceLock, PoisonError, RwLock, Weak};
use std::{mem, ptr};

use libc::{REG_ERR, REG_RAX, REG_RBX, REG_RIP, REG_TRAPNO, c_int, siginfo_t, ucontext_t};
use sgx_isa::Enclu;

use crate::enclave::Secs;
use crate::fault::{FETCH, PAGE_FAULT};
use crate::leaves::{self, Visit};
use crate::{Tcs, thread};

/// Every signal that an instruction can raise.
pub(crate) const SIGNALS: [c_int; 5] = [
    libc::SIGILL,
    libc::SIGSEGV,
    libc::SIGBUS,
    libc::SIGFPE,
    libc::SIGTRAP,
];

static ENCLAVES: RwLock<Vec<Weak<Secs>>> = RwLock::new(Vec::new());
static PREVIOUS: OnceLock<[libc::sigaction; SIGNALS.len()]> = OnceLock::new();

/// Lets threads enter `secs` from now on.
pub(crate) fn register(secs: &Arc<Secs>) {
    PREVIOUS.get_or_init(|| SIGNALS.map(install));
    let mut enclaves = ENCLAVES.write().unwrap_or_else(PoisonError::into_inner);
    enclaves.retain(|enclave| enclave.strong_count() > 0);
    enclaves.push(Arc::downgrade(secs));
}

fn find(address: usize) -> Option<Tcs> {
    let enclaves = ENCLAVES.read().unwrap_or_else(PoisonError::into_inner);
    enclaves.iter().filter_map(Weak::upgrade).find_map(|secs| {
        let index = secs.threads.iter().position(|slot| slot.tcs == address)?;
        Some(Tcs { secs, index })
    })
}

fn install(signal: c_int) -> libc::sigaction {
    // SAFETY: all zeros is a valid `sigaction`, and `handle` has the signature that SA_SIGINFO asks.
    unsafe {
        let (mut ours, mut previous): (libc::sigaction, _) = mem::zeroed();
        ours.sa_sigaction = handle as *const () as usize;
        ours.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        libc::sigfillset(&mut ours.sa_mask);
        libc::sigaction(signal, &ours, &mut previous);
        previous
    }
}

extern "C" fn handle(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes both, for this handler alone.
    let (raised_by_cpu, cpu) = unsafe { ((*info).si_code > 0, &mut *context.cast()) };
    if !(raised_by_cpu && thread::with_visit(|visit| trap(visit, cpu))) {
        pass_on(signal, info, context);
    }
}

/// Does what the processor would have done, or returns false if the trap is not about an enclave.
pub(crate) fn trap(visit: &mut Option<Visit>, cpu: &mut ucontext_t) -> bool {
    let Some(inside) = visit.take() else {
        let register = |index| leaves::register(cpu, index);
        if register(REG_RAX) & 0xffff_ffff == Enclu::EEnter as usize
            && is_enclu(cpu)
            && let Some(tcs) = find(register(REG_RBX))
        {
            *visit = leaves::eenter(tcs, cpu);
            return true;
        }
        return false;
    };
    let at = leaves::register(cpu, REG_RIP);
    *visit = match inside.memory().contains(at) && is_enclu(cpu) {
        true => inside.enclu(cpu),
        false => inside.exception(cpu),
    };
    true
}

fn is_enclu(cpu: &ucontext_t) -> bool {
    let register = |index| leaves::register(cpu, index);
    let fetched = register(REG_TRAPNO) != PAGE_FAULT || register(REG_ERR) & FETCH == 0;
    // A breakpoint leaves RIP after itself, at an instruction that was never fetched.
    let at_instruction = !matches!(register(REG_TRAPNO), 1 | 3);
    let code = register(REG_RIP) as *const u8;
    // SAFETY: the processor fetched this instruction, and each byte that matches means that the
    // next one is part of it too.
    let matches = |(index, &byte)| unsafe { code.add(index).read_volatile() } == byte;
    fetched && at_instruction && leaves::ENCLU.iter().enumerate().all(matches)
}

/// Gives the host's own faults to whoever handled them before us.
fn pass_on(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    let index = SIGNALS.iter().position(|&ours| ours == signal);
    let previous = index.and_then(|index| PREVIOUS.get()?.get(index));
    match previous.filter(|action| ![libc::SIG_DFL, libc::SIG_IGN].contains(&action.sa_sigaction)) {
        // SAFETY: the flag says which signature the handler was installed with.
        Some(action) => unsafe {
            type Long = extern "C" fn(c_int, *mut siginfo_t, *mut c_void);
            if action.sa_flags & libc::SA_SIGINFO != 0 {
                mem::transmute::<usize, Long>(action.sa_sigaction)(signal, info, context);
            } else {
                mem::transmute::<usize, extern "C" fn(c_int)>(action.sa_sigaction)(signal);
            }
        },
        // SAFETY: all zeros is the default action. The signal arrives again once we return.
        None => unsafe {
            libc::sigaction(signal, &mem::zeroed(), ptr::null_mut());
            libc::raise(signal);
        },
    }
}
