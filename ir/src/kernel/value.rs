//! The values that a thread computes with.

/// The type of a register. Narrower element types are widened when loaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Type {
    /// A truth value, which is never in memory.
    Bool,
    /// 32-bit signed integer.
    I32,
    /// 32-bit unsigned integer.
    U32,
    /// 64-bit signed integer.
    I64,
    /// 64-bit unsigned integer.
    U64,
    /// IEEE binary32.
    F32,
    /// IEEE binary64.
    F64,
    /// A 64-bit address in global memory.
    Ptr,
}

impl Type {
    /// The size in bytes.
    pub const fn bytes(self) -> usize {
        match self {
            Self::Bool => 1,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 | Self::Ptr => 8,
        }
    }

    /// Whether this is one of the four integer types.
    pub const fn is_integer(self) -> bool {
        matches!(self, Self::I32 | Self::U32 | Self::I64 | Self::U64)
    }

    /// Whether this is a signed integer.
    pub const fn is_signed(self) -> bool {
        matches!(self, Self::I32 | Self::I64)
    }

    /// Whether this is a float.
    pub const fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    /// The unsigned integer type of the same size.
    pub const fn unsigned(self) -> Self {
        if self.bytes() == 8 { Self::U64 } else { Self::U32 }
    }

    /// The signed integer type of the same size.
    pub const fn signed(self) -> Self {
        if self.bytes() == 8 { Self::I64 } else { Self::I32 }
    }
}

/// A per-thread value that one statement defines.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Reg {
    /// Unique in its kernel, across all types.
    pub index: u32,
    /// The type of the value.
    pub ty: Type,
}

/// A value known when the kernel is built.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Const {
    bits: u64,
    ty: Type,
}

impl Const {
    /// The value whose representation is the low bits of `bits`.
    pub const fn from_bits(ty: Type, bits: u64) -> Self {
        let bits = match ty.bytes() {
            1 => bits & 1,
            4 => bits as u32 as u64,
            _ => bits,
        };
        Self { bits, ty }
    }

    /// `int` as a value of type `ty`: wrapped into an integer, rounded into a float.
    pub fn int(ty: Type, int: i64) -> Self {
        if ty.is_float() { Self::float(ty, int as f64) } else { Self::from_bits(ty, int as u64) }
    }

    /// `float` rounded to the float type `ty`.
    pub fn float(ty: Type, float: f64) -> Self {
        match ty {
            Type::F32 => Self::from_bits(ty, (float as f32).to_bits().into()),
            Type::F64 => Self::from_bits(ty, float.to_bits()),
            _ => panic!("the float {float} cannot have type {ty}"),
        }
    }

    /// The type of the value.
    pub const fn ty(self) -> Type {
        self.ty
    }

    /// The representation, extended with zeros.
    pub const fn bits(self) -> u64 {
        self.bits
    }

    /// The value of an integer, a pointer or a truth value.
    pub fn as_int(self) -> Option<i128> {
        match self.ty {
            Type::I32 => Some((self.bits as i32).into()),
            Type::I64 => Some((self.bits as i64).into()),
            Type::F32 | Type::F64 => None,
            _ => Some(self.bits.into()),
        }
    }

    /// The value of a float.
    pub fn as_float(self) -> Option<f64> {
        match self.ty {
            Type::F32 => Some(f32::from_bits(self.bits as u32).into()),
            Type::F64 => Some(f64::from_bits(self.bits)),
            _ => None,
        }
    }
}

/// An operand of a statement.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Value {
    /// Computed by the thread.
    Reg(Reg),
    /// The same everywhere.
    Const(Const),
}

impl Value {
    /// The type of the value.
    pub const fn ty(self) -> Type {
        match self {
            Self::Reg(reg) => reg.ty,
            Self::Const(constant) => constant.ty,
        }
    }

    /// The constant, if this is one.
    pub const fn as_const(self) -> Option<Const> {
        match self {
            Self::Reg(_) => None,
            Self::Const(constant) => Some(constant),
        }
    }
}

impl From<Reg> for Value {
    fn from(reg: Reg) -> Self {
        Self::Reg(reg)
    }
}

impl From<Const> for Value {
    fn from(constant: Const) -> Self {
        Self::Const(constant)
    }
}
