//! Pipelines made of pipelines, with no dynamic call between them.

use crate::graph::{Graph, Stage, Visitor};
use crate::{Batch, Context, Packet, Pipeline, Side};

/// A [`Pipeline`], or several in an arrangement. Return `impl Compose` to hide which.
///
/// Each stage keeps its own name, counters, handlers and timer. Where two have the same name, the
/// second becomes `NAME-2`.
///
/// The trait is sealed: implement [`Pipeline`] instead.
pub trait Compose: Sized + Send + 'static {
    // No other crate can name `Graph`, which seals the trait.
    #[doc(hidden)]
    fn into_graph(self) -> impl Graph;

    /// Every packet crosses `self`, then `next`.
    fn then(self, next: impl Compose) -> impl Compose {
        Composed(Pair::<_, _, false>(self.into_graph(), next.into_graph()))
    }

    /// Packets from inside cross `self`, then `outer`. Packets from outside cross them in reverse.
    ///
    /// So in `firewall.two_way(nat)` the firewall sees private addresses in both directions.
    fn two_way(self, outer: impl Compose) -> impl Compose {
        Composed(Pair::<_, _, true>(self.into_graph(), outer.into_graph()))
    }

    /// Only packets that satisfy `predicate` cross `self`. See [`branch`] for their order.
    fn when(self, predicate: impl FnMut(&Packet) -> bool + Send + 'static) -> impl Compose {
        branch(predicate, self, Composed(Nothing))
    }
}

/// Packets that satisfy `predicate` cross `yes`, and the others `no`.
///
/// Packets keep their order within a branch. Those of one branch may overtake those of the other.
pub fn branch(
    predicate: impl FnMut(&Packet) -> bool + Send + 'static,
    yes: impl Compose,
    no: impl Compose,
) -> impl Compose {
    Composed(Branch {
        predicate,
        yes: yes.into_graph(),
        no: no.into_graph(),
        others: Batch::new(),
    })
}

impl<P: Pipeline> Compose for P {
    fn into_graph(self) -> impl Graph {
        Stage::new(self)
    }
}

impl<P: Pipeline> Compose for Stage<P> {
    fn into_graph(self) -> impl Graph {
        self
    }
}

struct Composed<G>(G);

impl<G: Graph> Compose for Composed<G> {
    fn into_graph(self) -> impl Graph {
        self.0
    }
}

struct Pair<A, B, const TWO_WAY: bool>(A, B);

impl<A: Graph, B: Graph, const TWO_WAY: bool> Graph for Pair<A, B, TWO_WAY> {
    #[inline]
    fn run(&mut self, batch: &mut Batch, cx: &mut Context) {
        if TWO_WAY && batch.side == Side::Outside {
            self.1.run(batch, cx);
            self.0.run(batch, cx);
        } else {
            self.0.run(batch, cx);
            self.1.run(batch, cx);
        }
    }

    fn visit(&mut self, visitor: &mut Visitor<'_>) {
        self.0.visit(visitor);
        self.1.visit(visitor);
    }
}

struct Branch<F, A, B> {
    predicate: F,
    yes: A,
    no: B,
    others: Batch,
}

impl<F: FnMut(&Packet) -> bool + Send + 'static, A: Graph, B: Graph> Graph for Branch<F, A, B> {
    fn run(&mut self, batch: &mut Batch, cx: &mut Context) {
        let (others, room) = (&mut self.others, batch.room);
        others.side = batch.side;
        others.packets.extend(
            batch
                .packets
                .extract_if(.., |packet| !(self.predicate)(packet)),
        );
        batch.room = room - others.packets.len();
        self.yes.run(batch, cx);
        others.room = room - batch.packets.len();
        self.no.run(others, cx);
        batch.packets.append(&mut others.packets);
        batch.room = room;
    }

    fn visit(&mut self, visitor: &mut Visitor<'_>) {
        self.yes.visit(visitor);
        self.no.visit(visitor);
    }
}

struct Nothing;

impl Graph for Nothing {
    fn run(&mut self, _: &mut Batch, _: &mut Context) {}

    fn visit(&mut self, _: &mut Visitor<'_>) {}
}
