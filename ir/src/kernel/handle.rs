//! Arithmetic on kernel values, written as Rust expressions.

use std::ops;

use smallvec::SmallVec;

use super::{Builder, Const, Op, Type, Value};

/// A value of a kernel under construction. Operators and methods append to that kernel.
#[derive(Clone, Copy)]
pub struct Val<'k> {
    builder: &'k Builder,
    value: Value,
}

/// A [`Val`], or a Rust literal that takes the type of the value beside it.
pub trait Operand: Copy {
    /// The operand as a value: of type `ty` if it is a literal, and of its own otherwise.
    fn with_type(self, ty: Type) -> Value;
}

impl Operand for Val<'_> {
    fn with_type(self, _: Type) -> Value {
        self.value
    }
}

impl Operand for f64 {
    fn with_type(self, ty: Type) -> Value {
        Const::float(ty, self).into()
    }
}

macro_rules! integer_operands {
    ($($int:ty),*) => {$(
        impl Operand for $int {
            fn with_type(self, ty: Type) -> Value {
                Const::int(ty, self as i64).into()
            }
        }
    )*};
}

integer_operands!(i32, u32, i64, u64, usize);

impl From<Val<'_>> for Value {
    fn from(val: Val<'_>) -> Self {
        val.value
    }
}

macro_rules! methods {
    ($($method:ident($($operand:ident),*) $op:ident;)*) => {$(
        #[doc = concat!("Appends [`Op::", stringify!($op), "`].")]
        pub fn $method(self $(, $operand: impl Operand)*) -> Self {
            self.builder.compute(Op::$op, &[self.value $(, $operand.with_type(self.ty()))*])
        }
    )*};
}

impl<'k> Val<'k> {
    pub(super) fn new(builder: &'k Builder, value: Value) -> Self {
        Self { builder, value }
    }

    /// The kernel that the value belongs to.
    pub fn builder(self) -> &'k Builder {
        self.builder
    }

    /// The type of the value.
    pub fn ty(self) -> Type {
        self.value.ty()
    }

    /// The constant, if the value is one.
    pub fn as_const(self) -> Option<Const> {
        self.value.as_const()
    }

    /// Whether two handles stand for the same register or constant.
    pub fn is(self, other: Self) -> bool {
        self.value == other.value
    }

    /// The operands, if the value is the result of `op`.
    pub fn operands_of(self, op: Op) -> Option<SmallVec<[Self; 3]>> {
        self.builder.operands_of(self.value, op)
    }

    /// `literal` with the type of this value.
    pub fn like(self, literal: impl Operand) -> Self {
        self.builder.constant(self.ty(), literal)
    }

    methods! {
        mul_high(b) MulHigh;
        fma(b, c) Fma;
        abs() Abs;
        min(b) Min;
        max(b) Max;
        copysign(b) CopySign;
        sqrt() Sqrt;
        floor() Floor;
        ceil() Ceil;
        trunc() Trunc;
        round() Round;
        fast_exp2() FastExp2;
        fast_log2() FastLog2;
        fast_reciprocal() FastReciprocal;
        fast_rsqrt() FastRsqrt;
        funnel_shr(high, amount) FunnelShr;
        leading_zeros() LeadingZeros;
        count_ones() CountOnes;
        eq(b) Eq;
        ne(b) Ne;
        lt(b) Lt;
        le(b) Le;
        round_to_int() RoundToInt;
    }

    /// `self > other`.
    pub fn gt(self, other: impl Operand) -> Self {
        self.like(other).lt(self)
    }

    /// `self >= other`.
    pub fn ge(self, other: impl Operand) -> Self {
        self.like(other).le(self)
    }

    /// Whether the value is NaN.
    pub fn is_nan(self) -> Self {
        if self.ty().is_float() { self.ne(self) } else { self.builder.bool(false) }
    }

    /// The lesser value, or NaN if either is, on any target.
    pub fn min_nan(self, other: impl Operand) -> Self {
        self.propagating_nan(Op::MinNan, Op::Min, self.like(other))
    }

    /// The greater value, or NaN if either is, on any target.
    pub fn max_nan(self, other: impl Operand) -> Self {
        self.propagating_nan(Op::MaxNan, Op::Max, self.like(other))
    }

    fn propagating_nan(self, native: Op, plain: Op, other: Self) -> Self {
        let operands = [self.value, other.value];
        if self.ty() == Type::F32 && native.is_available(self.builder.target().features) {
            return self.builder.compute(native, &operands);
        }
        let number = self.builder.compute(plain, &operands);
        if !self.ty().is_float() {
            return number;
        }
        (self.is_nan() | other.is_nan()).select(self.like(f64::NAN), number)
    }

    /// `then` where this condition holds, else `otherwise`.
    pub fn select(self, then: Self, otherwise: impl Operand) -> Self {
        let otherwise = then.like(otherwise);
        if then.ty() == Type::Bool {
            return (self & then) | (!self & otherwise);
        }
        self.builder.compute(Op::Select, &[self.value, then.value, otherwise.value])
    }

    /// Appends [`Op::Convert`] if the type differs. A `bool` becomes 0 or 1.
    pub fn convert(self, ty: Type) -> Self {
        match self.ty() {
            own if own == ty => self,
            Type::Bool => self.select(self.builder.constant(ty, 1), 0),
            own if own.is_integer() && ty.is_integer() && own.bytes() == ty.bytes() => {
                self.bitcast(ty)
            }
            _ => self.builder.compute_as(Op::Convert, &[self.value], ty),
        }
    }

    /// Appends [`Op::Bitcast`] if the type differs.
    pub fn bitcast(self, ty: Type) -> Self {
        if self.ty() == ty { self } else { self.builder.compute_as(Op::Bitcast, &[self.value], ty) }
    }

    /// The value's bits as an unsigned integer.
    pub fn bits(self) -> Self {
        self.bitcast(self.ty().unsigned())
    }

    /// The low and the high `u32` of a 64-bit value.
    pub fn halves(self) -> (Self, Self) {
        (self.bits().convert(Type::U32), (self.bits() >> 32).convert(Type::U32))
    }

    /// The 64-bit value of type `ty` that has these `u32` halves.
    pub fn from_halves(low: Self, high: Self, ty: Type) -> Self {
        (low.convert(Type::U64) | high.convert(Type::U64) << 32).bitcast(ty)
    }

    /// This pointer advanced by `index` elements of `bytes` bytes each.
    pub fn offset(self, index: Self, bytes: usize) -> Self {
        self.builder.compute(Op::Offset, &[self.value, index.value, bytes.with_type(Type::I32)])
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $op:ident $literal_type:expr;)*) => {$(
        impl<R: Operand> ops::$trait<R> for Val<'_> {
            type Output = Self;

            fn $method(self, other: R) -> Self {
                let ty: Option<Type> = $literal_type;
                self.builder.compute(Op::$op, &[self.value, other.with_type(ty.unwrap_or(self.ty()))])
            }
        }
    )*};
}

operators! {
    Add add Add None;
    Sub sub Sub None;
    Mul mul Mul None;
    Div div Div None;
    Rem rem Rem None;
    BitAnd bitand And None;
    BitOr bitor Or None;
    BitXor bitxor Xor None;
    Shl shl Shl Some(Type::I32);
    Shr shr Shr Some(Type::I32);
}

impl ops::Neg for Val<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        match self.ty() {
            Type::U32 | Type::U64 => self.like(0) - self,
            _ => self.builder.compute(Op::Neg, &[self.value]),
        }
    }
}

impl ops::Not for Val<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self.builder.compute(Op::Not, &[self.value])
    }
}
