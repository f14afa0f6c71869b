//! Standard output and standard error. Nothing here panics, or lets text steer a terminal.

use std::fmt::{self, Display};
use std::io::{self, IsTerminal, Write};

use miette::{Report, Result, miette};
use tracing::field::Field;
use tracing::{Level, Subscriber};
use tracing_subscriber::field::MakeExt;
use tracing_subscriber::fmt::MakeWriter;
use tracing_subscriber::fmt::format::{Writer, debug_fn};

use super::{escape, lines};

/// One line on standard error, whatever its values hold.
macro_rules! notice {
    ($($format:tt)*) => {
        $crate::render::aside($crate::render::escape(&format!($($format)*)))
    };
}
pub(crate) use notice;

/// Prints a result. A reader that has seen enough, such as `head`, is no error.
pub(crate) fn print(text: impl Display) -> Result<()> {
    stream(text).map(drop)
}

/// Prints one result of many, and says whether anyone still reads.
pub(crate) fn stream(text: impl Display) -> Result<bool> {
    draw(&(lines(&format!("{text}\n")) + "\n"))
}

/// As [`stream`], for text whose escape sequences are our own.
pub(crate) fn draw(text: &str) -> Result<bool> {
    let mut out = io::stdout().lock();
    is_read(out.write_all(text.as_bytes()).and_then(|()| out.flush()))
}

/// Judges a write to standard output.
pub(crate) fn is_read(written: io::Result<()>) -> Result<bool> {
    match written {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        Err(error) => Err(miette!("cannot write to standard output: {error}")),
    }
}

/// Prints lines on standard error. If that fails, there is nowhere left to say so.
pub(crate) fn aside(text: impl Display) {
    _ = writeln!(io::stderr(), "{}", lines(&text.to_string()));
}

/// Prints the error that ends the command.
pub(crate) fn failure(error: &Report) {
    _ = writeln!(io::stderr(), "{}", with_causes(error).trim_end());
}

/// Any of them may quote a file or a peer.
fn with_causes(error: &Report) -> String {
    let mut causes = error.chain().rev().map(|cause| lines(&cause.to_string()));
    let first = Report::msg(causes.next().unwrap_or_default());
    format!("{:?}", causes.fold(first, Report::wrap_err))
}

/// Sends every crate's log to standard error.
pub(crate) fn start_log(level: Level) {
    let log = log(level, io::stderr, io::stderr().is_terminal());
    tracing::subscriber::set_global_default(log).expect("main sets the only log");
}

fn log(
    level: Level,
    writer: impl for<'a> MakeWriter<'a> + Send + Sync + 'static,
    has_colours: bool,
) -> impl Subscriber + Send + Sync {
    tracing_subscriber::fmt()
        .with_max_level(level)
        .with_target(false)
        .with_ansi(has_colours)
        // It would report a failed write with `eprintln!`, which panics in whichever thread logs.
        .log_internal_errors(false)
        .fmt_fields(debug_fn(field).delimited(" "))
        .with_writer(writer)
        .finish()
}

fn field(out: &mut Writer<'_>, field: &Field, value: &dyn fmt::Debug) -> fmt::Result {
    let value = escape(&format!("{value:?}"));
    match field.name() {
        "message" => write!(out, "{value}"),
        name => write!(out, "{name}={value}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_cause_of_an_error_is_escaped() {
        let error = miette!("inner\u{9b}\nnext").wrap_err("outer\u{202e}");
        let shown = with_causes(&error);
        let places = [r"outer\u{202e}", r"inner\u{9b}", "next"].map(|part| shown.find(part));
        assert!(places[0].is_some() && places.is_sorted(), "{shown}");
    }

    #[test]
    fn an_entry_of_the_log_is_one_line() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let name = "a\n WARN forged\u{1b}[2J\u{202e}";
        let log = log(Level::INFO, file.reopen().unwrap(), false);
        tracing::subscriber::with_default(log, || tracing::warn!(%name, "slot {name}"));
        let logged = std::fs::read_to_string(file).unwrap();
        let name = r"a\n WARN forged\u{1b}[2J\u{202e}";
        let end = format!(" WARN slot {name} name={name}\n");
        assert!(logged.ends_with(&end), "{logged}");
    }
}
