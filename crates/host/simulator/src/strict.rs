//! Checks each access that an enclave makes to watched memory of the host's.
//!
//! A narrow or unaligned one works here, and on hardware can expose stale data (INTEL-SA-00615,
//! INTEL-SA-00657). A watched address is not canonical, so using it faults. The handler judges the
//! instruction, and then steps over it with the true address in its register.

use iced_x86::{
    Decoder, DecoderOptions, Instruction, InstructionInfo, InstructionInfoFactory, OpAccess,
    OpKind, Register, UsedMemory,
};
use libc::{PROT_EXEC, REG_EFL, REG_RIP, REG_TRAPNO, c_int, ucontext_t};

use crate::leaves::{register, set};
use crate::memory::Memory;

const TAG: usize = 0x5157 << 48;
const TRAP_FLAG: usize = 1 << 8;
const DEBUG_EXCEPTION: usize = 1;
/// What a non-canonical address raises, by way of RSP or RBP and otherwise.
const ADDRESS_FAULTS: [usize; 2] = [12, 13];
const LONGEST_INSTRUCTION: usize = 15;
const MFENCE_LFENCE: [u8; 6] = [0x0f, 0xae, 0xf0, 0x0f, 0xae, 0xe8];

/// In the order of their numbers in an instruction.
const REGISTERS: [c_int; 16] = {
    use libc::*;
    [
        REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI, REG_R8, REG_R9,
        REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15,
    ]
};

/// Another name for `address`, for a simulated enclave alone. An access by it takes microseconds,
/// and crashes the enclave unless it is an aligned multiple of 8 bytes.
pub fn watched(address: u64) -> u64 {
    address | TAG as u64
}

/// The address that [`watched`] was given. Any other value stays as it is.
pub fn unwatched(value: u64) -> u64 {
    match value >> 48 == watched(0) >> 48 {
        true => value - watched(0),
        false => value,
    }
}

/// An instruction that runs with true addresses, and the registers that get their tags back.
pub(crate) struct Step(Vec<c_int>);

impl Step {
    /// `None` if the trap is not about watched memory.
    pub(crate) fn begin(
        memory: &Memory,
        cpu: &mut ucontext_t,
    ) -> Option<Result<Self, &'static str>> {
        if !ADDRESS_FAULTS.contains(&register(cpu, REG_TRAPNO)) {
            return None;
        }
        let at = register(cpu, REG_RIP);
        let bytes = code(memory, at..at + LONGEST_INSTRUCTION);
        let instruction = Decoder::with_ip(64, &bytes, at as u64, DecoderOptions::NONE).decode();
        let mut factory = InstructionInfoFactory::new();
        let info = factory.info(&instruction);
        let accesses: Vec<_> = (info.used_memory().iter())
            .filter_map(|access| Some((access, address(access, cpu)?)))
            .filter(|&(_, address)| unwatched(address) != address)
            .collect();
        if accesses.is_empty() {
            return None;
        }
        let mut step = Self(Vec::new());
        for (access, address) in accesses {
            let checked = check(memory, &instruction, access, address)
                .and_then(|()| step.untag(&instruction, info, access, cpu));
            if let Err(cause) = checked {
                return Some(Err(cause));
            }
        }
        set(cpu, REG_EFL, register(cpu, REG_EFL) | TRAP_FLAG);
        Some(Ok(step))
    }

    /// Whether the trap is the end of the step, and not a fault in it.
    pub(crate) fn end(self, cpu: &mut ucontext_t) -> bool {
        for index in self.0 {
            set(cpu, index, register(cpu, index).wrapping_add(TAG));
        }
        set(cpu, REG_EFL, register(cpu, REG_EFL) & !TRAP_FLAG);
        register(cpu, REG_TRAPNO) == DEBUG_EXCEPTION
    }

    /// Any term of the address will do, if the instruction does not also read it as data.
    fn untag(
        &mut self,
        instruction: &Instruction,
        info: &InstructionInfo,
        access: &UsedMemory,
        cpu: &mut ucontext_t,
    ) -> Result<(), &'static str> {
        let uses = |term: Register| {
            let is_term = move |&operand: &u32| {
                instruction.op_kind(operand) == OpKind::Register
                    && instruction.op_register(operand).full_register() == term
            };
            let operands = (0..instruction.op_count()).filter(is_term);
            operands.map(|operand| info.op_access(operand))
        };
        let terms = [(access.base(), 1), (access.index(), access.scale())];
        let (term, _) = (terms.into_iter())
            .filter(|&(term, scale)| term.is_gpr64() && scale == 1)
            .filter(|_| access.base() != access.index())
            .find(|&(term, _)| uses(term).all(|used| used == OpAccess::Write))
            .ok_or("an access to host memory that the strict simulator cannot follow")?;
        let index = REGISTERS[term.number()];
        set(cpu, index, register(cpu, index).wrapping_sub(TAG));
        if uses(term).next().is_none() {
            self.0.push(index);
        }
        Ok(())
    }
}

fn address(access: &UsedMemory, cpu: &ucontext_t) -> Option<u64> {
    access.virtual_address(0, |term, _, _| match term.is_gpr64() {
        true => Some(register(cpu, REGISTERS[term.number()]) as u64),
        false => term.is_segment_register().then_some(0),
    })
}

fn check(
    memory: &Memory,
    instruction: &Instruction,
    access: &UsedMemory,
    address: u64,
) -> Result<(), &'static str> {
    let size = instruction.memory_size().size();
    let is_write = access.access() == OpAccess::Write;
    if size == 0 || !size.is_multiple_of(8) {
        let is_allowed = is_write && is_fenced(memory, instruction);
        (is_allowed.then_some(())).ok_or("an access to part of a word of host memory")
    } else if !address.is_multiple_of(8) {
        Err("an unaligned access to host memory")
    } else {
        Ok(())
    }
}

/// Intel allows a narrow write between `VERW` and two fences, and the standard library makes some.
#[expect(clippy::cast_possible_truncation, reason = "this runs on x86-64 alone")]
fn is_fenced(memory: &Memory, write: &Instruction) -> bool {
    let (start, end) = (write.ip() as usize, write.next_ip() as usize);
    let is_verw = |it: &[u8]| matches!(*it, [0x0f, 0, operand] if operand >> 3 & 7 == 5);
    let before = code(memory, start.saturating_sub(LONGEST_INSTRUCTION)..start);
    before.windows(3).any(is_verw) && code(memory, end..end + MFENCE_LFENCE.len()) == MFENCE_LFENCE
}

/// The bytes of `range` that lie in the enclave's code.
fn code(memory: &Memory, range: std::ops::Range<usize>) -> Vec<u8> {
    let addresses = range.filter(|&address| memory.allows(address, PROT_EXEC));
    // SAFETY: the visit keeps the enclave mapped, and its code stays readable even once halted.
    (addresses.map(|address| unsafe { *(address as *const u8) })).collect()
}
