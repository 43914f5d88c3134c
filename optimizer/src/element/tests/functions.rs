//! Every primitive on every type, against the graph evaluator.

use fastrand::Rng;
use kernweld_ir::graph::{Func, Level};
use kernweld_ir::{DType, Target};

use super::samples::{edges, float, operands, sample_count};
use super::{Mapping, TARGETS, agree, real_types, reference, vector};
use crate::element::{apply, constant, cost, divide_all};

fn primitives(dtype: DType) -> impl Iterator<Item = Func> {
    let is_real = |func| !matches!(func, Func::Complex | Func::Real | Func::Imag);
    Func::ALL.iter().copied().filter(move |&func| {
        func.level() == Level::Primitive && func.accepts().contains(dtype) && is_real(func)
    })
}

#[test]
fn primitives_agree_with_the_evaluator() {
    let mut rng = Rng::with_seed(2);
    let mut failures = Vec::new();
    for dtype in real_types() {
        for func in primitives(dtype) {
            let mut dtypes = vec![dtype; func.operands().len()];
            if func == Func::Where {
                dtypes[0] = DType::Bool;
            }
            let inputs = operands(&dtypes, &mut rng);
            let expected = reference(func, &inputs);
            let types = (&dtypes[..], expected.to_array().dtype());
            for target in TARGETS {
                let mapping =
                    Mapping::elementwise(target, types, 2, |x| apply(func, dtype, x, false));
                if let Err(mismatch) = expected.check(&mapping.run(&inputs)) {
                    failures.push(format!("{} of {dtype} on {target}: {mismatch}", func.name()));
                }
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn constant_operands_take_short_cuts_to_the_same_results() {
    let mut rng = Rng::with_seed(3);
    for dtype in
        [DType::I8, DType::U32, DType::I64, DType::U64, DType::BF16, DType::F32, DType::F64]
    {
        let first = operands(&[dtype], &mut rng).remove(0);
        let funcs = [Func::Pow, Func::FloorDivide, Func::Remainder];
        for (func, second) in edges(dtype).into_iter().flat_map(|b| funcs.map(|func| (func, b))) {
            let mapping = Mapping::elementwise(Target::SM_90, (&[dtype], dtype), 1, |x| {
                apply(func, dtype, &[x[0], constant(x[0].builder(), second)], false)
            });
            let inputs = [first.clone(), vector(vec![second; first.len()])];
            if let Err(mismatch) = reference(func, &inputs).check(&mapping.run(&inputs[..1])) {
                panic!("{} by {second:?}: {mismatch}", func.name());
            }
        }
    }
}

#[test]
fn a_narrow_fma_rounds_once() {
    // Each product is a tie, which an addend too small for an `f32` sum has to break.
    for (dtype, b, expected) in [(DType::BF16, 87.0, 262.0), (DType::F16, 683.0, 2050.0)] {
        let inputs = [3.0, b, 1e-7].map(|value| vector([float(dtype, value)]));
        let mapping = Mapping::elementwise(Target::SM_90, (&[dtype; 3], dtype), 1, |x| {
            apply(Func::Fma, dtype, x, false)
        });
        assert_eq!(mapping.run(&inputs).get(0), float(dtype, expected));
    }
}

/// Two significands whose quotient is as near to a tie as any can be.
fn hard_quotient(rng: &mut Rng) -> [f32; 2] {
    loop {
        // Solves `tie * divisor = ±1` modulo 2^25 by Newton's method.
        let divisor = rng.u64(1 << 23..1 << 24) | 1;
        let refine = |x: u64, _| x.wrapping_mul(2u64.wrapping_sub(x.wrapping_mul(divisor)));
        let inverse = (0..4).fold(divisor, refine);
        let tie = if rng.bool() { inverse } else { inverse.wrapping_neg() } % (1 << 25);
        if tie >= 1 << 24 {
            return [((tie * divisor + 1) >> 25) as f32, divisor as f32];
        }
    }
}

#[test]
fn a_shared_reciprocal_divides_exactly() {
    let (mut rng, dtype) = (Rng::with_seed(4), DType::F32);
    let hard: Vec<_> = (0..sample_count()).map(|_| hard_quotient(&mut rng)).collect();
    let hard = [0, 1].map(|side| vector(hard.iter().map(|pair| pair[side].into())));
    for inputs in [&hard[..], &operands(&[dtype; 2], &mut rng)] {
        for count in [1, 4] {
            let mapping = Mapping::new(Target::SM_90, (&[dtype; 2], dtype), count, |x| {
                divide_all(&x[0], x[1][0])
            });
            for (at, found) in mapping.run(inputs).iter().enumerate() {
                let [a, b] = [inputs[0].get(at), inputs[1].get(at / count * count)];
                let exact = float(dtype, a.number().to_f64() / b.number().to_f64());
                assert!(agree(found, exact), "{a} / {b} gave {found}, not {exact}");
            }
        }
    }
}

#[test]
fn costs_count_the_usual_path_and_all_the_code() {
    let (add, sin) = (cost(Func::Add, DType::F32), cost(Func::Sin, DType::F32));
    assert_eq!((add.executed, add.emitted), (1, 1));
    assert_eq!(cost(Func::Mul, DType::BF16).executed, 2);
    assert!(sin.executed < 32 && sin.emitted > 64, "{sin:?}");
    for (func, budget) in [(Func::Exp, 10), (Func::Tanh, 16), (Func::Log1p, 28)] {
        assert!(cost(func, DType::F32).executed <= budget, "{:?}", cost(func, DType::F32));
    }
}
