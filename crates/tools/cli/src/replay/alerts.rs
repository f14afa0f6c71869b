//! A replay's alerts: all of them in a file, or the first few as notices.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use miette::{Report, Result, miette};
use ravelin_control::Alert;
use ravelin_ports::capture::Output;
use ravelin_service::api::Eve;

const SHOWN: u64 = 20;

pub(super) struct Alerts(Option<Log>);

struct Log {
    path: PathBuf,
    file: BufWriter<File>,
    output: Output,
}

impl Alerts {
    /// A file keeps what it held until the replay has ended well.
    pub(super) fn create(path: Option<&Path>) -> Result<Self> {
        let Some(path) = path else {
            return Ok(Self(None));
        };
        let (file, output) = Output::create(path).map_err(|error| failed(path, &error))?;
        Ok(Self(Some(Log {
            path: path.into(),
            file: BufWriter::with_capacity(64 << 10, file),
            output,
        })))
    }

    /// Writes an alert, or gives the notice to show in its place.
    pub(super) fn add(&mut self, alert: &Alert) -> Result<Option<String>> {
        let Some(Log { path, file, .. }) = &mut self.0 else {
            return Ok(match alert.number {
                ..=SHOWN => Some(Eve::new(alert).to_string()),
                next if next == SHOWN + 1 => Some("For all alerts, add `--alerts FILE`".into()),
                _ => None,
            });
        };
        written(path, writeln!(file, "{}", Eve::new(alert).line())).map(|()| None)
    }

    pub(super) fn finish(self) -> Result<()> {
        let Some(mut log) = self.0 else {
            return Ok(());
        };
        let flushed = log.file.flush();
        let done = flushed.and_then(|()| log.output.commit(log.file.get_ref()));
        written(&log.path, done)
    }
}

/// A reader that has seen enough, such as `head`, is no error.
fn written(path: &Path, result: io::Result<()>) -> Result<()> {
    match result {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(failed(path, &error)),
        _ => Ok(()),
    }
}

fn failed(path: &Path, error: &io::Error) -> Report {
    miette!("cannot write alerts to {}: {error}", path.display())
}
