//! Who gets an enclave's trust and a service's secrets, and what happens when they are apart.

mod link;
mod orders;
mod peers;
mod strangers;
mod verify;

use std::fs;
use std::net::{SocketAddr, UdpSocket};
use std::time::Duration;

use ravelin_control::{Configuration, Request};
use ravelin_service::bundle;
use ravelin_service::local::{Instance, Service};
use ravelin_tests::{Folder, Process, eventually, image, mode, ravelin};
use ravelin_verifier::{Measurement, Policy, Root, Sources};

const PATIENCE: Duration = Duration::from_secs(60);

/// Accepts the appliance under test, and nothing else.
fn policy() -> Policy {
    let mrenclave = if mode() == "native" {
        Measurement::NATIVE
    } else {
        let manifest = fs::read(image("appliance").with_extension("json")).unwrap();
        let manifest: serde_json::Value = serde_json::from_slice(&manifest).unwrap();
        manifest["mrenclave"].as_str().unwrap().parse().unwrap()
    };
    Policy::for_image(mrenclave, Root::Simulation)
}

fn service(policy: Policy) -> Service {
    Service::start(policy, Sources::default()).unwrap()
}

fn admitted(service: &mut Service) -> Instance {
    service.accept(PATIENCE).unwrap().expect("an instance")
}

/// Makes the instance send each frame back.
fn configure(instance: &mut Instance, offline_seconds: u64) {
    let folder = Folder::create();
    let file = folder.write("mirror.toml", "[[stage]]\nkind = 'mirror'\n");
    let configuration = Configuration {
        bundle: bundle::read(&file).unwrap(),
        version: 1,
        rollback: false,
        offline_seconds,
        replay: false,
    };
    instance
        .request(Request::Configure(configuration), drop)
        .unwrap();
}

/// `ravelin run`, with one UDP port.
struct Host {
    process: Process,
    cable: UdpSocket,
}

impl Host {
    fn start(service: SocketAddr, token: Option<&str>) -> Self {
        let cable = UdpSocket::bind("127.0.0.1:0").unwrap();
        let port = UdpSocket::bind("127.0.0.1:0")
            .unwrap()
            .local_addr()
            .unwrap();
        cable.connect(port).unwrap();
        cable
            .set_read_timeout(Some(Duration::from_millis(500)))
            .unwrap();
        let mut command = ravelin();
        command.args(["run", "--mode", &mode(), "--service", &service.to_string()]);
        command.arg("--enclave").arg(image("appliance"));
        command.args([
            "--port",
            &format!("udp:{port},peer={}", cable.local_addr().unwrap()),
        ]);
        command.args(token.map(|token| ["--token", token]).into_iter().flatten());
        Self {
            process: Process::start(&mut command),
            cable,
        }
    }

    /// Waits for a frame of 100 bytes to come back, which `mark` tells from earlier ones.
    fn forwards(&self, mark: u8) {
        eventually("a frame to come back", || {
            let mut frame = [mark; 100];
            self.cable.send(&frame).ok()?;
            while self.cable.recv(&mut frame).is_ok() {
                if frame[99] == mark {
                    return Some(());
                }
            }
            None
        });
    }
}
