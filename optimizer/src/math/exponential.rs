//! Exponentials and the hyperbolic functions.

use std::f64::consts;

use kernweld_ir::kernel::{Type, Val};

use super::approximation::{Wide, quotient, reciprocal};
use super::format::{Rounded, power_of_two};
use super::tables::{EXPM1, LN_2, LOG2_E, TANH};
use super::{Accuracy, Format, two_to};

/// An exponential as `(1 + excess) * 2^octaves`, found without the hardware's approximation.
pub struct Exponential<'k> {
    pub excess: Val<'k>,
    octaves: Val<'k>,
}

impl<'k> Exponential<'k> {
    /// `exp(x + low)`, where `x` is at most [`saturation`] in magnitude and `low` is tiny.
    pub fn of(x: Val<'k>, low: Option<Val<'k>>, accuracy: Accuracy) -> Self {
        let octaves = Rounded::product(x, consts::LOG2_E);
        let [high_part, low_part, _] = LN_2.parts(x);
        let exact = octaves.float().fma(-high_part, x);
        let rest = match low {
            Some(low) => exact + octaves.float().fma(-low_part, low),
            None => octaves.float().fma(-low_part, exact),
        };
        Self { excess: EXPM1.near_identity(rest, accuracy), octaves: octaves.int() }
    }

    /// `value * 2^(octaves + shift)`, in two steps so that it may overflow or be subnormal.
    pub fn scale(&self, value: Val<'k>, shift: i32) -> Val<'k> {
        let half = self.octaves >> 1;
        value * power_of_two(half, value) * power_of_two(self.octaves - half + shift, value)
    }
}

/// A magnitude past which the exponential of a float like `x` is zero or infinite.
pub fn saturation(x: Val) -> f64 {
    let format = Format::of(x);
    f64::from(format.max_exponent + format.fraction_bits + 2) * consts::LN_2
}

/// `x` within `limit` of zero, or NaN.
fn confine(x: Val<'_>, limit: f64) -> Val<'_> {
    x.abs().gt(limit).select(x.like(limit).copysign(x), x)
}

pub fn exp(x: Val<'_>, accuracy: Accuracy) -> Val<'_> {
    shifted_exp(x, None, 0, accuracy)
}

/// The exponential of a number that has twice the precision.
pub fn wide_exp(x: Wide<'_>) -> Val<'_> {
    // Past saturation the low part no longer matters, and may be huge or NaN.
    let low = x.high.abs().lt(saturation(x.high)).select(x.low, 0);
    shifted_exp(x.high, Some(low), 0, Accuracy::Full)
}

/// `exp(x + low) * 2^shift`, where `low` is tiny.
fn shifted_exp<'k>(x: Val<'k>, low: Option<Val<'k>>, shift: i32, accuracy: Accuracy) -> Val<'k> {
    let power = |share: f64| {
        let addend = if shift == 0 { -0.0 } else { f64::from(shift) * share };
        x.fma(consts::LOG2_E * share, addend).fast_exp2()
    };
    match accuracy {
        Accuracy::Fast => power(1.0),
        // Squaring reaches the subnormals, which the hardware flushes.
        Accuracy::Narrow => power(0.5) * power(0.5),
        Accuracy::Full if x.ty() == Type::F32 => {
            // The hardware takes what the clamp leaves over, and so overflows and underflows.
            let octaves = Rounded::product(x, consts::LOG2_E).clamp(-126 - shift, 127 - shift);
            let rest = LOG2_E.cancel(x, -octaves.float(), 2);
            let rest = low.map_or(rest, |low| low.fma(consts::LOG2_E, rest));
            rest.fast_exp2() * power_of_two(octaves.int() + shift, x)
        }
        Accuracy::Full => {
            let power = Exponential::of(confine(x, saturation(x)), low, accuracy);
            power.scale(power.excess + 1, shift)
        }
    }
}

/// `2^x` within 2 ULP. An `f32` result is never subnormal.
pub fn exp2(x: Val<'_>) -> Val<'_> {
    if x.ty() == Type::F32 {
        return x.fast_exp2();
    }
    let x = confine(x, saturation(x) * consts::LOG2_E);
    let octaves = Rounded::product(x, 1.0);
    let excess = EXPM1.near_identity((x - octaves.float()) * consts::LN_2, Accuracy::Full);
    Exponential { excess, octaves: octaves.int() }.scale(excess + 1, 0)
}

/// `(exp(x) - 1) / 4`, which stays finite for as long as `sinh(x)` does and is huge from there on.
/// `x` is above the logarithm of the least normal number by 2 or more.
fn quarter_expm1(x: Val<'_>, accuracy: Accuracy) -> Val<'_> {
    let greatest = (f64::from(Format::of(x).max_exponent) + 2.25) * consts::LN_2;
    let Exponential { excess, octaves } = Exponential::of(x.min(greatest), None, accuracy);
    let scale = power_of_two(octaves - 2, x);
    excess.fma(scale, scale - 0.25)
}

/// `result`, unless `x` is NaN or so small that a function with slope 1 at the origin returns it.
fn unless_tiny<'k>(x: Val<'k>, result: Val<'k>) -> Val<'k> {
    x.abs().gt(two_to(-64)).select(result, x)
}

pub fn expm1(x: Val<'_>, accuracy: Accuracy) -> Val<'_> {
    unless_tiny(x, quarter_expm1(x.max(-64), accuracy) * 4)
}

/// `(E + E / (E + 1)) / 2` for `E = expm1(|x|)`, in which nothing cancels.
pub fn sinh(x: Val<'_>, accuracy: Accuracy) -> Val<'_> {
    let quarter = quarter_expm1(x.abs(), accuracy);
    let magnitude = quarter.fma(2, quotient(quarter, quarter.fma(2, 0.5), accuracy).min(0.5));
    unless_tiny(x, magnitude.copysign(x))
}

pub fn cosh(x: Val<'_>, accuracy: Accuracy) -> Val<'_> {
    let half = shifted_exp(x.abs(), None, -1, accuracy);
    reciprocal(half).fma(0.25, half)
}

pub fn tanh(x: Val<'_>, accuracy: Accuracy) -> Val<'_> {
    let a = x.abs();
    let far = reciprocal(exp2(a * (2.0 * consts::LOG2_E)) + 1).fma(-2, 1);
    a.lt(TANH.fit(x, accuracy).end).select(TANH.odd(a, accuracy), far).copysign(x)
}
