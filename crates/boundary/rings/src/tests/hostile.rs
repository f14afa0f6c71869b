//! A host that writes what it likes.

use proptest::prelude::*;

use super::*;
use crate::enclave::NotSent;
use crate::layout::{self, Descriptor, LINE, PAGE};

#[test]
fn another_version_is_refused_by_name() {
    let pair = Pair::new();
    pair.poke(layout::VERSION, 2);
    let error = attach(&pair.region).unwrap_err().to_string();
    assert!(error.contains("version 2 and the enclave version 1"));
}

#[test]
fn an_impossible_header_is_refused() {
    for (word, value, expected) in [
        (layout::MAGIC, 0, AttachError::NotARegion),
        (layout::WORKERS, 0, AttachError::Layout),
        (layout::WORKERS, u64::MAX, AttachError::Layout),
        (layout::SLOTS, 0, AttachError::Layout),
        (layout::SLOTS, 24, AttachError::Layout),
        (layout::SLOTS, 1 << 63, AttachError::Layout),
        (layout::PORT_COUNT, 257, AttachError::Layout),
    ] {
        let pair = Pair::new();
        pair.poke(word, value);
        assert_eq!(attach(&pair.region).unwrap_err(), expected);
    }
    let (pair, least) = (Pair::new(), Pair::layout().least_size());
    for (skip, size, expected) in [
        (8, least, Some(AttachError::NotARegion)),
        (0, PAGE - 1, Some(AttachError::NotARegion)),
        (0, least - 1, Some(AttachError::Layout)),
        (0, least, None),
    ] {
        // SAFETY: each range is a part of the region.
        let attached = unsafe { enclave::Region::attach(pair.region.base().add(skip), size) };
        assert_eq!(attached.err(), expected);
    }
}

#[test]
fn a_bad_descriptor_costs_only_its_own_frame() {
    let mut pair = Pair::new();
    let (first, last) = (Pair::layout().buffers(), pair.region.size() - MAX_FRAME);
    for (offset, port) in [
        (first - LINE, 0),
        (last + LINE, 0),
        (usize::MAX / LINE * LINE, 0),
        (first, 2),
        (last, 1),
    ] {
        assert_eq!(pair.host.push_in_place([(offset, MAX_FRAME)], port, 3), 1);
    }
    exchange(&mut pair.host);
    let outside = || Seen::Bad(Violation::InputBuffer);
    let good = Seen::Frame(vec![0; MAX_FRAME], 1, 3);
    let unknown = Seen::Bad(Violation::Port);
    let expected = [outside(), outside(), outside(), unknown, good];
    assert_eq!(receive(&mut pair.worker, 9).unwrap(), expected);
}

#[test]
fn a_descriptor_is_read_once() {
    let mut pair = Pair::new();
    assert!(pair.host.push(&pattern(60, 0), 0, 0));
    exchange(&mut pair.host);
    let (memory, mut buffer) = (pair.memory(0), [0; 60]);
    let count = pair.worker.receive(1, |arrival| {
        // SAFETY: the descriptor lies in the region.
        unsafe { memory.write(Pair::lane().input(0), u64::MAX) };
        if let Arrival::Frame(frame) = arrival {
            frame.copy_to(&mut buffer);
        }
    });
    assert_eq!((count, buffer.to_vec()), (Ok(1), pattern(60, 0)));
}

/// A race could not show this: the host would have a few instructions in which to change the word.
#[test]
fn a_lent_buffer_s_offset_is_read_once() {
    let mut pair = Pair::new();
    super::READS.set(0);
    pair.worker.transmit(&pattern(60, 0), 0, 0).unwrap();
    assert_eq!(super::READS.get(), 1);
}

