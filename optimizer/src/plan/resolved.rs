//! A plan with a call's sizes filled in: all that a runtime needs in order to launch it.

use super::explanation::Notes;
use super::{Plan, PlanError, Signature};
use crate::buffers::BufferId;
use crate::index::{Index, Port, reciprocal};

/// What each temporary's address is a multiple of.
const SCRATCH_ALIGNMENT: usize = 256;

/// The launches of one call, to be run in order on one stream.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Resolved {
    /// None has an empty grid.
    pub launches: Vec<Launch>,
    /// Bytes of memory for temporaries, aligned to 256. They need no initial value, and nothing
    /// else may use them until the last launch ends.
    pub scratch_bytes: usize,
    /// Where each slot of temporaries begins.
    offsets: Vec<usize>,
}

/// One launch of a kernel.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Launch {
    /// The position in [`Plan::kernels`](super::Plan::kernels).
    pub kernel: usize,
    /// Blocks in the grid.
    pub blocks: u32,
    /// Bytes of shared memory for each block.
    pub shared_bytes: u32,
    /// The arguments in the kernel's layout, with zeros where the patches go.
    pub arguments: Vec<u8>,
    /// The arguments that change from call to call.
    pub patches: Vec<Patch>,
}

/// An argument to write at each call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Patch {
    /// The byte offset in [`Launch::arguments`].
    pub at: usize,
    /// What to write there, little-endian.
    pub source: Source,
}

/// Where the value of a [`Patch`] comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// The address of this input's first element, less its [misalignment](super::Layout).
    Input(usize),
    /// The same for this output.
    Output(usize),
    /// The bytes of this input, which is passed by value.
    Value(usize),
    /// The address this many bytes into the scratch memory.
    Scratch(usize),
    /// The address of a `u32` to which a kernel writes 1 when an index is out of range.
    ErrorFlag,
}

/// A launch whose sizes are still open.
#[derive(Clone, Debug)]
pub(super) struct Step {
    pub kernel: usize,
    pub blocks: Index,
    pub shared_bytes: u32,
    pub argument_bytes: usize,
    /// What goes at each byte offset of the arguments.
    pub fills: Vec<(usize, Fill)>,
    pub notes: Notes,
}

/// One argument of a [`Step`]. Integers come with their width in bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Fill {
    Patch(Source),
    /// A temporary, until it is given a slot of the scratch memory.
    Temporary(BufferId),
    Slot(usize),
    Size(Index, usize),
    /// The two halves of the [`reciprocal`] of a size.
    Multiplier(Index, usize),
    Shift(Index),
    /// The rest of the argument before.
    Nothing,
}

impl Fill {
    pub fn address(buffer: BufferId, port: Option<Port>) -> Self {
        match port {
            Some(Port::Input(input)) => Self::Patch(Source::Input(input as usize)),
            Some(Port::Output(output)) => Self::Patch(Source::Output(output as usize)),
            None => Self::Temporary(buffer),
        }
    }

    pub fn value(port: Option<Port>) -> Self {
        let Some(Port::Input(input)) = port else { unreachable!("only inputs come by value") };
        Self::Patch(Source::Value(input as usize))
    }
}

impl Plan {
    /// Fills `resolved` with the launches for an accepted `signature`, reusing its memory.
    pub fn resolve(&self, signature: &Signature, resolved: &mut Resolved) -> Result<(), PlanError> {
        resolved.offsets.clear();
        resolved.scratch_bytes = 0;
        for bytes in self.slot_bytes(signature) {
            resolved.offsets.push(resolved.scratch_bytes);
            resolved.scratch_bytes = resolved.scratch_bytes.saturating_add(bytes);
        }
        resolved.launches.resize_with(self.steps.len(), Launch::default);
        for (step, launch) in self.steps.iter().zip(&mut resolved.launches) {
            let (blocks, limit) = (
                signature.eval(&step.blocks),
                self.target.max_blocks(self.kernels[step.kernel].threads),
            );
            if blocks > limit.into() {
                return Err(PlanError::TooManyBlocks { blocks, limit });
            }
            (launch.kernel, launch.blocks, launch.shared_bytes) =
                (step.kernel, blocks as u32, step.shared_bytes);
            launch.arguments.clear();
            launch.arguments.resize(step.argument_bytes, 0);
            launch.patches.clear();
            for &(at, ref fill) in &step.fills {
                let mut write = |value: u64, bytes: usize| {
                    launch.arguments[at..at + bytes].copy_from_slice(&value.to_le_bytes()[..bytes]);
                };
                let reciprocal = |size, bytes| reciprocal(signature.eval(size), bytes);
                match fill {
                    Fill::Patch(source) => launch.patches.push(Patch { at, source: *source }),
                    Fill::Slot(slot) => launch
                        .patches
                        .push(Patch { at, source: Source::Scratch(resolved.offsets[*slot]) }),
                    Fill::Size(size, bytes) => write(signature.eval(size) as u64, *bytes),
                    Fill::Multiplier(size, bytes) => write(reciprocal(size, *bytes).0, *bytes),
                    Fill::Shift(size) => write(reciprocal(size, 8).1.into(), 4),
                    Fill::Nothing => {}
                    Fill::Temporary(_) => unreachable!("every temporary has a slot"),
                }
            }
        }
        Ok(())
    }

    pub(super) fn slot_bytes(&self, signature: &Signature) -> impl Iterator<Item = usize> {
        self.slots.iter().map(|slot| {
            let bytes = slot.iter().map(|bytes| signature.eval(bytes)).max().unwrap_or(0);
            (bytes as usize).next_multiple_of(SCRATCH_ALIGNMENT)
        })
    }
}
