//! The circular functions and their inverses.

use kernweld_ir::kernel::Val;

use super::Accuracy;
use super::angle::Angle;
use super::approximation::{quotient, reciprocal, root};
use super::format::{flip_sign, is_negative};
use super::tables::{ASIN, ATAN, COS, HALF_PI, SIN, TAN};

pub fn sin(x: Val<'_>, accuracy: Accuracy) -> Val<'_> {
    flip_sign(sine(Angle::of(x.abs()), accuracy), x)
}

pub fn cos(x: Val<'_>, accuracy: Accuracy) -> Val<'_> {
    let angle = Angle::of(x.abs());
    sine(Angle { quadrant: angle.quadrant + 1, ..angle }, accuracy)
}

fn sine(Angle { quadrant, rest }: Angle<'_>, accuracy: Accuracy) -> Val<'_> {
    let cosine = COS.at(rest * rest, accuracy).fma(rest * rest, 1);
    let upper = (quadrant & 1).eq(0).select(SIN.odd(rest, accuracy), cosine);
    (quadrant & 2).eq(0).select(upper, -upper)
}

pub fn tan(x: Val<'_>, accuracy: Accuracy) -> Val<'_> {
    let Angle { quadrant, rest } = Angle::of(x.abs());
    let tangent = TAN.odd(rest, accuracy);
    flip_sign((quadrant & 1).eq(0).select(tangent, -quotient(x.like(1), tangent, accuracy)), x)
}

/// `right_angles * pi / 2 - angle`.
fn complement(right_angles: i32, angle: Val<'_>) -> Val<'_> {
    HALF_PI.add_to(angle.like(right_angles), -angle)
}

/// Whether `a` is near enough to 0 for the polynomial, and `asin(a)` if so, or else `acos(a)`.
fn small_arc(a: Val<'_>, accuracy: Accuracy) -> (Val<'_>, Val<'_>) {
    let near = a.le(ASIN.fit(a, accuracy).end);
    // Elsewhere, this is the sine of half the angle.
    let arc = ASIN.odd(near.select(a, root(a.fma(-0.5, 0.5), accuracy)), accuracy);
    (near, near.select(arc, arc * 2))
}

pub fn asin(x: Val<'_>, accuracy: Accuracy) -> Val<'_> {
    let (near, arc) = small_arc(x.abs(), accuracy);
    near.select(arc, complement(1, arc)).copysign(x)
}

pub fn acos(x: Val<'_>, accuracy: Accuracy) -> Val<'_> {
    let (near, arc) = small_arc(x.abs(), accuracy);
    near.select(complement(1, arc.copysign(x)), x.lt(0).select(complement(2, arc), arc))
}

/// The angle of a line from its `slope`, which is taken against the vertical if it is `steep`.
fn inclination<'k>(slope: Val<'k>, steep: Val<'k>, accuracy: Accuracy) -> Val<'k> {
    let angle = ATAN.odd(slope, accuracy);
    steep.select(complement(1, angle), angle)
}

pub fn atan(x: Val<'_>, accuracy: Accuracy) -> Val<'_> {
    let (a, steep) = (x.abs(), x.abs().gt(1));
    inclination(steep.select(reciprocal(a), a), steep, accuracy).copysign(x)
}

pub fn atan2<'k>(y: Val<'k>, x: Val<'k>, accuracy: Accuracy) -> Val<'k> {
    let (rise, run) = (y.abs(), x.abs());
    let steep = rise.gt(run);
    let slope = steep.select(run, rise) / steep.select(rise, run);
    // Two zeros lie on the axis, and two infinities on the diagonal.
    let slope = rise.eq(run).select(rise.ne(0).convert(x.ty()), slope);
    let angle = inclination(slope, steep, accuracy);
    is_negative(x).select(complement(2, angle), angle).copysign(y)
}
