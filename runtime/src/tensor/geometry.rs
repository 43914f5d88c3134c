//! Which bytes a strided view reaches.

use std::ops::Range;

use kernweld_ir::DType;
use kernweld_ir::graph::limits;
use kernweld_optimizer::{Layout, Strides};
use smallvec::SmallVec;

use super::ViewError;

pub type Extents = SmallVec<[usize; 6]>;

/// All of a tensor but its address. A stride that is never taken has its row-major value, so that
/// views of the same elements are equal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Geometry {
    dtype: DType,
    shape: Extents,
    strides: Strides,
    /// Byte offsets from the first element, from the lowest reached to just past the highest.
    reach: Range<i64>,
}

impl Geometry {
    pub fn contiguous(dtype: DType, shape: &[usize]) -> Result<Self, ViewError> {
        check_limits(shape)?;
        Self::new(dtype, shape, &Layout::contiguous(shape).strides)
    }

    pub fn new(dtype: DType, shape: &[usize], strides: &[i64]) -> Result<Self, ViewError> {
        check_limits(shape)?;
        if strides.len() != shape.len() {
            return Err(ViewError::StrideCount { rank: shape.len(), found: strides.len() });
        }
        let mut kept = Layout::contiguous(shape).strides;
        let mut reach = 0..0;
        if !shape.contains(&0) {
            let size = dtype.bytes() as i128;
            let (mut low, mut high) = (0, size);
            for axis in (0..shape.len()).filter(|&axis| shape[axis] > 1) {
                kept[axis] = strides[axis];
                let travel = i128::from(strides[axis]) * (shape[axis] as i128 - 1) * size;
                *(if travel < 0 { &mut low } else { &mut high }) += travel;
            }
            let narrow = |offset| i64::try_from(offset).map_err(|_| ViewError::OutOfBounds);
            reach = narrow(low)?..narrow(high)?;
        }
        Ok(Self { dtype, shape: shape.into(), strides: kept, reach })
    }

    pub fn dtype(&self) -> DType {
        self.dtype
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub fn strides(&self) -> &[i64] {
        &self.strides
    }

    pub fn reach(&self) -> Range<i64> {
        self.reach.clone()
    }

    pub fn len(&self) -> usize {
        elements(&self.shape)
    }

    /// The size of the elements when packed.
    pub fn bytes(&self) -> usize {
        self.len() * self.dtype.bytes()
    }

    pub fn is_contiguous(&self) -> bool {
        self.strides == Layout::contiguous(&self.shape).strides
    }

    /// The extent and the stride in bytes of each axis that is stepped along.
    fn steps(&self) -> impl Iterator<Item = (i64, i64)> {
        let axes = self.shape.iter().zip(&self.strides);
        axes.filter(|&(&extent, _)| extent > 1 && !self.reach.is_empty())
            .map(|(&extent, &stride)| (extent as i64, stride * self.dtype.bytes() as i64))
    }

    /// False only if all elements are distinct, because each axis steps over all the finer ones.
    pub fn may_overlap_itself(&self) -> bool {
        let mut steps: SmallVec<[_; 6]> = self.steps().collect();
        steps.sort_unstable_by_key(|(_, stride)| stride.abs());
        let mut finer = self.dtype.bytes() as i64;
        steps.iter().any(|(extent, stride)| {
            let collides = stride.abs() < finer;
            finer += (extent - 1) * stride.abs();
            collides
        })
    }

    /// True only if the view misses `other`, whose lowest byte is `distance` after its own, because
    /// the two keep to different parts of some period, as two sets of a matrix's columns do.
    pub fn interleaves(&self, other: &Self, distance: i64) -> bool {
        let periods = self.steps().chain(other.steps()).map(|(_, stride)| stride.abs());
        periods.filter(|&period| period > 0).any(|period| {
            let start = distance.rem_euclid(period);
            self.width_within(period) <= start && start + other.width_within(period) <= period
        })
    }

    /// The length of the run of bytes that holds every element's offset modulo `period`.
    fn width_within(&self, period: i64) -> i64 {
        let drift = self.steps().map(|(extent, stride)| (extent - 1) * (stride.abs() % period));
        drift.sum::<i64>() + self.dtype.bytes() as i64
    }

    /// Appends the elements in row-major order, given the bytes of [`Geometry::reach`].
    pub fn pack(&self, reached: &[u8], packed: &mut Vec<u8>) {
        fn walk(from: &[u8], at: i64, steps: &[(i64, i64)], run: usize, to: &mut Vec<u8>) {
            match steps {
                [] => to.extend_from_slice(&from[at as usize..][..run]),
                [(extent, stride), finer @ ..] => {
                    (0..*extent).for_each(|step| walk(from, at + step * stride, finer, run, to));
                }
            }
        }
        let mut steps: Vec<_> = self.steps().collect();
        let mut run = self.dtype.bytes().min(reached.len());
        while let Some((extent, _)) = steps.pop_if(|&mut (_, stride)| stride == run as i64) {
            run *= extent as usize;
        }
        walk(reached, -self.reach.start, &steps, run, packed);
    }
}

pub fn elements(shape: &[usize]) -> usize {
    shape.iter().fold(1, |count, &extent| count.saturating_mul(extent))
}

fn check_limits(shape: &[usize]) -> Result<(), ViewError> {
    if shape.len() > limits::RANK {
        return Err(ViewError::TooManyAxes(shape.len()));
    }
    let fits = |size: usize| size as u64 <= limits::ELEMENTS as u64;
    if fits(elements(shape)) && shape.iter().copied().all(fits) {
        Ok(())
    } else {
        Err(ViewError::TooLarge(shape.to_vec()))
    }
}
