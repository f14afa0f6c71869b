//! A simulated processor.

use std::sync::Arc;

use sgx_isa::{Attributes, Miscselect, Sigstruct, Targetinfo};
use sgxs::loader::{Load, Mapping};
use sgxs::sgxs::SgxsRead;

use crate::enclave::{Enclave, Secs, Tcs};
use crate::load::Image;
use crate::{einit, keys, trap};

/// A simulated processor. Two with one secret derive the same keys.
#[derive(Clone, Debug)]
pub struct Cpu {
    pub(crate) secret: [u8; 16],
}

impl Cpu {
    /// The security version of every simulated processor.
    pub(crate) const SVN: [u8; 16] = [1; 16];

    /// A processor whose fuses hold `secret`.
    pub fn new(secret: [u8; 16]) -> Self {
        Self { secret }
    }

    /// The key that `EGETKEY` would give the enclave `target`, to check the MAC of a report that
    /// was made for it on this processor and names `key_id`.
    pub fn report_key(&self, target: &Targetinfo, key_id: &[u8; 32]) -> [u8; 16] {
        keys::report_key(self, target, key_id)
    }
}

/// Every error is a [`LoadError`](crate::LoadError).
impl Load for Cpu {
    type MappingInfo = Enclave;
    type Tcs = Tcs;

    fn load<R: SgxsRead>(
        &mut self,
        reader: &mut R,
        sigstruct: &Sigstruct,
        attributes: Attributes,
        miscselect: Miscselect,
    ) -> anyhow::Result<Mapping<Self>> {
        let image = Image::load(reader, attributes)?;
        let identity = einit::check(sigstruct, &image.measurement, attributes, miscselect)?;
        let secs = Arc::new(Secs {
            cpu: self.clone(),
            identity,
            memory: image.memory,
            threads: image.threads,
            watched_accesses: 0.into(),
        });
        trap::register(&secs);
        let tcs = |index| Tcs {
            secs: secs.clone(),
            index,
        };
        Ok(Mapping {
            tcss: (0..secs.threads.len()).map(tcs).collect(),
            info: Enclave(secs),
        })
    }
}
