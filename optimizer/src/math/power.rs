//! Powers and roots.

use kernweld_ir::kernel::{Const, Type, Val};

use super::approximation::root;
use super::exponential::{exp, wide_exp};
use super::format::{LIFT, binade, lift};
use super::logarithm::{Base, log, wide_log};
use super::{Accuracy, Format, two_to};

pub fn divide<'k>(a: Val<'k>, b: Val<'k>, accuracy: Accuracy) -> Val<'k> {
    match accuracy {
        Accuracy::Fast if b.as_const().is_some() => a * (b.like(1) / b),
        Accuracy::Fast => a * b.fast_reciprocal(),
        _ => a / b,
    }
}

pub fn sqrt(x: Val<'_>, accuracy: Accuracy) -> Val<'_> {
    // Unlike a product with `x`, the reciprocal is right for zero and infinity.
    if accuracy == Accuracy::Fast { x.fast_rsqrt().fast_reciprocal() } else { x.sqrt() }
}

pub fn rsqrt(x: Val<'_>, accuracy: Accuracy) -> Val<'_> {
    match accuracy {
        Accuracy::Fast => x.fast_rsqrt(),
        _ if x.ty() == Type::F64 => x.like(1) / x.sqrt(),
        _ => {
            let (normal, lifted) = lift(x);
            lifted.select(normal.fast_rsqrt() * two_to(LIFT / 2), normal.fast_rsqrt())
        }
    }
}

pub fn hypot<'k>(a: Val<'k>, b: Val<'k>, accuracy: Accuracy) -> Val<'k> {
    let least = Format::of(a).least_normal();
    let longer = a.abs().max(b.abs());
    let unit = binade(longer.max(least).min(least.recip()));
    let per_unit = (a.like(1).bits() * 2 - unit.bits()).bitcast(a.ty());
    let (a, b) = (a * per_unit, b * per_unit);
    // An infinite side wins even over a NaN.
    longer.eq(f64::INFINITY).select(longer, root(a.fma(a, b * b), accuracy) * unit)
}

pub fn pow<'k>(x: Val<'k>, y: Val<'k>, accuracy: Accuracy) -> Val<'k> {
    let exponent = y.as_const().and_then(Const::as_float);
    if let Some(short) = exponent.and_then(|y| short_pow(x, y, accuracy)) {
        return short;
    }
    let a = x.abs();
    let magnitude = match accuracy {
        Accuracy::Full => wide_exp(wide_log(a).times(y)),
        // A large `y` would magnify the error that the hardware's logarithm has near 1.
        Accuracy::Narrow => exp(y * log(a, Base::E, Accuracy::Full), accuracy),
        Accuracy::Fast => (y * a.fast_log2()).fast_exp2(),
    };
    let magnitude = (y.eq(0) | a.eq(1)).select(x.like(1), magnitude);
    let is_odd = (y * 0.5).trunc().fma(-2, y).abs().eq(1);
    let is_complex = x.lt(0) & a.lt(f64::INFINITY) & y.trunc().ne(y);
    is_complex.select(x.like(f64::NAN), is_odd.select(magnitude.copysign(x), magnitude))
}

/// The powers that a few roundings reach within the bound.
fn short_pow(x: Val<'_>, y: f64, accuracy: Accuracy) -> Option<Val<'_>> {
    let inverse = || divide(x.like(1), x, accuracy);
    // Unlike a root, a power treats minus zero and minus infinity as positive.
    let radicand = || x.eq(f64::NEG_INFINITY).select(-x, x + 0.0);
    Some(match y {
        0.0 => x.like(1),
        1.0 => x,
        2.0 => x * x,
        3.0 => x * x * x,
        -1.0 => inverse(),
        -2.0 => inverse() * inverse(),
        0.5 => sqrt(radicand(), accuracy),
        -0.5 => rsqrt(radicand(), accuracy),
        _ => return None,
    })
}
