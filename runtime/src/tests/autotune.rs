use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use kernweld_ir::DType;
use kernweld_ops::parse;
use kernweld_optimizer::Tuning;
use tempfile::tempdir;

use super::fake::{Asked, Fake, Pace};
use crate::autotune::ROUNDS;
use crate::driver::Object;
use crate::{Cache, Device, Executable, Tensor};

const SHAPE: [usize; 2] = [4096, 4096];

fn doubling(device: &Device, shape: &[usize]) -> (Executable, Tensor) {
    let graph = parse("input x: f32[m, n]\noutput y = x * 2").unwrap();
    (device.compile(&graph).unwrap(), device.zeros(DType::F32, shape).unwrap())
}

/// A card on which a launch takes 1 ms, or `wide` nanoseconds if its blocks are wider than the
/// default's.
fn card(wide: u64, cache: Option<Cache>) -> (Device, Arc<Fake>) {
    let (device, fake) = Fake::open();
    let (kernel, x) = doubling(&device, &SHAPE);
    let usual = threads(&kernel, &x);
    let pace: Pace = Box::new(move |kernel| {
        Duration::from_nanos(if kernel.threads > usual { wide } else { 1_000_000 })
    });
    *fake.pace.lock() = pace;
    (device.with_cache(cache), fake)
}

fn threads(kernel: &Executable, x: &Tensor) -> u32 {
    kernel.blueprint(&[x]).unwrap().kernels()[0].threads
}

fn choice(device: &Device, shape: &[usize]) -> Tuning {
    let (kernel, x) = doubling(device, shape);
    kernel.autotune(&[&x]).unwrap().tuning()
}

#[test]
fn a_clearly_faster_tuning_is_taken_and_is_ready_to_call() {
    let (device, fake) = card(900_000, None);
    let (kernel, x) = doubling(&device, &SHAPE);
    let tuned = kernel.autotune(&[&x]).unwrap();
    assert!(threads(&tuned, &x) > threads(&kernel, &x));
    assert_eq!((kernel.tuning(), tuned.variants()), (Tuning::default(), 1));
    fake.take();
    tuned.call(&[&x]).unwrap();
    assert_eq!(fake.count(Asked::Compile), 0);
}

#[test]
fn the_default_stays_when_others_are_slower_or_barely_faster() {
    for wide in [2_000_000, 1_000_000, 990_000] {
        assert_eq!(choice(&card(wide, None).0, &SHAPE), Tuning::default());
    }
}

#[test]
fn tunings_with_equal_launches_are_timed_once() {
    let (device, fake) = card(0, None);
    let (kernel, x) = doubling(&device, &SHAPE);
    let kernels = |&tuning| kernel.with_tuning(tuning).blueprint(&[&x]).unwrap().kernels().to_vec();
    let distinct = Tuning::CANDIDATES.iter().map(kernels).collect::<HashSet<_>>().len();
    assert!((2..Tuning::CANDIDATES.len()).contains(&distinct));
    kernel.autotune(&[&x]).unwrap();
    let graphs = fake.count(Asked::Destroy(Object::Graph));
    assert_eq!(graphs, ROUNDS * distinct);
}

#[test]
fn a_choice_is_kept_on_disk_for_its_own_sizes() {
    let folder = tempdir().unwrap();
    let cache = || Some(Cache::at(folder.path()));
    let first = choice(&card(900_000, cache()).0, &SHAPE);
    assert_ne!(first, Tuning::default());

    // Timing would choose the default on this one.
    let (device, fake) = card(2_000_000, cache());
    assert_eq!(choice(&device, &SHAPE), first);
    let asked = fake.take();
    assert!(!asked.iter().any(|it| matches!(it, Asked::Compile | Asked::Launch { .. })));
    assert_eq!(choice(&device, &[8192, 4096]), Tuning::default());
}

#[test]
fn the_simulator_keeps_the_default_and_runs_nothing() {
    let device = Device::cpu();
    let graph = parse("input x: f32[n]\ninput i: i64[m]\noutput y = x[i]").unwrap();
    let x = device.zeros(DType::F32, &[4]).unwrap();
    let out_of_range = device.upload_slice(&[4096], &[9i64; 4096]).unwrap();
    let tuned = device.compile(&graph).unwrap().autotune(&[&x, &out_of_range]).unwrap();
    assert_eq!(tuned.tuning(), Tuning::default());
    device.synchronize().unwrap();
}
