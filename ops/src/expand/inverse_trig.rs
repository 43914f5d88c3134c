//! The inverse circular and hyperbolic functions of complex elements.
//!
//! They follow Kahan's "Branch Cuts for Complex Elementary Functions": built from `sqrt(1 - z)`
//! and `sqrt(1 + z)`, nothing cancels, and the sign of a zero picks the side of a cut.

use std::f64::consts::{FRAC_PI_2, LN_2};

use super::complex::{log_abs, sqrt};
use super::parts::Parts;
use crate::Tensor;

/// What the inverse sine and cosine of one number share.
struct Roots<'g> {
    below: Parts<'g>,
    above: Parts<'g>,
    /// Where the 1 under the roots is lost to rounding, and their products could overflow.
    far: Tensor<'g>,
    /// The imaginary part of the inverse sine.
    height: Tensor<'g>,
}

impl<'g> Roots<'g> {
    const FAR: f64 = (1u64 << 30) as f64;

    fn of(z @ Parts(x, y): Parts<'g>) -> Self {
        let (below, above) = (sqrt(Parts(1 - x, -y)), sqrt(Parts(1 + x, y)));
        let far = x.abs().greater(Self::FAR) | y.abs().greater(Self::FAR);
        let near = (below.0 * above.1 - below.1 * above.0).asinh();
        let height = far.select(log_abs(z) + LN_2, near).copysign(y);
        Self { below, above, far, height }
    }
}

pub(super) fn asin(z @ Parts(x, y): Parts) -> Parts {
    let Roots { below, above, far, height } = Roots::of(z);
    let angle = x.atan2(far.select(y.abs(), below.0 * above.0 - below.1 * above.1));
    Parts(x.equal(0).select(x, angle), height)
}

pub(super) fn acos(z @ Parts(x, y): Parts) -> Parts {
    let Roots { below, above, far, height } = Roots::of(z);
    let angle = far.select(y.abs().atan2(x), 2 * below.0.atan2(above.0));
    Parts(x.equal(0).select(FRAC_PI_2, angle), -height)
}

pub(super) fn acosh(z: Parts) -> Parts {
    let Parts(angle, height) = acos(z);
    Parts(height.abs(), angle.copysign(z.1))
}

pub(super) fn atanh(Parts(x, y): Parts) -> Parts {
    let a = x.abs();
    let to_pole = (1 - a).hypot(y);
    let near = 0.5 * ((1 + a).hypot(y).log() - to_pole.log());
    let real = to_pole.less(0.5).select(near, 0.25 * (a / to_pole / to_pole * 4).log1p());
    let imag = 0.5 * y.atan2(0.5 * (-y).fma(y, (1 - a) * (1 + a)));
    let at_infinity = Parts(x.constant(0.0), y.isnan().select(y, FRAC_PI_2));
    let Parts(real, imag) = at_infinity.when(to_pole.isinf(), Parts(real, imag));
    Parts(x.equal(0).select(x, real.copysign(x)), imag.copysign(y))
}
