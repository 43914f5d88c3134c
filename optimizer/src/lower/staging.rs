//! Moves a block's tile of a tensor between global and shared memory in aligned chunks, so that
//! threads can then take single elements in any order.
//!
//! A tile is a set of *stretches* of consecutive elements. Each lies in shared memory at the same
//! distance from an aligned address as in global memory. Its whole chunks move in the widest
//! access, and the few elements at its ends one at a time, so nothing outside it is touched.

use kernweld_ir::kernel::{Access, Sync, Type, Val};
use rustc_hash::FxHashMap;

use super::indexing::{Affine, At};
use super::scope::{Point, Scope};
use super::{Lowerer, quotient, remainder};
use crate::Layout;
use crate::index::{Index, Linear, Var, axis};
use crate::region::{Site, Touch};
use crate::schedule::{Mode, Side, Sides, residue};

#[derive(Default)]
pub(super) struct Tiles(FxHashMap<Site, Tile>);

struct Tile {
    along: Side,
    /// Whether the tile's rows follow one another, and so are one stretch.
    merged: bool,
    stretches: u32,
    /// The most elements in a stretch, and the elements in a chunk.
    longest: u32,
    chunk: u32,
    /// The first stretch's byte offset, and the elements from one stretch to the next.
    base: i32,
    pitch: u32,
    starts_aligned: bool,
    ends_aligned: bool,
    offset: Linear,
}

impl<'k> Lowerer<'k> {
    pub(super) fn plan_tiles(&self) -> Tiles {
        let tiles =
            self.nest.touches().filter_map(|touch| match self.schedule.modes[&touch.site] {
                Mode::Staged { along, merged } => {
                    Some((touch.site, self.plan_tile(&touch, along, merged)))
                }
                _ => None,
            });
        Tiles(tiles.collect())
    }

    fn plan_tile(&self, touch: &Touch, along: Side, merged: bool) -> Tile {
        let chunk = (Layout::ALIGNMENT / touch.dtype.bytes()) as u32;
        let (spread, extent) = (&self.tiling.spreads[along], self.nest.extent(along));
        let (length, rows) = (spread.span(), self.tiling.spreads[along.other()].span());
        let length = extent.as_constant().map_or(length, |extent| extent.min(length.into()) as u32);
        let (stretches, longest) = if merged { (1, rows * length) } else { (rows, length) };

        let starts = touch.offset.substitute(&|var| match *var {
            Var::Axis(a) if a == along.axis() && spread.is_whole() => Index::ZERO,
            Var::Axis(a) if a == along.axis() => axis(a) * i64::from(spread.span()),
            Var::Axis(a) if a == along.other().axis() && merged => axis(a) * i64::from(rows),
            other => Index::var(other),
        });
        let starts_aligned = residue(&starts, chunk, self.setting.sizes) == Index::ZERO;
        let total = if merged { extent * self.nest.extent(along.other()) } else { extent.clone() };
        let ends_aligned = starts_aligned && total.exact_div(&i64::from(chunk).into()).is_some();
        // An odd number of chunks spreads a column of the tile over the banks.
        let pitch = ((longest.div_ceil(chunk) + u32::from(!starts_aligned)) | 1) * chunk;
        let base = self.allocate(stretches * pitch * touch.dtype.bytes() as u32);
        let offset = Linear::of(touch.offset);
        Tile {
            along,
            merged,
            stretches,
            longest,
            chunk,
            base,
            pitch,
            starts_aligned,
            ends_aligned,
            offset,
        }
    }

    /// Where the `nth` stretch of the step starts in global memory, and how far past a chunk.
    fn stretch(&self, scope: &Scope<'k>, tile: &Tile, nth: Affine<'k>) -> (Affine<'k>, Val<'k>) {
        let origin = |side| Affine::from(scope.cuts[side].origin);
        let nth = Affine { base: nth.base.convert(self.int), ..nth };
        let position =
            Sides::with(tile.along, origin(tile.along), origin(tile.along.other()) + nth);
        let looked = &|_| unreachable!("a staged access looks nothing up");
        let start = self.index(&tile.offset, At { position, batch: self.batch, looked });
        let phase =
            if tile.starts_aligned { self.builder.i32(0) } else { start.modulo(tile.chunk) };
        (start, phase.convert(Type::I32))
    }

    /// The element of `touch` at `point`, in its tile.
    pub(super) fn in_tile(
        &self,
        scope: &Scope<'k>,
        tiles: &Tiles,
        touch: &Touch,
        point: Point,
    ) -> Access {
        let tile = &tiles.0[&touch.site];
        let [along, across] =
            [tile.along, tile.along.other()].map(|side| scope.slot(side, point[side]).local);
        let (row, stretch) = match self.nest.extent(tile.along).as_constant() {
            _ if !tile.merged => (across * tile.pitch.into(), across),
            Some(length) => (across * length, self.builder.i32(0).into()),
            None => {
                let length = self.size(self.nest.extent(tile.along)).value().convert(Type::I32);
                ((across.value() * length).into(), self.builder.i32(0).into())
            }
        };
        let element = row + self.stretch(scope, tile, stretch).1 + along;
        let bytes = touch.dtype.bytes();
        (element * bytes as i64 + i64::from(tile.base))
            .shared(bytes)
            .guarded(scope.live(point, touch.axes))
    }

