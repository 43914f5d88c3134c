//! Logarithms and the inverse hyperbolic functions.

use std::f64::consts::{self, FRAC_1_SQRT_2};

use kernweld_ir::kernel::Val;

use super::approximation::{Wide, quotient, reciprocal, root};
use super::format::{Exponent, LIFT, decompose, lift};
use super::tables::{LN_2, LOG_TAIL, LOG1P, LOG10_2, TWELFTH};
use super::{Accuracy, Format, two_to};

/// The base of a logarithm.
#[derive(Clone, Copy)]
pub enum Base {
    Two,
    E,
    Ten,
}

pub fn log(x: Val<'_>, base: Base, accuracy: Accuracy) -> Val<'_> {
    let of_two = match base {
        Base::Two => 1.0,
        Base::E => consts::LN_2,
        Base::Ten => consts::LOG10_2,
    };
    match accuracy {
        Accuracy::Fast => x.fast_log2() * of_two,
        Accuracy::Narrow => {
            let (normal, lifted) = lift(x);
            normal.fast_log2().fma(of_two, lifted.select(x.like(f64::from(-LIFT) * of_two), 0))
        }
        Accuracy::Full => {
            let (significand, exponent) = decompose(x, FRAC_1_SQRT_2);
            let natural = LOG1P.near_identity(significand - 1, accuracy);
            let result = match base {
                Base::Two => natural.fma(consts::LOG2_E, exponent),
                Base::E => exponent.fma(of_two, natural),
                // The longer constant makes powers of ten come out as integers.
                Base::Ten => LOG10_2.add_to(exponent, natural * consts::LOG10_E),
            };
            with_special_values(x, 0.0, result)
        }
    }
}

/// `result` where `x` is finite and above `pole`, and what a logarithm gives elsewhere.
fn with_special_values<'k>(x: Val<'k>, pole: f64, result: Val<'k>) -> Val<'k> {
    let below = x.eq(pole).select(x.like(f64::NEG_INFINITY), f64::NAN);
    x.le(pole).select(below, x.lt(f64::INFINITY).select(result, x))
}

/// The natural logarithm with enough extra bits that its product with any exponent of `pow` is
/// right to the last place. It sums the series of `2 atanh(t / 2)` for `t = 2 (m - 1) / (m + 1)`.
pub fn wide_log(x: Val<'_>) -> Wide<'_> {
    let (significand, exponent) = decompose(x, FRAC_1_SQRT_2);
    let (excess, inverse) = (significand - 1, reciprocal(significand.fma(0.5, 0.5)));
    let t = excess * inverse;
    let t_error = t.fma(excess * -0.5, excess - t) * inverse;
    let square = Wide::product(t, t);
    let cube = square.times(t);

    let [twelfth, twelfth_low, _] = TWELFTH.parts(x);
    let series = cube.high.fma(twelfth, t);
    let slope = square.high.fma(1.0 / 16.0, 0.25).fma(square.high, 1);
    let tail = LOG_TAIL.at(square.high, Accuracy::Full).fma(square.high, twelfth_low);
    let low = cube.high.fma(twelfth, t - series);
    let low = cube.high.fma(tail, t_error.fma(slope, cube.low.fma(twelfth, low)));

    let [ln_2, ln_2_low, _] = LN_2.parts(x);
    let high = exponent.fma(ln_2, series);
    let low = exponent.fma(ln_2_low, exponent.fma(ln_2, -high) + series) + low;
    let sum = Wide::sum(high, low);
    Wide { high: with_special_values(x, 0.0, sum.high), ..sum }
}

pub fn log1p(x: Val<'_>, accuracy: Accuracy) -> Val<'_> {
    shifted_log1p(x, x.like(-0.0), accuracy).copysign(x)
}

/// `log((1 + x) * 2^shift)`.
fn shifted_log1p<'k>(x: Val<'k>, shift: Val<'k>, accuracy: Accuracy) -> Val<'k> {
    // Scaling `x` and 1 apart avoids the rounding in their sum. Scaling 4 keeps the 1 normal.
    let exponent = Exponent::of(x + 1, FRAC_1_SQRT_2);
    let excess = exponent.remove_from(x) + exponent.remove_from(x.like(4)).fma(0.25, -1);
    let result = exponent.plus(shift).fma(consts::LN_2, LOG1P.near_identity(excess, accuracy));
    with_special_values(x, -1.0, result)
}

/// `log1p(excess)`, or `log(2 x)` for an `x` so large that the two agree and `excess` may overflow.
fn log_of_nearly_twice<'k>(x: Val<'k>, excess: Val<'k>, accuracy: Accuracy) -> Val<'k> {
    let huge = x.gt(two_to(Format::of(x).fraction_bits));
    shifted_log1p(huge.select(x, excess), huge.convert(x.ty()), accuracy)
}

pub fn asinh(x: Val<'_>, accuracy: Accuracy) -> Val<'_> {
    let a = x.abs();
    let excess = a.fma(quotient(a, root(a.fma(a, 1), accuracy) + 1, accuracy), a);
    log_of_nearly_twice(a, excess, accuracy).copysign(x)
}

pub fn acosh(x: Val<'_>, accuracy: Accuracy) -> Val<'_> {
    let excess = (x - 1) + root(x.fma(x, -1), accuracy);
    x.lt(1).select(x.like(f64::NAN), log_of_nearly_twice(x, excess, accuracy))
}

pub fn atanh(x: Val<'_>, accuracy: Accuracy) -> Val<'_> {
    let a = x.abs();
    (log1p(a / a.fma(-0.5, 0.5), accuracy) * 0.5).copysign(x)
}
