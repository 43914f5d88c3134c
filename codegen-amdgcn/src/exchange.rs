//! Exchanges between the lanes of a wave.

use inkwell::IntPredicate;
use inkwell::values::InstructionOpcode as Code;
use kernweld_ir::kernel::{Exchange, Op, Type, Value};

use crate::Error;
use crate::function::{Function, Llvm};

/// Data-parallel moves, which cost no trip through the shared-memory crossbar.
const SWAP_NEIGHBOURS: u32 = 0b10_11_00_01;
const SWAP_PAIRS: u32 = 0b01_00_11_10;
const ROTATE_ROW_BY_8: u32 = 0x128;
/// A swizzle that keeps all five bits of the lane, and flips those given from this bit on.
const SWIZZLE_KEEP: u32 = 0x1f;
const SWIZZLE_FLIP_SHIFT: u32 = 10;

impl<'c> Function<'_, 'c> {
    pub fn shuffle(
        &self,
        exchange: Exchange,
        value: Value,
        lane: Value,
        width: u32,
    ) -> Result<Llvm<'c>, Error> {
        let word = self.bitcast(self.value(value)?, self.ty(Type::U32))?;
        let data_parallel = |pattern| {
            let (all, unbounded) = (self.word(0xf), self.context.bool_type().const_all_ones());
            let unused = self.context.i32_type().get_poison().into();
            let arguments = [unused, word, self.word(pattern), all, all, unbounded.into()];
            self.intrinsic("amdgcn.update.dpp", &[word.get_type()], &arguments)
        };
        let moved = match (exchange, lane.as_const().map(|lane| lane.bits() as u32)) {
            (Exchange::Xor, Some(1)) => data_parallel(SWAP_NEIGHBOURS),
            (Exchange::Xor, Some(2)) => data_parallel(SWAP_PAIRS),
            (Exchange::Xor, Some(8)) => data_parallel(ROTATE_ROW_BY_8),
            (Exchange::Xor, Some(flips @ ..32)) => {
                let pattern = self.word(flips << SWIZZLE_FLIP_SHIFT | SWIZZLE_KEEP);
                self.intrinsic("amdgcn.ds.swizzle", &[], &[word, pattern])
            }
            _ => {
                let source = self.source_lane(exchange, self.value(lane)?, width)?;
                let address = self.binary(Code::Shl, source, self.word(2))?;
                self.intrinsic("amdgcn.ds.bpermute", &[], &[address, word])
            }
        };
        self.bitcast(moved?, self.ty(value.ty()))
    }

    pub fn ballot(&self, condition: Value) -> Result<Llvm<'c>, Error> {
        let mask = self.ty(if self.lanes == 64 { Type::U64 } else { Type::U32 });
        let votes = self.intrinsic("amdgcn.ballot", &[mask], &[self.value(condition)?])?;
        self.resize(votes, false, self.ty(Type::U64))
    }

    /// The position in the wave of the lane that this one reads.
    fn source_lane(&self, how: Exchange, operand: Llvm<'c>, width: u32) -> Result<Llvm<'c>, Error> {
        let thread = self.compute(Op::ThreadIndex, &[], Type::I32)?;
        let thread_bits = |mask| self.binary(Code::And, thread, self.word(mask));
        match how {
            Exchange::Xor => self.binary(Code::Xor, thread_bits(self.lanes - 1)?, operand),
            Exchange::From => self.binary(Code::Or, thread_bits(self.lanes - width)?, operand),
            Exchange::Up => {
                let (position, step) =
                    (thread_bits(width - 1)?.into_int_value(), operand.into_int_value());
                let exists =
                    self.builder.build_int_compare(IntPredicate::UGE, position, step, "")?;
                let step = self.builder.build_select(exists, operand, self.word(0), "")?;
                self.binary(Code::Sub, thread_bits(self.lanes - 1)?, step)
            }
        }
    }
}
