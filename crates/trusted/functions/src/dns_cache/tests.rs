use std::net::IpAddr;
use std::time::Duration;

use ravelin::Mac;
use ravelin::build::Frame;
use ravelin::headers::Ip;
use ravelin::headers::dns::{Message, NameBuf, RecordType, Reply, ResponseCode, Section};
use ravelin::test::{Config, Harness};

const STAGE: &str = "[[stage]]\nkind = 'dns-cache'\n";
const CLIENT: [u8; 4] = [10, 0, 0, 2];
const SERVER: [u8; 4] = [192, 0, 2, 53];
const SECOND: Duration = Duration::from_secs(1);

fn cache(keys: &str) -> Harness {
    Harness::from_catalog(format!("{STAGE}{keys}"), crate::catalog()).unwrap()
}

fn query(id: u8, name: &str, kind: RecordType) -> Vec<u8> {
    let mut query = vec![0, id, 1, 0, 0, 1, 0, 0, 0, 0, 0, 0];
    query.extend(name.parse::<NameBuf>().unwrap().name().octets());
    [query, kind.0.to_be_bytes().to_vec(), vec![0, 1]].concat()
}

fn response(
    query: &[u8],
    code: ResponseCode,
    records: &[(Section, RecordType, u32, &[u8])],
) -> Vec<u8> {
    let (query, mut buffer) = (Message::parse(query).unwrap(), [0; Reply::MAX_LEN]);
    let mut reply = Reply::new(&mut buffer, &query, code);
    for &(section, kind, ttl, data) in records {
        reply.record(
            section,
            query.questions().next().unwrap().name,
            kind,
            ttl,
            data,
        );
    }
    reply.finish().to_vec()
}

fn address(query: &[u8], ttl: u32) -> Vec<u8> {
    response(
        query,
        ResponseCode::NO_ERROR,
        &[(Section::Answer, RecordType::A, ttl, &[1, 2, 3, 4])],
    )
}

fn udp(from: (impl Into<IpAddr>, u16), to: (impl Into<IpAddr>, u16), data: &[u8]) -> Vec<u8> {
    let (mut frame, header) = (vec![0; 1400], Frame::new(Mac([2; 6]), Mac([4; 6])));
    let length = header
        .ip(from.0, to.0)
        .udp(&mut frame, from.1, to.1, data)
        .unwrap();
    frame[..length].to_vec()
}

/// The cache's own reply as `CODE NAME TTL TYPE DATA; …`, or `None` if the query went on.
fn ask_at(cache: &mut Harness, server: [u8; 4], query: &[u8]) -> Option<String> {
    let frame = udp((CLIENT, 4000), (server, 53), query);
    let [sent] = &cache.send(&frame)[..] else {
        panic!("one frame leaves")
    };
    if sent.port == 1 {
        assert_eq!(sent.bytes, frame);
        return None;
    }
    let ip = Ip::from_frame(&sent.bytes).unwrap().unwrap();
    assert!(ip.has_valid_checksums());
    assert_eq!(
        (ip.source(), ip.ports()),
        (server.into(), Ok(Some((53, 4000))))
    );
    let reply = Message::parse(ip.udp().unwrap().unwrap().payload()).unwrap();
    assert_eq!(reply.bytes()[..2], query[..2]);
    let rows = reply.records().map(Result::unwrap);
    let rows = rows.map(|it| {
        format!(
            "{} {} {} {}",
            it.name,
            it.ttl,
            it.kind,
            it.data.escape_ascii()
        )
    });
    Some(format!(
        "{} {}",
        reply.code().0,
        rows.collect::<Vec<_>>().join("; ")
    ))
}

fn ask(cache: &mut Harness, name: &str, kind: RecordType) -> Option<String> {
    ask_at(cache, SERVER, &query(9, name, kind))
}

