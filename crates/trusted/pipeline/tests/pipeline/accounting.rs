//! Whatever stages do, every packet is accounted for, and the packet path does not allocate.

use std::time::Duration;

use proptest::prelude::*;
use ravelin::config::NoSettings;
use ravelin::prelude::*;
use ravelin::runtime::{Engine, Host, HostPort, Program};
use ravelin::test::Harness;
use ravelin::{Alert, Catalog, Held, Time};
use ravelin_control::Bundle;

use crate::{NO, with};

/// Does with each packet what one of its bytes says.
struct Puppet {
    byte: usize,
    claims: Vec<Held>,
}

impl Pipeline for Puppet {
    fn packet(&mut self, packet: &mut Packet, cx: &mut Context) -> Verdict {
        let order = packet.bytes().get(self.byte).copied().unwrap_or(0);
        match order % 13 {
            0 => return Err(NO),
            1 => cx.consume(packet),
            2 if self.claims.len() < self.claims.capacity() => {
                self.claims
                    .push(cx.hold(packet, Duration::from_millis(order.into()))?);
            }
            3 => drop(self.claims.pop().and_then(|held| cx.release(held))),
            4 => self
                .claims
                .pop()
                .into_iter()
                .for_each(|held| cx.discard(held, NO)),
            5 => drop(cx.copy(packet)?),
            6 => cx.reply(usize::from(order) * 300, |_| Ok(()))?,
            7 => cx.create_from(packet.side().opposite(), 60, |_| Ok(()))?,
            8 => packet.set_egress(order.into()),
            9 => cx.log(format_args!("order {order}")),
            10 => cx.wake_at(cx.now()),
            11 => cx.alert(
                Alert::new(1, "order")
                    .packet(packet)
                    .payload(packet.bytes()),
            ),
            _ => {}
        }
        Ok(())
    }

    fn timer(&mut self, cx: &mut Context) {
        self.claims.pop().and_then(|held| cx.release(held));
    }
}

fn engine() -> (Engine, impl Fn(&mut Engine)) {
    let puppet = |byte| Puppet {
        byte,
        claims: Vec::with_capacity(16),
    };
    let program = Program::from_fn(move |_: &NoSettings| {
        puppet(0)
            .two_way(puppet(1).when(|it| it.len() > 2))
            .then(puppet(2))
    });
    let host = Host {
        ports: vec![HostPort::default(); 2],
        two_sided: true,
        bare_tunnels: false,
    };
    let compiled = program.compile(Bundle::default(), &host).unwrap();
    let reload = move |engine: &mut Engine| drop(engine.install(compiled.instantiate()));
    let mut engine = Engine::default();
    reload(&mut engine);
    (engine, reload)
}

fn burst(engine: &mut Engine, frames: &[(u16, Vec<u8>)]) {
    engine.advance(engine.now() + Duration::from_millis(20));
    for (port, bytes) in frames {
        engine.tally().received += 1;
        match engine.incoming(*port, bytes.len(), Time::default()) {
            Ok(mut packet) => {
                packet.bytes_mut().copy_from_slice(bytes);
                engine.admit(packet);
            }
            Err(reason) => engine.refuse(reason),
        }
    }
    engine.run();
    engine.sent(engine.output().len() / 2 + 1);
    engine.log().for_each(drop);
}

#[test]
fn nothing_passes_before_the_first_configuration() {
    let mut engine = Engine::default();
    burst(&mut engine, &[(0, vec![0; 60]), (1, vec![0; 60])]);
    let counters = engine.counters();
    assert_eq!(
        (counters.sent, counters.held, counters.dropped()),
        (0, 0, 2)
    );
}

#[test]
fn a_reload_that_removes_a_stage_keeps_its_drops_in_the_sum() {
    let catalog = Catalog::new().with("no", |_: &NoSettings| with(|_, _| Err(NO)));
    let named = |name: &str| format!("stage = [{{ kind = 'no', name = '{name}' }}]");
    let mut harness = Harness::from_catalog(named("old"), catalog).unwrap();
    harness.send_batch([(0, "a"), (0, "b")]);
    harness.reload(named("new")).unwrap();
    assert_eq!(harness.dropped("runtime", "removed-stage"), 2);
}

fn bursts() -> impl Strategy<Value = Vec<Vec<(u16, Vec<u8>)>>> {
    let frame = (0..3_u16, prop::collection::vec(any::<u8>(), 0..5));
    prop::collection::vec(prop::collection::vec(frame, 0..150), 1..8)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn the_sum_holds(bursts in bursts()) {
        let (mut engine, reload) = engine();
        for (round, frames) in bursts.iter().enumerate() {
            burst(&mut engine, frames);
            if round % 3 == 2 {
                reload(&mut engine);
            }
            let it = engine.counters();
            prop_assert_eq!(it.received + it.created, it.sent + it.consumed + it.dropped() + it.held);
        }
        while engine.advance_for_held() {}
        engine.sent(usize::MAX);
        prop_assert_eq!(engine.counters().held, 0);
    }

    #[test]
    fn nothing_allocates(bursts in bursts()) {
        let (mut engine, _) = engine();
        let run = allocation_counter::measure(|| bursts.iter().for_each(|it| burst(&mut engine, it)));
        prop_assert_eq!(run.count_total, 0);
    }
}
