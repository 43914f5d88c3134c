//! What an output should be, and the comparison of a device's result with it.

use std::fmt;

use kernweld_ir::{Array, DType, Number, Scalar};
use rayon::prelude::*;

use super::estimate::{Estimate, Float};
use super::format::Format;
use super::tensor::{Tensor, read, stored};
use super::walk::strides;

/// An output's value, and the error that each element is allowed.
#[derive(Clone, Debug)]
pub struct Reference(pub(super) Tensor);

/// A result that is not what the reference allows.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Mismatch {
    /// The result has another type or shape.
    #[error("expected {}{:?}, found {}{:?}", expected.0, expected.1, found.0, found.1)]
    Type {
        /// The reference's type and shape.
        expected: (DType, Vec<usize>),
        /// The result's.
        found: (DType, Vec<usize>),
    },
    /// Elements are wrong.
    #[error(
        "{count} of {total} elements are wrong; at {position:?} expected {expected} ({allowed}), found {found}"
    )]
    Elements {
        /// The index of the first along each axis.
        position: Vec<usize>,
        /// Its value in the reference.
        expected: Scalar,
        /// What it may have been instead.
        allowed: Allowed,
        /// Its value in the result.
        found: Scalar,
        /// How many are wrong.
        count: usize,
        /// How many there are.
        total: usize,
    },
}

/// The values that one element may have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Allowed {
    /// The expected one alone, to the sign of zero. Any NaN equals any other.
    Exactly,
    /// A range, of each part if the element is complex.
    Between {
        /// The least value.
        low: Scalar,
        /// The greatest value.
        high: Scalar,
        /// Whether NaN is allowed too.
        or_nan: bool,
    },
}

impl fmt::Display for Allowed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exactly => f.write_str("exactly"),
            Self::Between { low, high, or_nan } => {
                write!(f, "from {low} to {high}{}", if *or_nan { ", or nan" } else { "" })
            }
        }
    }
}

impl Reference {
    /// The value: what each op gives when it is computed exactly and rounded to its type.
    pub fn to_array(&self) -> Array {
        self.0.to_array()
    }

    /// Checks that each element of `result` is one that the reference allows.
    pub fn check(&self, result: &Array) -> Result<(), Mismatch> {
        let Tensor { dtype, ref shape, .. } = self.0;
        if (dtype, &shape[..]) != (result.dtype(), result.shape()) {
            let found = (result.dtype(), result.shape().to_vec());
            return Err(Mismatch::Type { expected: (dtype, shape.clone()), found });
        }
        let is_wrong = |&position: &usize| {
            !allows(self.0.get(position), dtype, &result.bytes()[position * dtype.bytes()..])
        };
        let wrong = (0..result.len()).into_par_iter().filter(is_wrong);
        let Some(first) = wrong.clone().min() else { return Ok(()) };
        let (numbers, nans) = self.0.get(first).numbers();
        let [expected, low, high] = numbers.map(|number| stored(dtype, number));
        Err(Mismatch::Elements {
            position: shape
                .iter()
                .zip(strides(shape))
                .map(|(n, stride)| first / stride % n)
                .collect(),
            expected,
            allowed: match self.0.get(first).is_exact() {
                true => Allowed::Exactly,
                false => Allowed::Between { low, high, or_nan: nans != 0 },
            },
            found: result.get(first),
            count: wrong.count(),
            total: result.len(),
        })
    }

    /// The share of the elements, from 0 to 1, that are allowed so much that passing the check
    /// says little of them: more than a quarter of their own magnitude, and of the median one.
    /// An integer may always be off by one, but a boolean may not.
    pub fn unchecked_share(&self) -> f64 {
        let tensor = &self.0;
        let magnitude = |position| tensor.get(position).numbers().0[0].to_complex().norm();
        let samples = (0..tensor.len()).step_by(tensor.len() / 1024 + 1).map(magnitude);
        let mut samples: Vec<f64> = samples.filter(|sample| sample.is_finite()).collect();
        samples.sort_by(f64::total_cmp);
        let negligible = 1e4 * Format::of(tensor.dtype.computed_as()).least_normal;
        let median =
            samples.get(samples.len() / 2).map_or(negligible, |median| median.max(negligible));
        let is_unchecked = |&position: &usize| {
            let tolerable = magnitude(position).max(median) / 4.0;
            let is_wide = |x: Float| !x.is_exact() && x.high - x.low > tolerable.min(f64::MAX);
            match tensor.get(position) {
                Estimate::Int(truth) if tensor.dtype == DType::Bool => truth.low != truth.high,
                Estimate::Int(int) => (int.high - int.low) as f64 > tolerable.max(1.0),
                element => element.parts().into_iter().any(is_wide),
            }
        };
        let unchecked = (0..tensor.len()).into_par_iter().filter(is_unchecked).count();
        unchecked as f64 / tensor.len().max(1) as f64
    }
}

/// Whether `estimate` allows the element at the start of `bytes`.
fn allows(estimate: Estimate, dtype: DType, bytes: &[u8]) -> bool {
    // True is written as one, whatever else would read as true.
    let found =
        if dtype == DType::Bool { Number::Int(bytes[0].into()) } else { read(dtype, bytes) };
    match (estimate, found) {
        (Estimate::Int(int), Number::Int(found)) => (int.low..=int.high).contains(&found),
        _ => {
            let ([re, im], found) = (estimate.parts(), found.to_complex());
            re.allows(found.re) && im.allows(found.im)
        }
    }
}
