//! Schedules folds and scans along the axis that is contiguous in memory.
//!
//! A team of threads takes a row, and the team grows with the row: several rows to a warp, a block
//! for a row, then a cluster or several blocks. A row that is needed twice stays in registers or in
//! shared memory. Short rows that do not start on aligned addresses are staged together.

use kernweld_ir::Target;

use super::nest::{Side, Sides};
use super::pointwise::SHORTEST_PEELED;
use super::sweep::{LONGEST_ON_CHIP, Sweep};
use super::vector::Runs;
use super::{Join, Keep, Pattern, Scheduler, Spread, Tiling, ceil_div, team};
use crate::index::Index;
use crate::region::{Region, Touch};

/// Bytes that the threads of a team should read side by side.
const SEGMENT: u32 = 64;
/// A row that is read from cache for every row, and is no longer than this, is one thread's work.
const LONGEST_SHARED_ROW: i64 = 4096;

pub(super) fn schedule(
    scheduler: &Scheduler,
    region: &Region,
    pattern: Pattern,
    order: &[usize],
) -> (Region, Tiling) {
    let (sizes, swept) = (scheduler.sizes, pattern.varying(region));
    let (inner, outer): (Vec<_>, Vec<_>) = order.iter().partition(|&&axis| swept.contains(axis));
    let nest = region.flattened(&[&[], &outer, &inner], sizes);
    let length = sizes.ceiling(nest.extent(Side::Inner), LONGEST_ON_CHIP);
    let may_peel = matches!(pattern, Pattern::Reduction { crosses: false, .. })
        && length
            .is_none_or(|length| length >= i64::from(crate::knob("peel", SHORTEST_PEELED as u32)));
    let runs = Runs::choose(&nest, scheduler.widest_run(region), may_peel, sizes).0;
    let rows = Rows::new(scheduler, &nest, pattern, length, runs);
    let tiling =
        rows.of_cached_operands().or_else(|| rows.in_one_step()).unwrap_or_else(|| rows.long());
    (nest, tiling)
}

struct Rows<'a> {
    scheduler: &'a Scheduler<'a>,
    nest: &'a Region,
    pattern: Pattern,
    runs: Runs,
    staged: bool,
    /// The most runs in a row, if there is a bound.
    length: Option<i64>,
    /// The runs that a thread should take in a step.
    unroll: u32,
    /// About how many rows there are, up to those that fill the card.
    count: i64,
    is_plenty: bool,
}

impl<'a> Rows<'a> {
    fn new(
        scheduler: &'a Scheduler,
        nest: &'a Region,
        pattern: Pattern,
        length: Option<i64>,
        runs: Runs,
    ) -> Self {
        // Tiles have room for a block's step, so a staged row must not outgrow one.
        let staged = scheduler.staging(nest, &runs).filter(|&each| {
            length.is_some_and(|length| length <= i64::from(each * scheduler.tuning.threads))
        });
        let runs = if staged.is_some() { Runs::SCALAR } else { runs };
        let unroll = staged.unwrap_or_else(|| {
            scheduler.unroll(nest, runs.width, scheduler.tuning.bytes_per_thread)
        });
        let length = length.map(|length| ceil_div(length, runs.width));
        let threads =
            ceil_div(length.unwrap_or(i64::MAX), unroll).clamp(1, scheduler.tuning.threads.into());
        let plenty = scheduler.plenty_of_threads() * 2 / threads;
        let count = scheduler.sizes.roughly(nest.extent(Side::Outer), plenty);
        let (staged, is_plenty) = (staged.is_some(), count * 2 >= plenty);
        Self { scheduler, nest, pattern, runs, staged, length, unroll, count, is_plenty }
    }

    fn tiling(&self, outer: Spread, inner: Spread) -> Tiling {
        Tiling {
            staged: Sides::both(self.staged),
            ..Tiling::new(self.runs.clone(), Sides { outer, inner })
        }
    }

    fn rows(&self) -> &Index {
        self.nest.extent(Side::Outer)
    }

    /// With nothing streamed, arithmetic is the limit. A thread then takes several whole rows, so
    /// that they share its loads and need no exchange between lanes.
    fn of_cached_operands(&self) -> Option<Tiling> {
        let is_single_pass =
            matches!(self.pattern, Pattern::Reduction { rereads: false, crosses: false, .. });
        let abreast = crate::knob("abreast", 4);
        let suits = is_single_pass
            && !self.nest.touches().any(|touch| self.nest.streams(&touch))
            && self.length? <= LONGEST_SHARED_ROW
            && self
                .scheduler
                .sizes
                .at_least(self.rows(), self.scheduler.plenty_of_threads() * i64::from(abreast));
        suits.then(|| {
            let each = (super::CODE_BUDGET / (abreast * self.nest.code_per_element()))
                .clamp(1, crate::knob("deep", 8));
            let inner = Spread { looped: true, ..Spread::whole(1, 1 << each.ilog2()) };
            let outer = Spread::covering(self.rows(), self.scheduler.tuning.threads / 2, abreast);
            Tiling { runs: Runs::SCALAR, ..self.tiling(outer, inner) }
        })
    }

