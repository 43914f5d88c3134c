//! The Rust builder.

use kernweld_ir::DType::{BF16, F32, I32};
use kernweld_ir::graph::GraphError;
use kernweld_ops::{Builder, Cause, ElementwiseOp, Index, PadMode, dims, keepdims, parse, s};

#[test]
fn rust_and_text_give_the_same_graph() {
    let g = Builder::new();
    let x = g.input("x", BF16, dims![3, "n", g.dim("n") + 2]);
    let [q, k, _] = x.unstack(0);
    let y = (2 * q - k.mean(keepdims(-1))).gelu() / q.dim(0);
    let z = y.index(s![1..-1, ..;-2, Index::NewAxis]).pad([1, 0], PadMode::Replicate).sum(..);
    let text = "
        input x: bf16[3, n, n + 2]
        q, k, v = unstack(x)
        output y = gelu(2 * q - mean(k, axis=-1, keepdims=true)) / n
        output z = sum(pad(y[1:-1, ::-2, None], [1, 0], replicate))";
    let built = g.finish([("y", y), ("z", z)]).unwrap();
    assert_eq!(built.to_string(), parse(text).unwrap().to_string());
}

#[test]
fn the_first_mistake_is_reported_with_its_line() {
    let g = Builder::new();
    let (x, counts) = (g.input("x", F32, ["n"]), g.input("counts", I32, ["n"]));
    let (wrong, line) = (x * counts, line!());
    let [later] = wrong.softmax(7).roll(1, 3).tile([2, 2]).unstack(1);
    let error = g.finish([("y", later)]).unwrap_err();
    assert_eq!((error.location.file(), error.location.line()), (file!(), line));
    assert_eq!(
        error.cause.to_string(),
        "`mul` mixes f32 and i32; convert one, as in `astype(x, f32)`"
    );
}

#[test]
fn a_mistake_deep_in_a_function_blames_its_caller() {
    let g = Builder::new();
    let (padded, line) = (g.input("x", F32, [3]).pad([3, 0], PadMode::Reflect), line!());
    let error = g.finish([("y", padded)]).unwrap_err();
    assert_eq!((error.location.file(), error.location.line()), (file!(), line));
    assert_eq!(error.cause.to_string(), "`pad` needs a slice inside its axis (4 <= 3)");
}

#[test]
fn tensors_of_another_builder_are_refused() {
    let (g, other) = (Builder::new(), Builder::new());
    let sum = g.scalar("a", F32) + other.scalar("b", F32);
    assert_eq!(g.finish([("y", sum)]).unwrap_err().cause, GraphError::ForeignValue.into());
}

#[test]
fn names_must_be_identifiers() {
    let g = Builder::new();
    let x = g.scalar("x", F32);
    assert!(matches!(g.finish([("../y", x)]).unwrap_err().cause, Cause::Name(_)));
    let y = g.input("y", F32, ["2n"]);
    assert!(g.finish([("z", y)]).unwrap_err().to_string().contains("\"2n\" is not a name"));
}

#[test]
fn every_elementwise_op_applies_by_its_name() {
    assert_eq!(ElementwiseOp::ALL.len(), 41);
    assert_eq!(ElementwiseOp::FusedScaleAdd.scalar_parameters(), ["alpha", "beta"]);
    for &op in ElementwiseOp::ALL {
        assert_eq!(ElementwiseOp::named(op.name()), Some(op));
        let g = Builder::new();
        let (x, s) = (g.input("x", F32, ["n"]), g.scalar("s", F32));
        let operands = [vec![(x, "x"); op.arity()], vec![(s, "s"); op.scalar_parameters().len()]];
        let (tensors, names): (Vec<_>, Vec<_>) = operands.concat().into_iter().unzip();
        let text = format!("input x: f32[n]; input s: f32; output y = {op}({})", names.join(", "));
        assert_eq!(g.finish([("y", g.apply(op, tensors))]).unwrap(), parse(&text).unwrap());
    }
}
