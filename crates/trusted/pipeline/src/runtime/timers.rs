//! The engine's clock, and what is due by it.

use std::time::Duration;

use super::Engine;
use crate::{Context, Reason, Time};

const HELD_TOO_LONG: &Reason =
    &Reason::new("held-too-long", "its stage did not release it in time");

impl Engine {
    /// The time, as stages see it.
    #[inline]
    pub fn now(&self) -> Time {
        self.cx.now
    }

    /// When [`Self::advance`] next has something to do.
    #[inline]
    pub fn next_timer(&self) -> Time {
        self.cx.ledger.due().min(self.cx.shelf.due())
    }

    /// Moves the clock, forwards only, and runs the timers that are due.
    #[inline]
    pub fn advance(&mut self, now: Time) {
        self.cx.now = self.cx.now.max(now);
        if self.next_timer() <= self.cx.now {
            self.run_timers();
        }
    }

    /// Moves the clock to the next timer, and by a millisecond at least, if packets are held or
    /// a stage has work to finish.
    pub fn advance_for_held(&mut self) -> bool {
        let owed = self.next_timer() <= self.cx.busy_until && self.cx.now <= self.cx.busy_until;
        let any = self.cx.shelf.len() > 0 || owed;
        if any {
            self.advance(
                self.next_timer()
                    .max(self.cx.now + Duration::from_millis(1)),
            );
        }
        any
    }

    #[cold]
    fn run_timers(&mut self) {
        self.run();
        let (now, cx) = (self.cx.now, &mut self.cx);
        if let Some(graph) = &mut self.graph {
            graph.visit(&mut |label, stage| {
                if cx.ledger.take_timer(label.id, now) {
                    cx.as_timer(label.id, |cx| stage.on_timer(cx));
                }
            });
        }
        cx.ledger.find_next_timer();
        // After the timers, so that a stage can release a packet at its very deadline.
        if cx.shelf.due() <= now {
            let Context {
                ledger,
                shelf,
                pool,
                ..
            } = cx;
            shelf.retain(
                |held| held.deadline > now,
                |held| {
                    ledger.count_drops(held.stage, HELD_TOO_LONG, 1);
                    pool.give(held.packet);
                },
            );
        }
        self.run();
    }
}
