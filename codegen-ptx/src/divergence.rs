//! Finds the values that may differ between the lanes of a warp.

use kernweld_ir::Kernel;
use kernweld_ir::kernel::{Op, Reg, Stmt, Value};

use crate::control::LANES;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Spread {
    Uniform,
    /// The thread's index, whose upper bits are uniform.
    ThreadIndex,
    Varying,
}

pub struct Divergence(Vec<Spread>);

impl Divergence {
    /// Starts from all uniform, and widens until what loops carry has settled.
    pub fn of(kernel: &Kernel) -> Self {
        let mut divergence = Self(vec![Spread::Uniform; kernel.registers as usize]);
        let mut widened = true;
        while std::mem::take(&mut widened) {
            kernel.body.walk(&mut |stmt| widened |= divergence.visit(stmt));
        }
        divergence
    }

    pub fn varies(&self, value: Value) -> bool {
        self.spread(value) != Spread::Uniform
    }

    fn spread(&self, value: Value) -> Spread {
        match value {
            Value::Reg(reg) => self.0[reg.index as usize],
            Value::Const(_) => Spread::Uniform,
        }
    }

    /// Widens the results of `stmt`, and tells whether any changed.
    fn visit(&mut self, stmt: &Stmt) -> bool {
        let mut widened = false;
        match stmt {
            Stmt::If { condition, then, otherwise, results } => {
                for ((result, &a), &b) in results.iter().zip(&then.yields).zip(&otherwise.yields) {
                    widened |= self.widen(&[*result], self.merge([*condition, a, b]));
                }
            }
            Stmt::Loop { carried, initial, body, again, results } => {
                for (at, (&first, &next)) in initial.iter().zip(&body.yields).enumerate() {
                    let spread = self.merge([*again, first, next]);
                    widened |= self.widen(&[carried[at], results[at]], spread);
                }
            }
            _ => widened = self.widen(stmt.results(), self.result(stmt)),
        }
        widened
    }

    fn result(&self, stmt: &Stmt) -> Spread {
        match stmt {
            Stmt::Compute { op: Op::ThreadIndex, .. } => Spread::ThreadIndex,
            Stmt::Compute { op: Op::Bitcast, operands, .. } => self.spread(operands[0]),
            Stmt::Compute { op, operands, .. } if self.drops_lane(*op, operands) => Spread::Uniform,
            Stmt::Ballot { .. } => Spread::Uniform,
            Stmt::Load { access, .. } | Stmt::Atomic { access, .. } if access.order.is_some() => {
                Spread::Varying
            }
            _ => {
                let mut spread = Spread::Uniform;
                stmt.for_each_operand(|value| spread = spread.max(self.merge([value])));
                spread
            }
        }
    }

    /// Whether the operation sees no more of the thread's index than which warp it is in.
    fn drops_lane(&self, op: Op, operands: &[Value]) -> bool {
        let &[thread, Value::Const(constant)] = operands else { return false };
        let keeps_warps = match op {
            Op::Shr => constant.bits() >= LANES.ilog2().into(),
            Op::Div | Op::Lt => constant.bits().is_multiple_of(LANES.into()),
            _ => false,
        };
        keeps_warps && constant.ty().is_integer() && self.spread(thread) == Spread::ThreadIndex
    }

    fn merge<const N: usize>(&self, values: [Value; N]) -> Spread {
        if values.iter().any(|&v| self.varies(v)) { Spread::Varying } else { Spread::Uniform }
    }

    fn widen(&mut self, regs: &[Reg], spread: Spread) -> bool {
        regs.iter().fold(false, |widened, reg| {
            let known = &mut self.0[reg.index as usize];
            let before = std::mem::replace(known, spread.max(*known));
            widened | (before != *known)
        })
    }
}
