//! Flattens a kernel's tree of statements into a list of instructions with jumps.

use indexmap::IndexSet;
use kernweld_ir::Kernel;
use kernweld_ir::kernel::{
    Access, AtomicOp, Block, Evaluator, Exchange, Op, Order, Place, Reg, Scope, Stmt, Sync, Type,
    Value,
};
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

use super::slots::{self, Slot};

#[derive(Debug)]
pub struct Program {
    pub code: Vec<Instruction>,
    /// The bits of the uniform slots that follow the parameters.
    pub constants: Vec<u64>,
    /// How many registers of its own a warp has.
    pub slots: usize,
    /// The size of the smallest write to global memory.
    pub global_grain: usize,
    /// The size of the smallest write to shared memory.
    pub shared_grain: usize,
}

#[derive(Debug)]
pub struct Instruction {
    pub action: Action,
    pub inputs: SmallVec<[Slot; 3]>,
    /// Own slots. Only `Assign` and `Repeat` keep what the inactive lanes hold in them.
    pub outputs: SmallVec<[u32; 4]>,
    /// The position of its statement in a walk of the kernel.
    pub statement: u32,
}

/// What an instruction does. Its inputs are its statement's operands, in order.
#[derive(Clone, Copy, Debug)]
pub enum Action {
    ThreadIndex,
    BlockIndex,
    Compute(Evaluator),
    /// An integer division or remainder, whose operands are checked first.
    Divide(Evaluator, Type),
    Table,
    Load(Transfer, Type),
    Store(Transfer, Type),
    Atomic(Transfer, Type, AtomicOp),
    Copy(Transfer),
    Shuffle {
        exchange: Exchange,
        width: u32,
    },
    Ballot,
    Sync(Sync),
    /// Copies the inputs to the outputs.
    Assign,
    /// Narrows the mask to the lanes whose input holds, or jumps to the `Else` if there are none.
    If {
        otherwise: usize,
    },
    /// Switches to the remaining lanes, or jumps to the `EndIf` if there are none.
    Else {
        end: usize,
    },
    EndIf,
    /// Saves the mask for the `Repeat` at `end`.
    Loop {
        end: usize,
    },
    /// Copies all inputs but the first to the outputs at once, and jumps back with the lanes whose
    /// first input holds. If the loop `polls` memory, it may be waiting for another thread.
    Repeat {
        start: usize,
        polls: bool,
    },
}

/// The fixed part of an [`Access`]. Its base, rank and guard are the instruction's last inputs.
#[derive(Clone, Copy, Debug)]
pub struct Transfer {
    pub space: Space,
    pub displacement: i32,
    pub bytes: usize,
    pub guarded: bool,
    pub order: Option<(Order, Scope)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    Global,
    Shared,
    Peer,
}

impl From<&Access> for Transfer {
    fn from(access: &Access) -> Self {
        let space = match access.place {
            Place::Global(_) => Space::Global,
            Place::Shared(_) => Space::Shared,
            Place::Peer { .. } => Space::Peer,
        };
        let &Access { displacement, bytes, guard, order, .. } = access;
        Self { space, displacement, bytes: bytes.into(), guarded: guard.is_some(), order }
    }
}

impl Program {
    pub fn flatten(kernel: &Kernel) -> Self {
        let mut flattener = Flattener {
            code: Vec::new(),
            homes: (0..kernel.registers).map(Slot::Own).collect(),
            params: kernel.params.len(),
            constants: IndexSet::default(),
            statements: 0,
            polls: 0,
        };
        for (index, param) in kernel.params.iter().enumerate() {
            flattener.homes[param.reg.index as usize] = Slot::Uniform(index as u32);
        }
        flattener.block(&kernel.body);
        let Flattener { mut code, constants, .. } = flattener;
        Self {
            constants: constants.into_iter().collect(),
            slots: slots::assign(&mut code, kernel.registers as usize),
            global_grain: smallest_write(&code, true),
            shared_grain: smallest_write(&code, false),
            code,
        }
    }
}

fn smallest_write(code: &[Instruction], global: bool) -> usize {
    let sizes = code.iter().filter_map(|instruction| match instruction.action {
        Action::Store(to, _) | Action::Atomic(to, ..) => {
            ((to.space == Space::Global) == global).then_some(to.bytes)
        }
        Action::Copy(from) => (!global).then_some(from.bytes),
        _ => None,
    });
    sizes.fold(16, usize::min)
}

