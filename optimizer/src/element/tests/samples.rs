//! Operands worth trying.

use std::f64::consts::FRAC_PI_2;

use fastrand::Rng;
use kernweld_ir::{Array, DType, Kind, Number, Scalar};

use super::vector;

/// Of all `f32`, the nearest to a multiple of a right angle.
const HARDEST_ANGLE: f64 = (16_367_173u128 << 72) as f64;

/// How many random cases a test draws. `KERNWELD_SAMPLES` asks for a wider sweep.
pub fn sample_count() -> usize {
    std::env::var("KERNWELD_SAMPLES").map_or(1 << 12, |count| count.parse().unwrap())
}

pub fn float(dtype: DType, value: f64) -> Scalar {
    Scalar::new(dtype, Number::Float(value))
}

/// Zeros, ones, small numbers, shift counts, NaN and both ends of the range, with either sign.
pub fn edges(dtype: DType) -> Vec<Scalar> {
    let plain = [0.0, 0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 7.0, 8.0, 32.0, 64.0, f64::INFINITY];
    let greatest = Scalar::from_bits(dtype, float(dtype, f64::INFINITY).bits() - 1);
    let extremes = [Scalar::from_bits(dtype, 1), greatest].map(|edge| edge.number().to_f64());
    let signed =
        plain.into_iter().chain(extremes).chain([HARDEST_ANGLE]).flat_map(|value| [value, -value]);
    signed.chain([f64::NAN]).map(|value| float(dtype, value)).collect()
}

/// Every element of a type of up to two bytes.
pub fn every(dtype: DType) -> Array {
    vector((0..1 << (8 * dtype.bytes())).map(|bits| Scalar::from_bits(dtype, bits)))
}

/// An element from the whole range, or from where functions change method or cancel.
pub fn random(dtype: DType, rng: &mut Rng) -> Scalar {
    if dtype.kind() != Kind::Float {
        return Scalar::from_bits(dtype, (rng.i64(..) >> rng.u32(..64)) as u128);
    }
    let magnitude = match rng.u8(..8) {
        // The cast makes every NaN quiet and positive: nothing is promised of the others.
        0 | 1 => return Scalar::from_bits(dtype, rng.u128(..)).cast(dtype),
        2 | 3 => 2.0 * rng.f64(),
        4 => 1.0 + (rng.f64() - 0.5) * (-24.0 * rng.f64()).exp2(),
        5 => (24.0 * rng.f64()).exp2().round() * FRAC_PI_2,
        _ => (16.0 * rng.f64() - 6.0).exp2(),
    };
    float(dtype, if rng.bool() { magnitude } else { -magnitude })
}

/// One vector for each type: all combinations of their edges, then random elements.
pub fn operands(dtypes: &[DType], rng: &mut Rng) -> Vec<Array> {
    let period = edges(dtypes[0]).len();
    let column = |(position, &dtype): (usize, &DType)| {
        let (edges, stride) = (edges(dtype), period.pow(position as u32));
        let combined = (0..period.pow(dtypes.len() as u32)).map(|at| edges[at / stride % period]);
        vector(combined.chain((0..sample_count()).map(|_| random(dtype, rng))))
    };
    dtypes.iter().enumerate().map(column).collect()
}
