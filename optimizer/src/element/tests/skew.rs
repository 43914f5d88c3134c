//! Pushes the hardware's approximations, which the simulator rounds ideally, to their worst.

use kernweld_ir::Kernel;
use kernweld_ir::kernel::{Const, Op, Reg, Stmt, Type, Value};

use super::Mapping;

/// `ideal`, then each distinct way of skewing it.
pub fn with_skews(ideal: Mapping) -> Vec<Mapping> {
    let mut mappings = vec![ideal];
    for signs in [[1, 1], [1, -1], [-1, 1], [-1, -1]] {
        let variant = skewed(mappings[0].clone(), signs);
        if !mappings.contains(&variant) {
            mappings.push(variant);
        }
    }
    mappings
}

/// Appends an operation to a finished kernel.
fn append(kernel: &mut Kernel, op: Op, operands: &[Value], ty: Type) -> Value {
    let result = Reg { index: kernel.registers, ty };
    kernel.registers += 1;
    kernel.body.stmts.push(Stmt::Compute { result, op, operands: operands.into() });
    result.into()
}

/// The mapping as a card at the edge of its specification would run it. The signs say which way
/// its reciprocals err, and which way its other approximations do.
fn skewed(mut mapping: Mapping, [reciprocal_sign, sign]: [i32; 2]) -> Mapping {
    let kernel = &mut mapping.kernel;
    let int = |int: i32| Value::from(Const::int(Type::I32, int.into()));
    let real = |real: f64| Value::from(Const::float(Type::F32, real));
    for stmt in std::mem::take(&mut kernel.body.stmts) {
        let (result, op, operands) = match stmt {
            Stmt::Compute { result, op, operands } if op.is_approximate() => (result, op, operands),
            exact => {
                kernel.body.stmts.push(exact);
                continue;
            }
        };
        let mut emit = |op, operands: &[Value], ty| append(kernel, op, operands, ty);
        let nearest = emit(op, &operands, Type::F32);
        let bits = emit(Op::Bitcast, &[nearest], Type::I32);
        let steps = if op == Op::FastReciprocal { reciprocal_sign } else { 2 * sign };
        let moved = emit(Op::Add, &[bits, int(steps)], Type::I32);
        let mut moved = emit(Op::Bitcast, &[moved], Type::F32);
        if op == Op::FastLog2 {
            let size = emit(Op::Abs, &[nearest], Type::F32);
            let near_one = emit(Op::Lt, &[size, real(1.0)], Type::Bool);
            let offset = emit(Op::Add, &[nearest, real(f64::from(sign) / 4194304.0)], Type::F32);
            moved = emit(Op::Select, &[near_one, offset, moved], Type::F32);
        }
        // Zeros, infinities and the default NaN stay as they are, and so does the value at 0 or 1.
        let fraction = emit(Op::And, &[bits, int(0x3f_ffff)], Type::I32);
        let is_round = emit(Op::Eq, &[fraction, int(0)], Type::Bool);
        let operands = [is_round, nearest, moved].into_iter().collect();
        kernel.body.stmts.push(Stmt::Compute { result, op: Op::Select, operands });
    }
    mapping
}
