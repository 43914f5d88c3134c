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
}

impl Default for Options {
    fn default() -> Self {
        Self { fast_math: false, fuse: true, wide_indices: false }
    }
}
