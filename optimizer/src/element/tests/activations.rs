//! Measures the activations that expand into inexact functions. `--nocapture` prints their errors.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

use fastrand::Rng;
use kernweld_ir::graph::{Draft, Func, Op, TensorType, Value};
use kernweld_ir::kernel::Val;
use kernweld_ir::{DType, Name, Target};

use super::accuracy::{error, inputs, values};
use super::skew::with_skews;
use super::{Mapping, reference};
use crate::element::{apply, cast, constant};

/// Far below zero the activations are tiny, and only their absolute error is held to a bound.
const LEAST_MEASURED: f64 = -3.0;

fn definition(func: Func, x: f64) -> f64 {
    let sigmoid = |x: f64| 1.0 / (1.0 + (-x).exp());
    match func {
        Func::Sigmoid => sigmoid(x),
        Func::Silu => x * sigmoid(x),
        Func::Gelu => x * sigmoid(2.0 * FRAC_2_PI.sqrt() * (x + 0.044715 * x.powi(3))),
        Func::GeluErf => x * libm::erfc(-x * FRAC_1_SQRT_2) / 2.0,
        _ => x.max(0.0) + (-x.abs()).exp().ln_1p(),
    }
}

/// A value of an elementwise expansion whose one input is `x`.
fn lower<'k>(draft: &Draft, value: Value, x: Val<'k>) -> Val<'k> {
    let node = draft.node(value);
    let operands: Vec<_> = node.operands.iter().map(|&operand| lower(draft, operand, x)).collect();
    let dtype = draft.node(*node.operands.last().unwrap_or(&value)).ty.dtype;
    match node.op {
        Op::Input(_) => x,
        Op::Constant(scalar) => constant(x.builder(), scalar),
        Op::Cast(to) => cast(operands[0], dtype, to),
        Op::Map(func) => apply(func, dtype, &operands, false),
        ref other => panic!("`{}` is not elementwise", other.name()),
    }
}

#[test]
fn activations_satisfy_the_evaluator_on_the_worst_hardware() {
    for dtype in [DType::F16, DType::BF16, DType::F32] {
        for func in [Func::Sigmoid, Func::Silu, Func::Softplus, Func::Gelu, Func::GeluErf] {
            let mut draft = Draft::unlimited();
            let input = draft.input(Name::new("x").unwrap(), TensorType::scalar(dtype)).unwrap();
            let result = kernweld_ops::expand(&mut draft, &Op::Map(func), &[input]);
            let ideal = Mapping::elementwise(Target::SM_90, (&[dtype], dtype), 1, |x| {
                lower(&draft, result, x[0])
            });
            let inputs = inputs(func, dtype, &mut Rng::with_seed(7));
            let (arguments, expected) = (values(&inputs[0]), reference(func, &inputs));
            let worst_of = |mapping: &Mapping| {
                let found = mapping.run(&inputs);
                if let Err(mismatch) = expected.check(&found) {
                    panic!("{} of {dtype}: {mismatch}", func.name());
                }
                let measured =
                    arguments.iter().zip(values(&found)).filter(|(x, _)| **x >= LEAST_MEASURED);
                measured
                    .map(|(&x, found)| error(dtype, found, definition(func, x)))
                    .fold(0.0, f64::max)
            };
            let errors: Vec<_> = with_skews(ideal).iter().map(worst_of).collect();
            let worst = errors.iter().copied().fold(0.0, f64::max);
            println!("{dtype} {:8} {:.2}, skewed {worst:.2}", func.name(), errors[0]);
        }
    }
}
