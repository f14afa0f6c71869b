//! The buffers of HTTP, TLS, DNS and SSH: traffic that fires each, and traffic that must not.

use ravelin::Detail;

use crate::rig::*;
use crate::samples::*;

fn target(uri: &str) -> Frames {
    tcp(format!("GET {uri} HTTP/1.1\r\nHost: a\r\n\r\n"))
}

fn header(lines: &str) -> Frames {
    tcp(format!("GET / HTTP/1.1\r\n{lines}\r\n\r\n"))
}

fn post(body: &str) -> Frames {
    tcp(format!(
        "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    ))
}

fn answer(response: impl AsRef<[u8]>) -> Frames {
    talk(80, &[GET, response.as_ref()])
}

fn answer_with(headers: &str, body: &str) -> Frames {
    answer(response(headers, body.as_bytes()))
}

#[test]
#[rustfmt::skip]
fn http_requests() {
    check([
        (r#"http (content:"evil";"#, target("/evil"), tcp("not HTTP, and evil\n")),
        (r#"tcp (app-layer-protocol:http;"#, target("/"), tcp("SSH-2.0-a\r\n")),
        (r#"http (http.method; content:"POST";"#, post("a"), target("/POST")),
        (r#"tcp (content:"POST"; http_method;"#, post("a"), target("/POST")),
        (r#"http (http.request_line; content:"GET /a HTTP/1.1"; bsize:15;"#, target("/a"), target("/b")),
        (r#"http (http.protocol; content:"1.0";"#, tcp("GET / HTTP/1.0\r\n\r\n"), target("/1.0")),
        (r#"http (http.uri; content:"/a/c?d=e f"; bsize:10;"#, target("/%61//b/.././c?d=e%20f"), header("X: /a/c?d=e f")),
        (r#"http (http.uri; content:"/a/b"; startswith;"#, target(r"http://h/%u0061\b"), target("/%2561/b")),
        (r#"tcp (content:"/a"; http_uri; content:"b"; http_uri; within:1;"#, target("/ab"), target("/a.b")),
        (r#"tcp (uricontent:"/a"; nocase;"#, target("/A"), post("/a")),
        (r#"tcp (content:"/a"; http_uri; isdataat:!1,relative;"#, target("/a"), target("/ab")),
        (r#"tcp (content:"/a"; http_uri; content:"X-Y";"#, tcp("GET /a HTTP/1.1\r\nX-Y: 1\r\n\r\n"), target("/a")),
        (r#"tcp (pcre:"/^\/a$/U";"#, target("/%61"), target("/ab")),
        (r#"http (http.uri.raw; content:"%61";"#, target("/%61"), target("/a")),
        (r#"tcp (content:"%61"; http_raw_uri;"#, target("/%61"), target("/a")),
        (r#"http (http.uri; content:"/a b"; endswith; http.protocol; bsize:8;"#, target("/a b"), target("/a")),
        (r#"http (http.uri; base64_decode:offset 1; base64_data; content:"evil"; http.uri; content:"?a";"#, target("/ZXZpbA?a"), target("/ZXZpbA?b")),
        (r#"http (urilen:2;"#, target("/%61"), target("/ab")),
        (r#"http (urilen:>3,raw;"#, target("/%61"), target("/ab")),
        (r#"http (http.host; content:"a.com"; bsize:5;"#, header("Host: A.com"), header("Host: ba.com")),
        (r#"tcp (content:"a.com"; http_host; endswith;"#, header("Host: a.com:80"), header("X: a.com")),
        (r#"http (http.host; content:"b"; bsize:1;"#, target("http://u@B:1/"), target("/b")),
        (r#"http (http.host.raw; content:"A:80";"#, header("Host: A:80"), header("Host: a:80")),
        (r#"http (http.user_agent; content:"curl"; startswith;"#, header("user-agent:  curl"), header("X: curl")),
        (r#"tcp (content:!"curl"; http_user_agent;"#, header("User-Agent: wget"), header("X: 1")),
        (r#"http (http.header; content:"X: 1, 2 3|0d 0a|";"#, header("X:1\r\nY: 0\r\nx: 2\r\n 3"), header("X: 1")),
        (r#"tcp (content:"a=b"; http_header;"#, header("X: a=b"), header("Cookie: a=b")),
        (r#"http (flow:to_server; http.header.raw; content:"X:1|0d 0a 0d 0a|";"#, header("X:1"), header("X: 1")),
        (r#"tcp (flow:to_server; content:"X:1"; http_raw_header;"#, header("X:1"), header("X: 1")),
        (r#"http (http.header_names; content:"|0d 0a|A|0d 0a|B|0d 0a 0d 0a|"; startswith;"#, header("A: 1\r\nB: 2"), header("B: 1\r\nA: 2")),
        (r#"http (http.request_header; content:"A: 1"; bsize:4; http.request_header; content:"B: 2";"#, header("B: 2\r\nA: 1"), header("A: 1")),
        (r#"http (http.start; content:"1.1|0d 0a|A: 1|0d 0a 0d 0a|"; endswith;"#, header("A: 1"), header("A: 1\r\nB: 2")),
        (r#"http (http.cookie; content:"a=b"; startswith;"#, header("Cookie: a=b"), header("X: a=b")),
        (r#"tcp (content:"a=b"; http_cookie;"#, answer_with("Set-Cookie: a=b\r\n", ""), header("X: a=b")),
        (r#"http (http.accept; content:"x";"#, header("Accept: x"), header("Accept-Encoding: x")),
        (r#"http (http.accept_enc; content:"x";"#, header("Accept-Encoding: x"), header("Accept: x")),
        (r#"http (http.accept_lang; content:"x";"#, header("Accept-Language: x"), header("Accept: x")),
        (r#"http (http.referer; content:"x";"#, header("Referer: x"), header("Accept: x")),
        (r#"http (http.connection; content:"x";"#, header("Connection: x"), header("Accept: x")),
        (r#"http (http.content_type; content:"x";"#, header("Content-Type: x"), header("Accept: x")),
        (r#"http (http.content_len; byte_test:0,>,2,0,string,dec;"#, post("abc"), post("ab")),
        (r#"http (http.request_body; content:"a=b"; startswith;"#, post("a=b"), target("/a=b")),
        (r#"tcp (content:"a=b"; http_client_body; pcre:"/b$/P";"#, post("a=b"), post("a=bc")),
        (r#"http (http.uri; content:"/a"; pkt_data; content:"GET";"#, target("/a"), target("/b")),
    ]);
}

#[test]
#[rustfmt::skip]
fn http_responses() {
    let missing = || answer("HTTP/1.0 404 Not Found\r\n\r\nOK 200");
    let chunked = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2;x\r\nev\r\n2\r\nil\r\n0\r\nA: b\r\n\r\n";
    check([
        (r#"http (http.stat_code; content:"200";"#, answer_with("", ""), missing()),
        (r#"tcp (content:"404"; http_stat_code;"#, missing(), answer_with("", "404")),
        (r#"http (http.stat_msg; content:"Not Found"; bsize:9;"#, missing(), answer_with("", "Not Found")),
        (r#"tcp (content:"OK"; http_stat_msg;"#, answer_with("", ""), missing()),
        (r#"http (http.response_line; content:"1.0 404";"#, missing(), answer_with("", "1.0 404")),
        (r#"http (http.server; content:"x";"#, answer_with("Server: x\r\n", ""), answer_with("A: x\r\n", "")),
        (r#"http (http.location; content:"x";"#, answer_with("Location: x\r\n", ""), answer_with("A: x\r\n", "")),
        (r#"http (http.response_header; content:"A: x"; bsize:4;"#, answer_with("A: x\r\n", ""), header("A: x")),
        (r#"http (file.data; content:"MZ"; startswith;"#, answer_with("", "MZ.."), answer_with("", ".MZ.")),
        (r#"tcp (file_data; content:"evil"; bsize:4;"#, answer(chunked), answer_with("A: evil\r\n", "good")),
        (r#"http (http.response_body; content:"200"; endswith;"#, missing(), answer_with("", "200.")),
        (r#"tcp (content:"a"; http_server_body;"#, answer_with("", "a"), post("a")),
        (r#"http (file.data; content:"a"; content:!"z";"#, answer_with("", &"a".repeat(5000)), answer_with("", &("a".repeat(5000) + "z"))),
    ]);
}

#[test]
#[rustfmt::skip]
fn transforms() {
    check([
        (r#"http (http.host; dotprefix; content:".a.com"; endswith;"#, header("Host: a.com"), header("Host: ba.com")),
        (r#"http (http.uri; to_lowercase; content:"/ab";"#, target("/aB"), target("/aC")),
        (r#"http (http.uri; to_uppercase; content:"/AB";"#, target("/aB"), target("/aC")),
        (r#"http (http.header; header_lowercase; content:"ab: C";"#, header("AB: C"), header("AB: c")),
        (r#"http (http.request_body; strip_whitespace; content:"ab";"#, post("a \t b"), post("a.b")),
        (r#"http (http.request_body; compress_whitespace; content:"a b";"#, post("a   b"), post("ab")),
        (r#"http (http.request_body; url_decode; content:"a b/";"#, post("a+b%2f"), post("a+b%2g")),
        (r#"http (http.host; to_md5; content:"|0cc175b9c0f1b6a8|";"#, target("/"), header("Host: b")),
        (r#"http (http.host; to_sha1; content:"|86f7e437faa5a7fc|";"#, target("/"), header("Host: b")),
        (r#"http (http.host; to_sha256; content:"|ca978112ca1bbdca|";"#, target("/"), header("Host: b")),
    ]);
}

#[test]
#[rustfmt::skip]
fn tls_dns_and_others() {
    let tls = |name, minor, issuer, subject| talk(443, &[&client_hello(name), &server_hello(minor, issuer, subject)]);
    let (one, other) = (|| tls("a.com", 3, "ca", "a"), || tls("b.org", 1, "a", "ca"));
    let dns = |name| vec![udp_to(53, &query(name))];
    let ssh = |banner: &[u8]| talk(22, &[banner, b"SSH-2.0-server\r\n"]);
    let starttls = |answer: &[u8]| talk(25, &[b"", b"220 a\r\n", b"STARTTLS\r\n", answer, &client_hello("a")]);
    let mut update = query("a.com");
    update[2] = 5 << 3;
    check([
        (r#"tls (tls.sni; content:"a.com"; bsize:5;"#, one(), other()),
        (r#"tcp (tls_sni; content:"a.com";"#, one(), target("/a.com")),
        (r#"tls (tls.cert_subject; content:"C=US, CN=a"; bsize:10;"#, one(), other()),
        (r#"tls (tls_cert_issuer; content:"C=US, CN=ca";"#, one(), other()),
        (r#"tls (tls.subject:"CN=ca";"#, other(), one()),
        (r#"tls (tls.issuerdn:"CN=ca";"#, one(), other()),
        (r#"tls (tls.cert_serial; content:"00:AB:61";"#, one(), other()),
        (r#"tls (tls.cert_fingerprint; content:"c0:70:eb:88:bf:ae:c0:e7:82:5b:03:0d:b8:a6:2b:9b:87:89:95:87";"#, one(), other()),
        (r#"tls (tls.certs; content:"|02 03 00 ab|a";"#, one(), other()),
        (r#"tls (flow:to_client; tls.version:1.0;"#, other(), one()),
        (r#"tls (flow:to_client; ssl_version:tls1.1,tls1.2;"#, one(), other()),
        (r#"tls (ssl_state:server_hello;"#, one(), talk(443, &[&client_hello("a")])),
        (r#"tls (ja3.string; content:"771,47-53,0-10-11,23,0"; bsize:22;"#, one(), target("/")),
        (r#"tls (ja3.hash; content:"006a81f4d6547da182f207bf21799f0d";"#, one(), target("/")),
        (r#"tls (ja3s.string; content:"771,47,65281";"#, one(), other()),
        (r#"tls (ja3s.hash; content:"573a9f3f80037fb40d481e2054def5bb";"#, one(), other()),
        (r#"dns (dns.query; content:"www.a.com"; bsize:9;"#, dns("www.a.com"), dns("www.a.comx")),
        (r#"dns (dns_query; content:"a.com"; nocase;"#, talk(53, &[&counted(2, &query("A.com"))]), udp(query("a.com"))),
        (r#"dns (dns.opcode:5;"#, vec![udp_to(53, &update)], dns("a.com")),
        (r#"ssh (ssh.proto; content:"1.99";"#, ssh(b"SSH-1.99-a\r\n"), ssh(b"SSH-2.0-1.99\r\n")),
        (r#"ssh (ssh.software; content:"PuTTY"; startswith;"#, ssh(b"SSH-2.0-PuTTY\r\n"), ssh(b"SSH-2.0-a\r\n")),
        (r#"smtp (content:"VRFY";"#, talk(25, &[b"", b"220 a\r\n", b"EHLO b\r\n", b"250 c\r\n", b"VRFY d\r\n"]), target("/VRFY")),
        (r#"ftp (content:"root";"#, talk(21, &[b"", b"220 a\r\n", b"USER root\r\n"]), target("/root")),
        (r#"ftp (content:"root";"#, talk(21, &[b"", b"220 a\r\n", b"FEAT\r\n", b"211 b\r\n", b"\x16\x03\x01..\x01\r\nUSER root\r\n"]), target("/root")),
        (r#"tls (tls.sni; content:"a";"#, starttls(b"220 go\r\n"), starttls(b"454 no\r\n")),
        (r#"smb (content:".ps1";"#, talk(445, &[b"\0\0\0\x08\xfeSMB.ps1"]), target("/.ps1")),
    ]);
}

#[test]
fn compressed_bodies_are_inspected_however_they_are_cut() {
    let mut harness = start(
        r#"alert http any any -> any any (file.data; content:"9998 9999 evil"; endswith; sid:1;)"#,
        "",
    );
    let body: String = (8000..10_000)
        .map(|number| format!("{number} "))
        .chain(["evil".into()])
        .collect();
    let mislabelled = ("gzip", b"9998 9999 evil".to_vec());
    for (encoding, bytes) in compressed(body.as_bytes()).into_iter().chain([mislabelled]) {
        let response = response(&format!("Content-Encoding: {encoding}\r\n"), &bytes);
        for size in [3, 1400] {
            assert_eq!(
                play(&mut harness, &talk_cut(80, &[GET, &response], size)),
                [1],
                "{encoding}"
            );
        }
    }
}

#[test]
fn each_message_of_a_connection_is_its_own_transaction() {
    let rules = r#"
        alert http any any -> any any (http.uri; content:"/a"; sid:1;)
        alert http any any -> any any (http.method; content:"HEAD"; http.uri; content:"/b"; sid:2;)
        alert http any any -> any any (http.stat_code; content:"404"; sid:3;)"#;
    let requests = b"HEAD /a HTTP/1.1\r\n\r\nPOST /b HTTP/1.1\r\nContent-Length: 19\r\n\r\nGET /a HTTP/1.1\r\n\r\nGET /a HTTP/1.1\n\n";
    let responses = b"HTTP/1.1 200 OK\r\nContent-Length: 500\r\n\r\nHTTP/1.1 100 Continue\r\n\r\n\
                      HTTP/1.1 404 No\r\nContent-Length: 0\r\n\r\nHTTP/1.1 404 No\r\n\r\nHTTP/1.1 404 No\r\n\r\n";
    let mut harness = start(rules, "");
    for size in [1, 1400] {
        assert_eq!(
            play(&mut harness, &talk_cut(80, &[requests, responses], size)),
            [1, 1, 3, 3]
        );
    }
}

#[test]
fn a_bit_set_on_a_header_holds_for_the_uri_of_the_same_request() {
    let rules = r#"
        alert http any any -> any any (flowbits:isset,java; http.uri; content:"/"; sid:1;)
        alert http any any -> any any (flowbits:isnotset,java; http.uri; content:"/"; sid:2;)
        alert http any any -> any any (http.user_agent; content:"Java"; flowbits:set,java; noalert; sid:3;)"#;
    let mut harness = start(rules, "");
    assert_eq!(play(&mut harness, &header("User-Agent: Java")), [1]);
    assert_eq!(play(&mut harness, &header("X: Java")), [2]);
}

#[test]
fn tls_is_followed_through_a_proxy_and_left_alone_once_encrypted() {
    let rules = r#"
        alert tls any any -> any any (tls.sni; content:"a.com"; sid:1;)
        alert tcp any any -> any any (content:"evil"; sid:2;)"#;
    let data = |text: &[u8]| [vec![23, 3, 3], counted(2, text)].concat();
    let (hello, answer) = (client_hello("a.com"), server_hello(3, "ca", "a"));
    let proxy = [
        &b"CONNECT a:443 HTTP/1.1\r\n\r\n"[..],
        b"HTTP/1.1 200 OK\r\n\r\n",
    ];
    let frames = talk(
        3128,
        &[
            proxy[0],
            proxy[1],
            &hello,
            &answer,
            &data(b"."),
            &data(b"."),
            &data(b"evil"),
        ],
    );
    assert_eq!(play(&mut start(rules, ""), &frames), [1]);
}

#[test]
fn a_hello_after_connect_or_starttls_is_seen_however_it_is_cut() {
    let rule = r#"alert tls any any -> any any (tls.sni; content:"a.com"; sid:1;)"#;
    let (mut harness, hello) = (start(rule, ""), client_hello("a.com"));
    let proxy: &[&[u8]] = &[
        b"CONNECT a:443 HTTP/1.1\r\n\r\n",
        b"HTTP/1.1 200 OK\r\n\r\n",
        &hello,
    ];
    let mail: &[&[u8]] = &[b"", b"220 a\r\n", b"STARTTLS\r\n", b"220 b\r\n", &hello];
    for (port, turns) in [(3128, proxy), (25, mail)] {
        for size in 1..8 {
            let sids = play(&mut harness, &talk_cut(port, turns, size));
            assert_eq!(sids, [1], "port {port}, in segments of {size}");

            // The server speaks in between, so that the rest acknowledges something new.
            let (start, rest) = hello.split_at(size);
            let interrupted = [&turns[..turns.len() - 1], &[start, b"\r\n", rest]].concat();
            let sids = play(&mut harness, &talk(port, &interrupted));
            assert_eq!(sids, [1], "port {port}, interrupted after {size}");
        }
    }
    let stray = [&mail[..4], &[b"\x16", b"220 c\r\n", &hello]].concat();
    assert_eq!(play(&mut harness, &talk(25, &stray)), [1]);
}

#[test]
fn an_alert_describes_its_rule_and_its_request() {
    let rule = r#"alert http any any -> any any (msg:"a \"b\"\; c"; http.host; content:"a"; classtype:trojan-activity; gid:2; sid:7; rev:3;)"#;
    let mut harness = start(rule, "");
    target("/x")
        .iter()
        .for_each(|frame| _ = harness.send(frame));
    let [alert] = &harness.alerts()[..] else {
        panic!("one alert")
    };
    assert_eq!(
        (alert.gid, alert.sid, alert.rev, alert.severity),
        (2, 7, 3, 1)
    );
    assert_eq!(
        (&*alert.message, &*alert.category),
        ("a \"b\"; c", "A Network Trojan was detected")
    );
    assert_eq!(alert.endpoints.unwrap().destination, (SERVER, 80).into());
    assert!(
        alert.details.contains(&(Detail::HttpUrl, b"/x".to_vec())),
        "{alert:?}"
    );
}
