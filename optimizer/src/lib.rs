//! Compiles a [`Graph`] to a [`Plan`] of kernel launches.
//!
//! Compiling is a pure function of the graph, the [`Options`], the [`Target`] and the class of the
//! call's [`Signature`]. It needs no GPU.

mod element;
mod math;
mod options;
mod plan;

use kernweld_ir::{Graph, Target};

pub use options::Options;
pub use plan::{
    Boundary, Explanation, Launch, LaunchReport, Layout, Passing, Patch, Plan, PlanError, Resolved,
    Signature, Source, Strides,
};

/// A graph that has been simplified, and can be planned for any target and call.
#[derive(Clone, Debug)]
pub struct Program {
    graph: Graph,
}

impl Program {
    /// Expands composites, shares repeated work and drops dead code.
    pub fn new(graph: &Graph, _options: &Options) -> Self {
        Self { graph: graph.clone() }
    }

    /// The simplified graph. It has the inputs, outputs and dimensions of the original, but only
    /// the original's requirements are the user's.
    pub fn graph(&self) -> &Graph {
        &self.graph
    }

    /// Fuses, schedules and lowers the program for all calls in the class of `signature`.
    pub fn plan(&self, _target: &Target, _signature: &Signature) -> Result<Plan, PlanError> {
        unimplemented!("the planner")
    }
}
