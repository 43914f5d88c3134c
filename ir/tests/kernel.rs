//! The kernel builder with its folding and pruning, the printer, and the verifier.

mod corpus;

use kernweld_ir::kernel::{
    Access, AtomicOp, Block, Builder, Const, Exchange, Op, Order, Place, Reg, Rule, Scope, Stmt,
    Sync, Type, Val, Value,
};
use kernweld_ir::{Kernel, Target};

fn at(pointer: Val, bytes: usize) -> Access {
    Access::new(Place::Global(pointer.into()), bytes)
}

fn build(target: Target, body: impl for<'k> FnOnce(&'k Builder, Val<'k>)) -> Kernel {
    let k = Builder::new(target);
    body(&k, k.param("data", Type::Ptr));
    k.finish("probe", 64)
}

/// The printed statements of the kernel that `body` builds, which must be valid.
fn printed(body: impl for<'k> FnOnce(&'k Builder, Val<'k>)) -> Vec<String> {
    let kernel = build(Target::SM_75, body);
    kernel.verify(&Target::SM_75).unwrap();
    let mut lines = Vec::new();
    kernel.body.walk(&mut |stmt| lines.push(stmt.to_string()));
    lines
}

#[test]
fn equal_operations_are_shared_only_while_in_scope() {
    let k = Builder::new(Target::SM_90);
    let [a, b] = ["a", "b"].map(|name| k.param(name, Type::I32));
    let sum = a + b;
    assert!(sum.is(b + a) && !(a - b).is(b - a));
    let mut inner = a;
    k.when(a.lt(b), || {
        assert!(sum.is(a + b));
        inner = a * b;
    });
    assert!(!inner.is(a * b));
}

#[test]
fn constants_fold_to_what_a_gpu_computes() {
    let k = Builder::new(Target::SM_90);
    let float = |x: f64| k.constant(Type::F32, x);
    assert!((k.i32(i32::MAX) + 1).is(k.i32(i32::MIN)));
    assert!((k.i32(-7) / 2).is(k.i32(-3)) && (k.i32(-7) >> 1).is(k.i32(-4)));
    assert!(k.i32(-1).convert(Type::U64).is(k.constant(Type::U64, u64::MAX)));
    assert!(float(3e9).convert(Type::I32).is(k.i32(i32::MAX)));
    assert!(float(2.5).round_to_int().is(k.i32(2)));
    assert!(float(0.0).min(-0.0).is(float(-0.0)) && float(f64::NAN).max(1.0).is(float(1.0)));
    assert!((float(0.0) / 0.0).is(float(f64::NAN)));
    assert_eq!(float(1.0).fast_exp2().as_const(), None);
}

#[test]
fn integer_identities_apply() {
    let k = Builder::new(Target::SM_90);
    let (signed, unsigned) = (k.param("signed", Type::I32), k.param("unsigned", Type::U32));
    assert!((signed + 3 - 3).is(signed) && (!!signed & -1).is(signed));
    assert!((signed * 3 * 5).is(signed * 15));
    assert!((unsigned / 8).is(unsigned >> 3) && (unsigned % 8).is(unsigned & 7));
    assert!((signed / 8).operands_of(Op::Div).is_some(), "a shift would round down");
    assert!(signed.bitcast(Type::F32).bits().is(signed.bits()));
}

#[test]
fn float_identities_apply_only_where_exact() {
    let k = Builder::new(Target::SM_90);
    let x = k.param("x", Type::F32);
    assert!((x * 1.0).is(x) && (x + -0.0).is(x) && (x - 0.0).is(x));
    assert!((x / 4.0).is(x * 0.25) && x.fma(x, -0.0).is(x * x));
    for (kept, op) in
        [(x + 0.0, Op::Add), (x * 0.0, Op::Mul), (x / 3.0, Op::Div), (x.fma(x, 0.0), Op::Fma)]
    {
        assert!(kept.operands_of(op).is_some(), "{op:?}");
    }
    assert!(!(x * 3.0 * 5.0).is(x * 15.0));
}

