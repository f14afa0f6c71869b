//! Configurations that between them have every stock stage. Their tables are small, so they fill.

use crate::hostile::MARKER;

const PORTS: &str = "port = [
    { addresses = ['10.0.0.1/24', '2001:db8::1/64'], mac = '04:04:04:04:04:04' },
    { addresses = ['192.0.2.2/24', '2001:db8:1::1/64'], mac = '04:04:04:04:04:04', side = 'outside', mtu = 1280 },
]";

const ROUTER: &str = "{ kind = 'router', routes = [
    '10.0.0.0/25 port 0 via 02:00:00:00:00:01', '2001:db8::/65 port 0 via 02:00:00:00:00:01',
    '0.0.0.0/0 port 1 via 02:00:00:00:00:02', '::/0 port 1 via 02:00:00:00:00:02',
] }";

/// Each rule makes the detector fill one more buffer.
const RULES: [(&str, &str); 12] = [
    ("http", "http.uri; content:\"/passwd\";"),
    ("http", "http.host; dotprefix; content:\".example\";"),
    ("http", "http.cookie; url_decode; pcre:\"/(a+)=\\1/\";"),
    ("http", "http.header_names; content:\"Referer\";"),
    (
        "http",
        "http.request_body; content:\"=\"; base64_decode:relative; base64_data; content:\"root\";",
    ),
    ("http", "file.data; content:\"hello\";"),
    ("tls", "tls.sni; content:\"example\";"),
    ("tls", "ja3.string; content:\"771,\";"),
    ("tls", "tls.cert_subject; content:\"CN=\";"),
    ("dns", "dns.query; content:\"example\";"),
    ("ssh", "ssh.software; content:\"Open\";"),
    (
        "tcp",
        "content:\"|16 03|\"; byte_jump:2,1,relative; byte_test:1,>,0,0,relative;",
    ),
];

/// Each with a name.
pub(super) fn all() -> Vec<(&'static str, String)> {
    let rule = |(sid, (protocol, options))| {
        format!("'alert {protocol} any any -> any any (msg:\"{MARKER}\"; {options} sid:{sid};)',\n")
    };
    let rules: String = (1..).zip(RULES).map(rule).collect();
    let drop = format!("'drop tcp any any -> any any (content:\"{MARKER}\"; sid:99;)'");
    let key = hex::encode(format!("{MARKER}-16"));
    let esp = "local = '192.0.2.2', remote = '198.51.100.7', from = 'inside'";
    let gcm = format!("spi = 4097, cipher = 'aes-128-gcm', key = '{key}01020304'");
    let cbc = format!(
        "spi = 4098, udp = true, cipher = 'aes-128-cbc', key = '{key}', \
         integrity = 'hmac-sha256-128', integrity_key = '{key}{key}'"
    );
    let macsec = format!("cipher = 'gcm-aes-128', sci = '0200000000010001', key = '{key}'");
    // Or connections whose close was damaged would keep the tables full, and all else out.
    let soon = "timeouts = { tcp = 600 }";
    let chains = [
        (
            "detector",
            format!(
                "{{ kind = 'ids', max_flows = 512, memory_mib = 4, midstream = true, \
                    verify_checksums = false, rules = [{rules}] }},
                {{ kind = 'patterns', literals = ['{MARKER}'], regexes = ['(?i)host:\\s+\\w'] }},
                {{ kind = 'ids', max_flows = 512, memory_mib = 4, rules = [{rules}{drop}] }},
                {{ kind = 'counter' }}, {{ kind = 'mirror' }}"
            ),
        ),
        (
            "office",
            format!(
                "{{ kind = 'dns-cache', max_answers = 64, records = ['*.ads.example NXDOMAIN'] }},
                {{ kind = 'firewall', max_flows = 512, {soon}, default = 'allow', rules = [
                    'allow established', 'drop invalid', 'reject port 22 or ip proto 47'] }},
                {{ kind = 'rate-limit', by = 'flow', max_keys = 512, packets_per_second = 1000 }},
                {{ kind = 'nat', max_flows = 512, {soon}, forwards = ['tcp 443 to 10.0.0.2:443'] }},
                {ROUTER}"
            ),
        ),
        (
            "balancer",
            format!(
                "{{ kind = 'balancer', address = '198.51.100.7', max_flows = 512, hash_key = '{MARKER}',
                    backends = [{{ address = '10.0.0.2' }}, {{ address = '10.0.0.3' }}],
                    check = {{ kind = 'http', port = 80, fall = 100 }} }},
                {ROUTER}"
            ),
        ),
        (
            "switch",
            "{ kind = 'switch', vlans = [{ id = 1, untagged = [0, 1] },
                { id = 7, tagged = [0, 1] }] }"
                .into(),
        ),
        (
            "flow-switch",
            "{ kind = 'flow-switch', entries = [
                'priority=3,tcp,actions=mod_nw_src:10.9.9.9,mod_tp_dst:81,dec_ttl,output:1',
                'priority=2,udp6,actions=mod_vlan_vid:7,mod_tp_src:1,flood',
                'priority=1,actions=strip_vlan,in_port'] }"
                .into(),
        ),
        (
            "esp",
            format!(
                "{{ kind = 'esp-seal', {esp}, sa = [{{ {gcm}, match = 'ip' }}, {{ {cbc} }}] }},
                {{ kind = 'esp-open', from = 'outside', sa = [{{ {gcm} }}, {{ {cbc} }}] }}"
            ),
        ),
        (
            "macsec",
            format!(
                "{{ kind = 'macsec-seal', from = 'inside', {macsec} }},
                {{ kind = 'macsec-open', from = 'outside', {macsec} }}, {{ kind = 'wire' }}"
            ),
        ),
    ];
    let config = |(name, stages)| (name, format!("{PORTS}\nstage = [\n{stages}\n]\n"));
    chains.map(config).into()
}
