//! The options for sealed traffic. Their names are the keys of the ESP and MACsec stages.

use std::net::IpAddr;

use clap::ArgGroup;
use miette::{Result, bail};
use ravelin_pktgen::{Open, Protocol, Seal, Xpn};

use super::values::{self, Hex};
use crate::render;

#[derive(Clone, clap::Args)]
#[group(skip)]
#[command(group = ArgGroup::new("sealed").args(["seal", "open"]).multiple(true))]
pub(super) struct Keys {
    /// Seal what is sent, with AES-GCM
    #[arg(long, value_name = "PROTOCOL")]
    seal: Option<Kind>,
    /// Open what comes back sealed; clear frames count too [default: as --seal]
    #[arg(long, value_name = "PROTOCOL")]
    open: Option<Kind>,
    /// 32 or 64 hex digits, and for ESP 8 more of salt. Never one that protects real traffic
    /// [default: 000102…, counting to 13 for ESP and 0f for MACsec]
    #[arg(long, value_name = "HEX", value_parser = values::key(), requires = "sealed")]
    key: Option<Hex>,
    /// The key of what comes back [default: as --key]
    #[arg(long, value_name = "HEX", value_parser = values::key(), requires = "sealed")]
    open_key: Option<Hex>,
    /// The first sequence or packet number; go on from where the last run ended [default: 1]
    #[arg(long, value_name = "N", value_parser = values::number::<u64>, requires = "seal")]
    first_number: Option<u64>,
    /// With --esn or --salt, the first number of what comes back [default: 1, or --first-number
    /// under our own SPI or SCI]
    #[arg(long, value_name = "N", value_parser = values::number::<u64>)]
    open_first_number: Option<u64>,
    /// ESP: the SPI [default: 0x1001]
    #[arg(long, value_name = "N", value_parser = values::number::<u32>)]
    spi: Option<u32>,
    /// ESP: the outer source [default: 192.0.2.1]
    #[arg(long, value_name = "IP")]
    local: Option<IpAddr>,
    /// ESP: the outer destination [default: 192.0.2.2]
    #[arg(long, value_name = "IP")]
    remote: Option<IpAddr>,
    /// ESP: send it in UDP, on port 4500
    #[arg(long)]
    udp: bool,
    /// ESP: 64-bit sequence numbers, both ways
    #[arg(long)]
    esn: bool,
    /// Aggregation: the longest outer packet [default: 1500]
    #[arg(long, value_name = "BYTES")]
    mtu: Option<usize>,
    /// MACsec: the channel [default: 0200000000020001]
    #[arg(long, value_name = "HEX", value_parser = values::bytes::<8>)]
    sci: Option<[u8; 8]>,
    /// MACsec: the association number [default: 0]
    #[arg(long, value_name = "N")]
    an: Option<u8>,
    /// MACsec: 64-bit packet numbers, both ways, with these 24 hex digits
    #[arg(long, value_name = "HEX", value_parser = values::bytes::<12>, requires = "ssci")]
    salt: Option<[u8; 12]>,
    /// MACsec: the short SCI that goes with --salt
    #[arg(long, value_name = "N", value_parser = values::number::<u32>, requires = "salt")]
    ssci: Option<u32>,
    /// MACsec: that of what comes back; needed if one --key serves both ways [default: as --ssci]
    #[arg(long, value_name = "N", value_parser = values::number::<u32>, requires = "salt")]
    open_ssci: Option<u32>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Kind {
    Esp,
    Aggregate,
    Macsec,
}

impl Keys {
    pub(super) fn protection(&self) -> Result<(Option<Seal>, Option<Open>)> {
        self.refuse_unused()?;
        self.refuse_shared_nonces()?;
        if self.seal == Some(Kind::Macsec) && self.key.is_some() {
            render::notice!(
                "Use this key for tests only: runs whose packet numbers overlap give it away"
            );
        }
        let open = self.open.or(self.seal);
        Ok((
            self.seal.map(|it| self.sealing(it)),
            open.map(|it| self.opening(it)),
        ))
    }

