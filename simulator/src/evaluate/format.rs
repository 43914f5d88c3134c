//! The precision and range of each float type.

use kernweld_ir::{DType, bf16, f16};

/// What error bounds need to know of a float type.
#[derive(Clone, Copy, Debug)]
pub(super) struct Format {
    /// The distance from 1 to the next float: twice the relative error of one rounding.
    pub epsilon: f64,
    pub least_normal: f64,
    pub max: f64,
}

impl Format {
    /// The format of a float type with arithmetic, or of a complex type's parts.
    pub fn of(dtype: DType) -> Self {
        let [epsilon, least_normal, max] = match dtype.real() {
            DType::F16 => [f16::EPSILON, f16::MIN_POSITIVE, f16::MAX].map(f16::to_f64_const),
            DType::BF16 => [bf16::EPSILON, bf16::MIN_POSITIVE, bf16::MAX].map(bf16::to_f64_const),
            DType::F64 => [f64::EPSILON, f64::MIN_POSITIVE, f64::MAX],
            _ => [f32::EPSILON, f32::MIN_POSITIVE, f32::MAX].map(f64::from),
        };
        Self { epsilon, least_normal, max }
    }

    /// The format in which composites and reductions of `dtype` compute.
    pub fn computing(dtype: DType) -> Self {
        Self::of(dtype.computed_as())
    }

    pub fn least_subnormal(self) -> f64 {
        self.least_normal * self.epsilon
    }

    /// The spacing of floats at `float`.
    pub fn ulp(self, float: f64) -> f64 {
        let power_of_two = f64::from_bits(float.to_bits() & f64::INFINITY.to_bits());
        power_of_two.max(self.least_normal) * self.epsilon
    }
}

/// The relative error of a composite whose formula is worth `epsilons` in the type that it computes
/// in. A 16-bit result hides a further 32nd of its last place, which cheaper exponentials may use.
pub(super) fn composite_error(dtype: DType, epsilons: f64) -> f64 {
    let hidden = if dtype.bytes() == 2 { Format::of(dtype).epsilon / 32.0 } else { 0.0 };
    epsilons * Format::computing(dtype).epsilon + hidden
}
