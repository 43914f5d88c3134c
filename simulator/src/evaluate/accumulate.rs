//! Sums and products, with the error of taking their terms in another order.

use kernweld_ir::graph::Func;
use kernweld_ir::{Complex64, DType};

use super::estimate::{Estimate, Float, Int};
use super::format::Format;
use super::integer;

/// A running sum or product of elements of any one type.
pub(super) trait Accumulator: Copy + Send + Sync {
    /// The result for no elements.
    const EMPTY: Self;
    /// The result for one element.
    fn of(element: Estimate, dtype: DType) -> Self;
    /// The result for the elements of both.
    fn merge(self, other: Self, dtype: DType) -> Self;
    /// All that a device may give in type `dtype`.
    fn finish(self, dtype: DType) -> Estimate;
}

/// The sum, or if `PRODUCT` the product, of integers. Order makes no difference to it.
#[derive(Clone, Copy)]
pub(super) struct Wrapping<const PRODUCT: bool>(Int);

impl<const PRODUCT: bool> Accumulator for Wrapping<PRODUCT> {
    const EMPTY: Self =
        Self(Int { value: PRODUCT as i128, low: PRODUCT as i128, high: PRODUCT as i128 });

    fn of(element: Estimate, _: DType) -> Self {
        Self(element.int())
    }

    fn merge(self, other: Self, dtype: DType) -> Self {
        Self(integer::apply(if PRODUCT { Func::Mul } else { Func::Add }, dtype, &[self.0, other.0]))
    }

    fn finish(self, _: DType) -> Estimate {
        Estimate::Int(self.0)
    }
}

/// The rounded sum, and what rounding took from it.
pub(super) fn two_sum(a: f64, b: f64) -> (f64, f64) {
    let sum = a + b;
    let b_kept = sum - a;
    (sum, (a - (sum - b_kept)) + (b - b_kept))
}

/// How many roundings a term may pass on its way through a blocked tree over `count` terms.
pub(super) fn depth(count: usize) -> f64 {
    count.saturating_sub(1).min(16 + count.max(1).ilog2() as usize) as f64
}

/// A sum of floats.
///
/// Each addition is off by at most half an epsilon of the magnitudes under it, which bounds a tree
/// by its [`depth`]. A serial run is deeper, but its errors grow only as a random walk over the
/// partial sums, and a second term allows for that. Terms on a common grid that the accumulator
/// spans add exactly in any order, so a sum of small integers is exact at any length.
#[derive(Clone, Copy)]
pub(super) struct Sum {
    /// The value and the two ends, each with what rounding took from it.
    sums: [(f64, f64); 3],
    /// The sum of the finite magnitudes.
    magnitude: f64,
    /// The greatest power of two that divides every term, or 0 if one is uncertain.
    grid: f64,
    count: usize,
    nan: bool,
    /// Whether a term may be infinite, downwards and upwards.
    infinite: [bool; 2],
}

impl Sum {
    /// The longest serial run whose random walk is allowed for is the square of this.
    const WALK: f64 = 128.0;

    pub fn of_float(term: Float) -> Self {
        let finite = |end: f64| if end.is_finite() { end.abs() } else { 0.0 };
        Self {
            sums: [term.value, term.low, term.high].map(|end| (end, 0.0)),
            magnitude: finite(term.low).max(finite(term.high)),
            grid: if term.low == term.high { lowest_bit(term.low) } else { 0.0 },
            count: 1,
            nan: term.nan,
            infinite: [term.low == f64::NEG_INFINITY, term.high == f64::INFINITY],
        }
    }

    pub fn add(self, other: Self) -> Self {
        let sums = [0, 1, 2].map(|end| {
            let (sum, lost) = two_sum(self.sums[end].0, other.sums[end].0);
            (sum, lost + self.sums[end].1 + other.sums[end].1)
        });
        Self {
            sums,
            magnitude: self.magnitude + other.magnitude,
            grid: self.grid.min(other.grid),
            count: self.count + other.count,
            nan: self.nan || other.nan,
            infinite: [0, 1].map(|side| self.infinite[side] || other.infinite[side]),
        }
    }

    pub fn magnitude(self) -> f64 {
        self.magnitude
    }

    /// All that a device may give when it accumulates in `format`.
    pub fn total(self, format: Format) -> Float {
        let [value, low, high] =
            self.sums.map(|(sum, lost)| if sum.is_finite() { sum + lost } else { sum });
        // An end is NaN where a term is surely infinite, and another may be so the other way.
        let (low, high) = (low.min(f64::INFINITY), high.max(f64::NEG_INFINITY));
        let sum = Float { value, low, high, nan: self.nan || self.infinite == [true; 2] };
        if self.magnitude > format.max && !value.is_nan() || self.magnitude.is_infinite() {
            return sum.or_anything();
        }
        if self.magnitude * format.epsilon <= self.grid {
            return sum.or_either_zero();
        }
        let tree = depth(self.count);
        let walk = (self.count as f64 - 1.0 - tree).min((self.count as f64).sqrt()).min(Self::WALK);
        // The extra half is for the rounding of this very sum, which matters in `f64`.
        let rounding = format.epsilon / 2.0;
        sum.widen(walk * rounding, (tree + 0.5) * rounding * self.magnitude).or_either_zero()
    }
}

/// The value of the lowest set bit, or infinity if there is none.
fn lowest_bit(float: f64) -> f64 {
    let (float, bits) = (float.abs(), float.abs().to_bits());
    match bits << 12 {
        _ if float == 0.0 => f64::INFINITY,
        0 => float,
        _ => float - f64::from_bits(bits & (bits - 1)),
    }
}

