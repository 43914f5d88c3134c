//! The elementwise functions of integers and booleans.

use kernweld_ir::DType;
use kernweld_ir::graph::{Func, Returns};

use super::estimate::{Int, MAX_OPERANDS};

/// Uncertain operands with at most this many combinations are all tried.
const MAX_COMBINATIONS: i128 = 64;

/// Applies `func` to operands of type `dtype`.
pub(super) fn apply(func: Func, dtype: DType, operands: &[Int]) -> Int {
    let result_type = if func.returns() == Returns::Bool { DType::Bool } else { dtype };
    let at = |point| Int::from(define(func, dtype, point));
    let mut point = [0; MAX_OPERANDS];
    for (coordinate, operand) in point.iter_mut().zip(operands) {
        *coordinate = operand.value;
    }
    let choices = |operand: &Int| operand.high - operand.low + 1;
    let combinations = operands.iter().map(choices).fold(1, i128::saturating_mul);
    let mut image = at(point);
    if combinations == 1 {
        image.wrapped(result_type)
    } else if combinations <= MAX_COMBINATIONS {
        image = image.wrapped(result_type);
        let every = |operand: Int| operand.low..=operand.high;
        visit(operands, point, &every, &mut |point| {
            image = image.or(at(point).wrapped(result_type))
        });
        image
    } else if peaks_at_ends_or_zero(func) {
        let ends = |Int { low, high, .. }| [low, 0.clamp(low, high), high];
        visit(operands, point, &ends, &mut |point| image = image.or(at(point)));
        image.wrapped(result_type)
    } else {
        image.wrapped(result_type).or_anything(result_type)
    }
}

fn visit<I: IntoIterator<Item = i128>>(
    operands: &[Int],
    mut point: [i128; MAX_OPERANDS],
    samples: &impl Fn(Int) -> I,
    visitor: &mut impl FnMut([i128; MAX_OPERANDS]),
) {
    let Some((&last, rest)) = operands.split_last() else { return visitor(point) };
    for sample in samples(last) {
        point[rest.len()] = sample;
        visit(rest, point, samples, visitor);
    }
}

fn peaks_at_ends_or_zero(func: Func) -> bool {
    use Func::*;
    matches!(func, Add | Sub | Mul | Neg | Abs | Sign | Square | Minimum | Maximum | Clip | Relu)
        || matches!(func, Less | LessEqual | Greater | GreaterEqual)
}

/// The result, which is right modulo the range of `dtype`.
fn define(func: Func, dtype: DType, [a, b, c, d]: [i128; MAX_OPERANDS]) -> i128 {
    use Func::*;
    let product = a.wrapping_mul(b);
    let width = 8 * dtype.bytes() as i128;
    let shift = if (0..width).contains(&b) { b } else { width };
    let floor_quotient = || (a * b.signum()).div_euclid(b.abs());
    match func {
        Add | AddScalar => a + b,
        Sub => a - b,
        Mul | Scale => product,
        FloorDivide | Remainder if b == 0 => 0,
        FloorDivide => floor_quotient(),
        Remainder => a - floor_quotient() * b,
        Pow if b < 0 && a.abs() != 1 => 0,
        Pow => power(a, b.unsigned_abs()),
        Minimum => a.min(b),
        Maximum | OrMax => a.max(b),
        Neg => -a,
        Abs => a.abs(),
        Floor | Ceil | Trunc | Round | Real | Conj => a,
        Equal | CmpEq => (a == b).into(),
        NotEqual | CmpNe => (a != b).into(),
        Less | CmpLt => (a < b).into(),
        LessEqual | CmpLe => (a <= b).into(),
        Greater | CmpGt => (a > b).into(),
        GreaterEqual | CmpGe => (a >= b).into(),
        And => a & b,
        Or => a | b,
        Xor => a ^ b,
        Not => !a,
        ShiftLeft => a << shift,
        ShiftRight => a >> shift,
        Sign => a.signum(),
        Square => a.wrapping_mul(a),
        Clip => a.max(b).min(c),
        IsNan | IsInf => 0,
        IsFinite => 1,
        Relu => a.max(0),
        OneMinus => 1 - a,
        FusedAddRelu => Int::from(a + b).wrapped(dtype).value.max(0),
        FusedScaleAdd => c.wrapping_mul(a).wrapping_add(d.wrapping_mul(b)),
        OrProbSum => (a + b).wrapping_sub(product),
        Nand => 1i128.wrapping_sub(product),
        Nor => (1 - a - b).wrapping_add(product),
        FuzzyXor => (a + b).wrapping_sub(product.wrapping_mul(2)),
        _ => unreachable!("`{}` takes no integers", func.name()),
    }
}

fn power(base: i128, exponent: u128) -> i128 {
    (0..u128::BITS - exponent.leading_zeros()).rev().fold(1, |power: i128, bit| {
        power.wrapping_mul(power).wrapping_mul(if exponent >> bit & 1 == 1 { base } else { 1 })
    })
}
