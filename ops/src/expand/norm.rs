//! Softmax and the norms. What is the same along a row is computed once for it.

use kernweld_ir::Dim;
use kernweld_ir::graph::Reducer;

use super::activation::exp;
use crate::{Over, Tensor, keepdims};

/// `x - max(x)` along `axis`, and the sum of its exponentials. Both reductions take the same
/// operand, so that the optimizer can make them one pass.
fn shifted(x: Tensor, axis: usize) -> (Tensor, Tensor) {
    let row = keepdims(axis as i64);
    let (max, total) = (x.max(row.clone()), x.reduce(Reducer::SumExp, row));
    (x - max, total)
}

pub(super) fn softmax(x: Tensor, axis: usize) -> Tensor {
    let (shifted, total) = shifted(x.widened(), axis);
    // The total is at least 1, so the approximation flushes nothing.
    let is_narrow = x.dtype() != total.dtype();
    let scale = if is_narrow { total.fast_reciprocal() } else { total.reciprocal() };
    (exp(shifted, x.dtype()) * scale).to(x.dtype())
}

pub(super) fn log_softmax(x: Tensor, axis: usize) -> Tensor {
    let (shifted, total) = shifted(x.widened(), axis);
    (shifted - total.log()).to(x.dtype())
}

fn trailing(axes: usize) -> Over {
    keepdims((-(axes as i64)..0).collect::<Vec<_>>())
}

fn standardized<'g>(x: Tensor<'g>, row: Over, eps: Tensor<'g>) -> Tensor<'g> {
    let (mean, variance) = (x.mean(row.clone()), x.var(row, 0.0));
    (x - mean) * (variance + eps).rsqrt()
}

pub(super) fn layer_norm<'g>(
    x: Tensor<'g>,
    axes: usize,
    weight: Tensor<'g>,
    bias: Tensor<'g>,
    eps: Tensor<'g>,
) -> Tensor<'g> {
    let unit = standardized(x.widened(), trailing(axes), eps);
    unit.fma(weight.widened(), bias.widened()).to(x.dtype())
}

pub(super) fn rms_norm<'g>(
    x: Tensor<'g>,
    axes: usize,
    weight: Tensor<'g>,
    eps: Tensor<'g>,
) -> Tensor<'g> {
    let wide = x.widened();
    let scale = (wide.square().mean(trailing(axes)) + eps).rsqrt();
    (wide * scale * weight.widened()).to(x.dtype())
}

pub(super) fn group_norm<'g>(
    x: Tensor<'g>,
    groups: u32,
    weight: Tensor<'g>,
    bias: Tensor<'g>,
    eps: Tensor<'g>,
) -> Tensor<'g> {
    let (shape, groups) = (x.shape(), Dim::from(i64::from(groups)));
    let group = shape[1].div(&groups) * shape[2..].iter().product::<Dim>();
    let grouped = x.widened().reshape([shape[0].clone(), groups, group]);
    let unit = standardized(grouped, trailing(1), eps).reshaped(shape);
    let per_channel = |parameter: Tensor<'g>| parameter.widened().laid_along(1, x.rank());
    unit.fma(per_channel(weight), per_channel(bias)).to(x.dtype())
}