fn answer(cache: &mut Harness, response: &[u8]) {
    let frame = udp((SERVER, 53), (CLIENT, 4000), response);
    assert_eq!(cache.send_on(1, &frame)[0].bytes, frame);
}

fn learn(cache: &mut Harness, name: &str, ttl: u32) {
    let query = query(1, name, RecordType::A);
    assert_eq!(ask_at(cache, SERVER, &query), None);
    answer(cache, &address(&query, ttl));
}

#[test]
fn an_answer_serves_until_its_time_is_up() {
    let mut cache = cache("max_ttl = 100");
    learn(&mut cache, "a.example", 60);
    learn(&mut cache, "b.example", 1000);
    cache.advance(59 * SECOND);
    assert_eq!(
        ask(&mut cache, "A.eXample", RecordType::A).unwrap(),
        r"0 A.eXample 1 A \x01\x02\x03\x04"
    );
    assert_eq!(ask(&mut cache, "a.example", RecordType::AAAA), None);
    cache.advance(SECOND);
    assert_eq!(ask(&mut cache, "a.example", RecordType::A), None);
    cache.advance(40 * SECOND);
    let counts = ["hits", "misses", "answers"].map(|it| cache.read("dns-cache", it).unwrap());
    assert_eq!(counts, ["1", "4", "0"]);
}

#[test]
fn only_the_answer_to_a_question_that_was_seen_is_kept() {
    let asked = query(1, "bank.example", RecordType::A);
    let good = address(&asked, 60);
    let mut damaged = udp((SERVER, 53), (CLIENT, 4000), &good);
    *damaged.last_mut().unwrap() ^= 1;
    let forgeries = [
        (
            1,
            udp(
                (SERVER, 53),
                (CLIENT, 4000),
                &address(&query(2, "bank.example", RecordType::A), 60),
            ),
        ),
        (
            1,
            udp(
                (SERVER, 53),
                (CLIENT, 4000),
                &address(&query(1, "other.example", RecordType::A), 60),
            ),
        ),
        (1, udp((SERVER, 53), (CLIENT, 4001), &good)),
        (1, udp(([192, 0, 2, 54], 53), (CLIENT, 4000), &good)),
        (0, udp((SERVER, 53), (CLIENT, 4000), &good)),
        (1, damaged),
    ];
    let mut cache = cache("");
    ask_at(&mut cache, SERVER, &asked);
    assert_eq!(cache.send_batch(forgeries).len(), 6);
    assert_eq!(
        ["answers", "unasked"].map(|it| cache.read("dns-cache", it).unwrap()),
        ["0", "4"]
    );
    cache.advance(11 * SECOND);
    answer(&mut cache, &good);
    assert_eq!(cache.read("dns-cache", "answers").unwrap(), "0");

    learn(&mut cache, "bank.example", 60);
    assert_eq!(ask_at(&mut cache, [192, 0, 2, 54], &asked), None);
}

#[test]
fn denials_are_kept_by_their_soa_and_failures_are_not() {
    let soa = [&[0; 18][..], &30u32.to_be_bytes()].concat();
    let soa = (Section::Authority, RecordType::SOA, 500, &*soa);
    let record = |ttl| (Section::Answer, RecordType::A, ttl, &[0u8; 4][..]);
    for (code, records, seconds) in [
        (ResponseCode::NO_SUCH_NAME, vec![soa], 30),
        (ResponseCode::NO_ERROR, vec![soa], 30),
        (ResponseCode::NO_ERROR, vec![record(9), record(7)], 7),
        (ResponseCode::NO_SUCH_NAME, vec![], 0),
        (
            ResponseCode::NO_ERROR,
            vec![(Section::Authority, RecordType::NS, 9, &[0][..])],
            0,
        ),
        (ResponseCode::SERVER_FAILURE, vec![soa], 0),
        (ResponseCode::NO_ERROR, vec![record(0)], 0),
        (ResponseCode::NO_ERROR, vec![record(1 << 31)], 0),
        (ResponseCode::NO_ERROR, vec![record(9); 40], 0),
    ] {
        let (mut cache, query) = (cache(""), query(1, "x.example", RecordType::A));
        ask_at(&mut cache, SERVER, &query);
        answer(&mut cache, &response(&query, code, &records));
        let mut held = 0;
        while let Some(reply) = ask_at(&mut cache, SERVER, &query) {
            assert!(reply.starts_with(&code.0.to_string()));
            cache.advance(SECOND);
            held += 1;
        }
        assert_eq!(held, seconds, "{code:?} {records:?}");
    }
}

