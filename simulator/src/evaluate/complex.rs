//! The elementwise functions of complex numbers.
//!
//! Those that mix the parts are held to an error relative to the result's modulus, and only where
//! operands and results are finite.

use std::f64::consts::{LN_2, LN_10};

use kernweld_ir::graph::Func;
use kernweld_ir::{Complex64, DType};

use super::estimate::{Estimate, Float};
use super::format::Format;
use super::real;

type Parts = [Float; 2];

const LIFT: f64 = (1u128 << 64) as f64;

/// Applies `func` to operands of type `dtype`. A predicate gives the real number 0 or 1.
pub(super) fn apply(func: Func, dtype: DType, operands: &[Parts]) -> Estimate {
    use Func::*;
    let (a, b) = (operands[0], operands[operands.len() - 1]);
    let on_reals = |func, operands: &[Float]| real::apply(func, dtype.real(), operands);
    let by_part = |func, a: Parts, b: Parts| {
        [0, 1].map(|part| on_reals(func, &[a[part], b[part]][..func.operands().len()]))
    };
    let mixing = |func, a, b| mix(func, dtype, a, b);
    let one = [1.0.into(), 0.0.into()];
    Estimate::Complex(match func {
        Real => return Estimate::Float(a[0]),
        Imag => return Estimate::Float(a[1]),
        Abs => return Estimate::Float(on_reals(Hypot, &a)),
        Equal | IsFinite => return Estimate::Float(on_reals(Minimum, &by_part(func, a, b))),
        NotEqual | IsNan | IsInf => {
            return Estimate::Float(on_reals(Maximum, &by_part(func, a, b)));
        }
        Add | AddScalar | Sub | Neg | Round => by_part(func, a, b),
        Conj => [a[0], on_reals(Neg, &[a[1]])],
        OneMinus => by_part(Sub, one, a).map(Float::or_either_zero),
        Scale | Square => mixing(Mul, a, b),
        Reciprocal => mixing(Div, one, a),
        FusedScaleAdd => by_part(Add, mixing(Mul, a, operands[2]), mixing(Mul, operands[1], b)),
        Mul | Div | Pow => mixing(func, a, b),
        _ => mixing(func, a, one),
    })
}

fn mix(func: Func, dtype: DType, a: Parts, b: Parts) -> Parts {
    let format = Format::of(dtype);
    let operands = [a[0], a[1], b[0], b[1]];
    let part = |of: fn(Complex64) -> f64| {
        Float::image(&operands, &[], |[a_re, a_im, b_re, b_im]| {
            let (a, b) = (Complex64::new(a_re, a_im), Complex64::new(b_re, b_im));
            let result = define(func, a, b);
            let error = format.epsilon * error_scale(func, a, b, result) + format.least_normal;
            let part = Float::from(of(result));
            let in_range = [a, b, 2.0 * result].iter().all(|z| z.norm() <= format.max);
            // A large enough exponent leaves nothing of the angle.
            if in_range && (func != Func::Pow || b.norm() * format.epsilon < 1e-4) {
                part.widen(0.0, error)
            } else {
                part.or_anything()
            }
        })
    };
    let parts = [part(|z| z.re), part(|z| z.im)];
    // A product is bilinear. The others stay near their corners' hull only over a small box.
    let small =
        |z: Parts| z[0].radius().max(z[1].radius()) <= 1e-2 * z[0].value.hypot(z[1].value).min(1.0);
    if !operands.iter().all(|part| part.is_finite()) || func != Func::Mul && !(small(a) && small(b))
    {
        return parts.map(Float::or_anything);
    }
    let curved = func != Func::Mul && !operands.iter().all(|part| part.is_exact());
    let bulge = if curved { parts[0].radius().max(parts[1].radius()) / 2.0 } else { 0.0 };
    parts.map(|part| part.widen(0.0, bulge))
}

/// The error allowed in each part, in epsilons.
fn error_scale(func: Func, a: Complex64, b: Complex64, result: Complex64) -> f64 {
    let modulus = result.norm();
    match func {
        Func::Mul => 2.0 * modulus,
        Func::Div => 4.0 * modulus,
        // The modulus is rounded before its logarithm is taken.
        Func::Log | Func::Log2 | Func::Log10 => 6.0 * modulus + 4.0,
        Func::Pow if modulus > 0.0 => modulus * (8.0 + 6.0 * b.norm() * (ln(a).norm() + 1.0)),
        _ => 12.0 * modulus,
    }
}

