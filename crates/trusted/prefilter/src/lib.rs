//! Finds which of many literals occur in a buffer.
//!
//! Only Ravelin's own programs use this crate: any release may change its API.
//!
//! ```
//! use ravelin_prefilter::{Literal, Prefilter, Scratch};
//!
//! let literals = [Literal::exact(b"GET "), Literal::nocase(b"/etc/passwd")];
//! let prefilter = Prefilter::new(literals)?;
//! let mut scratch = Scratch::new(prefilter.len());
//! assert_eq!(prefilter.scan(b"get /ETC/passwd", &mut scratch), [1]);
//! # Ok::<(), ravelin_prefilter::Error>(())
//! ```
//!
//! Literals of up to three bytes are matched exactly in vector registers (`short`). For the others,
//! a Bloom filter looks for four rare bytes of each, and the few hits are compared in full
//! (`sieve`). Comparing has a budget. If a haystack uses that up, an automaton scans it instead.

#![deny(unsafe_code)]
#![deny(
    clippy::expect_used,
    clippy::indexing_slicing,
    clippy::panic,
    clippy::unwrap_used
)]
#![deny(clippy::print_stderr, clippy::print_stdout)]

mod anchor;
mod automaton;
mod bloom;
mod haystack;
mod literal;
mod scratch;
mod short;
mod sieve;
mod simd;

use automaton::Automaton;
use haystack::{Haystack, WINDOW};
use literal::Distinct;
pub use literal::Literal;
pub use scratch::Scratch;
use short::Short;
use sieve::{Effort, Sieve};

/// Stands for no literal where an id could be.
const NONE: u32 = u32::MAX;

/// A set of literals, compiled. Threads can share it, each with a [`Scratch`] of its own.
pub struct Prefilter {
    /// By id: the next literal that is the same as this one.
    twins: Box<[u32]>,
    short: (Short<1>, Short<2>, Short<3>),
    /// For all other literals, by the length of their keys.
    sieves: Box<[Sieve]>,
    /// For the same literals as the sieves: those with case, and those without.
    exact: Automaton,
    folded: Automaton,
}

/// Why a set of literals was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The literal with this id has no bytes.
    #[error("literal {0} is empty, so it would match everything")]
    Empty(u32),
    /// Together they are longer than [`Prefilter::MAX_BYTES`].
    #[error("the literals have more than 16 MiB in all: use fewer or shorter ones")]
    TooLarge,
}

impl Prefilter {
    /// The most bytes in all literals together.
    pub const MAX_BYTES: usize = 16 << 20;

    /// Compiles `literals`. The id of each is its position among them.
    pub fn new<'a>(literals: impl IntoIterator<Item = Literal<'a>>) -> Result<Self, Error> {
        let (mut rest, twins) = Distinct::sorted(literals)?;
        let short = (
            Short::take(&mut rest),
            Short::take(&mut rest),
            Short::take(&mut rest),
        );
        let sieves = (1..=sieve::KEY).filter_map(|width| Sieve::new(&rest, width));
        let (exact, folded) = rest.split_at(rest.partition_point(|it| !it.nocase));
        Ok(Self {
            twins,
            short,
            sieves: sieves.collect(),
            exact: Automaton::new(exact),
            folded: Automaton::new(folded),
        })
    }

    /// How many literals it was given.
    pub fn len(&self) -> usize {
        self.twins.len()
    }

    /// Whether it was given none.
    pub fn is_empty(&self) -> bool {
        self.twins.is_empty()
    }

    /// The bytes of heap that it takes.
    pub fn memory(&self) -> usize {
        let short = self.short.0.memory() + self.short.1.memory() + self.short.2.memory();
        let sieves: usize = self.sieves.iter().map(Sieve::memory).sum();
        size_of_val(&*self.twins) + short + sieves + self.exact.memory() + self.folded.memory()
    }

    /// The ids of the literals that occur in `haystack`, each once and in no particular order.
    ///
    /// It takes time in proportion to the lengths of the haystack and the answer, whatever they
    /// hold. It allocates only if `scratch` was made for fewer literals.
    pub fn scan<'s>(&self, haystack: &[u8], scratch: &'s mut Scratch) -> &'s [u32] {
        scratch.reset(self.len());
        let (mut spare, mut effort) = ([0; WINDOW], Effort::for_length(haystack.len()));
        let haystack = Haystack::new(haystack, &mut spare);
        let sift = |sieve: &Sieve| sieve.scan(&haystack, &mut effort, scratch);
        if self.sieves.iter().try_for_each(sift).is_err() {
            self.walk(haystack.bytes, scratch);
        }
        self.short.0.scan::<32>(&haystack, scratch);
        self.short.1.scan::<33>(&haystack, scratch);
        self.short.2.scan::<34>(&haystack, scratch);
        scratch.with_twins(&self.twins)
    }

    /// Does the sieves' work again from the start.
    #[cold]
    fn walk(&self, haystack: &[u8], scratch: &mut Scratch) {
        scratch.reset(self.len());
        self.exact.scan(haystack.iter().copied(), scratch);
        let lower = haystack.iter().map(u8::to_ascii_lowercase);
        self.folded.scan(lower, scratch);
    }
}

/// A count or a position within the literals, which [`Prefilter::MAX_BYTES`] keeps small.
#[inline]
fn narrow(number: usize) -> u32 {
    u32::try_from(number).unwrap_or(NONE)
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    fn gives_up(prefilter: &Prefilter, haystack: &[u8]) -> bool {
        let (mut spare, mut effort) = ([0; WINDOW], Effort::for_length(haystack.len()));
        let haystack = Haystack::new(haystack, &mut spare);
        let scratch = &mut Scratch::new(prefilter.len());
        (prefilter.sieves[0].scan(&haystack, &mut effort, scratch)).is_err()
    }

    #[test]
    fn near_misses_go_to_the_automaton_and_a_plain_run_does_not() {
        let runs: Vec<_> = (4..300).map(|length| vec![b'a'; length]).collect();
        let prefilter = Prefilter::new(runs.iter().map(|run| Literal::nocase(run))).unwrap();
        let hostile = [&[b'A'; 200][..], b"b"].concat().repeat(20);
        assert!(gives_up(&prefilter, &hostile));
        assert_eq!(prefilter.scan(&hostile, &mut Scratch::new(0)).len(), 197);

        let zeros = Prefilter::new([&runs[9][..], &[0; 8]].map(Literal::exact)).unwrap();
        assert!(!gives_up(&zeros, &[0; 9000]));
    }

    proptest! {
        #[test]
        fn the_automaton_finds_what_the_sieve_finds(
            literals in vec(("[abB]{4,9}", any::<bool>()), 0..20),
            haystack in "[aAbB]{0,200}",
        ) {
            let literals = literals.iter().map(|(it, nocase)| Literal::new(it.as_bytes(), *nocase));
            let (prefilter, mut scratch) = (Prefilter::new(literals).unwrap(), Scratch::new(0));
            let mut sifted = prefilter.scan(haystack.as_bytes(), &mut scratch).to_vec();
            prefilter.walk(haystack.as_bytes(), &mut scratch);
            let mut walked = scratch.with_twins(&prefilter.twins).to_vec();
            sifted.sort_unstable();
            walked.sort_unstable();
            prop_assert_eq!(sifted, walked);
        }
    }
}
