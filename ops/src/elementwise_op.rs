//! The elementwise ops that a host can enumerate and launch by name.

use std::fmt;

use kernweld_ir::graph::Func;

macro_rules! elementwise_ops {
    ($($variant:ident $(= $func:ident)? $(, scalars $scalars:literal)?;)*) => {
        /// A named elementwise kernel: some tensors, then some scalars whose values are given at
        /// run time. [`Builder::apply`](crate::Builder::apply) adds one to a program.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum ElementwiseOp {
            $(
                #[doc = concat!("[`Func::", elementwise_ops!(@name $($func)? $variant), "`].")]
                $variant,
            )*
        }

        impl ElementwiseOp {
            /// Every op.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The function of the graph that the op stands for.
            pub const fn func(self) -> Func {
                match self { $(Self::$variant => elementwise_ops!(@func $($func)? $variant),)* }
            }

            /// How many tensors it takes. That of `fill` only gives the shape.
            pub const fn arity(self) -> usize {
                self.func().operands().len() - match self { $(Self::$variant => 0 $(+ $scalars)?,)* }
            }
        }
    };
    (@func $func:ident $($unused:ident)?) => { Func::$func };
    (@name $func:ident $($unused:ident)?) => { stringify!($func) };
}

elementwise_ops! {
    Add; Sub; Mul; Div; Pow; Min = Minimum; Max = Maximum;
    Neg; Abs; Sqrt; Rsqrt; Exp; Log; Tanh; Ceil; Floor;
    Relu; LeakyRelu; Sigmoid; Silu; Gelu; Softplus; HardSigmoid; HardSwish;
    Scale, scalars 1; AddScalar, scalars 1; OneMinus; Fill, scalars 1;
    FusedAddRelu; FusedScaleAdd, scalars 2;
    CmpEq; CmpNe; CmpLt; CmpGt; CmpLe; CmpGe;
    OrMax; OrProbSum; Nand; Nor; Xor = FuzzyXor;
}

impl ElementwiseOp {
    /// The op's name in the `.kw` language.
    pub const fn name(self) -> &'static str {
        self.func().name()
    }

    /// The op that has this name.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|op| op.name() == name)
    }

    /// The names of the scalars that follow its tensors.
    pub const fn scalar_parameters(self) -> &'static [&'static str] {
        self.func().operands().split_at(self.arity()).1
    }
}

impl From<ElementwiseOp> for Func {
    fn from(op: ElementwiseOp) -> Self {
        op.func()
    }
}

impl fmt::Display for ElementwiseOp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
