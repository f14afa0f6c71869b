//! A service, a host and a gateway on the loopback of one namespace, and what they say of themselves.

use std::fs;
use std::time::Duration;

use ravelin_control::Counters;
use ravelin_service::{Client, Credential, Error, bundle};
use ravelin_tests::{Process, Service, ravelin};
use serde_json::Value;

use super::config;
use super::load::{LAN, WAN};

pub(super) const RENEW_SECONDS: u64 = 2;
pub(super) const SNAPSHOT_SECONDS: u64 = 5;

const DEPLOYMENT: &str = "default";
const TUNNEL: &str = "127.0.0.1:4500";

pub(super) struct Site {
    gateway: Process,
    host: Process,
    service: Service,
    /// A `ravelin ctl` for each reading would cost more than the traffic does.
    client: Client,
    token: String,
}

impl Site {
    pub(super) fn start() -> Self {
        let service = Service::start();
        let token = service.deploy(&config::office(0));
        let every = format!("{SNAPSHOT_SECONDS}s");
        service.json(&["state", "set", "--every", &every, "--if-lost", "stop"]);
        let admin = Credential::read(&service.folder.path("cas/admin.pem")).unwrap();
        Self {
            host: start_host(&service, &token),
            gateway: start_gateway(&service),
            client: Client::new(&admin.at(service.addresses.clone())).unwrap(),
            service,
            token,
        }
    }

    /// Also checks that every packet is accounted for.
    pub(super) fn counters(&self) -> Counters {
        let answers = self.client.instances(DEPLOYMENT, None).counters();
        let it = answers.unwrap().remove(0).result.unwrap();
        let gone = it.sent + it.consumed + it.dropped();
        assert_eq!(it.received + it.created, gone + it.held, "{it:?}");
        it
    }

    /// Offers a configuration whose last stage has a mistake, and then the same without it.
    pub(super) fn reload(&self, edition: u64) {
        let deploy = |config: &str| {
            let bundle = bundle::read(&self.service.folder.write("next.toml", config)).unwrap();
            self.client.deploy(DEPLOYMENT, &bundle)
        };
        let config = config::office(edition);
        let refused = deploy(&format!("{config}forwards = ['nowhere']"));
        assert!(matches!(refused, Err(Error::Config(_))), "{refused:?}");
        deploy(&config).unwrap().instances.remove(0).result.unwrap();
    }

    /// The number of the current snapshot.
    pub(super) fn snapshot(&self) -> Option<u64> {
        let slot = self.client.slots(DEPLOYMENT).unwrap().remove(0);
        slot.current.map(|it| it.number)
    }

    /// The gateway's counts.
    pub(super) fn tunnel(&self) -> Value {
        let status = fs::read(self.service.folder.path("gateway.json")).unwrap();
        serde_json::from_slice(&status).unwrap()
    }

    /// Anonymous memory in bytes: of the enclave's heap, the rest of the host, the gateway and the
    /// service. Pages of files come and go as the kernel likes, and would hide a leak.
    pub(super) fn resident(&self) -> [u64; 4] {
        let [host, gateway, service] = self.process_ids().map(|id| {
            let maps = fs::read_to_string(format!("/proc/{id}/smaps")).unwrap();
            let bytes = |line: &str| {
                let kib = line
                    .strip_prefix("Anonymous:")?
                    .trim()
                    .strip_suffix(" kB")?;
                Some(kib.parse::<u64>().unwrap() * 1024)
            };
            maps.lines().filter_map(bytes).collect::<Vec<_>>()
        });
        let heap = *host.iter().max().expect("a process has ended");
        let [host, gateway, service] = [host, gateway, service].map(|it| it.iter().sum::<u64>());
        [heap, host - heap, gateway, service]
    }

    /// Of the three processes and of the test itself.
    pub(super) fn cpu_time(&self) -> Duration {
        let ticks = |id| {
            let stat = fs::read_to_string(format!("/proc/{id}/stat")).unwrap();
            let fields = stat.rsplit_once(") ").unwrap().1.split(' ');
            // `utime` and `stime` of proc_pid_stat(5), in hundredths of a second.
            let times = fields.skip(11).take(2);
            times.map(|it| it.parse::<u64>().unwrap()).sum::<u64>()
        };
        let ids = self.process_ids().into_iter().chain([std::process::id()]);
        Duration::from_millis(10 * ids.map(ticks).sum::<u64>())
    }

    /// Gives the `counter` stage's count before the host is killed, and after its restart.
    pub(super) fn crash_and_restore(self) -> (u64, u64) {
        let count = || {
            let reading = self.service.json(&["read", "counter", "packets"]);
            reading[0]["ok"]["Number"].as_u64().unwrap()
        };
        self.gateway.stop().success();
        let before = count();
        drop(self.host);
        self.service.wait_running(0);
        let host = start_host(&self.service, &self.token);
        let after = count();
        host.stop().success();
        (before, after)
    }

    fn process_ids(&self) -> [u32; 3] {
        [&self.host, &self.gateway, &self.service.replicas[0]].map(Process::id)
    }
}

fn start_host(service: &Service, token: &str) -> Process {
    let mut command = service.host(token);
    command.args(["--workers", "2", "--port", &format!("socket:{TUNNEL}")]);
    let host = Process::start(
        command
            .arg("--state")
            .arg(service.folder.path("soak.state")),
    );
    service.wait_running(1);
    host
}

fn start_gateway(service: &Service) -> Process {
    let mut command = ravelin();
    command.args(["gateway", "--instance", TUNNEL, "--dead-after", "20s"]);
    command.args(["--renew-every", &format!("{RENEW_SECONDS}s")]);
    command.args(["--lan", &LAN.port(), "--wan", &WAN.port()]);
    (command.arg("--credential")).arg(service.credential("office", "gateway"));
    (command.arg("--status-file")).arg(service.folder.path("gateway.json"));
    let mut gateway = Process::start(&mut command);
    gateway.wait_for("tunnel up");
    gateway
}
