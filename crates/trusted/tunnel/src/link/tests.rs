//! Two ends of a link, with the test as the host between them.

use proptest::prelude::*;
use ravelin_control::{Attested, Link};
use ravelin_evidence::{Identity, PublicKey};
use ring::hmac;

use super::*;

/// An enclave on a CPU. A report is its measurement and data, under a MAC for the target.
struct Machine {
    cpu: u8,
    image: [u8; 32],
}

impl Machine {
    fn key(&self, target: &[u8]) -> hmac::Key {
        hmac::Key::new(hmac::HMAC_SHA256, &[&[self.cpu], target].concat())
    }
}

impl Cpu for Machine {
    fn target(&self) -> Vec<u8> {
        self.image.into()
    }

    fn report(&self, target: &[u8], data: &[u8; 64]) -> Option<Vec<u8>> {
        let body = [&self.image[..], data].concat();
        Some([&body, hmac::sign(&self.key(target), &body).as_ref()].concat())
    }

    fn verify(&self, report: &[u8]) -> Option<Reported> {
        let (body, mac) = report.split_at(96);
        hmac::verify(&self.key(&self.image), body, mac).ok()?;
        Some(Reported {
            mrenclave: body[..32].try_into().ok()?,
            mrsigner: [9; 32],
            data: body[32..].try_into().ok()?,
        })
    }
}

struct End {
    exchange: Exchange,
    machine: Machine,
    attested: Attested,
    session: Option<Session>,
}

impl End {
    fn new(own: &str, neighbour: &str, change: impl FnOnce(&mut Link, &mut [u8; 32])) -> Self {
        let (identity, image) = (Identity::generate().unwrap(), [own.as_bytes()[0]; 32]);
        let mut link = Link {
            neighbour: neighbour.into(),
            datagram: 1452,
            ..Link::default()
        };
        let mut secret = [1; 32];
        change(&mut link, &mut secret);
        Self {
            attested: Attested {
                key: identity.public().0,
                mrenclave: hex::encode(image),
                mrsigner: hex::encode([9; 32]),
            },
            exchange: Exchange::new(identity, own, link, 2, secret),
            machine: Machine { cpu: 0, image },
            session: None,
        }
    }

    fn plain(own: &str, neighbour: &str) -> Self {
        Self::new(own, neighbour, |_, _| {})
    }

    fn hello(&mut self) -> Vec<u8> {
        self.exchange.hello(&self.machine).unwrap()
    }

    fn take(&mut self, datagram: &[u8]) -> Result<Option<Vec<u8>>, Refusal> {
        assert_eq!(Kind::of(datagram), Ok(Kind::Exchange));
        let step = self.exchange.receive(datagram, &self.machine)?;
        self.session = step.session.or(self.session.take());
        Ok(step.reply)
    }

    fn number(&self) -> Option<u32> {
        self.session.as_ref().map(|session| session.number)
    }

    fn lanes(&mut self, worker: usize) -> &mut Lanes {
        &mut self.session.as_mut().unwrap().workers[worker]
    }
}

/// Introduces them and lets `first` speak. Gives all that was said.
fn join<'a>(mut first: &'a mut End, mut second: &'a mut End) -> Result<Vec<Vec<u8>>, Refusal> {
    let _ = first.exchange.accept(&[second.attested.clone()]);
    let _ = second.exchange.accept(&[first.attested.clone()]);
    let mut said = vec![first.hello()];
    while let Some(reply) = second.take(said.last().unwrap())? {
        said.push(reply);
        (first, second) = (second, first);
    }
    Ok(said)
}

fn joined() -> (End, End) {
    let (mut a, mut b) = (End::plain("a", "b"), End::plain("b", "a"));
    join(&mut a, &mut b).unwrap();
    (a, b)
}

fn marks(number: usize) -> Marks {
    Marks {
        timestamp: number as u64 * 0x0101_0101_0101,
        outside: number & 1 != 0,
        secret: number & 2 != 0,
        decrypted: number & 4 != 0,
        gateway: (number & 8 != 0).then_some(7),
    }
}

