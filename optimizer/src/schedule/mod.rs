//! Chooses how threads share the points of a region.
//!
//! Every schedule is a [`Tiling`] of a [nest]: plain parameters that one lowering turns into a
//! kernel, whatever the region computes. The schedulers differ only in how they choose them:
//!
//! | Scheduler | Takes |
//! |---|---|
//! | [`pointwise`] | Regions with nothing to combine, transposes included |
//! | [`rows`] | Folds and scans along the axis that is contiguous in memory |
//! | [`columns`] | Folds and scans along any other |

mod columns;
mod describe;
mod ledger;
mod nest;
mod overwrite;
mod pattern;
mod pointwise;
mod rows;
mod sweep;
mod vector;

use kernweld_ir::{DType, Target};
use rustc_hash::FxHashMap;

pub(crate) use ledger::Ledger;
pub(crate) use nest::{BATCH, SHARE, Side, Sides};
pub(crate) use pattern::{Pattern, Unschedulable};
pub(crate) use vector::{Mode, Runs, residue};

use crate::Tuning;
use crate::buffers::BufferId;
use crate::index::{Index, Linear};
use crate::region::{Region, Site, Term};
use crate::sizes::Sizes;

/// Statements that a kernel's unrolled body should stay under, for the driver's compile time.
const CODE_BUDGET: u32 = 1600;

/// How one side of a nest is shared out. Its *units* are runs on the inner side and elements on
/// the outer. In one *step*, a block takes `threads * unroll` units.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Spread {
    /// Whole warps hold them: on the inner side a power of two or a multiple of the warp size.
    pub threads: u32,
    pub unroll: u32,
    /// Blocks take steps in turn.
    pub blocks: Index,
    /// Whether a block may have other than one step.
    pub looped: bool,
}

impl Spread {
    /// A block for each step of `units`.
    fn covering(units: &Index, threads: u32, unroll: u32) -> Self {
        Self { threads, unroll, blocks: units.div_ceil(i64::from(threads * unroll)), looped: false }
    }

    /// One step that covers the whole side.
    fn whole(threads: u32, unroll: u32) -> Self {
        Self { threads, unroll, blocks: Index::ONE, looped: false }
    }

    /// The units in a step.
    pub fn span(&self) -> u32 {
        self.threads * self.unroll
    }

    pub fn is_whole(&self) -> bool {
        self.blocks == Index::ONE && !self.looped
    }
}

/// How blocks that share a row combine their results.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Join {
    /// They do not: a row has one block, or nothing to combine.
    Apart,
    /// They are a cluster, and read one another's shared memory.
    Cluster,
    /// Each stores its states, and a second kernel merges them.
    Deferred,
    /// Each publishes its total, and adds up those before it.
    LookBack,
}

/// Where a row's elements wait between one pass over it and the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Keep {
    /// The swept side has one step, and all passes work on it.
    Registers,
    /// In shared memory that has room for this many steps. If the row `overflows` that, the later
    /// steps are read again.
    Shared { steps: u32, overflows: bool },
    /// Nowhere: there is one pass, or each reads global memory.
    Nothing,
}

/// The parameters of a schedule.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Tiling {
    pub runs: Runs,
    pub spreads: Sides<Spread>,
    /// The side that folds and scans run along, and the inner one if there are none.
    pub swept: Side,
    pub join: Join,
    pub keep: Keep,
    /// The accesses that go through tiles in shared memory, by the side along which they are
    /// contiguous. With any, runs are single elements.
    pub staged: Sides<bool>,
    /// A side, and how many steps further along it a block prefetches for a later block.
    pub lookahead: Option<(Side, u32)>,
    /// The side along which consecutive blocks lie.
    pub fastest: Side,
    /// Blocks that must fit on a processor together.
    pub resident: u32,
}

impl Tiling {
    fn new(runs: Runs, spreads: Sides<Spread>) -> Self {
        let (swept, join, keep) = (Side::Inner, Join::Apart, Keep::Nothing);
        Self {
            runs,
            spreads,
            swept,
            join,
            keep,
            staged: Sides::default(),
            lookahead: None,
            fastest: Side::Inner,
            resident: 1,
        }
    }

    pub fn threads(&self) -> u32 {
        self.spreads.outer.threads * self.spreads.inner.threads
    }

