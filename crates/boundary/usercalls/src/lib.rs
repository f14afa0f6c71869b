//! What an enclave asks of its host, and what the host tells it at launch.
//!
//! Only Ravelin's own programs use this crate: any release may change its API.
//!
//! Nothing here is secret, and the enclave believes none of it. An image reaches these streams and
//! calls through Fortanix's usercalls. A native executable reaches the streams through a Unix
//! socket, and uses system calls in place of the calls.

#![forbid(unsafe_code)]
#![deny(
    clippy::expect_used,
    clippy::indexing_slicing,
    clippy::panic,
    clippy::unwrap_used
)]
#![deny(clippy::print_stderr, clippy::print_stdout)]

mod exit;
mod launch;
pub mod state;

pub use exit::Exit;
pub use launch::{Launch, Worker};

/// The version of everything in this crate. It opens the [`Launch`] message.
pub const VERSION: u32 = 1;

/// The streams that an enclave can open, by name. The host refuses any other.
pub mod stream {
    /// The host writes one encoded [`Launch`](crate::Launch), then closes.
    pub const LAUNCH: &str = "launch";
    /// Relayed to the owner's service. From an image, an empty write hangs up both ways.
    pub const SERVICE: &str = "service";
    /// The host writes a TARGETINFO and reads a REPORT for it. Then it writes the quote, or
    /// nothing if it has none, and closes.
    pub const QUOTE: &str = "quote";
    /// The enclave writes a length byte and that much text for the host's operator. The host
    /// closes once it has the text.
    pub const NOTICE: &str = "notice";
    /// The file of sealed [`state`](crate::state). A host that keeps none refuses it.
    pub const STATE: &str = "state";

    /// The most bytes in a quote.
    pub const MAX_QUOTE: usize = 32 * 1024;
    /// Names the abstract Unix socket of a native executable's host. A connection starts with a
    /// length byte and a stream's name, and the host answers with one byte if the stream is open.
    pub const NATIVE_SOCKET: &str = "RAVELIN_HOST_SOCKET";
}

/// Usercalls of our own. Each takes one argument, returns nothing and costs one exit.
pub mod call {
    /// Fortanix leaves numbers with this bit to applications.
    const USER_DEFINED: u64 = 0x8000_0000;

    /// This thread is that worker, until it ends.
    pub const BECOME_WORKER: u64 = USER_DEFINED | 1;
    /// Block until that worker's doorbell has been rung.
    pub const WAIT: u64 = USER_DEFINED | 2;
    /// Ring that worker's doorbell.
    pub const RING: u64 = USER_DEFINED | 3;
    /// An allocation has just failed, which explains an abort that follows.
    pub const HEAP_FULL: u64 = USER_DEFINED | 4;
    /// End the enclave, with that [`Exit::code`](crate::Exit::code).
    pub const EXIT: u64 = USER_DEFINED | 5;
}
