//! The elementary functions of `f32` and `f64`, in Kernel IR.
//!
//! Each function reduces its argument and evaluates a polynomial from `tables`, with one algorithm
//! for both widths unless the hardware's `f32` approximations give a shorter one. Error budgets
//! allow for the worst that those may do. Only the reduction of huge angles branches.

mod angle;
mod approximation;
mod error_function;
mod exponential;
mod format;
mod logarithm;
mod power;
mod tables;
mod trigonometry;

use kernweld_ir::graph::Func;
use kernweld_ir::kernel::Val;

pub(crate) use format::{Format, binade, decompose, flip_sign, is_negative, two_to};
use logarithm::Base;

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
pub(crate) fn apply<'k>(func: Func, operands: &[Val<'k>], accuracy: Accuracy) -> Val<'k> {
    match (func, operands) {
        (Func::Div, &[a, b]) => power::divide(a, b, accuracy),
        (Func::Pow, &[a, b]) => power::pow(a, b, accuracy),
        (Func::Hypot, &[a, b]) => power::hypot(a, b, accuracy),
        (Func::Atan2, &[a, b]) => trigonometry::atan2(a, b, accuracy),
        (Func::FastExp2, &[a]) => exponential::exp2(a),
        (Func::FastReciprocal, &[a]) => approximation::reciprocal(a),
        (Func::Log, &[a]) => logarithm::log(a, Base::E, accuracy),
        (Func::Log2, &[a]) => logarithm::log(a, Base::Two, accuracy),
        (Func::Log10, &[a]) => logarithm::log(a, Base::Ten, accuracy),
        (Func::Log1p, &[a]) => logarithm::log1p(a, accuracy),
        (Func::Asinh, &[a]) => logarithm::asinh(a, accuracy),
        (Func::Acosh, &[a]) => logarithm::acosh(a, accuracy),
        (Func::Atanh, &[a]) => logarithm::atanh(a, accuracy),
        (Func::Sqrt, &[a]) => power::sqrt(a, accuracy),
        (Func::Rsqrt, &[a]) => power::rsqrt(a, accuracy),
        (Func::Exp, &[a]) => exponential::exp(a, accuracy),
        (Func::Expm1, &[a]) => exponential::expm1(a, accuracy),
        (Func::Sinh, &[a]) => exponential::sinh(a, accuracy),
        (Func::Cosh, &[a]) => exponential::cosh(a, accuracy),
        (Func::Tanh, &[a]) => exponential::tanh(a, accuracy),
        (Func::Sin, &[a]) => trigonometry::sin(a, accuracy),
        (Func::Cos, &[a]) => trigonometry::cos(a, accuracy),
        (Func::Tan, &[a]) => trigonometry::tan(a, accuracy),
        (Func::Asin, &[a]) => trigonometry::asin(a, accuracy),
        (Func::Acos, &[a]) => trigonometry::acos(a, accuracy),
        (Func::Atan, &[a]) => trigonometry::atan(a, accuracy),
        (Func::Erf, &[a]) => error_function::erf(a, accuracy),
        (Func::Erfc, &[a]) => error_function::erfc(a, accuracy),
        _ => unreachable!("`{}` is no primitive of floats", func.name()),
    }
}

/// e to the power `x`.
pub(crate) fn exp(x: Val<'_>) -> Val<'_> {
    exponential::exp(x, Accuracy::Full)
}
