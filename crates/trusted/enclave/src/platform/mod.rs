//! The enclave's dealings with its host: one API on the SGX target and in a native executable.
//!
//! The host may lie, stall or fail in any answer. So every read is bounded, and nothing that comes
//! from here is believed without a check.

#![allow(unsafe_code)]

mod doorbell;
mod heap;
mod launch;
mod local;
pub(crate) mod state;
mod stream;
#[cfg_attr(target_env = "sgx", path = "sgx.rs")]
#[cfg_attr(not(target_env = "sgx"), path = "native.rs")]
mod sys;

use std::io::{self, Read, Write};

pub use doorbell::Doorbell;
#[cfg(test)]
pub(crate) use heap::allocations;
pub use heap::heap;
pub use launch::{Launch, launch};
pub(crate) use local::ThisCpu;
pub use ravelin_usercalls::Exit;
use ravelin_usercalls::stream::{MAX_QUOTE, NOTICE, QUOTE, SERVICE};
use sgx_isa::Targetinfo;
pub use stream::Stream;

/// Opens a stream that the host says leads to the owner's service. Only TLS can tell.
///
/// Fails within seconds if an honest host reaches none; it tells its operator why.
pub fn connect_service() -> io::Result<Stream> {
    Stream::open(SERVICE)
}

/// Gets a quote of this enclave that carries `report_data`. The service judges it.
///
/// When this fails, an honest host has told its operator why.
pub fn quote(report_data: &[u8; 64]) -> io::Result<Vec<u8>> {
    let mut stream = Stream::open(QUOTE)?;
    let mut target = [0; Targetinfo::UNPADDED_SIZE];
    stream.read_exact(&mut target)?;
    let target = Targetinfo::try_copy_from(&target).ok_or(io::ErrorKind::InvalidData)?;
    stream.write_all(sys::report(&target, report_data).as_ref())?;
    match stream.read_rest(MAX_QUOTE)? {
        quote if quote.is_empty() => Err(io::Error::other("the host gave no quote")),
        quote => Ok(quote),
    }
}

/// Fills `bytes` with secret random bytes, which on the SGX target come from the CPU.
///
/// Ends the enclave if there are none: nothing can go on safely without.
pub fn random(bytes: &mut [u8]) {
    if getrandom::fill(bytes).is_err() {
        exit(Exit::NoRandomness);
    }
}

/// Shows one line, cut to 255 bytes, to the host's operator. **It leaves in clear:** never pass
/// anything that stems from configuration or traffic.
pub fn notice(text: &str) {
    let (text, _) = text.split_at(text.floor_char_boundary(u8::MAX.into()));
    let send = || {
        let mut stream = Stream::open(NOTICE)?;
        stream.write_short(text)?;
        // Wait for the host to close, so that an exit cannot overtake the notice.
        stream.read_rest(0)
    };
    // A host that does not listen is only keeping its own operator in the dark.
    drop(send());
}

/// Ends the enclave, from any thread. The runner explains `cause` to its operator.
///
/// A hostile host can leave a thread running that makes no usercall, so stop the workers first.
pub fn exit(cause: Exit) -> ! {
    sys::exit(cause)
}
