//! The elementary functions of `f32` and `f64`, in Kernel IR.

mod format;

use kernweld_ir::graph::Func;
use kernweld_ir::kernel::Val;

pub(crate) use format::{Format, binade, decompose, is_negative, two_to};

/// How close a result has to be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Accuracy {
    /// Within 4 ULP.
    Full,
    /// An `f32` that is within 1 ULP once it is rounded to 16 bits.
    Narrow,
    /// An `f32` from the hardware's approximations, where it has them.
    Fast,
}

/// Division, a root or a transcendental function.
pub(crate) fn apply<'k>(func: Func, operands: &[Val<'k>], _accuracy: Accuracy) -> Val<'k> {
    match (func, operands) {
        (Func::Div, &[a, b]) => a / b,
        (Func::Sqrt, &[a]) => a.sqrt(),
        (Func::Rsqrt, &[a]) => a.like(1) / a.sqrt(),
        (Func::FastExp2, &[a]) => a.fast_exp2(),
        (Func::FastReciprocal, &[a]) => a.fast_reciprocal(),
        _ => unimplemented!("`{}`", func.name()),
    }
}

/// e to the power `x`.
pub(crate) fn exp(x: Val<'_>) -> Val<'_> {
    apply(Func::Exp, &[x], Accuracy::Full)
}
