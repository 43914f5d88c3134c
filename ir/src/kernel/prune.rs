//! Removes the statements whose results nothing needs.

use super::{Block, Reg, Stmt, Value};

/// One backward walk suffices, because definitions precede their uses and a loop that stays keeps
/// all that it carries.
pub(super) fn remove_dead_code(body: &mut Block, registers: usize) {
    Liveness(vec![false; registers]).prune(body);
}

struct Liveness(Vec<bool>);

impl Liveness {
    fn prune(&mut self, block: &mut Block) {
        block.yields.iter().for_each(|&value| self.mark(value));
        block.stmts.reverse();
        block.stmts.retain_mut(|stmt| {
            let needed = self.is_needed(stmt);
            if needed {
                stmt.for_each_operand(|value| self.mark(value));
            }
            needed
        });
        block.stmts.reverse();
    }

    fn is_needed(&mut self, stmt: &mut Stmt) -> bool {
        let is_read = stmt.results().iter().any(|&reg| self.is_live(reg));
        if !is_read && !has_effect(stmt) {
            return matches!(stmt, Stmt::Comment(_));
        }
        match stmt {
            Stmt::If { then, otherwise, results, .. } => {
                for block in [&mut *then, &mut *otherwise] {
                    let mut read = results.iter().map(|&reg| self.is_live(reg));
                    block.yields.retain(|_| read.next() == Some(true));
                }
                results.retain(|&reg| self.is_live(reg));
                self.prune(then);
                self.prune(otherwise);
            }
            Stmt::Loop { body, again, .. } => {
                self.mark(*again);
                self.prune(body);
            }
            _ => {}
        }
        true
    }

    fn is_live(&self, reg: Reg) -> bool {
        self.0[reg.index as usize]
    }

    fn mark(&mut self, value: Value) {
        if let Value::Reg(reg) = value {
            self.0[reg.index as usize] = true;
        }
    }
}

fn has_effect(stmt: &Stmt) -> bool {
    let any = |block: &Block| block.stmts.iter().any(has_effect);
    match stmt {
        Stmt::Store { .. }
        | Stmt::Atomic { .. }
        | Stmt::Copy { .. }
        | Stmt::Prefetch(_)
        | Stmt::Sync(_) => true,
        Stmt::Load { access, .. } => access.order.is_some(),
        Stmt::If { then, otherwise, .. } => any(then) || any(otherwise),
        Stmt::Loop { body, .. } => any(body),
        _ => false,
    }
}
