//! Small programs over one matrix `x`, at any size.

use std::fmt::Display;

use clap::ValueEnum;
use kernweld::DType;

use crate::check::Independent;

#[derive(Clone, Copy, Debug, ValueEnum)]
#[value(rename_all = "snake_case")]
pub enum Pattern {
    Softmax,
    LayerNorm,
    RowSum,
    ColumnSum,
    Transpose,
}

impl Pattern {
    /// The ones asked for, or all if none is.
    pub fn chosen(asked: &[Self]) -> &[Self] {
        if asked.is_empty() { Self::value_variants() } else { asked }
    }

    pub fn name(self) -> String {
        self.to_possible_value().expect("no pattern is hidden").get_name().to_owned()
    }

    /// Its `.kw` text. An extent is a number or a name.
    pub fn source(self, dtype: DType, rows: impl Display, width: impl Display) -> String {
        let body = match self {
            Self::Softmax => "output y = softmax(x, axis=1)",
            Self::LayerNorm => &format!(
                "input weight: {dtype}[{width}]\ninput bias: {dtype}[{width}]\n\
                 output y = layer_norm(x, weight, bias, eps=1e-5)"
            ),
            Self::RowSum => "output y = sum(x, axis=1)",
            Self::ColumnSum => "output y = sum(x, axis=0)",
            Self::Transpose => "output y = x.T",
        };
        format!("input x: {dtype}[{rows}, {width}]\n{body}")
    }

    pub fn independent(self) -> Independent {
        let inputs: &[_] = if matches!(self, Self::ColumnSum) { &[("x", 1)] } else { &[("x", 0)] };
        Independent { inputs, outputs: &["y"] }
    }
}
