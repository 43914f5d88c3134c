//! The instructions that touch or order memory.

use inkwell::context::AsContextRef;
use inkwell::types::{BasicType, BasicTypeEnum};
use inkwell::values::{AsValueRef, BasicValue, InstructionValue, PointerValue};
use inkwell::{AtomicOrdering, AtomicRMWBinOp as Update};
use kernweld_ir::kernel::{Access, AtomicOp, Order, Place, Reg, Scope, Sync, Type, Value};
use llvm_sys::core::{LLVMBuildAtomicRMW, LLVMGetSyncScopeID, LLVMSetAtomicSyncScopeID};

use crate::Error;
use crate::function::{Function, Llvm, SHARED_SPACE};

/// The name of a block's shared memory, which no kernel can have.
const SHARED: &str = "kernweld.shared";

impl<'c> Function<'_, 'c> {
    pub fn table(&self, index: Value) -> Result<Llvm<'c>, Error> {
        let (table, long) = (self.function.get_last_param().expect("verified"), self.ty(Type::U64));
        let offset = self.builder.build_int_mul(
            self.value(index)?.into_int_value(),
            self.word(8).into_int_value(),
            "",
        )?;
        Ok(self.builder.build_load(
            long,
            self.advance(table, offset.into())?.into_pointer_value(),
            "",
        )?)
    }

    pub fn load(&mut self, results: &[Reg], access: &Access) -> Result<Vec<Llvm<'c>>, Error> {
        let (ty, payload) = (results[0].ty, self.payload(results[0].ty, access));
        let loaded = self.guarded(access, &[payload], |f, address| {
            let loaded = f.builder.build_load(payload, address, "")?;
            f.qualify(loaded.as_instruction_value().expect("a load is an instruction"), access)?;
            Ok(vec![loaded])
        })?;
        match loaded[0] {
            Llvm::VectorValue(vector) => (0..results.len() as u32)
                .map(|at| {
                    Ok(self.builder.build_extract_element(
                        vector,
                        self.word(at).into_int_value(),
                        "",
                    )?)
                })
                .collect(),
            narrow if access.bytes < 4 => {
                Ok(vec![self.resize(narrow, ty.is_signed(), self.ty(ty))?])
            }
            _ => Ok(loaded),
        }
    }

    pub fn store(&mut self, values: &[Value], access: &Access) -> Result<(), Error> {
        let stored = match self.values(values)?[..] {
            [word] if access.bytes < 4 => {
                self.resize(word, false, self.payload(Type::U32, access))?
            }
            [one] => one,
            ref several => self.vector(several)?,
        };
        let store = |f: &Self, address| {
            f.qualify(f.builder.build_store(address, stored)?, access).map(|()| Vec::new())
        };
        self.guarded(access, &[], store).map(drop)
    }

    pub fn atomic(
        &mut self,
        op: AtomicOp,
        value: Value,
        access: &Access,
    ) -> Result<Llvm<'c>, Error> {
        let (ty, operand) = (value.ty(), self.value(value)?);
        let (order, scope) = access.order.expect("verified");
        let held = self.guarded(access, &[operand.get_type()], |f, address| {
            let update = match op {
                AtomicOp::Add if ty.is_float() => Update::FAdd,
                AtomicOp::Add => Update::Add,
                AtomicOp::Min if ty.is_signed() => Update::Min,
                AtomicOp::Min => Update::UMin,
                AtomicOp::Max if ty.is_signed() => Update::Max,
                AtomicOp::Max => Update::UMax,
                AtomicOp::Or => Update::Or,
                AtomicOp::Swap => Update::Xchg,
                AtomicOp::SwapIfEqual(expected) => {
                    let pair = [f.value(expected)?, operand];
                    return Ok(vec![f.swap_if_equal(address, pair, order, scope)?]);
                }
            };
            Ok(vec![f.update(update, address, operand, order, scope)])
        })?;
        Ok(held[0])
    }

    pub fn sync(&self, sync: Sync) -> Result<(), Error> {
        let fence = |order, scope| {
            self.builder.build_fence(ordering(order), false, "").map(|it| self.set_scope(it, scope))
        };
        match sync {
            Sync::Barrier => {
                fence(Order::Release, Scope::Block)?;
                self.call("amdgcn.s.barrier", &[], &[])?;
                Ok(fence(Order::Acquire, Scope::Block)?)
            }
            Sync::Fence(scope) => Ok(fence(Order::AcquireRelease, scope)?),
            // In units of 64 cycles.
            Sync::Pause => self.call("amdgcn.s.sleep", &[], &[self.word(16)]).map(drop),
            Sync::ClusterArrive
            | Sync::ClusterLeave
            | Sync::ClusterWait
            | Sync::AwaitCopies
            | Sync::AwaitPrevious
            | Sync::AdmitNext => unreachable!("no AMD target has {sync:?}"),
        }
    }

    /// The address `bytes` past `pointer`.
    pub fn advance(&self, pointer: Llvm<'c>, bytes: Llvm<'c>) -> Result<Llvm<'c>, Error> {
        let (pointer, bytes) = (pointer.into_pointer_value(), bytes.into_int_value());
        // SAFETY: One integer index suits any element type.
        Ok(unsafe { self.builder.build_gep(self.context.i8_type(), pointer, &[bytes], "") }?.into())
    }

    pub fn vector(&self, elements: &[Llvm<'c>]) -> Result<Llvm<'c>, Error> {
        let mut vector =
            vector_type(elements[0].get_type(), elements.len()).into_vector_type().get_poison();
        for (at, &element) in (0..).zip(elements) {
            vector = self.builder.build_insert_element(
                vector,
                element,
                self.word(at).into_int_value(),
                "",
            )?;
        }
        Ok(vector.into())
    }

    /// The type in memory of an access to registers of type `ty`.
    fn payload(&self, ty: Type, access: &Access) -> BasicTypeEnum<'c> {
        match usize::from(access.bytes) {
            1 => self.context.i8_type().into(),
            2 => self.context.i16_type().into(),
            bytes if bytes == ty.bytes() => self.ty(ty),
            bytes => vector_type(self.ty(ty), bytes / ty.bytes()),
        }
    }

    /// Has `touch` make the access where its guard holds. Elsewhere its `results` are zeros.
    fn guarded(
        &mut self,
        access: &Access,
        results: &[BasicTypeEnum<'c>],
        touch: impl FnOnce(&Self, PointerValue<'c>) -> Result<Vec<Llvm<'c>>, Error>,
    ) -> Result<Vec<Llvm<'c>>, Error> {
        let touch = |f: &mut Self| touch(f, f.address(access)?);
        let zeros = |_: &mut Self| Ok(results.iter().map(|ty| ty.const_zero()).collect());
        match access.guard {
            Some(guard) => self.branch(guard, touch, zeros),
            None => touch(self),
        }
    }

    fn address(&self, access: &Access) -> Result<PointerValue<'c>, Error> {
        let mut address = match access.place {
            Place::Global(pointer) => self.value(pointer)?,
            Place::Shared(offset) => self.advance(self.shared(), self.value(offset)?)?,
            Place::Peer { .. } => unreachable!("no AMD target has clusters"),
        };
        if access.displacement != 0 {
            address = self.advance(address, self.word(access.displacement as u32))?;
        }
        Ok(address.into_pointer_value())
    }

    /// An external array of no length stands for the memory that the launch asks for.
    fn shared(&self) -> Llvm<'c> {
        let global = self.module.get_global(SHARED).unwrap_or_else(|| {
            let bytes = self.context.i8_type().array_type(0);
            let global = self.module.add_global(bytes, Some(SHARED_SPACE.into()), SHARED);
            global.set_alignment(16);
            global
        });
        global.as_pointer_value().into()
    }

    /// Gives a load or a store its alignment, order and cache hint.
    fn qualify(&self, instruction: InstructionValue<'c>, access: &Access) -> Result<(), Error> {
        instruction.set_alignment(access.bytes.into())?;
        if let Some((order, scope)) = access.order {
            instruction.set_atomic_ordering(ordering(order))?;
            self.set_scope(instruction, scope);
        } else if access.streaming {
            let one = self.context.metadata_node(&[self.word(1).into()]);
            instruction.set_metadata(one, self.context.get_kind_id("nontemporal"))?;
        }
        Ok(())
    }

    /// Inkwell's own `atomicrmw` takes no floats.
    fn update(
        &self,
        update: Update,
        address: PointerValue<'c>,
        operand: Llvm<'c>,
        order: Order,
        scope: Scope,
    ) -> Llvm<'c> {
        let (builder, order) = (self.builder.as_mut_ptr(), ordering(order).into());
        let (address, operand) = (address.as_value_ref(), operand.as_value_ref());
        // SAFETY: The builder has a position and the values are live in its context. The result
        // is an instruction with the operand's type.
        let (instruction, held) = unsafe {
            let built = LLVMBuildAtomicRMW(builder, update.into(), address, operand, order, 0);
            (InstructionValue::new(built), Llvm::new(built))
        };
        self.set_scope(instruction, scope);
        held
    }

    fn swap_if_equal(
        &self,
        address: PointerValue<'c>,
        [expected, new]: [Llvm<'c>; 2],
        order: Order,
        scope: Scope,
    ) -> Result<Llvm<'c>, Error> {
        // A failed exchange writes nothing, so it has nothing to release.
        let failure = match order {
            Order::Relaxed | Order::Release => Order::Relaxed,
            Order::Acquire | Order::AcquireRelease => Order::Acquire,
        };
        let outcome = self.builder.build_cmpxchg(
            address,
            expected,
            new,
            ordering(order),
            ordering(failure),
        )?;
        self.set_scope(outcome.as_instruction().expect("an exchange is an instruction"), scope);
        Ok(self.builder.build_extract_value(outcome, 0, "")?)
    }

    fn set_scope(&self, atomic: InstructionValue<'c>, scope: Scope) {
        let name = match scope {
            Scope::Block => "workgroup",
            Scope::Device => "agent",
        };
        // SAFETY: The name has the stated length, and every caller passes an atomic instruction
        // of this context.
        unsafe {
            let id =
                LLVMGetSyncScopeID(self.context.as_ctx_ref(), name.as_ptr().cast(), name.len());
            LLVMSetAtomicSyncScopeID(atomic.as_value_ref(), id);
        }
    }
}

fn vector_type(element: BasicTypeEnum<'_>, length: usize) -> BasicTypeEnum<'_> {
    match element {
        BasicTypeEnum::FloatType(float) => float.vec_type(length as u32),
        BasicTypeEnum::PointerType(pointer) => pointer.vec_type(length as u32),
        int => int.into_int_type().vec_type(length as u32),
    }
    .as_basic_type_enum()
}

fn ordering(order: Order) -> AtomicOrdering {
    match order {
        Order::Relaxed => AtomicOrdering::Monotonic,
        Order::Acquire => AtomicOrdering::Acquire,
        Order::Release => AtomicOrdering::Release,
        Order::AcquireRelease => AtomicOrdering::AcquireRelease,
    }
}
