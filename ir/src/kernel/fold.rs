//! Rewrites that make an operation cheaper and keep its exact value.

use smallvec::SmallVec;

use super::builder::Computation;
use super::{Builder, Const, Op, Type, Val, Value};

/// A simpler value for `computation`, whose commutative operands have any constant last.
pub(super) fn simplify<'k>(builder: &'k Builder, computation: &Computation) -> Option<Val<'k>> {
    let &Computation { op, ty, .. } = computation;
    if let [a @ Value::Reg(_), b @ Value::Reg(_)] = computation.operands[..]
        && a != b
    {
        return None;
    }
    let operands: SmallVec<[_; 3]> = computation.operands.iter().map(|&v| builder.val(v)).collect();
    if let Some(constant) = evaluate(op, &operands, ty) {
        return Some(builder.val(constant));
    }
    match (op, operands.as_slice()) {
        (Op::Select, &[condition, then, otherwise]) => match condition.as_const() {
            Some(known) => Some(if known.bits() != 0 { then } else { otherwise }),
            None => then.is(otherwise).then_some(then),
        },
        (Op::Bitcast, &[a]) => Some(a.operands_of(op)?[0].bitcast(ty)),
        (Op::Not | Op::Neg, &[a]) => Some(a.operands_of(op)?[0]),
        (Op::Offset, &[pointer, index, _]) => index.is(index.like(0)).then_some(pointer),
        (Op::Fma, &[a, b, c]) if b.is(b.like(1)) => Some(a + c),
        (Op::Fma, &[a, b, c]) => c.is(c.like(-0.0)).then(|| a * b),
        (Op::And | Op::Or | Op::Min | Op::Max | Op::MinNan | Op::MaxNan, &[a, b]) if a.is(b) => {
            Some(a)
        }
        (_, &[a, b]) if a.ty().is_float() => float_identity(op, a, b.as_const()?.as_float()?),
        (_, &[a, b]) => integer_identity(op, a, b.as_const()?),
        _ => None,
    }
}

fn evaluate(op: Op, operands: &[Val], ty: Type) -> Option<Const> {
    if operands.first()?.as_const().is_none() || op.is_approximate() {
        return None;
    }
    let lanes = operands.iter().map(|operand| Some([operand.as_const()?.bits()]));
    let lanes: SmallVec<[_; 3]> = lanes.collect::<Option<_>>()?;
    let lanes: SmallVec<[&[u64]; 3]> = lanes.iter().map(|lane| &lane[..]).collect();
    let types: SmallVec<[_; 3]> = operands.iter().map(|operand| operand.ty()).collect();
    let mut out = [0];
    op.evaluate(&types, ty, &lanes, &mut out);
    let constant = Const::from_bits(ty, out[0]);
    // Hosts differ in the NaN that they make, and a kernel must not depend on its host.
    let made_nan = op != Op::Bitcast && constant.as_float().is_some_and(f64::is_nan);
    Some(if made_nan { Const::float(ty, f64::NAN) } else { constant })
}

fn float_identity(op: Op, a: Val<'_>, b: f64) -> Option<Val<'_>> {
    let is_power_of_two = b.to_bits() << 12 == 0 && (1e-30..1e30).contains(&b.abs());
    match op {
        Op::Mul | Op::Div if b == 1.0 => Some(a),
        Op::Div if is_power_of_two => Some(a * b.recip()),
        Op::Add if b == 0.0 && b.is_sign_negative() => Some(a),
        Op::Sub if b == 0.0 && b.is_sign_positive() => Some(a),
        Op::MaxNan if b == f64::NEG_INFINITY => Some(a),
        Op::MinNan if b == f64::INFINITY => Some(a),
        _ => None,
    }
}

fn integer_identity(op: Op, a: Val<'_>, b: Const) -> Option<Val<'_>> {
    let (bits, constant) = (b.bits(), a.builder().val(b));
    let all_ones = b == Const::int(b.ty(), -1);
    let unsigned_power = !a.ty().is_signed() && bits.is_power_of_two();
    match op {
        Op::Add | Op::Or | Op::Xor | Op::Shl | Op::Shr if bits == 0 => Some(a),
        Op::Mul | Op::And if bits == 0 => Some(constant),
        Op::Mul | Op::Div if bits == 1 => Some(a),
        Op::And if all_ones => Some(a),
        Op::Or if all_ones => Some(constant),
        Op::Sub => Some(a + -constant),
        Op::Div if unsigned_power => Some(a >> bits.ilog2()),
        Op::Rem if unsigned_power => Some(a & (bits - 1)),
        // Gathering constants lets unrolled accesses share a base address.
        Op::Add | Op::Mul | Op::And => {
            let inner = a.operands_of(op).filter(|inner| inner[1].as_const().is_some())?;
            let gathered = a.builder().compute(op, &[inner[1].into(), b.into()]);
            Some(a.builder().compute(op, &[inner[0].into(), gathered.into()]))
        }
        _ => None,
    }
}
