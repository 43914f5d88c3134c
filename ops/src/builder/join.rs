//! Functions that join tensors, or pieces of one.

use kernweld_ir::graph::Op;
use kernweld_ir::{DType, Dim};

use super::arguments::{self, is_negative};
use super::error::{ensure, shapes};
use super::{AxisList, Builder, Extent, Operand, Problem, Tensor};

/// What [`Tensor::pad`] puts beyond the edges.
#[derive(Clone, Debug)]
pub enum PadMode<'g> {
    /// One value.
    Constant(Operand<'g>),
    /// The mirror image, which leaves out the edge itself.
    Reflect,
    /// The element at the edge.
    Replicate,
    /// The elements from the other end.
    Circular,
}

impl Builder {
    /// Joins tensors that differ only along `axis`.
    #[track_caller]
    pub fn concat<'g>(
        &'g self,
        parts: impl IntoIterator<Item = Tensor<'g>>,
        axis: i64,
    ) -> Tensor<'g> {
        let parts: Vec<_> = parts.into_iter().collect();
        self.derive("concat", || {
            let first = parts.first().ok_or(Problem::Needs("at least one tensor"))?;
            Ok(self.push(Op::Concat { axis: first.axis(axis)? }, &parts))
        })
    }

    /// Joins tensors of one shape along a new axis.
    #[track_caller]
    pub fn stack<'g>(
        &'g self,
        parts: impl IntoIterator<Item = Tensor<'g>>,
        axis: i64,
    ) -> Tensor<'g> {
        let parts: Vec<_> = parts.into_iter().collect();
        self.derive("stack", || {
            if let Some(pair) = parts.windows(2).find(|pair| pair[0].shape() != pair[1].shape()) {
                return Err(shapes("are equal", &pair[0].shape(), &pair[1].shape()));
            }
            Ok(self.concat(parts.iter().map(|part| part.expand_dims(axis)), axis))
        })
    }
}

impl<'g> Tensor<'g> {
    /// Moves the elements `shift` places along `axis`. Those that leave come back at the other end.
    #[track_caller]
    pub fn roll(self, shift: impl Into<Extent>, axis: i64) -> Self {
        self.builder.derive("roll", || {
            let (shift, position) = (shift.into().dim()?, self.axis(axis)?);
            let extent = self.extent(position);
            // The minimum keeps the distance inside an empty axis, where a remainder does nothing.
            let wrapped = |distance: Dim| distance.rem(&extent).lesser(&extent);
            let cut =
                if is_negative(&shift) { wrapped(shift * -1) } else { &extent - wrapped(shift) };
            let tail = self.strided(position, cut.clone(), &extent - &cut, 1);
            Ok(self.builder.concat([tail, self.strided(position, Dim::ZERO, cut, 1)], axis))
        })
    }

    /// [`Tensor::roll`] along several axes, by one shift for each or one for all. With `..`, it
    /// rolls the flattened elements.
    #[track_caller]
    pub fn roll_axes(
        self,
        shifts: impl IntoIterator<Item = impl Into<Extent>>,
        axes: impl Into<AxisList>,
    ) -> Self {
        self.builder.derive("roll", || {
            let (source, axes) =
                axes.into().0.map_or_else(|| (self.flatten(), vec![0]), |axes| (self, axes));
            let shifts = arguments::shape(shifts)?;
            ensure([1, axes.len()].contains(&shifts.len()), "one shift, or one for each axis")?;
            let roll = |x: Self, (shift, axis)| x.roll(shift, axis);
            Ok(shifts.iter().cycle().zip(axes).fold(source, roll).reshaped(self.shape()))
        })
    }

    /// Widens the last axes, as PyTorch does: `widths` has what goes before and after the last
    /// axis, then the one before that, and so on. A negative width crops.
    #[track_caller]
    pub fn pad(
        self,
        widths: impl IntoIterator<Item = impl Into<Extent>>,
        mode: PadMode<'g>,
    ) -> Self {
        self.builder.derive("pad", || {
            let (widths, rank) = (arguments::shape(widths)?, self.rank());
            ensure(widths.len() % 2 == 0, "widths in pairs, one before and one after an axis")?;
            if widths.len() / 2 > rank {
                let count = widths.len() / 2;
                return Err(Problem::TooMany { what: "pairs of widths", count, rank });
            }
            let mut axes = (0..rank).rev().zip(widths.chunks(2));
            axes.try_fold(self, |x, (axis, pair)| x.pad_axis(axis, &pair[0], &pair[1], &mode))
        })
    }

    fn pad_axis(
        self,
        axis: usize,
        before: &Dim,
        after: &Dim,
        mode: &PadMode<'g>,
    ) -> Result<Self, Problem> {
        let g = self.builder;
        let crop = |width: &Dim| if is_negative(width) { width * -1 } else { Dim::ZERO };
        let kept =
            self.narrowed(axis, crop(before), self.extent(axis) - crop(before) - crop(after));
        let border = |width: &Dim, at_end: bool| {
            if *width == Dim::ZERO || is_negative(width) {
                return Ok(None);
            }
            let shape = self.shape_with(axis, width.clone());
            let edge = if at_end { self.extent(axis) - 1 } else { Dim::ZERO };
            Ok::<_, Problem>(Some(match mode {
                PadMode::Constant(value) => g.typed(value.clone(), self.dtype())?.stretched(shape),
                PadMode::Replicate => self.strided(axis, edge, Dim::ONE, 1).stretched(shape),
                PadMode::Reflect => {
                    let start = if at_end { edge - 1 } else { width.clone() };
                    self.strided(axis, start, width.clone(), -1)
                }
                PadMode::Circular => {
                    let start = if at_end { Dim::ZERO } else { kept.extent(axis) - width };
                    kept.strided(axis, start, width.clone(), 1)
                }
            }))
        };
        Ok(kept.flanked(border(before, false)?, border(after, true)?, axis))
    }

    /// The differences between neighbours along `axis`, taken `order` times.
    #[track_caller]
    pub fn diff(self, axis: i64, order: usize) -> Self {
        self.diff_between(axis, order, None, None)
    }

    /// [`Tensor::diff`] after joining tensors or scalars to the ends of the axis.
    #[track_caller]
    pub fn diff_between(
        self,
        axis: i64,
        order: usize,
        prepend: Option<Operand<'g>>,
        append: Option<Operand<'g>>,
    ) -> Self {
        let g = self.builder;
        g.derive("diff", || {
            let axis = self.axis(axis)?;
            let end = |operand: Operand<'g>| {
                let end = g.typed(operand, self.dtype())?;
                let layer = self.shape_with(axis, Dim::ONE);
                Ok::<_, Problem>(if end.rank() == 0 { end.stretched(layer) } else { end })
            };
            let mut x =
                self.flanked(prepend.map(end).transpose()?, append.map(end).transpose()?, axis);
            for _ in 0..order {
                if x.extent(axis) == Dim::ZERO {
                    break;
                }
                let neighbours = |start| x.strided(axis, start, x.extent(axis) - 1, 1);
                let (later, earlier) = (neighbours(Dim::ONE), neighbours(Dim::ZERO));
                x = if x.dtype() == DType::Bool { later ^ earlier } else { later - earlier };
            }
            Ok(x)
        })
    }

    fn flanked(self, before: Option<Self>, after: Option<Self>, axis: usize) -> Self {
        match (before, after) {
            (None, None) => self,
            _ => {
                self.builder.concat([before, Some(self), after].into_iter().flatten(), axis as i64)
            }
        }
    }
}
