//! Statements: definitions, effects and structured control flow.

use smallvec::SmallVec;

use super::{Op, Reg, Value};

/// Statements in order, and the values handed to the construct that holds them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Block {
    /// What runs.
    pub stmts: Vec<Stmt>,
    /// One value for each result of the enclosing [`Stmt::If`] or [`Stmt::Loop`].
    pub yields: Vec<Value>,
}

/// One step of a thread.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Stmt {
    /// One line for readers of the code. It holds no text of the user's.
    Comment(String),
    /// A pure operation.
    Compute {
        /// Where the value goes.
        result: Reg,
        /// The operation.
        op: Op,
        /// Its operands.
        operands: SmallVec<[Value; 3]>,
    },
    /// Reads a word of the launch's table.
    Table {
        /// A `u64`.
        result: Reg,
        /// An `i32` below [`Kernel::table_words`](super::Kernel::table_words).
        index: Value,
    },
    /// Reads memory in one access. A thread whose guard fails gets zeros.
    Load {
        /// One, two or four registers of one type, filled from ascending addresses. An access of
        /// one or two bytes fills one `i32` or `u32`, extended by its sign or with zeros.
        results: SmallVec<[Reg; 4]>,
        /// Where and how.
        access: Access,
    },
    /// Writes memory in one access.
    Store {
        /// As for [`Stmt::Load`]. An access of one or two bytes writes the low ones.
        values: SmallVec<[Value; 4]>,
        /// Where and how.
        access: Access,
    },
    /// Updates 4 or 8 bytes of global or own shared memory indivisibly.
    Atomic {
        /// What the memory held before, or zero if the guard fails.
        result: Reg,
        /// The update.
        op: AtomicOp,
        /// Its operand.
        value: Value,
        /// Where and how. It has an order.
        access: Access,
    },
    /// Starts a copy of 4, 8 or 16 bytes to shared memory, which ends at some time up to the
    /// thread's [`Sync::AwaitCopies`]. Needs [`async_copy`](crate::Features::async_copy).
    Copy {
        /// A plain access to global memory. If its guard fails, nothing is copied.
        from: Access,
        /// The `i32` byte offset in shared memory.
        to: Value,
    },
    /// A hint to bring the line that holds a byte of global memory into the last cache. It is no
    /// access in the memory model. Needs [`prefetch`](crate::Features::prefetch).
    Prefetch(Access),
    /// Reads a 32-bit value from another lane. Lanes form aligned groups of `width`, and a whole
    /// group runs the statement together.
    Shuffle {
        /// The other lane's `value`.
        result: Reg,
        /// How `lane` picks the other lane within the group.
        exchange: Exchange,
        /// What this lane offers.
        value: Value,
        /// An `i32` below `width`.
        lane: Value,
        /// A power of two up to the warp size.
        width: u32,
    },
    /// Polls a whole warp, which runs the statement together.
    Ballot {
        /// A `u64` with bit `i` set if the condition holds in lane `i`.
        result: Reg,
        /// This lane's vote.
        condition: Value,
    },
    /// Waits, or orders memory.
    Sync(Sync),
    /// Runs one of two blocks.
    If {
        /// Which block this thread runs.
        condition: Value,
        /// Runs if the condition holds.
        then: Block,
        /// Runs if it does not.
        otherwise: Block,
        /// What the chosen block yields.
        results: Vec<Reg>,
    },
    /// Runs a block once, and again for as long as it asks. Back ends do not unroll it.
    Loop {
        /// Visible in the body: `initial` at first, then what the body last yielded.
        carried: Vec<Reg>,
        /// The first value of each of `carried`.
        initial: Vec<Value>,
        /// What is repeated.
        body: Block,
        /// Whether this thread goes round again, as seen at the end of the body.
        again: Value,
        /// What the body yielded last.
        results: Vec<Reg>,
    },
}

/// One access to memory.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    /// The base address.
    pub place: Place,
    /// Bytes added to it.
    pub displacement: i32,
    /// The size and the alignment: 1, 2, 4, 8 or 16.
    pub bytes: u8,
    /// If there is one, only threads for which it holds touch memory.
    pub guard: Option<Value>,
    /// Makes an access of one 4-byte or 8-byte value atomic.
    pub order: Option<(Order, Scope)>,
    /// A hint that no one needs these global bytes again soon, so caches may drop them first.
    pub streaming: bool,
}

impl Access {
    /// A plain access by every thread.
    pub fn new(place: Place, bytes: usize) -> Self {
        let bytes = bytes as u8;
        Self { place, displacement: 0, bytes, guard: None, order: None, streaming: false }
    }

    /// The same access, `bytes` further on.
    pub fn displaced(self, bytes: i32) -> Self {
        Self { displacement: self.displacement + bytes, ..self }
    }

    /// The same access, made only by threads for which `guard` holds.
    pub fn guarded(self, guard: impl Into<Value>) -> Self {
        Self { guard: Some(guard.into()), ..self }
    }

    /// The same access, made atomic.
    pub fn ordered(self, order: Order, scope: Scope) -> Self {
        Self { order: Some((order, scope)), ..self }
    }

