//! Literals, and the types that they take.

use kernweld_ir::graph::Op;
use kernweld_ir::{DType, Dim, Kinds, Number, Scalar};

use super::{Builder, Problem, Tensor};

/// A tensor, or a literal that takes the type of the tensors beside it.
///
/// Beside an integer, a literal must be whole and in range. Literals alone are `f32`, or `i64` or
/// `bool` if all of them are and the function takes that type.
#[derive(Clone, Debug)]
pub enum Operand<'g> {
    /// A tensor, which keeps its type.
    Tensor(Tensor<'g>),
    /// `true` or `false`.
    Bool(bool),
    /// An integer.
    Int(i128),
    /// A float.
    Float(f64),
    /// A dimension. Its value is converted at each call, as [`Tensor::astype`] would.
    Size(Dim),
}

macro_rules! operands {
    ($($source:ty: |$name:ident| $operand:expr;)*) => {$(
        impl<'g> From<$source> for Operand<'g> {
            fn from($name: $source) -> Self {
                $operand
            }
        }
    )*};
}

operands! {
    Tensor<'g>: |tensor| Self::Tensor(tensor);
    bool: |truth| Self::Bool(truth);
    i32: |int| Self::Int(int.into());
    u32: |int| Self::Int(int.into());
    i64: |int| Self::Int(int.into());
    u64: |int| Self::Int(int.into());
    usize: |int| Self::Int(int as i128);
    f32: |float| Self::Float(float.into());
    f64: |float| Self::Float(float);
    Dim: |dim| dim.as_constant().map_or(Self::Size(dim), Self::from);
    &Dim: |dim| dim.clone().into();
}

impl Operand<'_> {
    /// The value of a literal that is known before a call.
    pub(crate) fn number(&self) -> Option<Number> {
        match *self {
            Self::Bool(truth) => Some(Number::Int(truth.into())),
            Self::Int(int) => Some(Number::Int(int)),
            Self::Float(float) => Some(Number::Float(float)),
            Self::Tensor(_) | Self::Size(_) => None,
        }
    }

    /// An integer or a dimension as a size.
    pub(crate) fn size(&self) -> Option<Dim> {
        match self {
            Self::Int(int) => i64::try_from(*int).ok().map(Dim::from),
            Self::Size(dim) => Some(dim.clone()),
            _ => None,
        }
    }
}

/// The type that the literals among `operands` take in a function that `accepts` some types.
pub(super) fn literal_dtype(operands: &[Operand], accepts: Kinds) -> DType {
    let (mut all_bool, mut all_whole) = (true, true);
    for operand in operands {
        match operand {
            Operand::Tensor(tensor) => return tensor.dtype(),
            Operand::Bool(_) => {}
            Operand::Int(_) | Operand::Size(_) => all_bool = false,
            Operand::Float(_) => (all_bool, all_whole) = (false, false),
        }
    }
    let narrowest = [(all_bool, DType::Bool), (all_whole, DType::I64)];
    let found = narrowest.into_iter().find(|&(fits, dtype)| fits && accepts.contains(dtype));
    found.map_or(DType::F32, |(_, dtype)| dtype)
}

impl Builder {
    /// `operand` as a tensor. A literal takes the type `dtype`, which must be able to hold it.
    pub(super) fn typed<'g>(
        &'g self,
        operand: impl Into<Operand<'g>>,
        dtype: DType,
    ) -> Result<Tensor<'g>, Problem> {
        let operand = operand.into();
        if let Operand::Tensor(tensor) = operand {
            return Ok(tensor);
        }
        if let (Some((min, max)), Some(number)) = (dtype.integer_range(), operand.number()) {
            let literal = match number {
                Number::Int(int) => int,
                _ if number.to_f64().fract() == 0.0 => number.to_f64() as i128,
                _ => return Err(Problem::Fractional { literal: number.to_f64(), dtype }),
            };
            if !(min..=max).contains(&literal) {
                return Err(Problem::OutOfRange { literal, dtype });
            }
        }
        Ok(self.astype(operand, dtype))
    }

    /// Converts a tensor or a literal to `dtype`. A literal is rounded once, from its exact value.
    #[track_caller]
    pub fn astype<'g>(&'g self, operand: impl Into<Operand<'g>>, dtype: DType) -> Tensor<'g> {
        let constant = |number| self.push(Op::Constant(Scalar::new(dtype.real(), number)), &[]);
        self.derive("astype", || {
            Ok(match operand.into() {
                Operand::Tensor(tensor) => tensor.astype(dtype),
                Operand::Size(dim) => self.signed_size(dim).to(dtype),
                Operand::Bool(truth) => constant(Number::Int(truth.into())).to(dtype),
                Operand::Int(int) => constant(Number::Int(int)).to(dtype),
                Operand::Float(float) => constant(Number::Float(float)).to(dtype),
            })
        })
    }

    /// [`Op::Size`] is never negative, so a difference of sizes is taken as one of values.
    fn signed_size(&self, dim: Dim) -> Tensor<'_> {
        let positive = dim.terms().iter().filter(|term| term.coefficient > 0).cloned();
        let added = Dim::from_terms(positive) + dim.constant_term().max(0);
        let taken = &added - dim;
        let size = |dim| self.push(Op::Size(dim), &[]);
        if taken == Dim::ZERO { size(added) } else { size(added) - size(taken) }
    }
}
