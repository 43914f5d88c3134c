//! The pure operations of a thread, each about one machine instruction.

use super::Type;
use crate::Features;

macro_rules! ops {
    ($($(#[$doc:meta])* $variant:ident $name:literal $operands:pat $(if $rule:expr)? => $result:expr;)*) => {
        /// An operation without effects. Integer arithmetic wraps. Float arithmetic is IEEE, rounds
        /// to nearest even, keeps subnormals, and is never contracted or reordered. Which NaN comes
        /// out is unspecified. An unspecified result is harmless until it is stored or branched on.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Op {
            $($(#[$doc])* $variant,)*
        }

        impl Op {
            /// Every operation.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The operation's name in printed kernels.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// Whether the operation takes these operands to this result type.
            pub fn accepts(self, operands: &[Type], result: Type) -> bool {
                self.signature(operands).is_some_and(|allowed| allowed.allows(result))
            }

            /// The result type, unless the operands do not fit or leave it open.
            pub fn result_type(self, operands: &[Type]) -> Option<Type> {
                match self.signature(operands)? {
                    Allowed::Only(ty) => Some(ty),
                    _ => None,
                }
            }

            fn signature(self, operands: &[Type]) -> Option<Allowed> {
                use Type::*;
                match (self, operands) {
                    $((Self::$variant, &$operands) $(if $rule)? => Some($result.into()),)*
                    _ => None,
                }
            }
        }
    };
}

ops! {
    /// The thread's position in its block.
    ThreadIndex "thread_index" [] => I32;
    /// The block's position in the grid.
    BlockIndex "block_index" [] => I32;
    /// `a + b`.
    Add "add" [a, b] if a == b && is_number(a) => a;
    /// `a - b`.
    Sub "sub" [a, b] if a == b && is_number(a) => a;
    /// `a * b`.
    Mul "mul" [a, b] if a == b && is_number(a) => a;
    /// The upper half of the full product.
    MulHigh "mul_high" [a, b] if a == b && a.is_integer() => a;
    /// `a / b`. Integers truncate; `b` must not be 0, nor -1 when `a` is the least value.
    Div "div" [a, b] if a == b && is_number(a) => a;
    /// What [`Op::Div`] leaves over, with the same conditions.
    Rem "rem" [a, b] if a == b && a.is_integer() => a;
    /// `a * b + c`, rounded once.
    Fma "fma" [a, b, c] if a == b && a == c && a.is_float() => a;
    /// `-a`.
    Neg "neg" [a] if a.is_signed() || a.is_float() => a;
    /// The magnitude of `a`.
    Abs "abs" [a] if a.is_signed() || a.is_float() => a;
    /// The lesser operand. A NaN loses to a number, and -0 is less than 0.
    Min "min" [a, b] if a == b && is_number(a) => a;
    /// The greater operand. A NaN loses to a number, and -0 is less than 0.
    Max "max" [a, b] if a == b && is_number(a) => a;
    /// [`Op::Min`], but NaN if either operand is. Needs [`Features::nan_min_max`].
    MinNan "min_nan" [F32, F32] => F32;
    /// [`Op::Max`], but NaN if either operand is. Needs [`Features::nan_min_max`].
    MaxNan "max_nan" [F32, F32] => F32;
    /// The magnitude of `a` with the sign of `b`.
    CopySign "copysign" [a, b] if a == b && a.is_float() => a;
    /// The square root, correctly rounded.
    Sqrt "sqrt" [a] if a.is_float() => a;
    /// `a` rounded down.
    Floor "floor" [a] if a.is_float() => a;
    /// `a` rounded up.
    Ceil "ceil" [a] if a.is_float() => a;
    /// `a` rounded toward zero.
    Trunc "trunc" [a] if a.is_float() => a;
    /// `a` rounded to the nearest integer, ties to even.
    Round "round" [a] if a.is_float() => a;
    /// `2^a` within 2 ULP. In all four approximations, subnormals in and out count as zero, and
    /// `2^0`, `log2(1)` and the reciprocal of a power of two are exact.
    FastExp2 "fast_exp2" [F32] => F32;
    /// `log2(a)` within 2 ULP, or within 2^-22 for `a` between 0.5 and 2.
    FastLog2 "fast_log2" [F32] => F32;
    /// `1 / a` within 1 ULP.
    FastReciprocal "fast_reciprocal" [F32] => F32;
    /// `1 / sqrt(a)` within 2 ULP.
    FastRsqrt "fast_rsqrt" [F32] => F32;
    /// `a & b`.
    And "and" [a, b] if a == b && is_bits(a) => a;
    /// `a | b`.
    Or "or" [a, b] if a == b && is_bits(a) => a;
    /// `a ^ b`.
    Xor "xor" [a, b] if a == b && is_bits(a) => a;
    /// `!a`.
    Not "not" [a] if is_bits(a) => a;
    /// `a << b`. Unspecified unless `b` is less than the width.
    Shl "shl" [a, I32 | U32] if a.is_integer() => a;
    /// `a >> b`, keeping the sign of a signed `a`. Unspecified unless `b` is less than the width.
    Shr "shr" [a, I32 | U32] if a.is_integer() => a;
    /// The low word of the pair (`a` low, `b` high) shifted right by `c` modulo 32.
    FunnelShr "funnel_shr" [U32, U32, I32 | U32] => U32;
    /// How many zero bits lead `a`: the width if it is 0.
    LeadingZeros "leading_zeros" [U32 | U64] => I32;
    /// How many bits of `a` are set.
    CountOnes "count_ones" [U32 | U64] => I32;
    /// `a == b`.
    Eq "eq" [a, b] if a == b && is_number(a) => Bool;
    /// `a != b`, which is true if either is NaN.
    Ne "ne" [a, b] if a == b && is_number(a) => Bool;
    /// `a < b`.
    Lt "lt" [a, b] if a == b && is_number(a) => Bool;
    /// `a <= b`.
    Le "le" [a, b] if a == b && is_number(a) => Bool;
    /// `b` if `a` holds, else `c`.
    Select "select" [Bool, b, c] if b == c && b != Bool => b;
    /// `a` as another number type. Integers extend by their own sign or wrap, and floats round.
    /// A float becomes an integer by truncating and saturating. NaN becomes 0 from `f32` to a
    /// 32-bit integer, and is unspecified in any other integer.
    Convert "convert" [a] if is_number(a) => Allowed::NumberOtherThan(a);
    /// `a` rounded to the nearest integer, ties to even, and saturated. NaN becomes 0.
    RoundToInt "round_to_int" [F32] => I32;
    /// The bits of `a` as another type of the same size.
    Bitcast "bitcast" [a] if a != Bool => Allowed::SizeOf(a);
    /// The address `b * c` bytes past `a`, where `c` is a constant. The product does not wrap.
    Offset "offset" [Ptr, I32 | I64, I32] => Ptr;
    /// The low half of `a`, read as an `f16`.
    UnpackF16 "unpack_f16" [U32] => F32;
    /// `a` and `b` rounded to `f16`, with `a` in the low half.
    PackF16 "pack_f16" [F32, F32] => U32;
    /// `a` and `b` rounded to `bf16`, with `a` in the low half. Needs [`Features::bf16_rounding`].
    PackBf16 "pack_bf16" [F32, F32] => U32;
    /// `a` and `b` rounded and saturated to `f8e4m3`, in the two low bytes with `a` lowest.
    /// Needs [`Features::fp8_rounding`].
    PackE4m3 "pack_e4m3" [F32, F32] => U32;
    /// As [`Op::PackE4m3`], for `f8e5m2`.
    PackE5m2 "pack_e5m2" [F32, F32] => U32;
}

impl Op {
    /// Whether a target with these features has the operation.
    pub fn is_available(self, features: Features) -> bool {
        match self {
            Self::MinNan | Self::MaxNan => features.nan_min_max,
            Self::PackBf16 => features.bf16_rounding,
            Self::PackE4m3 | Self::PackE5m2 => features.fp8_rounding,
            _ => true,
        }
    }

    /// Whether the first two operands may change places.
    pub fn is_commutative(self) -> bool {
        use Op::*;
        matches!(self, Add | Mul | MulHigh | Fma | And | Or | Xor | Eq | Ne)
            || matches!(self, Min | Max | MinNan | MaxNan)
    }

    /// Whether cards may differ in the result, so that it must not be folded.
    pub fn is_approximate(self) -> bool {
        matches!(self, Self::FastExp2 | Self::FastLog2 | Self::FastReciprocal | Self::FastRsqrt)
    }
}

fn is_number(ty: Type) -> bool {
    ty.is_integer() || ty.is_float()
}

fn is_bits(ty: Type) -> bool {
    ty.is_integer() || ty == Type::Bool
}

/// The result types that an operation may have.
enum Allowed {
    Only(Type),
    NumberOtherThan(Type),
    SizeOf(Type),
}

impl Allowed {
    fn allows(&self, result: Type) -> bool {
        match *self {
            Self::Only(ty) => result == ty,
            Self::NumberOtherThan(ty) => result != ty && is_number(result),
            Self::SizeOf(ty) => result != ty && result.bytes() == ty.bytes(),
        }
    }
}

impl From<Type> for Allowed {
    fn from(ty: Type) -> Self {
        Self::Only(ty)
    }
}
