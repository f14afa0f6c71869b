//! `sgx` and `sim` modes: a signed image under Fortanix's runner. Only the loader differs.

mod device;
mod fortanix;
mod gate;
mod guest;
mod route;

use std::fs::{self, File};
use std::io::BufReader;
use std::path::Path;
use std::sync::Arc;

pub use device::check_device;
use device::open_device;
use guest::Guest;
use route::Route;
use sgx_isa::Sigstruct;
use sgxs::loader::{Load, Mapping, MappingInfo, Tcs};

use crate::host::Host;
use crate::{Error, Mode};

/// Loads `image` and runs it to its end.
pub(crate) fn run(
    mode: Mode,
    image: &Path,
    host: &Arc<Host>,
    started: impl FnOnce(),
) -> Result<(), Error> {
    // Each closure also keeps its enclave mapped for as long as `host` lives.
    let threads = if mode == Mode::Sgx {
        let Mapping { info, tcss } = load(open_device()?, image)?;
        host.halt_with(move || {
            // SAFETY: the range is the enclave's alone. Each thread in it faults, and leaves.
            unsafe { libc::mprotect(info.address(), info.size(), libc::PROT_NONE) };
        });
        addresses(&tcss)
    } else {
        let Mapping { info, tcss } = load(host.cpu.clone(), image)?;
        let is_strict = host.is_strict;
        host.halt_with(move || {
            info.halt();
            if is_strict {
                let count = info.watched_accesses();
                tracing::info!("the strict simulator passed {count} accesses to host memory");
            }
        });
        addresses(&tcss)
    };
    let route = Route::choose(mode, route::kernel_vdso());
    let guest = Guest::new(host.clone(), route, &threads, image.with_extension("elf"));
    let _admitted = gate::admit(guest);
    started();
    fortanix::run(host, threads)
        .map_err(|error| Error::Crashed(format!("the enclave broke the usercall rules: {error:#}")))
}

fn load<L: Load>(mut loader: L, image: &Path) -> Result<Mapping<L>, Error> {
    let file = File::open(image).map_err(|cause| Error::unreadable(image, &cause))?;
    let path = image.with_extension("sig");
    let signed = fs::read(&path).map_err(|cause| Error::unreadable(&path, &cause))?;
    let signed = Sigstruct::try_copy_from(&signed)
        .ok_or_else(|| Error::load(&path, "it is not a SIGSTRUCT: sign the image again"))?;
    let mut reader = BufReader::with_capacity(1 << 16, file);
    loader
        .load(&mut reader, &signed, signed.attributes, signed.miscselect)
        .map_err(|error| Error::load(image, format!("{error:#}")))
}

fn addresses(threads: &[impl Tcs]) -> Vec<usize> {
    threads.iter().map(|tcs| tcs.address() as usize).collect()
}
