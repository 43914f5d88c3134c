//! The composite functions of real elements.

use kernweld_ir::graph::{Func, Level, broadcast_shapes};
use kernweld_ir::{DType, Kind};

use super::{activation, complex};
use crate::Tensor;

pub(super) fn map<'g>(func: Func, operands: &[Tensor<'g>]) -> Option<Tensor<'g>> {
    let dtype = operands.last()?.dtype();
    match (func, func.level(), operands) {
        (Func::Real, _, &[a]) if !dtype.is_complex() => Some(a),
        (_, Level::Primitive, _) if !dtype.is_complex() => None,
        (Func::Where | Func::Real | Func::Imag, ..) => None,
        _ => (dtype.is_complex().then(|| complex::map(func, operands)).flatten())
            .or_else(|| rounded_once(func, operands))
            .or_else(|| Some(in_steps(func, operands, dtype).to(dtype))),
    }
}

/// The formulas that round at most once as they stand, and so need no wider type.
fn rounded_once<'g>(func: Func, operands: &[Tensor<'g>]) -> Option<Tensor<'g>> {
    let dtype = operands[0].dtype();
    let everywhere = |a: Tensor<'g>, truth: bool| a.builder.full(a.shape(), truth, DType::Bool);
    Some(match (func, operands) {
        (Func::Conj, &[a]) => a,
        (Func::Sign, &[a]) => match dtype.kind() {
            Kind::Unsigned => a.minimum(1),
            Kind::Signed => a.clip(-1, 1),
            _ => a.greater(0).select(1, a.less(0).select(-1, a)),
        },
        (Func::Square, &[a]) => a * a,
        (Func::Reciprocal, &[a]) => 1 / a,
        (Func::Clip, &[a, min, max]) => a.maximum(min).minimum(max),
        (Func::IsNan | Func::IsInf, &[a]) if dtype.is_integer() => everywhere(a, false),
        (Func::IsFinite, &[a]) if dtype.is_integer() => everywhere(a, true),
        (Func::IsNan, &[a]) => a.not_equal(a),
        (Func::IsInf, &[a]) => a.abs().equal(f64::INFINITY),
        (Func::IsFinite, &[a]) => a.abs().less(f64::INFINITY),
        (Func::Relu, &[a]) => a.maximum(0),
        (Func::Scale, &[a, alpha]) => alpha * a,
        (Func::AddScalar, &[a, s]) => a + s,
        (Func::OneMinus, &[a]) => 1 - a,
        (Func::Fill, &[like, value]) => {
            value.stretched(broadcast_shapes(&like.shape(), &value.shape()).ok()?)
        }
        (Func::FusedAddRelu, &[a, b]) => (a + b).relu(),
        (Func::CmpEq, &[a, b]) => a.equal(b).to(dtype),
        (Func::CmpNe, &[a, b]) => a.not_equal(b).to(dtype),
        (Func::CmpLt, &[a, b]) => a.less(b).to(dtype),
        (Func::CmpGt, &[a, b]) => a.greater(b).to(dtype),
        (Func::CmpLe, &[a, b]) => a.less_equal(b).to(dtype),
        (Func::CmpGe, &[a, b]) => a.greater_equal(b).to(dtype),
        (Func::OrMax, &[a, b]) => a.maximum(b),
        _ => return None,
    })
}

/// The formulas of several steps, whose result is left in the wider type.
fn in_steps<'g>(func: Func, operands: &[Tensor<'g>], result: DType) -> Tensor<'g> {
    let wide: Vec<_> = operands.iter().map(|operand| operand.widened()).collect();
    match (func, &wide[..]) {
        (Func::FusedScaleAdd, &[a, b, alpha, beta]) => multiply_add(alpha, a, beta * b),
        (Func::OrProbSum, &[a, b]) => multiply_add(-a, b, a + b),
        (Func::Nand, &[a, b]) => multiply_add(-a, b, a.constant(1.0)),
        (Func::Nor, &[a, b]) => 1 - a.or_prob_sum(b),
        (Func::FuzzyXor, &[a, b]) => multiply_add(-a, b, a.or_prob_sum(b)),
        (Func::LeakyRelu, &[a]) => a.less(0).select(a * 0.01, a),
        // Adding first keeps the result accurate next to its zero.
        (Func::HardSigmoid, &[a]) => ((a + 2.5) * 0.2).clip(0, 1),
        (Func::HardSwish, &[a]) => a * ((a + 3).clip(0, 6) * (1.0 / 6.0)),
        (Func::Sigmoid, &[a]) => activation::sigmoid(a, result),
        (Func::Silu, &[a]) => activation::silu(a, result),
        (Func::Gelu, &[a]) => activation::gelu(a, result),
        (Func::GeluErf, &[a]) => activation::gelu_erf(a, result),
        (Func::Softplus, &[a]) => activation::softplus(a, result),
        // Equal infinities have no difference.
        (Func::LogAddExp, &[a, b]) => {
            a.maximum(b) + (-a.equal(b).select(0, a - b).abs()).exp().log1p()
        }
        _ => unreachable!("`{}` has no formula for {result}", func.name()),
    }
}

fn multiply_add<'g>(a: Tensor<'g>, b: Tensor<'g>, c: Tensor<'g>) -> Tensor<'g> {
    if a.dtype().is_float() { a.fma(b, c) } else { a * b + c }
}
