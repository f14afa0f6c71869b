//! A whole worker on the test's own thread, from ring to ring.

use std::hint::black_box;

use ravelin_rings::{PortFacts, enclave, host};

use super::*;
use crate::chain;
use crate::common::Common;
use crate::platform::{Doorbell, allocations};
use crate::worker::{Siblings, Worker};

struct Rig {
    worker: Worker,
    post: Arc<Post>,
    ring: host::End,
    /// Last, so that it outlives both ends.
    region: host::Region,
}

impl Rig {
    fn start(config: &str) -> Self {
        let port = PortFacts {
            mac: [2; 6],
            mtu: 1500,
        };
        let (region, mut rings) = host::Region::create(&host::Plan::new(1, vec![port; 2])).unwrap();
        // SAFETY: the rig keeps the region for longer than the worker.
        let attached = unsafe { enclave::Region::attach(region.base(), region.size()) };
        let (inside, mut ends) = attached.unwrap();
        let unwired = ravelin_usercalls::Worker {
            doorbell: -1,
            core: None,
        };
        let bell = Doorbell::new(0, unwired);
        let (common, post) = (Arc::new(Common::new(inside, 1)), Arc::new(Post::new()));
        let posts = (Arc::clone(&post), Arc::new(chain::Post::new()));
        let siblings = Siblings::all(1).next().unwrap();
        let mut worker = Worker::new(common, ends.remove(0), bell, posts, siblings);

        let compiled = compile(config);
        let plan = Order::Plan(Arc::new(plan(&compiled)), None);
        worker.install(compiled.instantiate(), Handover(plan), false);
        Self {
            worker,
            post,
            ring: rings.remove(0),
            region,
        }
    }

    /// Gives the ports of the frames that leave, and asserts that the worker allocates nothing.
    #[track_caller]
    fn pass(&mut self, port: u8, frame: &[u8]) -> Vec<u8> {
        assert_eq!(allocations(|| drop(black_box(vec![1]))), 1, "it is blind");
        assert!(self.ring.push(frame, port, 0));
        self.ring.publish();
        assert_eq!(allocations(|| self.worker.finish_input()), 0);
        self.ring.refresh();
        let outputs = (0..self.ring.waiting()).filter_map(|nth| self.ring.output(nth));
        let ports = outputs.map(|it| it.port).collect();
        self.ring.collect(usize::MAX);
        ports
    }
}

#[test]
fn no_clear_packet_makes_a_worker_allocate() {
    let mut rig = Rig::start("port = [{}, {}]");
    for length in [0, 60, 1514, Packet::MAX_FRAME] {
        assert_eq!(rig.pass(0, &vec![0; length]), [1]);
    }
    assert_eq!(rig.pass(2, b"from no port"), []);
}

#[test]
fn no_tunnelled_packet_makes_a_worker_allocate() {
    let mut rig = Rig::start("port = [{ kind = 'tunnel' }, { clear_exit = true }]");
    let (mut dialer, keys) = session();
    assert!(rig.post.orders.push(keys).is_ok());
    for _ in 0..3 {
        let frame = sealed(&mut dialer, &inner());
        assert_eq!(rig.pass(0, &frame), [1]);
        // A replay is dropped, and the same frame by the clear port is sealed.
        assert_eq!(rig.pass(0, &frame), []);
        assert_eq!(rig.pass(1, &frame), [0]);
    }
}

#[test]
fn the_host_cannot_start_a_clock_that_a_gateway_or_a_neighbour_gives() {
    for (port, expected) in [
        ("", 1 << 60),
        ("kind = 'tunnel'", 0),
        ("kind = 'link'\nneighbour = 'edge'\nclock = true", 0),
    ] {
        let mut rig = Rig::start(&format!("[[port]]\n{port}"));
        rig.region.set_clock(1 << 60);
        rig.worker.finish_input();
        assert_eq!(rig.worker.engine.now().as_nanos(), expected, "{port}");
    }
}
