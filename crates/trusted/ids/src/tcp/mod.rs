//! TCP: the handshake, and each direction's bytes in order.

mod connection;
mod window;

pub(crate) use connection::{Connection, Place};
pub(crate) use window::Window;

use crate::app::{Parser, Transaction};
use crate::flow::{Both, Direction};
use crate::pieces::Pieces;
use crate::pool::{Marks, Pool};

/// The buffers of one connection.
pub(crate) type Session = Both<Stream>;

/// The buffers of one direction.
#[derive(Debug, Default)]
pub(crate) struct Stream {
    pub(crate) window: Window,
    /// Labelled with how much of the other direction they acknowledge.
    pub(crate) ahead: Pieces,
    /// The rules whose literal is in the window, and where it last ended.
    pub(crate) armed: Marks,
    /// The rule set that `armed` counts in.
    pub(crate) generation: u64,
    /// The ids of the rules that have matched in this span, and where.
    pub(crate) fired: Marks,
    /// Some rule waits for the end of the message.
    pub(crate) unsettled: bool,
    /// Where a TLS hello may start, of which too little has come to tell.
    pub(crate) hello: Option<u64>,
    /// The offset up to which the parser has read.
    pub(crate) parsed: u64,
    pub(crate) parser: Parser,
    pub(crate) transaction: Transaction,
}

impl Stream {
    pub(crate) fn is_waiting(&self) -> bool {
        self.unsettled || self.transaction.unsettled
    }

    pub(crate) fn release(&mut self, pool: &mut Pool) {
        self.window.release(pool);
        self.ahead.release(pool);
        self.armed.release(pool);
        self.fired.release(pool);
        self.parser.release(pool);
        self.transaction.release(pool);
        *self = Self::default();
    }
}

impl Session {
    pub(crate) fn release(&mut self, pool: &mut Pool) {
        Direction::BOTH
            .into_iter()
            .for_each(|direction| self[direction].release(pool));
    }
}