/// Whatever the builder makes of `(x op a) op b` has the value of doing just that.
#[test]
fn folding_keeps_every_value() {
    fn value_of(value: Val, x: Val, bits: u64) -> u64 {
        let defined = Op::ALL.iter().find_map(|&op| Some((op, value.operands_of(op)?)));
        let Some((op, operands)) = defined else {
            return if value.is(x) { bits } else { value.as_const().unwrap().bits() };
        };
        let lanes: Vec<_> = operands.iter().map(|&operand| value_of(operand, x, bits)).collect();
        apply(op, x.ty(), operands[1].ty(), lanes[0], lanes[1])
    }
    fn apply(op: Op, ty: Type, second: Type, a: u64, b: u64) -> u64 {
        let mut out = [0];
        op.evaluate(&[ty, second], ty, &[&[a], &[b]], &mut out);
        let is_nan = Const::from_bits(ty, out[0]).as_float().is_some_and(f64::is_nan);
        if is_nan { Const::float(ty, f64::NAN).bits() } else { out[0] }
    }
    for ty in [Type::I32, Type::U32, Type::I64, Type::U64, Type::F32, Type::F64] {
        let mut samples =
            [0, 1, -1, 2, 6, 1 << 31, i64::MIN].map(|int| Const::int(ty, int)).to_vec();
        if ty.is_float() {
            samples.extend([-0.0, 1e-45, f64::INFINITY, f64::NAN].map(|x| Const::float(ty, x)));
        }
        let k = Builder::new(Target::SM_90);
        let x = k.param("x", ty);
        let pairs = || samples.iter().flat_map(|&a| samples.iter().map(move |&b| (a, b)));
        for &op in Op::ALL.iter().filter(|op| op.accepts(&[ty, ty], ty)) {
            for (a, b) in pairs() {
                let built = k.compute(op, &[k.compute(op, &[x.into(), a.into()]).into(), b.into()]);
                for bits in samples.iter().map(|sample| sample.bits()) {
                    let direct = apply(op, ty, ty, apply(op, ty, ty, bits, a.bits()), b.bits());
                    assert_eq!(value_of(built, x, bits), direct, "{op:?} {ty} {bits:#x} {a} {b}");
                }
            }
        }
    }
}

#[test]
fn known_conditions_leave_no_branch_or_guard() {
    let lines = printed(|k, data| {
        let never = k.load(Type::I32, at(data, 4).guarded(k.bool(false)))[0];
        k.when(never.eq(0), || k.store(&[never + 1], at(data, 4).guarded(k.bool(true))));
        k.when(never.eq(1), || k.sync(Sync::Barrier));
    });
    assert_eq!(lines, ["store 1 to global[%0; 4]"]);
}

#[test]
fn a_target_without_a_feature_gets_the_long_way() {
    let lines = printed(|k, data| {
        k.copy(at(data, 8), k.i32(16));
        k.await_copies();
    });
    assert_eq!(lines, ["%1: u32, %2: u32 = load global[%0; 8]", "store %1, %2 to shared[16; 8]"]);
    for (target, op) in [(Target::SM_75, Op::Select), (Target::SM_80, Op::MaxNan)] {
        let k = Builder::new(target);
        assert!(k.param("x", Type::F32).max_nan(0.0).operands_of(op).is_some(), "{target}");
    }
}

#[test]
fn pruning_drops_what_is_unread_and_keeps_effects() {
    let lines = printed(|k, data| {
        let thread = k.thread_index();
        k.load(Type::I32, at(data.offset(thread, 4), 4));
        k.repeat(&[thread], |state| (vec![state[0] + 1], state[0].lt(9)));
        k.load(Type::I32, at(data, 4).ordered(Order::Acquire, Scope::Device));
        let pair = k.branch(thread.eq(0), || vec![thread * 3, k.i32(1)], || vec![thread, thread]);
        k.store(&[pair[1]], at(data, 4));
    });
    let expected = [
        "%1: i32 = thread_index()",
        "%8: i32 = load global[%0; 4] acquire device",
        "%9: bool = eq(%1, 0)",
        "%12: i32 = if %9",
        "store %12 to global[%0; 4]",
    ];
    assert_eq!(lines, expected);
}

#[test]
fn a_kernel_prints_with_its_header_and_nesting() {
    let kernel = build(Target::SM_90, |k, data| {
        k.comment("Halve it.");
        let thread = k.thread_index();
        let first = Access { streaming: true, ..at(data, 4).displaced(8).guarded(thread.lt(3)) };
        let x = k.load(Type::F32, first);
        let x =
            k.for_range(thread, 4, 1, &x, |_, x| vec![k.shuffle(Exchange::Xor, x[0], 1, 2) * 0.5]);
        k.atomic(AtomicOp::Add, x[0], at(data, 4).ordered(Order::AcquireRelease, Scope::Block));
        k.sync(Sync::ClusterArrive);
    });
    let expected = "\
kernel probe(data %0: ptr) threads 64 cluster 2 {
    // Halve it.
    %1: i32 = thread_index()
    %2: bool = lt(%1, 3)
    %3: f32 = load global[%0 + 8; 4] streaming if %2
    %4: bool = lt(%1, 4)
    %13: f32 = if %4 {
        %7: f32, %8: i32 = loop (%5 = %3, %6 = %1) {
            %9: f32 = shuffle %5 xor 1 within 2
            %10: f32 = mul(%9, 0.5)
            %11: i32 = add(%6, 1)
            %12: bool = lt(%11, 4)
            yield %10, %11
        } while %12
        yield %7
    } else {
        yield %3
    }
    %14: f32 = atomic add(%13) at global[%0; 4] acquire_release block
    cluster_arrive
}
";
    assert_eq!(Kernel { cluster: 2, ..kernel }.to_string(), expected);
}

#[test]
fn every_op_and_statement_verifies() {
    for target in Target::ALL {
        corpus::kernels(target).iter().for_each(|kernel| kernel.verify(target).unwrap());
    }
}

