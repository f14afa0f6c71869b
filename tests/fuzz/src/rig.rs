//! One worker's engine. Unlike the test harness it shows its counters, and its buffers serve one
//! input after another.

use std::cell::Cell;
use std::time::Duration;

use ravelin::config::NoSettings;
use ravelin::runtime::{Compiled, Engine, Host, HostPort, Position, Program, Step, WhenFull};
use ravelin::test::Harness;
use ravelin::{Mac, Pipeline};
use ravelin_control::{Bundle, ConfigError, Reading, Tab, TextFile, Want};
use ravelin_functions::Wire;
use ravelin_ids::Ids;
use serde::de::DeserializeOwned;

/// An engine is replaced at this age, before its clock can run out.
const LIFE: Duration = Duration::from_secs(365 * 86_400);

thread_local! {
    static SPARE: Cell<Option<Engine>> = const { Cell::new(None) };
    static NOTHING: Compiled = only(|| Wire);
}

/// Compiles a configuration of stock stages, which may name the file `f`.
pub(crate) fn compile(toml: &str, file: &str) -> Result<Compiled, ConfigError> {
    let bundle = Bundle {
        main: text("main", toml),
        files: vec![text("f", file)],
        ..Bundle::default()
    };
    let catalog = ravelin_functions::catalog().with("ids", Ids::new);
    let compiled = Program::from_catalog(catalog).compile(bundle, &host())?;
    let mut tab = Tab::default();
    for want in compiled.stocks.wants() {
        let count = u64::MAX;
        compiled.stocks.accept(&tab.grant(Want { count, ..want }));
    }
    Ok(compiled)
}

/// The pipeline of one stage.
pub(crate) fn only<P: Pipeline>(build: impl Fn() -> P + 'static) -> Compiled {
    configured("", move |_: &NoSettings| build())
}

/// The same, for a stage that has settings.
pub(crate) fn configured<C: DeserializeOwned + 'static, P: Pipeline>(
    toml: &str,
    build: impl Fn(&C) -> P + 'static,
) -> Compiled {
    let bundle = Bundle {
        main: text("main", toml),
        ..Bundle::default()
    };
    Program::from_fn(build).compile(bundle, &host()).unwrap()
}

fn text(name: &str, text: &str) -> TextFile {
    TextFile {
        name: name.into(),
        text: text.into(),
    }
}

fn host() -> Host {
    let port = |number| HostPort {
        mac: Some(Mac([2, 0, 0, 0, 0, number])),
        mtu: None,
    };
    Host {
        ports: (0..4).map(port).collect(),
        two_sided: true,
        bare_tunnels: true,
    }
}

pub(crate) struct Rig {
    pub(crate) engine: Engine,
}

impl Rig {
    pub(crate) fn new(compiled: &Compiled) -> Self {
        let mut engine = SPARE.take().unwrap_or_else(|| Engine::new(0, 1));
        engine.when_alerts_overflow(WhenFull::Keep);
        engine.advance(Harness::START);
        engine.install(compiled.instantiate());
        let mut rig = Self { engine };
        rig.wait(0);
        rig
    }

    /// Gives what comes out.
    pub(crate) fn send(&mut self, port: u16, frame: &[u8]) -> Vec<Vec<u8>> {
        let engine = &mut self.engine;
        engine.tally().received += 1;
        match engine.incoming(port, frame.len(), engine.now()) {
            Ok(mut packet) => {
                packet.bytes_mut().copy_from_slice(frame);
                engine.admit(packet);
            }
            Err(reason) => engine.refuse(reason),
        }
        self.collect()
    }

    pub(crate) fn wait(&mut self, seconds: u64) -> Vec<Vec<u8>> {
        let then = self.engine.now() + Duration::from_secs(seconds);
        self.engine.advance(then);
        self.collect()
    }

    /// Waits for every short timer in turn, and until flows have expired.
    pub(crate) fn wait_out(&mut self) {
        for seconds in [2, 70, 700, 1] {
            self.wait(seconds);
        }
    }

    pub(crate) fn number(&mut self, stage: &str, handler: &str) -> u64 {
        match self.engine.read(stage, handler) {
            Ok(Reading::Number(number)) => number,
            other => panic!("{stage} {handler}: {other:?}"),
        }
    }

    pub(crate) fn read_handlers(&mut self) {
        for handler in self.engine.handlers() {
            _ = self.engine.read(&handler.stage, &handler.name);
        }
    }

    pub(crate) fn save(&mut self) -> Vec<Step> {
        let (mut steps, mut position, mut step) =
            (Vec::new(), Position::default(), Step::default());
        while let Some(next) = self.engine.save(position, &mut step) {
            steps.push(step.clone());
            position = next;
        }
        steps
    }

    /// Every packet must be accounted for.
    pub(crate) fn check_sum(&self) {
        let it = self.engine.counters();
        let gone = it.sent + it.consumed + it.dropped();
        assert_eq!(it.received + it.created, gone + it.held, "{it:?}");
    }

    /// Checks the sum, and leaves the engine empty for the next input.
    pub(crate) fn finish(mut self) {
        self.check_sum();
        self.engine.install(NOTHING.with(Compiled::instantiate));
        self.collect();
        self.engine.alerts();
        self.engine.log().for_each(drop);
        assert_eq!(self.engine.counters().held, 0);
        if self.engine.now() < Harness::START + LIFE {
            SPARE.set(Some(self.engine));
        }
    }

    fn collect(&mut self) -> Vec<Vec<u8>> {
        self.engine.run();
        let output = self.engine.output().iter();
        let sent: Vec<_> = output.map(|packet| packet.bytes().to_vec()).collect();
        self.engine.sent(sent.len());
        sent
    }
}
