//! The enclave's link to its owner: it dials, attests, serves requests and dials again.
//!
//! It runs on the control thread, and never blocks on the network: [`wire`] has the two threads
//! that do. So the offline limit and a request to stop take effect whatever the network does.

mod enrol;
mod serve;
mod session;
mod wire;

use std::net::SocketAddr;
use std::sync::LazyLock;
use std::time::{Duration, Instant, SystemTime};

use ravelin_control::state::Written;
use ravelin_control::{Event, Failure, LinkStatus, Request, Response};
use ravelin_evidence::{Identity, PublicKey, Token};

use crate::platform::{self, Exit};
use wire::Wire;

/// The pause before dialling again starts at the first and doubles up to the second.
const BACK_OFF: (Duration, Duration) = (Duration::from_millis(50), Duration::from_secs(4));

/// The longest wait before the next look at [`Served`].
const TURN: Duration = Duration::from_millis(25);

/// What the link serves.
pub(crate) trait Served {
    /// Does what the owner asks. `flush` sends events at once, ahead of the answer.
    fn handle(
        &mut self,
        request: Request,
        flush: &mut dyn FnMut(Vec<Event>),
    ) -> Result<Response, Failure>;

    /// Takes up to `max` of the oldest events.
    fn events(&mut self, max: usize) -> Vec<Event>;

    /// How the links to other enclaves are doing.
    fn links(&self) -> Vec<LinkStatus>;

    /// Notes what the workers are doing, and says whether to do so again soon.
    fn sample(&mut self) -> bool;

    /// Whether a stage is low on the numbers that the service grants.
    fn needs_numbers(&self) -> bool;

    /// Says, on each turn, whether the service has admitted this instance and is still there.
    fn contact(&mut self, connected: bool);

    /// The snapshot with which an instance that is over has left its slot.
    fn last_snapshot(&self) -> Option<Written>;

    /// Why the instance is over, if it is. The link then sends the last events and returns.
    fn ended(&self) -> Option<Exit>;
}

/// This instance's key: fresh at each start, and named by each of its quotes.
pub(crate) fn identity() -> &'static Identity {
    static IDENTITY: LazyLock<Identity> = LazyLock::new(|| {
        Identity::generate().unwrap_or_else(|error| {
            tell(&error.to_string());
            platform::exit(Exit::NoRandomness)
        })
    });
    &IDENTITY
}

/// Serves the owner until the instance ends, or its service refuses it.
pub(crate) fn run(
    token: Option<String>,
    advertised: Option<SocketAddr>,
    served: &mut impl Served,
) -> Exit {
    let token = match token.map(|text| text.parse::<Token>()).transpose() {
        Ok(token) => token,
        Err(error) => {
            tell(&error.to_string());
            return Exit::Refused;
        }
    };
    let Ok(wire) = Wire::start() else {
        return Exit::TooFewThreads;
    };
    let mut link = Link {
        served,
        wire,
        token,
        advertised,
        service: None,
        started: host_seconds(),
        latest: 0,
        patient: false,
        trouble: None,
    };
    let mut pause = BACK_OFF.0;
    loop {
        let began = Instant::now();
        match link.attempt() {
            Break::Ended(exit) => return exit,
            Break::Lost(Some(cause)) => link.complain(cause),
            Break::Lost(None) => {}
        }
        if began.elapsed() > BACK_OFF.1 {
            pause = BACK_OFF.0;
        }
        if let Err(exit) = link.rest(jittered(pause)) {
            return exit;
        }
        pause = BACK_OFF.1.min(pause * 2);
    }
}

struct Link<'a> {
    served: &'a mut dyn Served,
    wire: Wire,
    token: Option<Token>,
    advertised: Option<SocketAddr>,
    /// The first service that proved its key. It is never changed.
    service: Option<PublicKey>,
    /// When the instance started, and the latest time that it has signed, on the host's clock.
    started: u64,
    latest: u64,
    /// In a replay, a slow service holds the enclave back rather than lose an event.
    patient: bool,
    /// What the operator was last told is wrong.
    trouble: Option<String>,
}

/// Why a session is over.
enum Break {
    /// The instance is over too.
    Ended(Exit),
    /// Dial again. The cause is for the host's operator, so it holds nothing of a request.
    Lost(Option<String>),
}

impl Break {
    fn lost(cause: impl ToString) -> Self {
        Self::Lost(Some(cause.to_string()))
    }
}

impl Link<'_> {
    fn attempt(&mut self) -> Break {
        match self.enrol() {
            Ok((session, service)) => {
                if self.trouble.take().is_some() {
                    tell("the service has admitted this instance");
                }
                self.serve(session, service)
            }
            Err(cause) => cause,
        }
    }

    /// One turn without a service.
    fn alone(&mut self) -> Result<(), Exit> {
        self.served.contact(false);
        self.served.ended().map_or(Ok(()), Err)
    }

    /// Hangs up, and waits until the line is free and `pause` is over.
    fn rest(&mut self, pause: Duration) -> Result<(), Exit> {
        self.wire.hang_up();
        let began = Instant::now();
        while self.wire.is_busy() || began.elapsed() < pause {
            self.alone()?;
            // A dial that was given up on may yet get through.
            if self.wire.receive(TURN).is_some() {
                self.wire.hang_up();
            }
        }
        Ok(())
    }

    /// Tells the operator, but not the same thing twice in a row.
    fn complain(&mut self, cause: String) {
        if self.trouble.as_ref() != Some(&cause) {
            tell(&cause);
            self.trouble = Some(cause);
        }
    }
}

/// Shows a text to the host's operator, in a few notices if one is too short.
pub(crate) fn tell(mut text: &str) {
    const LINE: usize = u8::MAX as usize;
    for _ in 0..4 {
        let (line, rest) = text.split_at(text.floor_char_boundary(LINE));
        let line = match line.rsplit_once(' ') {
            Some((words, _)) if !rest.is_empty() => words,
            _ => line,
        };
        platform::notice(line);
        text = text.strip_prefix(line).unwrap_or_default().trim_start();
        if text.is_empty() {
            break;
        }
    }
}

/// Between half and all of `pause`, so that a service's instances do not all return at once.
fn jittered(pause: Duration) -> Duration {
    let mut byte = [0];
    platform::random(&mut byte);
    pause / 512 * (256 + u32::from(u8::from_le_bytes(byte)))
}

fn host_seconds() -> u64 {
    SystemTime::UNIX_EPOCH
        .elapsed()
        .map_or(0, |time| time.as_secs())
}