    fn for_each_operand(&self, visit: &mut impl FnMut(Value)) {
        match self.place {
            Place::Global(base) | Place::Shared(base) => visit(base),
            Place::Peer { rank, offset } => [rank, offset].into_iter().for_each(&mut *visit),
        }
        self.guard.into_iter().for_each(visit);
    }
}

/// An address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Place {
    /// A pointer into global memory.
    Global(Value),
    /// An `i32` byte offset into this block's shared memory.
    Shared(Value),
    /// The shared memory of a block in this cluster, which must have started and not ended.
    Peer {
        /// That block's `i32` position in the cluster.
        rank: Value,
        /// The `i32` byte offset.
        offset: Value,
    },
}

/// How an atomic access or a fence orders the accesses around it, as in C++.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Order {
    /// Not at all.
    Relaxed,
    /// Later accesses stay after it.
    Acquire,
    /// Earlier accesses stay before it.
    Release,
    /// Both.
    AcquireRelease,
}

/// The threads with respect to which an access is atomic and ordered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Scope {
    /// Those of this block.
    Block,
    /// All on this device.
    Device,
}

/// What an atomic update leaves in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AtomicOp {
    /// The sum, of integers or floats. An `f32` sum may flush subnormals.
    Add,
    /// The lesser integer.
    Min,
    /// The greater integer.
    Max,
    /// The bitwise or of integers.
    Or,
    /// The integer operand.
    Swap,
    /// The integer operand if the memory held this value, and otherwise what it held.
    SwapIfEqual(Value),
}

/// Which lane of its group a lane reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Exchange {
    /// Its own position, exclusive-or the operand.
    Xor,
    /// Its own position less the operand, or itself if there is no such lane.
    Up,
    /// The position that the operand names.
    From,
}

/// A wait or a fence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Sync {
    /// All threads of the block meet at this statement. What each did before happens before what
    /// any does after.
    Barrier,
    /// Every thread of the cluster arrives, releasing what it did. Alternates with
    /// [`Sync::ClusterWait`].
    ClusterArrive,
    /// As [`Sync::ClusterArrive`], but releasing nothing. It says only that this thread has had
    /// its answers from other blocks' shared memory, so that those may end.
    ClusterLeave,
    /// Waits until every thread of the cluster has arrived, and acquires what they did.
    ClusterWait,
    /// An acquire and release fence.
    Fence(Scope),
    /// Rests for about the time of an access to memory, so that polling does not crowd out work.
    Pause,
    /// Waits until this thread's copies have ended.
    AwaitCopies,
    /// Waits until the previous launch has ended and its writes are visible. Only in a kernel
    /// that [overlaps](super::Kernel::overlaps).
    AwaitPrevious,
    /// Lets the next launch start, once every block has said so or ended. Needs
    /// [`overlapped_launch`](crate::Features::overlapped_launch).
    AdmitNext,
}

impl Stmt {
    /// The registers that the statement defines for those after it.
    pub fn results(&self) -> &[Reg] {
        match self {
            Self::Compute { result, .. }
            | Self::Table { result, .. }
            | Self::Atomic { result, .. }
            | Self::Shuffle { result, .. }
            | Self::Ballot { result, .. } => std::slice::from_ref(result),
            Self::Load { results, .. } => results,
            Self::If { results, .. } | Self::Loop { results, .. } => results,
            Self::Comment(_)
            | Self::Store { .. }
            | Self::Copy { .. }
            | Self::Prefetch(_)
            | Self::Sync(_) => &[],
        }
    }

    /// Visits the values that the statement reads before any block inside it runs.
    pub fn for_each_operand(&self, mut visit: impl FnMut(Value)) {
        let (values, access): (&[Value], _) = match self {
            Self::Comment(_) | Self::Sync(_) => (&[], None),
            Self::Compute { operands, .. } => (operands, None),
            Self::Table { index, .. } => (&[*index], None),
            Self::Load { access, .. } | Self::Prefetch(access) => (&[], Some(access)),
            Self::Store { values, access } => (values, Some(access)),
            Self::Atomic { op: AtomicOp::SwapIfEqual(expected), value, access, .. } => {
                (&[*expected, *value], Some(access))
            }
            Self::Atomic { value, access, .. } => (&[*value], Some(access)),
            Self::Copy { from, to } => (&[*to], Some(from)),
            Self::Shuffle { value, lane, .. } => (&[*value, *lane], None),
            Self::Ballot { condition, .. } | Self::If { condition, .. } => (&[*condition], None),
            Self::Loop { initial, .. } => (initial, None),
        };
        values.iter().copied().for_each(&mut visit);
        if let Some(access) = access {
            access.for_each_operand(&mut visit);
        }
    }
}

impl Block {
    /// Visits every statement in order, each before the ones inside it.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Stmt)) {
        for stmt in &self.stmts {
            visit(stmt);
            match stmt {
                Stmt::If { then, otherwise, .. } => {
                    then.walk(visit);
                    otherwise.walk(visit);
                }
                Stmt::Loop { body, .. } => body.walk(visit),
                _ => {}
            }
        }
    }
}
