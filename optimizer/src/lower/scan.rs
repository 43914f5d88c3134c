//! Scans in one pass: within a run, across lanes, across warps, and across steps or blocks.
//!
//! Blocks of one row find what precedes them in a *ledger*. Its first level has each block's total,
//! and each further level the total of a warp's width of entries below. A block adds up the entries
//! before its own at every level. That sum has the same order whenever blocks finish, so the bits
//! repeat, and a block waits only for blocks that have started.

use kernweld_ir::kernel::{Access, AtomicOp, Exchange, Order, Scope as Reach, Sync, Type, Val};

use super::combine::either;
use super::indexing::Affine;
use super::scope::{Scope, State, Tuple};
use super::steps::Team;
use super::{Lowerer, quotient, remainder};
use crate::region::{Combiner, Id};
use crate::schedule::{Join, Ledger};

/// The upper half of a ledger's word, once the lower half is there.
const PUBLISHED: u64 = 1 << 32;

impl<'k> Lowerer<'k> {
    fn ledger(&self) -> &'k Ledger {
        self.schedule.ledger.as_ref().expect("blocks that look back have a ledger")
    }

    fn ledger_word(&self, word: Affine<'k>) -> Access {
        self.global(self.ledger().buffer, word, 8, 1).ordered(Order::Relaxed, Reach::Device)
    }

    /// The block's place in the order of starting, so that it waits only for blocks that run.
    pub(super) fn take_ticket(&self) -> Val<'k> {
        let builder = self.builder;
        builder.comment("take a ticket");
        let (cell, is_first) =
            (Affine::from(builder.i32(self.allocate(4))).shared(4), builder.thread_index().eq(0));
        let counter = self.ledger_word(builder.constant(self.int, 0).into()).guarded(is_first);
        let ticket = builder.atomic(AtomicOp::Add, builder.constant(Type::U64, 1), counter);
        builder.store(&[ticket.convert(Type::I32)], cell.clone().guarded(is_first));
        builder.sync(Sync::Barrier);
        builder.load(Type::I32, cell)[0]
    }

    /// The scan `id` at each of its points. Positions past the end of a row come after all others,
    /// so whatever they hold reaches no result.
    pub(super) fn scan(&self, scope: &mut Scope<'k>, id: Id, combiner: Combiner) -> Vec<Tuple<'k>> {
        let (side, identity) = (self.tiling.swept, self.identity(id));
        let (team, along, kept) = (self.team(side), scope.spots(side), scope.spots(side.other()));
        let join = |a: &State<'k>, b: &State<'k>| combiner.merge_locally(&[a.clone(), b.clone()]);

        self.builder.comment("scan within each warp");
        let (mut prefixes, mut totals) = (Vec::new(), Vec::new());
        for &kept in &kept {
            let (mut own, mut total): (Vec<State>, Option<State>) = (Vec::new(), None);
            for run in along.chunk_by(|a, b| a.slot == b.slot) {
                let mut inside: Vec<State> = Vec::new();
                for element in
                    run.iter().map(|&spot| self.element_state(scope, id, side, spot, kept))
                {
                    inside.push(inside.last().map_or(element.clone(), |last| join(last, &element)));
                }
                let (lanes_before, all_lanes) =
                    self.scan_lanes(team, &inside[inside.len() - 1], &identity, &join);
                let before = total.iter().chain(&lanes_before).cloned().reduce(|a, b| join(&a, &b));
                own.extend(
                    inside
                        .iter()
                        .map(|state| before.as_ref().map_or(state.clone(), |b| join(b, state))),
                );
                total = Some(total.map_or(all_lanes.clone(), |total| join(&total, &all_lanes)));
            }
            prefixes.push(own);
            totals.extend(total);
        }

        let mut befores: Vec<Vec<State>> = vec![Vec::new(); kept.len()];
        if team.warps > 1 {
            self.builder.comment("add the warps before");
            let entries = self.entries(side.other());
            let board = self.board(id, team.warps * entries);
            let own: Vec<_> =
                kept.iter().map(|&kept| self.entry(scope, side.other(), kept)).collect();
            for (&entry, total) in own.iter().zip(&totals) {
                board.write(Affine::from(team.warp * entries) + entry, total, team.lane.eq(0));
            }
            self.builder.sync(Sync::Barrier);
            for ((&entry, total), before) in own.iter().zip(&mut totals).zip(&mut befores) {
                let read = |warp: u32| {
                    board.read(entry + i64::from(warp * entries), None, self.builder.bool(true))
                };
                let (mut earlier, mut sum) = (identity.clone(), read(0));
                for warp in 1..team.warps {
                    (earlier, sum) =
                        (either(team.warp.eq(warp), &sum, &earlier), join(&sum, &read(warp)));
                }
                before.push(earlier);
                *total = sum;
            }
            if self.tiling.spreads[side].looped {
                self.builder.sync(Sync::Barrier);
            }
        }
        if self.tiling.join == Join::LookBack {
            befores[0].push(self.look_back(id, &totals[0]));
        }
        for ((carried, total), before) in
            scope.totals.get_mut(&id).into_iter().flatten().zip(&totals).zip(&mut befores)
        {
            before.push(std::mem::replace(carried, join(carried, total)));
        }

        let befores: Vec<_> = befores
            .iter()
            .map(|states| states.iter().cloned().reduce(|a, b| join(&a, &b)))
            .collect();
        let results = scope.points(self.nest[id].axes).into_iter().map(|point| {
            let (kept, along) = (point[side.other()].nth, point[side].nth);
            let own = &prefixes[kept][along];
            befores[kept].as_ref().map_or(own.clone(), |before| join(before, own)).into()
        });
        results.collect()
    }

    /// The merger of the states of the team's earlier lanes, if it has lanes, and of all its lanes.
    fn scan_lanes(
        &self,
        team: Team<'k>,
        state: &State<'k>,
        identity: &State<'k>,
        join: &impl Fn(&State<'k>, &State<'k>) -> State<'k>,
    ) -> (Option<State<'k>>, State<'k>) {
        if team.lanes == 1 {
            return (None, state.clone());
        }
        let (builder, width) = (self.builder, team.lanes * team.spacing);
        let exchange = |state: &State<'k>, exchange, lane: Val<'k>| -> State<'k> {
            state.iter().map(|&member| builder.shuffle(exchange, member, lane, width)).collect()
        };
        let up = |state: &State<'k>, lanes: u32| {
            exchange(state, Exchange::Up, builder.i32((lanes * team.spacing) as i32))
        };
        let inclusive = (0..team.lanes.ilog2()).fold(state.clone(), |own, power| {
            either(team.lane.ge(1 << power), &join(&up(&own, 1 << power), &own), &own)
        });
        let last = remainder(builder.thread_index(), team.spacing) + (width - team.spacing);
        (
            Some(either(team.lane.ge(1), &up(&inclusive, 1), identity)),
            exchange(&inclusive, Exchange::From, last),
        )
    }

    /// Publishes this block's `total`, and gives that of the row's blocks before it.
    fn look_back(&self, id: Id, total: &State<'k>) -> State<'k> {
        let (builder, radix, depth) =
            (self.builder, self.setting.target.lanes, self.ledger().depth);
        let (combiner, identity, board) =
            (self.combiner(id), self.identity(id), self.board(id, depth));
        let (thread, warps) = (builder.thread_index(), self.tiling.threads() / radix);
        let (warp, lane) = (quotient(thread, radix), remainder(thread, radix).convert(self.int));

        // At each level: this block's entry, and how many of its group come before that.
        let mut length = self.size(&self.tiling.spreads.inner.blocks).value();
        let mut first = self.times(self.block.outer.into(), &self.ledger().pitch).value();
        let mut own = self.block.inner;
        let mut levels = Vec::new();
        for _ in 0..depth {
            levels.push((first + own, remainder(own, radix)));
            (first, length) = (first + length, quotient(length + (radix - 1), radix));
            own = quotient(own, radix);
        }
        // The last of a full group knows the group's total, and publishes it a level up.
        let publish_above = |level: usize, below: &[State<'k>]| {
            let Some(&(entry, _)) = levels.get(level + 1) else { return };
            let is_last = levels[..=level]
                .iter()
                .fold(thread.eq(0), |is, (_, digit)| is & digit.eq(radix - 1));
            let group: Vec<_> = below.iter().chain([total]).cloned().collect();
            self.publish(id, entry, &combiner.merge_locally(&group), is_last);
        };

        builder.comment("add the blocks before, with a warp for each level of the ledger");
        self.publish(id, levels[0].0, total, thread.eq(0));
        for (round, levels) in levels.chunks(warps as usize).enumerate() {
            builder.when(warp.lt(levels.len()), || {
                let pick = |chosen: (Val<'k>, Val<'k>), (nth, &(entry, digit)): (usize, _)| {
                    (warp.eq(nth).select(entry, chosen.0), warp.eq(nth).select(digit, chosen.1))
                };
                let (entry, digit) = levels.iter().enumerate().skip(1).fold(levels[0], pick);
                let sibling = self.wait_for(id, entry - digit + lane, lane.lt(digit));
                let sibling = either(lane.lt(digit), &sibling, &identity);
                let siblings = self.merge_lanes(combiner, &[sibling], radix, 1);
                board.write(
                    Affine::from(warp) + round as i64 * i64::from(warps),
                    &siblings,
                    lane.eq(0),
                );
                // Were this to wait for the higher levels, each group would wait for the last.
                if round == 0 {
                    publish_above(0, &[siblings]);
                }
            });
        }
        builder.sync(Sync::Barrier);
        let read = |level| board.read(builder.i32(level as i32).into(), None, builder.bool(true));
        let siblings: Vec<_> = (0..depth).map(read).collect();
        (1..levels.len()).for_each(|level| publish_above(level, &siblings[..=level]));
        combiner.merge_locally(&siblings)
    }

    /// The words of the ledger that hold the scan `id`'s state at `entry`.
    fn ledger_words(&self, id: Id, entry: Val<'k>) -> impl Iterator<Item = Access> {
        let (ledger, words) = (self.ledger(), &self.ledger().words[&id]);
        let first = Affine::from(entry) * ledger.words_per_entry.into() + 1;
        words.clone().map(move |word| self.ledger_word(first + i64::from(word)))
    }

    fn publish(&self, id: Id, entry: Val<'k>, state: &[Val<'k>], guard: Val<'k>) {
        let halves = state.iter().flat_map(|member| match member.ty().bytes() {
            8 => <[Val; 2]>::from(member.halves()).to_vec(),
            _ => vec![member.bits()],
        });
        for (half, word) in halves.zip(self.ledger_words(id, entry)) {
            self.builder.store(&[half.convert(Type::U64) | PUBLISHED], word.guarded(guard));
        }
    }

    /// The state at `entry`, once it is there. Lanes for which `guard` fails do not wait.
    fn wait_for(&self, id: Id, entry: Val<'k>, guard: Val<'k>) -> State<'k> {
        let builder = self.builder;
        let unread: Vec<_> =
            self.ledger_words(id, entry).map(|_| builder.constant(Type::U64, 0)).collect();
        let words = builder.repeat(&unread, |_| {
            let words: Vec<_> = self
                .ledger_words(id, entry)
                .map(|word| builder.load(Type::U64, word.guarded(guard))[0])
                .collect();
            let is_missing = words
                .iter()
                .fold(builder.bool(false), |missing, word| missing | word.lt(PUBLISHED));
            (words, guard & is_missing)
        });
        let mut halves = words.into_iter().map(|word| word.convert(Type::U32));
        let mut next = || halves.next().expect("a word for each half");
        let member = |like: Val| match like.ty().bytes() {
            8 => Val::from_halves(next(), next(), like.ty()),
            _ => next().bitcast(like.ty()),
        };
        self.identity(id).into_iter().map(member).collect()
    }
}
