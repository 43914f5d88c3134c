//! Functions of integers and booleans.

use kernweld_ir::DType;
use kernweld_ir::graph::Func;
use kernweld_ir::kernel::{Const, Type, Val};

use super::field::Field;
use super::width;

pub(super) fn apply<'k>(func: Func, dtype: DType, operands: &[Val<'k>]) -> Val<'k> {
    let signed = operands[0].ty().is_signed();
    match (func, operands) {
        (Func::Add, &[a, b]) => wrap(dtype, a + b),
        (Func::Sub, &[a, b]) => wrap(dtype, a - b),
        (Func::Mul, &[a, b]) => wrap(dtype, a * b),
        (Func::FloorDivide, &[a, b]) => wrap(dtype, divide(a, b).0),
        (Func::Remainder, &[a, b]) => divide(a, b).1,
        (Func::Pow, &[a, b]) => wrap(dtype, power(a, b)),
        (Func::Neg, &[a]) => wrap(dtype, -a),
        (Func::Abs, &[a]) if signed => wrap(dtype, a.abs()),
        (Func::Abs | Func::Floor | Func::Ceil | Func::Trunc | Func::Round, &[a]) => a,
        (Func::And, &[a, b]) => a & b,
        (Func::Or, &[a, b]) => a | b,
        (Func::Xor, &[a, b]) => a ^ b,
        (Func::Not, &[a]) if signed => !a,
        (Func::Not, &[a]) => wrap(dtype, !a),
        (Func::ShiftLeft, &[a, b]) => {
            wrap(dtype, b.bits().lt(width(dtype)).select(a << b.convert(Type::U32), 0))
        }
        (Func::ShiftRight, &[a, b]) if signed => {
            a >> b.bits().min(width(dtype) - 1).convert(Type::U32)
        }
        (Func::ShiftRight, &[a, b]) => b.lt(width(dtype)).select(a >> b.convert(Type::U32), 0),
        _ => unreachable!("`{}` is no primitive of {dtype}", func.name()),
    }
}

/// The value of type `dtype` that has the low bits of `value`.
pub(super) fn wrap(dtype: DType, value: Val<'_>) -> Val<'_> {
    if dtype == DType::Bool || dtype.bytes() >= 4 {
        return value;
    }
    Field::new(value, 0, width(dtype)).extended(value.ty())
}

/// The quotient rounded down, and its remainder. Both are 0 if `b` is.
fn divide<'k>(a: Val<'k>, b: Val<'k>) -> (Val<'k>, Val<'k>) {
    let signed = a.ty().is_signed();
    if let Some(divisor @ 2..) = b.as_const().and_then(Const::as_int) {
        // Complementing a negative `a` before and after turns rounding to zero into rounding down.
        let sign = if signed { a >> (8 * a.ty().bytes() - 1) } else { a.like(0) };
        let quotient = by_constant((a ^ sign).bits(), divisor as u64).bitcast(a.ty()) ^ sign;
        return (quotient, a - quotient * b);
    }
    // The hardware may not divide by 0 or -1, for which multiplying gives the answer.
    let multiplies = if signed { (b + 1).bits().lt(2) } else { b.eq(0) };
    let divisor = multiplies.select(b.like(1), b);
    let truncated = a / divisor;
    let left = a - truncated * divisor;
    let quotient = multiplies.select(a * b, truncated);
    if !signed {
        return (quotient, left);
    }
    let rounded_up = left.ne(0) & (left ^ b).lt(0);
    (rounded_up.select(quotient - 1, quotient), rounded_up.select(left + b, left))
}

/// An unsigned quotient by Granlund and Montgomery's multiplication, which drivers do not supply.
fn by_constant(a: Val<'_>, divisor: u64) -> Val<'_> {
    let shift = divisor.ilog2();
    if divisor.is_power_of_two() {
        return a >> shift;
    }
    // The reciprocal has one more bit than a word. Its leading one is added separately.
    let excess = (2 << shift) - u128::from(divisor);
    let part = a.mul_high(((excess << (8 * a.ty().bytes())) / u128::from(divisor)) as u64 + 1);
    (part + ((a - part) >> 1)) >> shift
}

/// `base ** exponent` by squaring, truncated toward zero.
fn power<'k>(base: Val<'k>, exponent: Val<'k>) -> Val<'k> {
    let signed = base.ty().is_signed();
    let step = |state: &[Val<'k>]| {
        let (product, square, bits) = (state[0], state[1], state[2]);
        let product = (bits & 1).ne(0).select(square * product, product);
        (vec![product, square * square, bits >> 1], bits.gt(1))
    };
    let mut state = vec![base.like(1), base, if signed { exponent.abs().bits() } else { exponent }];
    while state[2].as_const().is_some_and(|bits| bits.bits() != 0) {
        state = step(&state).0;
    }
    if state[2].as_const().is_none() {
        state = base.builder().repeat(&state, step);
    }
    if !signed {
        return state[0];
    }
    (exponent.ge(0) | base.abs().eq(1)).select(state[0], 0)
}
