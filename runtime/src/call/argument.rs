//! What a call takes as an input.

use kernweld_ir::{DType, Scalar};
use kernweld_optimizer::Passing;

use crate::Tensor;

/// An input of a call: a [`Tensor`], or for an input with no axes also a [`Scalar`] or a Rust
/// number, which travels with the launch. A new value never recompiles.
pub trait Argument: Sealed {}

/// Keeps other crates from implementing [`Argument`]. One that changed its answer between the
/// checks and the launch would send a kernel out of bounds.
pub trait Sealed {
    fn as_input(&self) -> Input<&Tensor>;
}

/// An [`Argument`], with its tensor borrowed or owned.
#[derive(Clone, Copy)]
pub enum Input<T> {
    Tensor(T),
    Value(Scalar),
}

impl Argument for Tensor {}
impl Sealed for Tensor {
    fn as_input(&self) -> Input<&Tensor> {
        Input::Tensor(self)
    }
}

impl<T: Copy + Into<Scalar>> Argument for T {}
impl<T: Copy + Into<Scalar>> Sealed for T {
    fn as_input(&self) -> Input<&Tensor> {
        Input::Value((*self).into())
    }
}

impl Input<Tensor> {
    pub fn as_argument(&self) -> &dyn Argument {
        match self {
            Self::Tensor(tensor) => tensor,
            Self::Value(value) => value,
        }
    }
}

impl<'a> Input<&'a Tensor> {
    pub fn cloned(self) -> Input<Tensor> {
        match self {
            Self::Tensor(tensor) => Input::Tensor(tensor.clone()),
            Self::Value(value) => Input::Value(value),
        }
    }

    pub fn tensor(self) -> Option<&'a Tensor> {
        match self {
            Self::Tensor(tensor) => Some(tensor),
            Self::Value(_) => None,
        }
    }

    pub fn ty(self) -> (DType, &'a [usize]) {
        match self {
            Self::Tensor(tensor) => (tensor.dtype(), tensor.shape()),
            Self::Value(value) => (value.dtype(), &[]),
        }
    }

    pub fn passing(self) -> Passing {
        self.tensor().map_or(Passing::Value, |tensor| Passing::Tensor(tensor.layout()))
    }
}
