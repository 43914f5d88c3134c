//! The elementwise functions of real floats, and the error that each is allowed.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI, FRAC_PI_2, LN_2};

use kernweld_ir::graph::Func;
use kernweld_ir::{DType, Number, Scalar};

use super::accumulate::two_sum;
use super::estimate::{Float, MAX_OPERANDS};
use super::format::{Format, composite_error};

/// What the host's `f64` functions may themselves be off by, in ULP.
const HOST_ULPS: f64 = 2.0;

/// Applies `func` to operands of type `dtype`. A predicate gives 0 or 1.
pub(super) fn apply(func: Func, dtype: DType, operands: &[Float]) -> Float {
    use Func::*;
    let image = |turns: &[f64]| Float::image(operands, turns, |point| allowed(func, dtype, point));
    let (a, b) = (operands[0], operands[operands.len() - 1]);
    match func {
        // The commonest take a shorter path to the same result.
        Add => a.zip(b, |a, b| a + b),
        Sub => a.zip(b, |a, b| a - b),
        Mul => a.zip(b, |a, b| a * b),
        Div => a.zip(b, |a, b| a / b),
        Maximum => a.zip(b, maximum),
        _ if operands.iter().all(|operand| operand.is_exact()) => image(&[]),
        Equal | NotEqual | CmpEq | CmpNe | NextAfter => image(&[a.low, a.high, b.low, b.high]),
        // Their minima.
        Silu => image(&[-1.278_464_542_761_074]),
        Gelu => image(&[-0.752_461_422_071_016]),
        GeluErf => image(&[-0.751_791_524_693_564]),
        HardSwish => image(&[-1.5]),
        Sin | Cos | Tan => {
            let holds_one_turn_at_most = a.high - a.low < 1.0 && a.magnitude() < 1e6;
            let turn = ((a.low + a.high) / 2.0 * FRAC_2_PI).round() * FRAC_PI_2;
            match func {
                Tan if !holds_one_turn_at_most || a.low.tan() > a.high.tan() => {
                    image(&[]).or(f64::NEG_INFINITY).or(f64::INFINITY)
                }
                _ if holds_one_turn_at_most => image(&[turn]),
                _ => [-FRAC_PI_2, FRAC_PI_2].into_iter().fold(image(&[]), |image, peak| {
                    image.or(allowed(Sin, dtype, [peak; MAX_OPERANDS]))
                }),
            }
        }
        // A negative base has real powers only at scattered exponents.
        Pow if a.low.is_sign_negative() && !b.is_exact() => image(&[]).or_anything(),
        Remainder if !a.zip(b, |a, b| floor_divide(a, b).0).is_exact() => {
            image(&[]).or(b).or(0.0).or(-0.0)
        }
        _ => image(&[]),
    }
}

