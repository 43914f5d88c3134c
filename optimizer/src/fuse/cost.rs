//! The cost model: the time that a kernel takes, from the bytes that it moves and the instructions
//! that it runs. Times are counted in bytes, so that a choice depends on ratios that are about the
//! same on every large GPU.

use kernweld_ir::graph::{self, Axes, Op};
use kernweld_ir::{DType, Graph};

use crate::element::{self, Cost};
use crate::region::{Node, Region, Term};
use crate::sizes::estimate;

/// Statements that one kernel's body may emit for one element. Compile time grows with it.
pub(super) const MOST_CODE: u32 = 4000;
/// Tensors that one kernel may touch, which keeps its arguments within one launch.
pub(super) const MOST_BUFFERS: u32 = 96;
/// Reductions in one kernel, each of which holds registers and shared memory.
pub(super) const MOST_FOLDS: usize = 12;
/// What a launch costs apart from its work: about two microseconds.
pub(super) const LAUNCH: f64 = 6e6;
/// A GPU runs about ten instructions while it moves a byte, and hides half of them behind it.
const BYTES_PER_INSTRUCTION: f64 = 0.05;
/// The elements over which a thread spreads the cost of a value that they share.
const ELEMENTS_PER_THREAD: f64 = 16.0;

pub(super) fn time(bytes: f64, instructions: f64) -> f64 {
    bytes + instructions * BYTES_PER_INSTRUCTION
}

fn cost_of_op(graph: &Graph, node: &graph::Node) -> Cost {
    match (&node.op, node.operands.last()) {
        (Op::Map(func), Some(&last)) => cost_of_map(*func, graph.ty(last).dtype),
        (op, _) if op.is_view() => Cost { executed: 0, emitted: 4 },
        (Op::Constant(_), _) => Cost { executed: 0, emitted: 0 },
        _ => Cost { executed: 1, emitted: 4 },
    }
}

fn cost_of_map(func: graph::Func, dtype: DType) -> Cost {
    use graph::Func::{Complex, Imag, Real};
    match func {
        Complex | Real | Imag => Cost { executed: 0, emitted: 1 },
        _ => element::cost(func, dtype.real()),
    }
}

pub(super) fn instructions_of(graph: &Graph, node: &graph::Node) -> f64 {
    cost_of_op(graph, node).executed.into()
}

pub(super) fn code_of(graph: &Graph, node: &graph::Node) -> u32 {
    cost_of_op(graph, node).emitted.max(2)
}

impl Region {
    /// What one evaluation of `node` costs.
    pub fn cost_of(&self, node: &Node) -> Cost {
        let both = |count| Cost { executed: count, emitted: count };
        match &node.term {
            Term::Constant(_) | Term::Argument(_) | Term::Part(_) | Term::Bitcast => both(0),
            Term::Map(func) => {
                cost_of_map(*func, self[node.operands[node.operands.len() - 1]].dtype)
            }
            Term::Fold(combiner, _) => both(combiner.cost()),
            Term::Scan(..) | Term::Lookup(_) => both(6),
            Term::Position(_) | Term::Negative(_) | Term::Load(..) | Term::Cast => both(2),
        }
    }

    /// The statements emitted for one element.
    pub fn code(&self) -> u32 {
        let nodes: u32 = self.nodes().map(|(_, node)| self.cost_of(node).emitted).sum();
        nodes + 2 * self.stores.len() as u32
    }

    /// The instructions run for one element, where `varying` are the axes that a thread walks.
    pub fn instructions(&self, varying: Axes) -> f64 {
        let each = self.nodes().map(|(_, node)| {
            let is_shared = !node.axes.meets(varying) && !matches!(node.term, Term::Fold(..));
            f64::from(self.cost_of(node).executed)
                / if is_shared { ELEMENTS_PER_THREAD } else { 1.0 }
        });
        each.sum()
    }

    /// About how many points lie along `axes`.
    pub fn estimated_volume(&self, axes: Axes) -> f64 {
        axes.iter().map(|axis| estimate(&self.extents[axis])).product()
    }

    pub(super) fn time(&self, varying: Axes) -> f64 {
        let bytes = self.touches().map(|t| self.estimated_volume(t.axes) * t.dtype.bytes() as f64);
        let instructions = self.estimated_volume(self.all_axes()) * self.instructions(varying);
        LAUNCH + time(bytes.sum(), instructions)
    }
}