fn pack(sender: &mut Sender, frames: &[Vec<u8>]) -> Vec<Vec<u8>> {
    let mut datagrams = Vec::new();
    let mut send = |sender: &mut Sender| {
        datagrams.push(sender.datagram(5)?.to_vec());
        sender.sent();
        Some(())
    };
    for (number, frame) in frames.iter().enumerate() {
        while !sender.push(marks(number), frame) {
            send(sender).unwrap();
        }
    }
    while send(sender).is_some() {}
    datagrams
}

type Frames = Vec<(Marks, Vec<u8>)>;

fn unpack(receiver: &mut Receiver, datagram: &[u8]) -> Result<(Frames, u64), &'static Reason> {
    let (mut datagram, mut frames) = (datagram.to_vec(), Vec::new());
    let opened = receiver.open(&mut datagram)?;
    let lost = opened.lost;
    assert_eq!(opened.time, 5);
    opened.unpack(|marks, frame| frames.push((marks, frame.to_vec())))?;
    Ok((frames, lost))
}

#[test]
fn either_end_can_start_and_each_lane_has_its_own_key() {
    let (mut a, mut b) = (End::plain("a", "b"), End::plain("b", "a"));
    assert_eq!(join(&mut b, &mut a).unwrap().len(), 4);
    assert!(a.number().is_some() && a.number() == b.number());
    let datagram = pack(&mut a.lanes(0).senders[1], &[b"a marker".to_vec()]).remove(0);
    assert!(!datagram.windows(6).any(|bytes| bytes == b"marker"));
    let refused = Err(FORGED);
    for (worker, from) in [(0, 0), (0, 1), (1, 1)] {
        let lane = &mut b.lanes(worker).receivers[from];
        assert_eq!(unpack(lane, &datagram), refused);
    }
    assert_eq!(unpack(&mut a.lanes(1).receivers[0], &datagram), refused);
    let (frames, _) = unpack(&mut b.lanes(1).receivers[0], &datagram).unwrap();
    assert_eq!(frames, [(marks(0), b"a marker".to_vec())]);
}

/// The key stream of a lane's first two datagrams, as a frame of zeros shows it.
fn key_streams(secret: u8, shared: u8) -> Vec<Vec<u8>> {
    let agreement = keys::Agreement {
        secret: &[secret; 32],
        shared: [shared; 32],
        transcript: [0; 32],
        is_initiator: true,
        neighbour: PublicKey([0; 32]),
        workers: (1, 1),
        datagram: 1452,
    };
    let sender = &mut agreement.session().unwrap().workers[0].senders[0];
    let datagrams = pack(sender, &vec![vec![0; 1000]; 2]);
    datagrams.iter().map(|it| it[100..132].to_vec()).collect()
}

#[test]
fn a_lane_s_key_depends_on_the_service_and_on_the_exchange() {
    assert_eq!(key_streams(1, 1), key_streams(1, 1));
    assert_ne!(key_streams(1, 1), key_streams(2, 1));
    assert_ne!(key_streams(1, 1), key_streams(1, 2));
}

#[test]
fn a_lane_repeats_no_nonce() {
    let streams = key_streams(1, 1);
    assert_ne!(streams[0], streams[1]);
}

