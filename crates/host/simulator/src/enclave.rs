//! A loaded enclave.

use std::ffi::c_void;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use sgx_isa::{Attributes, Miscselect};
use sgxs::loader::{self, MappingInfo};

use crate::Cpu;
use crate::memory::Memory;

/// A loaded enclave. It stays mapped until its last clone and its last [`Tcs`] are dropped.
#[derive(Clone, Debug)]
pub struct Enclave(pub(crate) Arc<Secs>);

impl Enclave {
    /// Makes every thread inside fault at its next instruction, and every later entry too.
    pub fn halt(&self) {
        self.0.memory.forbid_execution();
    }

    /// How many of its instructions have used a [`watched`](crate::watched) address soundly.
    pub fn watched_accesses(&self) -> u64 {
        self.0.watched_accesses.load(Ordering::Relaxed)
    }
}

impl MappingInfo for Enclave {
    fn address(&self) -> *mut c_void {
        self.0.memory.base() as _
    }

    fn size(&self) -> usize {
        self.0.memory.size()
    }
}

/// One of an enclave's thread control structures.
#[derive(Debug)]
pub struct Tcs {
    pub(crate) secs: Arc<Secs>,
    pub(crate) index: usize,
}

impl loader::Tcs for Tcs {
    fn address(&self) -> *mut c_void {
        self.secs.threads[self.index].tcs as _
    }
}

/// What a processor knows of one enclave.
#[derive(Debug)]
pub(crate) struct Secs {
    pub(crate) cpu: Cpu,
    pub(crate) identity: Identity,
    pub(crate) memory: Memory,
    pub(crate) threads: Vec<Slot>,
    pub(crate) watched_accesses: AtomicU64,
}

/// What `EINIT` records, and reports and keys depend on.
#[derive(Debug)]
pub(crate) struct Identity {
    pub(crate) mrenclave: [u8; 32],
    pub(crate) mrsigner: [u8; 32],
    pub(crate) attributes: Attributes,
    pub(crate) miscselect: Miscselect,
    pub(crate) product: u16,
    pub(crate) svn: u16,
}

/// The contents of one TCS, as addresses.
#[derive(Debug)]
pub(crate) struct Slot {
    pub(crate) tcs: usize,
    pub(crate) entry: usize,
    pub(crate) gs: usize,
    /// Set while a thread is inside, and for good once one has faulted there.
    pub(crate) busy: AtomicBool,
}
