//! The forms in which extents and axes can be written.

use std::ops::RangeFull;

use kernweld_ir::graph::{Shape, TypeError, check_magnitude, limits};
use kernweld_ir::{Dim, InvalidName, Name};

use super::Problem;

/// A size as a caller writes it: a name, a number or a [`Dim`].
#[derive(Clone, Debug)]
pub struct Extent(Result<Dim, InvalidName>);

impl Extent {
    pub(super) fn dim(self) -> Result<Dim, Problem> {
        let dim = self.0?;
        check_magnitude(&dim)?;
        Ok(dim)
    }
}

macro_rules! extents {
    ($($source:ty: |$name:ident| $dim:expr;)*) => {$(
        impl From<$source> for Extent {
            fn from($name: $source) -> Self {
                Self($dim)
            }
        }
    )*};
}

extents! {
    &str: |name| Name::new(name).map(Dim::var);
    Dim: |dim| Ok(dim);
    &Dim: |dim| Ok(dim.clone());
    i32: |size| Ok(i64::from(size).into());
    i64: |size| Ok(size.into());
    usize: |size| Ok(i64::try_from(size).unwrap_or(i64::MAX).into());
}

/// A shape whose extents are written in different forms: `dims!["rows", 4, &n - 2]`.
#[macro_export]
macro_rules! dims {
    ($($extent:expr),+ $(,)?) => { [$($crate::Extent::from($extent)),+] };
}

pub(super) fn shape(
    extents: impl IntoIterator<Item = impl Into<Extent>>,
) -> Result<Shape, Problem> {
    extents.into_iter().map(|extent| extent.into().dim()).collect()
}

/// Refuses a rank past the limit, ahead of work that grows with it.
pub(super) fn check_rank(rank: usize) -> Result<usize, Problem> {
    if rank > limits::RANK { Err(TypeError::TooManyAxes(rank).into()) } else { Ok(rank) }
}

/// Whether a size is written as a negative one, as `-1` and `-n` are.
pub(super) fn is_negative(dim: &Dim) -> bool {
    *dim != Dim::ZERO && (dim * -1).is_nonnegative()
}

/// The position of `axis`, which counts from the end if negative.
pub(super) fn resolve_axis(axis: i64, rank: usize) -> Result<usize, Problem> {
    let position = usize::try_from(if axis < 0 { axis + rank as i64 } else { axis }).ok();
    position.filter(|&at| at < rank).ok_or_else(|| TypeError::Axis { axis, rank }.into())
}

/// One axis (`-1`), several (`[0, 2]`) or all of them (`..`).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AxisList(pub(super) Option<Vec<i64>>);

impl AxisList {
    /// The distinct positions, in the order written.
    pub(super) fn resolve(&self, rank: usize) -> Result<Vec<usize>, Problem> {
        let Some(axes) = &self.0 else { return Ok((0..rank).collect()) };
        let mut positions = Vec::new();
        for &axis in axes {
            let position = resolve_axis(axis, rank)?;
            if positions.contains(&position) {
                return Err(Problem::RepeatedAxis(position));
            }
            positions.push(position);
        }
        Ok(positions)
    }
}

impl From<i64> for AxisList {
    fn from(axis: i64) -> Self {
        [axis].into()
    }
}

impl<const N: usize> From<[i64; N]> for AxisList {
    fn from(axes: [i64; N]) -> Self {
        Self(Some(axes.into()))
    }
}

impl From<Vec<i64>> for AxisList {
    fn from(axes: Vec<i64>) -> Self {
        Self(Some(axes))
    }
}

impl From<RangeFull> for AxisList {
    fn from(_: RangeFull) -> Self {
        Self(None)
    }
}

/// What a reduction folds: any [`AxisList`], or [`keepdims`] of one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Over {
    /// The axes that are folded.
    pub axes: AxisList,
    /// Whether they stay, with extent 1.
    pub keep_dims: bool,
}

impl<A: Into<AxisList>> From<A> for Over {
    fn from(axes: A) -> Self {
        Self { axes: axes.into(), keep_dims: false }
    }
}

/// Keeps the folded axes, so that the result broadcasts back: `x - x.mean(keepdims(-1))`.
pub fn keepdims(axes: impl Into<AxisList>) -> Over {
    Over { axes: axes.into(), keep_dims: true }
}
