//! Functions of floats. A 16-bit float computes in `f32`, which has enough bits that rounding
//! `+ - * /` and `sqrt` twice equals rounding them once.

use kernweld_ir::graph::Func;
use kernweld_ir::kernel::Val;
use kernweld_ir::{DType, Scalar};

use super::{constant, division, narrow, pack, unpack, word_type};
use crate::math::{self, Accuracy};

pub(super) fn apply<'k>(
    func: Func,
    dtype: DType,
    operands: &[Val<'k>],
    fast_math: bool,
) -> Val<'k> {
    match (func, operands) {
        (Func::Neg, &[a]) => -a,
        (Func::Abs, &[a]) => a.abs(),
        (Func::CopySign, &[a, b]) => a.copysign(b),
        (Func::SignBit, &[a]) => math::is_negative(a),
        (Func::NextAfter, &[a, b]) => next_after(dtype, a, b),
        (Func::Floor, &[a]) => a.floor(),
        (Func::Ceil, &[a]) => a.ceil(),
        (Func::Trunc, &[a]) => a.trunc(),
        (Func::Round, &[a]) => a.round(),
        _ => narrow::round(dtype, unrounded(func, dtype, operands, fast_math)),
    }
}

/// The functions whose results may lie between the values of `dtype`.
fn unrounded<'k>(func: Func, dtype: DType, operands: &[Val<'k>], fast_math: bool) -> Val<'k> {
    let accuracy = match dtype {
        DType::F64 => Accuracy::Full,
        _ if fast_math => Accuracy::Fast,
        DType::F32 => Accuracy::Full,
        _ => Accuracy::Narrow,
    };
    match (func, operands) {
        (Func::Add, &[a, b]) => a + b,
        (Func::Sub, &[a, b]) => a - b,
        (Func::Mul, &[a, b]) => a * b,
        (Func::Fma, &[a, b, c]) if narrow::is_narrow(dtype) => fma_to_odd(a, b, c),
        (Func::Fma, &[a, b, c]) => a.fma(b, c),
        (Func::FloorDivide, &[a, b]) => division::floored(a, b).0,
        (Func::Remainder, &[a, b]) => division::floored(a, b).1,
        _ => math::apply(func, operands, accuracy),
    }
}

/// `a * b + c` of 16-bit floats, rounded to odd. Their product is exact wherever a tie can occur.
fn fma_to_odd<'k>(a: Val<'k>, b: Val<'k>, c: Val<'k>) -> Val<'k> {
    let (product, sum) = (a * b, a.fma(b, c));
    let share_of_c = sum - product;
    let error = (product - (sum - share_of_c)) + (c - share_of_c);
    narrow::round_to_odd(sum, error.abs().gt(0), math::is_negative(error.bits() ^ sum.bits()))
}

fn next_after<'k>(dtype: DType, from: Val<'k>, toward: Val<'k>) -> Val<'k> {
    let bits = pack(dtype, &[from])[0].bits();
    let inward = from.lt(toward) ^ from.gt(0);
    let stepped = (bits + inward.select(bits.like(-1), 1)).bitcast(word_type(dtype));
    let least = constant(from.builder(), Scalar::from_bits(dtype, 1)).copysign(toward);
    let next = from.eq(0).select(least, unpack(dtype, &[stepped], 1)[0]);
    (from.lt(toward) | from.gt(toward)).select(next, from.is_nan().select(from, toward))
}
