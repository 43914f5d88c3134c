//! Measures the error of the inexact functions. `--nocapture` prints the worst of each.

use fastrand::Rng;
use kernweld_ir::graph::Func;
use kernweld_ir::{Array, DType, Target};

use super::samples::{every, float, operands};
use super::skew::with_skews;
use super::{Mapping, vector};
use crate::element::apply;

/// A function in `f64`, which is as good as exact for narrower types.
pub type Definition = fn(f64, f64) -> f64;

const FUNCTIONS: &[(Func, Definition)] = &[
    (Func::Exp, |a, _| a.exp()),
    (Func::Expm1, |a, _| a.exp_m1()),
    (Func::Log, |a, _| a.ln()),
    (Func::Log1p, |a, _| a.ln_1p()),
    (Func::Log2, |a, _| a.log2()),
    (Func::Log10, |a, _| a.log10()),
    (Func::Pow, f64::powf),
    (Func::Rsqrt, |a, _| a.sqrt().recip()),
    (Func::Hypot, f64::hypot),
    (Func::Sin, |a, _| a.sin()),
    (Func::Cos, |a, _| a.cos()),
    (Func::Tan, |a, _| a.tan()),
    (Func::Asin, |a, _| a.asin()),
    (Func::Acos, |a, _| a.acos()),
    (Func::Atan, |a, _| a.atan()),
    (Func::Atan2, f64::atan2),
    (Func::Sinh, |a, _| a.sinh()),
    (Func::Cosh, |a, _| a.cosh()),
    (Func::Tanh, |a, _| a.tanh()),
    (Func::Asinh, |a, _| libm::asinh(a)),
    (Func::Acosh, |a, _| if a < 1.0 { f64::NAN } else { libm::acosh(a) }),
    (Func::Atanh, |a, _| libm::atanh(a)),
    (Func::Erf, |a, _| libm::erf(a)),
    (Func::Erfc, |a, _| libm::erfc(a)),
];

fn mapping(func: Func, dtype: DType, fast_math: bool) -> Mapping {
    let types = (&vec![dtype; func.operands().len()][..], dtype);
    Mapping::elementwise(Target::SM_90, types, 1, |x| apply(func, dtype, x, fast_math))
}

pub fn values(array: &Array) -> Vec<f64> {
    array.iter().map(|element| element.number().to_f64()).collect()
}

/// The spacing of the floats of `dtype` around `x`, which carries on past their range.
fn ulp(dtype: DType, x: f64) -> f64 {
    let (fraction_bits, least_exponent) = match dtype {
        DType::F16 => (10, -14),
        DType::BF16 => (7, -126),
        DType::F32 => (23, -126),
        _ => (52, -1022),
    };
    libm::ldexp(1.0, libm::ilogb(x).max(least_exponent) - fraction_bits)
}

/// The distance in ULP. A wrong sign, NaN or infinity is infinitely far.
pub fn error(dtype: DType, found: f64, exact: f64) -> f64 {
    if found.is_finite() && exact.is_finite() && found.signum() == exact.signum() {
        return (found - exact).abs() / ulp(dtype, exact);
    }
    if float(dtype, found) == float(dtype, exact) { 0.0 } else { f64::INFINITY }
}

pub fn inputs(func: Func, dtype: DType, rng: &mut Rng) -> Vec<Array> {
    let arity = func.operands().len();
    if arity == 1 && dtype.bytes() == 2 {
        return vec![every(dtype)];
    }
    let mut inputs = operands(&vec![dtype; arity], rng);
    if func == Func::Pow {
        // Most exponents should spread the power over the whole range, and a little past it.
        let octaves = if dtype == DType::F16 { 26.0 } else { 152.0 };
        let exponent = |(base, drawn): (f64, _)| match rng.u8(..4) {
            0 => drawn,
            _ => float(dtype, (2.0 * rng.f64() - 1.0) * octaves / base.abs().log2()),
        };
        inputs[1] = vector(values(&inputs[0]).into_iter().zip(inputs[1].iter()).map(exponent));
    }
    inputs
}

