//! The owner's view of the connections.

use std::fmt::Write;

use ravelin::build::{Frame, Segment};
use ravelin::filter::{Classifier, Filter, Probe, Scope};
use ravelin::headers::{Protocol, TcpFlags};
use ravelin::table::{FlowKey, Id};
use ravelin::{Handlers, Mac};

use super::connection::Connection;
use super::connections::Connections;
use super::side_name;

const MAX_LISTED: usize = 1000;

impl Connections {
    pub(super) fn handlers(&mut self, scope: &Scope, handlers: &mut Handlers<'_>) {
        let count = self.table.len() as u64;
        handlers.number("flows", "connections that are tracked", count);
        handlers.number(
            "capacity",
            "connections that fit",
            self.table.capacity() as u64,
        );
        let help = "connections that made way for new ones in a full table";
        handlers.number("evicted", help, self.evicted);
        let help = "the selected connections, up to 1,000 for each worker";
        handlers.text("connections", help, || self.list());
        let help = "list only the connections that this filter matches; without one, all";
        handlers.action("select", help, |text| {
            self.selection = selection(text, scope)?;
            Ok(())
        });
        let help = "forget the connections that this filter matches; without one, all";
        handlers.action("flush", help, |text| {
            self.flush(selection(text, scope)?.as_ref());
            Ok(())
        });
    }

    fn list(&self) -> String {
        let mut selected = self.selected(self.selection.as_ref(), 0);
        let mut text = String::new();
        for (_, key, connection) in selected.by_ref().take(MAX_LISTED) {
            let (side, phase) = (side_name(connection.opener), connection.phase());
            let _ = writeln!(text, "{} from {side}, {phase}", connection.opening(key));
        }
        if selected.next().is_some() {
            text.push_str("and more: write a filter to `select`\n");
        }
        text
    }

    fn flush(&mut self, selection: Option<&Classifier>) {
        if selection.is_none() {
            return self.table.clear();
        }
        let mut cursor = 0;
        let next = |this: &Self, cursor| Some(this.selected(selection, cursor).next()?.0);
        while let Some(id) = next(self, cursor) {
            self.table.remove(id);
            cursor = id.cursor_after();
        }
    }

    fn selected(
        &self,
        selection: Option<&Classifier>,
        cursor: u64,
    ) -> impl Iterator<Item = (Id, &FlowKey, &Connection)> {
        let all = self.table.iter_from(cursor);
        all.filter(move |(_, key, it)| selection.is_none_or(|filter| matches(filter, key, it)))
    }
}

fn selection(text: &str, scope: &Scope) -> Result<Option<Classifier>, String> {
    if text.trim().is_empty() {
        return Ok(None);
    }
    let filter = Filter::parse_in(text, scope).map_err(|error| error.to_string())?;
    Ok(Some(Classifier::new(vec![filter])))
}

/// Tries the filter on an empty packet from the connection's opener.
fn matches(filter: &Classifier, shared: &FlowKey, connection: &Connection) -> bool {
    let key = connection.opening(shared);
    let (source, destination) = (key.source(), key.destination());
    let packet = Frame::new(Mac([0; 6]), Mac([0; 6])).ip(source.ip(), destination.ip());
    let segment = Segment {
        source_port: source.port(),
        destination_port: destination.port(),
        flags: TcpFlags::ACK,
        ..Segment::default()
    };
    let ports = [source.port(), destination.port(), 0, 0].map(u16::to_be_bytes);
    let mut frame = [0; 80];
    let built = match (key.protocol(), key.is_ipv6()) {
        (Protocol::TCP, _) => packet.tcp(&mut frame, &segment, &[]),
        (Protocol::ICMP, false) | (Protocol::ICMPV6, true) => {
            packet.echo_request(&mut frame, source.port(), 0, &[])
        }
        (protocol, _) => packet.payload(&mut frame, protocol, ports.as_flattened()),
    };
    let probe = Probe::from_frame(&frame, connection.opener).with_state(connection.state());
    let found = filter.first(probe);
    built.is_ok() && found.position() == 0 && found.judged().is_ok()
}