impl Accumulator for Sum {
    const EMPTY: Self = Self {
        sums: [(0.0, 0.0); 3],
        magnitude: 0.0,
        grid: f64::INFINITY,
        count: 0,
        nan: false,
        infinite: [false; 2],
    };

    fn of(element: Estimate, _: DType) -> Self {
        Self::of_float(element.real())
    }

    fn merge(self, other: Self, _: DType) -> Self {
        self.add(other)
    }

    fn finish(self, dtype: DType) -> Estimate {
        Estimate::Float(self.total(Format::computing(dtype)))
    }
}

/// A sum of complex numbers.
#[derive(Clone, Copy)]
pub(super) struct ComplexSum([Sum; 2]);

impl Accumulator for ComplexSum {
    const EMPTY: Self = Self([Sum::EMPTY; 2]);

    fn of(element: Estimate, _: DType) -> Self {
        Self(element.parts().map(Sum::of_float))
    }

    fn merge(self, other: Self, _: DType) -> Self {
        Self([0, 1].map(|part| self.0[part].add(other.0[part])))
    }

    fn finish(self, dtype: DType) -> Estimate {
        Estimate::Complex(self.0.map(|part| part.total(Format::of(dtype))))
    }
}

/// A product of real or complex floats. Its relative error does not depend on the order, but
/// whether a partial product leaves the type's range does.
#[derive(Clone, Copy)]
pub(super) struct Product {
    value: Complex64,
    /// How far the uncertainty of the factors can move the value.
    radius: f64,
    /// The greatest finite partial product, and the least that is not zero.
    greatest: f64,
    least: f64,
    /// How many factors can cause rounding, as a power of two cannot.
    rounded: usize,
    exact: bool,
}

impl Accumulator for Product {
    const EMPTY: Self = Self {
        value: Complex64::ONE,
        radius: 0.0,
        greatest: 1.0,
        least: 1.0,
        rounded: 0,
        exact: true,
    };

    fn of(element: Estimate, _: DType) -> Self {
        let [re, im] = element.parts();
        let value = Complex64::new(re.value, im.value);
        let radius = match element.is_exact() {
            true => 0.0,
            false if re.is_finite() && im.is_finite() => re.radius().hypot(im.radius()),
            false => f64::INFINITY,
        };
        let modulus = if value.norm().is_finite() { value.norm() } else { 1.0 };
        let on_an_axis = value.re == 0.0 || value.im == 0.0;
        let shifts = radius == 0.0 && on_an_axis && modulus <= lowest_bit(modulus);
        Self {
            value,
            radius,
            greatest: (modulus + radius).max(1.0),
            least: if modulus == 0.0 { 1.0 } else { modulus.min(1.0) },
            rounded: (!shifts).into(),
            exact: element.is_exact(),
        }
    }

    fn merge(self, other: Self, dtype: DType) -> Self {
        let (a, b, exact) = (self.value, other.value, self.exact && other.exact);
        let radius = || self.radius * (b.norm() + other.radius) + a.norm() * other.radius;
        Self {
            value: if dtype.is_complex() { a * b } else { (a.re * b.re).into() },
            radius: if exact { 0.0 } else { radius() },
            greatest: self.greatest * other.greatest,
            least: self.least * other.least,
            rounded: self.rounded + other.rounded,
            exact,
        }
    }

    fn finish(self, dtype: DType) -> Estimate {
        let (format, modulus) = (Format::computing(dtype), self.value.norm());
        let per_factor = format.epsilon * if dtype.is_complex() { 3.0 } else { 1.0 };
        let rounding = (self.rounded as f64 * per_factor).exp_m1() * (modulus + self.radius);
        let underflows = self.least < 2.0 * format.least_normal;
        let lost = if underflows { format.least_normal * self.greatest } else { 0.0 };
        let overflows = self.greatest > format.max / 2.0;
        let surely_special = self.exact && !underflows && !dtype.is_complex();
        let bounded = !overflows && ((modulus + self.radius).is_finite() || surely_special);
        let part = |part: f64| {
            let part = Float::from(part).widen(0.0, self.radius + rounding + lost);
            let signed = self.exact && !dtype.is_complex();
            match (bounded, signed) {
                (false, _) => part.or_anything(),
                (_, false) => part.or_either_zero(),
                _ => part,
            }
        };
        match dtype.is_complex() {
            true => Estimate::Complex([self.value.re, self.value.im].map(part)),
            false => Estimate::Float(part(self.value.re)),
        }
    }
}

/// Work that needs the accumulator which suits an element type.
pub(super) trait Accumulation {
    type Output;

    fn run<A: Accumulator>(self) -> Self::Output;

    /// Runs with the accumulator of sums of type `dtype`.
    fn summing(self, dtype: DType) -> Self::Output
    where
        Self: Sized,
    {
        match dtype {
            _ if dtype.is_complex() => self.run::<ComplexSum>(),
            _ if dtype.is_float() => self.run::<Sum>(),
            _ => self.run::<Wrapping<false>>(),
        }
    }

    /// Runs with the accumulator of products of type `dtype`.
    fn multiplying(self, dtype: DType) -> Self::Output
    where
        Self: Sized,
    {
        if dtype.is_integer() { self.run::<Wrapping<true>>() } else { self.run::<Product>() }
    }
}