    /// An XPN nonce has the SSCI in place of the SCI, so a peer with our key and SSCI repeats ours.
    fn refuse_shared_nonces(&self) -> Result<()> {
        let is_macsec = [self.seal, self.open.or(self.seal)] == [Some(Kind::Macsec); 2];
        let is_shared = |key: &Hex| self.open_key.as_ref().is_none_or(|it| it.0 == key.0);
        let has_one_key = self.key.as_ref().is_some_and(is_shared);
        if is_macsec && has_one_key && self.ssci.is_some() && self.open_ssci.is_none() {
            bail!(
                "a peer that seals with this --key and --ssci would repeat our nonces: give its own \
                 --open-key or --open-ssci, or for a plain loopback --open-ssci equal to --ssci"
            );
        }
        Ok(())
    }

    fn sealing(&self, kind: Kind) -> Seal {
        let mut seal = Seal::new(kind.into());
        seal.key = self.key.clone().map_or(seal.key, |it| it.0);
        seal.first_number = self.first_number.unwrap_or(seal.first_number);
        seal.spi = self.spi.unwrap_or(seal.spi);
        seal.local = self.local.unwrap_or(seal.local);
        seal.remote = self.remote.unwrap_or(seal.remote);
        seal.mtu = self.mtu.unwrap_or(seal.mtu);
        seal.sci = self.sci.unwrap_or(seal.sci);
        seal.an = self.an.unwrap_or(seal.an);
        (seal.udp, seal.esn, seal.xpn) = (self.udp, self.esn, self.xpn(self.ssci));
        seal
    }

    fn opening(&self, kind: Kind) -> Open {
        let mut open = Open::new(kind.into());
        let key = self.open_key.clone().or(self.key.clone());
        open.key = key.map_or(open.key, |it| it.0);
        open.first_number = self.open_first_number;
        (open.esn, open.xpn) = (self.esn, self.xpn(self.open_ssci.or(self.ssci)));
        open
    }

    fn xpn(&self, ssci: Option<u32>) -> Option<Xpn> {
        ssci.zip(self.salt).map(|(ssci, salt)| Xpn { ssci, salt })
    }

    /// An option that did nothing would look like a fault of the device under test.
    fn refuse_unused(&self) -> Result<()> {
        let is_esp = |kind| matches!(kind, Some(Kind::Esp | Kind::Aggregate));
        let is_macsec = |kind| kind == Some(Kind::Macsec);
        let esp = (is_esp(self.seal), "--seal esp or aggregate");
        let aggregate = (self.seal == Some(Kind::Aggregate), "--seal aggregate");
        let macsec = (is_macsec(self.seal), "--seal macsec");
        let any_esp = (esp.0 || is_esp(self.open), "--seal or --open with ESP");
        let any_macsec = (macsec.0 || is_macsec(self.open), "--seal or --open macsec");
        let extended = (self.esn || self.salt.is_some(), "--esn or --salt");
        for (option, is_given, (is_used, needs)) in [
            ("spi", self.spi.is_some(), esp),
            ("local", self.local.is_some(), esp),
            ("remote", self.remote.is_some(), esp),
            ("udp", self.udp, esp),
            ("esn", self.esn, any_esp),
            ("mtu", self.mtu.is_some(), aggregate),
            ("sci", self.sci.is_some(), macsec),
            ("an", self.an.is_some(), macsec),
            ("salt", self.salt.is_some(), any_macsec),
            (
                "open-first-number",
                self.open_first_number.is_some(),
                extended,
            ),
        ] {
            if is_given && !is_used {
                bail!("--{option} does nothing without {needs}");
            }
        }
        Ok(())
    }
}

impl From<Kind> for Protocol {
    fn from(kind: Kind) -> Self {
        match kind {
            Kind::Esp => Self::Esp,
            Kind::Aggregate => Self::Aggregate,
            Kind::Macsec => Self::Macsec,
        }
    }
}
