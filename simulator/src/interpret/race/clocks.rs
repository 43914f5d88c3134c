//! What the threads of one block know, and how barriers, fences and atomics pass it on.

use kernweld_ir::kernel::{Order, Scope};
use rustc_hash::FxHashMap;

use super::knowledge::{Knowledge, Party};
use super::{Effect, Record};

pub struct Clocks {
    block: u32,
    lanes: u16,
    now: u32,
    last_barrier: u32,
    /// What every thread knows.
    common: Knowledge,
    /// What each warp has acquired since the last barrier, by its first thread.
    warps: FxHashMap<u16, Knowledge>,
    threads: FxHashMap<u16, ThreadClock>,
}

#[derive(Default)]
struct ThreadClock {
    /// Acquired since the last barrier.
    acquired: Knowledge,
    /// Seen by relaxed reads, for the next fence to acquire.
    observed: ByScope,
    /// Released by the last fence, for relaxed writes to publish.
    fenced: ByScope,
}

#[derive(Clone, Default)]
struct ByScope {
    block: Knowledge,
    device: Knowledge,
}

/// What has been released through one atomic location.
#[derive(Default)]
pub struct Released {
    to_device: Knowledge,
    to_own_block: FxHashMap<u32, Knowledge>,
}

impl Clocks {
    pub fn new(block: u32, lanes: u32) -> Self {
        let (common, warps, threads) = Default::default();
        Self { block, lanes: lanes as u16, now: 1, last_barrier: 0, common, warps, threads }
    }

    pub fn block(&self) -> u32 {
        self.block
    }

    pub(super) fn now(&self) -> u32 {
        self.now
    }

    /// Whether `record` happens before what `thread` does next.
    #[inline]
    pub fn follows(&self, thread: u16, record: &Record) -> bool {
        let &Record { block, threads, time, .. } = record;
        let is_own_block = block == self.block;
        if is_own_block && time <= self.last_barrier {
            return true;
        }
        let knows = |party| self.knows(thread, block, party, time);
        let knows_thread = |other| {
            is_own_block && other == thread
                || knows(Party::Block)
                || knows(Party::Warp(self.warp_of(other)))
                || knows(Party::Thread(other))
        };
        !record.is_in_flight() && threads.all(knows_thread)
    }

    /// Whether the start of `block` happens before what `thread` does next.
    pub fn saw_start(&self, thread: u16, block: u32) -> bool {
        block == self.block || self.knows(thread, block, Party::Block, 0)
    }

    pub fn barrier(&mut self) {
        self.warps.drain().for_each(|(_, acquired)| self.common.join(&acquired));
        for thread in self.threads.values_mut() {
            self.common.join(&std::mem::take(&mut thread.acquired));
        }
        self.last_barrier = self.tick();
    }

    pub fn release_warp(&mut self, warp: u16) -> Knowledge {
        self.release(Party::Warp(warp), warp..warp + self.lanes)
    }

    pub fn acquire_warp(&mut self, warp: u16, released: &Knowledge) {
        if !released.is_empty() {
            self.warps.entry(warp).or_default().join(released);
        }
    }

    pub fn fence(&mut self, thread: u16, scope: Scope) {
        let clock = self.threads.entry(thread).or_default();
        clock.acquired.join(&std::mem::take(&mut clock.observed.block));
        if scope == Scope::Device {
            clock.acquired.join(&std::mem::take(&mut clock.observed.device));
        }
        let released = self.release_thread(thread);
        let fenced = &mut self.threads.entry(thread).or_default().fenced;
        if scope == Scope::Device {
            fenced.device = released.clone();
        }
        fenced.block = released;
    }

    /// Passes knowledge between `thread` and the location of its atomic access.
    pub(super) fn synchronize(
        &mut self,
        thread: u16,
        effect: Effect,
        (order, scope): (Order, Scope),
        location: &mut Released,
    ) {
        if effect == Effect::Write {
            // Only updates continue a release sequence.
            *location = Released::default();
        } else {
            self.read(thread, order, scope, location);
        }
        if effect == Effect::Read {
            return;
        }
        let published = if matches!(order, Order::Release | Order::AcquireRelease) {
            let released = self.release_thread(thread);
            ByScope { block: released.clone(), device: released }
        } else {
            self.threads.get(&thread).map(|clock| clock.fenced.clone()).unwrap_or_default()
        };
        if !published.block.is_empty() {
            location.to_own_block.entry(self.block).or_default().join(&published.block);
        }
        if scope == Scope::Device {
            location.to_device.join(&published.device);
        }
    }

    fn read(&mut self, thread: u16, order: Order, scope: Scope, location: &Released) {
        let from_block = location.to_own_block.get(&self.block);
        let from_device = (scope == Scope::Device).then_some(&location.to_device);
        for (seen, from) in [(from_block, Scope::Block), (from_device, Scope::Device)] {
            let Some(seen) = seen.filter(|seen| !seen.is_empty()) else { continue };
            let clock = self.threads.entry(thread).or_default();
            match (order, from) {
                (Order::Acquire | Order::AcquireRelease, _) => clock.acquired.join(seen),
                (_, Scope::Block) => clock.observed.block.join(seen),
                (_, Scope::Device) => clock.observed.device.join(seen),
            }
        }
    }

    fn release_thread(&mut self, thread: u16) -> Knowledge {
        self.release(Party::Thread(thread), thread..thread + 1)
    }

    /// All that `party`, which is `threads` of one warp, has done or knows of.
    fn release(&mut self, party: Party, threads: std::ops::Range<u16>) -> Knowledge {
        self.common.learn(self.block, Party::Block, self.last_barrier);
        let mut released = self.common.clone();
        let warp = self.warps.get(&self.warp_of(threads.start));
        let clocks = threads.filter_map(|thread| self.threads.get(&thread));
        for acquired in warp.into_iter().chain(clocks.map(|clock| &clock.acquired)) {
            released.join(acquired);
        }
        released.learn(self.block, party, self.tick());
        released
    }

    fn knows(&self, thread: u16, block: u32, party: Party, time: u32) -> bool {
        let knows = |knowledge: &Knowledge| knowledge.knows(block, party, time);
        knows(&self.common)
            || self.warps.get(&self.warp_of(thread)).is_some_and(knows)
            || self.threads.get(&thread).is_some_and(|clock| knows(&clock.acquired))
    }

    fn warp_of(&self, thread: u16) -> u16 {
        thread & !(self.lanes - 1)
    }

    /// Ends the present time, and gives it.
    fn tick(&mut self) -> u32 {
        self.now += 1;
        self.now - 1
    }
}
