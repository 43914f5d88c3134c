//! Maps and casts, for elements of any type.

use kernweld_ir::graph::{Func, Returns};
use kernweld_ir::{DType, Kind, Number, Scalar};

use super::estimate::{Estimate, Float, Int, MAX_OPERANDS};
use super::tensor::Tensor;
use super::walk::Walk;
use super::{complex, integer, real};

/// Applies `func` across operands that broadcast to `shape`.
pub(super) fn map(func: Func, operands: &[&Tensor], dtype: DType, shape: &[usize]) -> Tensor {
    let walks: Vec<_> = operands.iter().map(|x| Walk::broadcast(&x.shape, shape)).collect();
    let operand_type = operands[operands.len() - 1].dtype;
    Tensor::from_fn(dtype, shape, |position| {
        apply(func, operand_type, |which| operands[which].get(walks[which].offset(position)))
    })
}

/// Applies `func` to elements of type `dtype`, which `operand` gives by their number.
pub(super) fn apply(func: Func, dtype: DType, operand: impl Fn(usize) -> Estimate) -> Estimate {
    let arity = func.operands().len();
    let result = match (func, dtype.kind()) {
        (Func::Fill, _) => operand(1),
        (Func::Where, _) => {
            let condition = operand(0).int();
            let chosen = |truth: i128| operand(if truth == 1 { 1 } else { 2 });
            let nominal = chosen(condition.value);
            if condition.low == condition.high {
                nominal
            } else {
                nominal.or(chosen(1 - condition.value))
            }
        }
        (Func::Complex, _) => Estimate::Complex([operand(0).real(), operand(1).real()]),
        (_, Kind::Complex) => {
            complex::apply(func, dtype, &first(arity, |n| operand(n).parts())[..arity])
        }
        (_, Kind::Float | Kind::Float8) => {
            let operands = &first(arity, |n| operand(n).real())[..arity];
            Estimate::Float(with_either_nan_sign(
                func,
                operands,
                real::apply(func, dtype, operands),
            ))
        }
        _ => {
            Estimate::Int(integer::apply(func, dtype, &first(arity, |n| operand(n).int())[..arity]))
        }
    };
    match result {
        Estimate::Float(truth) if func.returns() == Returns::Bool => to_integer(truth, DType::Bool),
        _ => result,
    }
}

/// An array whose first `count` items are `item(0)`, `item(1)` and so on.
fn first<T: Copy>(count: usize, item: impl Fn(usize) -> T) -> [T; MAX_OPERANDS] {
    let mut items = [item(0); MAX_OPERANDS];
    for (index, slot) in items.iter_mut().enumerate().take(count).skip(1) {
        *slot = item(index);
    }
    items
}

/// Any NaN stands for any other, so what reads its sign may find either.
fn with_either_nan_sign(func: Func, operands: &[Float], result: Float) -> Float {
    match func {
        Func::SignBit if operands[0].nan => result.or(0.0).or(1.0),
        Func::CopySign if operands[1].nan => result.or(result.map(|float| -float)),
        _ => result,
    }
}

/// Converts an element of type `from` to type `to`.
pub(super) fn cast(element: Estimate, from: DType, to: DType) -> Estimate {
    let rounded = |number| Scalar::new(to.real(), number).number().to_f64();
    let parts = match (element, to.kind()) {
        _ if from == to => return element,
        (_, Kind::Bool) => {
            return apply(Func::NotEqual, from, |n| [element, Estimate::zero(from)][n]);
        }
        (Estimate::Int(int), Kind::Signed | Kind::Unsigned) => {
            return Estimate::Int(int.wrapped(to));
        }
        (_, Kind::Signed | Kind::Unsigned) => return to_integer(element.real(), to),
        (Estimate::Int(Int { value, low, high }), _) => {
            let [value, low, high] = [value, low, high].map(|int| rounded(Number::Int(int)));
            [Float { value, low, high, nan: false }, 0.0.into()]
        }
        // Storing rounds, but does not saturate.
        (_, Kind::Float8) => element.parts().map(|x| x.map(|float| rounded(Number::Float(float)))),
        _ => element.parts(),
    };
    if to.is_complex() { Estimate::Complex(parts) } else { Estimate::Float(parts[0]) }
}

fn to_integer(float: Float, dtype: DType) -> Estimate {
    let convert = |float| Estimate::exact(Scalar::new(dtype, Number::Float(float)).number());
    let nominal = convert(float.value);
    if float.is_exact() {
        return nominal;
    }
    let numbers = nominal.or(convert(float.low)).or(convert(float.high));
    if float.nan { numbers.or(convert(f64::NAN)) } else { numbers }
}
