//! Branches and loops, as basic blocks.

use inkwell::basic_block::BasicBlock;
use kernweld_ir::kernel::{Block, Reg, Value};

use crate::Error;
use crate::function::{Function, Llvm};

impl<'c> Function<'_, 'c> {
    /// Appends both arms, and gives the values of the one that ran.
    pub fn branch(
        &mut self,
        condition: Value,
        then: impl FnOnce(&mut Self) -> Result<Vec<Llvm<'c>>, Error>,
        otherwise: impl FnOnce(&mut Self) -> Result<Vec<Llvm<'c>>, Error>,
    ) -> Result<Vec<Llvm<'c>>, Error> {
        let (condition, fork) = (self.value(condition)?.into_int_value(), self.current_block());
        let then_start = self.start_block("then");
        let (then_values, then_end) = (then(self)?, self.current_block());
        let else_start = self.start_block("else");
        let (else_values, else_end) = (otherwise(self)?, self.current_block());

        // An arm with nothing to do needs no block of its own.
        let is_idle = else_start.get_first_instruction().is_none();
        let join = if is_idle { else_start } else { self.new_block("") };
        join.set_name("join");
        self.builder.position_at_end(fork);
        self.builder.build_conditional_branch(condition, then_start, else_start)?;
        for end in [then_end, else_end].into_iter().filter(|&end| end != join) {
            self.builder.position_at_end(end);
            self.builder.build_unconditional_branch(join)?;
        }
        self.builder.position_at_end(join);
        let merge = |(then, otherwise): (Llvm<'c>, Llvm<'c>)| {
            let phi = self.builder.build_phi(then.get_type(), "")?;
            phi.add_incoming(&[
                (&then, then_end),
                (&otherwise, if is_idle { fork } else { else_end }),
            ]);
            Ok(phi.as_basic_value())
        };
        then_values.into_iter().zip(else_values).map(merge).collect()
    }

    /// Appends a loop, and gives what its body yielded last.
    pub fn repeat(
        &mut self,
        carried: &[Reg],
        initial: &[Value],
        body: &Block,
        again: Value,
    ) -> Result<Vec<Llvm<'c>>, Error> {
        let (initial, entry, head) =
            (self.values(initial)?, self.current_block(), self.new_block("loop"));
        self.builder.build_unconditional_branch(head)?;
        self.builder.position_at_end(head);
        let phis = initial.iter().map(|first| self.builder.build_phi(first.get_type(), ""));
        let phis = phis.collect::<Result<Vec<_>, _>>()?;
        self.define(carried, phis.iter().map(|phi| phi.as_basic_value()));

        let (next, latch, exit) = (self.block(body)?, self.current_block(), self.new_block("done"));
        for ((phi, first), next) in phis.iter().zip(&initial).zip(&next) {
            phi.add_incoming(&[(first, entry), (next, latch)]);
        }
        self.builder.build_conditional_branch(self.value(again)?.into_int_value(), head, exit)?;
        self.builder.position_at_end(exit);
        Ok(next)
    }

    /// Opens a block after all others, for the instructions that follow.
    pub fn start_block(&self, name: &str) -> BasicBlock<'c> {
        let block = self.new_block(name);
        self.builder.position_at_end(block);
        block
    }

    fn new_block(&self, name: &str) -> BasicBlock<'c> {
        self.context.append_basic_block(self.function, name)
    }

    fn current_block(&self) -> BasicBlock<'c> {
        self.builder.get_insert_block().expect("the function has an entry")
    }
}
