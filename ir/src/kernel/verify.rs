//! Checks the invariants that back ends and the simulator rely on.

use super::{Access, AtomicOp, Block, Kernel, Op, Order, Place, Reg, Stmt, Sync, Type, Value};
use crate::Target;

/// An invariant of the Kernel IR.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "each message documents its variant")]
pub enum Rule {
    #[error("a block has whole warps, and its size and its cluster's are within the target's")]
    Geometry,
    #[error("names are identifiers, and comments are single lines of ASCII")]
    Text,
    #[error("parameters are not `bool` and fit in one launch")]
    Params,
    #[error("a register is defined once, with an index below the kernel's count")]
    SingleDefinition,
    #[error("a register is used after its definition, inside the same block, with its type")]
    Dominance,
    #[error("operands and results have the types that the statement takes")]
    Types,
    #[error("an access moves 1, 2 or 4 values of one type that fill it, and is at most 16 bytes")]
    AccessSize,
    #[error("an ordered access moves one word, in an order that suits its direction")]
    Ordering,
    #[error("a shuffle's width is a power of two within a warp")]
    Width,
    #[error("the target or the kernel's header has the feature that the statement needs")]
    Feature,
}

/// A kernel that breaks a rule, which is a bug in the compiler.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("kernel `{kernel}` at `{at}` breaks the rule that {rule}")]
pub struct VerifyError {
    /// The kernel's name.
    pub kernel: String,
    /// The statement, printed.
    pub at: String,
    /// What does not hold.
    pub rule: Rule,
}

impl Kernel {
    /// Checks that the kernel is well formed and that `target` can run it.
    pub fn verify(&self, target: &Target) -> Result<(), VerifyError> {
        let registers = vec![State::Undefined; self.registers as usize];
        let mut verifier = Verifier { kernel: self, target, registers, at: None };
        verifier.kernel().map_err(|rule| VerifyError {
            kernel: self.name.clone(),
            at: verifier.at.map_or("its header".into(), Stmt::to_string),
            rule,
        })
    }
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Undefined,
    Visible(Type),
    OutOfScope,
}

struct Verifier<'a> {
    kernel: &'a Kernel,
    target: &'a Target,
    registers: Vec<State>,
    at: Option<&'a Stmt>,
}

fn check(holds: bool, rule: Rule) -> Result<(), Rule> {
    if holds { Ok(()) } else { Err(rule) }
}

fn check_type(value: Value, expected: Type) -> Result<(), Rule> {
    check(value.ty() == expected, Rule::Types)
}

fn check_same_types(values: &[Value], regs: &[Reg]) -> Result<(), Rule> {
    check(values.iter().map(|value| value.ty()).eq(regs.iter().map(|reg| reg.ty)), Rule::Types)
}

impl<'a> Verifier<'a> {
    fn kernel(&mut self) -> Result<(), Rule> {
        let (kernel, target) = (self.kernel, self.target);
        let whole_warps = kernel.threads > 0 && kernel.threads.is_multiple_of(target.lanes);
        check(whole_warps && kernel.threads <= Target::MAX_THREADS, Rule::Geometry)?;
        check((1..=target.max_cluster).contains(&kernel.cluster), Rule::Geometry)?;
        check(!kernel.overlaps || target.features.overlapped_launch, Rule::Feature)?;
        check(kernel.param_layout().bytes <= Target::MAX_PARAM_BYTES, Rule::Params)?;
        check(crate::Name::new(&kernel.name).is_ok(), Rule::Text)?;
        for param in &kernel.params {
            check(crate::Name::new(&param.name).is_ok(), Rule::Text)?;
            check(param.reg.ty != Type::Bool, Rule::Params)?;
            self.define(&[param.reg])?;
        }
        self.block(&kernel.body, &[], None)
    }

    /// Checks a block that yields `results`, and at whose end `last` is read too.
    fn block(
        &mut self,
        block: &'a Block,
        results: &[Reg],
        last: Option<Value>,
    ) -> Result<(), Rule> {
        let holder = self.at;
        for stmt in &block.stmts {
            self.at = Some(stmt);
            let mut visible = true;
            stmt.for_each_operand(|value| visible &= self.is_visible(value));
            check(visible, Rule::Dominance)?;
            self.stmt(stmt)?;
            self.define(stmt.results())?;
        }
        self.at = holder;
        check(block.yields.iter().chain(&last).all(|&v| self.is_visible(v)), Rule::Dominance)?;
        block.stmts.iter().for_each(|stmt| self.hide(stmt.results()));
        check_same_types(&block.yields, results)
    }

