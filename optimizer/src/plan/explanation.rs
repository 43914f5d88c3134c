//! Why a plan is as it is. Values are those of the [simplified graph](crate::Program::graph).

use kernweld_ir::graph::Value;

/// A plan's launches and the reasons between them, at the sizes of one call.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Explanation {
    /// One for each launch of the resolved plan, in order.
    pub launches: Vec<LaunchReport>,
    /// The pairs of values that could have saved traffic by sharing a kernel, and do not.
    pub boundaries: Vec<Boundary>,
    /// Bytes of scratch memory.
    pub temporary_bytes: u64,
}

/// What one launch does.
#[derive(Clone, Debug, PartialEq)]
pub struct LaunchReport {
    /// The values that it computes, in the graph's order.
    pub computes: Vec<Value>,
    /// The values that it reads from memory.
    pub reads: Vec<Value>,
    /// The values that it writes to memory.
    pub writes: Vec<Value>,
    /// The schedule, in words.
    pub schedule: String,
    /// Bytes read from device memory, by the cost model.
    pub bytes_read: u64,
    /// Bytes written to device memory.
    pub bytes_written: u64,
    /// Instructions for each element of the iteration space, by the cost model.
    pub instructions: u32,
    /// Registers in which each thread holds data, by the cost model.
    pub registers: u32,
}

/// Two values that did not fuse.
#[derive(Clone, Debug, PartialEq)]
pub struct Boundary {
    /// The earlier value.
    pub first: Value,
    /// The later one, which uses the first or reads what it reads.
    pub second: Value,
    /// The bytes that fusing them would have saved.
    pub bytes: u64,
    /// Why they stay apart, in words.
    pub reason: String,
}
