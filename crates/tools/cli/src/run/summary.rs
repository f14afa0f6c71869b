//! What the host has counted. The enclave's own counters go to its owner.

use std::time::Duration;

use ravelin_poller::{PortStatistics, Statistics};
use ravelin_runner::{Exits, Mode};
use serde_json::{Value, json};

use crate::pktgen::Results;
use crate::render::{self, count, escape};

pub(crate) struct Summary {
    pub(super) mode: Mode,
    pub(super) state: &'static str,
    pub(super) elapsed: Duration,
    pub(super) statistics: Statistics,
    pub(super) exits: Option<Exits>,
}

impl Summary {
    pub(super) fn print(&self, json: bool) -> miette::Result<()> {
        if json {
            render::print(render::json(&self.json()))
        } else {
            render::print(self.lines().join("\n"))
        }
    }

    /// With the results of a `pktgen` port.
    pub(super) fn print_with(&self, results: &Results, json: bool) -> miette::Result<()> {
        if json {
            let mut object = self.json();
            object["pktgen"] = results.json();
            return render::print(render::json(&object));
        }
        if results.has_stdout() {
            render::aside(self.lines().join("\n"));
            return Ok(());
        }
        render::print([self.lines(), results.lines()].concat().join("\n"))
    }

    /// For one of several enclaves.
    pub(crate) fn print_named(&self, name: &str, json: bool) -> miette::Result<()> {
        if !json {
            return render::print(format!("{name}: {}", self.lines().join("\n  ")));
        }
        let mut object = self.json();
        object["name"] = name.into();
        render::print(render::json(&object))
    }

    fn worker_exits(&self, worker: usize) -> Option<u64> {
        self.exits.as_ref()?.workers.get(worker).copied()
    }

    fn json(&self) -> Value {
        let port = |port: &PortStatistics| {
            json!({
                "name": port.name,
                "received": port.received,
                "received_bytes": port.received_bytes,
                "missed": port.missed,
                "sent": port.sent,
                "sent_bytes": port.sent_bytes,
                "queue_full": port.queue_full,
                "unsendable": port.unsendable,
            })
        };
        let worker =
            |(index, wakings)| json!({ "wakings": wakings, "exits": self.worker_exits(index) });
        let workers = self.statistics.wakings.iter().enumerate().map(worker);
        json!({
            "mode": self.mode.name(),
            "state": self.state,
            "seconds": self.elapsed.as_secs_f64(),
            "ports": self.statistics.ports.iter().map(port).collect::<Value>(),
            "no_such_port": self.statistics.no_such_port,
            "workers": workers.collect::<Value>(),
            "other_exits": self.exits.as_ref().map(|exits| exits.other),
        })
    }

    fn lines(&self) -> Vec<String> {
        let (state, seconds) = (self.state.replace('-', " "), self.elapsed.as_secs_f64());
        let mut lines = vec![format!(
            "{state} after {seconds:.1} s in {} mode",
            self.mode
        )];
        for (number, port) in self.statistics.ports.iter().enumerate() {
            let (name, received, sent) =
                (escape(&port.name), count(port.received), count(port.sent));
            let mut line = format!("port {number} ({name}): {received} received, {sent} sent");
            for (frames, fate) in [
                (port.missed, "missed on arrival"),
                (port.queue_full, "dropped at a full queue"),
                (port.unsendable, "that it cannot carry"),
            ] {
                if frames > 0 {
                    line += &format!(", {} {fate}", count(frames));
                }
            }
            lines.push(line);
        }
        if self.statistics.no_such_port > 0 {
            let frames = count(self.statistics.no_such_port);
            lines.push(format!(
                "{frames} for ports that do not exist: add a --port"
            ));
        }
        for (worker, &wakings) in self.statistics.wakings.iter().enumerate() {
            let mut line = format!("worker {worker}: woken {} times", count(wakings));
            if let Some(exits) = self.worker_exits(worker) {
                line += &format!(", {} enclave exits", count(exits));
            }
            lines.push(line);
        }
        lines
    }
}