    /// Blocks in a cluster.
    pub fn cluster(&self) -> u32 {
        let sharers = self.spreads[self.swept].blocks.as_constant();
        sharers.filter(|_| self.join == Join::Cluster).map_or(1, |blocks| blocks as u32)
    }

    /// Elements in a unit of `side`.
    pub fn width(&self, side: Side) -> u32 {
        if side == Side::Inner { self.runs.width } else { 1 }
    }
}

/// All that lowering needs to make one kernel.
pub(crate) struct Schedule {
    /// A word for the kernel's name.
    pub kind: &'static str,
    pub nest: Region,
    pub tiling: Tiling,
    pub modes: FxHashMap<Site, Mode>,
    /// For each node, whether all elements of a run have the same value.
    pub uniform: Vec<bool>,
    /// The type and length of each buffer that the schedule adds after the region's own.
    pub temporaries: Vec<(DType, Index)>,
    pub ledger: Option<Ledger>,
    /// A region to run just before the kernel, and one to run at any time after it.
    pub before: Option<Region>,
    pub after: Option<Region>,
}

impl Schedule {
    pub fn blocks(&self) -> Index {
        let Sides { outer, inner } = &self.tiling.spreads;
        &self.nest.extents[BATCH] * &outer.blocks * &inner.blocks
    }

    /// The side whose blocks the [`SHARE`] axis counts.
    pub fn shared_side(&self) -> Side {
        if self.tiling.join == Join::Deferred {
            self.tiling.swept
        } else {
            self.tiling.swept.other()
        }
    }

    pub fn scans(&self) -> bool {
        self.nest.nodes().any(|(_, node)| matches!(node.term, Term::Scan(..)))
    }

    /// How many blocks the [`SHARE`] axis counts.
    pub fn shares(&self) -> Index {
        self.tiling.spreads[self.shared_side()].blocks.clone()
    }
}

/// What a scheduler chooses from.
#[derive(Clone, Copy)]
pub(crate) struct Scheduler<'a> {
    pub sizes: &'a Sizes<'a>,
    pub target: &'a Target,
    pub tuning: &'a Tuning,
}

