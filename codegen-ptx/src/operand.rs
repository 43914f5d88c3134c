//! How registers, constants, addresses and types are spelled.

use std::fmt::{self, Display, Formatter};

use kernweld_ir::kernel::{Const, Type};

/// A family of registers. All but predicates are declared as plain bits, which every instruction of
/// their size accepts, so floats have names of their own only for the reader's sake.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Predicate,
    Half,
    Word,
    Long,
    Float,
    Double,
}

impl Class {
    pub const ALL: [Self; 6] =
        [Self::Predicate, Self::Half, Self::Word, Self::Long, Self::Float, Self::Double];

    pub fn of(ty: Type) -> Self {
        match ty {
            Type::Bool => Self::Predicate,
            Type::I32 | Type::U32 => Self::Word,
            Type::I64 | Type::U64 | Type::Ptr => Self::Long,
            Type::F32 => Self::Float,
            Type::F64 => Self::Double,
        }
    }

    /// The declared type, and the prefix of the names.
    pub fn spelling(self) -> (&'static str, &'static str) {
        match self {
            Self::Predicate => ("pred", "%p"),
            Self::Half => ("b16", "%h"),
            Self::Word => ("b32", "%r"),
            Self::Long => ("b64", "%rd"),
            Self::Float => ("b32", "%f"),
            Self::Double => ("b64", "%fd"),
        }
    }
}

/// The suffix of an instruction that computes with `ty`.
pub fn typed(ty: Type) -> &'static str {
    match ty {
        Type::Bool => "pred",
        Type::I32 => "s32",
        Type::U32 => "u32",
        Type::I64 => "s64",
        Type::U64 | Type::Ptr => "u64",
        Type::F32 => "f32",
        Type::F64 => "f64",
    }
}

/// The suffix of an instruction that sees `ty` only as bits.
pub fn untyped(ty: Type) -> &'static str {
    Class::of(ty).spelling().0
}

/// A register or an immediate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Atom {
    Register(Class, u32),
    Immediate(Const),
    /// A name that PTX or the module declares.
    Symbol(&'static str),
}

impl Atom {
    pub fn int(int: i32) -> Self {
        Self::Immediate(Const::int(Type::I32, int.into()))
    }

    pub fn unsigned(int: u32) -> Self {
        Self::Immediate(Const::int(Type::U32, int.into()))
    }
}

impl Display for Atom {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Register(class, number) => write!(f, "{}{number}", class.spelling().1),
            Self::Immediate(constant) => match constant.ty() {
                Type::Bool => write!(f, "{}", constant.bits()),
                Type::F32 => write!(f, "0f{:08X}", constant.bits()),
                Type::F64 => write!(f, "0d{:016X}", constant.bits()),
                _ => constant.fmt(f),
            },
            Self::Symbol(name) => f.write_str(name),
        }
    }
}

/// One of an instruction's comma-separated operands.
#[derive(Clone, Copy, Debug)]
pub enum Operand<'a> {
    Atom(Atom),
    /// In braces, unless there is only one.
    Vector(&'a [Atom]),
    /// An address in a register, plus a displacement.
    Address(Atom, i32),
    /// An element of a named array, plus a displacement.
    Element(&'static str, Atom, i32),
}

impl Operand<'_> {
    /// The values among the operand.
    pub fn atoms(&self) -> &[Atom] {
        match self {
            Self::Atom(atom) => std::slice::from_ref(atom),
            Self::Vector(atoms) => atoms,
            Self::Address(..) | Self::Element(..) => &[],
        }
    }
}

impl From<Atom> for Operand<'_> {
    fn from(atom: Atom) -> Self {
        Self::Atom(atom)
    }
}

impl Display for Operand<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (array, base, displacement) = match *self {
            Self::Atom(atom) | Self::Vector(&[atom]) => return atom.fmt(f),
            Self::Vector(atoms) => {
                for (index, atom) in atoms.iter().enumerate() {
                    write!(f, "{}{atom}", if index == 0 { "{" } else { ", " })?;
                }
                return f.write_str("}");
            }
            Self::Address(base, displacement) => ("", base, displacement),
            Self::Element(array, index, displacement) => (array, index, displacement),
        };
        match (base, displacement) {
            (Atom::Immediate(index), _) => {
                write!(f, "{array}[{}]", displacement.wrapping_add(index.bits() as i32))
            }
            (_, 0) => write!(f, "{array}[{base}]"),
            _ => write!(f, "{array}[{base}+{displacement}]"),
        }
    }
}
