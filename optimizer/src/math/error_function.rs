//! The error function and its complement.

use kernweld_ir::kernel::Val;

use super::Accuracy;
use super::approximation::{Wide, reciprocal};
use super::exponential::{Exponential, exp2};
use super::tables::{ERF, ERF_TAIL, ERFC};

pub fn erf(x: Val<'_>, accuracy: Accuracy) -> Val<'_> {
    let near = ERF.at(x * x, accuracy).fma(x, x);
    let capped = x.abs().min(ERF_TAIL.fit(x, accuracy).end);
    let far = x.like(1) - exp2(ERF_TAIL.at(capped, accuracy));
    x.abs().gt(ERF.fit(x, accuracy).end).select(far.copysign(x), near)
}

/// `exp(-a^2) (1 + P) / (1 + 2a)`, where `P` is small and smooth over all magnitudes `a`.
pub fn erfc(x: Val<'_>, accuracy: Accuracy) -> Val<'_> {
    let a = x.abs().min_nan(ERFC.fit(x, accuracy).end);
    let square = Wide::product(-a, a);
    let gaussian = Exponential::of(square.high, Some(square.low), accuracy);
    let factor = ERFC.at(a.fma(reciprocal(a + 2), -0.5), accuracy);
    // Neither sum with 1 is ever formed, as each would cost a rounding.
    let excess = factor.fma(gaussian.excess, factor) + gaussian.excess;
    let inverse = reciprocal(a.fma(2, 1));
    let estimate = excess.fma(inverse, inverse);
    let residue = (estimate.fma(a * -2, 1) - estimate) + excess;
    let tail = gaussian.scale(residue.fma(inverse, estimate), 0);
    x.lt(0).select(x.like(2) - tail, tail)
}
