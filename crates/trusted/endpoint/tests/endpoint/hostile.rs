//! Floods, and segments that no honest peer sends.

use std::cell::RefCell;
use std::collections::HashSet;
use std::rc::Rc;

use ravelin::Mac;
use ravelin::build::{Frame, Segment};
use ravelin::headers::{Ip, TcpFlags};
use ravelin::test::Sent;
use ravelin_endpoint::sleep;

use super::*;

/// A segment from 10.7.0.2 to [`SERVICE`].
fn frame(from: u16, flags: TcpFlags, numbers: [u32; 2], window: u16, length: usize) -> Vec<u8> {
    let segment = Segment {
        source_port: from,
        destination_port: SERVICE.port(),
        sequence: numbers[0],
        acknowledgment: numbers[1],
        flags,
        window,
        options: match flags {
            TcpFlags::SYN => &[2, 4, 5, 180, 1, 3, 3, 2, 4, 2],
            _ => &[],
        },
    };
    let packet = Frame::new(Mac([2; 6]), Mac([2, 0, 0, 0, 0, 0])).ip([10, 7, 0, 2], SERVICE.ip());
    let mut bytes = vec![0; 80 + length];
    let length = packet.tcp(&mut bytes, &segment, &vec![1; length]).unwrap();
    bytes.truncate(length);
    bytes
}

fn syn(from: u16) -> Vec<u8> {
    frame(from, TcpFlags::SYN, [u32::MAX, 0], 65535, 0)
}

fn header(sent: &Sent) -> ravelin::headers::Tcp<'_> {
    let ip = Ip::from_frame(&sent.bytes).unwrap().unwrap();
    assert!(ip.has_valid_checksums());
    ip.tcp().unwrap().unwrap()
}

#[test]
fn a_syn_flood_shuts_out_neither_old_clients_nor_new_ones() {
    let mut network = serving(config("connections = 16\nbuffer = 131072"), echo);
    let old = network.run(TcpStream::connect(SERVICE)).unwrap();
    network.advance(SECOND);
    let answers = (network.service()).send_batch((1..=5000).map(|port| (0, syn(port))));
    assert_eq!(answers.len(), 5000);
    let held = ["half-open", "connections", "cookies"].map(|it| number(&mut network, it));
    assert_eq!(held, [2, 3, 4998]);
    let options = |sent| header(sent).options().collect::<HashSet<_>>();
    assert_eq!(
        options(&answers[0]),
        options(&answers[4999]),
        "as smoltcp's own"
    );

    let guess = frame(4000, TcpFlags::ACK, [0, 12345], 65535, 0);
    assert!(network.service().send(&guess).is_empty());
    assert_eq!(network.service().dropped("endpoint", "bad-cookie"), 1);

    let all = async move {
        let mut clients = vec![old];
        for _ in 0..15 {
            clients.push(TcpStream::connect(SERVICE).await?);
        }
        for client in &clients {
            round_trip(client, 10_000).await?;
        }
        Result::Ok(())
    };
    let start = network.service().now();
    network.run(all).unwrap();
    assert!(network.service().now().since(start) < SECOND);
    assert_at_rest(&mut network);
}

#[test]
fn a_full_endpoint_ignores_a_syn_until_there_is_room() {
    let mut network = serving(config("connections = 1"), echo);
    let first = network.run(TcpStream::connect(SERVICE)).unwrap();
    network.spawn(async move {
        sleep(5 * SECOND).await;
        round_trip(&first, 10).await
    });
    network.run(echoes(SERVICE, 10)).unwrap();
    assert!(network.service().dropped("endpoint", "connections-full") > 0);
}

#[test]
fn first_sequence_numbers_follow_neither_from_each_other_nor_from_the_image() {
    let mut numbers = Vec::new();
    for _ in 0..2 {
        let mut network = serving(config("connections = 256"), echo);
        let answers = (network.service()).send_batch((1..=64).map(|port| (0, syn(port))));
        numbers.extend(answers.iter().map(|sent| header(sent).sequence()));
    }
    let steps: HashSet<_> = numbers
        .windows(2)
        .map(|it| it[1].wrapping_sub(it[0]))
        .collect();
    assert!(steps.len() >= 126);
    for bit in 8..32 {
        let ones = numbers.iter().filter(|number| *number >> bit & 1 == 1);
        assert!((24..=104).contains(&ones.count()), "bit {bit}");
    }
}

