//! Runs of bits inside a word.

use kernweld_ir::kernel::{Op, Type, Val};

/// `width` bits of a `u32`, from bit `offset` up. The word's other bits may hold anything.
#[derive(Clone, Copy)]
pub(super) struct Field<'k> {
    pub word: Val<'k>,
    pub offset: u32,
    pub width: u32,
}

impl<'k> Field<'k> {
    /// A field of any 32-bit value.
    pub fn new(word: Val<'k>, offset: u32, width: u32) -> Self {
        Self { word: word.bits(), offset, width }
    }

    /// The same bits, in the word that they were shifted and masked out of.
    pub fn traced(self) -> Self {
        let Self { word, offset, width } = self;
        let with_constant = |op| {
            let operands =
                [word, word.bitcast(Type::I32)].iter().find_map(|v| v.operands_of(op))?;
            Some((operands[0], operands[1].as_const()?.bits()))
        };
        let earlier = |(word, offset): (Val<'k>, u64)| {
            (offset + u64::from(width) <= 32).then(|| Self::new(word, offset as u32, width))
        };
        let (offset, mask) = (u64::from(offset), u64::from(self.mask()));
        with_constant(Op::And)
            .and_then(|(word, kept)| (kept & mask == mask).then_some((word, offset)))
            .or_else(|| with_constant(Op::Shr).map(|(word, by)| (word, offset + by)))
            .or_else(|| {
                with_constant(Op::Shl).and_then(|(word, by)| Some((word, offset.checked_sub(by)?)))
            })
            .and_then(earlier)
            .map_or(self, Self::traced)
    }

    /// A word that has the field at `offset`, and anything around it.
    pub fn at(self, offset: u32) -> Val<'k> {
        match offset.checked_sub(self.offset) {
            Some(up) => self.word << up,
            None => self.word >> (self.offset - offset),
        }
    }

    /// A word that has the field at `offset`, and zeros around it.
    pub fn alone_at(self, offset: u32) -> Val<'k> {
        let top = 32 - self.width;
        let shift_clears = [(0, top), (top, 0)].contains(&(self.offset, offset));
        if shift_clears {
            self.at(offset)
        } else {
            self.at(offset) & Self { offset, ..self }.mask()
        }
    }

    /// The field as an integer of type `ty`, extended by its sign or with zeros.
    pub fn extended(self, ty: Type) -> Val<'k> {
        let top = 32 - self.width;
        if ty.is_signed() { self.at(top).bitcast(ty) >> top } else { self.alone_at(0) }
    }

    /// This field with `upper` directly above it.
    pub fn join(self, upper: Self) -> Self {
        let width = self.width + upper.width;
        if self.word.is(upper.word) && self.offset + self.width == upper.offset {
            return Self { width, ..self };
        }
        // Shifting in from the top needs no masks, and leaves the result ready for the next join.
        let word = self.at(32 - self.width).funnel_shr(upper.at(0), upper.width);
        Self { word, offset: 32 - width, width }
    }

    fn mask(self) -> u32 {
        u32::MAX >> (32 - self.width) << self.offset
    }
}
