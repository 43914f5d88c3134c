//! Finds races by happens-before, so a race is reported whichever way this run happened to go.
//!
//! Each block has one clock, which ticks whenever any of its threads releases. An access is stamped
//! with its block, thread and time and kept in the [`Shadow`] of its memory. A thread's
//! [`Knowledge`] says up to what time it has acquired the accesses of other blocks, warps and
//! threads. Two conflicting accesses race unless the later thread knows of the earlier one.

mod clocks;
mod knowledge;
mod shadow;

pub use clocks::Clocks;
use kernweld_ir::kernel::{Order, Scope};
pub use knowledge::Knowledge;
pub use shadow::{RecordId, Shadow};

/// What an access does to memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Read,
    Write,
    /// Both, indivisibly.
    Update,
}

/// Neighbouring threads of one warp. Only those that read the same bytes come as more than one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Threads {
    pub first: u16,
    pub last: u16,
}

impl Threads {
    fn all(self, test: impl FnMut(u16) -> bool) -> bool {
        (self.first..self.last + 1).all(test)
    }

    /// One of the threads, and not `thread` if there is a choice.
    pub fn other_than(self, thread: u16) -> u16 {
        if self.first == thread { self.last } else { self.first }
    }
}

/// An access as it is made.
pub struct Event {
    pub threads: Threads,
    pub statement: u32,
    pub address: u64,
    pub bytes: usize,
    pub effect: Effect,
    pub order: Option<(Order, Scope)>,
    /// Whether it lasts until [`Shadow::complete`].
    pub is_copy: bool,
}

/// An access as it is remembered.
#[derive(Clone, Copy, Debug)]
pub struct Record {
    pub block: u32,
    pub threads: Threads,
    pub statement: u32,
    time: u32,
    effect: Effect,
    scope: Option<Scope>,
}

impl Record {
    /// The time of a copy until it is awaited, which no thread can know of.
    const IN_FLIGHT: u32 = u32::MAX;

    pub fn is_in_flight(&self) -> bool {
        self.time == Self::IN_FLIGHT
    }
}
