//! The service and `ctl`, with real enclaves.

mod alerts;
mod ctl;
mod output;
pub(crate) mod postgres;
mod reload;
mod replicas;
mod secrecy;
mod top;

use std::net::UdpSocket;
use std::time::Duration;

use ravelin_packet::Mac;
use ravelin_packet::build::Frame;
use ravelin_tests::{Process, Service, eventually};

/// Drops UDP to port 23, and counts the rest.
const FIREWALL: &str = "[[stage]]\nkind = 'firewall'\ndefault = 'allow'\nrules = ['drop udp dst port 23']\n\
                        [[stage]]\nkind = 'counter'\n";

/// A UDP datagram to `port`, in a frame.
fn frame(port: u16, payload: &[u8]) -> Vec<u8> {
    let mut bytes = vec![0; 42 + payload.len()];
    let frame = Frame::new(Mac([2, 0, 0, 0, 0, 1]), Mac([2, 0, 0, 0, 0, 2]));
    frame
        .ip([192, 0, 2, 1], [192, 0, 2, 2])
        .udp(&mut bytes, 5000, port, payload)
        .unwrap();
    bytes
}

/// The far end of an instance's only port.
pub(crate) struct Cable(UdpSocket);

impl Cable {
    pub(crate) fn lay() -> Self {
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        socket
            .set_read_timeout(Some(Duration::from_secs(60)))
            .unwrap();
        // The host's port binds this address of the same number, which nobody else can have taken
        // unless it took every address.
        socket
            .connect(("127.0.0.2", socket.local_addr().unwrap().port()))
            .unwrap();
        Self(socket)
    }

    /// For `ravelin run`.
    pub(crate) fn port(&self) -> [String; 2] {
        let (near, far) = (self.0.local_addr().unwrap(), self.0.peer_addr().unwrap());
        ["--port".into(), format!("udp:{far},peer={near}")]
    }

    fn send(&self, port: u16, payload: &[u8]) {
        self.0.send(&frame(port, payload)).unwrap();
    }

    /// Asserts that the next frame to come back is this one.
    #[track_caller]
    pub(crate) fn passes(&self, port: u16, payload: &[u8]) {
        self.send(port, payload);
        let mut back = [0; 2000];
        let length = self.0.recv(&mut back).unwrap();
        assert_eq!(back[..length], frame(port, payload));
    }
}

/// Deploys [`FIREWALL`] and starts an instance of it. Also gives the token.
fn running(service: &Service) -> (Process, Cable, String) {
    let (token, cable) = (service.deploy(FIREWALL), Cable::lay());
    let host = Process::start(service.host(&token).args(cable.port()));
    service.wait_running(1);
    (host, cable, token)
}

#[track_caller]
fn await_status(service: &Service, text: &str) {
    eventually(text, || {
        service
            .ctl(&["status"])
            .success()
            .stdout
            .contains(text)
            .then_some(())
    });
}

#[track_caller]
pub(crate) fn has(whole: &str, part: &str) {
    assert!(whole.contains(part), "no `{part}` in:\n{whole}");
}
