//! What an enclave refuses even from its own service.

use ravelin_control::{Bundle, Configuration, Request};

use super::{Host, admitted, configure, policy, service};

fn request(text: &str, version: u64, rollback: bool) -> Request {
    let mut bundle = Bundle::default();
    bundle.main.text = text.into();
    Request::Configure(Configuration {
        bundle,
        version,
        rollback,
        offline_seconds: 3600,
        replay: false,
    })
}

#[test]
fn a_bad_or_older_configuration_leaves_the_running_one() {
    const DROP_ALL: &str = "[[stage]]\nkind = 'firewall'\ndefault = 'drop'\n";
    let mut owner = service(policy());
    let host = Host::start(owner.address(), Some(owner.token()));
    let mut instance = admitted(&mut owner);
    configure(&mut instance, 3600);

    // Sent directly: `ravelin cas` has a configuration checked before it asks to run it.
    let bad = request(&format!("{DROP_ALL}[[stage]]\nkind = 'wir'"), 2, false);
    let older = request(DROP_ALL, 0, false);
    for (mark, request, cause) in [(1, bad, "unknown kind"), (2, older, "is older")] {
        let refusal = instance.request(request, drop).unwrap_err().to_string();
        assert!(refusal.contains(cause), "{refusal}");
        host.forwards(mark);
    }
    instance.request(request(DROP_ALL, 0, true), drop).unwrap();
}

#[test]
fn a_live_instance_is_not_drained_which_would_move_its_clock() {
    let mut owner = service(policy());
    let _host = Host::start(owner.address(), Some(owner.token()));
    let mut instance = admitted(&mut owner);
    configure(&mut instance, 3600);
    let refusal = instance.request(Request::Drain, drop).unwrap_err();
    assert!(refusal.to_string().contains("only a replay"), "{refusal}");
}
