//! Runs the warps of one cluster in turn, and lets them through barriers.

use super::grid::Grid;
use super::race::{Clocks, Knowledge, Shadow};
use super::warp::{Status, Warp};
use super::{Fault, FaultKind};
use crate::memory::Allocation;
use crate::{Fill, MemoryError};

/// Why a cluster stopped running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Turn {
    Ended,
    /// It gave way, but can get further on its own.
    Busy,
    /// It gets no further unless memory changes.
    Waiting,
}

pub struct Cluster<'a> {
    /// Block by block.
    warps: Vec<Warp<'a>>,
    state: ClusterState,
}

/// What the warps of a cluster share. Blocks are indexed by rank.
pub struct ClusterState {
    pub first_block: u32,
    pub shared: Vec<SharedMemory>,
    pub clocks: Vec<Clocks>,
    pub barrier: ClusterBarrier,
}

pub struct SharedMemory {
    pub allocation: Allocation,
    pub shadow: Shadow,
}

/// A barrier with separate arrival and wait. No warp can be more than one phase ahead of another.
#[derive(Default)]
pub struct ClusterBarrier {
    warps: usize,
    arrived: usize,
    gathered: Knowledge,
    /// How many times all warps have arrived.
    pub phases: u32,
    /// What they had done by the last time.
    pub released: Knowledge,
}

impl ClusterBarrier {
    pub fn arrive(&mut self, released: &Knowledge) {
        self.gathered.join(released);
        self.arrived += 1;
        if self.arrived == self.warps {
            (self.arrived, self.phases) = (0, self.phases + 1);
            self.released = std::mem::take(&mut self.gathered);
        }
    }
}

impl<'a> Cluster<'a> {
    pub fn new(grid: &Grid, uniforms: &'a [u64], index: u32) -> Result<Self, MemoryError> {
        let executable = grid.executable;
        let (blocks, lanes) = (executable.kernel.cluster, executable.target.lanes);
        let (first_block, threads) = (index * blocks, executable.kernel.threads);
        let warps = (0..blocks).flat_map(|rank| {
            let starts = (0..threads).step_by(lanes as usize);
            starts.map(move |first_thread| Warp::new(executable, uniforms, rank, first_thread))
        });
        let warps: Vec<_> = warps.collect();
        let fill = if grid.checked { Fill::Unwritten } else { Fill::Zeroed };
        let shared = (0..blocks).map(|_| {
            let allocation = Allocation::new(grid.launch.shared_bytes as usize, fill)?;
            Ok(SharedMemory { allocation, shadow: Shadow::new(executable.program.shared_grain) })
        });
        let state = ClusterState {
            first_block,
            shared: shared.collect::<Result<_, _>>()?,
            clocks: (0..blocks).map(|rank| Clocks::new(first_block + rank, lanes)).collect(),
            barrier: ClusterBarrier { warps: warps.len(), ..ClusterBarrier::default() },
        };
        Ok(Self { warps, state })
    }

    /// Runs until each warp has ended, given way, or waits for one that has.
    pub fn run(&mut self, grid: &mut Grid) -> Result<Turn, Box<Fault>> {
        for warp in &mut self.warps {
            if matches!(warp.status, Status::Paused | Status::Spinning) {
                warp.status = Status::Ready;
            }
        }
        let warps_per_block = self.warps.len() / self.state.shared.len();
        let mut ran = true;
        while std::mem::take(&mut ran) {
            for block in self.warps.chunks_mut(warps_per_block) {
                for warp in &mut *block {
                    if warp.can_run(&self.state) {
                        warp.run(grid, &mut self.state)?;
                        ran = true;
                    }
                }
                self.state.pass_barrier(grid, block)?;
            }
        }
        if self.warps.iter().any(|warp| warp.status == Status::Paused) {
            return Ok(Turn::Busy);
        }
        if self.warps.iter().any(|warp| warp.status != Status::Ended) {
            return Ok(Turn::Waiting);
        }
        if grid.checked && self.state.shared.len() > 1 {
            self.state.check_visitors_left(grid)?;
        }
        Ok(Turn::Ended)
    }

    /// Blames the warp that the others are most likely waiting for.
    pub fn deadlock(&self, grid: &Grid, resident_clusters: u32) -> Box<Fault> {
        let blame = |warp: &&Warp| (warp.status == Status::Ended, warp.status != Status::Spinning);
        let warp = self.warps.iter().min_by_key(blame).expect("a cluster has warps");
        let resident = resident_clusters * grid.executable.kernel.cluster;
        warp.fault_at_rest(grid, &self.state, FaultKind::Deadlock { resident })
    }
}

impl ClusterState {
    /// Releases the warps of one block if all are at its barrier.
    fn pass_barrier(&mut self, grid: &Grid, block: &mut [Warp]) -> Result<(), Box<Fault>> {
        let Some(first) = block.iter().find(|warp| matches!(warp.status, Status::Barrier { .. }))
        else {
            return Ok(());
        };
        let mut others = block.iter().map(|warp| warp.status).filter(|&s| s != first.status);
        if others.clone().any(|status| matches!(status, Status::Barrier { .. } | Status::Ended)) {
            return Err(first.fault_at_rest(grid, self, FaultKind::DivergentBarrier));
        }
        if others.next().is_some() {
            return Ok(());
        }
        if grid.checked {
            self.clocks[first.rank].barrier();
            if let [alone] = &mut self.shared[..]
                && block.iter().all(|warp| warp.copies.is_empty())
            {
                alone.shadow.forget();
            }
        }
        block.iter_mut().for_each(|warp| warp.status = Status::Ready);
        Ok(())
    }

    /// Every access to a block's shared memory must happen before that block ends.
    fn check_visitors_left(&mut self, grid: &Grid) -> Result<(), Box<Fault>> {
        for (shared, clocks) in self.shared.iter().zip(&mut self.clocks) {
            // The block lasts until its last thread ends, as if they all met there.
            clocks.barrier();
            let peer = clocks.block();
            let mut visits = shared.shadow.records().filter(|record| record.block != peer);
            if let Some(late) = visits.find(|record| !clocks.follows(0, record)) {
                let (kind, thread) = (FaultKind::PeerEnded { peer }, late.threads.first.into());
                return Err(grid.executable.fault(late.block, thread, late.statement, kind));
            }
        }
        Ok(())
    }
}
