//! Application protocols: which one a flow speaks, and the buffers that rules ask of it.

mod buffer;
mod certificate;
pub(crate) mod dns;
mod head;
mod hello;
mod http;
mod inflate;
mod recognise;
mod tls;
mod transaction;
mod uri;

pub(crate) use buffer::{Buffer, Buffers};
pub(crate) use inflate::Inflater;
pub(crate) use recognise::{App, Recognised, could_be_tls_hello, is_tls_hello};
pub(crate) use transaction::{Progress, Transaction, fields};

use crate::flow::Direction;
use crate::pool::Pool;

/// The most of a body that is inspected, as in Suricata. No buffer is longer.
pub(crate) const MAX_BUFFER: usize = 100 << 10;
/// The longest head of an HTTP message, or message of TLS or DNS.
const MAX_MESSAGE: usize = 64 << 10;

/// What parsers work with.
pub(crate) struct Tools<'a> {
    pub(crate) pool: &'a mut Pool,
    /// Room to write a buffer in.
    pub(crate) text: &'a mut Vec<u8>,
    /// The buffers that some rule or alert needs.
    pub(crate) wanted: Buffers,
    pub(crate) direction: Direction,
    /// Counts what could not be parsed.
    pub(crate) errors: &'a mut u64,
}

impl Tools<'_> {
    /// Enough for a head in which every other byte ends a header, or the JA3 of any hello.
    pub(crate) const TEXT: usize = 6 * MAX_MESSAGE;
}

/// Reads one direction of a connection.
#[derive(Debug, Default)]
pub(crate) struct Parser {
    /// The part of a line or message that has come.
    pending: Vec<u8>,
    state: State,
}

#[derive(Debug, Default)]
enum State {
    #[default]
    Unstarted,
    Http(http::Http),
    Tls(tls::Tls),
    Dns,
    Ssh,
    /// There is nothing more to read.
    Idle,
}

impl Parser {
    /// Whether the connection could now turn to TLS.
    pub(crate) fn is_between_messages(&self) -> bool {
        match &self.state {
            State::Http(http) => http.is_between_messages() && self.pending.is_empty(),
            State::Unstarted | State::Idle => true,
            _ => false,
        }
    }

    /// Whether [`finish`](Self::finish) would have something to show.
    pub(crate) fn has_part_of_a_head(&self) -> bool {
        matches!(self.state, State::Http(_)) && !self.pending.is_empty()
    }

    pub(crate) fn is_encrypted(&self) -> bool {
        matches!(&self.state, State::Tls(tls) if tls.is_encrypted())
    }

    /// Reads until the transaction has something new, or `input` is used up.
    pub(crate) fn advance(
        &mut self,
        app: App,
        input: &mut &[u8],
        transaction: &mut Transaction,
        tools: &mut Tools<'_>,
    ) {
        let pending = &mut self.pending;
        let understood = match &mut self.state {
            State::Unstarted => {
                self.state = match app {
                    App::Http => State::Http(http::Http::default()),
                    App::Tls => State::Tls(tls::Tls::default()),
                    App::Dns => State::Dns,
                    App::Ssh => State::Ssh,
                    _ => State::Idle,
                };
                return;
            }
            State::Http(http) => http.advance(input, pending, transaction, tools),
            State::Tls(tls) => tls.advance(input, pending, transaction, tools),
            State::Dns => dns::advance(input, pending, transaction, tools),
            State::Ssh => ssh_banner(input, pending, transaction, tools),
            State::Idle => return *input = &[],
        };
        *tools.errors += u64::from(understood.is_none());
        let past_banner =
            matches!(self.state, State::Ssh) && transaction.progress == Progress::Done;
        if understood.is_none() || past_banner {
            self.lose(transaction, tools.pool);
        }
    }

    /// Tells a reader of responses what the request was.
    pub(crate) fn expect_answer(&mut self, method: &[u8]) {
        if matches!(self.state, State::Unstarted) {
            self.state = State::Http(http::Http::default());
        }
        if let State::Http(http) = &mut self.state {
            http.expect_answer(method);
        }
    }

    /// Steps over bytes that were never seen.
    pub(crate) fn skip(
        &mut self,
        count: u64,
        transaction: &mut Transaction,
        tools: &mut Tools<'_>,
    ) {
        match &mut self.state {
            State::Http(http) if http.fits_in_body(count) => http.skip_in_body(count, transaction),
            _ => {
                self.finish(transaction, tools);
                self.lose(transaction, tools.pool);
            }
        }
    }

    /// Makes what it can of a message whose sender has finished.
    pub(crate) fn finish(&mut self, transaction: &mut Transaction, tools: &mut Tools<'_>) {
        if let State::Http(http) = &mut self.state {
            http.finish(&mut self.pending, transaction, tools);
            self.lose(transaction, tools.pool);
        }
    }

    /// HTTP looks for the next message. Other protocols have no way to find one.
    fn lose(&mut self, transaction: &mut Transaction, pool: &mut Pool) {
        let was_http = matches!(self.state, State::Http(_) | State::Unstarted);
        self.release(pool);
        self.state = if was_http {
            State::Unstarted
        } else {
            State::Idle
        };
        transaction.progress = Progress::Done;
    }

    pub(crate) fn release(&mut self, pool: &mut Pool) {
        pool.release(&mut self.pending);
        if let State::Http(http) = &mut std::mem::take(&mut self.state) {
            http.release(pool);
        }
    }
}

/// Moves `input` to `pending` up to a line's end, and says whether that came. `None` if it is too long.
fn gather_line(input: &mut &[u8], pending: &mut Vec<u8>, pool: &mut Pool) -> Option<bool> {
    let end = memchr::memchr(b'\n', input);
    let part = input.split_off(..end.map_or(input.len(), |end| end + 1))?;
    (pending.len() + part.len() <= MAX_MESSAGE).then(|| pool.append(pending, part).ok())??;
    Some(end.is_some())
}

/// Moves `input` to `pending` until that has `length` bytes, and says whether it has.
fn gather(
    input: &mut &[u8],
    pending: &mut Vec<u8>,
    length: usize,
    pool: &mut Pool,
) -> Option<bool> {
    let part = input.split_off(..length.saturating_sub(pending.len()).min(input.len()))?;
    pool.append(pending, part).ok()?;
    Some(pending.len() >= length)
}

/// `SSH-2.0-OpenSSH_9.2 comment` (RFC 4253, 4.2).
fn ssh_banner(
    input: &mut &[u8],
    pending: &mut Vec<u8>,
    transaction: &mut Transaction,
    tools: &mut Tools<'_>,
) -> Option<()> {
    if gather_line(input, pending, tools.pool)? {
        if let Some(banner) = pending.trim_ascii_end().strip_prefix(b"SSH-") {
            let (version, software) = split_at_byte(banner, b'-');
            transaction.put(Buffer::SshVersion, version, tools);
            transaction.put(Buffer::SshSoftware, software.unwrap_or_default(), tools);
            transaction.progress = Progress::Done;
        }
        pending.clear();
    }
    Some(())
}

/// What stands before the first `byte`, and after it if there is one.
fn split_at_byte(text: &[u8], byte: u8) -> (&[u8], Option<&[u8]>) {
    let mut halves = text.splitn(2, |&it| it == byte);
    (halves.next().unwrap_or_default(), halves.next())
}
