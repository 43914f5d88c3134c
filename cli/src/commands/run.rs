//! `kernweld run`.

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use clap::Args;
use kernweld::{Array, Graph, Tensor};

use crate::data::npy;
use crate::inputs::{Inputs, SMALL_ELEMENTS, Uploaded};
use crate::program::Runnable;
use crate::{Error, Result, text};

/// Run a program, and summarize or save its outputs
#[derive(Args)]
#[command(after_help = "\
Examples:
  kernweld run examples/add_rmsnorm.kw --random --dim rows=64 --check
  kernweld run examples/softmax.kw --input 'x=[[1,2],[3,4]]'
  kernweld run model.kw --input x=x.npy --input weight=model.safetensors:norm.weight --out results")]
pub struct Run {
    #[command(flatten)]
    inputs: Inputs,
    /// Write each output to DIR/NAME.npy, with bf16 and 8-bit floats widened to f32
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Compare the outputs with the evaluator's, which computes each op from its definition
    #[arg(long)]
    check: bool,
    #[command(flatten)]
    program: Runnable,
}

impl Run {
    pub fn run(self, report: &mut String) -> Result<()> {
        let (device, graph) = (self.inputs.device()?, self.program.graph()?);
        let (inputs, dims) = self.inputs.read(&graph, SMALL_ELEMENTS)?;
        write!(report, "{}{}", text::device(&device), text::sizes(&graph, &dims))?;

        let uploaded = Uploaded::new(&device, &inputs)?;
        let arguments = uploaded.arguments();
        let outputs =
            self.program.compile(&device, &graph, &arguments, report)?.call(&arguments)?;
        device.synchronize()?;
        let outputs: Vec<_> = outputs.iter().map(Tensor::download).collect::<Result<_, _>>()?;
        for (name, output) in graph.outputs().keys().zip(&outputs) {
            writeln!(report, "{name}: {}", text::summary(output))?;
        }
        if let Some(folder) = &self.out {
            save(folder, &graph, &outputs, report)?;
        }
        if self.check {
            check(&graph, &inputs, &outputs, report)?;
        }
        Ok(())
    }
}

fn save(folder: &Path, graph: &Graph, outputs: &[Array], report: &mut String) -> Result<()> {
    let failed = |action, path: &Path, cause| Error::File { action, path: path.to_owned(), cause };
    fs::create_dir_all(folder).map_err(|cause| failed("make the folder", folder, cause))?;
    for (name, output) in graph.outputs().keys().zip(outputs) {
        let path = folder.join(format!("{name}.npy"));
        npy::write(&path, output).map_err(|cause| failed("write", &path, cause))?;
        writeln!(report, "wrote {}", path.display())?;
    }
    Ok(())
}

fn check(graph: &Graph, inputs: &[Array], outputs: &[Array], report: &mut String) -> Result<()> {
    let references = kernweld::evaluate(graph, inputs)?;
    let mut mismatches = Vec::new();
    for ((name, output), reference) in graph.outputs().keys().zip(outputs).zip(references) {
        if let Err(mismatch) = reference.check(output) {
            mismatches.push(format!("`{name}`: {mismatch}"));
        }
        let percent = 100.0 * reference.unchecked_share();
        if percent >= 1.0 {
            writeln!(
                report,
                "note: {percent:.0}% of `{name}` is too sensitive to rounding for the check to say much"
            )?;
        }
    }
    if !mismatches.is_empty() {
        return Err(Error::Check(mismatches));
    }
    Ok(writeln!(report, "check passed: every output agrees with the evaluator")?)
}
