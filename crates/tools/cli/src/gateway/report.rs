//! What a gateway says of its traffic.

use std::fmt::Write as _;
use std::io::Write as _;
use std::path::Path;
use std::time::{Duration, Instant};

use miette::{Result, miette};
use ravelin_gateway::Statistics;

use crate::render::{self, count};

/// Loss is looked at this often. Reordering can pass for loss at one beat, so the least figure of
/// each period counts.
const LOSS_PERIOD: Duration = Duration::from_secs(5);

pub(super) fn print(statistics: &Statistics, json: bool) -> Result<()> {
    if json {
        return render::print(render::json(statistics));
    }
    let tunnel = &statistics.tunnel;
    let mut text = format!(
        "{} session(s), {} key renewal(s)",
        tunnel.sessions, tunnel.renewals
    );
    for (what, counts) in [
        ("sent", tunnel.sent),
        ("received", tunnel.received),
        ("lost on the way to the enclave", tunnel.lost_to_enclave),
        ("lost on the way back", tunnel.lost_from_enclave),
        ("unconfirmed when a session ended", tunnel.unconfirmed),
    ] {
        let (packets, datagrams) = (count(counts.packets), count(counts.datagrams));
        _ = write!(
            text,
            "\n{what:<34}{packets:>14} packets{datagrams:>14} datagrams"
        );
    }
    let bypassed =
        Some(("passed in clear".to_owned(), statistics.bypassed)).filter(|(_, number)| *number > 0);
    let dropped = statistics
        .dropped
        .iter()
        .map(|(reason, number)| (format!("dropped: {reason}"), *number));
    for (what, number) in bypassed.into_iter().chain(dropped) {
        _ = write!(text, "\n{what:<34}{:>14}", count(number));
    }
    for peer in statistics
        .instances
        .iter()
        .filter(|_| statistics.instances.len() > 1)
    {
        let address = peer.address.map(|it| it.to_string()).unwrap_or_default();
        let state = match (peer.instance, peer.draining) {
            (None, _) => "down",
            (_, true) => "draining",
            (_, false) => "up",
        };
        let (what, packets) = (
            format!("sent to {address}"),
            count(peer.tunnel.sent.packets),
        );
        _ = write!(text, "\n{what:<34}{packets:>14} packets; {state}");
    }
    render::print(text)
}

/// Replaces the file in one step, so that a reader never sees half of it.
pub(super) fn save(statistics: &Statistics, path: &Path) -> Result<()> {
    let write = || {
        let folder = path
            .parent()
            .filter(|folder| !folder.as_os_str().is_empty());
        let readable = std::os::unix::fs::PermissionsExt::from_mode(0o644);
        let mut file = tempfile::Builder::new()
            .permissions(readable)
            .tempfile_in(folder.unwrap_or(".".as_ref()))?;
        writeln!(file, "{}", render::json(statistics))?;
        file.persist(path).map(drop).map_err(|error| error.error)
    };
    write().map_err(|cause: std::io::Error| miette!("cannot write {}: {cause}", path.display()))
}

/// Warns of packets that the host or the path has lost.
pub(super) struct LossWatch {
    since: Instant,
    /// Towards the enclave, and back.
    least: [u64; 2],
    told: [u64; 2],
}

impl LossWatch {
    pub(super) fn new() -> Self {
        Self {
            since: Instant::now(),
            least: [0; 2],
            told: [0; 2],
        }
    }

    pub(super) fn look(&mut self, statistics: &Statistics) {
        let lost = [
            statistics.tunnel.lost_to_enclave.packets,
            statistics.tunnel.lost_from_enclave.packets,
        ];
        self.least = [0, 1].map(|way| self.least[way].min(lost[way]));
        if self.since.elapsed() < LOSS_PERIOD {
            return;
        }
        let new = [0, 1].map(|way| self.least[way].saturating_sub(self.told[way]));
        if new != [0; 2] {
            let [to, from] = new.map(count);
            tracing::warn!(
                "the host or the path lost {to} packet(s) on the way to the enclave and {from} on the way back"
            );
        }
        *self = Self {
            since: Instant::now(),
            least: lost,
            told: [0, 1].map(|way| self.told[way] + new[way]),
        };
    }
}