    fn stmt(&mut self, stmt: &'a Stmt) -> Result<(), Rule> {
        let features = self.target.features;
        match stmt {
            Stmt::Comment(text) => {
                check(text.bytes().all(|c| matches!(c, b' '..=b'~')), Rule::Text)
            }
            Stmt::Compute { result, op, operands } => {
                let types: Vec<_> = operands.iter().map(|operand| operand.ty()).collect();
                check(op.accepts(&types, result.ty), Rule::Types)?;
                check(*op != Op::Offset || operands[2].as_const().is_some(), Rule::Types)?;
                check(op.is_available(features), Rule::Feature)
            }
            Stmt::Table { result, index } => {
                check(self.kernel.table_words > 0, Rule::Feature)?;
                check(result.ty == Type::U64 && index.ty() == Type::I32, Rule::Types)
            }
            Stmt::Load { results, access } => {
                let types: Vec<_> = results.iter().map(|reg| reg.ty).collect();
                self.access(access, &types, &[Order::Relaxed, Order::Acquire])
            }
            Stmt::Store { values, access } => {
                let types: Vec<_> = values.iter().map(|value| value.ty()).collect();
                self.access(access, &types, &[Order::Relaxed, Order::Release])
            }
            Stmt::Atomic { result, op, value, access } => {
                check_type(*value, result.ty)?;
                if let AtomicOp::SwapIfEqual(expected) = op {
                    check_type(*expected, result.ty)?;
                }
                let adds_floats = *op == AtomicOp::Add && result.ty.is_float();
                check(adds_floats || result.ty.is_integer(), Rule::Types)?;
                let (order, _) = access.order.ok_or(Rule::Ordering)?;
                self.access(access, &[result.ty], &[order])
            }
            Stmt::Prefetch(access) => {
                check(features.prefetch, Rule::Feature)?;
                check(matches!(access.place, Place::Global(_)), Rule::Types)?;
                self.access(access, &[Type::U32], &[])
            }
            Stmt::Copy { from, to } => {
                check(features.async_copy, Rule::Feature)?;
                check(matches!(from.place, Place::Global(_)) && to.ty() == Type::I32, Rule::Types)?;
                self.access(from, &vec![Type::U32; usize::from(from.bytes) / 4], &[])
            }
            Stmt::Shuffle { result, value, lane, width, .. } => {
                check(width.is_power_of_two() && *width <= self.target.lanes, Rule::Width)?;
                check(value.ty() == result.ty && result.ty.bytes() == 4, Rule::Types)?;
                check_type(*lane, Type::I32)
            }
            Stmt::Ballot { result, condition } => {
                check(result.ty == Type::U64 && condition.ty() == Type::Bool, Rule::Types)
            }
            Stmt::Sync(sync) => {
                let available = match sync {
                    Sync::Barrier | Sync::Fence(_) | Sync::Pause => true,
                    Sync::ClusterArrive | Sync::ClusterLeave | Sync::ClusterWait => {
                        self.kernel.cluster > 1
                    }
                    Sync::AwaitCopies => features.async_copy,
                    Sync::AwaitPrevious => self.kernel.overlaps,
                    Sync::AdmitNext => features.overlapped_launch,
                };
                check(available, Rule::Feature)
            }
            Stmt::If { condition, then, otherwise, results } => {
                check_type(*condition, Type::Bool)?;
                self.block(then, results, None)?;
                self.block(otherwise, results, None)
            }
            Stmt::Loop { carried, initial, body, again, results } => {
                check_type(*again, Type::Bool)?;
                check_same_types(initial, carried)?;
                check_same_types(initial, results)?;
                self.define(carried)?;
                self.block(body, results, Some(*again))?;
                self.hide(carried);
                Ok(())
            }
        }
    }

    fn access(&self, access: &Access, types: &[Type], orders: &[Order]) -> Result<(), Rule> {
        match access.place {
            Place::Global(pointer) => check_type(pointer, Type::Ptr)?,
            Place::Shared(offset) => check_type(offset, Type::I32)?,
            Place::Peer { rank, offset } => {
                check(self.kernel.cluster > 1, Rule::Feature)?;
                check(access.order.is_none(), Rule::Ordering)?;
                check(rank.ty() == Type::I32 && offset.ty() == Type::I32, Rule::Types)?;
            }
        }
        access.guard.map_or(Ok(()), |guard| check_type(guard, Type::Bool))?;
        let fills = match (types, usize::from(access.bytes)) {
            ([Type::I32 | Type::U32], 1 | 2) => true,
            ([first, ..], bytes @ (4 | 8 | 16)) => {
                *first != Type::Bool
                    && types.iter().all(|ty| ty == first)
                    && types.len() * first.bytes() == bytes
            }
            _ => false,
        };
        check(fills, Rule::AccessSize)?;
        let is_word = types.len() == 1 && access.bytes >= 4;
        check(
            access.order.is_none_or(|(order, _)| is_word && orders.contains(&order)),
            Rule::Ordering,
        )
    }

    fn define(&mut self, regs: &[Reg]) -> Result<(), Rule> {
        for reg in regs {
            let state = self.registers.get_mut(reg.index as usize);
            let state = state.filter(|state| **state == State::Undefined);
            *state.ok_or(Rule::SingleDefinition)? = State::Visible(reg.ty);
        }
        Ok(())
    }

    fn hide(&mut self, regs: &[Reg]) {
        regs.iter().for_each(|reg| self.registers[reg.index as usize] = State::OutOfScope);
    }

    fn is_visible(&self, value: Value) -> bool {
        let Value::Reg(reg) = value else { return true };
        self.registers.get(reg.index as usize) == Some(&State::Visible(reg.ty))
    }
}