#[test]
fn an_impossible_input_index_delivers_nothing() {
    let mut pair = Pair::new();
    let word = |offset| Pair::lane().start + offset;
    assert!(pair.host.push(&[1], 0, 0));
    exchange(&mut pair.host);
    assert_eq!(receive(&mut pair.worker, 9).unwrap().len(), 1);
    for index in [0, SLOTS as u64 + 2, u64::MAX] {
        pair.poke(word(layout::INPUT_PRODUCED), index);
        assert_eq!(receive(&mut pair.worker, 9), Err(Violation::InputIndex));
    }
    // Winding back the worker's index in the region does not make it read a frame again.
    pair.poke(word(layout::INPUT_PRODUCED), 1);
    pair.poke(word(layout::INPUT_CONSUMED), 0);
    assert_eq!(receive(&mut pair.worker, 9), Ok(Vec::new()));
}

#[test]
fn an_impossible_output_index_makes_no_room() {
    let mut pair = Pair::new();
    (0..SLOTS).for_each(|_| pair.worker.transmit(&[1], 0, 0).unwrap());
    assert_eq!(pair.worker.transmit(&[1], 0, 0), Err(NotSent::Full));
    for index in [SLOTS as u64 + 1, u64::MAX] {
        pair.poke(Pair::lane().start + layout::OUTPUT_CONSUMED, index);
        let sent = pair.worker.transmit(&[1], 0, 0);
        assert_eq!(sent, Err(Violation::OutputIndex.into()));
    }
}

#[test]
fn nothing_is_written_to_a_bad_lent_buffer() {
    let mut pair = Pair::new();
    let past = pair.region.size() - MAX_FRAME + LINE;
    for (index, offset) in [(0, 0), (1, past)] {
        pair.poke(Pair::lane().lent(index), Descriptor::new(offset, 0, 0).0);
        let sent = pair.worker.transmit(&[7; 64], 0, 0);
        assert_eq!(sent, Err(Violation::OutputBuffer.into()));
    }
    assert_eq!((pair.peek(0), pair.peek(past)), (layout::MAGIC_VALUE, 0));
    pair.worker.transmit(&[8], 0, 0).unwrap();
    pair.worker.flush();
    assert_eq!(collect(&mut pair.host), [Seen::Frame(vec![8], 0, 0)]);
}

/// Small indices, descriptors around the end of the tested part of the region, and noise.
fn word() -> impl Strategy<Value = u64> {
    let descriptor = (0..600usize, 0..MAX_FRAME + 99, 0..3u8);
    prop_oneof![
        0..20u64,
        descriptor.prop_map(|(line, length, port)| Descriptor::new(line * LINE, length, port).0),
        any::<u64>(),
    ]
}

proptest! {
    /// The enclave is given only the region's first pages. What follows stands for its own memory.
    #[test]
    fn no_writes_by_the_host_lead_the_enclave_outside_the_region(
        rounds in prop::collection::vec(prop::collection::vec((0..88usize, word()), 0..60), 1..8),
    ) {
        const SIZE: usize = 8 * PAGE;
        const SECRET: u64 = u64::from_le_bytes([0xa5; 8]);
        let pair = Pair::new();
        let outside = (SIZE..SIZE + 4 * PAGE).step_by(8);
        outside.clone().for_each(|at| pair.poke(at, SECRET));
        // SAFETY: the range is a part of the region.
        let (_, mut workers) = unsafe { enclave::Region::attach(pair.region.base(), SIZE) }.unwrap();
        for (writes, round) in rounds.into_iter().zip(1..) {
            let start = Pair::lane().start;
            pair.poke(start + layout::INPUT_PRODUCED, round * 4);
            pair.poke(start + layout::OUTPUT_CONSUMED, round * 4 - 4);
            writes.into_iter().for_each(|(nth, word)| pair.poke(start + nth * 8, word));
            for seen in receive(&mut workers[0], 9).unwrap_or_default() {
                prop_assert!(!matches!(seen, Seen::Frame(bytes, ..) if bytes.contains(&0xa5)));
            }
            for _ in 0..4 {
                let _ = workers[0].transmit(&[1; MAX_FRAME], 0, 0);
            }
            workers[0].sleep(None, || ());
        }
        prop_assert!(outside.into_iter().all(|at| pair.peek(at) == SECRET));
    }
}
