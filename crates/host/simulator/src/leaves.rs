//! The leaves of `ENCLU`, applied to the registers of a trapped thread.

use std::sync::atomic::Ordering;

use libc::{
    PROT_READ, PROT_WRITE, REG_EFL, REG_RAX, REG_RBX, REG_RCX, REG_RDX, REG_RIP, c_int, greg_t,
    ucontext_t,
};
use sgx_isa::{Enclu, Keypolicy, Keyrequest, Report, Targetinfo};

use crate::memory::Memory;
use crate::strict::Step;
use crate::{Fault, Tcs, keys, thread, trap};

pub(crate) const ENCLU: [u8; 3] = [0x0f, 0x01, 0xd7];

/// One stay in an enclave, from `EENTER` to the exit.
pub(crate) struct Visit {
    tcs: Tcs,
    host: [greg_t; 23],
    /// The x87 control word and MXCSR, which a caller expects to find unchanged.
    host_float: Option<(u16, u32)>,
    host_gs: usize,
    host_signals: u64,
    step: Option<Step>,
}

/// `EENTER`. FS stays the host's, since the trap handler needs it and Rust enclaves do not.
pub(crate) fn eenter(tcs: Tcs, cpu: &mut ucontext_t) -> Option<Visit> {
    let slot = &tcs.secs.threads[tcs.index];
    advance(cpu);
    if slot.busy.swap(true, Ordering::Acquire) {
        thread::set_fault(Fault::busy());
        return None;
    }
    let host = cpu.uc_mcontext.gregs;
    // SAFETY: the kernel points this at the saved state in the signal frame, or leaves it null.
    let float = unsafe { cpu.uc_mcontext.fpregs.as_ref() };
    set(cpu, REG_RCX, register(cpu, REG_RIP));
    set(cpu, REG_RAX, 0);
    set(cpu, REG_RIP, slot.entry);
    // Hardware leaves the enclave to deliver a signal. Here, a handler would run on its stack.
    let faults = trap::SIGNALS.iter().map(|signal| 1 << (signal - 1));
    Some(Visit {
        host,
        host_float: float.map(|float| (float.cwd, float.mxcsr)),
        host_gs: swap_gs(slot.gs),
        host_signals: swap_blocked_signals(cpu, !faults.sum::<u64>()),
        step: None,
        tcs,
    })
}

impl Visit {
    pub(crate) fn memory(&self) -> &Memory {
        &self.tcs.secs.memory
    }

    /// Executes the leaf in EAX, and gives the visit back unless that ended it.
    pub(crate) fn enclu(self, cpu: &mut ucontext_t) -> Option<Self> {
        let eax = u32::try_from(register(cpu, REG_RAX) & 0xffff_ffff).unwrap_or(u32::MAX);
        let done = match Enclu::try_from(eax) {
            Ok(Enclu::EReport) => self.ereport(cpu),
            Ok(Enclu::EGetkey) => self.egetkey(cpu),
            Ok(Enclu::EExit) => {
                self.eexit(cpu);
                return None;
            }
            _ => Err("an ENCLU leaf that SGX1 does not allow inside an enclave"),
        };
        match done {
            Ok(()) => {
                advance(cpu);
                Some(self)
            }
            Err(cause) => {
                let fault = Fault::refused(self.memory(), cpu, cause);
                self.fault(fault, cpu);
                None
            }
        }
    }

    /// Any other exception, which ends the visit unless it is a sound access to watched memory.
    pub(crate) fn exception(mut self, cpu: &mut ucontext_t) -> Option<Self> {
        let begun = match self.step.take() {
            Some(step) => match step.end(cpu) {
                true => return Some(self),
                false => None,
            },
            None => Step::begin(self.memory(), cpu),
        };
        let fault = match begun {
            Some(Ok(step)) => {
                (self.tcs.secs.watched_accesses).fetch_add(1, Ordering::Relaxed);
                self.step = Some(step);
                return Some(self);
            }
            Some(Err(cause)) => Fault::refused(self.memory(), cpu, cause),
            None => Fault::from_trap(self.memory(), cpu),
        };
        self.fault(fault, cpu);
        None
    }

    /// An asynchronous exit that is never resumed. As under the kernel's vDSO, the host goes on
    /// after its `EENTER`, and sees none of the enclave's general registers.
    fn fault(self, fault: Fault, cpu: &mut ucontext_t) {
        thread::set_fault(fault);
        cpu.uc_mcontext.gregs = self.host;
        set(cpu, REG_RAX, Enclu::EResume as usize);
        // SAFETY: as in `eenter`.
        if let Some((float, host)) = unsafe { cpu.uc_mcontext.fpregs.as_mut() }.zip(self.host_float)
        {
            (float.cwd, float.mxcsr) = host;
        }
        self.leave(cpu);
    }

