#[expect(unsafe_code, reason = "it does what the launch does")]
mod worker;

use std::time::Duration;

use ravelin::build::{Frame, IpPacket};
use ravelin::runtime::{Compiled, Host, HostPort, Program};
use ravelin::{Packet, Verdict};
use ravelin_control::{Bundle, TextFile};
use ravelin_evidence::Identity;
use ravelin_tunnel::session::{
    Action, Arrival, DEFAULT_PORT, Dialer, Lane, Listener, OUTER_ROOM, Options, Sharing,
};

use super::*;

/// The gateway, and the order that gives the enclave's only worker its keys.
fn session() -> (Dialer, Order) {
    let [gateway, instance] = [1, 2].map(|seed| Identity::from_seed(&[seed; 32]).unwrap());
    let (mut listener, mut channel) = (Listener::new(instance.clone(), 1), None);
    listener.accept(&[("office".into(), gateway.public())], &mut Vec::new());
    let mut dialer = Dialer::new(gateway, Options::default());
    dialer.trust(&[instance.public()]);
    let arrival = Arrival {
        now: Duration::from_secs(1_800_000_000),
        datagram: 9000,
        judge: &|_, _| Ok(()),
        sharing: &|_, _| Sharing::default(),
    };
    while dialer.channels().is_empty() {
        dialer.poll(arrival.now);
        let mut datagram = dialer.transmit().unwrap();
        let mut actions = Vec::new();
        (listener.receive(&mut datagram, &arrival, &mut actions)).unwrap();
        for action in actions {
            match action {
                Action::Open { mut channels, .. } => channel = channels.pop(),
                Action::Reply(mut it) => _ = dialer.receive(arrival.now, &mut it, |_, _| {}),
                _ => {}
            }
        }
    }
    let peer = Peer {
        channel: channel.unwrap(),
        port: 0,
        path: None,
        owed: [0; 2],
        skew: None,
    };
    (dialer, Order::Session(0, Some(Box::new(peer))))
}

/// A stage that passes everything, between these ports.
fn compile(ports: &str) -> Compiled {
    struct Pass;
    impl ravelin::Pipeline for Pass {
        fn packet(&mut self, _: &mut Packet, _: &mut ravelin::Context) -> Verdict {
            Ok(())
        }
    }
    #[derive(serde::Deserialize)]
    struct Nothing {}
    let bundle = Bundle {
        main: TextFile {
            name: "test.toml".into(),
            text: ports.into(),
        },
        ..Bundle::default()
    };
    let host = Host {
        ports: vec![HostPort::default(); 2],
        ..Host::default()
    };
    let compiled = Program::from_fn(|_: &Nothing| Pass).compile(bundle, &host);
    compiled.unwrap()
}

fn plan(compiled: &Compiled) -> Plan {
    let gateways = [(0, "office")].into_iter();
    Plan::new(Arc::clone(&compiled.ports), gateways, Vec::new())
}

fn inner() -> [u8; 28] {
    let mut inner = [0; 28];
    (IpPacket::new([10, 0, 0, 1], [10, 0, 0, 2]).udp(&mut inner, 1, 2, &[])).unwrap();
    inner
}

/// The frame in which the gateway sends `inner`.
fn sealed(dialer: &mut Dialer, inner: &[u8]) -> Vec<u8> {
    let (sealer, mut outer) = (&mut dialer.channels()[0], [0; 200]);
    sealer.push(Lane::Lan, inner).unwrap();
    let datagram = &sealer.pop(Lane::Lan).unwrap()[OUTER_ROOM..];
    let frame = Frame::new(Mac([2; 6]), Mac([4; 6])).ip([192, 0, 2, 1], [192, 0, 2, 2]);
    let length = (frame.udp(&mut outer, 4000, DEFAULT_PORT, datagram)).unwrap();
    outer[..length].to_vec()
}

#[test]
fn keys_that_come_in_the_middle_of_a_turn_open_the_datagram_that_follows_them() {
    let (mut dialer, keys) = session();
    let (mut engine, mut tunnels) = (Engine::default(), Tunnels::new(Arc::new(Post::new())));
    let compiled = compile("[[port]]\nkind = 'tunnel'");
    let plan = Order::Plan(Arc::new(plan(&compiled)), None);
    tunnels.install(Handover(plan), &mut engine);

    // As after a reload from clear ports: the stages are ahead of the tunnels' clock.
    engine.advance(Time::from_nanos((1 << 60) - 1));
    tunnels.attend(Time::default(), &mut engine);
    assert!(tunnels.post.orders.push(keys).is_ok());

    let frame = sealed(&mut dialer, &inner());
    let mut packet = engine.buffer(frame.len(), Meta::default()).unwrap();
    packet.bytes_mut().copy_from_slice(&frame);

    let time = Time::from_nanos(1 << 60);
    let port = tunnels.plan.ports.get(0).unwrap();
    let heard = Order::Heard {
        gateway: 0,
        generation: 0,
        time,
        path: Path::back(packet.bytes(), 0, port).unwrap().0,
    };
    assert!(tunnels.post.orders.push(heard).is_ok());

    let mut opened = Vec::new();
    tunnels.open(packet, &mut engine, |_, arrived| {
        let bytes = arrived.map(|it| it.bytes()[14..].to_vec());
        opened.push(bytes.map_err(|(_, reason)| reason.name()));
    });
    assert_eq!(opened, [Ok(inner().to_vec())]);
    assert_eq!(engine.now(), time);
}
