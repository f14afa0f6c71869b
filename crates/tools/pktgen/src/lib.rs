//! A packet generator that is a port: what it "receives" is new traffic, and what it is sent, it
//! checks. Give it to a poller, or [`drive`] it against other ports. A [`Tester`] takes it through
//! several trials, as in a search for the highest rate without loss.
//!
//! Only Ravelin's own programs use this crate: any release may change its API.
//!
//! ```
//! use ravelin_pktgen::{Generator, Traffic};
//! use ravelin_ports::{Frame, Port};
//!
//! let mut traffic = Traffic::default();
//! traffic.count = Some(3);
//! let mut generator = Generator::new(&traffic)?;
//! let mut frames = Vec::new();
//! generator.receive(32, &mut |frame| frames.push(frame.bytes.to_vec()))?;
//! generator.send(Frame::new(&frames[0]))?;
//! generator.flush()?;
//! let report = generator.monitor().report();
//! assert_eq!((report.sent, report.returned, report.lost()), (3, 1, 2));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod burst;
mod capture;
mod check;
mod drive;
mod error;
mod flows;
mod frames;
mod generator;
mod monitor;
mod port;
mod protection;
mod report;
mod search;
mod source;
mod stamp;
mod tester;
#[cfg(test)]
mod tests;
mod traffic;

pub use capture::Capture;
pub use drive::drive;
pub use error::Error;
pub use generator::Generator;
pub use monitor::{Monitor, Progress};
pub use port::TesterPort;
pub use protection::{Open, Protocol, Seal, Xpn};
pub use report::{Latency, Report};
pub use search::Search;
pub use tester::{Plan, Tester, Trial, Verdict};
pub use traffic::{Field, Traffic};
