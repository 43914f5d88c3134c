//! Divisions of floats that take more than one instruction to say.

use kernweld_ir::kernel::Val;

use crate::math::{self, Format};

/// Between this and its reciprocal, no step of [`divide_all`] overflows or underflows.
const SAFE_MAGNITUDE: f32 = (1u64 << 60) as f32;

/// Each of the `f32` numerators over one divisor, correctly rounded, at about half the cost of
/// separate divisions. A negative divisor or an extreme operand falls back on those.
pub(crate) fn divide_all<'k>(numerators: &[Val<'k>], divisor: Val<'k>) -> Vec<Val<'k>> {
    let (least, greatest) = (SAFE_MAGNITUDE.recip(), f64::from(SAFE_MAGNITUDE));
    // Orders floats by magnitude, except that zeros, which are common and harmless, come last.
    let rank = |x: Val<'k>| x.bits() * 2 - 1;
    let smallest = numerators.iter().fold(rank(divisor), |least, &x| least.min(rank(x)));
    let largest = numerators.iter().fold(divisor, |greatest, x| greatest.max(x.abs()));
    let safe = divisor.gt(0) & smallest.ge(least.to_bits() * 2) & largest.le(greatest);
    let by_reciprocal = || {
        // With a correctly rounded reciprocal, one correction rounds the quotient correctly.
        let reciprocal = divisor.like(1) / divisor;
        let quotient = |&x: &Val<'k>| {
            let estimate = x * reciprocal;
            (-estimate.fma(divisor, -x)).fma(reciprocal, estimate)
        };
        numerators.iter().map(quotient).collect()
    };
    let plainly = || numerators.iter().map(|&x| x / divisor).collect();
    divisor.builder().branch(safe, by_reciprocal, plainly)
}

/// `a // b` and `a % b`, as NumPy defines them.
pub(super) fn floored<'k>(a: Val<'k>, b: Val<'k>) -> (Val<'k>, Val<'k>) {
    let left = modulo(a.abs(), b.abs()).copysign(a);
    let rounded_up = left.ne(0) & (left.lt(0) ^ b.lt(0));
    let remainder = rounded_up.select(left + b, left).copysign(b);

    // The quotient is an integer but for rounding errors, and a tie among those goes down.
    let near = b.eq(0).select(a, a - left) / b;
    let near = rounded_up.select(near - 1, near);
    let quotient = (near - near.floor()).gt(0.5).select(near.floor() + 1, near.floor());
    (quotient.copysign(math::flip_sign(a, b)), remainder)
}

/// The exact remainder of two magnitudes. Each round takes away a multiple of `b`, first scaled by
/// a power of two so that the multiplier is an exact integer. One round usually does.
fn modulo<'k>(a: Val<'k>, b: Val<'k>) -> Val<'k> {
    let format = Format::of(a);
    let significand = math::decompose(b, 1.0).0;
    let left = a.builder().repeat(&[a], |carried| {
        let left = carried[0];
        let reach = (left * math::two_to(1 - format.fraction_bits)).max(format.least_normal());
        let scaled = math::binade(reach) * significand;
        let divisor = (b.lt(scaled) & scaled.le(left)).select(scaled, b);
        let left = (-(left / divisor).trunc()).fma(divisor, left);
        let left = left.lt(0).select(left + divisor, left);
        (vec![left], left.ge(b))
    });
    a.lt(b).select(a, left[0])
}