#[test]
fn only_the_declared_neighbour_is_accepted() {
    let refusal = |mut a: End, mut b: End| {
        let refusal = join(&mut a, &mut b).unwrap_err();
        assert_eq!((a.number(), b.number()), (None, None));
        refusal
    };
    let (a, b) = (|| End::plain("a", "b"), || End::plain("b", "a"));
    let b_with = |change: fn(&mut Link, &mut [u8; 32])| End::new("b", "a", change);
    for stranger in [
        End::plain("c", "a"),
        End::plain("a", "b"),
        b_with(|_, secret| secret[0] = 2),
        b_with(|link, _| link.name = "second".into()),
    ] {
        assert_eq!(refusal(a(), stranger), Refusal::Stranger);
    }
    let pinned = b_with(|link, _| link.mrenclave = vec![hex::encode([0; 32])]);
    assert!(matches!(refusal(a(), pinned), Refusal::Measurement(_)));
    let pinned = End::new("a", "b", |link, _| link.mrsigner = Some("00".into()));
    assert!(matches!(refusal(pinned, b()), Refusal::Signer(_)));
    let remote = b_with(|link, _| link.remote = true);
    assert_eq!(refusal(a(), remote), Refusal::Remote);

    let (mut elsewhere, mut swapped) = (b(), b());
    elsewhere.machine.cpu = 1;
    assert_eq!(refusal(a(), elsewhere), Refusal::OtherCpu);
    swapped.machine.image = [0; 32];
    assert_eq!(refusal(a(), swapped), Refusal::OtherEnclave);
    assert_eq!(b().take(&a().hello()), Err(Refusal::NotAttested));
}

#[test]
fn the_responder_checks_the_report_too() {
    let (mut a, mut b) = (End::plain("a", "b"), End::plain("b", "a"));
    a.machine.image = [0; 32];
    assert_eq!(join(&mut a, &mut b), Err(Refusal::OtherEnclave));
    assert_eq!(b.number(), None);
}

#[test]
fn a_remote_link_rests_on_the_attested_key() {
    let remote = |own, neighbour| End::new(own, neighbour, |link, _| link.remote = true);
    let (mut a, mut b) = (remote("a", "b"), remote("b", "a"));
    b.machine.cpu = 1;
    join(&mut a, &mut b).unwrap();
    let number = a.number();
    assert!(number.is_some() && number == b.number());

    // One that has the secret, and names the key of another.
    let screen = Screen::new(&[1; 32], "b", "a", "");
    let mut impostor = remote("b", "a");
    let _ = impostor.exchange.accept(&[a.attested.clone()]);
    let mut answer = screen.read(&impostor.take(&a.hello()).unwrap().unwrap());
    if let Ok(message::Message::Answer { offer, .. }) = &mut answer {
        offer.instance = b.attested.key;
    }
    let refusal = a.take(&screen.write(&answer.unwrap()));
    assert_eq!((refusal, a.number()), (Err(Refusal::Signature), number));
}

#[test]
fn nothing_replayed_ends_a_session_or_brings_one_back() {
    let (mut a, mut b) = (End::plain("a", "b"), End::plain("b", "a"));
    let said = join(&mut b, &mut a).unwrap();
    let first = a.number();
    for datagram in said.iter().chain(said.iter().rev()) {
        // Each end gets everything, and so does the other with whatever that leads to.
        for (one, other) in [(0, 1), (1, 0)] {
            let ends = [&mut a, &mut b];
            if let Ok(Some(reply)) = ends[one].take(datagram) {
                let _ = ends[other].take(&reply);
            }
        }
        assert_eq!((a.number(), b.number()), (first, first));
    }
    // Silence alone starts no exchange.
    assert_eq!(join(&mut a, &mut b).unwrap().len(), 1);
    assert_eq!(join(&mut b, &mut a).unwrap().len(), 1);
}

#[test]
fn a_restart_of_either_end_or_a_lost_message_leads_to_new_keys() {
    let (mut a, _) = joined();
    let mut numbers = vec![a.number()];
    let mut b = End::plain("b", "a");
    join(&mut b, &mut a).unwrap();
    numbers.push(a.number());
    a = End::plain("a", "b");
    assert!(!b.exchange.accept(&[a.attested.clone()]));
    let _ = a.exchange.accept(&[b.attested.clone()]);
    let answer = b.take(&a.hello()).unwrap().unwrap();
    assert_eq!(b.take(&a.hello()).unwrap().unwrap(), answer);
    let _lost = a.take(&answer).unwrap().unwrap();
    numbers.push(a.number());
    join(&mut a, &mut b).unwrap();
    assert!(a.number() == b.number() && !numbers.contains(&a.number()));
}

