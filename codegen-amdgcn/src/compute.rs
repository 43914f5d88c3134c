//! The LLVM instructions for each pure operation.

use inkwell::types::FloatType;
use inkwell::values::InstructionOpcode as Code;
use inkwell::{FloatPredicate as Float, IntPredicate as Int};
use kernweld_ir::kernel::{Op, Type, Value};

use crate::Error;
use crate::function::{Function, Llvm};

impl<'c> Function<'_, 'c> {
    pub fn compute(&self, op: Op, operands: &[Value], result: Type) -> Result<Llvm<'c>, Error> {
        let ty = operands.first().map_or(result, |first| first.ty());
        let (x, builder) = (self.values(operands)?, &self.builder);
        let binary = |code| self.binary(code, x[0], x[1]);
        let intrinsic = |name| self.intrinsic(name, &[self.ty(ty)], &x);
        // For the intrinsics that can be told to give poison for one input.
        let total =
            |name| self.intrinsic(name, &[self.ty(ty)], &[x[0], self.ty(Type::Bool).const_zero()]);
        let word = |int| self.resize(int, false, self.ty(Type::I32));
        match op {
            Op::ThreadIndex => self.intrinsic("amdgcn.workitem.id.x", &[], &[]),
            Op::BlockIndex => self.intrinsic("amdgcn.workgroup.id.x", &[], &[]),
            Op::Add => binary(by_kind(ty, Code::FAdd, Code::Add, Code::Add)),
            Op::Sub => binary(by_kind(ty, Code::FSub, Code::Sub, Code::Sub)),
            Op::Mul => binary(by_kind(ty, Code::FMul, Code::Mul, Code::Mul)),
            Op::MulHigh => self.mul_high(ty, x[0], x[1]),
            Op::Div => binary(by_kind(ty, Code::FDiv, Code::SDiv, Code::UDiv)),
            Op::Rem => binary(if ty.is_signed() { Code::SRem } else { Code::URem }),
            Op::Fma => intrinsic("fma"),
            Op::Neg if ty.is_float() => {
                Ok(builder.build_float_neg(x[0].into_float_value(), "")?.into())
            }
            Op::Neg => Ok(builder.build_int_neg(x[0].into_int_value(), "")?.into()),
            Op::Abs if ty.is_float() => intrinsic("fabs"),
            Op::Abs => total("abs"),
            Op::Min => intrinsic(by_kind(ty, "minimumnum", "smin", "umin")),
            Op::Max => intrinsic(by_kind(ty, "maximumnum", "smax", "umax")),
            Op::MinNan => intrinsic("minimum"),
            Op::MaxNan => intrinsic("maximum"),
            Op::CopySign => intrinsic("copysign"),
            Op::Sqrt => intrinsic("sqrt"),
            Op::Floor => intrinsic("floor"),
            Op::Ceil => intrinsic("ceil"),
            Op::Trunc => intrinsic("trunc"),
            Op::Round => intrinsic("roundeven"),
            Op::FastExp2 => intrinsic("amdgcn.exp2"),
            Op::FastLog2 => intrinsic("amdgcn.log"),
            Op::FastReciprocal => intrinsic("amdgcn.rcp"),
            Op::FastRsqrt => intrinsic("amdgcn.rsq"),
            Op::And => binary(Code::And),
            Op::Or => binary(Code::Or),
            Op::Xor => binary(Code::Xor),
            Op::Not => Ok(builder.build_not(x[0].into_int_value(), "")?.into()),
            Op::Shl => self.shift(Code::Shl, ty, x[0], x[1]),
            Op::Shr => {
                self.shift(if ty.is_signed() { Code::AShr } else { Code::LShr }, ty, x[0], x[1])
            }
            Op::FunnelShr => self.intrinsic("fshr", &[self.ty(ty)], &[x[1], x[0], x[2]]),
            Op::LeadingZeros => word(total("ctlz")?),
            Op::CountOnes => word(intrinsic("ctpop")?),
            Op::Eq => self.compare(ty, (Float::OEQ, Int::EQ, Int::EQ), x[0], x[1]),
            Op::Ne => self.compare(ty, (Float::UNE, Int::NE, Int::NE), x[0], x[1]),
            Op::Lt => self.compare(ty, (Float::OLT, Int::SLT, Int::ULT), x[0], x[1]),
            Op::Le => self.compare(ty, (Float::OLE, Int::SLE, Int::ULE), x[0], x[1]),
            Op::Select => Ok(builder.build_select(x[0].into_int_value(), x[1], x[2], "")?),
            Op::Convert => self.convert(x[0], ty, result),
            Op::RoundToInt => self.convert(intrinsic("roundeven")?, ty, result),
            Op::Bitcast => self.bitcast(x[0], self.ty(result)),
            Op::Offset => {
                let long = |int| self.resize(int, true, self.ty(Type::I64));
                self.advance(x[0], self.binary(Code::Mul, long(x[1])?, long(x[2])?)?)
            }
            Op::UnpackF16 => {
                let bits = self.resize(x[0], false, self.context.i16_type().into())?;
                let half = self.bitcast(bits, self.context.f16_type().into())?;
                Ok(builder.build_cast(Code::FPExt, half, self.ty(result), "")?)
            }
            Op::PackF16 => {
                self.pack(self.context.f16_type(), &[self.opaque(x[0])?, self.opaque(x[1])?])
            }
            Op::PackBf16 => self.pack(self.context.bf16_type(), &x),
            Op::PackE4m3 | Op::PackE5m2 => unreachable!("no AMD target rounds to 8-bit floats"),
        }
    }

    fn mul_high(&self, ty: Type, a: Llvm<'c>, b: Llvm<'c>) -> Result<Llvm<'c>, Error> {
        let double =
            if ty.bytes() == 8 { self.context.i128_type() } else { self.context.i64_type() };
        let widen = |int| self.resize(int, ty.is_signed(), double.into());
        let product = self.binary(Code::Mul, widen(a)?, widen(b)?)?;
        let width = double.const_int(8 * ty.bytes() as u64, false).into();
        self.resize(self.binary(Code::LShr, product, width)?, false, self.ty(ty))
    }

    /// Too long a shift would be poison, which spreads further than an unspecified value. The
    /// hardware masks the count anyway.
    fn shift(
        &self,
        code: Code,
        ty: Type,
        int: Llvm<'c>,
        count: Llvm<'c>,
    ) -> Result<Llvm<'c>, Error> {
        let count = self.binary(Code::And, count, self.word(8 * ty.bytes() as u32 - 1))?;
        self.binary(code, int, self.resize(count, false, self.ty(ty))?)
    }

    fn compare(
        &self,
        ty: Type,
        (float, signed, unsigned): (Float, Int, Int),
        a: Llvm<'c>,
        b: Llvm<'c>,
    ) -> Result<Llvm<'c>, Error> {
        let truth = if ty.is_float() {
            self.builder.build_float_compare(float, a.into_float_value(), b.into_float_value(), "")
        } else {
            let test = if ty.is_signed() { signed } else { unsigned };
            self.builder.build_int_compare(test, a.into_int_value(), b.into_int_value(), "")
        };
        Ok(truth?.into())
    }

    fn convert(&self, value: Llvm<'c>, from: Type, to: Type) -> Result<Llvm<'c>, Error> {
        let saturate = |name| self.intrinsic(name, &[self.ty(to), self.ty(from)], &[value]);
        if to.is_float() {
            let resize = if to == Type::F64 { Code::FPExt } else { Code::FPTrunc };
            let code = by_kind(from, resize, Code::SIToFP, Code::UIToFP);
            Ok(self.builder.build_cast(code, value, self.ty(to), "")?)
        } else if from.is_float() {
            saturate(if to.is_signed() { "fptosi.sat" } else { "fptoui.sat" })
        } else {
            self.resize(value, from.is_signed(), self.ty(to))
        }
    }

    /// Hides where `float` came from, at no cost. LLVM 22 would merge a product and its rounding to
    /// `f16` into `v_fma_mixlo_f16(a, b, +0)`, which turns -0 into 0.
    fn opaque(&self, float: Llvm<'c>) -> Result<Llvm<'c>, Error> {
        let signature = self.context.f32_type().fn_type(&[float.get_type().into()], false);
        let (text, same_register) = (String::new(), "=v,0".to_owned());
        let nothing = self.context.create_inline_asm(
            signature,
            text,
            same_register,
            false,
            false,
            None,
            false,
        );
        let call = self.builder.build_indirect_call(signature, nothing, &[float.into()], "")?;
        Ok(call.try_as_basic_value().unwrap_basic())
    }

    fn pack(&self, half: FloatType<'c>, pair: &[Llvm<'c>]) -> Result<Llvm<'c>, Error> {
        let rounded =
            self.builder.build_cast(Code::FPTrunc, self.vector(pair)?, half.vec_type(2), "")?;
        self.bitcast(rounded, self.ty(Type::U32))
    }
}

fn by_kind<T>(ty: Type, float: T, signed: T, unsigned: T) -> T {
    match ty {
        Type::F32 | Type::F64 => float,
        Type::I32 | Type::I64 => signed,
        _ => unsigned,
    }
}
