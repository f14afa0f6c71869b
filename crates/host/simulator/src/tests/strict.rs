use super::image::{IMAGE, Job};
use crate::{unwatched, watched};

fn name(words: &mut [u64]) -> u64 {
    watched(words.as_mut_ptr() as u64)
}

#[test]
fn whole_words_reach_watched_memory_and_leave_the_registers_right() {
    let (enclave, mut words) = (IMAGE.load().unwrap(), [5, 6, 0, 0]);
    let at = name(&mut words);
    let loaded = enclave.run(Job::Load, [at + 8, 0, 0, 0]).unwrap();
    assert_eq!((loaded.rsi, loaded.rdx), (at + 8, 6));
    enclave.run(Job::Store, [at, 7, 0, 0]).unwrap();
    assert_eq!(enclave.run(Job::Follow, [at, 0, 0, 0]).unwrap().rsi, 7);
    let copied = enclave.run(Job::Copy, [at, at + 16, 2, 0]).unwrap();
    assert_eq!((copied.rsi, copied.rdi), (at + 16, at + 32));
    assert_eq!(words, [7, 6, 7, 6]);
    assert_eq!(enclave.0.info.watched_accesses(), 5);
    assert_eq!((unwatched(at), unwatched(!0)), (words.as_ptr() as u64, !0));
}

#[test]
fn an_unaligned_or_narrow_access_crashes_the_enclave_and_is_named() {
    let mut words = [0; 3];
    let at = name(&mut words);
    for (job, arguments, expected) in [
        (Job::Load, [at + 4, 0, 0, 0], "an unaligned access to host"),
        (Job::Store, [at + 1, 9, 0, 0], "an unaligned access to host"),
        (Job::Copy, [at, at + 9, 1, 0], "an unaligned access to host"),
        (Job::StoreByte, [at, 9, 0, 0], "part of a word of host"),
        (Job::Load, [watched(8), 0, 0, 0], "read at host address 0x8"),
    ] {
        let text = IMAGE.load().unwrap().crash(job, arguments);
        assert!(text.contains(expected), "{text}");
    }
    assert_eq!(words, [0; 3]);
}

#[test]
fn a_narrow_write_with_intel_s_fences_is_allowed() {
    let (enclave, mut words) = (IMAGE.load().unwrap(), [0]);
    let arguments = [name(&mut words) + 1, 9, 0, 0];
    enclave.run(Job::StoreByteFenced, arguments).unwrap();
    assert_eq!(words, [0x900]);
}
