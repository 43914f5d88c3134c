//! The elementwise functions.

use crate::Kinds;

/// How an elementwise function's result type follows from its operands'.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Returns {
    /// The operands' type.
    Same,
    /// `bool`.
    Bool,
    /// The type of the operands' real part.
    Real,
    /// The complex type whose parts have the operands' type.
    Complex,
}

/// Which layer gives a function its meaning.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    /// Lowering implements it for real operands. On complex ones, all but `where`, `real` and
    /// `imag` expand as composites do.
    Primitive,
    /// It expands into primitives, computes narrow floats in `f32` and rounds once.
    Composite,
}

macro_rules! funcs {
    ($($level:ident {$(
        #[doc = $doc:literal]
        $variant:ident $name:literal ($($operand:ident),*): $kinds:ident -> $returns:ident;
    )*})*) => {
        /// A function of single elements, applied across broadcast tensors of one element type.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Func {
            $($(#[doc = $doc] $variant,)*)*
        }

        impl Func {
            /// Every function.
            pub const ALL: &[Self] = &[$($(Self::$variant,)*)*];

            /// The function's name in the `.kw` language.
            pub const fn name(self) -> &'static str {
                match self { $($(Self::$variant => $name,)*)* }
            }

            /// One sentence on what it computes.
            pub const fn summary(self) -> &'static str {
                match self { $($(Self::$variant => $doc.trim_ascii(),)*)* }
            }

            /// The names of its operands.
            pub const fn operands(self) -> &'static [&'static str] {
                match self { $($(Self::$variant => &[$(stringify!($operand)),*],)*)* }
            }

            /// The element types that it takes. The condition of `where` is `bool` regardless.
            pub const fn accepts(self) -> Kinds {
                match self { $($(Self::$variant => Kinds::$kinds,)*)* }
            }

            /// The rule for its result type.
            pub const fn returns(self) -> Returns {
                match self { $($(Self::$variant => Returns::$returns,)*)* }
            }

            /// Whether it is lowered or expanded.
            pub const fn level(self) -> Level {
                match self { $($(Self::$variant => Level::$level,)*)* }
            }
        }
    };
}

