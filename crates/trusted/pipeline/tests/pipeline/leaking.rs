//! What tunnelled traffic causes must not leave by a clear port.

use std::time::Duration;

use ravelin::Origin;
use ravelin::config::NoSettings;
use ravelin::prelude::*;
use ravelin::test::Harness;

use crate::{NO, fill, texts, with};

const TUNNEL: u16 = 0;
const CLEAR: u16 = 1;
const PORTS: &str = "[[port]]\nkind = 'tunnel'\n[[port]]";

/// Drops a batch, then sends one packet about it.
struct Digest;

impl Pipeline for Digest {
    fn packet(&mut self, _: &mut Packet, _: &mut Context) -> Verdict {
        Err(NO)
    }

    fn batch(&mut self, batch: &mut Batch, cx: &mut Context) {
        batch.each(cx, |packet, cx| self.packet(packet, cx));
        assert_eq!(cx.send(CLEAR, 6, fill("digest")), Ok(()));
    }
}

#[test]
fn a_packet_made_after_a_batch_stems_from_all_of_it() {
    let mut harness = Harness::configured(PORTS, |_: &NoSettings| Digest).unwrap();
    assert_eq!(harness.send_batch([(TUNNEL, b"a"), (CLEAR, b"b")]), []);
    let amid = [(CLEAR, b"b"), (TUNNEL, b"a"), (CLEAR, b"b")];
    assert_eq!(harness.send_batch(amid), []);
    assert_eq!(harness.dropped("runtime", "would-leak"), 2);
    assert_eq!(texts(harness.send_on(CLEAR, b"c")), ["digest"]);
}

#[test]
fn a_packet_made_of_a_held_one_stems_from_that_too() {
    let repeat_previous = |_: &NoSettings| {
        let mut last = None;
        with(move |packet, cx| {
            let claim = cx.hold(packet, Duration::from_secs(1))?;
            let Some(previous) = last.replace(claim) else {
                return Ok(());
            };
            let text = String::from_utf8_lossy(cx.held(&previous).ok_or(NO)?.bytes()).into_owned();
            cx.consume_held(previous);
            cx.send(CLEAR, text.len(), fill(&text))
        })
    };
    let mut harness = Harness::configured(PORTS, repeat_previous).unwrap();
    let sent = harness.send_batch([(TUNNEL, "secret"), (CLEAR, "first"), (CLEAR, "second")]);
    assert_eq!(texts(sent), ["first"]);
    assert_eq!(harness.dropped("runtime", "would-leak"), 1);
}

#[test]
fn a_reply_to_a_held_packet_stems_from_the_one_being_decided_too() {
    let answer_first = |_: &NoSettings| {
        let mut first = None;
        with(move |packet, cx| {
            let Some(held) = &first else {
                first = Some(cx.hold(packet, Duration::from_secs(1))?);
                return Ok(());
            };
            let text = String::from_utf8_lossy(packet.bytes()).into_owned();
            cx.consume(packet);
            cx.reply_to_held(held, text.len(), fill(&text))
        })
    };
    let mut harness = Harness::configured(PORTS, answer_first).unwrap();
    let sent = harness.send_batch([(CLEAR, "first"), (TUNNEL, "secret"), (CLEAR, "second")]);
    assert_eq!(texts(sent), ["second"]);
    assert_eq!(harness.dropped("runtime", "would-leak"), 1);
}

/// Sends one packet from its first timer, and another for each that it drops.
struct Herald;

impl Pipeline for Herald {
    fn packet(&mut self, _: &mut Packet, cx: &mut Context) -> Verdict {
        cx.send_to(Origin::port(CLEAR), 5, fill("state"))?;
        Err(NO)
    }

    fn timer(&mut self, cx: &mut Context) {
        assert_eq!(cx.send(CLEAR, 5, fill("timer")), Ok(()));
    }
}

#[test]
fn what_comes_from_state_counts_as_tunnelled_once_any_port_is() {
    for (ports, leaks) in [("port = [{}, {}]", 0), (PORTS, 2)] {
        let mut harness = Harness::configured(ports, |_: &NoSettings| Herald).unwrap();
        harness.advance(Duration::from_secs(1));
        harness.send_on(CLEAR, b"?");
        assert_eq!(harness.dropped("runtime", "would-leak"), leaks);
    }
}