impl Scheduler<'_> {
    /// Schedules a region that fusion made, whose buffers are numbered below `buffers`.
    pub fn schedule(&self, region: &Region, buffers: usize) -> Schedule {
        let pattern =
            Pattern::of(region, self.sizes).expect("fusion makes only what has a pattern");
        let is_light = pattern == Pattern::Pointwise && region.code() <= CODE_BUDGET / 16;
        let unrolled = is_light.then(|| region.with_choices_unrolled(self.sizes)).flatten();
        let region = unrolled.as_ref().unwrap_or(region);
        let order = region.axes_by_stride(self.sizes);
        let (kind, (mut nest, mut tiling)) = match pattern {
            Pattern::Pointwise => ("pointwise", pointwise::schedule(self, region, &order)),
            _ if columns::suits(self, region, pattern, &order) => {
                ("columns", columns::schedule(self, region, pattern, &order))
            }
            _ => ("rows", rows::schedule(self, region, pattern, &order)),
        };

        if crate::knob("regs", 0) > 0
            && tiling.resident == 1
            && !matches!(pattern, Pattern::Reduction { crosses: true, .. })
        {
            tiling.resident = (65536 / (tiling.threads() * crate::knob("regs", 0)))
                .clamp(1, 2048 / tiling.threads())
                .min(crate::knob("most", 32));
        }
        let mut temporaries = Vec::new();
        let mut temporary = |dtype, elements| {
            temporaries.push((dtype, elements));
            BufferId((buffers + temporaries.len() - 1) as u32)
        };
        let deferred = match pattern {
            Pattern::Reduction { crosses: true, .. } => Some(tiling.swept.other()),
            _ => (tiling.join == Join::Deferred).then_some(tiling.swept),
        };
        let after = deferred.map(|side| {
            nest.defer_folds(side, &tiling.spreads[side].blocks, self.sizes, &mut temporary)
        });
        let looks_back = tiling.join == Join::LookBack;
        let (ledger, before) =
            looks_back.then(|| Ledger::new(&nest, &tiling, self, temporary)).unzip();

        let analysis = vector::Analysis::new(&nest, &tiling.runs, self.sizes);
        let modes = nest.touches().map(|touch| {
            let along =
                vector::contiguous_side(&nest, &touch).filter(|&along| tiling.staged[along]);
            let staged = along.map(|along| {
                let pitch = Linear::of(touch.offset).stride(along.other().axis());
                // Lanes that go down the columns of a tile need its rows in different banks.
                let row_bytes = &pitch * touch.dtype.bytes() as i64;
                let merged = tiling.spreads[along].is_whole()
                    && pitch == *nest.extent(along)
                    && (along == Side::Inner || row_bytes.exact_div(&64.into()).is_none());
                Mode::Staged { along, merged }
            });
            (touch.site, staged.unwrap_or_else(|| analysis.mode(&touch)))
        });
        let (modes, uniform) = (modes.collect(), analysis.uniform);
        Schedule { kind, nest, tiling, modes, uniform, temporaries, ledger, before, after }
    }

    /// The widest run that keeps the body of `region` within the budget for code.
    fn widest_run(&self, region: &Region) -> u32 {
        (2 * CODE_BUDGET / region.code().max(1)).min(16 >> self.tuning.thrift).max(1)
    }

    /// How many runs of `width` a thread should take at once, to have enough bytes in flight.
    fn unroll(&self, nest: &Region, width: u32, bytes_in_flight: u32) -> u32 {
        let stored = nest.lead().map_or(1, |lead| lead.dtype.bytes() as u32);
        let bytes = (nest.streamed_loads().1 as u32).max(stored.min(4));
        let wanted = bytes_in_flight / (bytes * width);
        wanted.min(CODE_BUDGET / (nest.code_per_element() * width)).clamp(1, 16)
    }

    /// How many steps of `bytes` each to prefetch ahead: far enough to cover the latency of memory,
    /// and near enough that the cache still has the data when its block starts.
    fn lookahead(&self, bytes: i64) -> u32 {
        let distance = i64::from(self.target.cache_bytes / 64 * crate::knob("ahead", 6));
        ceil_div(distance, bytes) as u32
    }

    /// The shared memory that tiles and rows may take.
    fn shared_bytes(&self) -> u32 {
        self.target.shared_per_block >> self.tuning.thrift
    }

    /// The threads that a kernel needs in all to keep the card busy.
    fn plenty_of_threads(&self) -> i64 {
        i64::from(self.target.processors * self.target.threads_per_processor / 2)
    }

    /// Whether to stage the tiles of `nest` rather than move them in `runs`, and if so how many
    /// elements a thread should take in each step.
    fn staging(&self, nest: &Region, runs: &Runs) -> Option<u32> {
        let lead = nest.lead()?;
        let is_narrow = runs.width as usize * lead.dtype.bytes() < 8
            && (runs.width == 1 || *nest.extent(Side::Inner) != i64::from(runs.width).into());
        let pays = is_narrow
            && crate::knob("stage", 1) == 1
            && vector::contiguous_side(nest, &lead).is_some()
            && nest.estimated_volume(nest.all_axes()) >= 4096.0;
        let wanted = crate::knob("stagebytes", 64) / nest.streamed_loads().1 as u32;
        pays.then(|| self.staged_unroll(nest, wanted)).flatten()
    }

    /// How many elements a thread should take in each step of a staged nest, if their tiles fit in
    /// shared memory.
    fn staged_unroll(&self, nest: &Region, wanted: u32) -> Option<u32> {
        let staged = nest.touches().filter(|touch| vector::contiguous_side(nest, touch).is_some());
        let bytes: u32 = staged.map(|touch| touch.dtype.bytes() as u32).sum();
        // Padding and rounding can make a tile four times its elements.
        let fitting = self.shared_bytes() / (4 * self.tuning.threads * bytes.max(1));
        let unroll = wanted
            .max(8)
            .min(CODE_BUDGET / nest.code_per_element())
            .min(fitting * 2)
            .min(crate::knob("most", 32));
        (unroll >= 2).then_some(unroll)
    }
}

/// `count` rounded up to a number of threads that a side may have.
fn team(count: i64, lanes: u32) -> u32 {
    let count = count.clamp(1, 1 << 30) as u32;
    if count <= lanes { count.next_power_of_two() } else { count.next_multiple_of(lanes) }
}

fn ceil_div(numerator: i64, divisor: impl Into<i64>) -> i64 {
    (numerator as u64).div_ceil(divisor.into().max(1) as u64) as i64
}
