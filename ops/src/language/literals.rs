//! Numbers, and arithmetic on literals and sizes.
//!
//! An operator on literals gives a literal, as in Python, so that `x * (1 - 0.9)` works for any
//! float type. What is not folded here is left to the graph.

use kernweld_ir::graph::{Func, check_magnitude};
use kernweld_ir::{Dim, Number};

use super::Parser;
use super::error::{Failure, Mistake, quoted};
use super::item::{Item, Reading};
use super::lexer::{Span, Token};
use crate::{Cause, Operand};

pub(super) fn number<'g>(token: Token) -> Result<Item<'g>, Failure> {
    let digits = token.text.replace('_', "");
    let operand = match digits.strip_prefix("0x") {
        Some(hexadecimal) => i128::from_str_radix(hexadecimal, 16).ok().map(Operand::Int),
        None => {
            digits.parse().map(Operand::Int).or_else(|_| digits.parse().map(Operand::Float)).ok()
        }
    };
    operand
        .map(Item::Operand)
        .ok_or_else(|| Mistake::BadNumber(quoted(token.text)).at(token.span()))
}

pub(super) fn prefix<'g>(func: Func, operand: &Operand) -> Option<Item<'g>> {
    Some(match (func, operand) {
        (Func::Neg, Operand::Int(int)) => Operand::Int(int.checked_neg()?).into(),
        (Func::Neg, Operand::Float(float)) => (-float).into(),
        (Func::Neg, Operand::Size(dim)) => (dim * -1).into(),
        (Func::Not, Operand::Int(int)) => Operand::Int(!int).into(),
        _ => return None,
    })
}

pub(super) fn infix<'g>(
    func: Func,
    left: &Operand,
    right: &Operand,
    reading: Reading,
) -> Option<Item<'g>> {
    match (left, right) {
        (Operand::Size(_), _) | (_, Operand::Size(_)) => {
            sizes(func, left.size()?, right.size()?, reading)
        }
        (&Operand::Int(a), &Operand::Int(b))
            if func != Func::Div && (func != Func::Pow || b >= 0) =>
        {
            integers(func, a, b).map(|int| Operand::Int(int).into())
        }
        _ => floats(func, left.number()?, right.number()?).map(Item::from),
    }
}

fn integers(func: Func, a: i128, b: i128) -> Option<i128> {
    let quotient = || {
        if b < 0 {
            a.checked_neg()?.checked_div_euclid(b.checked_neg()?)
        } else {
            a.checked_div_euclid(b)
        }
    };
    let two_to_the_b = || 2i128.checked_pow(b.try_into().ok()?);
    match func {
        Func::Add => a.checked_add(b),
        Func::Sub => a.checked_sub(b),
        Func::Mul => a.checked_mul(b),
        Func::FloorDivide => quotient(),
        Func::Remainder => a.checked_sub(quotient()?.checked_mul(b)?),
        Func::Pow => a.checked_pow(b.try_into().ok()?),
        Func::ShiftLeft => a.checked_mul(two_to_the_b()?),
        Func::ShiftRight => a.checked_div_euclid(two_to_the_b()?),
        Func::And => Some(a & b),
        Func::Or => Some(a | b),
        Func::Xor => Some(a ^ b),
        _ => None,
    }
}

fn floats(func: Func, a: Number, b: Number) -> Option<f64> {
    let (a, b) = (a.to_f64(), b.to_f64());
    Some(match func {
        Func::Add => a + b,
        Func::Sub => a - b,
        Func::Mul => a * b,
        Func::Div => a / b,
        // The standard library's `powf` differs between platforms, and equal text gives equal graphs.
        Func::Pow => libm::pow(a, b),
        _ => return None,
    })
}

fn sizes<'g>(func: Func, a: Dim, b: Dim, reading: Reading) -> Option<Item<'g>> {
    Some(match func {
        Func::Add => (a + b).into(),
        Func::Sub => (a - b).into(),
        Func::Mul => (a * b).into(),
        Func::FloorDivide => a.div(b).into(),
        Func::Remainder if b != Dim::ZERO => a.rem(b).into(),
        Func::Div if reading.of_sizes() => Item::Ratio(a, b),
        _ => return None,
    })
}

impl<'g> Parser<'_, 'g> {
    /// Holds a size to the limits at each step, before its terms can multiply out of bounds.
    pub(super) fn sized(
        &self,
        item: Item<'g>,
        op: &'static str,
        span: Span,
    ) -> Result<Item<'g>, Failure> {
        if let Item::Operand(Operand::Size(dim)) = &item {
            check_magnitude(dim)
                .map_err(|error| Failure::of(Cause::Call(op, Box::new(error.into())), span))?;
        }
        Ok(item)
    }

    /// `min(a, b)`, `max(a, b)`, `ceil(a / b)` or `floor(a / b)` among sizes.
    pub(super) fn size_function(
        &mut self,
        name: Token,
        reading: Reading,
    ) -> Result<Item<'g>, Failure> {
        let mut items = Vec::new();
        self.bracketed(|parser| {
            items.push(parser.expression(reading)?);
            Ok(())
        })?;
        let span = self.cursor.since(name.start);
        let size = |item: &Item<'g>| item.get::<Dim>(self.g, &span);
        let dim = match (name.text, &items[..]) {
            ("min", [a, b]) => size(a)?.lesser(size(b)?),
            ("max", [a, b]) => size(a)? + size(b)? - size(a)?.lesser(size(b)?),
            ("ceil", [Item::Ratio(a, b)]) => a.div_ceil(b),
            ("floor", [Item::Ratio(a, b)]) => a.div(b),
            ("ceil", [Item::Operand(Operand::Float(float))]) => (float.ceil() as i64).into(),
            ("floor", [Item::Operand(Operand::Float(float))]) => (float.floor() as i64).into(),
            _ => {
                let expected = "the size `min(a, b)`, `max(a, b)`, `ceil(a / b)` or `floor(a / b)`";
                return Err(
                    Mistake::Unexpected { expected, found: "other arguments".into() }.at(span)
                );
            }
        };
        self.sized(dim.into(), "dim", span)
    }
}
