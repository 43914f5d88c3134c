//! The instruction for each pure operation.

use kernweld_ir::kernel::{Op, Reg, Type, Value};

use crate::operand::{Atom, Class, Operand, typed, untyped};
use crate::printer::{Printer, instruction};

impl Printer {
    pub fn compute(&mut self, result: Reg, op: Op, operands: &[Value]) {
        let ty = operands.first().map_or(result.ty, |first| first.ty());
        let (number, bits, to) = (typed(ty), untyped(ty), typed(result.ty));
        // An explicit rounding also forbids the assembler to contract a product into a sum.
        let rounded = if ty.is_float() { ".rn" } else { "" };

        // Prints the named instruction with the result, and then the operands in order.
        macro_rules! plain {
            ($name:literal) => {
                self.apply(format_args!($name), result, operands)
            };
        }
        // The same, with the operands at these positions.
        macro_rules! permuted {
            ($name:literal, $($at:literal),*) => {
                self.apply(format_args!($name), result, &[$(operands[$at]),*])
            };
        }

        match op {
            Op::ThreadIndex => self.read_special(result, "%tid.x"),
            Op::BlockIndex => self.read_special(result, "%ctaid.x"),
            Op::Add => plain!("add{rounded}.{number}"),
            Op::Sub => plain!("sub{rounded}.{number}"),
            Op::Mul if ty.is_float() => plain!("mul.rn.{number}"),
            Op::Mul => plain!("mul.lo.{number}"),
            Op::MulHigh => plain!("mul.hi.{number}"),
            Op::Div => plain!("div{rounded}.{number}"),
            Op::Rem => plain!("rem.{number}"),
            Op::Fma => plain!("fma.rn.{number}"),
            Op::Neg => plain!("neg.{number}"),
            Op::Abs => plain!("abs.{number}"),
            Op::Min => plain!("min.{number}"),
            Op::Max => plain!("max.{number}"),
            Op::MinNan => plain!("min.NaN.f32"),
            Op::MaxNan => plain!("max.NaN.f32"),
            // PTX takes the sign first.
            Op::CopySign => permuted!("copysign.{number}", 1, 0),
            Op::Sqrt => plain!("sqrt.rn.{number}"),
            Op::Floor => plain!("cvt.rmi.{number}.{number}"),
            Op::Ceil => plain!("cvt.rpi.{number}.{number}"),
            Op::Trunc => plain!("cvt.rzi.{number}.{number}"),
            Op::Round => plain!("cvt.rni.{number}.{number}"),
            Op::FastExp2 => plain!("ex2.approx.ftz.f32"),
            Op::FastLog2 => plain!("lg2.approx.ftz.f32"),
            Op::FastReciprocal => plain!("rcp.approx.ftz.f32"),
            Op::FastRsqrt => plain!("rsqrt.approx.ftz.f32"),
            Op::And => plain!("and.{bits}"),
            Op::Or => plain!("or.{bits}"),
            Op::Xor => plain!("xor.{bits}"),
            Op::Not => plain!("not.{bits}"),
            Op::Shl => plain!("shl.{bits}"),
            Op::Shr => plain!("shr.{number}"),
            Op::FunnelShr => plain!("shf.r.wrap.b32"),
            Op::LeadingZeros => plain!("clz.{bits}"),
            Op::CountOnes => plain!("popc.{bits}"),
            Op::Eq => plain!("setp.eq.{number}"),
            // A plain `ne` is false for NaN.
            Op::Ne if ty.is_float() => plain!("setp.neu.{number}"),
            Op::Ne => plain!("setp.ne.{number}"),
            Op::Lt => plain!("setp.lt.{number}"),
            Op::Le => plain!("setp.le.{number}"),
            Op::Select => permuted!("selp.{to}", 1, 2, 0),
            Op::Convert => match (ty, result.ty) {
                (Type::F32, Type::F64) => plain!("cvt.f64.f32"),
                (_, Type::F32 | Type::F64) => plain!("cvt.rn.{to}.{number}"),
                (Type::F32 | Type::F64, _) => plain!("cvt.rzi.{to}.{number}"),
                _ => plain!("cvt.{to}.{number}"),
            },
            Op::RoundToInt => plain!("cvt.rni.s32.f32"),
            Op::Bitcast => {
                let same = self.in_register(operands[0]);
                self.alias(result, same);
            }
            Op::Offset if operands[1].ty() == Type::I32 => self.offset_by_word(result, operands),
            Op::Offset => permuted!("mad.lo.s64", 1, 2, 0),
            Op::UnpackF16 => {
                let word = self.in_register(operands[0]);
                instruction!(self, "cvt.f32.f16", self.define(result), word);
            }
            Op::PackF16 if !self.converts_pairs => self.pack_halves(result, operands),
            // PTX takes the upper half of a pair first.
            Op::PackF16 => permuted!("cvt.rn.f16x2.f32", 1, 0),
            Op::PackBf16 => permuted!("cvt.rn.bf16x2.f32", 1, 0),
            Op::PackE4m3 => self.pack_bytes("e4m3x2", result, operands),
            Op::PackE5m2 => self.pack_bytes("e5m2x2", result, operands),
        }
    }

    fn apply(&mut self, name: std::fmt::Arguments, result: Reg, operands: &[Value]) {
        let mut all = [self.define(result).into(); 4];
        all[1..].iter_mut().zip(operands).for_each(|(to, &value)| *to = self.atom(value).into());
        self.instruction(None, name, &all[..=operands.len()]);
    }

    fn read_special(&mut self, result: Reg, name: &'static str) {
        instruction!(self, "mov.u32", self.define(result), Atom::Symbol(name));
    }

    /// `ptxas` makes one instruction of this pair, but three or four of a `mad.wide`.
    fn offset_by_word(&mut self, result: Reg, operands: &[Value]) {
        let [base, index, size] = [0, 1, 2].map(|at| self.atom(operands[at]));
        let address = self.define(result);
        instruction!(self, "mul.wide.s32", address, index, size);
        instruction!(self, "add.s64", address, base, address);
    }

    fn pack_halves(&mut self, result: Reg, operands: &[Value]) {
        let halves = [0, 1].map(|at| {
            let half = self.temporary(Class::Half);
            instruction!(self, "cvt.rn.f16.f32", half, self.atom(operands[at]));
            half
        });
        instruction!(self, "mov.b32", self.define(result), Operand::Vector(&halves));
    }

    fn pack_bytes(&mut self, pair: &str, result: Reg, operands: &[Value]) {
        let (packed, low, high) =
            (self.temporary(Class::Half), self.atom(operands[0]), self.atom(operands[1]));
        instruction!(self, "cvt.rn.satfinite.{pair}.f32", packed, high, low);
        instruction!(self, "cvt.u32.u16", self.define(result), packed);
    }
}
