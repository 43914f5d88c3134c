//! The instructions that touch or order memory.

use kernweld_ir::Kernel;
use kernweld_ir::kernel::{
    Access, AtomicOp, Const, Order, Place, Reg, Scope, Stmt, Sync, Type, Value,
};

use crate::SHARED;
use crate::operand::{Atom, Class, Operand, typed, untyped};
use crate::printer::{Printer, instruction};

pub fn uses_shared(kernel: &Kernel) -> bool {
    let mut found = false;
    kernel.body.walk(&mut |stmt| {
        found |= match stmt {
            Stmt::Load { access, .. }
            | Stmt::Store { access, .. }
            | Stmt::Atomic { access, .. } => !matches!(access.place, Place::Global(_)),
            _ => matches!(stmt, Stmt::Copy { .. }),
        }
    });
    found
}

impl Printer {
    pub fn load(&mut self, results: &[Reg], access: &Access) {
        let (guard, address) = (self.guard(access), self.address(access));
        let mut atoms = [Atom::int(0); 4];
        atoms.iter_mut().zip(results).for_each(|(atom, &reg)| *atom = self.result(reg, guard));
        let (how, what) = (Qualifiers(access), Payload::new(results[0].ty, access));
        let results = Operand::Vector(&atoms[..results.len()]);
        instruction!(self, if guard, "ld{how}{what}", results, address);
    }

    pub fn store(&mut self, values: &[Value], access: &Access) {
        let (guard, address) = (self.guard(access), self.address(access));
        let mut atoms = [Atom::int(0); 4];
        atoms.iter_mut().zip(values).for_each(|(atom, &value)| *atom = self.atom(value));
        let (how, what) = (Qualifiers(access), Payload::new(values[0].ty(), access));
        let values = Operand::Vector(&atoms[..values.len()]);
        instruction!(self, if guard, "st{how}{what}", address, values);
    }

    pub fn atomic(&mut self, result: Reg, op: AtomicOp, value: Value, access: &Access) {
        let guard = self.guard(access);
        let address = match access.place {
            Place::Shared(offset) => self.shared_address(offset, access.displacement),
            _ => self.address(access),
        };
        let (ty, how) = (result.ty, Qualifiers(access));
        let (old, value) = (self.result(result, guard), self.atom(value));
        let (name, ty) = match op {
            // There is no signed 64-bit sum, and the unsigned one has the same bits.
            AtomicOp::Add if ty.is_integer() => ("add", typed(ty.unsigned())),
            AtomicOp::Add => ("add", typed(ty)),
            AtomicOp::Min => ("min", typed(ty)),
            AtomicOp::Max => ("max", typed(ty)),
            AtomicOp::Or => ("or", untyped(ty)),
            AtomicOp::Swap => ("exch", untyped(ty)),
            AtomicOp::SwapIfEqual(expected) => {
                let (ty, expected) = (untyped(ty), self.atom(expected));
                return instruction!(self, if guard, "atom{how}.cas.{ty}", old, address, expected, value);
            }
        };
        instruction!(self, if guard, "atom{how}.{name}.{ty}", old, address, value);
    }

    pub fn copy(&mut self, from: &Access, to: Value) {
        let (guard, source) = (self.guard(from), self.address(from));
        let destination = self.shared_address(to, 0);
        // Only whole 16-byte copies may bypass the first-level cache.
        let (cache, bytes) =
            (if from.bytes == 16 { "cg" } else { "ca" }, Atom::int(from.bytes.into()));
        instruction!(self, if guard, "cp.async.{cache}.shared.global", destination, source, bytes);
    }

    pub fn prefetch(&mut self, access: &Access) {
        let (guard, address) = (self.guard(access), self.address(access));
        instruction!(self, if guard, "prefetch.global.L2", address);
    }