/// Holds each function to `bound`, with ideal approximations and with the worst.
fn measure(dtype: DType, bound: f64) {
    let mut rng = Rng::with_seed(5);
    let mut report = String::new();
    let mut within_bound = true;
    for &(func, definition) in FUNCTIONS {
        let inputs = inputs(func, dtype, &mut rng);
        let (a, b) = (values(&inputs[0]), values(&inputs[inputs.len() - 1]));
        let exact: Vec<_> = a.iter().zip(&b).map(|(&a, &b)| definition(a, b)).collect();
        let mappings = with_skews(mapping(func, dtype, false));
        let by_error = |x: &(f64, usize), y: &(f64, usize)| x.0.total_cmp(&y.0);
        let worst_of = |mapping: &Mapping| {
            let found = values(&mapping.run(&inputs));
            let errors = (0..found.len()).map(|at| (error(dtype, found[at], exact[at]), at));
            errors.max_by(by_error).unwrap()
        };
        let errors: Vec<_> = mappings.iter().map(worst_of).collect();
        let (usual, (worst, at)) = (errors[0].0, errors.into_iter().max_by(by_error).unwrap());
        let (name, place) = (func.name(), (a[at], b[at]));
        report += &format!("{dtype} {name:6} {usual:.2}, skewed {worst:.2} at {place:?}\n");
        within_bound &= worst <= bound;
    }
    print!("{report}");
    assert!(within_bound);
}

#[test]
fn f16_is_within_1_ulp() {
    measure(DType::F16, 1.0);
}

#[test]
fn bf16_is_within_1_ulp() {
    measure(DType::BF16, 1.0);
}

#[test]
fn f32_is_within_4_ulp() {
    measure(DType::F32, 4.0);
}

#[test]
fn f64_is_within_4_ulp() {
    let dtype = DType::F64;
    let mut within_bound = true;
    for &(func, _) in FUNCTIONS {
        let rows = include_str!("reference.txt").lines().filter_map(|line| {
            let (_, numbers) = line.split_once(' ').filter(|&(name, _)| name == func.name())?;
            Some(numbers.split(' ').map(|number| number.parse().unwrap()).collect())
        });
        let rows: Vec<Vec<f64>> = rows.collect();
        let column = |at: usize| vector(rows.iter().map(|row| row[at].into()));
        let arity = func.operands().len();
        let found = mapping(func, dtype, false).run(&(0..arity).map(column).collect::<Vec<_>>());
        let errors = values(&found).into_iter().zip(&rows).map(|(found, row)| {
            let (nearest, remainder) = (row[arity], row[arity + 1]);
            (((found - nearest) / ulp(dtype, nearest) - remainder).abs(), &row[..arity])
        });
        let (worst, place) = errors.max_by(|x, y| x.0.total_cmp(&y.0)).unwrap();
        println!("{dtype} {:6} {worst:.2} at {place:?}", func.name());
        within_bound &= worst <= 4.0;
    }
    assert!(within_bound);
}

#[test]
fn fast_math_is_close_for_moderate_operands() {
    let (mut rng, dtype) = (Rng::with_seed(6), DType::F32);
    let inputs = [(); 2].map(|()| vector((0..256).map(|_| float(dtype, 2.0 + 6.0 * rng.f64()))));
    let (a, b) = (values(&inputs[0]), values(&inputs[1]));
    let exact_ones: [(_, Definition); 2] =
        [(Func::Div, |a, b| a / b), (Func::Sqrt, |a, _| a.sqrt())];
    for &(func, definition) in FUNCTIONS.iter().chain(&exact_ones) {
        let found = values(&mapping(func, dtype, true).run(&inputs[..func.operands().len()]));
        for (at, &found) in found.iter().enumerate() {
            let distance = error(dtype, found, definition(a[at], b[at]));
            assert!(distance < 64.0, "{} is off by {distance} ULP", func.name());
        }
    }
}

#[test]
fn results_that_people_expect_to_be_exact_are() {
    let mut cases = vec![(Func::Hypot, vec![3.0, 4.0], 5.0), (Func::Erfc, vec![0.0], 1.0)];
    for n in 0..=10 {
        cases.push((Func::Log10, vec![10u64.pow(n) as f64], n.into()));
        cases.push((Func::Log2, vec![(1 << n).into()], n.into()));
        cases.push((Func::Pow, vec![2.0, n.into()], (1 << n).into()));
    }
    for dtype in [DType::F32, DType::F64] {
        for (func, operands, expected) in &cases {
            let inputs: Vec<_> = operands.iter().map(|&x| vector([float(dtype, x)])).collect();
            let found = mapping(*func, dtype, false).run(&inputs).get(0);
            assert_eq!(found, float(dtype, *expected), "{} of {operands:?}", func.name());
        }
    }
}