funcs! {
    Primitive {
        /// `a + b`. Integers wrap.
        Add "add" (a, b): NUMBER -> Same;
        /// `a - b`.
        Sub "sub" (a, b): NUMBER -> Same;
        /// `a * b`.
        Mul "mul" (a, b): NUMBER -> Same;
        /// `a / b`.
        Div "div" (a, b): INEXACT -> Same;
        /// `a // b`, rounded down. An integer divided by zero is 0.
        FloorDivide "floor_divide" (a, b): REAL -> Same;
        /// `a % b`, with the sign of `b`. An integer modulo zero is 0.
        Remainder "remainder" (a, b): REAL -> Same;
        /// `a ** b`. A negative integer power is truncated toward zero, and is 0 for a base of 0.
        Pow "pow" (a, b): NUMBER -> Same;
        /// `a * b + c`, rounded once.
        Fma "fma" (a, b, c): FLOAT -> Same;
        /// The lesser of `a` and `b`, or NaN if either is.
        Minimum "minimum" (a, b): ORDERED -> Same;
        /// The greater of `a` and `b`, or NaN if either is.
        Maximum "maximum" (a, b): ORDERED -> Same;
        /// `-a`.
        Neg "neg" (a): NUMBER -> Same;
        /// The magnitude of `a`.
        Abs "abs" (a): NUMBER -> Real;
        /// The magnitude of `a` with the sign of `b`.
        CopySign "copysign" (a, b): FLOAT -> Same;
        /// The next float after `a` in the direction of `b`.
        NextAfter "nextafter" (a, b): FLOAT -> Same;
        /// `a` rounded down.
        Floor "floor" (a): REAL -> Same;
        /// `a` rounded up.
        Ceil "ceil" (a): REAL -> Same;
        /// `a` rounded toward zero.
        Trunc "trunc" (a): REAL -> Same;
        /// `a` rounded to the nearest integer, ties to even.
        Round "round" (a): NUMBER -> Same;
        /// The square root of `a`.
        Sqrt "sqrt" (a): INEXACT -> Same;
        /// `1 / sqrt(a)`.
        Rsqrt "rsqrt" (a): FLOAT -> Same;
        /// `sqrt(a * a + b * b)`, without overflow on the way.
        Hypot "hypot" (a, b): FLOAT -> Same;
        /// e to the power `a`.
        Exp "exp" (a): INEXACT -> Same;
        /// `exp(a) - 1`, accurate near zero.
        Expm1 "expm1" (a): INEXACT -> Same;
        /// The natural logarithm of `a`.
        Log "log" (a): INEXACT -> Same;
        /// `log(1 + a)`, accurate near zero.
        Log1p "log1p" (a): INEXACT -> Same;
        /// The base-2 logarithm of `a`.
        Log2 "log2" (a): INEXACT -> Same;
        /// The base-10 logarithm of `a`.
        Log10 "log10" (a): INEXACT -> Same;
        /// The sine of `a`.
        Sin "sin" (a): INEXACT -> Same;
        /// The cosine of `a`.
        Cos "cos" (a): INEXACT -> Same;
        /// The tangent of `a`.
        Tan "tan" (a): INEXACT -> Same;
        /// The inverse sine of `a`.
        Asin "asin" (a): INEXACT -> Same;
        /// The inverse cosine of `a`.
        Acos "acos" (a): INEXACT -> Same;
        /// The inverse tangent of `a`.
        Atan "atan" (a): INEXACT -> Same;
        /// The angle of the point (`b`, `a`).
        Atan2 "atan2" (a, b): FLOAT -> Same;
        /// The hyperbolic sine of `a`.
        Sinh "sinh" (a): INEXACT -> Same;
        /// The hyperbolic cosine of `a`.
        Cosh "cosh" (a): INEXACT -> Same;
        /// The hyperbolic tangent of `a`.
        Tanh "tanh" (a): INEXACT -> Same;
        /// The inverse hyperbolic sine of `a`.
        Asinh "asinh" (a): INEXACT -> Same;
        /// The inverse hyperbolic cosine of `a`.
        Acosh "acosh" (a): INEXACT -> Same;
        /// The inverse hyperbolic tangent of `a`.
        Atanh "atanh" (a): INEXACT -> Same;
        /// The error function of `a`.
        Erf "erf" (a): FLOAT -> Same;
        /// `1 - erf(a)`, accurate for large `a`.
        Erfc "erfc" (a): FLOAT -> Same;
        /// `2 ** a` by the hardware: within 2 ULP, with `f32` subnormals flushed to zero.
        FastExp2 "fast_exp2" (a): FLOAT -> Same;
        /// `1 / a` by the hardware: within 1 ULP, with `f32` subnormals flushed to zero.
        FastReciprocal "fast_reciprocal" (a): FLOAT -> Same;
        /// `a == b`.
        Equal "equal" (a, b): VALUE -> Bool;
        /// `a != b`, which is true if either is NaN.
        NotEqual "not_equal" (a, b): VALUE -> Bool;
        /// `a < b`.
        Less "less" (a, b): ORDERED -> Bool;
        /// `a <= b`.
        LessEqual "less_equal" (a, b): ORDERED -> Bool;
        /// `a > b`.
        Greater "greater" (a, b): ORDERED -> Bool;
        /// `a >= b`.
        GreaterEqual "greater_equal" (a, b): ORDERED -> Bool;
        /// Whether the sign bit of `a` is set.
        SignBit "signbit" (a): FLOAT -> Bool;
        /// `a & b`.
        And "bitwise_and" (a, b): BITS -> Same;
        /// `a | b`.
        Or "bitwise_or" (a, b): BITS -> Same;
        /// `a ^ b`.
        Xor "bitwise_xor" (a, b): BITS -> Same;
        /// `~a`.
        Not "bitwise_invert" (a): BITS -> Same;
        /// `a << b`. A count that is negative or past the width shifts every bit out.
        ShiftLeft "bitwise_left_shift" (a, b): INTEGER -> Same;
        /// `a >> b`, keeping the sign. A count that is negative or past the width shifts every bit out.
        ShiftRight "bitwise_right_shift" (a, b): INTEGER -> Same;
        /// `a` where `condition` holds, and `b` elsewhere.
        Where "where" (condition, a, b): ANY -> Same;
        /// The complex number with parts `real` and `imag`, which are `f32` or `f64`.
        Complex "complex" (real, imag): FLOAT -> Complex;
        /// The real part of `a`.
        Real "real" (a): NUMBER -> Real;
        /// The imaginary part of `a`.
        Imag "imag" (a): COMPLEX -> Real;
    }
    Composite {
        /// The complex conjugate of `a`.
        Conj "conj" (a): NUMBER -> Same;
        /// -1, 0 or 1 by the sign of `a`, NaN for NaN, and `a / abs(a)` for a complex number.
        Sign "sign" (a): NUMBER -> Same;
        /// `a * a`.
        Square "square" (a): NUMBER -> Same;
        /// `1 / a`.
        Reciprocal "reciprocal" (a): INEXACT -> Same;
        /// `log(exp(a) + exp(b))`, without overflow on the way.
        LogAddExp "logaddexp" (a, b): FLOAT -> Same;
        /// `minimum(maximum(a, min), max)`.
        Clip "clip" (a, min, max): REAL -> Same;
        /// Whether `a` is NaN.
        IsNan "isnan" (a): NUMBER -> Bool;
        /// Whether `a` is infinite.
        IsInf "isinf" (a): NUMBER -> Bool;
        /// Whether `a` is neither infinite nor NaN.
        IsFinite "isfinite" (a): NUMBER -> Bool;
        /// `maximum(a, 0)`.
        Relu "relu" (a): REAL -> Same;
        /// `a`, or `0.01 * a` below zero.
        LeakyRelu "leaky_relu" (a): FLOAT -> Same;
        /// `1 / (1 + exp(-a))`.
        Sigmoid "sigmoid" (a): FLOAT -> Same;
        /// `a * sigmoid(a)`.
        Silu "silu" (a): FLOAT -> Same;
        /// `a / 2 * (1 + tanh(sqrt(2 / pi) * (a + 0.044715 * a ** 3)))`.
        Gelu "gelu" (a): FLOAT -> Same;
        /// `a / 2 * (1 + erf(a / sqrt(2)))`.
        GeluErf "gelu_erf" (a): FLOAT -> Same;
        /// `log(1 + exp(a))`, without overflow on the way.
        Softplus "softplus" (a): FLOAT -> Same;
        /// `clip(0.2 * a + 0.5, 0, 1)`.
        HardSigmoid "hard_sigmoid" (a): FLOAT -> Same;
        /// `a * clip(a + 3, 0, 6) / 6`.
        HardSwish "hard_swish" (a): FLOAT -> Same;
        /// `alpha * a`.
        Scale "scale" (a, alpha): NUMBER -> Same;
        /// `a + s`.
        AddScalar "add_scalar" (a, s): NUMBER -> Same;
        /// `1 - a`.
        OneMinus "one_minus" (a): NUMBER -> Same;
        /// `value` in the shape of `like`, which is not read.
        Fill "fill" (like, value): ANY -> Same;
        /// `relu(a + b)`.
        FusedAddRelu "fused_add_relu" (a, b): REAL -> Same;
        /// `alpha * a + beta * b`.
        FusedScaleAdd "fused_scale_add" (a, b, alpha, beta): NUMBER -> Same;
        /// `a == b` as 1 or 0 in the operands' type.
        CmpEq "cmp_eq" (a, b): ORDERED -> Same;
        /// `a != b` as 1 or 0 in the operands' type.
        CmpNe "cmp_ne" (a, b): ORDERED -> Same;
        /// `a < b` as 1 or 0 in the operands' type.
        CmpLt "cmp_lt" (a, b): ORDERED -> Same;
        /// `a > b` as 1 or 0 in the operands' type.
        CmpGt "cmp_gt" (a, b): ORDERED -> Same;
        /// `a <= b` as 1 or 0 in the operands' type.
        CmpLe "cmp_le" (a, b): ORDERED -> Same;
        /// `a >= b` as 1 or 0 in the operands' type.
        CmpGe "cmp_ge" (a, b): ORDERED -> Same;
        /// Fuzzy or: `maximum(a, b)`.
        OrMax "or_max" (a, b): REAL -> Same;
        /// Fuzzy or: `a + b - a * b`.
        OrProbSum "or_prob_sum" (a, b): REAL -> Same;
        /// Fuzzy nand: `1 - a * b`.
        Nand "nand" (a, b): REAL -> Same;
        /// Fuzzy nor: `1 - (a + b - a * b)`.
        Nor "nor" (a, b): REAL -> Same;
        /// Fuzzy exclusive or: `a + b - 2 * a * b`.
        FuzzyXor "xor" (a, b): REAL -> Same;
    }
}
