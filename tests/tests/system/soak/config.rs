//! An office's chain. Tables are small and timeouts short, so that they settle during the warm-up.

/// Each `edition` has other rules, and a stage that no other has.
pub(super) fn office(edition: u64) -> String {
    let port = 10_000 + edition % 50_000;
    format!(
        r#"
[[port]]
kind = "tunnel"

[[stage]]
kind = "counter"

[[stage]]
kind = "firewall"
rules = [
    "allow established",
    "drop invalid",
    "drop tcp dst port 23",
    "drop tcp dst port {port}",
    "allow from inside",
]
max_flows = 32768
timeouts = {{ tcp_opening = 10, tcp_closed = 5, udp_opening = 10, udp = 10, icmp = 10 }}

[[stage]]
kind = "ids"
max_flows = 1024
memory_mib = 4
rules = [
    'alert http any any -> any any (msg:"passwd"; http.uri; content:"/passwd"; sid:1;)',
    'alert dns any any -> any any (msg:"name"; dns.query; content:"bad{port}"; sid:{port};)',
]

[[stage]]
kind = "dns-cache"
max_answers = 128

[[stage]]
kind = "rate-limit"
by = "flow"
max_keys = 1024
packets_per_second = 100_000

[[stage]]
kind = "patterns"
name = "patterns-{port}"
regexes = ['(?i)union\s+select {port}']

[[stage]]
kind = "nat"
pool = ["192.0.2.9"]
max_flows = 32768
timeouts = {{ tcp_opening = 10, tcp_closed = 5, udp = 10, dns = 10, icmp = 10 }}
"#
    )
}
