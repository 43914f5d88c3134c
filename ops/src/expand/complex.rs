//! The functions of complex elements, with C99's branch cuts.

use std::f64::consts::{LOG2_E, LOG10_E};

use kernweld_ir::DType;
use kernweld_ir::graph::Func;

use super::inverse_trig::{acos, acosh, asin, atanh};
use super::parts::{Parts, SCALE_DOWN, SCALE_UP, by_range, safe_scale};
use crate::Tensor;

/// Past this, `exp(x)` is taken in two halves, since a cosine may bring its overflow back in range.
const LARGE_EXPONENT: f64 = 64.0;

pub(super) fn cast(x: Tensor, to: DType) -> Option<Tensor> {
    let part = to.real();
    match (x.dtype().is_complex(), to.is_complex()) {
        (false, false) => None,
        (false, true) => Some(x.to(part).complex(0)),
        (true, false) => Some(!Parts::of(x).is(0.0)),
        (true, true) => Some(Parts::of(x).each(|value| value.to(part)).joined()),
    }
}

/// Gives `None` for a function whose formula is the same as for real numbers.
pub(super) fn map<'g>(func: Func, operands: &[Tensor<'g>]) -> Option<Tensor<'g>> {
    match *operands {
        [z] => unary(func, Parts::of(z)),
        [z, w] if func != Func::Fill => binary(func, Parts::of(z), Parts::of(w)),
        _ => None,
    }
}

fn unary(func: Func, z @ Parts(x, y): Parts) -> Option<Tensor> {
    let result = match func {
        Func::Abs => return Some(z.abs()),
        Func::IsNan => return Some(x.isnan() | y.isnan()),
        Func::IsInf => return Some(x.isinf() | y.isinf()),
        Func::IsFinite => return Some(x.isfinite() & y.isfinite()),
        Func::Neg => Parts(-x, -y),
        Func::Conj => Parts(x, -y),
        Func::Round => z.each(Tensor::round),
        Func::Sign => sign(z),
        Func::Sqrt => sqrt(z),
        Func::Exp => exp(z),
        Func::Expm1 => expm1(z),
        Func::Log => log(z),
        Func::Log1p => log1p(z),
        Func::Log2 => log(z).scaled(LOG2_E),
        Func::Log10 => log(z).scaled(LOG10_E),
        Func::Sinh => sinh(z),
        Func::Cosh => cosh(z),
        Func::Tanh => tanh(z),
        Func::Sin => sinh(z.swapped()).swapped(),
        Func::Cos => cosh(Parts(-y, x)),
        Func::Tan => tanh(z.swapped()).swapped(),
        Func::Asin => asin(z),
        Func::Acos => acos(z),
        Func::Atan => atanh(z.swapped()).swapped(),
        Func::Asinh => asin(z.swapped()).swapped(),
        Func::Acosh => acosh(z),
        Func::Atanh => atanh(z),
        _ => return None,
    };
    Some(result.joined())
}

fn binary<'g>(func: Func, z: Parts<'g>, w: Parts<'g>) -> Option<Tensor<'g>> {
    Some(match func {
        Func::Add => z.zip(w, |a, b| a + b).joined(),
        Func::Sub => z.zip(w, |a, b| a - b).joined(),
        Func::Mul => (z * w).joined(),
        Func::Div => (z / w).joined(),
        Func::Pow => pow(z, w).joined(),
        Func::Equal => z.0.equal(w.0) & z.1.equal(w.1),
        Func::NotEqual => z.0.not_equal(w.0) | z.1.not_equal(w.1),
        _ => return None,
    })
}

fn sign(z: Parts) -> Parts {
    let safe = z.scaled(safe_scale(z.reach()));
    let magnitude = safe.abs();
    z.when(z.is(0.0), safe.each(|part| part / magnitude))
}

/// The greater part of the root comes from a sum that cannot cancel, and the lesser from it.
pub(super) fn sqrt(z @ Parts(x, y): Parts) -> Parts {
    let reach = z.reach();
    let safe = z.scaled(safe_scale(reach));
    let unscale = by_range(reach, [SCALE_DOWN, SCALE_UP, 1.0].map(|scale| scale.sqrt().recip()));
    let greater = ((safe.0.abs() + safe.abs()) * 0.5).sqrt() * unscale;
    let lesser = z.is(0.0).select(0, y.abs() / (greater + greater));
    let Parts(real, imag) = Parts(lesser, greater).when(x.less(0), Parts(greater, lesser));
    Parts(y.abs(), y).when(y.isinf(), Parts(real, imag.copysign(y)))
}

/// `growth * wave`, in which a `wave` of zero outweighs an infinite or NaN `growth`.
fn modulated<'g>(growth: Tensor<'g>, wave: Tensor<'g>) -> Tensor<'g> {
    wave.equal(0).select(growth.constant(1.0).copysign(growth), growth) * wave
}

