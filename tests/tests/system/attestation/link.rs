//! An enclave whose service is away, silent, or of another release.

use ravelin_control::{Bundle, Failure, FromEnclave, Request, Response, ToEnclave, frame};
use ravelin_evidence::handshake::{Decision, Hello};
use ravelin_service::bundle;
use ravelin_tests::Folder;

use ravelin_tests::Switch;

use super::peers::Mock;
use super::{Host, admitted, configure, policy, service};

#[test]
fn it_forwards_without_its_service_reconnects_and_stops_at_the_offline_limit() {
    let mut owner = service(policy());
    let switch = Switch::to(owner.address());
    let mut host = Host::start(switch.address, Some(owner.token()));
    let mut before = admitted(&mut owner);
    configure(&mut before, 3600);
    host.forwards(1);

    switch.turn(None);
    host.process.wait_for("dialling again");
    host.forwards(2);

    switch.turn(Some(owner.address()));
    let mut after = admitted(&mut owner);
    assert_eq!(after.key(), before.key());
    let answer = after.request(Request::Counters, drop);
    assert!(
        matches!(&answer, Ok(Response::Counters(c)) if c.sent >= 2),
        "{answer:?}"
    );

    configure(&mut after, 1);
    switch.turn(None);
    host.process.wait().failure("out of reach for longer");
}

#[test]
fn it_stops_in_good_order_while_its_service_says_nothing() {
    let owner = Mock::start();
    let host = Host::start(owner.address(), None);
    let _silent = owner.accept();
    let outcome = host.process.stop().success();
    assert!(!outcome.stderr.contains("force"), "{}", outcome.stderr);
}

#[test]
fn it_says_why_it_waits_and_keeps_trying() {
    let owner = Mock::start();
    let mut host = Host::start(owner.address(), None);
    assert!(
        owner
            .hear(Hello {
                oldest: 98,
                newest: 99
            })
            .is_err()
    );
    host.process.wait_for("the service versions 98 to 99");

    let newer = Hello {
        newest: Hello::OURS.newest + 1,
        ..Hello::OURS
    };
    let (mut session, _) = owner.hear(newer).unwrap();
    let reason = format!("{}the end", "long reason ".repeat(30));
    frame::write(&mut session, &Decision::Deferred(reason)).unwrap();
    host.process.wait_for("the end");

    let (mut session, _) = owner.hear(newer).unwrap();
    frame::write(&mut session, &Decision::Admitted).unwrap();
    host.process.wait_for("has admitted this instance");
}

#[test]
fn an_unknown_request_is_refused_and_an_oversized_one_ends_only_the_session() {
    let owner = Mock::start();
    let mut host = Host::start(owner.address(), None);
    let (mut session, _) = owner.hear(Hello::OURS).unwrap();
    frame::write(&mut session, &Decision::Admitted).unwrap();
    frame::write(&mut session, &(7_u64, 120_u32)).unwrap();
    frame::write(
        &mut session,
        &ToEnclave {
            id: 8,
            request: Request::Ping,
        },
    )
    .unwrap();
    let mut reply = || frame::read(&mut session, frame::MAX_MESSAGE).unwrap();
    assert!(matches!(
        reply(),
        FromEnclave::Reply {
            id: 7,
            result: Err(Failure::Refused(_))
        }
    ));
    assert!(matches!(
        reply(),
        FromEnclave::Reply {
            id: 8,
            result: Ok(Response::Done)
        }
    ));

    // The heap has room for this much, so only the limit can refuse it.
    let length = u32::try_from(frame::MAX_MESSAGE + 1).unwrap();
    std::io::Write::write_all(&mut session, &length.to_le_bytes()).unwrap();
    host.process.wait_for("is over the limit");
    owner.hear(Hello::OURS).unwrap();
}

#[test]
fn a_request_of_many_megabytes_gets_through() {
    let mut owner = service(policy());
    let _host = Host::start(owner.address(), Some(owner.token()));
    let folder = Folder::create();
    folder.write("rules.txt", "# a comment\n".repeat(700_000) + "allow tcp\n");
    let text = "[[stage]]\nkind = 'firewall'\ndefault = 'drop'\nrules_file = 'rules.txt'\n";
    let bundle: Bundle = bundle::read(&folder.write("large.toml", text)).unwrap();
    let answer = admitted(&mut owner).request(Request::Check(bundle), drop);
    assert!(matches!(answer, Ok(Response::Report(_))), "{answer:?}");
}
