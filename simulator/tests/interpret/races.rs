use kernweld_ir::kernel::{AtomicOp, Sync};

use super::*;

const TWO_BLOCKS: Setup = Setup { blocks: 2, ..ONE_BLOCK };
const PAIR: Setup = Setup { cluster: 2, ..TWO_BLOCKS };

fn sync_if(k: &Builder, wanted: bool, syncs: &[Sync]) {
    syncs.iter().filter(|_| wanted).for_each(|&sync| k.sync(sync));
}

fn cluster_barrier_if(k: &Builder, wanted: bool) {
    sync_if(k, wanted, &[Sync::ClusterArrive, Sync::ClusterWait]);
}

#[test]
fn read_after_write_by_a_lane_of_the_same_warp() {
    let kind = ONE_BLOCK.fault(|k, buffer, mended| {
        let thread = k.thread_index();
        k.store(&[thread], shared(thread));
        sync_if(k, mended, &[Sync::Barrier]);
        k.store(&[read(k, shared(thread ^ 1))], global(buffer, thread));
    });
    let FaultKind::Race { offset: 4, other } = kind else { panic!("{kind}") };
    assert_eq!(other.to_string(), "block 0, thread 1 at `store %1 to shared[%2; 4]`");
}

#[test]
fn write_after_a_broadcast_read() {
    let kind = Setup { threads: 32, ..ONE_BLOCK }.fault(|k, buffer, mended| {
        let (thread, cell) = (k.thread_index(), shared(k.i32(0)));
        k.store(&[thread], cell.clone().guarded(thread.eq(0)));
        k.sync(Sync::Barrier);
        k.store(&[read(k, cell.clone())], global(buffer, thread));
        sync_if(k, mended, &[Sync::Barrier]);
        k.store(&[thread], cell.guarded(thread.eq(0)));
    });
    assert_matches!(kind, FaultKind::Race { .. });
}

#[test]
fn neighbouring_bytes_are_apart_but_one_byte_is_not() {
    let kind = TWO_BLOCKS.fault(|k, buffer, mended| {
        let byte = k.thread_index() * 2 + k.block_index() * i32::from(mended);
        k.store(&[byte], Access::new(Place::Global(buffer.offset(byte, 1).into()), 1));
    });
    assert_matches!(kind, FaultKind::Race { .. });
}

#[test]
fn equal_stores_race_unless_atomic_in_a_wide_enough_scope() {
    for broken in [None, Some((Order::Relaxed, Scope::Block))] {
        let kind = TWO_BLOCKS.fault(|k, buffer, mended| {
            let order = if mended { Some((Order::Relaxed, Scope::Device)) } else { broken };
            k.store(&[k.i32(1)], Access { order, ..global(buffer, k.i32(0)) });
        });
        assert_matches!(kind, FaultKind::Race { .. });
    }
}

#[test]
fn plain_read_of_an_atomic_counter() {
    let kind = ONE_BLOCK.fault(|k, buffer, mended| {
        let counter = global(buffer, k.i32(0));
        k.atomic(AtomicOp::Add, k.i32(1), counter.clone().ordered(Order::Relaxed, Scope::Device));
        sync_if(k, mended, &[Sync::Barrier]);
        k.store(&[read(k, counter)], global(buffer, k.thread_index() + 1));
    });
    assert_matches!(kind, FaultKind::Race { .. });
}

/// How each of a chain of blocks hands its threads' values to the next.
#[derive(Clone, Copy, Debug)]
struct Handover {
    barriers: [bool; 2],
    orders: [Order; 2],
    fences: [Option<Scope>; 2],
}

impl Handover {
    const ORDERED: Self =
        Self { barriers: [true; 2], orders: [Order::Release, Order::Acquire], fences: [None; 2] };
    const FENCED: Self =
        Self { orders: [Order::Relaxed; 2], fences: [Some(Scope::Device); 2], ..Self::ORDERED };

    /// Each block adds to what all earlier ones wrote, but synchronizes only with the last.
    fn run(self) -> Result<Vec<i32>, RunError> {
        Setup { blocks: 20, ..ONE_BLOCK }.run(|k, buffer| {
            let (block, thread) = (k.block_index(), k.thread_index());
            let fence = |side: usize| self.fences[side].map(|scope| k.sync(Sync::Fence(scope)));
            k.when(thread.eq(0) & block.gt(0), || {
                await_flag(k, global(buffer, block), k.i32(1), self.orders[1], Scope::Device);
                fence(1);
            });
            sync_if(k, self.barriers[1], &[Sync::Barrier]);
            let row = |block| global(buffer, (block + 1) * 128 + thread);
            let sum = k.for_range(k.i32(0), block, 1, &[k.i32(1)], |earlier, sum| {
                vec![sum[0] + read(k, row(earlier))]
            });
            k.store(&sum, row(block));
            sync_if(k, self.barriers[0], &[Sync::Barrier]);
            k.when(thread.eq(0), || {
                fence(0);
                let flag = global(buffer, block + 1).ordered(self.orders[0], Scope::Device);
                k.store(&[k.i32(1)], flag);
            });
        })
    }
}

#[test]
fn happens_before_is_transitive_through_flags_fences_and_barriers() {
    for handover in [Handover::ORDERED, Handover::FENCED] {
        assert_eq!(handover.run().unwrap()[20 * 128..][..128], [1 << 19; 128]);
    }
}