#[test]
fn another_version_is_refused_by_name() {
    let mut hello = End::plain("a", "b").hello();
    hello[14] += 1;
    assert_eq!(Kind::of(&hello), Err(OTHER_VERSION));
    assert_eq!(Kind::of(&[0; 60]), Err(STRANGER));
}

#[test]
fn order_is_kept_and_no_altered_bit_passes() {
    let (mut a, mut b) = joined();
    let datagrams = pack(&mut a.lanes(0).senders[0], &vec![vec![1; 1000]; 3]);
    let lane = &mut b.lanes(0).receivers[0];
    for at in 14..datagrams[1].len() {
        let mut altered = datagrams[1].clone();
        altered[at] ^= 0x80;
        assert_eq!(unpack(lane, &altered), Err(FORGED));
        assert_eq!(unpack(lane, &datagrams[1][..at]), Err(FORGED));
    }
    assert_eq!(unpack(lane, &datagrams[1]).unwrap().1, 1);
    assert_eq!(unpack(lane, &datagrams[0]), Err(OUT_OF_ORDER));
    assert_eq!(unpack(lane, &datagrams[1]), Err(OUT_OF_ORDER));
    assert_eq!(unpack(lane, &datagrams[2]).unwrap().1, 0);
}

#[test]
fn a_lane_changes_its_key_and_never_allocates() {
    let (mut a, mut b) = joined();
    let (sender, receiver) = (&mut a.lanes(0).senders[0], &mut b.lanes(0).receivers[0]);
    sender.skip_to((1 << 22) - 5);
    let (mut wire, mut count) = ([0; 1452], 0);
    let allocations = allocation_counter::measure(|| {
        for length in [MAX_FRAME, 60, MAX_FRAME] {
            assert!(sender.push(marks(0), &[3; MAX_FRAME][..length]));
            while let Some(datagram) = sender.datagram(0) {
                let wire = &mut wire[..datagram.len()];
                wire.copy_from_slice(datagram);
                sender.sent();
                let opened = receiver.open(wire).unwrap();
                opened.unpack(|_, frame| count += frame.len()).unwrap();
            }
        }
    });
    assert_eq!((allocations.count_total, count), (0, 2 * MAX_FRAME + 60));
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        ..ProptestConfig::default()
    })]

    #[test]
    fn each_frame_arrives_whole_and_in_order_or_counts_as_lost(
        lengths in prop::collection::vec(prop_oneof![0..100_usize, 1340..1400_usize, 0..=MAX_FRAME], 0..40),
        losses in prop_oneof![Just(0), any::<(u64, u64)>().prop_map(|(a, b)| a & b)],
    ) {
        let (mut a, mut b) = joined();
        let frames: Vec<_> = (0..).zip(lengths).map(|(byte, length)| vec![byte; length]).collect();
        let sender = &mut a.lanes(0).senders[0];
        let mut datagrams = pack(sender, &frames);
        let mut at = 0;
        datagrams.retain(|_| { at += 1; losses >> (at % 64) & 1 == 0 });
        sender.beat();
        datagrams.extend(pack(sender, &[]));

        let mut sent = frames.iter().enumerate().map(|(at, frame)| (marks(at), frame.clone()));
        let (mut arrived, mut lost) = (0, 0);
        for datagram in datagrams {
            prop_assert!(datagram.len() <= 1452);
            let (frames, missed) = unpack(&mut b.lanes(0).receivers[0], &datagram).unwrap();
            (arrived, lost) = (arrived + frames.len() as u64, lost + missed);
            prop_assert!(frames.into_iter().all(|frame| sent.any(|it| it == frame)));
        }
        prop_assert_eq!(arrived + lost, frames.len() as u64);
        prop_assert!(losses != 0 || lost == 0);
    }
}
