//! The activations that need an exponential.
//!
//! Each takes a widened `x`, and the type to which its `result` will be rounded. A kernel on
//! 16-bit floats has few instructions to spend on an element before they cost more than its
//! memory traffic, so those results come from the hardware's `exp2` and reciprocal.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LOG2_E, SQRT_2};

use kernweld_ir::DType;

use crate::Tensor;

/// Whether the hardware's approximations are far more precise than `result`.
fn is_narrow(result: DType) -> bool {
    result != result.computed_as()
}

/// The hardware flushes results below 2^-126, which `bf16` can still hold. Such results are
/// computed this many binades higher: as many as `f32` has more bits, so that scaling is exact.
fn headroom(result: DType) -> Option<f64> {
    (result == DType::BF16).then_some(16.0)
}

/// `exp(x)`, for a narrow `result` with subnormals flushed.
pub(super) fn exp(x: Tensor, result: DType) -> Tensor {
    if is_narrow(result) { (x * LOG2_E).fast_exp2() } else { x.exp() }
}

/// `gate / (1 + 2^(x * slope))`, by the hardware. With no `gate`, the numerator is 1.
fn fast_logistic<'g>(
    gate: Option<Tensor<'g>>,
    x: Tensor<'g>,
    slope: Tensor<'g>,
    result: DType,
) -> Tensor<'g> {
    let Some(binades) = headroom(result) else {
        let logistic = (1 + (x * slope).fast_exp2()).fast_reciprocal();
        return gate.map_or(logistic, |gate| gate * logistic);
    };
    let scale = (-binades).exp2();
    let raised = (scale + x.fma(slope, -binades).fast_exp2()).fast_reciprocal();
    gate.map_or_else(|| x.constant(scale), |gate| gate * scale) * raised
}

pub(super) fn sigmoid(x: Tensor, result: DType) -> Tensor {
    if is_narrow(result) {
        return fast_logistic(None, x, x.constant(-LOG2_E), result);
    }
    1 / (1 + (-x).exp())
}

pub(super) fn silu(x: Tensor, result: DType) -> Tensor {
    if is_narrow(result) {
        return fast_logistic(Some(x), x, x.constant(-LOG2_E), result);
    }
    x / (1 + (-x).exp())
}

/// `(1 + tanh(u)) / 2` is `sigmoid(2 * u)`, which does not cancel below zero.
pub(super) fn gelu(x: Tensor, result: DType) -> Tensor {
    let slope = |base: f64| {
        let linear = -SQRT_2 * FRAC_2_SQRT_PI * base;
        (x * x).fma(0.044715 * linear, linear)
    };
    if is_narrow(result) {
        return fast_logistic(Some(x), x, slope(LOG2_E), result);
    }
    x / (1 + (x * slope(1.0)).exp())
}

pub(super) fn gelu_erf(x: Tensor, result: DType) -> Tensor {
    /// A minimax fit of `log2(erfc(a / sqrt(2)) / 2)` up to 13.3. The tail that it gives is
    /// off by 8e-6 of itself up to 2, by 1.4e-4 up to 5.8, and by 1.1e-3 beyond.
    const LOG2_TAIL: [f64; 9] = [
        4.5944164e-8,
        -2.6539051e-6,
        6.5682466e-5,
        -9.2562187e-4,
        8.4081194e-3,
        -5.3660824e-2,
        -0.45881533,
        -1.1510995,
        -1.0000093,
    ];
    /// Here the tail has vanished, and the fit has not yet turned back up.
    const TAIL_END: f64 = 15.0;

    if is_narrow(result) {
        let tail = polynomial(x.abs().minimum(TAIL_END), &LOG2_TAIL).fast_exp2();
        return x * x.less(0).select(tail, 1 - tail);
    }
    0.5 * x * (x * -FRAC_1_SQRT_2).erfc()
}

pub(super) fn softplus(x: Tensor, result: DType) -> Tensor {
    /// A minimax fit of `log1p(e) / e` from 0 to 1, with a relative error under 1e-5.
    const LOG1P_RATIO: [f64; 6] =
        [-0.023869388, 0.10122336, -0.21005019, 0.32520753, -0.49936155, 0.99999161];

    if !is_narrow(result) {
        return x.relu() + (-x.abs()).exp().log1p();
    }
    let decay = match headroom(result) {
        Some(binades) => x.abs().fma(-LOG2_E, binades).fast_exp2() * (-binades).exp2(),
        None => (x.abs() * -LOG2_E).fast_exp2(),
    };
    decay.fma(polynomial(decay, &LOG1P_RATIO), x.relu())
}

/// Horner's rule, from the highest coefficient down.
fn polynomial<'g>(x: Tensor<'g>, coefficients: &[f64]) -> Tensor<'g> {
    let leading = x.constant(coefficients[0]);
    coefficients[1..].iter().fold(leading, |sum, &coefficient| sum.fma(x, coefficient))
}
