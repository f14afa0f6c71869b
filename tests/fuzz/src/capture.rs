//! Capture files: a file gives no more than it holds, the same when it is gzipped, and the first of
//! its frames when it is cut short. What is written is read back.

use std::fs::File;
use std::io::Write;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;

use flate2::Compression;
use flate2::write::GzEncoder;
use ravelin_ports::capture::{Frame, Precision, Reader, Writer};

use crate::input::take;
use crate::traffic::{self, V4, V6};

const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b];

thread_local! {
    static FILE: File = tempfile::tempfile().unwrap();
}

#[derive(Debug, Default, PartialEq)]
struct Contents {
    /// The timestamp, the bytes and the original length.
    frames: Vec<(u64, Vec<u8>, usize)>,
    is_whole: bool,
}

/// The input is a byte that says where to cut, or to compress if it is 0, then a file.
pub fn check(mut input: &[u8]) -> Option<()> {
    let [cut] = take(&mut input)?;
    let contents = read(&store(input));
    if !input.starts_with(GZIP_MAGIC) {
        let lengths = contents.frames.iter().map(|(_, bytes, _)| bytes.len());
        assert!(lengths.sum::<usize>() <= input.len());
        if cut == 0 {
            assert_eq!(read(&store(&gzip(input))), contents);
        } else {
            let start = read(&store(&input[..input.len() * usize::from(cut) / 256]));
            assert!(contents.frames.starts_with(&start.frames));
        }
    }
    contents.frames.first()?;
    let is_whole = contents.is_whole;
    check_round_trip(contents);
    is_whole.then_some(())
}

/// Gives the path of a file that holds `bytes`. It has no name, so a crash leaves nothing behind.
fn store(bytes: &[u8]) -> String {
    FILE.with(|file| {
        file.write_all_at(bytes, 0).unwrap();
        file.set_len(bytes.len() as u64).unwrap();
        format!("/proc/self/fd/{}", file.as_raw_fd())
    })
}

fn read(path: &str) -> Contents {
    let mut contents = Contents::default();
    let result = Reader::open(path).and_then(|mut reader| {
        while let Some(frame) = reader.next_frame()? {
            let (timestamp, length) = (frame.timestamp, frame.original_length);
            assert!(frame.bytes.len() <= length);
            (contents.frames).push((timestamp, frame.bytes.to_vec(), length));
            assert!(reader.precision() == Precision::Nanoseconds || timestamp.is_multiple_of(1000));
        }
        assert_eq!(Some(reader.position()), reader.size());
        Ok(())
    });
    match result.map_err(|error| error.to_string()) {
        Ok(()) => contents.is_whole = true,
        // The disk is sound, so the message must blame the content.
        Err(text) => assert!(!text.contains("cannot read"), "{text}"),
    }
    contents
}

fn check_round_trip(Contents { mut frames, .. }: Contents) {
    let path = store(&[]);
    let mut writer = Writer::create(&path, Precision::Nanoseconds).unwrap();
    frames.retain_mut(|(timestamp, bytes, length)| {
        let written = writer.write(Frame {
            timestamp: *timestamp,
            bytes,
            original_length: *length,
        });
        // The format has 32 bits for each.
        assert_eq!(written.is_ok(), *timestamp / 1_000_000_000 < 1 << 32);
        *length = (*length).min(u32::MAX as usize);
        written.is_ok()
    });
    writer.finish().unwrap();
    let is_whole = true;
    assert_eq!(read(&path), Contents { frames, is_whole });
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::none());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// Writes files in one byte order.
#[derive(Clone, Copy)]
struct Author {
    is_big: bool,
}

impl Author {
    fn words(self, words: &[u32]) -> Vec<u8> {
        let order = [u32::to_le_bytes, u32::to_be_bytes][usize::from(self.is_big)];
        words.iter().copied().flat_map(order).collect()
    }

    /// The word that is written as these two halves.
    fn halves(self, first: u32, second: u32) -> u32 {
        match self.is_big {
            true => first << 16 | second,
            false => second << 16 | first,
        }
    }

    fn pcap(self, magic: u32, extra: usize, link: u32, packet: &[u8]) -> Vec<u8> {
        let length = packet.len().try_into().unwrap();
        let header = self.words(&[magic, self.halves(2, 4), 0, 0, 65535, link]);
        let record = [&self.words(&[9, 5, length, 99]), &vec![0; extra], packet].concat();
        [header, record.repeat(2)].concat()
    }

    fn block(self, kind: u32, fields: &[u32], data: &[u8]) -> Vec<u8> {
        let mut body = [&self.words(fields), data].concat();
        body.resize(body.len().next_multiple_of(4), 0);
        let length = u32::try_from(body.len() + 12).unwrap();
        [self.words(&[kind, length]), body, self.words(&[length])].concat()
    }

    /// An interface with a resolution and an offset, statistics, and each kind of packet block.
    fn pcapng(self, link: u32, packet: &[u8]) -> Vec<u8> {
        let length = packet.len().try_into().unwrap();
        let options = [
            self.words(&[self.halves(9, 1)]),
            vec![9, 0, 0, 0],
            self.words(&[self.halves(14, 8), 0, 0, 0]),
        ];
        [
            self.block(0x0a0d_0d0a, &[0x1a2b_3c4d, self.halves(1, 0), !0, !0], &[]),
            self.block(1, &[self.halves(link, 0), 0], &options.concat()),
            self.block(5, &[0, 0, 0], &[]),
            self.block(6, &[0, 1, 2, length, 99], packet),
            self.block(2, &[0, 1, 3, length, length], packet),
            self.block(3, &[length], packet),
        ]
        .concat()
    }
}

/// Each link type in each container and byte order, and two gzipped sections.
pub fn seeds() -> Vec<Vec<u8>> {
    let [v4, v6] = [V4, V6].map(|hosts| traffic::udp(hosts, 9, b"a"));
    let cooked = [&[0, 2, 0, 1, 0, 6][..], &[2; 8], &v4[12..]];
    let cooked_v2 = [&v6[12..14], &[0; 7], &[1, 2, 6], &[2; 8], &v6[14..]];
    let packets = [
        (0, [&[2, 0, 0, 0], &v4[14..]].concat()),
        (1, v4.clone()),
        (101, v6[14..].to_vec()),
        (113, cooked.concat()),
        (276, cooked_v2.concat()),
    ];
    let authors = [false, true].map(|is_big| Author { is_big });
    let mut files = vec![gzip(&authors.map(|it| it.pcapng(1, &v4)).concat())];
    for author in authors {
        for (link, packet) in &packets {
            files.push(author.pcap(0xa1b2_c3d4, 0, *link, packet));
            files.push(author.pcapng(*link, packet));
        }
        files.push(author.pcap(0xa1b2_3c4d, 0, 1, &v4));
        files.push(author.pcap(0xa1b2_cd34, 8, 1, &v4));
    }
    let cuts = [200, 130, 0].into_iter().cycle();
    (cuts.zip(files))
        .map(|(cut, file)| [vec![cut], file].concat())
        .collect()
}
