//! What LLVM makes of every op and statement.

#[path = "../../ir/tests/corpus/mod.rs"]
mod corpus;

use kernweld_codegen_amdgcn::{Error, assembly, code_object};
use kernweld_ir::kernel::{Access, Builder, Op, Place, Type};
use kernweld_ir::{Arch, Kernel, Target};

fn amd_targets() -> impl Iterator<Item = &'static Target> {
    Target::ALL.iter().filter(|target| matches!(target.arch, Arch::Gfx(_)))
}

/// A kernel that stores `x * y + z` and `x * w` as `f16`, rounding after each step.
fn multiply_then_add(target: &Target) -> Kernel {
    let k = Builder::new(*target);
    let data = k.param("data", Type::Ptr).offset(k.thread_index(), 16);
    let at = |bytes| Access::new(Place::Global(data.into()), bytes);
    let x = k.load(Type::F32, at(16)).to_vec();
    let pair = [x[0] * x[1] + x[2], x[0] * x[3]].map(Into::into);
    k.store(&[k.compute(Op::PackF16, &pair)], at(4));
    k.finish("multiply_then_add", 64)
}

#[test]
fn every_op_and_statement_compiles_and_links() {
    for target in amd_targets() {
        let object = code_object(&corpus::kernels(target), target).unwrap();
        let is_shared_object = object[16..18] == [3, 0];
        assert!(object.starts_with(b"\x7fELF") && is_shared_object, "{target}");
    }
}

#[test]
fn products_are_not_contracted_and_subnormals_are_kept() {
    for target in amd_targets() {
        let text = assembly(&[multiply_then_add(target)], target).unwrap();
        assert!(text.contains("_mul_f32") && text.contains("_add_f32"), "{text}");
        assert!(!text.contains("v_fma"), "{text}");
        for mode in ["denorm_mode_32 3", "denorm_mode_16_64 3", "round_mode_32 0"] {
            assert!(text.contains(&format!(".amdhsa_float_{mode}\n")), "{text}");
        }
        assert!(!text.contains('\0'));
    }
}

#[test]
fn threads_compile_at_once_to_equal_bytes() {
    let compile = || code_object(&[multiply_then_add(&Target::GFX942)], &Target::GFX942).unwrap();
    let first = compile();
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| (0..4).for_each(|_| assert_eq!(compile(), first)));
        }
    });
}

#[test]
fn refuses_other_vendors_repeated_names_and_broken_kernels() {
    let (target, kernel) = (Target::GFX942, multiply_then_add(&Target::GFX942));
    assert!(matches!(code_object(&[], &Target::SM_90), Err(Error::Target(Arch::Sm(90)))));
    let twice = [kernel.clone(), kernel.clone()];
    assert!(matches!(code_object(&twice, &target), Err(Error::DuplicateName(_))));
    assert!(matches!(
        code_object(&[Kernel { cluster: 2, ..kernel }], &target),
        Err(Error::Invalid(_))
    ));
}
