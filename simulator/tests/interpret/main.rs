//! The kernel interpreter: what it computes, and each fault beside its mended twin.

macro_rules! assert_matches {
    ($value:expr, $pattern:pat) => {
        match $value {
            $pattern => {}
            other => panic!("{other:?} is not {}", stringify!($pattern)),
        }
    };
}

#[path = "../../../ir/tests/corpus/mod.rs"]
mod corpus;
mod execution;
mod faults;
mod memory;
mod races;

use kernweld_ir::Target;
use kernweld_ir::kernel::{Access, Builder, Order, Place, Scope, Type, Val};
use kernweld_simulator::{Checks, Executable, FaultKind, Fill, Launch, Memory, RunError};

/// The length of the `i32` buffer that each test kernel is given.
const WORDS: usize = 4096;

/// How a test kernel is launched.
#[derive(Clone, Copy)]
struct Setup {
    target: Target,
    blocks: u32,
    threads: u32,
    cluster: u32,
    fill: Fill,
    checks: Checks,
}

const ONE_BLOCK: Setup = Setup {
    target: Target::SM_90,
    blocks: 1,
    threads: 128,
    cluster: 1,
    fill: Fill::Zeroed,
    checks: Checks::Full { seed: 1 },
};

impl Setup {
    /// Runs the kernel that `body` builds around a buffer, and gives what it leaves there.
    fn run(self, body: impl for<'k> Fn(&'k Builder, Val<'k>)) -> Result<Vec<i32>, RunError> {
        let k = Builder::new(self.target);
        body(&k, k.param("buffer", Type::Ptr));
        let mut kernel = k.finish("probe", self.threads);
        kernel.cluster = self.cluster;
        let memory = Memory::new();
        let buffer = memory.allocate(4 * WORDS, self.fill)?;
        let arguments = &buffer.to_le_bytes();
        let launch = Launch { blocks: self.blocks, shared_bytes: 2048, arguments };
        Executable::new(&kernel, &self.target).unwrap().run(&memory, launch, self.checks)?;
        let mut words = vec![0; WORDS];
        memory.read(buffer, bytemuck::cast_slice_mut(&mut words))?;
        Ok(words)
    }

    /// The fault of the kernel that `body` builds when not `mended`. Its twin must have none.
    #[track_caller]
    fn fault(self, body: impl for<'k> Fn(&'k Builder, Val<'k>, bool)) -> FaultKind {
        if let Err(error) = self.run(|k, buffer| body(k, buffer, true)) {
            panic!("the mended kernel fails: {error}");
        }
        match self.run(|k, buffer| body(k, buffer, false)) {
            Err(RunError::Fault(fault)) => fault.kind,
            other => panic!("the broken kernel gives {:?}", other.map(drop)),
        }
    }
}

fn global(buffer: Val, word: Val) -> Access {
    Access::new(Place::Global(buffer.offset(word, 4).into()), 4)
}

fn shared(word: Val) -> Access {
    Access::new(Place::Shared((word * 4).into()), 4)
}

fn peer(rank: Val, word: Val) -> Access {
    Access::new(Place::Peer { rank: rank.into(), offset: (word * 4).into() }, 4)
}

fn read(k: &Builder, access: Access) -> Val<'_> {
    k.load(Type::I32, access)[0]
}

/// Spins until the word at `flag` is at least `wanted`.
fn await_flag(k: &Builder, flag: Access, wanted: Val, order: Order, scope: Scope) {
    k.repeat(&[], |_| (Vec::new(), read(k, flag.ordered(order, scope)).lt(wanted)));
}
