//! Casts and packing, against [`Scalar::cast`].

use fastrand::Rng;
use kernweld_ir::kernel::{Op, Stmt};
use kernweld_ir::{Array, DType, Scalar, Target};

use super::samples::{every, float, operands};
use super::{Mapping, TARGETS, agree, real_types, vector};
use crate::element::cast;

/// Each number of elements that one access can move, for the wider of two types.
fn counts(a: DType, b: DType) -> impl Iterator<Item = usize> {
    [1, 2, 4, 8, 16].into_iter().filter(move |count| count * a.bytes().max(b.bytes()) <= 16)
}

/// For a wide type, includes numbers on and beside the ties of narrower ones.
fn sources(dtype: DType) -> Array {
    if dtype.bytes() <= 2 {
        return every(dtype);
    }
    let mut rng = Rng::with_seed(1);
    let plain = operands(&[dtype], &mut rng).remove(0);
    let near_tie = |element: Scalar| {
        let cleared = rng.usize(..8 * dtype.bytes());
        let bits = element.bits() >> cleared << cleared;
        Scalar::from_bits(dtype, bits.wrapping_add_signed(rng.i128(-1..=1)))
    };
    vector(plain.iter().chain(plain.iter().map(near_tie)))
}

#[track_caller]
fn assert_maps(mapping: &Mapping, input: &Array, expected: &Array) {
    let found = mapping.run(std::slice::from_ref(input));
    let wrong = (0..found.len()).find(|&at| !agree(found.get(at), expected.get(at)));
    let case = wrong.map(|at| (input.get(at), found.get(at), expected.get(at)));
    assert_eq!(case, None, "(input, found, expected) on {}, by {}", mapping.target, mapping.count);
}

#[test]
fn casts_round_once_and_saturate() {
    for from in real_types() {
        let input = sources(from);
        for to in real_types().filter(|&to| to != from) {
            let expected = input.cast(to);
            for (target, count) in TARGETS.into_iter().cycle().zip(counts(from, to)) {
                let mapping =
                    Mapping::elementwise(target, (&[from], to), count, |x| cast(x[0], from, to));
                assert_maps(&mapping, &input, &expected);
            }
        }
    }
}

#[test]
fn a_narrowing_cast_holds_without_a_store() {
    let (wide, input) = (DType::F32, sources(DType::F32));
    for narrow in real_types() {
        for target in TARGETS {
            let mapping = Mapping::elementwise(target, (&[wide], wide), 4, |x| {
                cast(cast(x[0], wide, narrow), narrow, wide)
            });
            assert_maps(&mapping, &input, &input.cast(narrow).cast(wide));
        }
    }
}

#[test]
fn rounding_merges_with_a_cast_to_an_integer() {
    let (from, input) = (DType::F32, sources(DType::F32));
    let rounded = vector(input.iter().map(|x| float(from, x.number().to_f64().round_ties_even())));
    for to in real_types().filter(|to| to.is_integer()) {
        let mapping =
            Mapping::elementwise(Target::SM_90, (&[from], to), 2, |x| cast(x[0].round(), from, to));
        assert_maps(&mapping, &input, &rounded.cast(to));
    }
}

#[test]
fn moved_elements_keep_every_bit() {
    for dtype in real_types().filter(|&dtype| dtype != DType::Bool) {
        let input = sources(dtype);
        for (target, count) in TARGETS.into_iter().cycle().zip(counts(dtype, dtype)) {
            let reverse = Mapping::new(target, (&[dtype], dtype), count, |x| {
                x[0].iter().rev().copied().collect()
            });
            let found = reverse.run(std::slice::from_ref(&input));
            let whole_groups = input.len() / count * count;
            assert!((0..whole_groups).all(|at| found.get(at) == input.get(at ^ (count - 1))));
        }
    }
}

/// The operations that a kernel spends on elements.
fn instructions(mapping: &Mapping) -> Vec<Op> {
    let stmts = mapping.kernel.body.stmts.iter();
    let ops = stmts
        .skip_while(|stmt| !matches!(stmt, Stmt::Load { .. }))
        .filter_map(|stmt| if let Stmt::Compute { op, .. } = stmt { Some(*op) } else { None });
    ops.filter(|op| !matches!(op, Op::Bitcast | Op::Offset)).collect()
}

#[test]
fn a_copy_computes_nothing() {
    for dtype in real_types().filter(|&dtype| dtype != DType::Bool) {
        for count in counts(dtype, dtype) {
            let copy = Mapping::elementwise(Target::SM_90, (&[dtype], dtype), count, |x| x[0]);
            assert_eq!(instructions(&copy), [], "{count} of {dtype}");
        }
    }
}

#[test]
fn a_pair_is_rounded_and_packed_at_once() {
    let pairs =
        [(DType::BF16, Op::PackBf16), (DType::F16, Op::PackF16), (DType::F8E4M3, Op::PackE4m3)];
    for (to, op) in pairs {
        let from = DType::F32;
        let mapping =
            Mapping::elementwise(Target::SM_90, (&[from], to), 2, |x| cast(x[0], from, to));
        assert_eq!(instructions(&mapping), [op]);
    }
}
