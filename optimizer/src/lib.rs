//! Compiles a [`Graph`] to a [`Plan`] of kernel launches.
//!
//! | Step | From | To |
//! |---|---|---|
//! | `simplify` | a graph | a graph of primitives |
//! | `fuse` | that graph | regions: scalar expressions over boxes of coordinates |
//! | `schedule` | a region | plain parameters that share its points among threads |
//! | `lower` | a schedule | a kernel, with `element` and `math` for single numbers |
//! | `plan` | all regions | launches in order, batched, with memory for temporaries |
//!
//! Compiling is a pure function of the graph, the [`Options`], the [`Target`] and the class of the
//! call's [`Signature`]. It needs no GPU.

mod buffers;
mod element;
mod fuse;
mod index;
mod lower;
mod math;
mod options;
mod plan;
mod region;
mod schedule;
mod simplify;
mod sizes;

use std::sync::Arc;

use kernweld_ir::{Graph, Target};

pub use options::{Options, Tuning};
pub use plan::{
    Boundary, Explanation, Launch, LaunchReport, Layout, Passing, Patch, Plan, PlanError, Resolved,
    Signature, Source, Strides,
};

/// A graph that has been simplified, and can be planned for any target and call.
#[derive(Clone, Debug)]
pub struct Program {
    graph: Arc<Graph>,
    options: Options,
}

impl Program {
    /// Expands composites, shares repeated work and drops dead code.
    pub fn new(graph: &Graph, options: &Options) -> Self {
        Self { graph: Arc::new(simplify::simplify(graph)), options: options.clone() }
    }

    /// The same simplified graph, to be planned with another tuning.
    pub fn with_tuning(&self, tuning: Tuning) -> Self {
        Self { graph: self.graph.clone(), options: Options { tuning, ..self.options } }
    }

    /// The numbers that its schedulers aim for.
    pub fn tuning(&self) -> Tuning {
        self.options.tuning
    }

    /// The simplified graph. It has the inputs, outputs and dimensions of the original, but only
    /// the original's requirements are the user's.
    pub fn graph(&self) -> &Graph {
        &self.graph
    }

    /// Fuses, schedules and lowers the program for all calls in the class of `signature`.
    pub fn plan(&self, target: &Target, signature: &Signature) -> Result<Plan, PlanError> {
        plan::make(&self.graph, target, &self.options, signature)
    }
}
