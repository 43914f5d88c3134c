//! Softmax and the norms.

use kernweld_ir::graph::Op;
use smallvec::{SmallVec, smallvec};

use super::{Operand, Tensor};

impl<'g> Tensor<'g> {
    /// `exp(x) / sum(exp(x))` along `axis`.
    #[track_caller]
    pub fn softmax(self, axis: i64) -> Self {
        self.along(axis, |axis| Op::Softmax { axis })
    }

    /// `x - logsumexp(x)` along `axis`.
    #[track_caller]
    pub fn log_softmax(self, axis: i64) -> Self {
        self.along(axis, |axis| Op::LogSoftmax { axis })
    }

    /// `(x - mean(x)) * rsqrt(var(x) + eps) * weight + bias` along the last axis.
    #[track_caller]
    pub fn layer_norm(
        self,
        weight: impl Into<Operand<'g>>,
        bias: impl Into<Operand<'g>>,
        eps: impl Into<Operand<'g>>,
    ) -> Self {
        self.layer_norm_over(1, weight, bias, eps)
    }

    /// [`Tensor::layer_norm`] over the last `axes` axes together.
    #[track_caller]
    pub fn layer_norm_over(
        self,
        axes: usize,
        weight: impl Into<Operand<'g>>,
        bias: impl Into<Operand<'g>>,
        eps: impl Into<Operand<'g>>,
    ) -> Self {
        self.normalized(Op::LayerNorm { axes }, &[weight.into(), bias.into()], eps.into())
    }

    /// `x * rsqrt(mean(x * x) + eps) * weight` along the last axis.
    #[track_caller]
    pub fn rms_norm(self, weight: impl Into<Operand<'g>>, eps: impl Into<Operand<'g>>) -> Self {
        self.rms_norm_over(1, weight, eps)
    }

    /// [`Tensor::rms_norm`] over the last `axes` axes together.
    #[track_caller]
    pub fn rms_norm_over(
        self,
        axes: usize,
        weight: impl Into<Operand<'g>>,
        eps: impl Into<Operand<'g>>,
    ) -> Self {
        self.normalized(Op::RmsNorm { axes }, &[weight.into()], eps.into())
    }

    /// [`Tensor::layer_norm`] over each of `groups` groups of the channels, which are on axis 1,
    /// with a weight and a bias for each channel.
    #[track_caller]
    pub fn group_norm(
        self,
        groups: u32,
        weight: impl Into<Operand<'g>>,
        bias: impl Into<Operand<'g>>,
        eps: impl Into<Operand<'g>>,
    ) -> Self {
        self.normalized(Op::GroupNorm { groups }, &[weight.into(), bias.into()], eps.into())
    }

    #[track_caller]
    fn normalized(self, op: Op, parameters: &[Operand<'g>], eps: Operand<'g>) -> Self {
        let (g, dtype) = (self.builder, self.dtype());
        g.derive(op.name(), || {
            let mut operands: SmallVec<[_; 4]> = smallvec![self];
            for parameter in parameters {
                operands.push(g.typed(parameter.clone(), dtype)?);
            }
            operands.push(match eps {
                Operand::Tensor(eps) if eps.dtype() != dtype => eps,
                Operand::Tensor(eps) => eps.to(dtype.computed_as()),
                literal => g.astype(literal, dtype.computed_as()),
            });
            Ok(g.push(op, &operands))
        })
    }
}