    fn eexit(self, cpu: &mut ucontext_t) {
        set(cpu, REG_RIP, register(cpu, REG_RBX));
        cpu.uc_mcontext.gregs[REG_RCX as usize] = self.host[REG_RCX as usize];
        self.leave(cpu);
        let slot = &self.tcs.secs.threads[self.tcs.index];
        slot.busy.store(false, Ordering::Release);
    }

    fn leave(&self, cpu: &mut ucontext_t) {
        swap_gs(self.host_gs);
        swap_blocked_signals(cpu, self.host_signals);
    }

    fn ereport(&self, cpu: &ucontext_t) -> Result<(), &'static str> {
        const BAD: &str = "EREPORT with an operand that is misaligned or not the enclave's to use";
        let target = self.operand::<Targetinfo>(cpu, REG_RBX, 512, PROT_READ);
        let data = self.operand::<[u8; 64]>(cpu, REG_RCX, 128, PROT_READ);
        let out = self.operand::<[u8; Report::UNPADDED_SIZE]>(cpu, REG_RDX, 512, PROT_WRITE);
        let (target, data, out) = (target.ok_or(BAD)?, data.ok_or(BAD)?, out.ok_or(BAD)?);
        let secs = &self.tcs.secs;
        // SAFETY: `operand` checked each one, and any bytes make these types.
        unsafe {
            let report = keys::report(&secs.cpu, &secs.identity, &target.read(), data.read());
            out.copy_from((&raw const report).cast(), 1);
        }
        Ok(())
    }

    fn egetkey(&self, cpu: &mut ucontext_t) -> Result<(), &'static str> {
        const BAD: &str = "EGETKEY with an operand that is misaligned or not the enclave's to use";
        const ZERO_FLAG: usize = 0x40;
        const STATUS_FLAGS: usize = 0x8d5;
        let request = self.operand::<Keyrequest>(cpu, REG_RBX, 512, PROT_READ);
        let out = self.operand::<[u8; 16]>(cpu, REG_RCX, 16, PROT_WRITE);
        let (request, out) = (request.ok_or(BAD)?, out.ok_or(BAD)?);
        // SAFETY: `operand` checked it, and any bytes make a request.
        let request = unsafe { request.read() };
        if request._reserved1 != 0
            || request._reserved2 != [0; _]
            || request.keypolicy.bits() & !Keypolicy::all().bits() != 0
        {
            return Err("EGETKEY with reserved bits set in its request");
        }
        let secs = &self.tcs.secs;
        let (status, flags) = match keys::key(&secs.cpu, &secs.identity, &request) {
            Ok(key) => {
                // SAFETY: `operand` checked it.
                unsafe { out.write(key) };
                (0, 0)
            }
            Err(code) => (code as usize, ZERO_FLAG),
        };
        set(cpu, REG_RAX, status);
        set(cpu, REG_EFL, register(cpu, REG_EFL) & !STATUS_FLAGS | flags);
        Ok(())
    }

    /// The operand that a register points to. No larger than its alignment, it lies in one page.
    fn operand<T>(
        &self,
        cpu: &ucontext_t,
        index: c_int,
        align: usize,
        access: c_int,
    ) -> Option<*mut T> {
        let address = register(cpu, index);
        let usable = address.is_multiple_of(align) && self.memory().allows(address, access);
        (usable && size_of::<T>() <= align).then_some(address as *mut T)
    }
}

#[expect(clippy::cast_possible_truncation, reason = "this runs on x86-64 alone")]
pub(crate) fn register(cpu: &ucontext_t, index: c_int) -> usize {
    cpu.uc_mcontext.gregs[index as usize] as usize
}

pub(crate) fn set(cpu: &mut ucontext_t, index: c_int, value: usize) {
    cpu.uc_mcontext.gregs[index as usize] = value as greg_t;
}

fn advance(cpu: &mut ucontext_t) {
    set(cpu, REG_RIP, register(cpu, REG_RIP) + ENCLU.len());
}

fn swap_gs(base: usize) -> usize {
    const ARCH_SET_GS: c_int = 0x1001;
    const ARCH_GET_GS: c_int = 0x1004;
    let mut previous = 0_usize;
    // SAFETY: on x86-64 Linux, neither Rust nor the C library uses GS.
    unsafe {
        libc::syscall(libc::SYS_arch_prctl, ARCH_GET_GS, &raw mut previous);
        libc::syscall(libc::SYS_arch_prctl, ARCH_SET_GS, base);
    }
    previous
}

/// Sets the mask that the thread gets when the handler returns.
fn swap_blocked_signals(cpu: &mut ucontext_t, blocked: u64) -> u64 {
    // SAFETY: the kernel's mask is the first word of the C library's, and the only one in the frame.
    unsafe { (&raw mut cpu.uc_sigmask).cast::<u64>().replace(blocked) }
}
