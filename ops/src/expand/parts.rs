//! Complex arithmetic on pairs of real tensors.

use std::ops;

use kernweld_ir::DType;

use crate::{Operand, Tensor};

/// A complex tensor as its real and imaginary parts.
#[derive(Clone, Copy)]
pub(super) struct Parts<'g>(pub Tensor<'g>, pub Tensor<'g>);

impl<'g> Parts<'g> {
    pub fn of(z: Tensor<'g>) -> Self {
        Self(z.real(), z.imag())
    }

    pub fn joined(self) -> Tensor<'g> {
        self.0.complex(self.1)
    }

    pub fn each(self, apply: impl Fn(Tensor<'g>) -> Tensor<'g>) -> Self {
        Self(apply(self.0), apply(self.1))
    }

    pub fn zip(self, other: Self, apply: impl Fn(Tensor<'g>, Tensor<'g>) -> Tensor<'g>) -> Self {
        Self(apply(self.0, other.0), apply(self.1, other.1))
    }

    /// The parts exchanged. Around an odd function, this turns a circular one into its hyperbolic
    /// counterpart and back, signed zeros included.
    pub fn swapped(self) -> Self {
        Self(self.1, self.0)
    }

    /// `self` where `condition` holds, and `otherwise` elsewhere.
    pub fn when(self, condition: Tensor<'g>, otherwise: Self) -> Self {
        self.zip(otherwise, |chosen, other| condition.select(chosen, other))
    }

    pub fn scaled(self, factor: impl Into<Operand<'g>>) -> Self {
        let factor = factor.into();
        self.each(|part| part * factor.clone())
    }

    pub fn abs(self) -> Tensor<'g> {
        self.0.hypot(self.1)
    }

    /// The greater magnitude of the two parts.
    pub fn reach(self) -> Tensor<'g> {
        self.0.abs().maximum(self.1.abs())
    }

    /// Whether this is the real number `value`.
    pub fn is(self, value: f64) -> Tensor<'g> {
        self.0.equal(value) & self.1.equal(0)
    }

    /// The real number `value`, in this type.
    pub fn constant(self, value: f64) -> Self {
        Self(self.0.constant(value), self.0.constant(0.0))
    }
}

/// Chooses by whether `magnitude` is so large that a sum could overflow, so small that it could
/// lose bits to underflow, or neither.
pub(super) fn by_range(magnitude: Tensor, [huge, tiny, neither]: [f64; 3]) -> Tensor {
    let (greatest, least) = match magnitude.dtype() {
        DType::F64 => (f64::MAX, f64::MIN_POSITIVE),
        _ => (f32::MAX.into(), f32::MIN_POSITIVE.into()),
    };
    let small = magnitude.less(least * SCALE_UP).select(tiny, magnitude.constant(neither));
    magnitude.greater(greatest * SCALE_DOWN).select(huge, small)
}

/// The even powers of two that bring huge and tiny magnitudes into the safe range.
pub(super) const SCALE_DOWN: f64 = 0.25;
pub(super) const SCALE_UP: f64 = (1u64 << 54) as f64;

/// The factor that brings `magnitude` into the safe range.
pub(super) fn safe_scale(magnitude: Tensor) -> Tensor {
    by_range(magnitude, [SCALE_DOWN, SCALE_UP, 1.0])
}

impl ops::Mul for Parts<'_> {
    type Output = Self;

    /// With no fused step, so that the product commutes and `z * conj(z)` is real.
    fn mul(self, Self(c, d): Self) -> Self {
        let Self(a, b) = self;
        Self(a * c - b * d, a * d + b * c)
    }
}

impl ops::Div for Parts<'_> {
    type Output = Self;

    /// Smith's method, which divides through by the divisor's greater part and so squares nothing.
    fn div(self, divisor: Self) -> Self {
        let scale = safe_scale(self.reach().maximum(divisor.reach()));
        let (Self(a, b), Self(c, d)) = (self.scaled(scale), divisor.scaled(scale));
        // Multiplying both by -i makes the real part the greater one.
        let turn = c.abs().less(d.abs());
        let Self(a, b) = Self(b, -a).when(turn, Self(a, b));
        let Self(c, d) = Self(d, -c).when(turn, Self(c, d));
        let ratio = d.equal(0).select(0, d / c);
        let denominator = d.fma(ratio, c);
        Self(b.fma(ratio, a), (-a).fma(ratio, b)).each(|part| part / denominator)
    }
}