/// smoltcp alone would record the far segment, and panic once the gap before it is filled.
#[test]
fn data_beyond_the_buffer_is_refused() {
    let mut network = serving(config("connections = 2\nbuffer = 65536"), echo);
    let service = network.service();
    let own = header(&service.send(&syn(1))[0]).sequence().wrapping_add(1);
    let data = |at| (0, frame(1, TcpFlags::ACK, [at, own], 65535, 1300));
    service.send_batch(
        [65_000]
            .into_iter()
            .chain((0..65_000).step_by(1300))
            .map(data),
    );
    assert_eq!(service.dropped("endpoint", "out-of-window"), 1);
}

#[test]
fn data_after_a_fin_never_reaches_the_task() {
    async fn late_echo(stream: TcpStream) -> Result<()> {
        sleep(SECOND / 2).await;
        echo(stream).await
    }
    let mut network = serving(config(""), late_echo);
    let service = network.service();
    let own = header(&service.send(&syn(1))[0]).sequence().wrapping_add(1);
    let (ack, fin) = (TcpFlags::ACK, TcpFlags::ACK | TcpFlags::FIN);
    for (flags, at, length) in [(ack, 0, 0), (fin, 0, 3), (ack, 4, 5)] {
        service.send(&frame(1, flags, [at, own], 65535, length));
    }
    let sent = service.advance(SECOND / 2);
    let echoed = sent.iter().map(|it| header(it).payload().len());
    assert_eq!(echoed.sum::<usize>(), 3);
    assert_eq!(service.dropped("endpoint", "out-of-window"), 1);
}

#[test]
fn no_sequence_of_segments_causes_a_panic_a_storm_or_a_leak() {
    async fn talker(stream: TcpStream) -> Result<()> {
        match stream.peer_addr().port() % 3 {
            0 => echo(stream).await,
            1 => stream.write_all(&[0; 3000]).await,
            _ => {
                stream.write_all(&[0]).await?;
                stream.shutdown();
                sleep(20 * SECOND).await;
                read_to_end(&stream).await.map(drop)
            }
        }
    }
    let mut dice = Dice(1);
    for buffer in [1024, 65536] {
        let mut network = serving(
            config(&format!("connections = 8\nbuffer = {buffer}")),
            talker,
        );
        for port in 1..250 {
            let mut sent = network.service().send(&syn(port));
            let mut numbers = [0, 0];
            for _ in 0..40 {
                let headers = sent.iter().map(header);
                if let Some(tcp) = headers.rev().find(|it| it.destination_port() == port) {
                    let span = tcp.payload().len() + usize::from(tcp.flags().0 & 3 != 0);
                    let end = tcp.sequence().wrapping_add(span.try_into().unwrap());
                    numbers = [tcp.acknowledgment(), end];
                }
                let numbers = numbers.map(|number| match dice.roll() % 16 {
                    0 => number.wrapping_add(dice.roll() % 3000).wrapping_sub(1500),
                    1 => number.wrapping_add(buffer - dice.roll() % 1000),
                    2 => number.wrapping_add(1 << 31).wrapping_sub(dice.roll() % 2),
                    3 => number.wrapping_sub(1),
                    _ => number,
                });
                let flags = match dice.roll() % 32 {
                    0 => TcpFlags(dice.byte()),
                    1 | 2 => TcpFlags::ACK | TcpFlags::FIN,
                    _ => TcpFlags::ACK,
                };
                let window = [0, 0, 1, 700, 65535][dice.roll() as usize % 5];
                let length = [0, 0, 1, 500, 1460][dice.roll() as usize % 5];
                sent = network
                    .service()
                    .send(&frame(port, flags, numbers, window, length));
                if dice.one_in(4) {
                    sent.extend(network.service().advance(2 * SECOND));
                }
                assert!(sent.len() < 200, "a storm of {}", sent.len());
            }
        }
        assert!(number(&mut network, "accepted") > 50);
        assert_at_rest(&mut network);
    }
}

#[test]
fn damaged_frames_change_no_byte() {
    let mut network = serving(config(""), echo);
    let (mut dice, damaged) = (Dice(3), Rc::new(RefCell::new(0)));
    let counter = Rc::clone(&damaged);
    network.set_filter(move |_, frame| {
        if dice.one_in(15) {
            let at = 14 + dice.roll() as usize % (frame.len() - 14).min(80);
            frame[at] ^= 1 << (dice.roll() % 8);
            *counter.borrow_mut() += 1;
        }
        true
    });
    network.run(echoes(SERVICE, 300_000)).unwrap();
    assert!(*damaged.borrow() > 20);
    assert!(network.service().dropped("endpoint", "bad-checksum") > 0);
}
