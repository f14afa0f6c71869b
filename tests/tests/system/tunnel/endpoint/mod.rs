//! The endpoint's examples behind a gateway, with Linux's own TCP as every peer.
//!
//! ```text
//! office (clients, servers, gateway) ── host (service, enclave)
//! ```

mod proxy;
mod requests;

use std::process::Command;

use ravelin_tests::netns::Namespace;
use ravelin_tests::{Process, Service, checkout, eventually, image, mode, run};

use super::{Counters, Gateway};

struct Office {
    _gateway: Gateway,
    instance: Process,
    service: Service,
    office: Namespace,
    host: Namespace,
    token: String,
}

impl Office {
    /// Runs an example on its own configuration. `prepare` adds what that names.
    fn open(example: &str, workers: &str, prepare: impl FnOnce(&Service) + Send) -> Self {
        let (office, host) = (Namespace::create(), Namespace::create());
        office.cable("up", &host, "up");
        for address in ["10.1.0.2/24", "fd01::2/64"] {
            office.run(&format!("ip addr add {address} dev up"));
        }
        host.run("ip addr add 10.1.0.1/24 dev up");
        let path = checkout().join(format!("nf-examples/{example}/config.toml"));
        let (service, token) = host.enter(|| {
            let mut service = Service::start_with("10.1.0.1:0", &[]);
            service.image = image(example);
            // A secret needs its deployment, and the configuration needs its secrets.
            let mut policy = service.ctl_command(&["policy", "set", "--mode", &mode()]);
            run(policy.arg("--enclave").arg(&service.image)).success();
            prepare(&service);
            let config = std::fs::read_to_string(path).unwrap();
            service.redeploy(&config).success();
            let token = service.json(&["token", "create"]);
            (service, token["token"].as_str().unwrap().to_owned())
        });
        let instance = start_instance(&host, &service, &token, workers);
        let routes = "--route 10.9.0.1/32 --route fd09::1/128";
        let arguments = format!("--instance 10.1.0.1 {routes} --dead-after 10s");
        let gateway = office.enter(|| Gateway::start(&service, "office", &arguments));
        Self {
            _gateway: gateway.up(),
            instance,
            service,
            office,
            host,
            token,
        }
    }

    /// A handler of the endpoint.
    fn read(&self, handler: &str) -> serde_json::Value {
        let reading = (self.host).enter(|| self.service.json(&["read", "endpoint", handler]));
        reading[0]["ok"].clone()
    }

    #[track_caller]
    fn wait_for(&self, handler: &str, number: u64) {
        eventually(&format!("{number} {handler}"), || {
            (self.read(handler)["Number"] == number).then_some(())
        });
    }

    fn counters(&self) -> Counters {
        self.host.enter(|| Counters::read(&self.service))
    }

    /// The `peers` program, in the office.
    fn peers(&self, arguments: &str) -> Command {
        let mut command = self.office.command(ravelin_tests::program("peers"));
        command
            .args(arguments.split(' '))
            .env("OPERATOR_KEY", "right");
        command
    }
}

fn start_instance(host: &Namespace, service: &Service, token: &str, workers: &str) -> Process {
    let mut command = service.host(token);
    command.args(["--port", "socket:10.1.0.1:4500", "--workers", workers]);
    command.arg("--state").arg(service.folder.path("state"));
    host.enter(|| Process::start(&mut command))
}