/// `wave`, but 1 for a NaN that `outweighed` says cannot show. C99 lets a zero outweigh an angle
/// that has no sine or cosine, and an infinity in the real part.
fn settled<'g>(wave: Tensor<'g>, outweighed: Tensor<'g>) -> Tensor<'g> {
    (outweighed & wave.isnan()).select(1, wave)
}

/// Two factors of `exp(x)`. The second is 1 unless `x` is large.
fn exp_factors(x: Tensor) -> (Tensor, Tensor) {
    let large = x.greater(LARGE_EXPONENT);
    let first = large.select(x * 0.5, x).exp();
    (first, large.select(first, 1))
}

fn exp(Parts(x, y): Parts) -> Parts {
    let (first, second) = exp_factors(x);
    let vanishes = first.equal(0);
    let waves = Parts(settled(y.cos(), vanishes | x.isinf()), settled(y.sin(), vanishes));
    waves.each(|wave| modulated(second, modulated(first, wave)))
}

fn expm1(z @ Parts(x, y): Parts) -> Parts {
    let Parts(real, imag) = exp(z);
    let near_zero = x.expm1() * y.cos() - 2 * (y * 0.5).sin().square();
    Parts(x.abs().less(1).select(near_zero, real - 1), imag)
}

/// `log(abs(z))`. Next to the unit circle it comes from `abs(z)^2 - 1`, before 1 swamps that.
pub(super) fn log_abs(z @ Parts(x, y): Parts) -> Tensor {
    let (greater, lesser) = (z.reach(), x.abs().minimum(y.abs()));
    let near = 0.5 * lesser.fma(lesser, greater.fma(greater, -1)).log1p();
    let unscale = by_range(greater, [SCALE_DOWN, SCALE_UP, 1.0].map(f64::ln));
    let far = z.scaled(safe_scale(greater)).abs().log() - unscale;
    (greater.greater(0.5) & greater.less(2)).select(near, far)
}

fn log(z @ Parts(x, y): Parts) -> Parts {
    Parts(log_abs(z), y.atan2(x))
}

fn log1p(z @ Parts(x, y): Parts) -> Parts {
    let Parts(far, angle) = log(Parts(1 + x, y));
    let near = 0.5 * y.fma(y, x.fma(x, x + x)).log1p();
    Parts(z.reach().less(0.5).select(near, far), angle)
}

fn pow<'g>(z: Parts<'g>, w: Parts<'g>) -> Parts<'g> {
    let general = z.constant(0.0).when(z.is(0.0) & w.0.greater(0), exp(w * log(z)));
    // The logarithm would leave `z ** 2` of a negative number slightly imaginary.
    z.constant(1.0).when(w.is(0.0), z.when(w.is(1.0), (z * z).when(w.is(2.0), general)))
}

/// `(sinh(x) * odd, cosh(x) * even)`, which overflows only if the products do.
fn hyperbolic<'g>(x: Tensor<'g>, odd: Tensor<'g>, even: Tensor<'g>) -> Parts<'g> {
    let (first, second) = exp_factors(x.abs());
    let large = Parts((first * 0.5).copysign(x), first * 0.5);
    let growth = large.when(x.abs().greater(LARGE_EXPONENT), Parts(x.sinh(), x.cosh()));
    growth.zip(Parts(odd, even), |growth, wave| modulated(second, modulated(growth, wave)))
}

fn sinh(Parts(x, y): Parts) -> Parts {
    hyperbolic(x, settled(y.cos(), x.equal(0) | x.isinf()), y.sin())
}

fn cosh(Parts(x, y): Parts) -> Parts {
    hyperbolic(x, settled(y.sin(), x.equal(0)), settled(y.cos(), x.isinf())).swapped()
}

/// Kahan's formula, which does not cancel next to the poles.
fn tanh(Parts(x, y): Parts) -> Parts {
    /// Past this, `tanh(x)` rounds to 1 in every type.
    const SATURATED: f64 = 20.0;

    let y = (x.isinf() & !y.isfinite()).select(0, y);
    let (tangent, sinh) = (y.tan(), x.sinh());
    let secant_squared = tangent.fma(tangent, 1);
    let denominator = (secant_squared * sinh).fma(sinh, 1);
    let imag = y.equal(0).select(y, tangent / denominator);
    let near = Parts(x.equal(0).select(x, secant_squared * x.cosh() * sinh / denominator), imag);
    let decay = (x.abs() * -2).exp();
    let far = Parts(x.constant(1.0).copysign(x), 4 * tangent / secant_squared * decay);
    far.when(x.abs().greater(SATURATED) & y.isfinite(), near)
}
