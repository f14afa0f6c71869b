//! A tiny signed enclave, assembled by hand.

use std::arch::global_asm;
use std::io::Read;
use std::slice;
use std::sync::LazyLock;

use num_bigint::BigUint;
use ring::digest::{SHA256, digest};
use sgx_isa::{AttributesFlags, PageType, SecinfoFlags, Sigstruct};
use sgxs::loader::{Load, Mapping, MappingInfo, Tcs as _};
use sgxs::sgxs::{CanonicalSgxsWriter, MeasECreate, SecinfoTruncated};
use sgxs::sigstruct::{EnclaveHash, Signer};

use crate::{Cpu, Fault, LoadError, Registers, enter};

/// Offsets of the pages. Below the stack there is none.
pub(super) const CODE: u64 = 0;
pub(super) const DATA: u64 = 0x1000;
pub(super) const GAP: u64 = 0x2000;
const STACK: u64 = 0x8000;
pub(super) const LOCAL: u64 = 0x9000;
pub(super) const TCS: u64 = 0xa000;
const HEAP: u64 = 0x10000;

/// What the enclave does, chosen by RDI.
#[derive(Clone, Copy)]
pub(super) enum Job {
    /// Gives the word at GS:0 in RSI, and the entry's RAX and RBX in RDX and R8.
    Look,
    /// Stores RDX at RSI.
    Store,
    /// Loads RDX from RSI.
    Load,
    /// Jumps to RSI.
    Jump,
    /// Executes leaf R9 with RBX, RCX and RDX from RSI, R8 and RDX. Gives RAX in RSI, ZF in RDX.
    Leaf,
    Recurse,
    Illegal,
    /// Stores 1 at RSI, and spins until that word is 2.
    Spin,
    /// Loads RSI from RSI.
    Follow,
    /// Copies R8 words from RSI to RDX. Gives their ends in RSI and RDI.
    Copy,
    /// Stores DL at RSI.
    StoreByte,
    StoreByteFenced,
}

global_asm!(
    ".pushsection .rodata",
    ".globl test_enclave, test_enclave_end",
    "test_enclave:",
    "mov r11, rcx",
    "cmp edi, 1; jb 20f; je 21f",
    "cmp edi, 3; jb 22f; je 23f",
    "cmp edi, 5; jb 24f; je 25f",
    "cmp edi, 7; jb 26f; je 27f",
    "cmp edi, 9; jb 40f; je 41f",
    "cmp edi, 11; jb 42f; je 43f",
    "40: mov rsi, [rsi]; jmp 29f",
    "41: mov rdi, rdx; mov rcx, r8; rep movsq; jmp 29f",
    "42: mov [rsi], dl; mfence; lfence; jmp 29f",
    "43: verw ax; mov [rsi], dl; mfence; lfence; jmp 29f",
    "20: mov rsi, gs:[0]; mov rdx, rax; mov r8, rbx; jmp 29f",
    "21: mov [rsi], rdx; jmp 29f",
    "22: mov rdx, [rsi]; jmp 29f",
    "23: jmp rsi",
    "24: mov rax, r9; mov rbx, rsi; mov rcx, r8; enclu; mov rsi, rax; setz dl; movzx edx, dl; jmp 29f",
    "25: lea rsp, [rbx - 0x1000]",
    "35: call 35b",
    "26: xor ebp, ebp; xor r12d, r12d; xor esp, esp; std; ud2",
    "27: mov qword ptr [rsi], 1",
    "37: pause; cmp qword ptr [rsi], 2; jne 37b",
    "29: mov rbx, r11; mov eax, 4; enclu",
    "test_enclave_end:",
    ".popsection",
);

fn code() -> &'static [u8] {
    unsafe extern "C" {
        static test_enclave: u8;
        static test_enclave_end: u8;
    }
    let (start, end) = (&raw const test_enclave, &raw const test_enclave_end);
    // SAFETY: both are labels in the one block above.
    unsafe { slice::from_raw_parts(start, end.addr() - start.addr()) }
}

#[derive(Clone)]
pub(super) struct Image {
    pub(super) sgxs: Vec<u8>,
    pub(super) signature: Sigstruct,
}

pub(super) static IMAGE: LazyLock<Image> = LazyLock::new(|| Image::new(1, |_| {}));

