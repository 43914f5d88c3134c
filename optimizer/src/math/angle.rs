//! Reduces an angle by multiples of a right angle.

use std::f64::consts::FRAC_2_PI;

use kernweld_ir::kernel::{Type, Val};

use super::format::{Rounded, flip_sign};
use super::tables::{HALF_PI, TURNS_PER_RADIAN_32, TURNS_PER_RADIAN_64};
use super::{Format, two_to};

/// An angle as a whole number of right angles and what is left.
pub struct Angle<'k> {
    /// An `i32` whose two low bits count the right angles.
    pub quadrant: Val<'k>,
    /// At most a little over half a right angle in magnitude, and NaN if the angle is not finite.
    pub rest: Val<'k>,
}

impl<'k> Angle<'k> {
    /// Reduces a non-negative number of radians.
    pub fn of(x: Val<'k>) -> Self {
        // Up to here, three parts of pi outlast the worst cancellation.
        let moderate = two_to(Format::of(x).fraction_bits * 3 / 4);
        let right_angles = Rounded::product(x, FRAC_2_PI);
        let usual = vec![right_angles.low_bits(), HALF_PI.cancel(-right_angles.float(), x, 3)];
        let huge = || {
            let Self { quadrant, rest } = Self::from_turn(fraction_of_turn(x), x.ty());
            vec![quadrant, rest]
        };
        let found = x.builder().branch(x.gt(moderate) & x.lt(f64::INFINITY), huge, || usual);
        Self { quadrant: found[0], rest: found[1] }
    }

    /// The angle that is a two-word fixed-point fraction of a turn, as a float of type `ty`.
    fn from_turn([high, low]: [Val<'k>; 2], ty: Type) -> Self {
        let width = word_bits(high);
        let quadrant = ((high >> (width - 3)).convert(Type::I32) + 1) >> 1;
        let signed = high << 2 | low >> (width - 2);
        let sign = (signed.bitcast(ty.signed()) >> (width - 1)).bits();
        let (high, low) = (signed ^ sign, low << 2 ^ sign);
        // Without its last bits, the high word converts exactly.
        let (head, tail) = ((high & !0x7ff).convert(ty), (high & 0x7ff).convert(ty));
        let tail = low.convert(ty).fma(two_to(-width), tail);
        let rest = HALF_PI.add_to(head, tail * HALF_PI.parts(tail)[0]) * two_to(-width);
        Self { quadrant, rest: flip_sign(rest, sign) }
    }
}

/// The fractional part of `x / (2 pi)` for a large `x`, in two words, by Payne and Hanek's method:
/// the digits of `1 / (2 pi)` that give whole turns are skipped, and the next three words suffice.
fn fraction_of_turn(x: Val<'_>) -> [Val<'_>; 2] {
    let (Format { fraction_bits, max_exponent }, width) = (Format::of(x), word_bits(x));
    let unit = 1u64 << fraction_bits;
    let significand = x.bits() & (unit - 1) | unit;
    let exponent = (x.bits() >> fraction_bits).convert(Type::U32) - (max_exponent + fraction_bits);
    let (first, shift) = ((exponent + width) / width, (exponent + width) % width);

    // A kernel has no constant memory, so a loop shares one chain of selections among the words.
    let digits = if width == 32 { TURNS_PER_RADIAN_32 } else { TURNS_PER_RADIAN_64 };
    let zero = significand.like(0);
    let words = x.builder().repeat(&[zero, zero, zero, zero, first], |state| {
        let index = state[4];
        let pick = |other, (at, &word): (usize, &u64)| index.eq(at).select(zero.like(word), other);
        let word = digits.iter().enumerate().fold(zero, pick);
        (vec![state[1], state[2], state[3], word, index + 1], index.lt(first + 3))
    });
    let window = |at: usize| words[at] << shift | words[at + 1] >> 1 >> (shift ^ (width - 1));

    let from_below = significand.mul_high(window(2));
    let low = significand * window(1) + from_below;
    let carry = low.lt(from_below).convert(low.ty());
    [significand * window(0) + significand.mul_high(window(1)) + carry, low]
}

fn word_bits(x: Val) -> i32 {
    8 * x.ty().bytes() as i32
}
