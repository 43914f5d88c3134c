//! Views of device tensors, and their way to and from the host.

use kernweld_ir::{Array, DType, Target};
use kernweld_runtime::{Device, Error, Result, Tensor, ViewError};

fn counting(shape: &[usize]) -> Tensor {
    let elements: Vec<i32> = (0..).take(shape.iter().product()).collect();
    Device::simulator(Target::SM_90).upload_slice(shape, &elements).unwrap()
}

fn elements(view: Result<Tensor>) -> Vec<i32> {
    view.unwrap().to_vec().unwrap()
}

fn refusal(view: Result<Tensor>) -> ViewError {
    match view {
        Err(Error::View(error)) => error,
        other => panic!("expected a refusal, but got {other:?}"),
    }
}

#[test]
fn views_select_as_numpy_does() {
    let x = counting(&[2, 3]);
    assert_eq!(elements(x.slice(1, 1..)), [1, 2, 4, 5]);
    assert_eq!(elements(x.slice(1, 3..)), []);
    assert_eq!(elements(x.step(1, 2)), [0, 2, 3, 5]);
    assert_eq!(elements(x.step(1, -2)), [2, 0, 5, 3]);
    assert_eq!(elements(x.step(1, i64::MIN)), [2, 5]);
    assert_eq!(elements(x.flip(0)), [3, 4, 5, 0, 1, 2]);
    assert_eq!(elements(x.permute(&[1, 0])), [0, 3, 1, 4, 2, 5]);
    assert_eq!(elements(x.slice(1, ..=0).unwrap().broadcast(&[2, 2, 2])), [0, 0, 3, 3, 0, 0, 3, 3]);
    assert_eq!(elements(x.reshape(&[3, 2]).unwrap().slice(1, 1..)), [1, 3, 5]);
    assert_eq!(x.reinterpret(DType::U64).unwrap().to_vec::<u64>().unwrap()[0], 1 << 32);
}

#[test]
fn a_strided_view_exists_exactly_when_all_its_elements_do() {
    let (x, mut rng) = (counting(&[24]), fastrand::Rng::with_seed(1));
    for _ in 0..2000 {
        let axes = (0..rng.usize(..4)).map(|_| (rng.usize(..4), rng.i64(-7..8)));
        let (shape, strides): (Vec<_>, Vec<_>) = axes.unzip();
        let offset = rng.i64(-2..26);
        let mut expected = vec![offset as i32];
        for (&extent, &stride) in shape.iter().zip(&strides) {
            let along = |start| (0..extent as i32).map(move |step| start + step * stride as i32);
            expected = expected.into_iter().flat_map(along).collect();
        }
        let view = x.strided(offset, &shape, &strides);
        if expected.iter().all(|position| (0..24).contains(position)) {
            assert_eq!(elements(view), expected);
        } else {
            assert_eq!(refusal(view), ViewError::OutOfBounds);
        }
    }
}

#[test]
fn huge_numbers_do_not_wrap_into_bounds() {
    let x = counting(&[4]);
    for (offset, stride) in
        [(i64::MAX, 1), (i64::MIN, 1), (1 << 62, 1), (0, 1 << 62), (0, i64::MIN)]
    {
        assert_eq!(refusal(x.strided(offset, &[2], &[stride])), ViewError::OutOfBounds);
    }
    assert!(matches!(refusal(x.strided(0, &[1 << 32, 1 << 32], &[0, 0])), ViewError::TooLarge(_)));
    assert!(matches!(refusal(x.slice(0, ..=usize::MAX)), ViewError::Range { .. }));
    let empty = x.strided(i64::MAX, &[1 << 48, 0, 1 << 48], &[i64::MAX; 3]).unwrap();
    assert_eq!(empty.flip(0).unwrap().download().unwrap().shape(), empty.shape());
    let vast = x.broadcast(&[1 << 46, 4]).unwrap();
    assert!(matches!(vast.download(), Err(Error::OutOfHostMemory { .. })));
}

#[test]
fn impossible_views_name_their_fault() {
    let x = counting(&[2, 3]);
    assert_eq!(refusal(x.flip(2)), ViewError::Axis { axis: 2, rank: 2 });
    assert_eq!(refusal(x.step(0, 0)), ViewError::ZeroStep);
    assert!(matches!(refusal(x.permute(&[0, 0])), ViewError::Permutation { .. }));
    assert!(matches!(refusal(x.broadcast(&[4, 3])), ViewError::Stretch { .. }));
    assert!(matches!(refusal(x.reshape(&[4])), ViewError::Reshape { .. }));
    assert_eq!(refusal(x.flip(0).unwrap().reshape(&[6])), ViewError::NotContiguous("reshape"));
    let misaligned = x.strided(1, &[2], &[1]).unwrap();
    assert_eq!(refusal(misaligned.reinterpret(DType::F64)), ViewError::Reinterpret(DType::F64));
}

#[test]
fn a_write_reaches_only_its_view() {
    let x = counting(&[3, 2]);
    let row = x.slice(0, 1..2).unwrap();
    row.write(&Array::new(&[1, 2], &[8, 9]).unwrap()).unwrap();
    row.write(&Array::new(&[2, 2], &[0; 4]).unwrap()).unwrap_err();
    row.write(&Array::new(&[1, 2], &[0f32; 2]).unwrap()).unwrap_err();
    assert_eq!(elements(Ok(x)), [0, 1, 8, 9, 4, 5]);
    assert!(matches!(Device::cpu().upload_slice(&[3], &[1, 2]), Err(Error::Array(_))));
}
