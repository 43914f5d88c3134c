//! `kernweld emit`.

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use kernweld::{Blueprint, Stage, Target};

use crate::Result;
use crate::inputs::Dims;
use crate::program::Program;

/// Print a program's code, which needs no GPU
#[derive(Args)]
#[command(after_help = "\
A dimension that is left open counts as large and aligned.

Examples:
  kernweld emit examples/bias_gelu.kw --target sm_80
  kernweld emit examples/softmax.kw --stage kernel --dim cols=1000
  kernweld emit examples/softmax.kw --target gfx942 --stage asm")]
pub struct Emit {
    #[command(flatten)]
    gpu: Gpu,
    /// The form to print [default: ptx for an sm target, and llvm for a gfx one]
    #[arg(long, value_parser = stages())]
    stage: Option<Stage>,
    #[command(flatten)]
    dims: Dims,
    #[command(flatten)]
    program: Program,
}

#[derive(Args)]
pub struct Gpu {
    /// The GPU to compile for, such as sm_80 or gfx942; `kernweld devices` lists them
    #[arg(long, default_value_t = Target::SM_90)]
    pub target: Target,
}

fn stages() -> impl TypedValueParser<Value = Stage> {
    PossibleValuesParser::new(Stage::ALL.map(Stage::name)).try_map(|name| name.parse::<Stage>())
}

impl Emit {
    pub fn run(self, report: &mut String) -> Result<()> {
        let (graph, target) = (self.program.graph()?, self.gpu.target);
        let blueprint =
            Blueprint::new(&graph, target, &self.program.options(), &self.dims.sizes()?)?;
        *report = blueprint.emit(self.stage.unwrap_or(Stage::native(&target)))?;
        Ok(())
    }
}
