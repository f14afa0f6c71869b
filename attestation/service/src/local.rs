//! A throw-away service inside this process, for `check`, `replay`, the demo and benchmarks.
//!
//! It runs the real handshake and verifier on loopback, with a fresh key and token. It stores
//! nothing, and leaves every request to its caller. The numbers that it grants start afresh with it.
//!
//! ```no_run
//! use std::time::Duration;
//!
//! use ravelin_control::Request;
//! use ravelin_service::{bundle, local};
//! use ravelin_verifier::{Measurement, Policy, Root, Sources};
//!
//! let policy = Policy::for_image(Measurement::NATIVE, Root::Simulation);
//! let mut service = local::Service::start(policy, Sources::default())?;
//! // Start an enclave with `service.address()` and `service.token()`, then:
//! if let Some(mut instance) = service.accept(Duration::from_secs(10))? {
//!     let request = Request::Check(bundle::read("office.toml".as_ref())?);
//!     let report = instance.request(request, |event| println!("{event:?}"))?;
//! }
//! # Ok::<(), ravelin_service::Error>(())
//! ```

use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use jiff::Timestamp;
use ravelin_control::{Event, Request, Response, Tab, Want};
use ravelin_evidence::{Identity, PublicKey, Token, handshake, tls};
use ravelin_verifier::{Claims, Policy, Sources, Verifier};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use crate::error::{Error, Result};
use crate::link::greeting::Greeting;
use crate::link::{KEEP_ALIVE, Link};

const HANDSHAKE: Duration = Duration::from_secs(60);

/// Listens for enclaves that hold its token.
pub struct Service {
    address: SocketAddr,
    token: String,
    arrivals: mpsc::Receiver<Result<Admitted>>,
    runtime: Arc<Runtime>,
}

/// An attested enclave. It may outlive its [`Service`]. Dropping it drops the connection.
pub struct Instance {
    admitted: Admitted,
    runtime: Arc<Runtime>,
}

struct Admitted {
    key: PublicKey,
    claims: Claims,
    link: Arc<Link>,
    supplier: Arc<Supplier>,
    events: mpsc::Receiver<Vec<Event>>,
}

impl Service {
    /// Starts to listen. Simulated quotes need no `collateral`.
    pub fn start(policy: Policy, collateral: Sources) -> Result<Self> {
        let identity = Identity::generate().map_err(Error::internal)?;
        let token = Token::generate(&identity.public()).map_err(Error::internal)?;
        let door = Arc::new(Door {
            tls: tls::server(&identity, handshake::PROTOCOL, |_| true)
                .map_err(Error::internal)?
                .into(),
            key: identity.public(),
            token: token.id(),
            verifier: Verifier::new(collateral).map_err(Error::internal)?,
            policy,
            supplier: Arc::default(),
        });
        let runtime = Arc::new(crate::runtime(1)?);
        let listener = runtime.block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0)));
        let listener = listener
            .map_err(|error| Error::Unavailable(format!("cannot listen on loopback: {error}")))?;
        let address = listener.local_addr().map_err(Error::internal)?;
        // An interface that is down can be bound. This sends nothing, and only asks for the route.
        let route = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0)).and_then(|it| it.connect(address));
        route.map_err(|error| {
            Error::Unavailable(format!(
                "loopback is down ({error}): run `ip link set lo up`"
            ))
        })?;
        let (arrived, arrivals) = mpsc::channel(1);
        runtime.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let (door, arrived) = (Arc::clone(&door), arrived.clone());
                tokio::spawn(async move {
                    if let Ok(Some(arrival)) = timeout(HANDSHAKE, door.open(stream)).await {
                        _ = arrived.send(arrival).await;
                    }
                });
            }
        });
        Ok(Self {
            address,
            token: token.reveal(),
            arrivals,
            runtime,
        })
    }

    /// Where an enclave finds it.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The enrolment token to give the enclave.
    pub fn token(&self) -> &str {
        &self.token
    }

    /// The next instance, or `None` if none has come in `patience`. It can be called again.
    ///
    /// # Errors
    ///
    /// Why an enclave was refused.
    pub fn accept(&mut self, patience: Duration) -> Result<Option<Instance>> {
        let arrival = self
            .runtime
            .block_on(async { timeout(patience, self.arrivals.recv()).await });
        let Ok(arrival) = arrival else {
            return Ok(None);
        };
        let closed = || Error::Unavailable("cannot accept a connection: raise `ulimit -n`".into());
        let admitted = arrival.ok_or_else(closed)??;
        Ok(Some(Instance {
            admitted,
            runtime: Arc::clone(&self.runtime),
        }))
    }
}

impl Instance {
    /// Its attested key.
    pub fn key(&self) -> PublicKey {
        self.admitted.key
    }

    /// What its quote showed.
    pub fn claims(&self) -> &Claims {
        &self.admitted.claims
    }

    /// Lets these gateways, and no others, open tunnels to it. Give them [`Self::key`] to trust.
    pub fn accept_gateways(&mut self, gateways: &[(&str, PublicKey)]) -> Result<()> {
        let gateways = gateways.iter().map(|(name, key)| ((*name).into(), key.0));
        let request = self
            .admitted
            .link
            .request(Request::Gateways(gateways.collect()));
        self.runtime.block_on(request).map(drop)
    }

