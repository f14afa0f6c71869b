//! Each fuzz target on its seeds, and on a few edits of them.

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, TestRunner};

fn run(check: fn(&[u8]) -> Option<()>, seeds: &[Vec<u8>], cases: u32) {
    for seed in seeds {
        assert!(check(seed).is_some(), "refused: {}", seed.escape_ascii());
    }
    let byte = prop_oneof![any::<u8>(), 0..9_u8, b' '..b'~'];
    let edits = prop::collection::vec((any::<Index>(), 0..4, byte), 1..4);
    let config = Config {
        cases,
        failure_persistence: None,
        ..Config::default()
    };
    let result = TestRunner::new(config).run(&(0..seeds.len(), edits), |(seed, edits)| {
        let mut input = seeds[seed].clone();
        for (at, edit, byte) in edits {
            let at = at.index(input.len());
            match edit {
                0 => input.insert(at, byte),
                1 => _ = input.remove(at),
                _ => input[at] = byte,
            }
        }
        check(&input);
        Ok(())
    });
    result.unwrap();
}

macro_rules! targets {
    ($($name:ident: $cases:literal,)*) => {$(
        #[test]
        fn $name() {
            run(ravelin_fuzz::$name::check, &ravelin_fuzz::$name::seeds(), $cases);
        }
    )*};
}

targets! {
    aggregate: 200,
    capture: 200,
    config: 40,
    control: 500,
    dns: 100,
    endpoint: 100,
    esp: 100,
    filter: 100,
    frames: 40,
    headers: 500,
    http: 40,
    link: 100,
    macsec: 200,
    reassembly: 100,
    rules: 40,
    session: 40,
    state: 30,
    tls: 40,
}

/// Only the fuzz target can play an instance that lies.
#[test]
fn a_gateway_refuses_a_grant_of_datagrams_too_short_for_any_path() {
    let mut seed = ravelin_fuzz::session::seeds().pop().unwrap();
    // After the choice, the variant, the gateway, the generation, the workers and the sharing.
    assert_eq!(postcard::from_bytes(&seed[6..]), Ok(1400_u16));
    seed.splice(6..8, [0]);
    assert_eq!(ravelin_fuzz::session::check(&seed), None);
}
