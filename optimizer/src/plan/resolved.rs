//! A plan with a call's sizes filled in: all that a runtime needs in order to launch it.

/// The launches of one call, to be run in order on one stream.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Resolved {
    /// None has an empty grid.
    pub launches: Vec<Launch>,
    /// Bytes of memory for temporaries, aligned to 256. They need no initial value, and nothing
    /// else may use them until the last launch ends.
    pub scratch_bytes: usize,
    /// Bytes of memory for counters, aligned to 256. They are zero before the first launch, and
    /// the launches leave them so.
    pub counter_bytes: usize,
}

/// One launch of a kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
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
    /// The address of this input's first element.
    Input(usize),
    /// The address of this output's first element.
    Output(usize),
    /// The bytes of this input, which is passed by value.
    Value(usize),
    /// The address this many bytes into the scratch memory.
    Scratch(usize),
    /// The address this many bytes into the counters.
    Counters(usize),
    /// The address of a `u32` to which a kernel writes 1 when an index is out of range.
    ErrorFlag,
}
