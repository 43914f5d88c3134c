//! The layout of `f32` and `f64`, and exact operations on their fields.

use kernweld_ir::kernel::{Const, Type, Val};

/// The constants of a binary floating-point format.
#[derive(Clone, Copy)]
pub(crate) struct Format {
    /// Bits after the binary point.
    pub fraction_bits: i32,
    /// The exponent of the greatest binade, which is also the bias.
    pub max_exponent: i32,
}

impl Format {
    /// The format of the float `x`.
    pub fn of(x: Val) -> Self {
        match x.ty() {
            Type::F32 => Self { fraction_bits: 23, max_exponent: 127 },
            _ => Self { fraction_bits: 52, max_exponent: 1023 },
        }
    }

    /// The least positive number that is not subnormal.
    pub fn least_normal(self) -> f64 {
        two_to(1 - self.max_exponent)
    }
}

/// `2^exponent`, for the exponent of a normal `f64`.
pub(crate) const fn two_to(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

/// Whether the top bit of `x` is set.
pub(crate) fn is_negative(x: Val<'_>) -> Val<'_> {
    x.bitcast(x.ty().signed()).lt(0)
}

/// The greatest power of two that is at most the magnitude of a normal `x`.
pub(crate) fn binade(x: Val<'_>) -> Val<'_> {
    (x.bits() & x.like(f64::INFINITY).bits()).bitcast(x.ty())
}

/// Splits a positive finite `x` into a significand from `least` up to twice that, and the exponent
/// of two as a float.
pub(crate) fn decompose(x: Val<'_>, least: f64) -> (Val<'_>, Val<'_>) {
    let format = Format::of(x);
    let subnormal = x.lt(format.least_normal());
    let normal = subnormal.select(x * two_to(format.fraction_bits), x);
    let bits = normal.bitcast(x.ty().signed());
    let exponent_field =
        (bits - Const::float(x.ty(), least).bits()) & (-1i64 << format.fraction_bits);
    let correction = subnormal.select(x.like(-format.fraction_bits), 0);
    let exponent = exponent_field.convert(x.ty()).fma(two_to(-format.fraction_bits), correction);
    ((bits - exponent_field).bitcast(x.ty()), exponent)
}
