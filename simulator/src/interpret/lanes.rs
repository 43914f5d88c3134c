//! Sets of lanes, and the registers that hold a value for each.

use super::slots::Slot;

/// Lanes in the widest warp.
pub const MAX_LANES: usize = 64;

/// A bit for each lane of a warp.
pub type Mask = u64;

/// The mask of the first `count` lanes, which is at least one.
pub fn first_lanes(count: usize) -> Mask {
    Mask::MAX >> (MAX_LANES - count)
}

/// The lowest lane in `mask`.
pub fn first_of(mask: Mask) -> usize {
    mask.trailing_zeros() as usize
}

/// The lanes in `mask`, in order.
#[inline]
pub fn each(mut mask: Mask) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| first_of(mask));
        mask &= mask.wrapping_sub(1);
        lane
    })
}

/// The lanes whose value passes `test`.
#[inline]
pub fn mask_where(values: &[u64], test: impl Fn(u64) -> bool) -> Mask {
    values.iter().rev().fold(0, |mask, &value| mask << 1 | Mask::from(test(value)))
}

/// The registers that one warp sees: the launch's uniform ones, and then its own.
pub struct Registers<'a> {
    lanes: usize,
    uniform: &'a [u64],
    own: Vec<u64>,
}

impl<'a> Registers<'a> {
    pub fn new(lanes: usize, uniform: &'a [u64], own_slots: usize) -> Self {
        Self { lanes, uniform, own: vec![0; own_slots * lanes] }
    }

    #[inline]
    pub fn get(&self, slot: Slot) -> &[u64] {
        match slot {
            Slot::Uniform(index) => &self.uniform[index as usize * self.lanes..][..self.lanes],
            Slot::Own(index) => &self.own[index as usize * self.lanes..][..self.lanes],
        }
    }

    /// The lanes in which the truth value in `slot` holds.
    #[inline]
    pub fn holds(&self, slot: Slot) -> Mask {
        mask_where(self.get(slot), |truth| truth != 0)
    }

    #[inline]
    pub fn get_mut(&mut self, own: u32) -> &mut [u64] {
        &mut self.own[own as usize * self.lanes..][..self.lanes]
    }

    /// Up to three registers to read, and another to write.
    #[inline(always)]
    pub fn split(&mut self, inputs: &[Slot], output: u32) -> ([&[u64]; 3], &mut [u64]) {
        let lanes = self.lanes;
        let (below, rest) = self.own.split_at_mut(output as usize * lanes);
        let (written, above) = rest.split_at_mut(lanes);
        let mut read: [&[u64]; 3] = [&[]; 3];
        for (read, &slot) in read.iter_mut().zip(inputs) {
            let (bank, index) = match slot {
                Slot::Uniform(index) => (self.uniform, index),
                Slot::Own(index) if index < output => (&*below, index),
                Slot::Own(index) => (&*above, index - output - 1),
            };
            *read = &bank[index as usize * lanes..][..lanes];
        }
        (read, written)
    }
}
