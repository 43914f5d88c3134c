//! Computes index expressions.

use std::ops;

use kernweld_ir::expr::Atom;
use kernweld_ir::kernel::{Access, Operand, Place, Val};

use super::{Argument, Lowerer};
use crate::buffers::BufferId;
use crate::index::{Index, Linear, Var, reciprocal};
use crate::region::Id;
use crate::schedule::{BATCH, SHARE, Side, Sides};

/// Displacements beyond this do not fit in a memory instruction.
const FARTHEST_DISPLACEMENT: i64 = 1 << 22;

/// An integer with its constant part kept aside, so that a thread's slots share the rest and differ
/// only in the displacements of their accesses.
#[derive(Clone, Copy)]
pub(super) struct Affine<'k> {
    pub base: Val<'k>,
    pub constant: i64,
}

impl<'k> Affine<'k> {
    pub fn value(self) -> Val<'k> {
        self.base + self.constant
    }

    /// The value modulo the power of two `by`.
    pub fn modulo(self, by: u32) -> Val<'k> {
        (self.base + self.constant.rem_euclid(by.into())) & (by - 1)
    }

    /// An access of `bytes` at this byte offset into shared memory.
    pub fn shared(self, bytes: usize) -> Access {
        Access::new(Place::Shared(self.base.into()), bytes).displaced(self.constant as i32)
    }
}

impl<'k> From<Val<'k>> for Affine<'k> {
    fn from(value: Val<'k>) -> Self {
        match value.as_const().and_then(|constant| constant.as_int()) {
            Some(constant) => Self { base: value.like(0), constant: constant as i64 },
            None => Self { base: value, constant: 0 },
        }
    }
}

impl ops::Add for Affine<'_> {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { base: self.base + other.base, constant: self.constant.wrapping_add(other.constant) }
    }
}

impl<'k> ops::Add<Val<'k>> for Affine<'k> {
    type Output = Self;

    fn add(self, value: Val<'k>) -> Self {
        self + Self::from(value)
    }
}

impl ops::Add<i64> for Affine<'_> {
    type Output = Self;

    fn add(self, constant: i64) -> Self {
        Self { constant: self.constant.wrapping_add(constant), ..self }
    }
}

impl ops::Mul<i64> for Affine<'_> {
    type Output = Self;

    fn mul(self, factor: i64) -> Self {
        Self { base: self.base * factor, constant: self.constant.wrapping_mul(factor) }
    }
}

/// `value / divisor` for a `value` that is not negative.
pub(super) fn quotient(value: Val<'_>, divisor: impl Into<i64>) -> Val<'_> {
    let divisor = divisor.into();
    let (multiplier, shift) = reciprocal(divisor, value.ty().bytes());
    if divisor.count_ones() == 1 {
        value >> shift
    } else {
        multiply_and_shift(value, multiplier, shift)
    }
}

/// What [`quotient`] leaves over.
pub(super) fn remainder(value: Val<'_>, divisor: impl Into<i64>) -> Val<'_> {
    let divisor = divisor.into();
    if divisor.count_ones() == 1 {
        value & (divisor - 1)
    } else {
        value - quotient(value, divisor) * divisor
    }
}

fn multiply_and_shift(value: Val<'_>, multiplier: impl Operand, shift: impl Operand) -> Val<'_> {
    ((value.bits() << 1).mul_high(multiplier) >> shift).bitcast(value.ty())
}

/// The point at which an index is wanted.
#[derive(Clone, Copy)]
pub(super) struct At<'a, 'k> {
    pub position: Sides<Affine<'k>>,
    pub batch: Val<'k>,
    pub looked: &'a dyn Fn(Id) -> Val<'k>,
}

impl<'k> Lowerer<'k> {
    /// A size, which the host works out.
    pub(super) fn size(&self, size: &Index) -> Affine<'k> {
        let constant = size.constant_term();
        let base = match size.as_constant() {
            Some(_) => self.builder.constant(self.int, 0),
            None => self.arguments.get(Argument::Size(size - constant)),
        };
        Affine { base, constant }
    }

    /// `value` times a size.
    pub(super) fn times(&self, value: Affine<'k>, size: &Index) -> Affine<'k> {
        match size.as_constant() {
            Some(factor) => value * factor,
            None => (value.value() * self.arguments.get(Argument::Size(size.clone()))).into(),
        }
    }

    /// `value`, which is not negative, divided by a size.
    pub(super) fn divide(&self, value: Val<'k>, size: &Index) -> Val<'k> {
        if let Some(divisor) = size.as_constant() {
            return quotient(value, divisor);
        }
        let multiplier = self.arguments.get(Argument::Multiplier(size.clone()));
        let shift = self.arguments.get(Argument::Shift(size.clone()));
        multiply_and_shift(value, multiplier, shift)
    }

    pub(super) fn index(&self, index: &Linear, at: At<'_, 'k>) -> Affine<'k> {
        index.parts.iter().fold(self.size(&index.fixed), |sum, (monomial, size)| {
            let factors = monomial.iter().map(|atom| self.atom(atom, at));
            let product = factors.reduce(|a, b| (a.value() * b.value()).into());
            sum + self.times(product.expect("a part has a factor"), size)
        })
    }

    fn atom(&self, atom: &Atom<Var>, at: At<'_, 'k>) -> Affine<'k> {
        let value = |index: &Index| self.index(&Linear::of(index), at).value();
        match atom {
            Atom::Var(Var::Axis(BATCH)) => at.batch.into(),
            Atom::Var(Var::Axis(SHARE)) => self.block[self.schedule.shared_side()].into(),
            Atom::Var(Var::Axis(axis)) if *axis == Side::Outer.axis() => at.position.outer,
            Atom::Var(Var::Axis(_)) => at.position.inner,
            Atom::Var(Var::Looked(id)) => (at.looked)(*id).into(),
            Atom::Var(Var::Symbol(_)) => self.size(&atom.clone().into()),
            Atom::Div(pair) => self.divide(value(&pair[0]), &pair[1]).into(),
            Atom::Min(pair) => value(&pair[0]).min(value(&pair[1])).into(),
        }
    }

    /// An access to `count` elements of `bytes` each, `offset` elements into `buffer`.
    pub(super) fn global(
        &self,
        buffer: BufferId,
        offset: Affine<'k>,
        bytes: usize,
        count: u32,
    ) -> Access {
        let is_near =
            offset.constant.unsigned_abs() < (FARTHEST_DISPLACEMENT as u64) / bytes as u64;
        let (base, constant) =
            if is_near { (offset.base, offset.constant) } else { (offset.value(), 0) };
        let pointer = self.arguments.get(Argument::Address(buffer)).offset(base, bytes);
        let access = Access::new(Place::Global(pointer.into()), bytes * count as usize);
        access.displaced((constant * bytes as i64) as i32)
    }
}