#[test]
fn a_query_for_signatures_or_for_a_subnet_gets_no_ordinary_answer() {
    let mut cache = cache("");
    learn(&mut cache, "a.example", 60);
    let mut extended = |flags: u8, options: &[u8]| {
        let mut query = query(1, "a.example", RecordType::A);
        query[11] = 1;
        query.extend([
            0,
            0,
            41,
            4,
            0,
            0,
            0,
            flags,
            0,
            0,
            options.len().try_into().unwrap(),
        ]);
        ask_at(&mut cache, SERVER, &[&query, options].concat())
    };
    assert!(
        extended(0, b"\0\x0a\0\x08a cookie")
            .unwrap()
            .ends_with("OPT ")
    );
    assert_eq!(extended(0x80, b""), None);
    assert_eq!(extended(0, b"\0\x0a\0\x01c\0\x08\0\x04\0\x01\0\0"), None);
}

#[test]
fn a_full_cache_gives_up_old_answers_and_never_mixes_them() {
    let mut cache = cache("max_answers = 8");
    let text = |number: u8| vec![b'a' + number % 26; 10 + usize::from(number) * 4];
    for number in 0..100 {
        let asked = query(1, &format!("n{number}"), RecordType::TXT);
        ask_at(&mut cache, SERVER, &asked);
        answer(
            &mut cache,
            &response(
                &asked,
                ResponseCode::NO_ERROR,
                &[(Section::Answer, RecordType::TXT, 60, &text(number))],
            ),
        );
        for earlier in number.saturating_sub(10)..=number {
            let expected = format!("0 n{earlier} 60 TXT {}", text(earlier).escape_ascii());
            match ask(&mut cache, &format!("n{earlier}"), RecordType::TXT) {
                Some(reply) => assert_eq!(reply, expected),
                None => assert!(earlier + 5 < number, "{earlier} is lost at {number}"),
            }
        }
    }
    assert_eq!(cache.read("dns-cache", "answers").unwrap(), "8");
}

#[test]
fn answers_outlive_a_reload_and_a_restart_and_age_meanwhile() {
    let mut first = cache("");
    learn(&mut first, "a.example", 100);
    learn(&mut first, "b.test", 100);
    learn(&mut first, "short.example", 20);
    first
        .reload(format!("{STAGE}records = ['10.0.0.9 printer']"))
        .unwrap();
    first.advance(10 * SECOND);
    let mut second =
        Harness::from_catalog(Config::new(STAGE).workers(3), crate::catalog()).unwrap();
    second.restore(&first.save().aged(30 * SECOND));
    assert!(
        ask(&mut second, "a.example", RecordType::A)
            .unwrap()
            .contains(" 60 A")
    );
    assert_eq!(ask(&mut second, "short.example", RecordType::A), None);
    second.write("dns-cache", "flush", "Example.").unwrap();
    assert_eq!(ask(&mut second, "a.example", RecordType::A), None);
    assert!(ask(&mut second, "b.test", RecordType::A).is_some());
}

