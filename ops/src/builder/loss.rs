//! Cross-entropy, with PyTorch's arguments.

use kernweld_ir::graph::TypeError;
use kernweld_ir::{DType, Kinds};

use super::error::{ensure, shapes};
use super::{Problem, Tensor};

/// How the losses of a batch combine.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LossReduction {
    /// They do not: there is one for each sample.
    None,
    /// Their sum, over the total weight of the samples that count.
    #[default]
    Mean,
    /// Their sum.
    Sum,
}

/// The options of [`Tensor::cross_entropy`]. The defaults are PyTorch's.
#[derive(Clone, Copy, Debug)]
pub struct CrossEntropy<'g> {
    /// A weight for each class.
    pub weight: Option<Tensor<'g>>,
    /// The target of the samples that do not count.
    pub ignore_index: i64,
    /// How the losses combine.
    pub reduction: LossReduction,
    /// The share of each target, from 0 to 1, that is spread evenly over the classes.
    pub label_smoothing: f64,
}

impl Default for CrossEntropy<'_> {
    fn default() -> Self {
        Self {
            weight: None,
            ignore_index: -100,
            reduction: LossReduction::Mean,
            label_smoothing: 0.0,
        }
    }
}

impl<'g> Tensor<'g> {
    /// The loss of these logits, whose classes are on axis 1, or on the only axis. `target` has
    /// each sample's class as an integer, or the probability of each class.
    #[track_caller]
    pub fn cross_entropy(self, target: Self, options: CrossEntropy<'g>) -> Self {
        self.builder.derive("cross_entropy", || {
            let CrossEntropy { weight, ignore_index, reduction, label_smoothing: spread } = options;
            let axis = self.axis(i64::from(self.rank() > 1))?;
            check(self, target, axis, &options)?;
            let (dtype, along, classes) = (self.dtype(), axis as i64, self.extent(axis));
            let wide = dtype.computed_as();
            let weight = weight.map(|weight| weight.to(wide));
            let log_p = self.to(wide).log_softmax(along);
            let weighted = weight.map_or(log_p, |w| log_p * w.laid_along(axis, self.rank()));
            let smoothed = |loss: Self| match spread {
                0.0 => loss,
                _ => loss * (1.0 - spread) - weighted.sum(along) * spread / &classes,
            };
            let (losses, shares) = if target.dtype().is_integer() {
                let target = target.to(DType::I64);
                let counts = target.not_equal(ignore_index);
                let class = counts.select(target, 0);
                let picked = weighted.take_along_axis(class.expand_dims(along), along);
                let losses = counts.select(smoothed(-picked.squeeze(along)), 0);
                (losses, Some((counts, class)))
            } else {
                (smoothed(-(weighted * target.to(wide)).sum(along)), None)
            };
            let loss = match (reduction, shares) {
                (LossReduction::None, _) => losses,
                (LossReduction::Sum, _) => losses.sum(..),
                (LossReduction::Mean, None) => losses.mean(..),
                (LossReduction::Mean, Some((counts, class))) => {
                    let share = |weight: Self| counts.select(weight.take(class, 0), 0);
                    losses.sum(..) / weight.map_or_else(|| counts.to(wide), share).sum(..)
                }
            };
            Ok(loss.to(dtype))
        })
    }
}

fn check(
    logits: Tensor,
    target: Tensor,
    axis: usize,
    options: &CrossEntropy,
) -> Result<(), Problem> {
    let (left, shape) = (logits.dtype(), logits.shape());
    if !left.is_float() {
        return Err(TypeError::Unsupported { expected: Kinds::FLOAT, found: left }.into());
    }
    let has_classes = target.dtype().is_integer();
    let mut floats = options.weight.into_iter().chain((!has_classes).then_some(target));
    if let Some(other) = floats.find(|other| other.dtype() != left) {
        return Err(TypeError::MixedTypes { left, right: other.dtype() }.into());
    }
    if has_classes && target.shape() != logits.shape_splicing(axis, []) {
        return Err(shapes("differ only by the axis of the classes", &shape, &target.shape()));
    }
    if !has_classes && target.shape() != shape {
        return Err(shapes("are equal for logits and probabilities", &shape, &target.shape()));
    }
    if let Some(weight) = options.weight.filter(|weight| *weight.shape() != shape[axis..=axis]) {
        return Err(shapes("give each class one weight", &shape, &weight.shape()));
    }
    ensure((0.0..=1.0).contains(&options.label_smoothing), "`label_smoothing` from 0 to 1")
}
