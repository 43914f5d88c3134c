//! The values of expressions, and what functions take them as.

use std::rc::Rc;

use kernweld_ir::{DType, Dim, Number};

use super::error::{Failure, Mistake, quoted};
use super::lexer::Span;
use crate::{AxisList, Builder, LossReduction, Operand, PadMode, Tensor};

/// What an expression gives.
#[derive(Clone, Debug)]
pub(super) enum Item<'g> {
    Operand(Operand<'g>),
    /// Its items are no lists.
    List(Rc<[Item<'g>]>),
    /// `n / 2` among sizes, which only `ceil` and `floor` take.
    Ratio(Dim, Dim),
    Type(DType),
    Word(Rc<str>),
    None,
}

/// What a bare name is first taken for. The printer writes a dimension or a type where one is
/// due, even if a tensor has the same name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reading {
    Values,
    Sizes,
    /// Sizes in an input's type, where a new name declares a dimension.
    NewSizes,
    Types,
    Words,
}

impl Reading {
    pub fn of_sizes(self) -> bool {
        matches!(self, Self::Sizes | Self::NewSizes)
    }
}

impl<'g> Item<'g> {
    /// The item as a `T`, or a failure that blames `span`.
    pub fn get<T: FromItem<'g>>(&self, g: &'g Builder, span: &Span) -> Result<T, Failure> {
        T::from_item(self, g).ok_or_else(|| {
            Mistake::Unexpected { expected: T::EXPECTED, found: self.description() }
                .at(span.clone())
        })
    }

    fn description(&self) -> String {
        match self {
            Self::Operand(Operand::Tensor(_)) => "a tensor".into(),
            Self::Operand(Operand::Bool(truth)) => format!("`{truth}`"),
            Self::Operand(Operand::Int(int)) => format!("`{int}`"),
            Self::Operand(Operand::Float(float)) => format!("`{float:?}`"),
            Self::Operand(Operand::Size(dim)) => format!("the size `{dim}`"),
            Self::List(items) if items.len() > 4 => format!("a list of {} items", items.len()),
            Self::List(items) => {
                let items: Vec<_> = items.iter().map(Self::description).collect();
                format!("the list [{}]", items.join(", "))
            }
            Self::Ratio(..) => "a fraction (a size needs `//` or `ceil`)".into(),
            Self::Type(dtype) => format!("the type `{dtype}`"),
            Self::Word(word) => format!("the word {}", quoted(word)),
            Self::None => "`None`".into(),
        }
    }
}

impl<'g, T: Into<Operand<'g>>> From<T> for Item<'g> {
    fn from(operand: T) -> Self {
        Self::Operand(operand.into())
    }
}

impl<'g> From<Vec<Tensor<'g>>> for Item<'g> {
    fn from(tensors: Vec<Tensor<'g>>) -> Self {
        Self::List(tensors.into_iter().map(Self::from).collect())
    }
}

// These two let the table of functions write its defaults as the language does.
impl From<Option<()>> for Item<'_> {
    fn from(_: Option<()>) -> Self {
        Self::None
    }
}

impl From<&str> for Item<'_> {
    fn from(word: &str) -> Self {
        Self::Word(word.into())
    }
}

/// The type of a function's parameter.
pub(super) trait FromItem<'g>: Sized {
    const READING: Reading;
    /// What an argument must be, for messages.
    const EXPECTED: &'static str;
    /// Whether the parameter takes all the arguments that have no name, as one list.
    const GATHERS: bool = false;

    fn from_item(item: &Item<'g>, g: &'g Builder) -> Option<Self>;
}

/// A bound of `arange`: an operand whose names are read as sizes.
pub(super) struct Bound<'g>(pub Operand<'g>);

macro_rules! parameter_types {
    ($g:ident; $($type:ty, $reading:ident, $expected:literal {
        $($pattern:pat $(if $guard:expr)? => $value:expr,)*
    })*) => {$(
        impl<'g> FromItem<'g> for $type {
            const READING: Reading = Reading::$reading;
            const EXPECTED: &'static str = $expected;

            #[allow(unused_variables, unreachable_patterns, reason = "they differ from row to row")]
            fn from_item(item: &Item<'g>, $g: &'g Builder) -> Option<Self> {
                match item {
                    $($pattern $(if $guard)? => Some($value),)*
                    _ => None,
                }
            }
        }
    )*};
}

/// The items of a list, or any other item as a list of one.
fn each<'g, T: FromItem<'g>>(item: &Item<'g>, g: &'g Builder) -> Option<Vec<T>> {
    let items = if let Item::List(items) = item { items } else { std::slice::from_ref(item) };
    items.iter().map(|item| T::from_item(item, g)).collect()
}

parameter_types! { g;
    Operand<'g>, Values, "a tensor or a number" { Item::Operand(operand) => operand.clone(), }
    Tensor<'g>, Values, "a tensor" { Item::Operand(operand) => g.constant(operand.clone()), }
    Vec<Tensor<'g>>, Values, "a list of tensors, such as `[a, b]`" {
        list @ Item::List(_) => each(list, g)?,
    }
    Bound<'g>, Sizes, "a number or a size" { Item::Operand(operand) => Bound(operand.clone()), }
    bool, Values, "`true` or `false`" { Item::Operand(Operand::Bool(truth)) => *truth, }
    f64, Values, "a number" { Item::Operand(operand) => operand.number().map(Number::to_f64)?, }
    i64, Sizes, "an integer" { Item::Operand(Operand::Int(int)) => (*int).try_into().ok()?, }
    u32, Sizes, "a count" { Item::Operand(Operand::Int(int)) => (*int).try_into().ok()?, }
    Dim, Sizes, "a size" { Item::Operand(operand) => operand.size()?, }
    Vec<Dim>, Sizes, "a size or a list of sizes" { sizes => each(sizes, g)?, }
    AxisList, Sizes, "an axis or a list of axes" {
        Item::None => (..).into(),
        axes => each::<i64>(axes, g)?.into(),
    }
    DType, Types, "a type, such as `f32`" { Item::Type(dtype) => *dtype, }
    PadMode<'g>, Words, "`constant`, `reflect`, `replicate` or `circular`" {
        Item::Word(word) if &**word == "constant" => PadMode::Constant(0.into()),
        Item::Word(word) if &**word == "reflect" => PadMode::Reflect,
        Item::Word(word) if &**word == "replicate" => PadMode::Replicate,
        Item::Word(word) if &**word == "circular" => PadMode::Circular,
    }
    LossReduction, Words, "`mean`, `sum` or `none`" {
        Item::Word(word) if &**word == "mean" => LossReduction::Mean,
        Item::Word(word) if &**word == "sum" => LossReduction::Sum,
        Item::Word(word) if &**word == "none" => LossReduction::None,
    }
}

impl<'g, T: FromItem<'g>> FromItem<'g> for Option<T> {
    const READING: Reading = T::READING;
    const EXPECTED: &'static str = T::EXPECTED;

    fn from_item(item: &Item<'g>, g: &'g Builder) -> Option<Self> {
        if let Item::None = item { Some(None) } else { T::from_item(item, g).map(Some) }
    }
}

/// Any number of tensors, as Python's `*arrays`.
pub(super) struct Tensors<'g>(pub Vec<Tensor<'g>>);

impl<'g> FromItem<'g> for Tensors<'g> {
    const READING: Reading = Reading::Values;
    const EXPECTED: &'static str = "tensors";
    const GATHERS: bool = true;

    fn from_item(item: &Item<'g>, g: &'g Builder) -> Option<Self> {
        each(item, g).map(Self)
    }
}
