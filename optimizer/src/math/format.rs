//! The layout of `f32` and `f64`, and exact operations on their fields.

use kernweld_ir::kernel::{Type, Val};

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

/// `2^exponent` as a normal float with the type of `like`, from an `i32`.
pub(super) fn power_of_two<'k>(exponent: Val<'k>, like: Val) -> Val<'k> {
    let format = Format::of(like);
    let biased = (exponent + format.max_exponent).convert(like.ty().signed());
    (biased << format.fraction_bits).bitcast(like.ty())
}

/// Whether the top bit of `x` is set.
pub(crate) fn is_negative(x: Val<'_>) -> Val<'_> {
    x.bitcast(x.ty().signed()).lt(0)
}

/// `x`, negated if the top bit of `sign`, which has the same size, is set.
pub(crate) fn flip_sign<'k>(x: Val<'k>, sign: Val<'k>) -> Val<'k> {
    (x.bits() ^ (sign.bits() & x.like(-0.0).bits())).bitcast(x.ty())
}

/// The greatest power of two that is at most the magnitude of a normal `x`.
pub(crate) fn binade(x: Val<'_>) -> Val<'_> {
    (x.bits() & x.like(f64::INFINITY).bits()).bitcast(x.ty())
}

/// An exponent of two, kept as an integer in the place of a float's exponent field.
#[derive(Clone, Copy)]
pub(super) struct Exponent<'k>(Val<'k>);

impl<'k> Exponent<'k> {
    /// The exponent that takes a positive normal `x` to between `least` and twice that.
    pub fn of(x: Val<'k>, least: f64) -> Self {
        let above = (x.bits() - x.like(least).bits()).bitcast(x.ty().signed());
        Self(above & (-1i64 << Format::of(x).fraction_bits))
    }

    /// `x / 2^self`, if `x` and that are both normal.
    pub fn remove_from(self, x: Val<'k>) -> Val<'k> {
        (x.bitcast(self.0.ty()) - self.0).bitcast(x.ty())
    }

    /// `self + addend`, as a float.
    pub fn plus(self, addend: Val<'k>) -> Val<'k> {
        self.0.convert(addend.ty()).fma(two_to(-Format::of(addend).fraction_bits), addend)
    }
}

/// `x`, multiplied by `2^LIFT` if it is below the normal range, and whether it is.
pub(super) fn lift(x: Val<'_>) -> (Val<'_>, Val<'_>) {
    let lifted = x.lt(Format::of(x).least_normal());
    (lifted.select(x * two_to(LIFT), x), lifted)
}

/// An even exponent that makes every subnormal normal.
pub(super) const LIFT: i32 = 64;

/// Splits a positive finite `x` into a significand from `least` up to twice that, and the exponent
/// of two as a float.
pub(crate) fn decompose(x: Val<'_>, least: f64) -> (Val<'_>, Val<'_>) {
    let (normal, lifted) = lift(x);
    let exponent = Exponent::of(normal, least);
    (exponent.remove_from(normal), exponent.plus(lifted.select(x.like(-LIFT), 0)))
}

/// An integer, held in the low bits of a float that is too large to have a fraction. Rounding this
/// way avoids the hardware's conversions, which are slow.
#[derive(Clone, Copy)]
pub(super) struct Rounded<'k>(Val<'k>);

impl<'k> Rounded<'k> {
    /// The integer nearest to `x * factor`, whose magnitude is below `2^(fraction_bits - 1)`.
    pub fn product(x: Val<'k>, factor: f64) -> Self {
        Self(x.fma(factor, Self::zero(x)))
    }

    /// The nearest integer in a range. The product may then have had any size.
    pub fn clamp(self, least: i32, greatest: i32) -> Self {
        let zero = Self::zero(self.0);
        Self(self.0.max(zero + least).min(zero + greatest))
    }

    /// The integer as a float.
    pub fn float(self) -> Val<'k> {
        self.0 - Self::zero(self.0)
    }

    /// The integer, wrapped to `i32`.
    pub fn int(self) -> Val<'k> {
        self.low_bits() - Self(Self::zero(self.0)).low_bits()
    }

    /// An `i32` that agrees with the integer in its low 22 bits.
    pub fn low_bits(self) -> Val<'k> {
        self.0.bits().convert(Type::I32)
    }

    fn zero(like: Val<'k>) -> Val<'k> {
        like.like(1.5 * two_to(Format::of(like).fraction_bits))
    }
}
