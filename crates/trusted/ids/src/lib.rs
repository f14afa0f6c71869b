//! `kind = "ids"`: an intrusion detector that runs Snort 2.9 and Suricata rules.
//!
//! ```
//! use ravelin::build::Frame;
//! use ravelin::test::Harness;
//! use ravelin::{Catalog, Mac};
//! use ravelin_ids::Ids;
//!
//! let config = r#"
//!     [[stage]]
//!     kind = "ids"
//!     rules = ['alert udp any any -> any 69 (msg:"TFTP passwd"; content:"/etc/passwd"; sid:1;)']
//! "#;
//! let mut harness = Harness::from_catalog(config, Catalog::new().with("ids", Ids::new))?;
//!
//! let mut frame = [0; 64];
//! let packet = Frame::new(Mac::BROADCAST, Mac::BROADCAST).ip([10, 0, 0, 1], [10, 0, 0, 2]);
//! packet.udp(&mut frame, 5000, 69, b"\0\x01/etc/passwd\0").unwrap();
//! harness.send(&frame);
//! assert_eq!(harness.alerts()[0].message, "TFTP passwd");
//! # Ok::<(), ravelin::config::Error>(())
//! ```
//!
//! To compose it in Rust, give your settings a field of type `Shared<Rules>` for [`Ids::new`].

#![forbid(unsafe_code)]
#![deny(
    clippy::expect_used,
    clippy::indexing_slicing,
    clippy::panic,
    clippy::unwrap_used
)]
#![deny(clippy::print_stderr, clippy::print_stdout)]

mod app;
mod decode;
mod detect;
mod flow;
mod fragments;
mod hosts;
mod load;
mod matching;
mod pcre;
mod pieces;
mod pool;
mod reasons;
mod rule;
mod rules;
mod settings;
mod snapshot;
mod stage;
mod tcp;
mod tracker;

pub use rules::Rules;
pub use stage::Ids;