/// All that a device may give for exactly these operands, before rounding to `dtype`.
fn allowed(func: Func, dtype: DType, point: [f64; MAX_OPERANDS]) -> Float {
    use Func::*;
    let [a, b, c, d] = point;
    let value = define(func, dtype, point);
    let exact = Float::from(value);
    let Format { epsilon, least_normal, max } = Format::computing(dtype);
    // For a formula of a few sums and products, whose terms add up to `magnitude`.
    let cancelling = |magnitude: f64| match magnitude {
        _ if point.iter().any(|operand| operand.is_nan()) => exact,
        _ if magnitude <= max => exact.widen(0.0, 2.0 * epsilon * (magnitude + least_normal)),
        _ => exact.or_anything(),
    };
    // For `a` times a factor that falls to zero, and is off by `factor_error`.
    let gated = |epsilons: f64, factor_error: f64| {
        if a == f64::NEG_INFINITY {
            return exact.or(0.0).or(-0.0);
        }
        let absolute = factor_error * a.abs().min(1e3) + least_normal;
        exact.widen_keeping_sign(composite_error(dtype, epsilons), absolute).or_either_zero()
    };
    match func {
        Pow | Rsqrt | Hypot | Exp | Expm1 | Log | Log1p | Log2 | Log10 | Sin | Cos | Tan | Asin
        | Acos | Atan | Atan2 | Sinh | Cosh | Tanh | Asinh | Acosh | Atanh | Erf | Erfc => {
            let operands = &point[..func.operands().len()];
            if is_special_case(operands, value) { exact } else { within_ulps(dtype, value, 4.0) }
        }
        FastExp2 | FastReciprocal => {
            let near = within_ulps(dtype, value, if func == FastExp2 { 2.0 } else { 1.0 });
            let flushed = |x: f64| if x.abs() < least_normal { 0f64.copysign(x) } else { x };
            let of_flushed = define(func, dtype, [flushed(a); MAX_OPERANDS]);
            near.or(near.map(flushed)).or(of_flushed)
        }
        // Past here the quotient is not sure to round to the right integer.
        FloorDivide if value.abs() * epsilon > 0.25 => within_ulps(dtype, value, 4.0),
        Sign => exact.or_either_zero(),
        LeakyRelu if a < 0.0 => exact.widen_keeping_sign(epsilon, epsilon * least_normal),
        Sigmoid | Softplus if a.is_finite() => {
            exact.widen_keeping_sign(composite_error(dtype, 5.0), least_normal)
        }
        Silu => gated(6.0, least_normal),
        // `1 + tanh` and `1 + erf` cancel, until they are plainly zero.
        Gelu | GeluErf if a > -10.0 => gated(4.0, epsilon),
        // Out here, the exponential magnifies the rounding of its argument.
        Gelu | GeluErf => gated(8.0 * (a * a).min(1e3), least_normal).or(-0.0).or(0.0),
        HardSwish => gated(3.0, if a.abs() < 4.0 { epsilon } else { 0.0 }),
        HardSigmoid if a.abs() < 3.0 => exact.widen_keeping_sign(epsilon, epsilon),
        LogAddExp if value.is_finite() => {
            let increment = (-(a - b).abs()).exp().ln_1p();
            let error = composite_error(dtype, 5.0 + (a - b).abs().min(1e3)) * increment;
            exact.widen(epsilon, error + least_normal)
        }
        FusedScaleAdd => cancelling((a * c).abs() + (b * d).abs()),
        OrProbSum | FuzzyXor => cancelling(a.abs() + b.abs() + 2.0 * (a * b).abs()),
        Nand => cancelling(1.0 + (a * b).abs()),
        Nor => cancelling(1.0 + a.abs() + b.abs() + (a * b).abs()),
        _ => exact,
    }
}

/// Whether C99 fixes the result, as it does for `exp(0)`, `log(1)` and `sin(-0)`.
fn is_special_case(operands: &[f64], result: f64) -> bool {
    let extreme = |x: f64| x == 0.0 || !x.is_finite();
    let any_extreme = operands.iter().any(|&operand| extreme(operand));
    extreme(result) && operands[0].abs() == 1.0
        || any_extreme && (extreme(result) || result.abs() == 1.0)
}

/// The floats within `ulps` of `value`, or within 1 ULP for a 16-bit type.
fn within_ulps(dtype: DType, value: f64, ulps: f64) -> Float {
    // Rounding the ends to a narrower type adds the last half.
    let ulps = match dtype {
        DType::F64 => ulps + HOST_ULPS,
        DType::F32 => ulps - 0.499,
        _ => 0.501,
    };
    Float::from(value).widen_keeping_sign(0.0, ulps * Format::of(dtype).ulp(value))
}

