//! Progress, on standard error: redrawn in place on a terminal, and else a line each second.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use ravelin_pktgen::{Monitor, Progress, Report};

use super::{Options, text};
use crate::render::{self, count};

const GLANCE: Duration = Duration::from_millis(50);
const REDRAW: Duration = Duration::from_millis(250);
const NEW_LINE: Duration = Duration::from_secs(1);

/// The thread that shows it. Dropping this ends it, and clears the display.
pub(super) struct Live(Option<(Sender<()>, JoinHandle<()>)>);

struct Display {
    monitor: Monitor,
    bar: ProgressBar,
    /// With several trials, each gets a line as it ends. So many have had theirs.
    listed: Option<usize>,
    /// What was last shown, to take rates from.
    last: (Instant, Progress, Report),
}

impl Live {
    pub(super) fn start(monitor: Monitor, options: &Options, over: Arc<AtomicBool>) -> Self {
        let style = ProgressStyle::with_template("{spinner} {msg}").expect("a valid template");
        let mut display = (!options.quiet).then(|| Display {
            monitor: monitor.clone(),
            bar: ProgressBar::no_length().with_style(style),
            listed: (options.search || options.each).then_some(0),
            last: (Instant::now(), Progress::Waiting, Report::default()),
        });
        let (alive, ended) = mpsc::channel();
        let thread = thread::spawn(move || {
            while ended.recv_timeout(GLANCE) == Err(RecvTimeoutError::Timeout) {
                display.iter_mut().for_each(Display::update);
                if monitor.progress() == Progress::Finished {
                    over.store(true, Ordering::Relaxed);
                }
            }
            if let Some(mut display) = display {
                display.list();
                display.bar.finish_and_clear();
            }
        });
        Self(Some((alive, thread)))
    }
}

impl Drop for Live {
    fn drop(&mut self) {
        if let Some((alive, thread)) = self.0.take() {
            drop(alive);
            // A display that failed has said so, and the results are still good.
            drop(thread.join());
        }
    }
}

impl Display {
    fn update(&mut self) {
        let is_plain = self.bar.is_hidden();
        if self.last.0.elapsed() < if is_plain { NEW_LINE } else { REDRAW } {
            return;
        }
        self.list();
        let (progress, report) = (self.monitor.progress(), self.monitor.report());
        let (_, was, before) =
            std::mem::replace(&mut self.last, (Instant::now(), progress, report));
        let is_same_trial = was == progress && before.sent <= report.sent;
        let before = if is_same_trial {
            before
        } else {
            Report::default()
        };
        let lines = match progress {
            // In a log, once is enough.
            Progress::Waiting if is_plain && before.sent > 0 => return,
            Progress::Waiting => vec!["waiting for a probe to come back".to_owned()],
            Progress::Running { trial, rate } => {
                let (seconds, pace) = (report.elapsed.as_secs_f64(), text::pace(rate));
                let mut lines = vec![format!("trial {}, {pace}: {seconds:.1} s", trial + 1)];
                lines.extend(lately(&before, &report));
                lines
            }
            _ => return,
        };
        if is_plain {
            let words: Vec<_> = lines.iter().map(|it| squeezed(it)).collect();
            render::notice!("{}", words.join("; "));
        } else {
            self.bar.set_message(lines.join("\n  "));
            self.bar.tick();
        }
    }

    fn list(&mut self) {
        let Some(listed) = &mut self.listed else {
            return;
        };
        for trial in self.monitor.trials().iter().skip(*listed) {
            *listed += 1;
            let line = format!("trial {listed}, {}", text::outcome(trial));
            self.bar.suspend(|| render::notice!("{line}"));
        }
    }
}

/// Rates since `before`, and the trial's totals.
fn lately(before: &Report, now: &Report) -> Vec<String> {
    let seconds = now.elapsed.saturating_sub(before.elapsed).as_secs_f64();
    let rate = |then: u64, now: u64| now.saturating_sub(then) as f64 / seconds.max(1e-6);
    let flow = |word, part: fn(&Report) -> (u64, u64)| {
        let (then, now) = (part(before), part(now));
        text::flow(word, now.0, rate(then.0, now.0), 8.0 * rate(then.1, now.1))
    };
    let mut lines = vec![
        flow("sent", |it| (it.sent, it.sent_wire_bytes)),
        flow("returned", |it| (it.returned, it.returned_wire_bytes)),
        format!("not back  {} frames", count(now.lost())),
    ];
    lines.extend(text::faults(now));
    lines.extend(now.latency.map(|it| {
        let (median, tail, most) = (it.p50, it.p99, it.most);
        format!("latency   {median:.1?} median, {tail:.1?} p99, {most:.1?} most")
    }));
    lines
}

fn squeezed(line: &str) -> String {
    line.split_whitespace().collect::<Vec<_>>().join(" ")
}
