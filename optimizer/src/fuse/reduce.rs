//! Writes each of the graph's reductions and scans as a fold: a state for an element, a combiner,
//! and what to make of the merged state.

use kernweld_ir::graph::{Axes, Func, Reducer, Scanner, Value};
use kernweld_ir::{DType, Number};

use super::inline::Inliner;
use super::statements::Context;
use crate::index::{Index, axes_in, flatten};
use crate::region::{Combiner, Id, Monoid, Region, Term};

/// The reduction of `x` over its `axes`, where `at` ranges over all of `x`.
pub(super) fn fold(
    context: &Context,
    inliner: &mut Inliner,
    x: Value,
    at: &[Index],
    reducer: Reducer,
    axes: Axes,
) -> Id {
    let pick = |all: &[Index]| axes.iter().map(|axis| all[axis].clone()).collect::<Vec<_>>();
    let (along, shape) = (pick(at), pick(context.shape(x)));
    let bound = along.iter().map(axes_in).fold(Axes::NONE, Axes::union);
    let count: Index = shape.iter().product();

    let x = inliner.element(x, at);
    let region = &mut inliner.region;
    let dtype = region[x].dtype;
    let [zero, one] = [0, 1].map(|number| region.constant(dtype, Number::Int(number)));
    let plain = |region: &mut Region, monoid| plainly(region, Term::Fold, monoid, bound, x);
    let member = |region: &mut Region, combiner, state: &[Id], member: usize| {
        collect(region, Term::Fold, combiner, bound, state, member)
    };
    let count_as_float = |region: &mut Region| {
        let count = region.add(Term::Position(count.clone()), &[], DType::I64);
        region.add(Term::Cast, &[count], dtype)
    };
    match reducer {
        Reducer::Sum => plain(region, Monoid::Sum),
        Reducer::Prod => plain(region, Monoid::Product),
        Reducer::Max | Reducer::Any => plain(region, Monoid::Max),
        Reducer::Min | Reducer::All => plain(region, Monoid::Min),
        Reducer::ArgMax | Reducer::ArgMin => {
            let is_long = context.options.wide_indices || context.sizes.at_least(&count, 1 << 31);
            let position = Term::Position(flatten(&along, &shape));
            let position = region.add(position, &[], if is_long { DType::I64 } else { DType::I32 });
            let monoid = if reducer == Reducer::ArgMax { Monoid::Max } else { Monoid::Min };
            let first = member(region, Combiner::Extreme(monoid), &[x, position], 1);
            region.add(Term::Cast, &[first], DType::I64)
        }
        Reducer::Mean => {
            let operands = [plain(region, Monoid::Sum), count_as_float(region)];
            region.map(Func::Div, &operands)
        }
        Reducer::Var(correction) => {
            let spread = member(region, Combiner::Moments, &[x, one, zero], 2);
            // A lone element has met no mean, which is where an infinity turns into NaN.
            let spread = if bound.is_empty() { region.map(Func::Sub, &[x, x]) } else { spread };
            let correction = region.constant(dtype, Number::Float(correction.get()));
            let count = count_as_float(region);
            let freedom = region.map(Func::Sub, &[count, correction]);
            let freedom = region.map(Func::Maximum, &[freedom, zero]);
            region.map(Func::Div, &[spread, freedom])
        }
        Reducer::SumExp if count == Index::ZERO => plain(region, Monoid::Sum),
        Reducer::SumExp => {
            // An infinite maximum is at an undefined distance from itself.
            let [top, sum] =
                [0, 1].map(|part| member(region, Combiner::Exponentials, &[x, one], part));
            let undefined = region.map(Func::Sub, &[top, top]);
            region.map(Func::Add, &[sum, undefined])
        }
        Reducer::Std(_) | Reducer::LogSumExp => unreachable!("`{}` is expanded", reducer.name()),
    }
}

/// The element at `at` of the scan of `x` along `axis`.
pub(super) fn scan(
    inliner: &mut Inliner,
    x: Value,
    at: &[Index],
    scanner: Scanner,
    axis: usize,
) -> Id {
    let x = inliner.element(x, at);
    let monoid = if scanner == Scanner::Sum { Monoid::Sum } else { Monoid::Product };
    plainly(&mut inliner.region, Term::Scan, monoid, axes_in(&at[axis]), x)
}

/// [`Term::Fold`] or [`Term::Scan`].
type Collective = fn(Combiner, Axes) -> Term;

/// Folds or scans real or complex `x` by a monoid.
fn plainly(region: &mut Region, term: Collective, monoid: Monoid, axes: Axes, x: Id) -> Id {
    let dtype = region[x].dtype;
    if !dtype.is_complex() {
        return collect(region, term, Combiner::Plain(monoid), axes, &[x], 0);
    }
    let state = [0, 1].map(|part| region.add(Term::Part(part), &[x], dtype.real()));
    let combiner = Combiner::Plain(Monoid::ComplexProduct);
    let parts = [0, 1].map(|part| collect(region, term, combiner, axes, &state, part));
    region.add(Term::Map(Func::Complex), &parts, dtype)
}

/// One member of `state` merged over `axes`.
fn collect(
    region: &mut Region,
    term: Collective,
    combiner: Combiner,
    axes: Axes,
    state: &[Id],
    member: usize,
) -> Id {
    if axes.is_empty() {
        return state[member];
    }
    let merged = region.add(term(combiner, axes), state, region[state[0]].dtype);
    region.add(Term::Part(member), &[merged], region[state[member]].dtype)
}
