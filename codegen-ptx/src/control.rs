//! Branches, loops, and the exchanges between lanes that depend on how those split a warp.

use kernweld_ir::kernel::{Block, Exchange, Reg, Value};

use crate::operand::{Atom, Class};
use crate::printer::{Printer, instruction};

pub const LANES: u32 = 32;

impl Printer {
    pub fn branch(&mut self, condition: Value, then: &Block, otherwise: &Block, results: &[Reg]) {
        let (label, taken) = (self.label(), self.in_register(condition));
        results.iter().for_each(|&reg| _ = self.define(reg));
        let arm = |printer: &mut Self, block: &Block| {
            printer.nested(condition, |printer| {
                printer.block(block);
                printer.assign(results, &block.yields);
            });
        };
        if otherwise.stmts.is_empty() {
            self.assign(results, &otherwise.yields);
            self.line(format_args!("@!{taken} bra $end{label};"));
            arm(self, then);
        } else {
            self.line(format_args!("@!{taken} bra $else{label};"));
            arm(self, then);
            self.line(format_args!("bra $end{label};"));
            self.line(format_args!("$else{label}:"));
            arm(self, otherwise);
        }
        self.line(format_args!("$end{label}:"));
    }

    pub fn repeat(
        &mut self,
        carried: &[Reg],
        initial: &[Value],
        body: &Block,
        again: Value,
        results: &[Reg],
    ) {
        let label = self.label();
        for (&reg, &result) in carried.iter().zip(results) {
            let atom = self.define(reg);
            self.alias(result, atom);
        }
        self.assign(carried, initial);
        self.line(format_args!("$loop{label}:"));
        self.nested(again, |printer| {
            printer.line(format_args!(".pragma \"nounroll\";"));
            printer.block(body);
            let again = printer.sheltered(again, carried);
            printer.assign(carried, &body.yields);
            printer.line(format_args!("@{again} bra $loop{label};"));
        });
    }

    pub fn shuffle(&mut self, result: Reg, how: Exchange, value: Value, lane: Value, width: u32) {
        // The low byte bounds the source lane, and the next has the lane bits that pick the group.
        let (mode, bound) = match how {
            Exchange::Xor => ("bfly", LANES - 1),
            Exchange::Up => ("up", 0),
            Exchange::From => ("idx", LANES - 1),
        };
        let (groups, members) = (Atom::unsigned((LANES - width) << 8 | bound), self.members(width));
        let (value, lane) = (self.atom(value), self.atom(lane));
        instruction!(
            self,
            "shfl.sync.{mode}.b32",
            self.define(result),
            value,
            lane,
            groups,
            members
        );
    }

    pub fn ballot(&mut self, result: Reg, condition: Value) {
        let (condition, votes) = (self.in_register(condition), self.temporary(Class::Word));
        instruction!(self, "vote.sync.ballot.b32", votes, condition, Atom::int(-1));
        instruction!(self, "cvt.u64.u32", self.define(result), votes);
    }

    /// The lanes that a shuffle waits for. A mask that differs between lanes costs a run-time test
    /// for convergence, so it is the whole warp wherever that is sure to come.
    fn members(&mut self, width: u32) -> Atom {
        if width == LANES || self.converged {
            return Atom::int(-1);
        }
        let mask = self.temporary(Class::Word);
        instruction!(self, "mov.u32", mask, Atom::Symbol("%laneid"));
        instruction!(self, "and.b32", mask, mask, Atom::unsigned(LANES - width));
        instruction!(self, "shl.b32", mask, Atom::unsigned((1 << width) - 1), mask);
        mask
    }

    /// Prints what runs under `condition`, one level deeper.
    fn nested(&mut self, condition: Value, print: impl FnOnce(&mut Self)) {
        let outside = (self.depth, self.converged);
        self.depth += 1;
        self.converged &= !self.divergence.varies(condition);
        print(self);
        (self.depth, self.converged) = outside;
    }

    /// Moves all of `values` at once.
    fn assign(&mut self, to: &[Reg], values: &[Value]) {
        let mut moves = Vec::with_capacity(to.len());
        for (index, (&reg, &value)) in to.iter().zip(values).enumerate() {
            let from = match self.atom(value) {
                same if same == self.atom(reg) => continue,
                Atom::Register(..) => self.sheltered(value, &to[..index]),
                immediate => immediate,
            };
            moves.push((reg, from));
        }
        moves.into_iter().for_each(|(reg, from)| self.mov(reg.ty, self.atom(reg), from));
    }

    /// A register that still holds `value` when `overwritten` have changed.
    fn sheltered(&mut self, value: Value, overwritten: &[Reg]) -> Atom {
        let is_lost = overwritten.iter().any(|&reg| self.atom(reg) == self.atom(value));
        if is_lost { self.snapshot(value) } else { self.in_register(value) }
    }

    fn label(&mut self) -> u32 {
        self.labels += 1;
        self.labels
    }
}