#[track_caller]
fn assert_breaks(rule: Rule, kernel: Kernel) {
    assert_eq!(kernel.verify(&Target::SM_75).map_err(|error| error.rule), Err(rule), "{kernel}");
}

fn empty() -> Kernel {
    Kernel { registers: 4, ..build(Target::SM_75, |_, _| {}) }
}

fn holding(stmts: impl Into<Vec<Stmt>>) -> Kernel {
    Kernel { body: Block { stmts: stmts.into(), yields: Vec::new() }, ..empty() }
}

fn reg(index: u32, ty: Type) -> Reg {
    Reg { index, ty }
}

fn negate(result: Reg, operand: impl Into<Value>) -> Stmt {
    Stmt::Compute { result, op: Op::Neg, operands: [operand.into()].into_iter().collect() }
}

#[test]
fn the_verifier_checks_the_header() {
    empty().verify(&Target::SM_75).unwrap();
    for threads in [0, 48, 2048] {
        assert_breaks(Rule::Geometry, Kernel { threads, ..empty() });
    }
    assert_breaks(Rule::Geometry, Kernel { cluster: 2, ..empty() });
    assert_breaks(Rule::Feature, Kernel { overlaps: true, ..empty() });
    assert_breaks(Rule::Params, Kernel { table_words: 512, ..empty() });
    assert_breaks(Rule::Params, build(Target::SM_75, |k, _| _ = k.param("flag", Type::Bool)));
    assert_breaks(Rule::Text, Kernel { name: "a; b".into(), ..empty() });
    assert_breaks(Rule::Text, build(Target::SM_75, |k, _| k.comment("one\ntwo")));
}

#[test]
fn the_verifier_checks_definitions_and_types() {
    let (x, y, one) = (reg(1, Type::I32), reg(2, Type::I32), Const::int(Type::I32, 1));
    holding([negate(x, one), negate(y, x)]).verify(&Target::SM_75).unwrap();
    assert_breaks(Rule::SingleDefinition, holding([negate(x, one), negate(x, one)]));
    assert_breaks(Rule::SingleDefinition, holding([negate(reg(4, Type::I32), one)]));
    assert_breaks(Rule::Dominance, holding([negate(y, x), negate(x, one)]));
    assert_breaks(Rule::Dominance, holding([negate(x, one), negate(y, reg(1, Type::F32))]));
    assert_breaks(Rule::Types, holding([negate(reg(1, Type::F32), one)]));

    let branch = |yields| Stmt::If {
        condition: Const::from_bits(Type::Bool, 1).into(),
        then: Block { stmts: vec![negate(x, one)], yields },
        otherwise: Block::default(),
        results: Vec::new(),
    };
    assert_breaks(Rule::Dominance, holding([branch(Vec::new()), negate(y, x)]));
    assert_breaks(Rule::Types, holding([branch(vec![x.into()])]));
}

#[test]
fn the_verifier_checks_accesses_widths_and_features() {
    type Body = for<'k> fn(&'k Builder, Val<'k>);
    let cases: [(Rule, Body); 9] = [
        (Rule::AccessSize, |k, data| k.store(&[k.i32(0); 3], at(data, 12))),
        (Rule::AccessSize, |k, data| k.store(&[k.i32(0)], at(data, 8))),
        (Rule::Ordering, |k, data| _ = k.atomic(AtomicOp::Add, k.i32(1), at(data, 4))),
        (Rule::Ordering, |k, data| {
            k.store(&[k.i32(0)], at(data, 4).ordered(Order::Acquire, Scope::Device));
        }),
        (Rule::Width, |k, data| {
            k.store(&[k.shuffle(Exchange::Up, k.thread_index(), 1, 64)], at(data, 4));
        }),
        (Rule::Types, |k, _| k.store(&[k.i32(0)], at(k.thread_index(), 4))),
        (Rule::Feature, |k, data| k.copy(at(data, 4), k.i32(0))),
        (Rule::Feature, |k, data| k.store(&[k.table(k.i32(0))], at(data, 8))),
        (Rule::Feature, |k, _| k.sync(Sync::ClusterWait)),
    ];
    cases.into_iter().for_each(|(rule, body)| assert_breaks(rule, build(Target::SM_90, body)));
}

#[test]
fn a_verifier_error_names_the_statement_and_the_rule() {
    let kernel = holding([negate(reg(1, Type::F32), Const::int(Type::I32, 1))]);
    assert_eq!(
        kernel.verify(&Target::SM_75).unwrap_err().to_string(),
        "kernel `probe` at `%1: f32 = neg(1)` breaks the rule that operands and results have the \
         types that the statement takes"
    );
}

#[test]
fn arguments_lie_at_their_natural_alignment() {
    let kernel = build(Target::SM_90, |k, _| {
        for (name, ty) in [("a", Type::F32), ("b", Type::I64), ("c", Type::U32)] {
            k.param(name, ty);
        }
    });
    let layout = Kernel { table_words: 2, ..kernel }.param_layout();
    assert_eq!((layout.offsets, layout.table, layout.bytes), (vec![0, 8, 16, 24], Some(32), 48));
}
