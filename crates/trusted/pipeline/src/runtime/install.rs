//! Changing a worker's pipeline between two batches.

use super::output::deliver;
use super::{Engine, Installation};
use crate::Context;
use crate::context::{Ledger, ORPHANED};

impl Engine {
    /// Switches to a new pipeline, whose stages take over from their namesakes. Returns the old
    /// one, to be freed off the packet path.
    pub fn install(&mut self, mut new: Installation) -> Option<Installation> {
        self.run();
        let Context {
            ledger,
            shelf,
            pool,
            ..
        } = &mut self.cx;
        let ids = ledger.reopen(&new.names);
        shelf.retain(
            |held| {
                held.packet.meta.translators.renumber(&ids);
                ids.get(held.stage)
                    .copied()
                    .flatten()
                    .map(|id| held.stage = id)
                    .is_some()
            },
            |held| {
                ledger.count_drops(Ledger::RUNTIME, ORPHANED, 1);
                pool.give(held.packet);
            },
        );
        if let Some(old) = &mut self.graph {
            new.graph.visit(&mut |label, stage| {
                old.visit(&mut |old_label, old_stage| {
                    if (&old_label.name, &old_label.kind) == (&label.name, &label.kind) {
                        stage.on_reload(old_stage);
                    }
                });
            });
        }
        self.cx.worker.steering = new.steering();
        let ports = std::mem::replace(&mut self.cx.ports, new.ports);
        // What waits for the ring was let out by the old ports, and a tunnel may have become clear.
        let mut waiting = std::mem::take(&mut self.cx.direct);
        waiting.append(&mut self.cx.output);
        deliver(&mut self.cx, &mut waiting);
        self.cx.direct = waiting;
        let graph = self.graph.replace(new.graph)?;
        Some(Installation {
            graph,
            ports,
            names: new.names,
        })
    }
}