impl Image {
    pub(super) fn new(heap_pages: usize, adjust: impl FnOnce(&mut Signer)) -> Self {
        let size = (HEAP + 4096 * heap_pages as u64).next_power_of_two();
        let create = MeasECreate {
            ssaframesize: 1,
            size,
        };
        let mut sgxs = Vec::new();
        let mut writer = CanonicalSgxsWriter::new(&mut sgxs, create, true).unwrap();
        let regular = |flags| flags | SecinfoFlags::R | PageType::Reg.into();
        let tcs = sgx_isa::Tcs {
            ossa: TCS + 0x1000,
            nssa: 1,
            ogsbasgx: LOCAL,
            ..Default::default()
        };
        let data = regular(SecinfoFlags::W);
        let pages: [(u64, &[u8], _); _] = [
            (CODE, code(), regular(SecinfoFlags::X)),
            (DATA, &[], data),
            (STACK, &[], data),
            (LOCAL, b"my local", data),
            (TCS, tcs.as_ref(), PageType::Tcs.into()),
            (TCS + 0x1000, &[], data),
        ];
        for (offset, mut bytes, flags) in pages {
            let info = SecinfoTruncated { flags };
            writer
                .write_page(Some(&mut bytes), Some(offset), info)
                .unwrap();
        }
        let info = SecinfoTruncated { flags: data };
        writer
            .write_pages::<&[u8]>(None, heap_pages, Some(HEAP), info)
            .unwrap();

        // With nothing left unmeasured, MRENCLAVE is the hash of the file.
        let hash = digest(&SHA256, &sgxs).as_ref().try_into().unwrap();
        let mut signer = Signer::new(EnclaveHash::new(hash));
        signer.isvprodid(7).isvsvn(2);
        adjust(&mut signer);
        let signature = sign(signer.unsigned_sig());
        Self { sgxs, signature }
    }

    pub(super) fn load_as(&self, cpu: u8, extra: AttributesFlags) -> Result<Loaded, LoadError> {
        let signed = &self.signature;
        let mut attributes = signed.attributes;
        attributes.flags |= extra;
        let mut file = self.sgxs.as_slice();
        Cpu::new([cpu; 16])
            .load(file.by_ref(), signed, attributes, signed.miscselect)
            .map(Loaded)
            .map_err(|error| error.downcast().unwrap())
    }

    pub(super) fn load(&self) -> Result<Loaded, LoadError> {
        self.load_as(0, AttributesFlags::empty())
    }
}

/// RSA-3072 by the book, with the two greatest primes below 2^1536 that suit the exponent 3.
fn sign(mut signed: Sigstruct) -> Sigstruct {
    const SHA256_INFO: &[u8] =
        b"\x30\x31\x30\x0d\x06\x09\x60\x86\x48\x01\x65\x03\x04\x02\x01\x05\x00\x04\x20";
    let [p, q] = [7769_u32, 8333].map(|below| (BigUint::from(1_u8) << 1536) - below);
    let n: BigUint = &p * &q;
    let d = ((p - 1_u8) * (q - 1_u8) * 2_u8 + 1_u8) / 3_u8;
    let (header, body) = signed.signature_data();
    let hash = digest(&SHA256, &[header, body].concat());
    let padded = [&[0, 1][..], &[0xff; 330], &[0], SHA256_INFO, hash.as_ref()].concat();
    let s = BigUint::from_bytes_be(&padded).modpow(&d, &n);
    let q1 = &s * &s / &n;
    let q2 = (&s * &s * &s - &q1 * &s * &n) / &n;
    for (field, number) in [
        (&mut signed.modulus, n),
        (&mut signed.signature, s),
        (&mut signed.q1, q1),
        (&mut signed.q2, q2),
    ] {
        let bytes = number.to_bytes_le();
        field[..bytes.len()].copy_from_slice(&bytes);
    }
    signed
}

pub(super) struct Loaded(pub(super) Mapping<Cpu>);

impl Loaded {
    pub(super) fn at(&self, offset: u64) -> u64 {
        self.0.info.address() as u64 + offset
    }

    pub(super) fn run(&self, job: Job, arguments: [u64; 4]) -> Result<Registers, Fault> {
        let [rsi, rdx, r8, r9] = arguments;
        let mut registers = Registers {
            rdi: job as u64,
            rsi,
            rdx,
            r8,
            r9,
            r10: 0,
        };
        // SAFETY: the code above keeps to the rules, and tests point it at their own memory.
        unsafe { enter(self.0.tcss[0].address(), &mut registers) }.map(|()| registers)
    }

    pub(super) fn crash(&self, job: Job, arguments: [u64; 4]) -> String {
        self.run(job, arguments)
            .unwrap_err()
            .explain("worker 0", None)
    }

    pub(super) fn write(&self, offset: u64, bytes: &[u8]) {
        // SAFETY: tests write only within the data page.
        unsafe { (self.at(offset) as *mut u8).copy_from(bytes.as_ptr(), bytes.len()) }
    }

    pub(super) fn read<const N: usize>(&self, offset: u64) -> [u8; N] {
        // SAFETY: tests read only within the data page.
        unsafe { (self.at(offset) as *const [u8; N]).read_volatile() }
    }
}
