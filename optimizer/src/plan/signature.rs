//! What the compiler may know about a call.

use kernweld_ir::Graph;
use smallvec::SmallVec;

use crate::index::{Index, Port, Symbol, Var};

/// The distance in elements between neighbours along each axis.
pub type Strides = SmallVec<[i64; 6]>;

/// How a tensor lies in device memory.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Layout {
    /// An input's may be zero or negative. An output's never reach one element twice.
    pub strides: Strides,
    /// The first element's address modulo [`Layout::ALIGNMENT`]: a multiple of its size.
    pub misalignment: u8,
}

impl Layout {
    /// The widest access, past which alignment makes no difference.
    pub const ALIGNMENT: usize = 16;

    /// The aligned, row-major layout of a tensor of this shape.
    pub fn contiguous(shape: &[usize]) -> Self {
        let mut strides = Strides::from_elem(1, shape.len());
        for axis in (1..shape.len()).rev() {
            strides[axis - 1] = strides[axis].saturating_mul(shape[axis] as i64);
        }
        Self { strides, misalignment: 0 }
    }
}

/// How an input reaches the kernels.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Passing {
    /// As a tensor in device memory.
    Tensor(Layout),
    /// As a scalar among the launch's arguments.
    Value,
}

/// Everything about a call but its addresses and values.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Signature {
    /// The value of each of [`Graph::dims`], checked against the graph's requirements.
    pub dims: Vec<i64>,
    /// One for each input.
    pub inputs: Vec<Passing>,
    /// One for each output.
    pub outputs: Vec<Layout>,
}

impl Signature {
    /// The usual call: aligned, row-major tensors, and scalars by value.
    pub fn contiguous(graph: &Graph, dims: &[i64]) -> Self {
        let layout = |value| Layout::contiguous(&graph.extents(value, dims).collect::<Vec<_>>());
        let passing = |&value| match graph.ty(value).rank() {
            0 => Passing::Value,
            _ => Passing::Tensor(layout(value)),
        };
        Self {
            dims: dims.to_vec(),
            inputs: graph.inputs().values().map(passing).collect(),
            outputs: graph.outputs().values().copied().map(layout).collect(),
        }
    }

    pub(crate) fn eval(&self, size: &Index) -> i64 {
        size.eval(&|var| match *var {
            Var::Symbol(Symbol::Dim(position)) => self.dims[position as usize],
            Var::Symbol(Symbol::ByValue(input)) => {
                (self.inputs[input as usize] == Passing::Value).into()
            }
            Var::Symbol(Symbol::Stride(port, axis)) => {
                self.layout(port).map_or(0, |l| l.strides[usize::from(axis)])
            }
            Var::Symbol(Symbol::Misalignment(port, bytes)) => {
                self.layout(port).map_or(0, |l| l.misalignment / bytes).into()
            }
            other => unreachable!("{other:?} is no part of a size"),
        })
    }

    fn layout(&self, port: Port) -> Option<&Layout> {
        match port {
            Port::Output(output) => Some(&self.outputs[output as usize]),
            Port::Input(input) => match &self.inputs[input as usize] {
                Passing::Tensor(layout) => Some(layout),
                Passing::Value => None,
            },
        }
    }
}
