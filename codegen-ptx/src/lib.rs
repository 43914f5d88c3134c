//! Prints Kernweld kernels as PTX.
//!
//! Nothing is decided here: each statement becomes its own instruction or two, in order, with the
//! kernel's comments and nesting kept, so that a change in a schedule reads as a small diff.

mod compute;
mod control;
mod divergence;
mod memory;
mod operand;
mod printer;

use std::collections::HashSet;
use std::fmt::Write;

use kernweld_ir::kernel::VerifyError;
use kernweld_ir::{Arch, Kernel, Target};

/// The name of a block's shared memory, which no kernel can have.
const SHARED: &str = "$shared";

/// Kernels that cannot be printed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "each message documents its variant")]
pub enum Error {
    #[error("PTX is for NVIDIA targets from sm_75 on, and {0} is not one")]
    Target(Arch),
    #[error("two kernels of one module are named `{0}`")]
    DuplicateName(String),
    #[error(transparent)]
    Invalid(#[from] VerifyError),
}

/// Verifies `kernels` and prints them as one module, each as the entry of its name.
///
/// All shared memory is dynamic, so a launch gives its size.
pub fn emit(kernels: &[Kernel], target: &Target) -> Result<String, Error> {
    let Some(Target { arch: Arch::Sm(sm), .. }) = Target::for_arch(target.arch) else {
        return Err(Error::Target(target.arch));
    };
    let mut module = format!(".version {}\n.target sm_{sm}\n.address_size 64\n", isa_version(sm));
    if kernels.iter().any(memory::uses_shared) {
        _ = writeln!(module, "\n.extern .shared .align 16 .b8 {SHARED}[];");
    }
    let mut names = HashSet::new();
    for kernel in kernels {
        kernel.verify(target)?;
        if !names.insert(&kernel.name) {
            return Err(Error::DuplicateName(kernel.name.clone()));
        }
        printer::print(kernel, sm, &mut module);
    }
    Ok(module)
}

/// The oldest PTX that has all the features of an architecture, so that old drivers load it.
fn isa_version(sm: u16) -> &'static str {
    match sm {
        ..80 => "6.3",
        80..86 => "7.0",
        86..89 => "7.1",
        89 => "8.1",
        90..100 => "8.0",
        100..120 => "8.6",
        120.. => "8.7",
    }
}
