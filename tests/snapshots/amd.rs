//! What LLVM makes of the snapshot programs and the benchmark's workloads.

use std::fs;
use std::path::Path;

use kernweld::ir::kernel::{Access, Place, Stmt, Type};
use kernweld::ir::{Arch, Kernel};
use kernweld::{Blueprint, Options, Stage, Target};
use kernweld_codegen_amdgcn::{assembly, code_object};
use object::LittleEndian;
use object::read::elf::{ElfFile64, ProgramHeader};
use rmpv::Value;

use crate::{assert_snapshots, program};

const CASES: &str = "snapshots/cases";
const WORKLOADS: &str = "../bench/workloads";

/// Calls `check` with a label and the kernels of each program in `folder`, for each target.
fn for_each_program(folder: &str, check: impl Fn(&str, &[Kernel], &Target)) {
    for entry in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(folder)).unwrap() {
        let path = entry.unwrap().path();
        let graph = program(&path);
        for target in Target::ALL.iter().filter(|target| matches!(target.arch, Arch::Gfx(_))) {
            let blueprint = Blueprint::new(&graph, *target, &Options::default(), &[]).unwrap();
            let label = format!("{} for {target}", path.file_name().unwrap().display());
            check(&label, blueprint.kernels(), target);
        }
    }
}

/// What a code object tells the loader about each of its kernels.
fn metadata(code_object: &[u8]) -> Vec<Value> {
    let elf = ElfFile64::<LittleEndian>::parse(code_object).unwrap();
    let mut segments = elf.elf_program_headers().iter();
    let notes = segments.find_map(|segment| segment.notes(LittleEndian, code_object).unwrap());
    let note = notes.unwrap().map(Result::unwrap).find(|note| note.name() == b"AMDGPU").unwrap();
    let root = rmpv::decode::read_value(&mut note.desc()).unwrap();
    root["amdhsa.kernels"].as_array().unwrap().clone()
}

fn number(map: &Value, key: &str) -> usize {
    map[key].as_u64().unwrap_or_else(|| panic!("{map} has no {key}")) as usize
}

/// Compiles and links `kernels`, and compares the loader's view of each with the runtime's.
fn check_code_object(label: &str, kernels: &[Kernel], target: &Target) {
    let described = metadata(&code_object(kernels, target).unwrap());
    assert_eq!(described.len(), kernels.len(), "{label}");
    for kernel in kernels {
        let is_it = |entry: &&Value| entry[".name"].as_str() == Some(&kernel.name);
        let (entry, layout) = (described.iter().find(is_it).unwrap(), kernel.param_layout());
        let params = kernel.params.iter().zip(layout.offsets).map(|(param, offset)| {
            let kind = if param.reg.ty == Type::Ptr { "global_buffer" } else { "by_value" };
            (offset, param.reg.ty.bytes(), kind)
        });
        let table = layout.table.map(|offset| (offset, layout.bytes - offset, "by_value"));
        let arguments = entry[".args"].as_array().unwrap().iter().map(|argument| {
            let kind = argument[".value_kind"].as_str().unwrap();
            (number(argument, ".offset"), number(argument, ".size"), kind)
        });
        assert_eq!(Vec::from_iter(arguments), Vec::from_iter(params.chain(table)), "{label}");
        let expected = [
            (".kernarg_segment_size", layout.bytes),
            (".wavefront_size", target.lanes as usize),
            (".max_flat_workgroup_size", kernel.threads as usize),
            (".group_segment_fixed_size", 0),
            // Scratch memory, which is where registers spill.
            (".private_segment_fixed_size", 0),
        ];
        for (key, value) in expected {
            assert_eq!(number(entry, key), value, "{key} of {} in {label}", kernel.name);
        }
    }
}

#[test]
fn llvm() {
    assert_snapshots("llvm", |graph| {
        Blueprint::new(graph, Target::GFX942, &Options::default(), &[])?.emit(Stage::Llvm)
    });
}

#[test]
fn cases_link_with_the_runtimes_arguments_and_no_spills() {
    for_each_program(CASES, check_code_object);
}

#[test]
fn workloads_link_with_the_runtimes_arguments_and_no_spills() {
    for_each_program(WORKLOADS, check_code_object);
}

#[test]
fn workloads_keep_their_16_byte_accesses() {
    let is_wide = |access: &Access| access.bytes == 16 && matches!(access.place, Place::Global(_));
    for_each_program(WORKLOADS, |label, kernels, target| {
        let mut stores_wide = false;
        for kernel in kernels {
            kernel.body.walk(&mut |stmt| {
                stores_wide |= matches!(stmt, Stmt::Store { access, .. } if is_wide(access));
            });
        }
        let text = assembly(kernels, target).unwrap();
        let width = if target.lanes == 64 { "dwordx4" } else { "b128" };
        let has = |direction| text.contains(&format!("global_{direction}_{width}"));
        // The others are bound by arithmetic or by the launch, and may be scheduled narrower.
        let is_memory_bound = !label.starts_with("nearest_centre") && !label.starts_with("small_");
        assert!(has("load") || !is_memory_bound, "{label} has no 16-byte load");
        assert!(has("store") || !stores_wide, "{label} has lost its 16-byte stores");
    });
}
