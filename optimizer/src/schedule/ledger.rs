//! The buffer in which the blocks of a scan publish their totals.

use std::ops::Range;

use kernweld_ir::{DType, Number};
use rustc_hash::FxHashMap;

use super::{Scheduler, Side, Tiling};
use crate::buffers::BufferId;
use crate::index::{Index, axis};
use crate::region::{Id, Region, Term};

/// An array of `u64`: a counter of tickets, and then the entries of each row. An entry has a word
/// for each 32 bits of each scan's state.
pub(crate) struct Ledger {
    pub buffer: BufferId,
    /// Entries in a row, and its levels.
    pub pitch: Index,
    pub depth: u32,
    pub words_per_entry: u32,
    /// Each scan's words within an entry.
    pub words: FxHashMap<Id, Range<u32>>,
}

impl Ledger {
    /// The ledger for the scans of `nest`, and the region that clears it.
    pub(super) fn new(
        nest: &Region,
        tiling: &Tiling,
        scheduler: &Scheduler,
        temporary: impl FnOnce(DType, Index) -> BufferId,
    ) -> (Self, Region) {
        let (mut words, mut words_per_entry) = (FxHashMap::default(), 0);
        for (id, node) in nest.nodes().filter(|(_, node)| matches!(node.term, Term::Scan(..))) {
            let first = words_per_entry;
            words_per_entry += node
                .operands
                .iter()
                .map(|&member| nest[member].dtype.bytes() as u32 / 4)
                .sum::<u32>();
            words.insert(id, first..words_per_entry);
        }
        // Each level is a warp's width shorter than the one below, rounded up.
        let blocks = &tiling.spreads.inner.blocks;
        let pitch = blocks + blocks.div(16) + 8;
        let reaches = |depth: &u32| {
            scheduler.sizes.at_least(blocks, i64::from(scheduler.target.lanes).pow(*depth) + 1)
        };
        let depth = (1..).find(|depth| !reaches(depth)).unwrap_or(1);
        let length = nest.extent(Side::Outer) * &pitch * i64::from(words_per_entry) + 1;
        let buffer = temporary(DType::U64, length.clone());

        let mut clearing = Region::with_extents(vec![length]);
        let zero = clearing.constant(DType::U64, Number::Int(0));
        clearing.store(buffer, axis(0), zero, clearing.all_axes());
        (Self { buffer, pitch, depth, words_per_entry, words }, clearing)
    }
}
