//! Calls whose arguments alias, change size, or are very many.

use anyhow::{Result, ensure};
use kernweld::{Array, Builder, DType, Device, evaluate};

use crate::case::{Case, program};
use crate::data::Data;
use crate::placement::Layout;
use crate::suite::Suite;

/// Programs of `x` and `y`, both `f32[n, n]`, whose outputs take the memory of those in turn.
const IN_PLACE: &[(&str, &str)] = &[
    ("update", "x * 2 + y"),
    ("swap", "y; x"),
    ("both", "x + y; x - y"),
    ("softmax", "softmax(x, axis=1)"),
    ("column_softmax", "softmax(x, axis=0)"),
    ("less_total", "x - sum(x); y * x[0]"),
    ("transposed", "x + x.T; y[::-1]"),
    ("rolled", "roll(x, 1, axis=1)"),
    ("scan", "cumulative_sum(x, axis=0)"),
];

pub fn register(suite: &mut Suite) {
    for &(name, body) in IN_PLACE {
        for (size, layout) in
            [(3, Layout::Contiguous), (96, Layout::Contiguous), (67, Layout::Mixed)]
        {
            suite.case(&format!("in_place::{name}::{size}"), move || {
                let case = Case::of(DType::F32, "x: TYPE[n, n]; y: TYPE[n, n]", body, &[size]);
                case.in_place().layouts(layout, layout)
            });
        }
    }
    suite.test("in_place::shifted", shifted_in_place);
    suite.test("calls::changing_sizes", changing_sizes);
    suite.case("calls::many_tensors", many_tensors);
    suite.case("calls::scalars_of_every_type", || scalars_of_every_type(false));
    suite.case("calls::scalars_of_every_type_on_the_device", || scalars_of_every_type(true));
}

/// The output overlaps the input, one element further on.
fn shifted_in_place(device: &Device) -> Result<()> {
    let numbers: Vec<f32> = (0..5000u16).map(f32::from).collect();
    let buffer = device.upload_slice(&[5000], &numbers)?;
    let double = device.compile(&program(DType::F32, "x: TYPE[n]", "x * 2"))?;
    double.call_into(&[&buffer.slice(0, 0..4999)?], &[&buffer.slice(0, 1..5000)?])?;
    let expected: Vec<f32> = numbers.iter().map(|number| 2.0 * (number - 1.0).max(0.0)).collect();
    ensure!(buffer.to_vec::<f32>()? == expected, "the call read elements that it had written");
    Ok(())
}

/// One executable meets sizes of many classes, and then each again, in memory that the earlier
/// calls have used.
fn changing_sizes(device: &Device) -> Result<()> {
    device.set_memory_reuse(true)?;
    let graph =
        program(DType::F32, "x: TYPE[m, n]", "x - max(x, axis=1, keepdims=true); sum(x, axis=0)");
    let executable = device.compile(&graph)?;
    let shapes = [
        [4, 64],
        [5, 64],
        [1, 1],
        [0, 3],
        [4, 65],
        [3, 1000],
        [3, 1024],
        [700, 2],
        [3, 0],
        [2, 63],
    ];
    let mut rng = fastrand::Rng::with_seed(0);
    for shape in shapes.iter().chain(shapes.iter().rev()) {
        let x = Data::Whole.generate(DType::F32, shape, &mut rng);
        let outputs = executable.call(&[&device.upload(&x)?])?;
        let outputs: Vec<Array> =
            outputs.iter().map(|output| output.download()).collect::<Result<_, _>>()?;
        for (reference, output) in evaluate(&graph, &[x])?.iter().zip(&outputs) {
            reference.check(output)?;
        }
    }
    Ok(())
}

/// More pointers than one launch can carry, both in one expression and side by side.
fn many_tensors() -> Case {
    let g = Builder::new();
    let terms = (0..600).map(|n| g.input(&format!("term{n}"), DType::F32, [5]));
    let total = terms.reduce(|total, term| total + term).expect("there are terms");
    let apart = (0..40)
        .map(|n| (format!("y{n}"), g.input(&format!("x{n}"), DType::F32, [n * 7]) * total.sum(..)));
    let graph = g.finish(apart.chain([("total".to_owned(), total)]));
    Case::new(graph.expect("the types agree"), &[]).data(Data::Whole)
}

fn scalars_of_every_type(on_device: bool) -> Case {
    let g = Builder::new();
    let keep = g.input("keep", DType::Bool, [9]);
    let outputs = DType::ALL.iter().map(|&dtype| {
        let [a, b] = ["a", "b"].map(|name| g.scalar(&format!("{name}_{dtype}"), dtype));
        (format!("y_{dtype}"), keep.select(a, b))
    });
    let mut case = Case::new(g.finish(outputs).expect("`where` takes every type"), &[]);
    case.scalars_on_device = on_device;
    case
}
