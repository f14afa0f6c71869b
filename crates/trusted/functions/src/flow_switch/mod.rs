//! The stage that matches packets against prioritised entries, and acts on them.

mod actions;
mod entries;
mod fields;
mod flow;
mod idle;
mod index;
mod matching;
mod settings;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use ravelin::config::Shared;
use ravelin::prelude::*;
use ravelin::state::{Records, Saved};

use self::entries::{Entries, Origin};
use self::fields::Key;
use self::flow::{Flow, Selector};
pub use self::settings::Rules;

const NO_MATCH: &Reason = &Reason::new("no-match", "no entry matches the packet");

/// `kind = "flow-switch"`: one table of entries in the notation of `ovs-ofctl`.
///
/// # Drop reasons from libraries
///
/// - `truncated`, `tiny-fragment`, `malformed-…`: the headers could not be read
/// - `no-buffer`: its copies used up the buffers
pub struct FlowSwitch {
    rules: Shared<Rules>,
    entries: Entries,
    misses: u64,
}

impl FlowSwitch {
    /// A switch with the configured entries.
    pub fn new(rules: &Shared<Rules>) -> Self {
        let mut entries = Entries::new(rules.uses.clone());
        for flow in &rules.flows {
            entries.add(flow.clone(), Origin::Configured);
        }
        Self {
            rules: rules.clone(),
            entries,
            misses: 0,
        }
    }

    /// All of the lines, or none.
    fn add(&mut self, text: &str) -> Result<(), String> {
        let lines = (1..).zip(text.lines()).filter_map(|(number, line)| {
            let line = line
                .split('#')
                .next()?
                .trim_start_matches('\u{feff}')
                .trim();
            (!line.is_empty() && !flow::is_heading(line)).then_some((number, line))
        });
        let parse = |(number, line)| {
            Flow::parse(line, self.rules.ports).map_err(|cause| format!("line {number}: {cause}"))
        };
        let flows = lines
            .take(Entries::MAX + 1)
            .map(parse)
            .collect::<Result<Vec<_>, _>>()?;
        if flows.is_empty() {
            return Err("give an entry, such as `priority=10,tcp,tp_dst=23,actions=drop`".into());
        }
        let new = flows
            .iter()
            .filter(|flow| self.entries.find(flow).is_none());
        if self.entries.len() + new.count() > Entries::MAX {
            return Err(Entries::FULL.into());
        }
        for flow in flows {
            self.entries.add(flow.into(), Origin::Added);
        }
        Ok(())
    }

    fn delete(&mut self, text: &str) -> Result<(), String> {
        let selector = Selector::parse(text)?;
        match self.entries.delete(&selector) {
            0 => Err("no entry is selected: read `packets` to see them".into()),
            _ => Ok(()),
        }
    }
}

impl Pipeline for FlowSwitch {
    fn packet(&mut self, packet: &mut Packet, cx: &mut Context) -> Verdict {
        let Some(flow) = self.entries.hit(&Key::of(packet)?, packet.len(), cx.now()) else {
            self.misses += 1;
            return Err(NO_MATCH);
        };
        cx.note(format_args!("{}", flow.text));
        actions::run(&flow.actions, packet, cx)
    }

    fn timer(&mut self, cx: &mut Context) {
        let is_first = cx.worker().index == 0;
        let next = self.entries.expire(cx.now(), |flow| {
            if is_first {
                cx.log(format_args!("timed out: {}", flow.text));
            }
        });
        cx.wake_at(next);
    }

    fn handlers(&mut self, handlers: &mut Handlers<'_>) {
        let packets = self.entries.rows(|counts| counts.packets);
        handlers.table(
            "packets",
            "each entry, and the packets that it has matched",
            packets,
        );
        handlers.table(
            "bytes",
            "the same in bytes",
            self.entries.rows(|counts| counts.bytes),
        );
        handlers.number("misses", "packets that no entry matched", self.misses);
        handlers.action("add", "add or replace entries, one to a line", |text| {
            self.add(text)
        });
        handlers.action(
            "delete",
            "delete the entries within a match, or `all`",
            |text| self.delete(text),
        );
    }

    fn take_over(&mut self, old: &mut Self) {
        self.misses = old.misses;
        let same = |(new, old): (&Arc<Flow>, &Arc<Flow>)| new.text == old.text;
        let (new_flows, old_flows) = (&self.rules.flows, &old.rules.flows);
        if new_flows.len() == old_flows.len() && new_flows.iter().zip(old_flows).all(same) {
            std::mem::swap(&mut self.entries, &mut old.entries);
        } else {
            self.entries.take_over(&old.entries);
        }
    }

    fn save(&mut self, cursor: u64, records: &mut Records, cx: &Context) -> Option<u64> {
        self.entries.save(cursor, records, cx.now())
    }

    fn restore(&mut self, saved: &Saved<'_>, cx: &mut Context) {
        self.entries.restore(saved, self.rules.ports, cx.now());
    }
}
