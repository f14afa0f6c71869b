//! Writes classic Ethernet pcap.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::error::{Error, Fault};
use super::output::Output;
use super::pcap::{MICROSECOND_MAGIC, NANOSECOND_MAGIC};
use super::{Frame, NANOS_PER_SECOND, Precision};

const FILE_HEADER_LENGTH: u64 = 24;
const RECORD_HEADER_LENGTH: u64 = 16;
/// Version 2.4, as two little-endian halves.
const VERSION: u32 = 4 << 16 | 2;
const SNAP_LENGTH: u32 = 262_144;
const ETHERNET: u32 = 1;

/// Writes little-endian Ethernet pcap.
///
/// A file appears, or replaces an older one, only at [`Self::finish`]. Dropping the writer before
/// that leaves nothing behind. Devices, pipes and `-` (standard output) are written as they go.
pub struct Writer {
    path: PathBuf,
    file: BufWriter<File>,
    output: Output,
    precision: Precision,
    packets: u64,
}

impl Writer {
    /// Starts a capture. A microsecond file turns into a nanosecond one if a timestamp needs that;
    /// a pipe cannot, and rounds down.
    pub fn create(path: impl AsRef<Path>, precision: Precision) -> Result<Self, Error> {
        let path = path.as_ref();
        let fail = |error| Error::new(path, Fault::Write(error), 0);
        let (file, output) = Output::create(path).map_err(fail)?;
        let mut file = BufWriter::with_capacity(128 << 10, file);
        let magic = match precision {
            Precision::Microseconds => MICROSECOND_MAGIC,
            Precision::Nanoseconds => NANOSECOND_MAGIC,
        };
        let header = [magic, VERSION, 0, 0, SNAP_LENGTH, ETHERNET].map(u32::to_le_bytes);
        file.write_all(header.as_flattened()).map_err(fail)?;
        Ok(Self {
            path: path.to_owned(),
            file,
            output,
            precision,
            packets: 0,
        })
    }

    /// Appends a frame. An original length below the frame's own is raised to that.
    pub fn write(&mut self, frame: Frame<'_>) -> Result<(), Error> {
        let seconds = u32::try_from(frame.timestamp / NANOS_PER_SECOND)
            .map_err(|_| Error::new(&self.path, Fault::TooLate, self.packets))?;
        self.append(seconds, frame)
            .map_err(|error| self.failure(error))
    }

    /// Passes what is buffered on, for whoever reads the other end of a pipe.
    pub(crate) fn flush(&mut self) -> Result<(), Error> {
        self.file.flush().map_err(|error| self.failure(error))
    }

    /// Completes the capture and gives it its name.
    pub fn finish(mut self) -> Result<(), Error> {
        self.flush()?;
        self.output
            .commit(self.file.get_ref())
            .map_err(|error| Error::new(&self.path, Fault::Write(error), self.packets))
    }

    fn append(&mut self, seconds: u32, frame: Frame<'_>) -> io::Result<()> {
        let nanos = frame.timestamp % NANOS_PER_SECOND;
        let loses_digits = !nanos.is_multiple_of(self.precision.nanos_per_tick());
        if loses_digits && self.output.is_file() {
            self.switch_to_nanoseconds()?;
        }
        let ticks =
            u32::try_from(nanos / self.precision.nanos_per_tick()).map_err(io::Error::other)?;
        let captured = u32::try_from(frame.bytes.len()).map_err(io::Error::other)?;
        let original = u32::try_from(frame.original_length)
            .unwrap_or(u32::MAX)
            .max(captured);
        self.file.write_all(
            [seconds, ticks, captured, original]
                .map(u32::to_le_bytes)
                .as_flattened(),
        )?;
        self.file.write_all(frame.bytes)?;
        self.packets += 1;
        Ok(())
    }

    /// Rewrites the timestamps so far. A pcapng input may bring a finer interface at any point.
    fn switch_to_nanoseconds(&mut self) -> io::Result<()> {
        self.file.flush()?;
        let file = self.file.get_ref();
        file.write_all_at(&NANOSECOND_MAGIC.to_le_bytes(), 0)?;
        let mut record = FILE_HEADER_LENGTH;
        for _ in 0..self.packets {
            let mut fields = [[0; 4]; 2];
            file.read_exact_at(fields.as_flattened_mut(), record + 4)?;
            let [micros, captured] = fields.map(u32::from_le_bytes);
            file.write_all_at(&(micros * 1000).to_le_bytes(), record + 4)?;
            record += RECORD_HEADER_LENGTH + u64::from(captured);
        }
        self.precision = Precision::Nanoseconds;
        Ok(())
    }

    fn failure(&self, error: io::Error) -> Error {
        Error::new(&self.path, Fault::Write(error), self.packets)
    }
}
