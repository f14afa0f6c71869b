//! The appliance with a marker in every kind of secret, and a real gateway at the end of its tunnel.

use std::collections::VecDeque;
use std::net::{Ipv6Addr, SocketAddr, UdpSocket};

use ravelin_packet::{Mac, build};
use ravelin_ports::{Frame, Port, SocketPort};
use ravelin_tests::{Process, holds, ravelin};
use ravelin_usercalls::Exit;

use super::mock::region::{Ring, STOP};
use super::mock::{Ending, Host};
use super::owner::Owner;
use super::{MARKER, udp, until};

pub(super) const TUNNEL: u8 = 0;
pub(super) const CLEAR: u8 = 1;

/// Each port sends back what it receives, but for UDP to port 23. That to port 500 is sealed.
pub(super) fn config() -> String {
    let key = hex::encode(format!("{MARKER}-20-key"));
    format!(
        "port = [{{ kind = 'tunnel', peer = 0 }}, {{ peer = 1 }}]
        [[stage]]
        kind = 'firewall'
        name = '{MARKER}-stage'
        default = 'allow'
        rules = ['drop udp dst port 23', 'allow established']
        [[stage]]
        kind = 'patterns'
        action = 'drop'
        literals = ['{MARKER}-rule']
        [[stage]]
        kind = 'esp-seal'
        bypass = 'not udp dst port 500'
        local = '192.0.2.1'
        remote = '192.0.2.2'
        spi = 0x1001
        cipher = 'aes-128-gcm'
        key = '{key}'
        "
    )
}

pub(super) struct Rig {
    pub(super) host: Host,
    pub(super) owner: Owner,
    /// What has left by the clear port.
    pub(super) clear: VecDeque<Vec<u8>>,
    /// What the gateway has sent, as frames.
    pub(super) datagrams: Vec<Vec<u8>>,
    /// Packets that have gone from the gateway's LAN to its WAN.
    pub(super) crossed: u64,
    is_impatient: bool,
    tunnel: SocketPort,
    /// Connected to the gateway's LAN port.
    lan: UdpSocket,
    wan: UdpSocket,
    _gateway: Process,
}

impl Rig {
    pub(super) fn start() -> Self {
        Self::with(false)
    }

    /// For a host that may cost the tunnel its session. The gateway soon dials again, and
    /// [`Self::cross`] repeats its packet.
    pub(super) fn impatient() -> Self {
        Self::with(true)
    }

    fn with(is_impatient: bool) -> Self {
        let owner = Owner::deploy("appliance", &config());
        let credential = owner.service.credential("office", "gateway");
        let host = owner.start(1);
        let any = SocketAddr::from(([127, 0, 0, 1], 0));
        let tunnel = SocketPort::open(any).unwrap();
        let [lan, wan] = [(); 2].map(|()| UdpSocket::bind(any).unwrap());
        let [from, to] = [&lan, &wan].map(|it| it.local_addr().unwrap());
        // Nobody else can have this address of the same number, unless it has every address.
        let entrance = SocketAddr::from(([127, 0, 0, 2], from.port()));
        lan.connect(entrance).unwrap();
        wan.set_nonblocking(true).unwrap();
        let dead = if is_impatient { 2 } else { 20 };
        let options = format!(
            "gateway --dead-after {dead}s --instance {} --lan udp:{entrance},peer={from} \
             --wan udp:{any},peer={to} --credential",
            tunnel.local_address()
        );
        let gateway = Process::start(ravelin().args(options.split(' ')).arg(credential));
        let mut rig = Self {
            host,
            owner,
            clear: VecDeque::new(),
            datagrams: Vec::new(),
            crossed: 0,
            is_impatient,
            tunnel,
            lan,
            wan,
            _gateway: gateway,
        };
        until("the tunnel", || {
            rig.turn();
            rig._gateway.stderr().contains("tunnel up")
        });
        rig.cross();
        rig
    }

    pub(super) fn ring(&mut self) -> &mut Ring {
        &mut self.host.rings[0]
    }

