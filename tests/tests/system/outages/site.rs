//! An office with its service and gateway, a rented host, and traffic that never pauses.

use std::collections::BTreeSet;
use std::net::UdpSocket;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use ravelin_packet::Mac;
use ravelin_packet::build::Frame;
use ravelin_tests::netns::Namespace;
use ravelin_tests::{Outcome, Process, Service, eventually, ravelin};

const CONFIG: &str = "[[port]]\nkind = 'tunnel'\n\
                      [[stage]]\nkind = 'firewall'\ndefault = 'allow'\nrules = ['drop port 23']";
const GATEWAY: &str = "gateway --instance 10.9.0.2 --dead-after 1s \
                       --lan udp:127.0.0.1:7001,peer=127.0.0.1:7000 \
                       --wan udp:127.0.0.1:7002,peer=127.0.0.1:7003 --credential";

pub(super) struct Site {
    pub(super) load: Load,
    pub(super) gateway: Process,
    pub(super) host: Process,
    pub(super) service: Service,
    pub(super) office: Namespace,
    pub(super) rented: Namespace,
    token: String,
}

impl Site {
    /// The cable between the two is `wire` at both ends. `options` are for `cas init`.
    pub(super) fn start(options: &[&str]) -> Self {
        let [office, rented] = [(); 2].map(|()| Namespace::create());
        office.cable("wire", &rented, "wire");
        office.configure("wire", &["10.9.0.1/24"], &[]);
        rented.configure("wire", &["10.9.0.2/24"], &[]);
        let (service, token) = office.enter(|| {
            let service = Service::start_with("10.9.0.1:0", options);
            let token = service.deploy(CONFIG);
            service.credential("office", "gateway");
            (service, token)
        });
        let host = start_host(&rented, &service, &token);
        office.enter(|| service.wait_running(1));
        Self {
            gateway: start_gateway(&office, &service),
            load: office.enter(Load::start),
            host,
            service,
            office,
            rented,
            token,
        }
    }

    pub(super) fn ctl(&self, arguments: &[&str]) -> Outcome {
        self.office.enter(|| self.service.ctl(arguments))
    }

    /// The id of the only instance that answers, which must account for every packet.
    pub(super) fn instance(&self) -> String {
        let answer = eventually("an instance to answer", || {
            let asked = self.ctl(&["counters", "--json"]);
            (asked.code == Some(0)).then(|| asked.json()[0].clone())
        });
        let it: ravelin_control::Counters = serde_json::from_value(answer["ok"].clone()).unwrap();
        let gone = it.sent + it.consumed + it.dropped();
        assert_eq!(it.received + it.created, gone + it.held, "{it:?}");
        answer["instance"].as_str().unwrap().into()
    }

    pub(super) fn revive_service(&mut self) {
        let address = self.service.addresses[0].clone();
        self.office.enter(|| self.service.add_replica(&address));
    }

    pub(super) fn restart_gateway(&mut self) {
        eventually("its end", || (!self.gateway.is_running()).then_some(()));
        self.gateway = start_gateway(&self.office, &self.service);
    }

    pub(super) fn restart_host(&mut self) {
        eventually("its end", || (!self.host.is_running()).then_some(()));
        self.host = start_host(&self.rented, &self.service, &self.token);
    }

    pub(super) fn finish(self) {
        self.gateway.stop().success();
        self.host.stop().success();
        drop(self.load.record);
        self.load.thread.join().unwrap();
    }
}

fn start_host(place: &Namespace, service: &Service, token: &str) -> Process {
    place.enter(|| Process::start(service.host(token).args(["--port", "socket:10.9.0.2:4500"])))
}

fn start_gateway(place: &Namespace, service: &Service) -> Process {
    let credential = service.folder.path("office.pem");
    let arguments = GATEWAY.split_whitespace();
    place.enter(|| Process::start(ravelin().args(arguments).arg(credential)))
}

/// Numbered packets from the LAN, each with a twin that the firewall forbids.
pub(super) struct Load {
    record: Arc<Mutex<Record>>,
    thread: JoinHandle<()>,
}

#[derive(Default)]
struct Record {
    sent: u64,
    arrived: BTreeSet<u64>,
}

/// So many go at once, and the next when they have arrived or after a pause. A busy machine then
/// slows the load, and overflows no queue.
const BURST: u64 = 16;

impl Load {
    fn start() -> Self {
        let [lan, wan] = [7000, 7003].map(|port| UdpSocket::bind(("127.0.0.1", port)).unwrap());
        (wan.set_read_timeout(Some(Duration::from_millis(50)))).unwrap();
        let record = Arc::new(Mutex::new(Record::default()));
        let shared = Arc::downgrade(&record);
        let thread = thread::spawn(move || {
            while let Some(record) = shared.upgrade() {
                let first = record.lock().unwrap().sent;
                record.lock().unwrap().sent += BURST;
                for number in first..first + BURST {
                    for port in [23, 80] {
                        lan.send_to(&frame(port, number), "127.0.0.1:7001").unwrap();
                    }
                }
                let mut bytes = [0; 50];
                while wan.recv(&mut bytes).is_ok() {
                    let number = u64::from_be_bytes(*bytes.last_chunk().unwrap());
                    assert_eq!(bytes[14..], frame(80, number)[14..]);
                    let is_new = record.lock().unwrap().arrived.insert(number);
                    assert!(is_new, "packet {number} came twice");
                    if number == first + BURST - 1 {
                        break;
                    }
                }
                thread::sleep(Duration::from_millis(1));
            }
        });
        Self { record, thread }
    }

    fn sent(&self) -> u64 {
        assert!(!self.thread.is_finished(), "a wrong packet has arrived");
        self.record.lock().unwrap().sent
    }

    fn arrived_since(&self, first: u64) -> usize {
        self.record.lock().unwrap().arrived.range(first..).count()
    }

    /// Waits until 500 packets that were not yet sent have arrived. Gives the next number.
    #[track_caller]
    pub(super) fn flows(&self) -> u64 {
        let first = self.sent();
        eventually("traffic", || {
            (self.arrived_since(first) >= 500).then(|| self.sent())
        })
    }

    #[track_caller]
    pub(super) fn assert_stands_still(&self) {
        let first = self.sent();
        eventually("more to be sent", || {
            (self.sent() > first + 3 * BURST).then_some(())
        });
        assert_eq!(self.arrived_since(first), 0);
    }

    #[track_caller]
    pub(super) fn assert_none_lost_since(&self, first: u64) {
        let end = self.sent();
        self.flows();
        let arrived = &self.record.lock().unwrap().arrived;
        assert_eq!(arrived.range(first..end).count() as u64, end - first);
    }
}

fn frame(port: u16, number: u64) -> [u8; 50] {
    let mut bytes = [0; 50];
    let frame = Frame::new(Mac([2; 6]), Mac([4; 6])).ip([10, 1, 0, 2], [10, 2, 0, 2]);
    frame
        .udp(&mut bytes, 5000, port, &number.to_be_bytes())
        .unwrap();
    bytes
}