#[test]
fn static_records_come_from_zone_lines_and_hosts_files() {
    let config = format!(
        "{STAGE}record_files = ['hosts']\nrecords = ['www.Corp 60 IN CNAME web.corp.', 'web.corp A 65.66.67.68 ; ours', \
         'corp MX 8224 m', 'corp TXT \"a; b\" \"\"', '*.ads.test NXDOMAIN', '*.b.ads.test A 97.97.97.97']"
    );
    let hosts =
        "\u{feff}# mine\r\n48.48.48.48\tone two\r\n48.48.48.48 one\r\nfe80::1%lo0 local\r\n";
    let mut cache =
        Harness::from_catalog(Config::new(&config).file("hosts", hosts), crate::catalog()).unwrap();
    for (name, kind, expected) in [
        (
            "WWW.corp",
            RecordType::A,
            Some(r"0 WWW.corp 60 CNAME \x03web\x04corp\x00; web.corp 300 A ABCD"),
        ),
        ("web.corp", RecordType::AAAA, Some("0 ")),
        ("corp", RecordType::MX, Some(r"0 corp 300 MX   \x01m\x00")),
        (
            "corp",
            RecordType::TXT,
            Some(r"0 corp 300 TXT \x04a; b\x00"),
        ),
        ("x.long.ads.test", RecordType::A, Some("3 ")),
        (
            "a.b.ads.test",
            RecordType::A,
            Some("0 a.b.ads.test 300 A aaaa"),
        ),
        ("one", RecordType::ANY, Some("0 one 300 A 0000")),
        ("ads.test", RecordType::A, None),
        ("other.corp", RecordType::A, None),
    ] {
        assert_eq!(ask(&mut cache, name, kind).as_deref(), expected, "{name}");
    }
}

#[test]
fn mistakes_in_static_records_are_named() {
    for (records, cause) in [
        ("'a A 1.2.3'", "`1.2.3` is not an IPv4 address"),
        ("'a..b A 1.2.3.4'", "a label has 1 to 63"),
        ("'a 1h A 1.2.3.4'", "not a TTL in seconds"),
        ("'a MX b'", "`MX` with 1 value(s)"),
        ("'a 60'", "has no type"),
        ("'$ORIGIN a.'", "write each name in full"),
        ("'a TXT \"b'", "not closed"),
        ("'a CNAME b'", "`b` needs static records"),
        ("'a CNAME b', 'b CNAME a'", "needs static records"),
        ("'a NXDOMAIN', 'a A 1.2.3.4'", "beside another record"),
    ] {
        let error =
            Harness::from_catalog(format!("{STAGE}records = [{records}]"), crate::catalog())
                .err()
                .unwrap()
                .to_string();
        assert!(
            error.starts_with("test.toml:3") && error.contains(cause),
            "{error}"
        );
    }
}

#[test]
fn a_lower_max_ttl_holds_for_the_answers_that_are_kept_already() {
    let mut cache = cache("");
    learn(&mut cache, "a.example", 100);
    cache.reload(format!("{STAGE}max_ttl = 5")).unwrap();
    assert!(ask(&mut cache, "a.example", RecordType::A).is_some());
    cache.advance(5 * SECOND);
    assert_eq!(ask(&mut cache, "a.example", RecordType::A), None);
}

#[test]
fn an_answer_from_a_tunnel_is_served_only_by_a_port_that_may_carry_it() {
    for clear_exit in [false, true] {
        let config = format!(
            "[[port]]\nside = 'inside'\nclear_exit = {clear_exit}\n\
             [[port]]\nside = 'outside'\nkind = 'tunnel'\n{STAGE}"
        );
        let mut cache = Harness::from_catalog(config, crate::catalog()).unwrap();
        let query = query(1, "secret.example", RecordType::A);
        assert_eq!(ask_at(&mut cache, SERVER, &query), None);
        let response = udp((SERVER, 53), (CLIENT, 4000), &address(&query, 100));
        assert_eq!(cache.send_on(1, &response).len(), usize::from(clear_exit));
        assert_eq!(ask_at(&mut cache, SERVER, &query).is_some(), clear_exit);
    }
}