    /// One round of an honest poller.
    pub(super) fn turn(&mut self) {
        let (ring, datagrams) = (&mut self.host.rings[0], &mut self.datagrams);
        let room = usize::try_from(ring.room()).unwrap();
        let mut push = |frame: Frame<'_>| {
            ring.push(frame.bytes, TUNNEL);
            datagrams.push(frame.bytes.to_vec());
        };
        // The port gives all that it has fetched, which may be a whole burst.
        if room >= 64 {
            self.tunnel.receive(32, &mut push).unwrap();
        }
        ring.publish();
        for (port, frame) in ring.collect() {
            match port {
                TUNNEL => _ = self.tunnel.send(Frame::new(&frame)).unwrap(),
                _ => self.clear.push_back(frame),
            }
        }
        self.tunnel.flush().unwrap();
        let mut frame = [0; 2048];
        while let Ok(length) = self.wan.recv(&mut frame) {
            assert_eq!(frame[14..length], secret_frame()[14..]);
            self.crossed += 1;
        }
    }

    /// Turns until `is_done`.
    #[track_caller]
    pub(super) fn until(&mut self, what: &str, mut is_done: impl FnMut(&mut Self) -> bool) {
        until(what, || {
            self.turn();
            is_done(self)
        });
    }

    /// Gives the gateway a packet that is full of markers.
    pub(super) fn send_secret(&self) {
        self.lan.send(&secret_frame()).unwrap();
    }

    #[track_caller]
    pub(super) fn cross(&mut self) {
        let before = self.crossed;
        self.send_secret();
        self.until("a packet to cross", |rig| {
            if rig.is_impatient {
                rig.send_secret();
            }
            rig.crossed > before
        });
    }

    /// Takes what leaves by the clear port for all that has been pushed so far.
    #[track_caller]
    pub(super) fn settle(&mut self) -> Vec<Vec<u8>> {
        self.until("room", |rig| rig.ring().room() > 0);
        let last = udp(80, format!("the last of {}", self.ring().pushed).as_bytes());
        self.ring().push(&last, CLEAR);
        self.until("the last frame", |rig| rig.clear.back() == Some(&last));
        self.clear.pop_back();
        self.clear.drain(..).collect()
    }

    /// Asserts that every secret is still in use, that the enclave stops well, and that the host
    /// has seen none of them.
    #[track_caller]
    pub(super) fn finish(mut self) {
        self.settle();
        self.cross();
        self.ring().push(&udp(23, b"forbidden"), CLEAR);
        self.ring().push(&udp(500, b"to be sealed"), CLEAR);
        let [sealed] = &self.settle()[..] else {
            panic!("not one frame passed");
        };
        assert!(sealed[23] == 50 && !holds(sealed, "to be sealed"));
        let stage = format!("{MARKER}-stage");
        let flows = self.owner.instances().read(&stage, "connections").unwrap();
        assert!(format!("{flows:?}").contains(&secret_address().to_string()));

        self.host.region().set(STOP, 1);
        self.until("the enclave to end", |rig| rig.host.ending().is_some());
        assert_eq!(self.host.ending(), Some(Ending::Exit(Exit::Stopped)));
        assert!(!self.host.state().is_empty(), "no snapshot was taken");
        assert!(self.host.has_seen("to be sealed"), "the search is blind");
        self.host.finish();
    }
}

/// It puts a marker in the firewall's state.
fn secret_address() -> Ipv6Addr {
    <[u8; 16]>::try_from(format!("{MARKER}-ip").as_bytes())
        .unwrap()
        .into()
}

fn secret_frame() -> Vec<u8> {
    let (payload, mut bytes) = (MARKER.repeat(20), vec![0; 62 + 20 * MARKER.len()]);
    let server = Ipv6Addr::new(0x2001, 0xdb8, 0, 0, 0, 0, 0, 1);
    let frame = build::Frame::new(Mac([2; 6]), Mac([4; 6])).ip(secret_address(), server);
    frame.udp(&mut bytes, 5000, 80, payload.as_bytes()).unwrap();
    bytes
}
