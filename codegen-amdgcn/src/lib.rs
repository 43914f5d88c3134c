//! Compiles Kernweld kernels to AMDGPU code objects, through LLVM.
//!
//! Each statement becomes its own few LLVM instructions, and no pass of LLVM's optimizer runs: the
//! schedule and the arithmetic are already settled. No instruction has a fast-math flag, so
//! division and square roots are IEEE, subnormals are kept, and nothing is contracted.
//!
//! In a code object, each kernel is the symbol of its name. Its arguments are exactly
//! [`Kernel::param_layout`], with no hidden ones, and all its shared memory is dynamic.
//!
//! The crate is empty without the feature `llvm`.

#![cfg(feature = "llvm")]

mod compute;
mod control;
mod exchange;
mod function;
mod link;
mod memory;

use std::sync::{Once, PoisonError};

use inkwell::OptimizationLevel;
use inkwell::builder::BuilderError;
use inkwell::context::Context;
use inkwell::module::{FlagBehavior, Module};
use inkwell::passes::PassBuilderOptions;
use inkwell::support::LLVMString;
use inkwell::targets::{self, CodeModel, FileType, RelocMode, TargetMachine, TargetTriple};
use inkwell::values::InstructionValueError;
use kernweld_ir::kernel::VerifyError;
use kernweld_ir::{Arch, Kernel, Target};

/// One format older than LLVM's default, so that more releases of ROCm load it.
const CODE_OBJECT_VERSION: u64 = 500;

/// Kernels that cannot be compiled.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each message documents its variant")]
pub enum Error {
    #[error("{0} is not one of the AMD targets")]
    Target(Arch),
    #[error("two kernels of one module are named `{0}`")]
    DuplicateName(String),
    #[error(transparent)]
    Invalid(#[from] VerifyError),
    #[error("LLVM refuses the kernels, which is a bug in Kernweld: {0}")]
    Llvm(String),
    #[error("the linker cannot use the temporary folder: {0}")]
    TemporaryFile(#[from] std::io::Error),
}

macro_rules! from_llvm {
    ($($source:ty),*) => {$(
        impl From<$source> for Error {
            fn from(error: $source) -> Self {
                Self::Llvm(error.to_string())
            }
        }
    )*};
}

from_llvm!(LLVMString, BuilderError, InstructionValueError);

/// `kernels` as one module of LLVM IR, which LLVM's verifier has passed.
pub fn llvm_ir(kernels: &[Kernel], target: &Target) -> Result<String, Error> {
    with_module(kernels, target, |module, _| Ok(module.to_string()))
}

/// `kernels` as assembly, followed by the metadata that the loader reads.
pub fn assembly(kernels: &[Kernel], target: &Target) -> Result<String, Error> {
    let text = compile(kernels, target, FileType::Assembly)?;
    Ok(String::from_utf8_lossy(&text).into_owned())
}

/// `kernels` as a linked code object, for `hipModuleLoadData`.
pub fn code_object(kernels: &[Kernel], target: &Target) -> Result<Vec<u8>, Error> {
    link::link(&compile(kernels, target, FileType::Object)?)
}

/// The version of the LLVM in use, on which the code depends.
pub fn llvm_version() -> String {
    let (major, minor, patch) = inkwell::support::get_llvm_version();
    format!("{major}.{minor}.{patch}")
}

fn compile(kernels: &[Kernel], target: &Target, output: FileType) -> Result<Vec<u8>, Error> {
    with_module(kernels, target, |module, machine| {
        // Finds which of the launch's hidden inputs go unused, so that none is set up.
        module.run_passes("amdgpu-attributor", machine, PassBuilderOptions::create())?;
        Ok(machine.write_to_memory_buffer(module, output)?.as_slice().to_vec())
    })
}

fn with_module<T>(
    kernels: &[Kernel],
    target: &Target,
    finish: impl FnOnce(&Module, &TargetMachine) -> Result<T, Error>,
) -> Result<T, Error> {
    // The named target's features are the ones that there are instructions for.
    let named = Target::for_arch(target.arch).filter(|named| matches!(named.arch, Arch::Gfx(_)));
    let target = named.ok_or(Error::Target(target.arch))?;
    let _compiling = link::LLVM_GLOBALS.read().unwrap_or_else(PoisonError::into_inner);
    let (machine, context) = (machine(target.arch)?, Context::create());
    let module = context.create_module("kernweld");
    module.set_triple(&machine.get_triple());
    module.set_data_layout(&machine.get_target_data().get_data_layout());
    let version = context.i32_type().const_int(CODE_OBJECT_VERSION, false);
    module.add_basic_value_flag("amdhsa_code_object_version", FlagBehavior::Error, version);
    for kernel in kernels {
        kernel.verify(&target)?;
        if module.get_function(&kernel.name).is_some() {
            return Err(Error::DuplicateName(kernel.name.clone()));
        }
        function::define(&context, &module, kernel, &target)?;
    }
    module.verify()?;
    finish(&module, &machine)
}

fn machine(arch: Arch) -> Result<TargetMachine, Error> {
    static REGISTER: Once = Once::new();
    REGISTER.call_once(|| targets::Target::initialize_amd_gpu(&Default::default()));
    let (triple, level) = (TargetTriple::create("amdgcn-amd-amdhsa"), OptimizationLevel::Default);
    targets::Target::from_triple(&triple)?
        .create_target_machine(
            &triple,
            &arch.to_string(),
            "",
            level,
            RelocMode::PIC,
            CodeModel::Default,
        )
        .ok_or(Error::Target(arch))
}
