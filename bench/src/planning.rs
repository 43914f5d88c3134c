//! How long very large graphs take to plan.

use std::time::Instant;

use anyhow::Result;
use kernweld::{Blueprint, Options, Target, parse};
use serde_json::{Value, json};

use crate::report::Report;
use crate::timing::ms_since;

#[derive(clap::Args)]
pub struct Arguments {
    /// Names of graphs. The default is all of them.
    #[arg(value_parser = clap::builder::PossibleValuesParser::new(SHAPES.map(|shape| shape.name)))]
    graphs: Vec<String>,
    /// About how many nodes each has.
    #[arg(long, default_value_t = 100_000)]
    nodes: usize,
    #[arg(long, default_value = "sm_90")]
    target: Target,
}

/// A graph that grows by repeating a step. In its text `v#` is the step's result, `v@` that of the
/// step before, and `#` a number that keeps the steps from being shared.
struct Shape {
    name: &'static str,
    step: &'static str,
    nodes_per_step: usize,
}

const SHAPES: [Shape; 5] = [
    Shape { name: "chain", step: "v# = abs(v@ * v0 - #)", nodes_per_step: 4 },
    Shape { name: "fan_out", step: "output v# = v0 * #", nodes_per_step: 2 },
    Shape { name: "many_reductions", step: "output v# = sum(v0 * #, axis=1)", nodes_per_step: 3 },
    Shape {
        name: "chained_reductions",
        step: "v# = v@ - mean(v@ * #, axis=1, keepdims=true)",
        nodes_per_step: 4,
    },
    Shape {
        name: "many_tensors",
        step: "input x#: f32[#]\noutput v# = x# * x# + x#",
        nodes_per_step: 3,
    },
];

pub fn run(options: &Arguments, report: &mut Report) {
    let chosen = |shape: &&Shape| {
        options.graphs.is_empty() || options.graphs.iter().any(|name| name == shape.name)
    };
    for shape in SHAPES.iter().filter(chosen) {
        report.case(json!({ "name": shape.name }), || measure(shape, options));
    }
}

fn measure(shape: &Shape, options: &Arguments) -> Result<Value> {
    let steps = options.nodes / shape.nodes_per_step;
    let mut source = "input v0: f32[rows, 1024]\n".to_owned();
    for step in 1..=steps {
        source += &shape.step.replace('#', &step.to_string()).replace('@', &(step - 1).to_string());
        source += "\n";
    }
    source += &format!("output last = -v{steps}\n");

    let start = Instant::now();
    let graph = parse(&source)?;
    let parse_ms = ms_since(start);
    let start = Instant::now();
    let blueprint = Blueprint::new(&graph, options.target, &Options::default(), &[])?;
    Ok(json!({
        "plan_ms": ms_since(start),
        "parse_ms": parse_ms,
        "nodes": graph.nodes().len(),
        "kernels": blueprint.kernels().len(),
        "launches": blueprint.resolved().launches.len(),
    }))
}
