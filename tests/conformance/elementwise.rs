//! Every elementwise function and cast in every type, and the ways to pass their operands.

use anyhow::ensure;
use kernweld::ir::graph::Func;
use kernweld::{Builder, DType, ElementwiseOp, Kinds};

use crate::case::Case;
use crate::data::{Data, SPECIAL_LENGTH};
use crate::placement::Layout;
use crate::suite::{Suite, label};

/// Functions that share a program, so that there are few to compile.
const FUNCTIONS_PER_PROGRAM: usize = 16;

const OPERANDS: [&str; 4] = ["a", "b", "c", "d"];

/// Inputs, then what is computed from them.
const BROADCASTS: &[(&str, &str, &str)] = &[
    ("row", "x: TYPE[m, n]; r: TYPE[n]", "x * r + r"),
    ("column", "x: TYPE[m, n]; c: TYPE[m, 1]", "(x - c) * c"),
    ("outer", "c: TYPE[m, 1]; r: TYPE[n]", "c * r; c + 1; r - 1"),
    ("scalars", "x: TYPE[m, n]; s: TYPE; one: TYPE[1, 1]", "x * s + one; s * 2; one - s"),
    ("middle", "x: TYPE[m, 1, n]; y: TYPE[3, 1]", "maximum(x, y)"),
    ("masked", "keep: bool[m, 1]; x: TYPE[n]", "where(keep, x, 0); keep ^ (x > 0)"),
    ("rank_8", "x: TYPE[m, 1, 2, 1, n, 1, 2, 1]; y: TYPE[2, 1, 2, 1, 1, 1, 2]", "x + y"),
    (
        "sizes",
        "x: TYPE[m, n]",
        "x + astype(arange(n), TYPE); astype(arange(m)[:, None] * dim(n), TYPE)",
    ),
];

pub fn register(suite: &mut Suite) {
    for &dtype in DType::ALL {
        let takes = |func: &Func| {
            func.accepts().contains(dtype) && (*func != Func::Complex || dtype.complex().is_some())
        };
        let funcs: Vec<Func> = Func::ALL.iter().copied().filter(takes).collect();
        for funcs in funcs.chunks(FUNCTIONS_PER_PROGRAM).map(<[Func]>::to_vec) {
            let name = format!(
                "functions::{dtype}::{}_to_{}",
                funcs[0].name(),
                funcs[funcs.len() - 1].name()
            );
            suite.case(&name, move || functions(dtype, &funcs));
        }
        suite.case(&format!("casts::{dtype}"), move || casts(dtype));
    }

    for (dtype, scalars_on_device) in Kinds::FLOAT.dtypes().zip([false, true, false, true]) {
        suite.test(&format!("elementwise_ops::{dtype}"), move |device| {
            ensure!(ElementwiseOp::ALL.len() == 41, "there are {} ops", ElementwiseOp::ALL.len());
            let mut case = elementwise_ops(dtype);
            case.scalars_on_device = scalars_on_device;
            case.run(device).map(drop)
        });
    }

    let dtypes = [DType::F32, DType::BF16, DType::I8, DType::F64, DType::U16];
    for (row, &(name, inputs, body)) in BROADCASTS.iter().enumerate() {
        for (column, sizes) in [[1, 1], [5, 64], [37, 3], [6, 129], [0, 4]].into_iter().enumerate()
        {
            let dtype = dtypes[(row + column) % dtypes.len()];
            let name = format!("broadcasting::{name}::{dtype}::{}", label(&sizes));
            suite.plain_and_varied(&name, move || Case::of(dtype, inputs, body, &sizes));
        }
    }

    for layout in Layout::ALL {
        for (dtype, sizes) in
            [(DType::F32, [3, 5, 67]), (DType::F16, [2, 33, 40]), (DType::U8, [1, 9, 131])]
        {
            let case =
                move || Case::of(dtype, "x: TYPE[k, m, n]; y: TYPE[k, m, n]", "x * y + x", &sizes);
            let name = format!("views::{layout:?}::{dtype}").to_lowercase();
            suite
                .case(&format!("{name}::read"), move || case().layouts(layout, Layout::Contiguous));
            suite.case(&format!("{name}::written"), move || {
                case().layouts(Layout::Contiguous, layout).fixed()
            });
            suite.case(&format!("{name}::both"), move || case().layouts(layout, layout));
        }
    }

    for length in [1, 2, 7, 255, 1024, 4099, 70_001] {
        let inputs = "x: bf16[n]; y: f64[n]; z: i8[n]";
        let body = "astype(x, f64) + y; astype(z, bf16) * x; z > 0; astype(y, f8e4m3)";
        suite.plain_and_varied(&format!("mixed_widths::{length}"), move || {
            Case::of(DType::F32, inputs, body, &[length])
        });
    }
}

fn functions(dtype: DType, funcs: &[Func]) -> Case {
    let g = Builder::new();
    let condition = g.input("condition", DType::Bool, [SPECIAL_LENGTH]);
    let operands = OPERANDS.map(|name| g.input(name, dtype, [SPECIAL_LENGTH]));
    let outputs = funcs.iter().map(|&func| {
        let operands = (func == Func::Where).then_some(condition).into_iter().chain(operands);
        (format!("{}_", func.name()), g.apply(func, operands.take(func.operands().len())))
    });
    let case = Case::new(g.finish(outputs).expect("each function takes the type"), &[]);
    let special = |case: Case, (number, name)| case.input(name, Data::Special(number));
    // Formulas whose terms overflow allow anything, as do complex functions of infinities.
    OPERANDS.into_iter().enumerate().fold(case, special).unchecked_up_to(if dtype.is_complex() {
        0.6
    } else {
        0.3
    })
}

fn casts(from: DType) -> Case {
    let g = Builder::new();
    let x = g.input("x", from, [SPECIAL_LENGTH]);
    let allowed = |to: &&DType| !from.is_complex() || to.is_complex() || **to == DType::Bool;
    let outputs = DType::ALL.iter().filter(allowed).map(|&to| (format!("to_{to}"), x.astype(to)));
    Case::new(g.finish(outputs).expect("each cast is allowed"), &[]).data(Data::Special(0))
}

fn elementwise_ops(dtype: DType) -> Case {
    let g = Builder::new();
    let tensors = ["a", "b"].map(|name| g.input(name, dtype, ["n"]));
    let scalars = ["alpha", "beta"].map(|name| g.scalar(name, dtype));
    let outputs = ElementwiseOp::ALL.iter().map(|&op| {
        let operands = tensors[..op.arity()].iter().chain(&scalars[..op.scalar_parameters().len()]);
        (format!("{op}_"), g.apply(op, operands.copied()))
    });
    Case::new(g.finish(outputs).expect("each op takes floats"), &[301])
}
