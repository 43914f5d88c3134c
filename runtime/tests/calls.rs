//! Calls, captures and their errors, on the simulator with all its checks on.

use kernweld_ir::{Array, DType, Target};
use kernweld_ops::parse;
use kernweld_runtime::{Device, Error, Executable, Replay, Stream, Tensor};

fn compile(source: &str) -> (Device, Executable) {
    let device = Device::simulator(Target::SM_90);
    let kernel = device.compile(&parse(source).unwrap()).unwrap();
    (device, kernel)
}

fn upload(device: &Device, elements: &[i32]) -> Tensor {
    device.upload_slice(&[elements.len()], elements).unwrap()
}

fn read(tensor: &Tensor) -> Vec<i32> {
    tensor.to_vec().unwrap()
}

#[test]
fn handles_cross_threads() {
    fn shared<T: Clone + Send + Sync>() {}
    shared::<(Device, Executable, Replay, Stream, Tensor)>();
}

#[test]
fn devices_open_by_name() {
    assert_eq!(Device::open("cpu").unwrap().name(), "cpu");
    assert_eq!(Device::open("sim:gfx942").unwrap().target(), &Target::GFX942);
    assert!(matches!(Device::open("sim:gfx1"), Err(Error::UnknownTarget(_))));
    for name in ["", "gpu", "cuda:", "cuda:-1", "cpu:0"] {
        assert!(matches!(Device::open(name), Err(Error::UnknownDevice(_))), "{name}");
    }
    Device::cuda(usize::MAX).unwrap_err();
    let best = Device::best().unwrap();
    assert!(best.is_gpu() || best.passed_over().len() >= 2);
}

#[test]
fn a_scalar_comes_by_value_or_as_a_tensor_and_never_recompiles() {
    let (device, kernel) = compile("input x: i32[n]\ninput c: i32\noutput y = minimum(x, c)");
    let x = upload(&device, &[5]);
    for c in [2, 3, 4] {
        let on_device = device.upload_slice(&[], &[c]).unwrap();
        assert_eq!(read(&kernel.call(&[&x, &c]).unwrap()[0]), [c]);
        assert_eq!(read(&kernel.call(&[&x, &on_device]).unwrap()[0]), [c]);
    }
    assert_eq!(kernel.variants(), 2);
}

#[test]
fn a_warm_call_is_still_checked() {
    let (device, kernel) = compile("input x: i32[n]\noutput y = x + 1");
    let (x, y) = (upload(&device, &[1, 2]), upload(&device, &[0, 0]));
    kernel.call_into(&[&x], &[&y]).unwrap();
    let (floats, short) = (x.reinterpret(DType::F32).unwrap(), y.slice(0, ..1).unwrap());
    assert!(matches!(kernel.call(&[]), Err(Error::Bind(_))));
    assert!(matches!(kernel.call(&[&floats]), Err(Error::Bind(_))));
    assert!(matches!(kernel.call(&[&1]), Err(Error::Bind(_))));
    assert!(matches!(kernel.call_into(&[&x], &[&short]), Err(Error::Bind(_))));
    assert!(matches!(kernel.call_into(&[&x], &[]), Err(Error::OutputCount { .. })));
    let other = Device::cpu();
    let foreign = upload(&other, &[1, 2]);
    assert!(matches!(kernel.call(&[&foreign]), Err(Error::WrongDevice("tensor"))));
    assert!(matches!(kernel.call_into(&[&x], &[&foreign]), Err(Error::WrongDevice("tensor"))));
    assert!(matches!(other.stream().call(&kernel, &[&foreign]), Err(Error::WrongDevice(_))));
}

#[test]
fn new_outputs_are_plain_after_a_call_into_a_view() {
    let (device, kernel) = compile("input x: i32[n]\noutput y = x + 1");
    let (x, y) = (upload(&device, &[1, 2]), upload(&device, &[0; 4]));
    kernel.call_into(&[&x], &[&y.step(0, -2).unwrap()]).unwrap();
    assert_eq!(read(&y), [0, 3, 0, 2]);
    let new = kernel.call(&[&x]).unwrap().remove(0);
    assert!(new.is_contiguous());
    assert_eq!(read(&new), [2, 3]);
}