/// The function's value, which is as good as exact once it is rounded to a type below `f64`.
fn define(func: Func, dtype: DType, [a, b, c, d]: [f64; MAX_OPERANDS]) -> f64 {
    use Func::*;
    let truth = |holds: bool| f64::from(u8::from(holds));
    match func {
        Add | AddScalar => a + b,
        Sub => a - b,
        Mul | Scale => a * b,
        Div => a / b,
        FloorDivide => floor_divide(a, b).0,
        Remainder => floor_divide(a, b).1,
        Pow => a.powf(b),
        Fma if dtype == DType::F64 => a.mul_add(b, c),
        Fma => add_rounding_to_odd(a * b, c),
        Minimum => minimum(a, b),
        Maximum | OrMax => maximum(a, b),
        Neg => -a,
        Abs => a.abs(),
        CopySign => a.copysign(b),
        NextAfter => next_after(dtype, a, b),
        Floor => a.floor(),
        Ceil => a.ceil(),
        Trunc => a.trunc(),
        Round => a.round_ties_even(),
        Sqrt => a.sqrt(),
        Rsqrt => 1.0 / a.sqrt(),
        Hypot => a.hypot(b),
        Exp => a.exp(),
        Expm1 => a.exp_m1(),
        Log => a.ln(),
        Log1p => a.ln_1p(),
        Log2 => a.log2(),
        Log10 => a.log10(),
        Sin => a.sin(),
        Cos => a.cos(),
        Tan => a.tan(),
        Asin => a.asin(),
        Acos => a.acos(),
        Atan => a.atan(),
        Atan2 => a.atan2(b),
        Sinh => a.sinh(),
        Cosh => a.cosh(),
        Tanh => a.tanh(),
        // The standard library's inverse hyperbolic functions lose digits.
        Asinh => libm::asinh(a),
        Acosh if a < 1.0 => f64::NAN,
        Acosh => libm::acosh(a),
        Atanh => libm::atanh(a),
        Erf => libm::erf(a),
        Erfc => libm::erfc(a),
        FastExp2 => a.exp2(),
        FastReciprocal | Reciprocal => 1.0 / a,
        Equal | CmpEq => truth(a == b),
        NotEqual | CmpNe => truth(a != b),
        Less | CmpLt => truth(a < b),
        LessEqual | CmpLe => truth(a <= b),
        Greater | CmpGt => truth(a > b),
        GreaterEqual | CmpGe => truth(a >= b),
        SignBit => truth(a.is_sign_negative()),
        Real | Conj => a,
        Sign if a == 0.0 => a,
        Sign => a.signum(),
        Square => a * a,
        LogAddExp if a == b => a + LN_2,
        LogAddExp => maximum(a, b) + (-(a - b).abs()).exp().ln_1p(),
        Clip => minimum(maximum(a, b), c),
        IsNan => truth(a.is_nan()),
        IsInf => truth(a.is_infinite()),
        IsFinite => truth(a.is_finite()),
        Relu => maximum(a, 0.0),
        LeakyRelu if a < 0.0 => 0.01 * a,
        LeakyRelu => a,
        Sigmoid => sigmoid(a),
        Silu => a * sigmoid(a),
        // `(1 + tanh(x)) / 2` is `sigmoid(2 * x)`, which does not cancel.
        Gelu => a * sigmoid(2.0 * FRAC_2_PI.sqrt() * (a + 0.044715 * a * a * a)),
        GeluErf => a * (libm::erfc(-a * FRAC_1_SQRT_2) / 2.0),
        Softplus => maximum(a, 0.0) + (-a.abs()).exp().ln_1p(),
        HardSigmoid => (0.2 * a + 0.5).clamp(0.0, 1.0),
        HardSwish => a * ((a + 3.0).clamp(0.0, 6.0) / 6.0),
        OneMinus => 1.0 - a,
        FusedAddRelu => maximum(a + b, 0.0),
        FusedScaleAdd => c * a + d * b,
        OrProbSum => a + b - a * b,
        Nand => 1.0 - a * b,
        Nor => 1.0 - (a + b - a * b),
        FuzzyXor => a + b - 2.0 * (a * b),
        And | Or | Xor | Not | ShiftLeft | ShiftRight | Imag | Where | Complex | Fill => {
            unreachable!("`{}` is no function of real floats", func.name())
        }
    }
}

fn sigmoid(a: f64) -> f64 {
    let small = (-a.abs()).exp();
    (if a < 0.0 { small } else { 1.0 }) / (1.0 + small)
}

fn maximum(a: f64, b: f64) -> f64 {
    if a.is_nan() || b.is_nan() { f64::NAN } else { std::cmp::max_by(a, b, f64::total_cmp) }
}

fn minimum(a: f64, b: f64) -> f64 {
    -maximum(-a, -b)
}

/// The quotient rounded down and the remainder, with NumPy's special cases.
fn floor_divide(a: f64, b: f64) -> (f64, f64) {
    let truncated = a % b;
    let borrows = truncated != 0.0 && (truncated < 0.0) != (b < 0.0);
    let remainder = if borrows { truncated + b } else { truncated.copysign(b) };
    let quotient = ((a - truncated) / b).round() - f64::from(u8::from(borrows));
    (if b == 0.0 { a / b } else { quotient.copysign(a / b) }, remainder)
}

/// `a + b` with its last bit set if it is inexact, so that rounding it again is harmless.
fn add_rounding_to_odd(a: f64, b: f64) -> f64 {
    match two_sum(a, b) {
        (sum, _) if sum.to_bits() & 1 == 1 => sum,
        (sum, lost) if lost > 0.0 => sum.next_up(),
        (sum, lost) if lost < 0.0 => sum.next_down(),
        (sum, _) => sum,
    }
}

fn next_after(dtype: DType, a: f64, b: f64) -> f64 {
    if a.is_nan() || b.is_nan() {
        return f64::NAN;
    }
    if a == b {
        return b;
    }
    let magnitude = Scalar::new(dtype, Number::Float(a.abs())).bits();
    let outwards = a == 0.0 || (a < b) == (a > 0.0);
    let next = Scalar::from_bits(dtype, if outwards { magnitude + 1 } else { magnitude - 1 });
    next.number().to_f64().copysign(if a == 0.0 { b } else { a })
}
