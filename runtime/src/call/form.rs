//! What a call's arguments must share with an earlier call's in order to reuse its launches.

use kernweld_ir::{DType, Graph};
use kernweld_optimizer::{Layout, Signature};

use super::{Argument, Input};
use crate::tensor::Geometry;
use crate::{Error, Result, Tensor};

/// The types and layouts of a call that suits its graph.
pub struct Form {
    inputs: Vec<Slot>,
    outputs: Vec<Placed>,
    /// Whether the outputs lie as newly allocated ones do.
    plain_outputs: bool,
}

enum Slot {
    Tensor(Placed),
    Value(DType),
}

struct Placed {
    geometry: Geometry,
    misalignment: u8,
}

impl Placed {
    fn of(tensor: &Tensor) -> Self {
        Self { geometry: tensor.geometry().clone(), misalignment: tensor.misalignment() }
    }

    fn fits(&self, tensor: &Tensor) -> bool {
        self.misalignment == tensor.misalignment() && self.geometry == *tensor.geometry()
    }

    fn layout(&self) -> Layout {
        Layout { strides: self.geometry.strides().into(), misalignment: self.misalignment }
    }
}

impl Form {
    /// Checks a call against `graph`. With no `outputs`, the call allocates them.
    pub fn bind(
        graph: &Graph,
        inputs: &[&dyn Argument],
        outputs: Option<&[&Tensor]>,
    ) -> Result<(Self, Signature)> {
        let inputs = inputs.iter().map(|input| input.as_input());
        let mut dims = Vec::new();
        graph.bind(inputs.clone().map(Input::ty), &mut dims)?;
        let outputs = match outputs {
            Some(outputs) => given_outputs(graph, &dims, outputs)?,
            None => new_outputs(graph, &dims)?,
        };
        let signature = Signature {
            dims,
            inputs: inputs.clone().map(Input::passing).collect(),
            outputs: outputs.iter().map(Placed::layout).collect(),
        };
        let inputs = inputs.map(|input| match input {
            Input::Tensor(tensor) => Slot::Tensor(Placed::of(tensor)),
            Input::Value(value) => Slot::Value(value.dtype()),
        });
        let plain_outputs = outputs
            .iter()
            .all(|output| output.misalignment == 0 && output.geometry.is_contiguous());
        Ok((Self { inputs: inputs.collect(), outputs, plain_outputs }, signature))
    }

    /// Whether another call has this form. It does not allocate.
    pub fn fits(&self, inputs: &[&dyn Argument], outputs: Option<&[&Tensor]>) -> bool {
        let input_fits = |slot: &Slot, input: &&dyn Argument| match (slot, input.as_input()) {
            (Slot::Tensor(placed), Input::Tensor(tensor)) => placed.fits(tensor),
            (Slot::Value(dtype), Input::Value(value)) => *dtype == value.dtype(),
            _ => false,
        };
        pairwise(&self.inputs, inputs, input_fits)
            && outputs.map_or(self.plain_outputs, |outputs| {
                pairwise(&self.outputs, outputs, |placed, output| placed.fits(output))
            })
    }

    pub fn outputs(&self) -> impl ExactSizeIterator<Item = Geometry> {
        self.outputs.iter().map(|output| output.geometry.clone())
    }
}

fn pairwise<A, B>(left: &[A], right: &[B], fits: impl Fn(&A, &B) -> bool) -> bool {
    left.len() == right.len() && left.iter().zip(right).all(|(left, right)| fits(left, right))
}

fn given_outputs(graph: &Graph, dims: &[i64], outputs: &[&Tensor]) -> Result<Vec<Placed>> {
    if outputs.len() != graph.outputs().len() {
        return Err(Error::OutputCount { expected: graph.outputs().len(), found: outputs.len() });
    }
    let checked = graph.outputs().iter().zip(outputs).map(|((name, &value), tensor)| {
        graph.check_shape(name, value, dims, tensor.dtype(), tensor.shape())?;
        if tensor.geometry().may_overlap_itself() {
            return Err(Error::OverlappingOutput(name.clone()));
        }
        Ok(Placed::of(tensor))
    });
    checked.collect()
}

fn new_outputs(graph: &Graph, dims: &[i64]) -> Result<Vec<Placed>> {
    let placed = graph.outputs().values().map(|&value| {
        let shape: Vec<_> = graph.extents(value, dims).collect();
        Ok(Placed {
            geometry: Geometry::contiguous(graph.ty(value).dtype, &shape)?,
            misalignment: 0,
        })
    });
    placed.collect()
}
