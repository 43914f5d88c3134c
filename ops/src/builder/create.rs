//! Tensors that are made from no other.

use kernweld_ir::graph::Op;
use kernweld_ir::{DType, Dim, Kinds, Number};

use super::error::ensure;
use super::operand::literal_dtype;
use super::{Builder, Extent, Operand, Problem, Tensor, arguments};

impl Builder {
    /// `value` at every position of `shape`. With no `dtype`, it keeps its own type.
    #[track_caller]
    pub fn full<'g>(
        &'g self,
        shape: impl IntoIterator<Item = impl Into<Extent>>,
        value: impl Into<Operand<'g>>,
        dtype: impl Into<Option<DType>>,
    ) -> Tensor<'g> {
        self.derive("full", || {
            let value = [value.into()];
            let dtype = dtype.into().unwrap_or_else(|| literal_dtype(&value, Kinds::ANY));
            let [value] = value;
            Ok(self.typed(value, dtype)?.to(dtype).stretched(arguments::shape(shape)?))
        })
    }

    /// `value` as a tensor. A literal becomes a scalar of type `f32`, `i64` or `bool`.
    #[track_caller]
    pub fn constant<'g>(&'g self, value: impl Into<Operand<'g>>) -> Tensor<'g> {
        match value.into() {
            Operand::Tensor(tensor) => tensor,
            literal => self.full([0; 0], literal, None),
        }
    }

    /// The `i64` vector 0, 1, 2 and so on, with `length` elements.
    #[track_caller]
    pub fn arange(&self, length: impl Into<Extent>) -> Tensor<'_> {
        self.derive("arange", || Ok(self.push(Op::Iota(length.into().dim()?), &[])))
    }

    /// The numbers from `start`, `step` apart, that come before `stop`. All three are literals,
    /// and the bounds may be dimensions if the rest are integers.
    #[track_caller]
    pub fn arange_by<'g>(
        &'g self,
        start: impl Into<Operand<'g>>,
        stop: impl Into<Operand<'g>>,
        step: impl Into<Operand<'g>>,
        dtype: impl Into<Option<DType>>,
    ) -> Tensor<'g> {
        self.derive("arange", || {
            let range = [start.into(), stop.into(), step.into()];
            let natural = literal_dtype(&range, Kinds::REAL);
            let dtype = dtype.into().unwrap_or(natural);
            let wide = natural.is_float() && dtype.real() == DType::F64;
            let mut values =
                self.arange(range_length(&range)?).to(if wide { DType::F64 } else { natural });
            let [start, _, step] = range;
            if step.number() != Some(Number::Int(1)) {
                values = values * step;
            }
            if start.number() != Some(Number::Int(0)) {
                values = values + start;
            }
            Ok(values.to(dtype))
        })
    }
}

fn range_length([start, stop, step]: &[Operand; 3]) -> Result<Dim, Problem> {
    let float = |operand: &Operand| operand.number().map(Number::to_f64);
    ensure(float(step).is_some_and(|step| step != 0.0), "a step that is a number other than 0")?;
    let length = if let (Some(start), Some(stop), Some(step)) =
        (start.size(), stop.size(), step.size())
    {
        let direction = step.constant_term().signum();
        ((stop - start) * direction).div_ceil(step * direction)
    } else if let (Some(start), Some(stop), Some(step)) = (float(start), float(stop), float(step)) {
        let length = ((stop - start) / step).ceil();
        ensure(length.is_finite(), "finite bounds")?;
        Dim::from(length as i64)
    } else {
        return Err(Problem::Needs("bounds that are numbers, or dimensions and integers"));
    };
    Ok(length.as_constant().map_or(length, |length| length.max(0).into()))
}