    pub fn sync(&mut self, sync: Sync) {
        let text = match sync {
            Sync::Barrier => "bar.sync 0",
            // These two release and acquire by default.
            Sync::ClusterArrive => "barrier.cluster.arrive.aligned",
            Sync::ClusterLeave => "barrier.cluster.arrive.relaxed.aligned",
            Sync::ClusterWait => "barrier.cluster.wait.aligned",
            Sync::Fence(Scope::Block) => "fence.acq_rel.cta",
            Sync::Fence(Scope::Device) => "fence.acq_rel.gpu",
            Sync::Pause => "nanosleep.u32 800",
            Sync::AwaitCopies => "cp.async.wait_all",
            Sync::AwaitPrevious => "griddepcontrol.wait",
            Sync::AdmitNext => "griddepcontrol.launch_dependents",
        };
        instruction!(self, "{text}");
    }

    fn guard(&mut self, access: &Access) -> Option<Atom> {
        access.guard.map(|guard| self.in_register(guard))
    }

    /// The register for `result`, which is zero where the guard fails.
    fn result(&mut self, result: Reg, guard: Option<Atom>) -> Atom {
        let atom = self.define(result);
        if guard.is_some() {
            self.mov(result.ty, atom, Atom::Immediate(Const::int(result.ty.unsigned(), 0)));
        }
        atom
    }

    fn address(&mut self, access: &Access) -> Operand<'static> {
        let displacement = access.displacement;
        match access.place {
            Place::Global(pointer) => Operand::Address(self.in_register(pointer), displacement),
            Place::Shared(offset) => Operand::Element(SHARED, self.atom(offset), displacement),
            Place::Peer { rank, offset } => {
                let (base, rank) = (self.temporary(Class::Word), self.atom(rank));
                instruction!(self, "mapa.shared::cluster.u32", base, Atom::Symbol(SHARED), rank);
                self.advance(base, offset, displacement)
            }
        }
    }

    /// An address in a register, for the instructions that cannot index an array.
    fn shared_address(&mut self, offset: Value, displacement: i32) -> Operand<'static> {
        let base = self.temporary(Class::Word);
        instruction!(self, "mov.u32", base, Atom::Symbol(SHARED));
        self.advance(base, offset, displacement)
    }

    /// Adds `offset` to the temporary `base`, which holds a shared address.
    fn advance(&mut self, base: Atom, offset: Value, displacement: i32) -> Operand<'static> {
        instruction!(self, "add.s32", base, base, self.atom(offset));
        Operand::Address(base, displacement)
    }
}

/// The order, scope, space and cache hint of an access.
struct Qualifiers<'a>(&'a Access);

impl std::fmt::Display for Qualifiers<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let &Access { order, place, streaming, .. } = self.0;
        if let Some((order, scope)) = order {
            f.write_str(match order {
                Order::Relaxed => ".relaxed",
                Order::Acquire => ".acquire",
                Order::Release => ".release",
                Order::AcquireRelease => ".acq_rel",
            })?;
            f.write_str(match scope {
                Scope::Block => ".cta",
                Scope::Device => ".gpu",
            })?;
        }
        // Never `.nc`: an output may be the very memory of an input.
        f.write_str(match place {
            Place::Global(_) if streaming && order.is_none() => ".global.cs",
            Place::Global(_) => ".global",
            Place::Shared(_) => ".shared",
            Place::Peer { .. } => ".shared::cluster",
        })
    }
}

/// The vector width and the element type of an access.
struct Payload {
    ty: Type,
    bytes: usize,
}

impl Payload {
    fn new(ty: Type, access: &Access) -> Self {
        Self { ty, bytes: access.bytes.into() }
    }
}

impl std::fmt::Display for Payload {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { ty, bytes } = *self;
        match bytes / ty.bytes() {
            0 => write!(f, ".{}{}", if ty.is_signed() { 's' } else { 'u' }, 8 * bytes),
            1 => write!(f, ".{}", typed(ty)),
            count => write!(f, ".v{count}.{}", typed(ty)),
        }
    }
}
