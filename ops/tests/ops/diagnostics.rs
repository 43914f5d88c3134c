//! What a mistake in a `.kw` program looks like.

use kernweld_ops::parse;

const INPUTS: &str = "input x: f32[rows, cols]\ninput bias: bf16[cols]\ninput labels: i32[rows]\n";

fn rendered(mistakes: &[&str]) -> String {
    let render = |mistake| {
        parse(&format!("{INPUTS}{mistake}\n")).expect_err(mistake).in_file("model.kw").to_string()
    };
    mistakes.iter().copied().map(render).collect::<Vec<_>>().join("\n\n")
}

#[test]
fn syntax() {
    let messages = rendered(&[
        "output y = x +",
        "y = (x + 1\noutput z = y",
        "y = sum(x, axis=0\nz = y",
        "output y = sum(x))",
        "output y = x × 2",
        "output y = 2x",
        "output y = 0 < x < 1",
        "output y = x > 0 and x < 1",
        "output y = x.sum(1)",
        "ouput y = x",
        "input w f32[cols]",
        "output y = x * [[1, 2]]",
        "y = x",
    ]);
    insta::assert_snapshot!(messages);
}

#[test]
fn names() {
    let messages = rendered(&[
        "output y = x + bais",
        "output y = x / total",
        "output y = sofmax(x)",
        "output y = sum(x, keepdim=true)",
        "output y = sum(x, keepdims=True)",
        "output y = reshape(x, [row, -1])",
        "input w: float32[cols]",
        "input w: f32[2 * half]\noutput y = w",
        "output x = x + 1",
        "output y = x\ny = y + 1",
        "nan = 1",
        "größe = 1",
    ]);
    insta::assert_snapshot!(messages);
}

#[test]
fn arguments() {
    let messages = rendered(&[
        "output y = pow(x)",
        "output y = exp(x, 2)",
        "output y = sum(x, 0, axis=1)",
        "output y = sum(axis=1, x)",
        "output y = sum(x, axis=0.5)",
        "output y = concat(x, x)",
        "output y = pad(x, [1, 1], mode=edge)",
        "output y = reshape(x, [2, cols / 2])",
        "a, b, c = broadcast_arrays(x, x)",
    ]);
    insta::assert_snapshot!(messages);
}

#[test]
fn types() {
    let messages = rendered(&[
        "output y = x + bias",
        "output y = labels / 2",
        "output y = labels * 0.5",
        "output y = labels + 3000000000",
        "output y = x + astype(labels, f32)",
        "output y = softmax(x, axis=2)",
        "output y = sum(x, axis=[1, -1])",
        "output y = x[0, 0, 0]",
        "output y = arange(4)[4]",
        "output y = x[labels > 0]",
        "output y = squeeze(x, axis=0)",
        "output y = cumulative_sum(x)",
        "output y = cross_entropy(x.T, labels)",
    ]);
    insta::assert_snapshot!(messages);
}

#[test]
fn a_long_line_is_shown_around_the_mistake() {
    let sum = "x + ".repeat(10_000);
    let error = parse(&format!("{INPUTS}\r\n\r\noutput y = {sum}oops + {sum}x")).unwrap_err();
    assert_eq!(error.position(), (6, 40_012));
    insta::assert_snapshot!(error);
}
