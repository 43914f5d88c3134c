//! The text of the PTX, and what NVIDIA's assembler makes of it.

#[path = "../../ir/tests/corpus/mod.rs"]
mod corpus;

use std::path::Path;
use std::process::Command;

use kernweld_codegen_ptx::{Error, emit};
use kernweld_ir::kernel::{Access, Builder, Exchange, Place, Type, Val};
use kernweld_ir::{Arch, Kernel, Target};

#[test]
#[ignore = "needs ptxas"]
fn every_op_and_statement_assembles_without_local_memory() {
    for target in Target::ALL.iter().filter(|target| matches!(target.arch, Arch::Sm(_))) {
        let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("corpus_{target}.ptx"));
        std::fs::write(&path, emit(&corpus::kernels(target), target).unwrap()).unwrap();
        let output = Command::new(std::env::var_os("PTXAS").unwrap_or("ptxas".into()))
            .args([
                "--warn-on-local-memory-usage",
                "--warning-as-error",
                &format!("-arch={target}"),
            ])
            .args([&path, Path::new("-o"), &path.with_extension("cubin")])
            .output()
            .expect("ptxas is on the PATH or in $PTXAS");
        assert!(output.status.success(), "{target}: {}", String::from_utf8_lossy(&output.stderr));
    }
}

/// The kernels whose meaning lies in an operand's position or a modifier.
#[test]
fn subtle_kernels_match_their_snapshot() {
    let names = ["op_copysign", "op_pack_f16", "op_pack_e4m3", "control", "arguments", "peers"];
    let mut kernels = corpus::kernels(&Target::SM_90);
    kernels.retain(|kernel| names.contains(&&*kernel.name));
    insta::assert_snapshot!(emit(&kernels, &Target::SM_90).unwrap());
}

/// Whether a shuffle among eight lanes waits for the whole warp, where `place` puts it.
fn waits_for_whole_warp(place: impl for<'k> Fn(&'k Builder, &dyn Fn())) -> bool {
    let k = Builder::new(Target::SM_90);
    let sink = Access::new(Place::Global(k.param("sink", Type::Ptr).into()), 4);
    place(&k, &|| k.store(&[k.shuffle(Exchange::Xor, k.thread_index(), 1, 8)], sink.clone()));
    !emit(&[k.finish("shuffle", 64)], &Target::SM_90).unwrap().contains("%laneid")
}

#[test]
fn a_narrow_shuffle_names_its_group_only_where_the_warp_may_have_split() {
    fn count<'k>(k: &'k Builder, step: Val<'k>, body: &dyn Fn()) {
        k.for_range(k.i32(0), 100, step, &[], |_, _| {
            body();
            Vec::new()
        });
    }
    assert!(waits_for_whole_warp(|_, shuffle| shuffle()));
    assert!(waits_for_whole_warp(|k, shuffle| k.when(k.thread_index().lt(32), shuffle)));
    assert!(waits_for_whole_warp(|k, shuffle| count(k, (k.thread_index() >> 5) + 1, shuffle)));
    assert!(!waits_for_whole_warp(|k, shuffle| k.when(k.thread_index().lt(8), shuffle)));
    assert!(!waits_for_whole_warp(|k, shuffle| count(k, (k.thread_index() >> 3) + 1, shuffle)));
}

#[test]
fn refuses_other_vendors_repeated_names_and_broken_kernels() {
    let empty = Builder::new(Target::SM_90).finish("empty", 64);
    let refusal = |kernels: &[Kernel], target| emit(kernels, &target).unwrap_err();
    assert_eq!(refusal(&[], Target::GFX942), Error::Target(Arch::Gfx(0x942)));
    let twice = [empty.clone(), empty.clone()];
    assert_eq!(refusal(&twice, Target::SM_90), Error::DuplicateName("empty".into()));
    assert!(matches!(refusal(&[Kernel { threads: 1, ..empty }], Target::SM_90), Error::Invalid(_)));
}
