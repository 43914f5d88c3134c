//! What a function costs, found by building it.

use std::sync::OnceLock;

use kernweld_ir::graph::Func;
use kernweld_ir::kernel::{Access, Block, Builder, Op, Place, Stmt, Type};
use kernweld_ir::{DType, Target};

use super::{apply, register_type};

/// The price of one function of one element, on a target that has every optional instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Cost {
    /// About how many machine instructions run for ordinary operands.
    pub executed: u32,
    /// How many statements the kernel gains.
    pub emitted: u32,
}

/// The cost of [`apply`].
pub(crate) fn cost(func: Func, dtype: DType) -> Cost {
    static COSTS: [[OnceLock<Cost>; DType::ALL.len()]; Func::ALL.len()] =
        [const { [const { OnceLock::new() }; DType::ALL.len()] }; Func::ALL.len()];
    *COSTS[func as usize][dtype as usize].get_or_init(|| measure(func, dtype))
}

fn measure(func: Func, dtype: DType) -> Cost {
    let builder = Builder::new(Target::SM_90);
    let operand = |(index, name): (usize, &&str)| {
        let is_condition = func == Func::Where && index == 0;
        builder.param(*name, if is_condition { Type::Bool } else { register_type(dtype) })
    };
    let operands: Vec<_> = func.operands().iter().enumerate().map(operand).collect();
    let result = apply(func, dtype, &operands, false);
    builder.store(&[result], Access::new(Place::Shared(builder.i32(0).into()), 4));
    let mut body = builder.finish(func.name(), 0).body;
    // The store only kept the result alive.
    body.stmts.pop();
    let mut emitted = 0;
    body.walk(&mut |_| emitted += 1);
    Cost { executed: executed(&body), emitted }
}

/// Takes the cheaper side of each branch to be the usual one, and each loop to run once.
fn executed(block: &Block) -> u32 {
    let instructions = |stmt: &Stmt| match stmt {
        Stmt::If { then, otherwise, .. } => 1 + executed(then).min(executed(otherwise)),
        Stmt::Loop { body, .. } => 1 + executed(body),
        Stmt::Compute { op, result, .. } => {
            let words = result.ty.bytes().div_ceil(4) as u32;
            match op {
                Op::Bitcast => 0,
                // These become modifiers of their users' operands.
                Op::Neg | Op::Abs if result.ty.is_float() => 0,
                Op::Div | Op::Sqrt if result.ty.is_float() => 10 * words,
                Op::Div | Op::Rem => 20 * words * words,
                _ => words,
            }
        }
        _ => 1,
    };
    block.stmts.iter().map(instructions).sum()
}