#[test]
fn every_link_of_a_handover_is_needed() {
    let device = Some(Scope::Device);
    let broken = [
        Handover { barriers: [false, true], ..Handover::ORDERED },
        Handover { barriers: [true, false], ..Handover::ORDERED },
        Handover { orders: [Order::Relaxed, Order::Acquire], ..Handover::ORDERED },
        Handover { orders: [Order::Release, Order::Relaxed], ..Handover::ORDERED },
        Handover { fences: [None, device], ..Handover::FENCED },
        Handover { fences: [device, None], ..Handover::FENCED },
        Handover { fences: [Some(Scope::Block), device], ..Handover::FENCED },
        Handover { fences: [device, Some(Scope::Block)], ..Handover::FENCED },
    ];
    for handover in broken {
        let Err(RunError::Fault(fault)) = handover.run() else { panic!("{handover:?} passes") };
        assert_matches!(fault.kind, FaultKind::Race { .. });
    }
}

#[test]
fn the_last_block_to_count_sees_all_and_may_reset_the_counter() {
    let kind = Setup { blocks: 128, ..ONE_BLOCK }.fault(|k, buffer, mended| {
        let (thread, counter) = (k.thread_index(), global(buffer, k.i32(128)));
        k.when(thread.eq(0), || {
            k.store(&[thread], global(buffer, k.block_index()));
            let order = if mended { Order::AcquireRelease } else { Order::Release };
            let count = counter.clone().ordered(order, Scope::Device);
            k.store(&[k.atomic(AtomicOp::Add, k.i32(1), count)], shared(thread));
        });
        k.sync(Sync::Barrier);
        k.when(read(k, shared(k.i32(0))).eq(127), || {
            k.store(&[read(k, global(buffer, thread))], global(buffer, thread + 256));
            k.store(&[k.i32(0)], counter.guarded(thread.eq(0)));
        });
    });
    assert_matches!(kind, FaultKind::Race { .. });
}

#[test]
fn a_release_covers_only_what_came_before_it() {
    let kind = ONE_BLOCK.fault(|k, buffer, mended| {
        let (thread, flag, data) = (k.thread_index(), global(buffer, k.i32(0)), shared(k.i32(0)));
        k.when(thread.eq(0), || {
            k.store(&[thread], data.clone());
            k.store(&[k.i32(1)], flag.clone().ordered(Order::Release, Scope::Block));
            k.store(&[thread], data.clone().guarded(k.bool(!mended)));
        });
        k.when(thread.eq(64), || {
            await_flag(k, flag.clone(), k.i32(1), Order::Acquire, Scope::Block);
            k.store(&[read(k, data.clone())], global(buffer, thread));
        });
    });
    assert_matches!(kind, FaultKind::Race { .. });
}

#[test]
fn copied_bytes_touched_before_they_are_awaited() {
    for touches_source in [false, true] {
        let kind = ONE_BLOCK.fault(|k, buffer, mended| {
            let word = k.thread_index() * 4;
            k.store(&[word; 4], Access { bytes: 16, ..global(buffer, word) });
            k.copy(Access { bytes: 16, ..global(buffer, word) }, word * 4);
            sync_if(k, mended, &[Sync::AwaitCopies]);
            k.sync(Sync::Barrier);
            if touches_source {
                k.store(&[word], global(buffer, word + 3));
            } else {
                k.store(&[read(k, shared((word + 3) ^ 4))], global(buffer, word + 1024));
            }
        });
        assert_matches!(kind, FaultKind::CopyInFlight { .. });
    }
}

#[test]
fn an_awaited_copy_still_needs_a_barrier() {
    let kind = ONE_BLOCK.fault(|k, buffer, mended| {
        let thread = k.thread_index();
        k.copy(global(buffer, thread), thread * 4);
        k.sync(Sync::Barrier);
        k.await_copies();
        sync_if(k, mended, &[Sync::Barrier]);
        k.store(&[read(k, shared(thread ^ 1))], global(buffer, thread + 128));
    });
    assert_matches!(kind, FaultKind::Race { .. });
}

/// Each block of a pair pushes its values to the other, then pulls them back.
fn exchange<'k>(k: &'k Builder, buffer: Val<'k>, barriers: [bool; 3]) {
    let (block, thread) = (k.block_index(), k.thread_index());
    cluster_barrier_if(k, barriers[0]);
    k.store(&[block * 128 + thread], peer(block ^ 1, thread));
    cluster_barrier_if(k, barriers[1]);
    k.store(&[read(k, peer(block ^ 1, thread ^ 1))], global(buffer, block * 128 + thread));
    cluster_barrier_if(k, barriers[2]);
}

#[test]
fn peers_exchange_values_between_cluster_barriers() {
    let words = PAIR.run(|k, buffer| exchange(k, buffer, [true; 3])).unwrap();
    assert_eq!(words[..256], (0..256).map(|id| id ^ 1).collect::<Vec<_>>());
    let without = |missing| {
        PAIR.fault(|k, buffer, mended| {
            exchange(k, buffer, [0, 1, 2].map(|i| mended || i != missing))
        })
    };
    assert_matches!(without(0), FaultKind::PeerNotStarted { .. });
    assert_matches!(without(1), FaultKind::Race { .. });
    assert_matches!(without(2), FaultKind::PeerEnded { .. });
}

#[test]
fn a_write_between_arrival_and_wait_is_not_released() {
    let kind = PAIR.fault(|k, buffer, mended| {
        let (block, thread) = (k.block_index(), k.thread_index());
        k.store(&[thread], shared(thread));
        k.sync(Sync::ClusterArrive);
        k.store(&[thread], shared(thread + if mended { 128 } else { 0 }));
        k.sync(Sync::ClusterWait);
        k.store(&[read(k, peer(block ^ 1, thread))], global(buffer, block * 128 + thread));
        cluster_barrier_if(k, true);
    });
    assert_matches!(kind, FaultKind::Race { .. });
}
