//! Loads an image, serves its usercalls and drives the poller.
//!
//! Only Ravelin's own programs use this crate: any release may change its API.
//!
//! ```no_run
//! # use std::time::Duration;
//! # use ravelin_poller::Wiring;
//! # use ravelin_runner::{Error, Instance, Mode, Options};
//! # fn run(wiring: Wiring) -> Result<(), Error> {
//! let mut options = Options::new(Mode::Sim, "target/enclave/appliance.sgxs", "127.0.0.1:7443");
//! options.token = std::env::var("RAVELIN_TOKEN").ok();
//! let instance = Instance::start(&options, wiring)?;
//! instance.wait(Duration::from_secs(60));
//! let summary = instance.stop()?;
//! # Ok(()) }
//! ```
//!
//! Notices for the operator go to `tracing`.

mod doorbell;
mod error;
mod host;
mod image;
mod instance;
mod native;
mod options;
mod quoter;
mod state_file;
mod streams;

pub use error::Error;
pub use image::check_device;
pub use instance::{Exits, Instance, Summary};
pub use options::{Mode, Options};
pub use quoter::check_quoting;
pub use ravelin_usercalls::Exit;
pub use state_file::StateFile;