    /// Copies in the tiles that the step reads.
    pub(super) fn fill_tiles(&self, scope: &Scope<'k>, tiles: &Tiles) {
        if tiles.0.is_empty() {
            return;
        }
        self.builder.comment("copy the block's tiles to shared memory");
        for touch in self.nest.loads().filter(|touch| self.is_staged(touch.site)) {
            self.transfer(scope, &touch, &tiles.0[&touch.site], &|global, shared| {
                self.builder.copy(global, shared.value());
            });
        }
        self.builder.await_copies();
        self.builder.sync(Sync::Barrier);
    }

    /// Copies out the tiles that the step wrote, and frees the others for the next step.
    pub(super) fn drain_tiles(&self, scope: &Scope<'k>, tiles: &Tiles) {
        let is_written =
            |touch: &Touch| matches!(touch.site, Site::Store(_)) && self.is_staged(touch.site);
        let written: Vec<_> = self.nest.touches().filter(is_written).collect();
        let is_looped = Side::BOTH.iter().any(|&side| self.tiling.spreads[side].looped);
        if !written.is_empty() || is_looped && !tiles.0.is_empty() {
            self.builder.sync(Sync::Barrier);
        }
        for touch in written {
            self.builder.comment("copy a tile back to global memory");
            self.transfer(scope, &touch, &tiles.0[&touch.site], &|global, shared| {
                let from = Access { guard: global.guard, ..shared.shared(global.bytes.into()) };
                self.builder.store(&self.builder.load(Type::U32, from), global);
            });
        }
    }

    /// Calls `shift` with each of this thread's accesses to the tile, and its shared byte offset.
    fn transfer(
        &self,
        scope: &Scope<'k>,
        touch: &Touch,
        tile: &Tile,
        shift: &dyn Fn(Access, Affine<'k>),
    ) {
        let remaining = |side: Side| {
            let left = self.size(self.nest.extent(side)).value() - scope.cuts[side].origin;
            left.min(self.tiling.spreads[side].span()).convert(Type::I32)
        };
        let (length, rows) = (remaining(tile.along), remaining(tile.along.other()));
        let (length, stretches) =
            if tile.merged { (length * rows, rows.like(1)) } else { (length, rows) };
        let chunk = i64::from(tile.chunk);

        // Each of `items` in each stretch, given the elements before its first chunk and in chunks.
        type Place<'a, 'k> = &'a dyn Fn(Affine<'k>, Val<'k>, Val<'k>) -> (Affine<'k>, Val<'k>);
        let share_out = |items: u32, count: u32, place: Place<'_, 'k>| {
            let (threads, thread) = (self.tiling.threads(), self.builder.thread_index());
            let abreast = if tile.merged {
                threads
            } else {
                items.next_power_of_two().min(1 << threads.trailing_zeros())
            };
            let (first_stretch, first_item) = match threads / abreast {
                1 => (thread.like(0), thread),
                _ => (quotient(thread, abreast), remainder(thread, abreast)),
            };
            for nth in (0..tile.stretches).step_by((threads / abreast) as usize) {
                let nth = Affine::from(first_stretch) + i64::from(nth);
                let (start, phase) = self.stretch(scope, tile, nth);
                let head =
                    if tile.starts_aligned { phase } else { (-phase & (chunk - 1)).min(length) };
                let in_chunks = (length - head) & -chunk;
                for item in (0..items).step_by(abreast as usize) {
                    let (at, exists) =
                        place(Affine::from(first_item) + i64::from(item), head, in_chunks);
                    let global = self.access(
                        touch,
                        start + Affine { base: at.base.convert(self.int), ..at },
                        count,
                    );
                    let element = nth * tile.pitch.into() + phase + at;
                    let shared = element * touch.dtype.bytes() as i64 + i64::from(tile.base);
                    shift(global.guarded(nth.value().lt(stretches) & exists), shared);
                }
            }
        };
        share_out(tile.longest / tile.chunk, tile.chunk, &|item, head, in_chunks| {
            (item * chunk + head, (item * chunk).value().lt(in_chunks))
        });
        let ends = u32::from(!tile.starts_aligned) + u32::from(!tile.ends_aligned);
        share_out(ends * (tile.chunk - 1), 1, &|item, head, in_chunks| {
            let at = item.value().lt(head).select(item.value(), item.value() + in_chunks);
            (at.into(), at.lt(length))
        });
    }
}
