//! What a caller may choose about compiling.

/// Choices that change the generated code. The defaults are exact and repeatable.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Options {
    /// Lets `f32` division, square roots, exponentials and logarithms use the hardware's
    /// approximations, which lose accuracy and flush subnormals.
    pub fast_math: bool,
    /// Whether ops share kernels. Without it each op of the simplified graph gets its own, and
    /// elementwise results have the same bits.
    pub fuse: bool,
    /// Computes every index in 64 bits, as tensors past 2^31 elements need, so that small tests
    /// reach that code.
    pub wide_indices: bool,
    /// The numbers that schedulers aim for.
    pub tuning: Tuning,
}

impl Default for Options {
    fn default() -> Self {
        Self { fast_math: false, fuse: true, wide_indices: false, tuning: Tuning::default() }
    }
}

/// The numbers that schedulers aim for. They change speed and the order of sums, and nothing else.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tuning {
    /// Threads in a block.
    pub(crate) threads: u32,
    /// Bytes of loads that each thread has in flight.
    pub(crate) bytes_per_thread: u32,
    /// Threads in the largest team that takes a row in one step.
    pub(crate) longest_team: u32,
    /// Bytes of a long row that each block of a cluster keeps.
    pub(crate) kept_bytes: u32,
    /// How many times the use of shared memory has been halved.
    pub(crate) thrift: u32,
}

impl Tuning {
    /// The tunings worth timing, the default first.
    pub const CANDIDATES: &[Self] = &[
        Self::new(256, 64, 110),
        Self::new(128, 64, 56),
        Self::new(256, 32, 72),
        Self::new(256, 128, 110),
        Self::new(512, 32, 110),
        Self::new(128, 128, 72),
        Self::new(512, 64, 200),
    ];

    const fn new(threads: u32, bytes_per_thread: u32, kept_kib: u32) -> Self {
        Self { threads, bytes_per_thread, longest_team: 512, kept_bytes: kept_kib << 10, thrift: 0 }
    }

    /// Smaller blocks and tiles, for a kernel that would not fit in shared memory otherwise.
    pub(crate) fn thriftier(self, lanes: u32) -> Self {
        Self {
            threads: (self.threads / 2).max(lanes),
            longest_team: (self.longest_team / 2).max(lanes),
            thrift: self.thrift + 1,
            ..self
        }
    }
}

impl Default for Tuning {
    fn default() -> Self {
        Self::CANDIDATES[0]
    }
}