    /// A team that takes its whole row at once, if one block has the threads.
    fn in_one_step(&self) -> Option<Tiling> {
        let Scheduler { target, tuning, .. } = *self.scheduler;
        let length = self.length?;
        let crosses = matches!(self.pattern, Pattern::Reduction { crosses: true, .. });
        let unroll = if crosses && !self.staged { (self.unroll * 2).min(4) } else { self.unroll };
        // A thread that has several rows reads what they share only once.
        let is_shared = |load: Touch| Side::Inner.is_in(load.axes) && !Side::Outer.is_in(load.axes);
        let rows_each = if self.staged && self.nest.loads().any(is_shared) {
            crate::knob("sharedrows", 4)
        } else {
            1
        };
        let along = (unroll / rows_each)
            .max(ceil_div(length, target.lanes).min(unroll.into()) as u32)
            .max(1);
        let mut threads =
            team(ceil_div(length, along).max(self.narrowest_team(length)), target.lanes);
        if !self.is_plenty && !self.staged {
            let wanted = self.scheduler.plenty_of_threads() / self.count.max(1);
            threads =
                threads.max(team(wanted.min(length).min(tuning.longest_team.into()), target.lanes));
        }
        // A lone row leaves no work for a second team in the warp.
        if *self.rows() == Index::ONE {
            threads = threads.max(target.lanes);
        }
        if crosses {
            threads = threads.min(crate::knob("crossteam", 512));
        } else if threads
            > tuning.longest_team / if self.is_plenty { crate::knob("plentyteam", 2) } else { 1 }
            && !self.staged
        {
            return None;
        }
        let inner = Spread::whole(threads, ceil_div(length, threads).max(1) as u32);

        let block = if self.is_plenty || self.staged { tuning.threads } else { target.lanes };
        let block = if threads > target.lanes { block / 2 } else { block };
        let stacked = 1 << (block.max(target.lanes) / threads).max(1).ilog2();
        let may_unroll = self.runs.peel.is_none() && (self.is_plenty || self.staged);
        let rows_each = if may_unroll { (unroll / inner.unroll).max(1) } else { 1 };
        let mut tiling = self.tiling(Spread::covering(self.rows(), stacked, rows_each), inner);
        if !matches!(self.pattern, Pattern::Scan { .. }) {
            tiling.keep = Keep::Registers;
        }
        if crosses {
            // Every block adds a row of partial results, so there are only as many as are resident.
            tiling.resident = (crate::knob("crossthreads", 256) / tiling.threads()).max(1);
            let outer = &mut tiling.spreads.outer;
            let steps = self
                .scheduler
                .sizes
                .roughly(&outer.blocks, (target.processors * tiling.resident).into());
            (outer.blocks, outer.looped) = (steps.into(), true);
        }
        Some(tiling)
    }

    fn narrowest_team(&self, length: i64) -> i64 {
        if self.staged {
            // Rows whose length has a large power of two would fall into the same banks.
            return (1 << length.max(1).trailing_zeros().min(7))
                / i64::from(crate::knob("banks", 4));
        }
        let bytes = self.nest.lead().map_or(4, |lead| lead.dtype.bytes() as u32);
        length.min((crate::knob("segment", SEGMENT) / (bytes * self.runs.width)).into())
    }

    fn long(&self) -> Tiling {
        let Scheduler { target, tuning, .. } = *self.scheduler;
        let units = self.runs.count(self.nest.extent(Side::Inner));
        let reread = self.nest.loads().filter(|load| self.nest.streams(load));
        let bytes =
            reread.map(|load| load.dtype.bytes() as i64).sum::<i64>() * i64::from(self.runs.width);
        let sweep = Sweep {
            units: &units,
            length: self.length.or(units.as_constant()).unwrap_or(1 << 32),
            is_bounded: self.length.is_some(),
            threads: tuning.threads.clamp(target.lanes, Target::MAX_THREADS / 2),
            unroll: self.unroll,
            is_aligned: self.runs.width > 1
                && self.runs.peel.as_ref().is_none_or(|peel| peel.margin == 0),
            grain: target.lanes,
            bytes,
            others: self.count,
        };
        let (inner, join, keep) = match self.pattern {
            Pattern::Reduction { rereads: true, .. } => sweep.repeatedly(self.scheduler),
            Pattern::Scan { .. } if !self.is_plenty => {
                let unroll = sweep.unroll * crate::knob("scanunroll", 2);
                (Spread::covering(&units, sweep.threads, unroll), Join::LookBack, Keep::Nothing)
            }
            Pattern::Scan { .. } => {
                let inner = Spread { looped: true, ..Spread::whole(sweep.threads, sweep.unroll) };
                (inner, Join::Apart, Keep::Nothing)
            }
            _ => {
                let (inner, join) = sweep.once(self.scheduler, 4);
                (inner, join, Keep::Nothing)
            }
        };
        let ahead = self.scheduler.lookahead(bytes * i64::from(inner.span()));
        let lookahead = (join == Join::LookBack && ahead > 0).then_some((Side::Inner, ahead));
        Tiling {
            join,
            keep,
            staged: Sides::default(),
            lookahead,
            ..self.tiling(Spread::covering(self.rows(), 1, 1), inner)
        }
    }
}