    /// Sends a request and waits for the answer, or for the connection to end.
    ///
    /// `on_event` is first given every event that the enclave sent before that.
    ///
    /// # Errors
    ///
    /// [`Error::Config`] or [`Error::Invalid`] if the enclave refuses, and [`Error::Unavailable`]
    /// if it has gone.
    pub fn request(
        &mut self,
        request: Request,
        mut on_event: impl FnMut(Event),
    ) -> Result<Response> {
        let Admitted {
            link,
            events,
            supplier,
            ..
        } = &mut self.admitted;
        let configures = matches!(request, Request::Configure(_));
        if let Request::Configure(configuration) = &request {
            supplier.replay.store(configuration.replay, SeqCst);
        }
        let mut answer = std::pin::pin!(async {
            let response = link.request(request).await?;
            // So that the caller's first packet has a number.
            if configures {
                supplier.supply(link).await?;
            }
            Ok(response)
        });
        loop {
            // `on_event` runs outside the runtime, so it may block as it likes.
            let step = self.runtime.block_on(async {
                tokio::select! {
                    biased;
                    result = &mut answer => Err(result),
                    Some(batch) = events.recv() => Ok(batch),
                }
            });
            match step {
                Ok(batch) => batch.into_iter().for_each(&mut on_event),
                Err(result) => {
                    (0..events.len())
                        .flat_map(|_| events.try_recv())
                        .flatten()
                        .for_each(on_event);
                    return result;
                }
            }
        }
    }

    /// The next events in order, or none if none has come in `patience`.
    ///
    /// No event is lost here. The enclave is held up instead, until they are taken.
    ///
    /// # Errors
    ///
    /// [`Error::Unavailable`] once the enclave has gone and its last events have been taken.
    pub fn events(&mut self, patience: Duration) -> Result<Vec<Event>> {
        let Admitted { link, events, .. } = &mut self.admitted;
        self.runtime.block_on(async {
            match timeout(patience, events.recv()).await {
                Ok(Some(batch)) => Ok(batch),
                Ok(None) => Err(Error::Unavailable(format!(
                    "the instance has gone: {}",
                    link.ended().await
                ))),
                Err(_) => Ok(Vec::new()),
            }
        })
    }
}

impl Drop for Admitted {
    fn drop(&mut self) {
        self.link.close("its owner is done");
    }
}

/// Grants numbers from memory.
#[derive(Default)]
struct Supplier {
    tab: Mutex<Tab>,
    /// A replay gets all its numbers at once, so that it cannot outrun them.
    replay: AtomicBool,
}

impl Supplier {
    async fn supply(&self, link: &Link) -> Result<()> {
        let grant = |mut want: Want| {
            if self.replay.load(SeqCst) {
                want.count = u64::MAX;
            }
            std::future::ready(Ok(self.tab.lock().expect("no holder panics").grant(want)))
        };
        link.supply(grant).await
    }

    async fn serve(self: Arc<Self>, link: Arc<Link>) {
        loop {
            tokio::select! {
                () = link.needs_numbers() => drop(self.supply(&link).await),
                _ = link.ended() => return,
            }
        }
    }
}

struct Door {
    supplier: Arc<Supplier>,
    tls: TlsAcceptor,
    key: PublicKey,
    token: PublicKey,
    verifier: Verifier,
    policy: Policy,
}

impl Door {
    /// `None` for something other than an enclave: any local program can connect.
    async fn open(&self, stream: TcpStream) -> Option<Result<Admitted>> {
        stream.set_nodelay(true).ok()?;
        let stream = self.tls.accept(stream).await.ok()?;
        Some(async { self.admit(Greeting::read(stream, self.key).await?).await }.await)
    }

    async fn admit(&self, greeting: Greeting) -> Result<Admitted> {
        let applicant = &greeting.applicant;
        let (key, enrolled) = (
            applicant.binding().instance,
            applicant.token() == Some(self.token),
        );
        let claims = match self
            .verifier
            .admit(applicant, &self.policy, enrolled, Timestamp::now())
        {
            Ok(claims) => claims,
            Err(refusal) => {
                greeting.turn_away(&refusal.decision()).await;
                return Err(Error::Forbidden(format!(
                    "the enclave was refused: {refusal}"
                )));
            }
        };
        let (link, events) = greeting.admit();
        let link = Arc::new(link);
        tokio::spawn(Arc::clone(&self.supplier).serve(Arc::clone(&link)));
        let pinged = Arc::clone(&link);
        tokio::spawn(async move {
            loop {
                sleep(KEEP_ALIVE).await;
                // The answer may be stuck behind events, and is not what matters.
                if let Ok(Err(Error::Unavailable(_))) =
                    timeout(KEEP_ALIVE, pinged.request(Request::Ping)).await
                {
                    return;
                }
            }
        });
        Ok(Admitted {
            key,
            claims,
            link,
            supplier: Arc::clone(&self.supplier),
            events,
        })
    }
}
