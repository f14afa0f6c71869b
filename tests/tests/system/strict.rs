//! The strict simulator ends an enclave that touches host memory as hardware must not.

use ravelin_tests::{Folder, pcap, run};

use crate::hostile::udp;

#[test]
fn every_access_to_host_memory_is_an_aligned_multiple_of_8_bytes() {
    let frame = |length| udp(80, &vec![0x5a; length]);
    let runts = (1..42).map(|length| vec![0xff; length]);
    let frames: Vec<_> = (runts.chain((0..300).chain([1471, 1472, 9173]).map(frame))).collect();
    let folder = Folder::create();
    let capture = folder.write("in.pcap", pcap::file_of(&frames));
    let mut replay = folder.replay_in("appliance", "sim", "[[stage]]\nkind = 'wire'", &capture);
    let notices = run(replay.env("RAVELIN_SIM_STRICT", "1")).success().stderr;

    let passed = pcap::read(&folder.path("out.pcap")).into_iter();
    assert!(passed.map(|record| record.bytes).eq(frames.clone()));
    // Each frame comes in and goes out, in registers of at most 32 bytes.
    let (_, rest) = notices.split_once("strict simulator passed ").unwrap();
    let accesses: usize = rest.split(' ').next().unwrap().parse().unwrap();
    assert!(accesses > 2 * frames.concat().len() / 32, "{notices}");
}
