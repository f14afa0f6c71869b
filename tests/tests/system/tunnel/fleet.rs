//! One office, and two hosts that its gateway learns of from the service.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use ravelin_tests::eventually;
use ravelin_tests::netns::Namespace;
use serde_json::Value;

use super::site::{SERVER, Site, join};

const CONFIG: &str = r#"
    [[port]]
    kind = "tunnel"
    [[stage]]
    kind = "firewall"
    rules = ["allow established", "allow from inside and tcp[tcpflags] == tcp-syn"]
"#;

/// Each flow has a server's address of its own, since addresses choose the instance.
const FLOWS: u8 = 8;

/// Connections that echo for as long as this lives, with the rounds of each.
struct Load(Arc<[AtomicU64]>);

impl Load {
    fn start(site: &Site) -> Self {
        let rounds: Arc<[_]> = (0..FLOWS).map(|_| AtomicU64::new(0)).collect();
        for flow in 0..FLOWS {
            let (mut stream, rounds) = (connect(site, flow), Arc::downgrade(&rounds));
            thread::spawn(move || {
                let (sent, mut received) = ([flow; 4000], [0; 4000]);
                while let Some(rounds) = rounds.upgrade() {
                    stream.write_all(&sent)?;
                    stream.read_exact(&mut received)?;
                    rounds[usize::from(flow)].fetch_add((received == sent).into(), Relaxed);
                    thread::sleep(Duration::from_millis(5));
                }
                io::Result::Ok(())
            });
        }
        Self(rounds)
    }

    #[track_caller]
    fn advance(&self) {
        for rounds in self.0.iter() {
            let before = rounds.load(Relaxed);
            eventually("a flow to go on", || {
                (rounds.load(Relaxed) > before + 3).then_some(())
            });
        }
    }
}

fn address(flow: u8) -> SocketAddr {
    ([10, 2, 88, 10 + flow], 7).into()
}

/// Tries afresh as an impatient user would, since TCP itself waits a second.
fn connect(site: &Site, flow: u8) -> TcpStream {
    let attempt = || TcpStream::connect_timeout(&address(flow), Duration::from_millis(200)).ok();
    let stream = site.client.enter(|| eventually("a connection", attempt));
    stream
        .set_read_timeout(Some(Duration::from_secs(60)))
        .unwrap();
    stream
}

fn serve_echoes(server: &Namespace) {
    for flow in 0..FLOWS {
        server.run(&format!("ip addr add {}/24 dev up", address(flow).ip()));
    }
    let listener = server.enter(|| TcpListener::bind("0.0.0.0:7")).unwrap();
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            thread::spawn(move || io::copy(&mut &stream, &mut &stream));
        }
    });
}

fn tunnel<'a>(status: &'a Value, host: &str) -> &'a Value {
    let mut tunnels = status["instances"].as_array().unwrap().iter();
    tunnels
        .find(|it| it["address"] == host)
        .unwrap_or(&Value::Null)
}

#[test]
fn hosts_join_drain_and_die_and_the_flows_of_the_other_go_on() {
    let (site, other) = (Site::build(CONFIG), Namespace::create());
    site.place_server(&site.internet);
    site.internet
        .run("ip route add 10.1.77.0/24 via 192.168.7.2");
    join(&site.internet, "other", &other, ["172.32.0.", "fd32::"]);
    serve_echoes(&site.server);
    let (a, b) = ("203.0.113.7:4500", "172.32.0.2:4501");
    let _first = site.start_host("--port socket:[::]:4500 --advertise 203.0.113.7 --workers 2");
    let arguments = "--lan-interface lan --wan-interface up --dead-after 25s";
    let gateway = site.start_gateway(&site.office, "office", arguments).up();
    let on_first = Load::start(&site);

    let second = site.start_host_in(&other, "--port socket:0.0.0.0:4501");
    let status = gateway.status("the second tunnel", |it| {
        tunnel(it, b)["instance"].is_string()
    });
    let id = tunnel(&status, a)["instance"].as_str().unwrap()[..16].to_owned();
    on_first.advance();
    let drain = |arguments: &[&str]| {
        site.internet
            .enter(|| site.service.ctl(arguments))
            .success();
        gateway.status("the drain to change", |it| {
            tunnel(it, a)["draining"] == (arguments.len() == 2)
        })
    };
    assert_eq!(tunnel(&drain(&["drain", &id]), b)["sent"]["packets"], 0);

    let on_second = Load::start(&site);
    on_second.advance();
    on_first.advance();
    drain(&["drain", &id, "--undo"]);

    drop(second);
    let killed = Instant::now();
    let late = Load::start(&site);
    eprintln!("new flows work {:.2?} after the kill", killed.elapsed());
    // They did not wait for the dead host's tunnel to be given up.
    gateway.status("its tunnel to stand", |it| {
        tunnel(it, b)["instance"].is_string()
    });
    let stalled: Vec<_> = on_second.0.iter().map(|it| it.load(Relaxed)).collect();
    late.advance();
    on_first.advance();
    assert!(
        on_second.0.iter().map(|it| it.load(Relaxed)).eq(stalled),
        "they were not the second's"
    );
}

#[test]
fn a_host_that_the_service_names_is_reached_past_a_default_route() {
    let site = Site::build("[[port]]\nkind = 'tunnel'\n[[stage]]\nkind = 'counter'");
    let _host = site.start_host("--port socket:[::]:4500");
    let _gateway = site
        .start_gateway(&site.office, "office", "--route 0.0.0.0/0")
        .up();
    // Only the tunnel's own socket is exempt, or a host could choose what this machine sends in clear.
    for address in ["172.31.0.2", SERVER[0]] {
        let route = site.office.run(&format!("ip route get {address}"));
        assert!(route.contains("dev ravelin0"), "{route}");
    }
}
