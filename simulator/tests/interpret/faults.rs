use kernweld_ir::kernel::{Exchange, Sync};
use kernweld_simulator::MemoryError;

use super::*;

const BASIC: Setup = Setup { checks: Checks::Basic, ..ONE_BLOCK };
const BASIC_PAIR: Setup = Setup { blocks: 2, cluster: 2, ..BASIC };

#[test]
fn a_fault_names_the_kernel_block_thread_and_statement() {
    let error = Setup { blocks: 40, ..BASIC }.run(|k, buffer| {
        k.store(&[k.i32(7)], global(buffer, k.block_index() * 128 + k.thread_index() + 3));
    });
    assert_eq!(
        error.unwrap_err().to_string(),
        "kernel `probe`, block 31, thread 125 at `store 7 to global[%6; 4]`: \
         4 bytes at offset 16384 lie outside an allocation of 16384 bytes"
    );
}

#[test]
fn access_before_an_allocation() {
    let kind = BASIC.fault(|k, buffer, mended| {
        let word = k.thread_index() - 1;
        k.store(&[word], global(buffer, word).guarded(word.ge(0) | k.bool(!mended)));
    });
    assert_matches!(kind, FaultKind::OutOfBounds(MemoryError::OutOfBounds { offset: -4, .. }));
}

#[test]
fn access_past_shared_memory() {
    let kind = BASIC.fault(|k, _, mended| {
        k.store(&[k.i32(0)], shared(k.thread_index() + if mended { 384 } else { 385 }));
    });
    assert_matches!(kind, FaultKind::OutOfBounds(MemoryError::OutOfBounds { offset: 2048, .. }));
}

#[test]
fn null_pointer() {
    let kind = BASIC.fault(|k, buffer, mended| {
        let base = if mended { buffer } else { buffer.like(0) };
        k.store(&[k.i32(0)], global(base, k.thread_index()));
    });
    assert_eq!(kind, FaultKind::OutOfBounds(MemoryError::Unallocated { address: 0 }));
}

#[test]
fn misaligned_vector() {
    let kind = BASIC.fault(|k, buffer, mended| {
        let word = k.thread_index() * if mended { 4 } else { 6 };
        k.store(&[word; 4], Access { bytes: 16, ..global(buffer, word) });
    });
    assert_eq!(kind, FaultKind::Misaligned { offset: 24, bytes: 16 });
}

#[test]
fn division_by_zero_or_overflow_in_an_active_lane() {
    for (dividend, bad_divisor) in [(1, 0), (i32::MIN, -1)] {
        let kind = BASIC.fault(|k, buffer, mended| {
            let divisor = k.thread_index() + bad_divisor;
            k.when(divisor.gt(0) | divisor.eq(bad_divisor) & k.bool(!mended), || {
                k.store(&[k.i32(dividend) % divisor], global(buffer, k.thread_index()));
            });
        });
        assert_eq!(kind, FaultKind::Division);
    }
}

#[test]
fn barrier_that_some_lanes_or_warps_skip() {
    for reaching in [5, 64] {
        let kind = BASIC.fault(|k, _, mended| {
            let limit = if mended { 128 } else { reaching };
            k.when(k.thread_index().lt(limit), || k.sync(Sync::Barrier));
        });
        assert_eq!(kind, FaultKind::DivergentBarrier);
    }
}

#[test]
fn warps_at_different_barriers() {
    let kind = BASIC.fault(|k, _, mended| {
        let low = k.thread_index().lt(if mended { 128 } else { 64 });
        k.when(low, || k.sync(Sync::Barrier));
        k.when(!low, || k.sync(Sync::Barrier));
    });
    assert_eq!(kind, FaultKind::DivergentBarrier);
}

#[test]
fn shuffle_in_part_of_a_group() {
    let kind = BASIC.fault(|k, buffer, mended| {
        let thread = k.thread_index();
        k.when(thread.lt(if mended { 8 } else { 12 }), || {
            k.store(&[k.shuffle(Exchange::Xor, thread, 1, 8)], global(buffer, thread));
        });
    });
    assert_eq!(kind, FaultKind::DivergentGroup);
}

