//! A test from outside: its display while it runs, and what it came to.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use miette::{Result, ensure, miette};
use ravelin_control::Counters;
use ravelin_pktgen::{Monitor, Progress, Report, Tester, Trial, Verdict};
use ravelin_ports::capture::Output;
use ravelin_runner::Mode;

use super::Options;
use super::live::Live;
use crate::render::{self, count};

pub(crate) struct Session {
    monitor: Monitor,
    options: Options,
    csv: Csv,
    live: Option<Live>,
    reminder: Reminder,
}

pub(crate) struct Results {
    pub(super) trials: Vec<Trial>,
    pub(super) options: Options,
    /// With `--config`, what the enclave counted.
    pub(super) enclave: Option<(Mode, Counters)>,
    is_finished: bool,
    csv: Csv,
    _reminder: Reminder,
}

/// Prints the next run's first number when dropped, so that no way out skips it. The sending must
/// have ended by then.
struct Reminder(Monitor);

impl Drop for Reminder {
    fn drop(&mut self) {
        if let Some(number) = self.0.report().next_number {
            render::notice!("To go on with this key and receiver, use --first-number {number}");
        }
    }
}

/// Where the rows go. A file is opened before the test, so that a wrong path does not waste one.
pub(super) enum Csv {
    Nowhere,
    Stdout,
    File(PathBuf, File, Output),
}

impl Csv {
    pub(super) fn create(options: &Options, json: bool) -> Result<Self> {
        let Some(path) = &options.csv else {
            return Ok(Self::Nowhere);
        };
        if path == Path::new("-") {
            ensure!(!json, "--json has standard output: give --csv a file");
            return Ok(Self::Stdout);
        }
        let (file, output) = Output::create(path).map_err(|it| cannot_write(path, &it))?;
        Ok(Self::File(path.clone(), file, output))
    }
}

fn cannot_write(path: &Path, cause: &std::io::Error) -> miette::Report {
    miette!("cannot write {}: {cause}", path.display())
}

impl Session {
    pub(super) fn new(options: &Options, tester: &Tester, csv: Csv) -> Self {
        Self {
            monitor: tester.monitor(),
            options: options.clone(),
            csv,
            live: None,
            reminder: Reminder(tester.monitor()),
        }
    }

    /// Starts to show progress, and sets `over` once the last trial has ended.
    pub(crate) fn show(&mut self, over: Arc<AtomicBool>) {
        self.live = Some(Live::start(self.monitor.clone(), &self.options, over));
    }

    /// Call it once the tester's ports are finished.
    pub(crate) fn finish(self) -> Results {
        drop(self.live);
        Results {
            trials: self.monitor.trials(),
            is_finished: self.monitor.progress() == Progress::Finished,
            options: self.options,
            enclave: None,
            csv: self.csv,
            _reminder: self.reminder,
        }
    }
}

impl Results {
    pub(super) fn print(&self, json: bool) -> Result<()> {
        match json {
            true => render::print(render::json(&self.json())),
            false if self.has_stdout() || self.trials.is_empty() => Ok(()),
            false => render::print(self.lines().join("\n")),
        }
    }

    /// Whether the rows go to standard output, which is then theirs alone.
    pub(crate) fn has_stdout(&self) -> bool {
        matches!(self.csv, Csv::Stdout)
    }

    /// The trials of each size or mix.
    pub(super) fn series(&self) -> impl Iterator<Item = &[Trial]> {
        self.trials.chunk_by(|a, b| a.sizes == b.sizes)
    }

    /// Writes any rows, and judges the test.
    pub(crate) fn conclude(self) -> Result<ExitCode> {
        ensure!(
            !self.trials.is_empty(),
            "the test ended before its first trial"
        );
        let (rows, judgement) = (self.csv_rows(), self.judge());
        match self.csv {
            Csv::Nowhere => {}
            Csv::Stdout => render::print(rows)?,
            Csv::File(path, mut file, output) => writeln!(file, "{rows}")
                .and_then(|()| output.commit(&file))
                .map_err(|cause| cannot_write(&path, &cause))?,
        }
        judgement.map(|()| ExitCode::SUCCESS)
    }

    fn judge(&self) -> Result<()> {
        let total = |part: fn(&Report) -> u64| self.trials.iter().map(|it| part(&it.report)).sum();
        let (damaged, unopened) = (total(|it| it.damaged), total(|it| it.unopened));
        let lost: u64 = total(Report::lost);
        ensure!(damaged == 0, "{} frames came back damaged", count(damaged));
        ensure!(
            unopened == 0,
            "{} sealed frames did not open: they were altered, or --open-key is not their key",
            count(unopened)
        );
        ensure!(
            lost == 0 || !self.options.lossless,
            "{} frames did not come back: check the path, or lower --rate",
            count(lost)
        );
        if self.options.search {
            ensure!(self.is_finished, "the search was interrupted");
            ensure!(
                self.series().all(|trials| best(trials).is_some()),
                "no rate passed: check the path, or allow some loss with --max-loss"
            );
        }
        Ok(())
    }
}

/// A search never goes below a rate that passed, so the last is the highest.
pub(super) fn best(trials: &[Trial]) -> Option<&Trial> {
    trials.iter().rfind(|it| it.verdict == Verdict::Passed)
}
