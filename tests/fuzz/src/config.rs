//! Configurations, with the stages' own languages: routes, flow entries, DNS records, sets and
//! patterns. A bad one is refused with its place, and a good one runs.

use ravelin::runtime::Heap;
use ravelin_control::ConfigError;

use crate::input::{join, parts};
use crate::rig::{self, Rig};
use crate::{chains, traffic};

const HEAP: Heap = Heap {
    size: 32 << 20,
    used: 0,
    running: 0,
    workers: 1,
};

/// The input is the TOML, then the file `f`, whose first line is also written to every handler.
pub fn check(input: &[u8]) -> Option<()> {
    let parts = parts(input);
    let toml = str::from_utf8(parts[0]).ok()?;
    let file = str::from_utf8(parts.get(1)?).ok()?;
    let compiled = rig::compile(toml, file);
    let compiled = compiled.and_then(|mut it| it.check_heap(HEAP).map(|()| it));
    let compiled = compiled.map_err(|it| check_place(&it, toml, file)).ok()?;
    for warning in compiled.report(&mut compiled.instantiate()).warnings {
        check_place(&warning, toml, file);
    }
    let mut rig = Rig::new(&compiled);
    for frame in traffic::scenes().concat() {
        rig.send(traffic::port_of(&frame), &frame);
    }
    rig.read_handlers();
    let value = file.lines().next().unwrap_or_default();
    for handler in rig.engine.handlers() {
        _ = rig.engine.write(&handler.stage, &handler.name, value);
    }
    rig.wait(1);
    rig.finish();
    Some(())
}

pub(crate) fn check_place(error: &ConfigError, toml: &str, file: &str) {
    let text = if error.at.file == "f" { file } else { toml };
    let lines = 1..=text.split(['\n', '\r']).count();
    assert!(lines.contains(&(error.at.line as usize)), "{error}");
    assert!(error.at.column > 0 && !error.cause.is_empty(), "{error}");
}

/// Every stock stage, and each kind of file.
pub fn seeds() -> Vec<Vec<u8>> {
    let files = [
        (
            "kind = 'router'\nroutes_file = 'f'",
            "10.0.0.0/8 port 0\n10.1.2.3/32 port 1 via 02:00:00:00:00:01 # a\n2001:db8::/65 port 2",
        ),
        (
            "kind = 'firewall'\ndefault = 'drop'\nrules_file = 'f'\n\
             sets = { a = ['10.0.0.0/8', '::1', '192.0.2.3-192.0.2.9'] }",
            "allow tcp dst port 80 and src @a\nreject udp",
        ),
        (
            "kind = 'flow-switch'\nentries_file = 'f'",
            "priority=9,in_port=0,dl_src=02:00:00:00:00:09,udp,tp_dst=53,idle_timeout=5,actions=output:1\n\
             ipv6,ipv6_dst=2001:db8::/32,actions=drop",
        ),
        (
            "kind = 'dns-cache'\nmax_answers = 4\nrecord_files = ['f']",
            "a.example 60 IN CNAME b.\nb A 192.0.2.1 ; c\nb MX 1 m\nb TXT \"a; b\" \"\"\n::1 c d",
        ),
        (
            "kind = 'patterns'\nliterals = ['evil']\nregexes = ['G[A-Z]T /(a|e)+']",
            "",
        ),
    ];
    let chains = (0..chains::COUNT).map(|number| [chains::chain(number), String::new()]);
    let files = files.map(|(stage, file)| [format!("[[stage]]\n{stage}"), file.into()]);
    chains.chain(files).map(|it| join(&[], &it)).collect()
}