#[test]
fn shuffle_from_outside_the_group() {
    let kind = BASIC.fault(|k, buffer, mended| {
        let (thread, lane) = (k.thread_index(), if mended { 7 } else { 8 });
        k.store(&[k.shuffle(Exchange::From, thread, lane, 8)], global(buffer, thread));
    });
    assert_matches!(kind, FaultKind::Index { index: 8, limit: 8, .. });
}

#[test]
fn ballot_in_half_of_a_wide_warp() {
    let kind = Setup { target: Target::GFX942, ..BASIC }.fault(|k, buffer, mended| {
        let thread = k.thread_index();
        k.when(thread.lt(if mended { 64 } else { 32 }), || {
            k.store(&[k.ballot(thread.eq(0)).count_ones()], global(buffer, thread));
        });
    });
    assert_eq!(kind, FaultKind::DivergentGroup);
}

#[test]
fn cluster_wait_without_an_arrival() {
    let kind = BASIC_PAIR.fault(|k, _, mended| {
        k.when(k.bool(mended), || k.sync(Sync::ClusterArrive));
        k.sync(Sync::ClusterWait);
    });
    assert_eq!(kind, FaultKind::UnpairedClusterBarrier);
}

#[test]
fn cluster_barrier_that_a_block_skips() {
    let kind = BASIC_PAIR.fault(|k, _, mended| {
        k.when(k.block_index().eq(1) | k.bool(mended), || {
            k.sync(Sync::ClusterArrive);
            k.sync(Sync::ClusterWait);
        });
    });
    assert_eq!(kind, FaultKind::Deadlock { resident: 2 });
}

#[test]
fn peer_outside_the_cluster() {
    let kind = BASIC_PAIR.fault(|k, _, mended| {
        k.store(&[k.i32(0)], peer(k.block_index() + i32::from(!mended), k.thread_index()));
    });
    assert_matches!(kind, FaultKind::Index { index: 2, limit: 2, .. });
}

#[test]
fn flag_that_nobody_sets() {
    for setup in [BASIC, ONE_BLOCK] {
        let kind = setup.fault(|k, buffer, mended| {
            let (thread, flag) = (k.thread_index(), global(buffer, k.i32(0)));
            let set = flag.clone().ordered(Order::Relaxed, Scope::Device);
            k.store(&[k.i32(mended.into())], set.guarded(thread.eq(127)));
            await_flag(k, flag, k.i32(1), Order::Relaxed, Scope::Device);
        });
        assert_eq!(kind, FaultKind::Deadlock { resident: 1 });
    }
}

#[test]
fn unwritten_global_byte() {
    let kind = Setup { fill: Fill::Unwritten, ..ONE_BLOCK }.fault(|k, buffer, mended| {
        let word = global(buffer, k.thread_index());
        k.store(&[k.i32(1)], Access { bytes: if mended { 4 } else { 2 }, ..word.clone() });
        k.store(&[read(k, word.clone()) + 1], word);
    });
    assert_eq!(kind, FaultKind::Unwritten { offset: 0 });
}

#[test]
fn unwritten_shared_word() {
    let kind = ONE_BLOCK.fault(|k, buffer, mended| {
        let thread = k.thread_index();
        k.store(&[thread], shared(thread));
        k.sync(Sync::Barrier);
        let next = if mended { (thread + 1) % 128 } else { thread + 1 };
        k.store(&[read(k, shared(next))], global(buffer, thread));
    });
    assert_eq!(kind, FaultKind::Unwritten { offset: 512 });
}

#[test]
fn global_access_before_the_previous_launch_ends() {
    let kind = ONE_BLOCK.fault(|k, buffer, mended| {
        k.when(k.bool(mended), || k.sync(Sync::AwaitPrevious));
        k.store(&[k.i32(0)], global(buffer, k.thread_index()));
        k.sync(Sync::AwaitPrevious);
    });
    assert_eq!(kind, FaultKind::BeforePrevious);
}