/// The inverse functions follow Kahan's formulas, which keep their digits near zero and take the
/// side of a branch cut from the sign of zero.
fn define(func: Func, a: Complex64, b: Complex64) -> Complex64 {
    use Func::*;
    let times_i = |z: Complex64| Complex64::new(-z.im, z.re);
    let rotated = |func| -times_i(define(func, times_i(a), b));
    let (one_minus, one_plus) =
        (Complex64::new(1.0 - a.re, -a.im), Complex64::new(1.0 + a.re, a.im));
    match func {
        Mul => a * b,
        Div if is_tiny(b) => define(Div, a * LIFT, b * LIFT),
        Div => (a / b.norm()) * (b.conj() / b.norm()),
        Pow if b == Complex64::ZERO => Complex64::ONE,
        Pow if a == Complex64::ZERO && b.re > 0.0 && b.im == 0.0 => Complex64::ZERO,
        Pow => (b * ln(a)).exp(),
        Sign if a == Complex64::ZERO => a,
        Sign if is_tiny(a) => define(Sign, a * LIFT, b),
        Sign if a.norm().is_infinite() => (a / 2.0) / (a / 2.0).norm(),
        Sign => a / a.norm(),
        Sqrt => sqrt(a),
        Exp => a.exp(),
        Expm1 => {
            let re = a.re.exp_m1() * a.im.cos() - 2.0 * (a.im / 2.0).sin().powi(2);
            Complex64::new(re, a.re.exp() * a.im.sin())
        }
        Log => ln(a),
        Log2 => ln(a) / LN_2,
        Log10 => ln(a) / LN_10,
        Log1p => ln_1p(a),
        Sin => a.sin(),
        Cos => a.cos(),
        Sinh => a.sinh(),
        Cosh => a.cosh(),
        Tanh if a.re.abs() > 300.0 => a.re.signum().into(),
        Tanh => {
            let re = a.re.sinh() * a.re.cosh();
            Complex64::new(re, a.im.sin() * a.im.cos()) / (a.re.sinh().powi(2) + a.im.cos().powi(2))
        }
        Tan => rotated(Tanh),
        Asin => {
            let (s, t) = (sqrt(one_minus), sqrt(one_plus));
            Complex64::new(a.re.atan2((s * t).re), libm::asinh((s.conj() * t).im))
        }
        Acos => {
            let (s, t) = (sqrt(one_minus), sqrt(one_plus));
            Complex64::new(2.0 * s.re.atan2(t.re), libm::asinh((t.conj() * s).im))
        }
        Acosh => {
            let (s, t) = (sqrt(-one_minus), sqrt(one_plus));
            Complex64::new(libm::asinh((s.conj() * t).re), 2.0 * s.im.atan2(t.re))
        }
        Asinh => rotated(Asin),
        Atanh => (ln_1p(a) - ln_1p(-a)) / 2.0,
        Atan => rotated(Atanh),
        _ => unreachable!("`{}` takes no complex numbers", func.name()),
    }
}

/// Whether the modulus would lose digits as a subnormal, unless `z` is first scaled by [`LIFT`].
fn is_tiny(z: Complex64) -> bool {
    z != Complex64::ZERO && z.l1_norm() < LIFT * f64::MIN_POSITIVE
}

fn ln(z: Complex64) -> Complex64 {
    if is_tiny(z) { (z * LIFT).ln() - LIFT.ln() } else { z.ln() }
}

/// Unlike a root in polar form, it is accurate in each part.
fn sqrt(z: Complex64) -> Complex64 {
    if is_tiny(z) {
        return sqrt(z * LIFT) / LIFT.sqrt();
    }
    let greater = (z.norm() / 2.0 + z.re.abs() / 2.0).sqrt();
    let lesser = if greater == 0.0 { 0.0 } else { z.im.abs() / (2.0 * greater) };
    let (re, im) = if z.re >= 0.0 { (greater, lesser) } else { (lesser, greater) };
    Complex64::new(re, im.copysign(z.im))
}

fn ln_1p(z: Complex64) -> Complex64 {
    let far = ln(Complex64::new(1.0 + z.re, z.im));
    if z.norm() > 0.5 {
        return far;
    }
    Complex64::new((z.re * (2.0 + z.re) + z.im * z.im).ln_1p() / 2.0, far.im)
}
