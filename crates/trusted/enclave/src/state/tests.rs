use ravelin_control::state::{Identity, Ticket};

use super::chunks::SEALED;
use super::*;

const SECRET: Secret = Secret([7; 32]);
const HEADER: Header = Header {
    identity: Identity {
        line: [1; 16],
        number: 2,
        salt: [3; 32],
    },
    binding: None,
};

fn file(header: &Header, lengths: &[usize]) -> Vec<u8> {
    let mut writer = Writer::new(Vec::new(), header, &SECRET).unwrap();
    for &length in lengths {
        let step = Step {
            stage: "edge".into(),
            kind: "nat".into(),
            bytes: vec![b'x'; length],
            records: 5,
            lost: 0,
        };
        writer.step(&step).unwrap();
    }
    let (file, size) = writer.finish().unwrap();
    assert_eq!(file.len() as u64, size);
    file
}

fn lengths(file: &[u8], secret: &Secret) -> io::Result<Vec<usize>> {
    let mut reader = Reader::new(file, &Header::read(&mut &*file)?, secret)?;
    let steps = std::iter::from_fn(|| reader.step().transpose());
    steps.map(|step| Ok(step?.bytes.len())).collect()
}

#[test]
fn steps_come_back_wherever_a_chunk_ends() {
    for length in (65_500..65_540).chain([0, Step::MAX_BYTES]) {
        for steps in [&[length][..], &[length, 3]] {
            assert_eq!(lengths(&file(&HEADER, steps), &SECRET).unwrap(), steps);
        }
    }
}

#[test]
fn any_change_is_refused() {
    let good = file(&HEADER, &[100_000, 50_000]);
    let refused = |bad: &[u8]| lengths(bad, &SECRET).is_err();
    let ends = (0..3).map(|chunk| Header::LENGTH + chunk * SEALED);
    for at in (0..Header::LENGTH).chain(ends).chain([good.len() - 1]) {
        let mut bad = good.clone();
        *bad.get_mut(at).unwrap() ^= 1;
        assert!(refused(&bad), "byte {at} changed");
        assert!(refused(good.split_at(at).0), "cut at {at}");
    }
    assert!(refused(&[&good, [0].as_slice()].concat()));
    let mut reordered = good.clone();
    let chunks = reordered.get_mut(Header::LENGTH + SEALED..).unwrap();
    chunks.rotate_left(SEALED);
    assert!(refused(&reordered));
    assert!(lengths(&good, &Secret([8; 32])).is_err());
}

#[test]
fn a_ticket_used_twice_gives_two_keys() {
    let ticket = Ticket {
        line: [1; 16],
        number: 2,
        secret: SECRET,
        bind_to_cpu: true,
    };
    let [first, second] = [(); 2].map(|()| file(&Header::fresh(&ticket), &[9]));
    assert_ne!(first.last_chunk::<64>(), second.last_chunk());
    assert_eq!(lengths(&second, &SECRET).unwrap(), [9]);
}

#[test]
fn each_chunk_has_a_nonce_of_its_own() {
    let file = file(&HEADER, &[100_000]);
    // Both chunks hold the same bytes here.
    let part = |chunk| &file[Header::LENGTH + chunk * SEALED + 1000..][..32];
    assert_ne!(part(0), part(1));
}

#[test]
fn format_1_stays_as_it_is_and_another_is_refused_by_name() {
    let mut file = file(&HEADER, &[2]);
    // From Python's `cryptography`, by the description in the manual.
    assert_eq!(
        file.last_chunk(),
        Some(&0xf26a_fe33_e8b6_62d3_03ff_facf_3c81_f12d_u128.to_be_bytes())
    );
    *file.get_mut(14).unwrap() = 2;
    let error = lengths(&file, &SECRET).unwrap_err().to_string();
    assert_eq!(error, "it has format 2, and this image reads format 1");
}