#[test]
fn any_overlap_of_views_is_computed_rightly_or_refused_rightly() {
    let (device, kernel) =
        compile("input x: i32[3, 2]\noutput y = x + 100\noutput z = flip(x, axis=0)");
    let (mut rng, mut accepted) = (fastrand::Rng::with_seed(2), 0);
    for _ in 0..300 {
        let mut expected: Vec<_> = (0..40).collect();
        let memory = upload(&device, &expected);
        let mut view = || loop {
            let strides = rng.choice([[2, 1], [6, 1], [-6, 1], [1, 3], [6, 3], [1, 1]]).unwrap();
            if let Ok(view) = memory.strided(rng.i64(0..40), &[3, 2], &strides) {
                break view;
            }
        };
        let [x, y, z] = [(); 3].map(|()| view());
        let (values, targets) = (read(&x), [read(&y), read(&z)].concat());
        let distinct = (0..targets.len()).all(|at| !targets[..at].contains(&targets[at]));
        match kernel.call_into(&[&x], &[&y, &z]) {
            Ok(()) => {
                assert!(distinct, "{targets:?} should be refused");
                let flipped = values.chunks(2).rev().flatten().copied();
                let results = values.iter().map(|value| value + 100).chain(flipped);
                targets
                    .iter()
                    .zip(results)
                    .for_each(|(&at, result)| expected[at as usize] = result);
                accepted += 1;
            }
            Err(Error::OverlappingOutput(_) | Error::OverlappingOutputs(..)) => {}
            Err(other) => panic!("{other}"),
        }
        assert_eq!(read(&memory), expected);
    }
    assert!(accepted > 50);
}

#[test]
fn outputs_may_be_different_columns_of_one_matrix() {
    let (device, kernel) = compile("input x: i32[2, 1]\noutput y = x + 1\noutput z = -x");
    let (x, both) = (upload(&device, &[1, 2]), device.zeros(DType::I32, &[2, 2]).unwrap());
    let [left, right] = [0, 1].map(|column| both.slice(1, column..=column).unwrap());
    kernel.call_into(&[&x.reshape(&[2, 1]).unwrap()], &[&left, &right]).unwrap();
    assert_eq!(read(&both), [2, -1, 3, -2]);
}

#[test]
fn a_replay_reads_what_its_tensors_hold_when_it_runs() {
    let (device, kernel) = compile("input x: i32[n]\noutput y = 2 * flip(x, axis=0)");
    let x = upload(&device, &[1, 2, 3]);
    let mut capture = device.capture();
    let y = capture.call(&kernel, &[&x]).unwrap().remove(0);
    capture.call_into(&kernel, &[&y], &[&y]).unwrap();
    let replay = capture.finish().unwrap();
    assert_eq!(read(&y), [0, 0, 0]);
    replay.run().unwrap();
    assert_eq!(read(&y), [4, 8, 12]);
    x.write(&Array::new(&[3], &[5, 0, -1]).unwrap()).unwrap();
    drop((x, kernel));
    device.new_stream().unwrap().replay(&replay).unwrap();
    assert_eq!(read(&y), [20, 0, -4]);
}

#[test]
fn an_index_out_of_range_is_reported_at_the_next_wait() {
    let (device, kernel) = compile("input x: i32[n]\ninput at: i32[m]\noutput y = take(x, at)");
    let x = upload(&device, &[7, 8]);
    kernel.call(&[&x, &upload(&device, &[2])]).unwrap();
    assert!(matches!(device.synchronize(), Err(Error::IndexOutOfRange)));
    assert_eq!(read(&kernel.call(&[&x, &upload(&device, &[-1])]).unwrap()[0]), [8]);
}

#[test]
fn a_profile_has_a_time_for_each_launch() {
    let (device, kernel) = compile("input x: i32[n]\noutput y = x + 1");
    let x = upload(&device, &[1, 2]);
    let launches = kernel.blueprint(&[&x]).unwrap().resolved().launches.len();
    assert_eq!(kernel.profile(&[&x]).unwrap().launches.len(), launches);
    assert_eq!(kernel.profile(&[&upload(&device, &[])]).unwrap().launches, []);
}
