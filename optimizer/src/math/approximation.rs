//! What the functions are made of: polynomials, long constants, and arithmetic that is nearly exact.

use kernweld_ir::kernel::{Type, Val};

use super::{Accuracy, Format};

/// A polynomial for each precision.
pub struct Polynomial {
    pub narrow: Fit,
    pub single: Fit,
    pub double: Fit,
}

/// A minimax polynomial.
pub struct Fit {
    /// The greatest argument for which it holds.
    pub end: f64,
    /// From the constant term up.
    pub coefficients: &'static [f64],
}

impl Polynomial {
    /// The fit that suits the type of `x`.
    pub fn fit(&self, x: Val, accuracy: Accuracy) -> &Fit {
        match (x.ty(), accuracy) {
            (Type::F64, _) => &self.double,
            (_, Accuracy::Narrow) => &self.narrow,
            _ => &self.single,
        }
    }

    /// `P(x)`, by Horner's rule.
    pub fn at<'k>(&self, x: Val<'k>, accuracy: Accuracy) -> Val<'k> {
        let terms = self.fit(x, accuracy).coefficients.iter().rev().map(|&term| x.like(term));
        terms.reduce(|sum, term| sum.fma(x, term)).expect("a polynomial has a term")
    }

    /// `x + x^2 P(x)`.
    pub fn near_identity<'k>(&self, x: Val<'k>, accuracy: Accuracy) -> Val<'k> {
        (self.at(x, accuracy) * x).fma(x, x)
    }

    /// `x + x^3 P(x^2)`.
    pub fn odd<'k>(&self, x: Val<'k>, accuracy: Accuracy) -> Val<'k> {
        (self.at(x * x, accuracy) * (x * x)).fma(x, x)
    }
}

/// A number as the sum of three floats of either width, greatest first.
pub struct Constant {
    pub single: [f64; 3],
    pub double: [f64; 3],
}

impl Constant {
    /// The parts that have the type of `x`.
    pub fn parts(&self, x: Val) -> [f64; 3] {
        if x.ty() == Type::F32 { self.single } else { self.double }
    }

    /// `factor * self + addend`, where the product may cancel most of `addend`.
    pub fn cancel<'k>(&self, factor: Val<'k>, addend: Val<'k>, parts: usize) -> Val<'k> {
        self.parts(factor)[..parts].iter().fold(addend, |sum, &part| factor.fma(part, sum))
    }

    /// `factor * self + addend`, where `addend` is the smaller term.
    pub fn add_to<'k>(&self, factor: Val<'k>, addend: Val<'k>) -> Val<'k> {
        let [high, low, _] = self.parts(factor);
        factor.fma(high, factor.fma(low, addend))
    }
}

/// A number with twice the precision of its type.
#[derive(Clone, Copy)]
pub struct Wide<'k> {
    pub high: Val<'k>,
    /// What `high` lacks.
    pub low: Val<'k>,
}

impl<'k> Wide<'k> {
    /// `a * b`, exactly.
    pub fn product(a: Val<'k>, b: Val<'k>) -> Self {
        Self { high: a * b, low: a.fma(b, -(a * b)) }
    }

    /// `greater + lesser`, exactly.
    pub fn sum(greater: Val<'k>, lesser: Val<'k>) -> Self {
        let high = greater + lesser;
        Self { high, low: lesser - (high - greater) }
    }

    /// `self * factor`.
    pub fn times(self, factor: Val<'k>) -> Self {
        let Self { high, low } = Self::product(self.high, factor);
        Self { high, low: self.low.fma(factor, low) }
    }
}

/// `1 / x` within 1 ULP, if neither is subnormal.
pub fn reciprocal(x: Val<'_>) -> Val<'_> {
    if x.ty() == Type::F32 { x.fast_reciprocal() } else { x.like(1) / x }
}

/// `a / b` within a little over half an ULP, if `b` and its reciprocal are normal.
pub fn quotient<'k>(a: Val<'k>, b: Val<'k>, accuracy: Accuracy) -> Val<'k> {
    if a.ty() == Type::F64 {
        return a / b;
    }
    let estimate = a * reciprocal(b);
    match accuracy {
        Accuracy::Full => (-estimate).fma(b, a).fma(reciprocal(b), estimate),
        _ => estimate,
    }
}

/// `sqrt(x)` within a little over half an ULP, if `x` is zero or far from either end of its range.
pub fn root(x: Val<'_>, accuracy: Accuracy) -> Val<'_> {
    if x.ty() == Type::F64 {
        return x.sqrt();
    }
    let inverse = (x + Format::of(x).least_normal()).fast_rsqrt();
    let estimate = x * inverse;
    match accuracy {
        Accuracy::Full => (-estimate).fma(estimate, x).fma(inverse * 0.5, estimate),
        _ => estimate,
    }
}