struct Flattener {
    code: Vec<Instruction>,
    /// Where each register of the kernel lives.
    homes: Vec<Slot>,
    params: usize,
    constants: IndexSet<u64, FxBuildHasher>,
    statements: u32,
    /// How many ordered reads have been seen.
    polls: u32,
}

impl Flattener {
    fn block(&mut self, block: &Block) {
        block.stmts.iter().for_each(|stmt| self.stmt(stmt));
    }

    fn stmt(&mut self, stmt: &Stmt) {
        let statement = self.statements;
        self.statements += 1;
        let action = match stmt {
            Stmt::Comment(_) | Stmt::Prefetch(_) => return,
            Stmt::Compute { op: Op::ThreadIndex, .. } => Action::ThreadIndex,
            Stmt::Compute { op: Op::BlockIndex, .. } => Action::BlockIndex,
            Stmt::Compute { op: Op::Bitcast, result, operands } => {
                self.homes[result.index as usize] = self.slot(operands[0]);
                return;
            }
            Stmt::Compute { result, op, operands } => {
                let types: SmallVec<[_; 3]> = operands.iter().map(|operand| operand.ty()).collect();
                let evaluator = op.evaluator(&types, result.ty);
                match op {
                    Op::Div | Op::Rem if result.ty.is_integer() => {
                        Action::Divide(evaluator, result.ty)
                    }
                    _ => Action::Compute(evaluator),
                }
            }
            Stmt::Table { .. } => Action::Table,
            Stmt::Load { results, access } => {
                self.polls += u32::from(access.order.is_some());
                Action::Load(access.into(), results[0].ty)
            }
            Stmt::Store { values, access } => Action::Store(access.into(), values[0].ty()),
            Stmt::Atomic { result, op, access, .. } => {
                self.polls += 1;
                Action::Atomic(access.into(), result.ty, *op)
            }
            Stmt::Copy { from, .. } => Action::Copy(from.into()),
            &Stmt::Shuffle { exchange, width, .. } => Action::Shuffle { exchange, width },
            Stmt::Ballot { .. } => Action::Ballot,
            Stmt::Sync(sync) => Action::Sync(*sync),
            Stmt::If { condition, then, otherwise, results } => {
                let fork = self.push(Action::If { otherwise: 0 }, &[*condition], &[], statement);
                self.block(then);
                self.assign(&then.yields, results, statement);
                let switch = self.push(Action::Else { end: 0 }, &[], &[], statement);
                self.block(otherwise);
                self.assign(&otherwise.yields, results, statement);
                let end = self.push(Action::EndIf, &[], &[], statement);
                self.code[fork].action = Action::If { otherwise: switch };
                self.code[switch].action = Action::Else { end };
                return;
            }
            Stmt::Loop { carried, initial, body, again, results } => {
                self.assign(initial, carried, statement);
                let entry = self.push(Action::Loop { end: 0 }, &[], &[], statement);
                let polls_before = self.polls;
                self.block(body);
                let repeat = Action::Repeat { start: entry + 1, polls: self.polls > polls_before };
                let inputs = [&[*again], &body.yields[..]].concat();
                let end = self.push(repeat, &inputs, carried, statement);
                self.code[entry].action = Action::Loop { end };
                for (result, carried) in results.iter().zip(carried) {
                    self.homes[result.index as usize] = Slot::Own(carried.index);
                }
                return;
            }
        };
        let mut operands = SmallVec::<[_; 8]>::new();
        stmt.for_each_operand(|value| operands.push(value));
        self.push(action, &operands, stmt.results(), statement);
    }

    fn assign(&mut self, values: &[Value], to: &[Reg], statement: u32) {
        if !to.is_empty() {
            self.push(Action::Assign, values, to, statement);
        }
    }

    fn push(&mut self, action: Action, inputs: &[Value], outputs: &[Reg], statement: u32) -> usize {
        let inputs = inputs.iter().map(|&value| self.slot(value)).collect();
        let outputs = outputs.iter().map(|reg| reg.index).collect();
        self.code.push(Instruction { action, inputs, outputs, statement });
        self.code.len() - 1
    }

    fn slot(&mut self, value: Value) -> Slot {
        match value {
            Value::Reg(reg) => self.homes[reg.index as usize],
            Value::Const(constant) => {
                let (index, _) = self.constants.insert_full(constant.bits());
                Slot::Uniform((self.params + index) as u32)
            }
        }
    }
}
