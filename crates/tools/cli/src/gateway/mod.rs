//! `ravelin gateway`.

mod args;
mod directory;
mod report;

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::process::ExitCode;
use std::sync::atomic::Ordering;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use miette::{IntoDiagnostic, Result, bail};
use ravelin_gateway::routes::{self, Plan, Routes};
use ravelin_gateway::{Control, Event, Framing, Gateway, Link, Notice};
use ravelin_ports::Port;
use ravelin_service::Client;

pub(crate) use self::args::Args;
use self::directory::Directory;
use crate::signals::Signals;

const SAVE_PERIOD: Duration = Duration::from_millis(250);
/// Addresses whose last event is not repeated.
const REMEMBERED: usize = 1024;

pub(crate) fn run(args: Args) -> Result<ExitCode> {
    let instances = args.instances()?;
    let mut credential = (args.replicas.credential(&args.credential)).into_diagnostic()?;
    let mut exempt = instances.iter().map(SocketAddr::ip).collect::<Vec<_>>();
    if !args.route.is_empty() {
        // Once the routes are there, the name server may be behind the tunnel that needs the service.
        let service = Client::new(&credential)
            .and_then(|client| client.resolve())
            .into_diagnostic()?;
        exempt.extend(service.iter().map(|address| address.ip()));
        credential = credential.at(service.iter().map(ToString::to_string).collect());
    }
    let directory = Directory::new(Client::new(&credential).into_diagnostic()?)?;
    let signals = Signals::catch().into_diagnostic()?;
    if let Some(path) = &args.status_file {
        report::save(&Default::default(), path)?;
    }

    let lan = args.lan.open().into_diagnostic()?;
    let wan = args
        .wan
        .as_ref()
        .map(|spec| spec.open())
        .transpose()
        .into_diagnostic()?;
    let tuns = [Some(&*lan), wan.as_deref()].map(|port| port.and_then(tun));
    let mut kernel = Kernel {
        plan: plan(&args, &tuns, exempt)?,
        routes: None,
        up: 0,
        tuns,
        args: &args,
    };
    if !args.fail_open {
        kernel.divert()?;
    }

    let identity = credential.identity().into_diagnostic()?;
    let links = instances.iter().copied().map(Link::udp);
    let gateway = Gateway::new(identity, args.options(), links, lan, wan);
    let (control, informed) = (gateway.control(), gateway.control());
    match instances.is_empty() {
        true => tracing::info!("dialling the instances that the service names"),
        false => instances
            .iter()
            .for_each(|it| tracing::info!("dialling {it}")),
    }
    thread::spawn(move || directory.follow(&informed));
    let (tell, events) = mpsc::channel();
    let forwarding = thread::spawn(move || gateway.run(|event| drop(tell.send(event))));
    let watched = watch(&events, &control, &signals, &mut kernel);
    control.stop();
    let statistics = forwarding.join().expect("forwarding does not panic");
    if watched.is_err() || statistics.is_err() {
        // Nobody asked for this end, so the traffic must not take its old way in clear.
        std::mem::forget(kernel.routes.take());
    }
    watched?;
    let statistics = statistics.into_diagnostic()?;
    if let Some(path) = &args.status_file {
        report::save(&statistics, path)?;
    }
    report::print(&statistics, args.json)?;
    Ok(ExitCode::SUCCESS)
}

/// Returns on a signal, or when the gateway has failed.
fn watch(
    events: &mpsc::Receiver<Notice>,
    control: &Control,
    signals: &Signals,
    kernel: &mut Kernel<'_>,
) -> Result<()> {
    let (args, mut loss) = (kernel.args, report::LossWatch::new());
    let (mut last_events, mut saved) = (HashMap::new(), Instant::now());
    while !signals.stop.load(Ordering::Relaxed) {
        match events.recv_timeout(Duration::from_millis(50)) {
            Ok(notice) => {
                kernel.follow(&notice.event)?;
                match &notice.event {
                    Event::Up { .. } => tracing::info!("{notice}"),
                    event if last_events.get(&notice.address) == Some(event) => {}
                    _ => tracing::warn!("{notice}"),
                }
                if last_events.len() == REMEMBERED {
                    last_events.clear();
                }
                last_events.insert(notice.address, notice.event);
            }
            Err(mpsc::RecvTimeoutError::Timeout) => {}
            Err(mpsc::RecvTimeoutError::Disconnected) => break,
        }
        let statistics = control.statistics();
        loss.look(&statistics);
        if signals.report.swap(false, Ordering::Relaxed) {
            report::print(&statistics, args.json)?;
        }
        if let Some(path) = args
            .status_file
            .as_ref()
            .filter(|_| saved.elapsed() >= SAVE_PERIOD)
        {
            saved = Instant::now();
            // A full disk is no reason to stop forwarding.
            if let Err(error) = report::save(&statistics, path) {
                tracing::debug!("{error}");
            }
        }
    }
    Ok(())
}

/// What the gateway changes in this machine's network.
struct Kernel<'a> {
    args: &'a Args,
    tuns: [Option<String>; 2],
    plan: Option<Plan>,
    routes: Option<Routes>,
    /// How many tunnels are up.
    up: usize,
}

impl Kernel<'_> {
    fn divert(&mut self) -> Result<()> {
        if let (Some(plan), None) = (&self.plan, &self.routes) {
            self.routes = Some(
                Routes::install(plan, self.args.table, self.args.fail_open).into_diagnostic()?,
            );
        }
        Ok(())
    }

    fn follow(&mut self, event: &Event) -> Result<()> {
        match event {
            Event::Up { terms, .. } => {
                // The kernel then fragments what may be, which plain ESP does not do.
                for tun in self
                    .tuns
                    .iter()
                    .flatten()
                    .filter(|_| terms.framing == Framing::Plain)
                {
                    routes::set_mtu(tun, terms.inner_mtu()).into_diagnostic()?;
                }
                self.up += 1;
                self.divert()?;
            }
            Event::Down(_) => {
                self.up -= 1;
                self.routes.take_if(|_| self.args.fail_open && self.up == 0);
            }
            _ => {}
        }
        Ok(())
    }
}

fn tun(port: &dyn Port) -> Option<String> {
    port.name().strip_prefix("tun:").map(Into::into)
}

fn plan(args: &Args, tuns: &[Option<String>; 2], exempt: Vec<IpAddr>) -> Result<Option<Plan>> {
    if args.route.is_empty() && args.lan_interface.is_empty() {
        return Ok(None);
    }
    if let Some(both) = args
        .lan_interface
        .iter()
        .find(|name| args.wan_interface.contains(name))
    {
        bail!("`{both}` cannot face both the LAN and the WAN: give each side its own interface");
    }
    Ok(Some(match tuns.clone() {
        [Some(lan), Some(wan)] => Plan::Bounce {
            lan: (lan, args.lan_interface.clone()),
            wan: (wan, args.wan_interface.clone()),
        },
        [Some(tun), _] if !args.route.is_empty() => Plan::Direct {
            tun,
            networks: args.route.clone(),
            exempt,
        },
        _ => bail!(
            "routes can lead only to a TUN interface: leave out --lan and --wan, or give `tun:` ports"
        ),
    }))
}
