//! The floats of 16 and 8 bits, which registers hold as `f32`.

use kernweld_ir::DType;
use kernweld_ir::kernel::{Op, Type, Val};

use super::field::Field;
use super::width;

/// The ratio of an `f8e4m3` to the `f32` that has the same exponent and fraction fields.
const E4M3_REBIAS: f64 = (1u128 << 120) as f64;
/// What the `f8e4m3` NaN would be worth if it were a number.
const E4M3_NAN: f64 = 480.0;
const SIGN: u32 = 1 << 31;

/// Whether `dtype` is one of these floats.
pub(super) fn is_narrow(dtype: DType) -> bool {
    dtype.computed_as() != dtype
}

/// The nearest value of `dtype`, which may be any float type, to one in its register type.
pub(super) fn round(dtype: DType, x: Val<'_>) -> Val<'_> {
    if let Some(op) = packing(dtype, x) {
        let zero = x.like(0);
        return match dtype {
            // With zeros below it, a `bf16` in the upper half is already its own `f32`.
            DType::BF16 => pack_with(op, zero, x).bitcast(Type::F32),
            _ => decode(dtype, Field::new(pack_with(op, x, zero), 0, width(dtype))),
        };
    }
    match dtype {
        DType::BF16 => {
            let carried = x.bits() + (x.bits() >> 16 & 1) + 0x7fff;
            decode(dtype, Field::new(x.is_nan().select(carried.like(!SIGN), carried), 16, 16))
        }
        DType::F8E4M3 => round_saturating(x, 3, 1.0 / 64.0, 448.0),
        DType::F8E5M2 => round_saturating(x, 2, 1.0 / 16384.0, 57344.0),
        _ => x,
    }
}

/// Rounds by adding and taking away a number whose last place is that of the result.
fn round_saturating(x: Val<'_>, fraction_bits: u32, least_normal: f64, greatest: f64) -> Val<'_> {
    let magnitude = x.abs().min_nan(greatest);
    let binade = (magnitude.bits() & 0x7f80_0000).bitcast(Type::F32).max(least_normal);
    let large = binade * (1 << (23 - fraction_bits));
    (magnitude + large - large).copysign(x)
}

/// An inexact `f32` with its last bit set, from the `nearest` one and whether that has the greater
/// magnitude. Rounding it to a narrow float equals rounding the exact value once.
pub(super) fn round_to_odd<'k>(nearest: Val<'k>, inexact: Val<'k>, overshoots: Val<'k>) -> Val<'k> {
    let odd = (nearest.bits() - overshoots.convert(Type::U32)) | 1;
    inexact.select(odd.bitcast(Type::F32), nearest)
}

/// The value that `field` represents.
pub(super) fn decode(dtype: DType, field: Field<'_>) -> Val<'_> {
    let from_f16 = |half: Val| field.word.builder().compute(Op::UnpackF16, &[half.into()]);
    match dtype {
        DType::BF16 => field.alone_at(16).bitcast(Type::F32),
        DType::F16 => from_f16(field.at(0)),
        DType::F8E5M2 => from_f16(field.alone_at(8)),
        _ => {
            let spread = field.at(24).bitcast(Type::I32) >> 4 & (SIGN | 0x7f << 20);
            let number = spread.bitcast(Type::F32) * E4M3_REBIAS;
            number.abs().eq(E4M3_NAN).select(number.like(f64::NAN), number)
        }
    }
}

/// The bits of one or two consecutive elements.
pub(super) fn encode<'k>(dtype: DType, elements: &[Val<'k>]) -> Field<'k> {
    let together = packing(dtype, elements[0]).and_then(|op| {
        let low = packing_operand(dtype, op, elements[0])?;
        let high = match elements.get(1) {
            Some(&high) => packing_operand(dtype, op, high)?,
            None => low.like(0),
        };
        Some(Field::new(pack_with(op, low, high), 0, width(dtype) * elements.len() as u32))
    });
    together.unwrap_or_else(|| {
        let bits = |&value: &Val<'k>| origin(dtype, value).unwrap_or_else(|| spell(dtype, value));
        elements.iter().map(bits).reduce(Field::join).expect("there is an element")
    })
}

/// What `op` can turn into the bits of `value`: if `op` rounded it, the number before that.
fn packing_operand(dtype: DType, op: Op, value: Val<'_>) -> Option<Val<'_>> {
    match origin(dtype, value) {
        Some(field) => Some(field.word.operands_of(op)?[(field.offset / field.width) as usize]),
        // This type has infinities, which `op` would saturate.
        None => (dtype != DType::F8E5M2).then_some(value),
    }
}

/// The field that `value` was decoded from, if it was.
fn origin(dtype: DType, value: Val<'_>) -> Option<Field<'_>> {
    fn first(op: Op, value: Val<'_>) -> Option<Val<'_>> {
        Some(value.operands_of(op)?[0])
    }
    let (word, offset) = match dtype {
        DType::BF16 => (first(Op::Bitcast, value)?, 16),
        DType::F16 => (first(Op::UnpackF16, value)?, 0),
        DType::F8E5M2 => (first(Op::UnpackF16, value)?, 8),
        _ => {
            let number = value.operands_of(Op::Select)?[2];
            (first(Op::And, first(Op::Bitcast, first(Op::Mul, number)?)?)?, 20)
        }
    };
    let field = Field::new(word, offset, width(dtype)).traced();
    // The other patterns prove themselves, but a program could spell this one with other constants.
    (dtype != DType::F8E4M3 || decode(dtype, field).is(value)).then_some(field)
}

/// The bits of a `value` that needs no rounding.
fn spell(dtype: DType, value: Val<'_>) -> Field<'_> {
    let bits = width(dtype);
    match dtype {
        DType::BF16 => Field::new(value, 16, bits),
        DType::F8E4M3 => {
            let magnitude = value.abs().min(E4M3_NAN) * E4M3_REBIAS.recip();
            Field::new(magnitude.bits() << 4 | value.bits() & SIGN, 24, bits)
        }
        _ => Field::new(pack_with(Op::PackF16, value, value.like(0)), 16 - bits, bits),
    }
}

/// The instruction that rounds pairs to `dtype`, if the target of `value` has one.
fn packing(dtype: DType, value: Val) -> Option<Op> {
    let op = match dtype {
        DType::F16 => Op::PackF16,
        DType::BF16 => Op::PackBf16,
        DType::F8E4M3 => Op::PackE4m3,
        DType::F8E5M2 => Op::PackE5m2,
        _ => return None,
    };
    op.is_available(value.builder().target().features).then_some(op)
}

fn pack_with<'k>(op: Op, low: Val<'k>, high: Val<'k>) -> Val<'k> {
    low.builder().compute(op, &[low.into(), high.into()])
}
