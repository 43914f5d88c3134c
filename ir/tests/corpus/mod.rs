//! Kernels that between them have every operation and statement, for the tests of each back end.
//!
//! Each takes a `source` of three rows of 16 bytes a thread and a `sink` of many such rows, and is
//! well defined for one cluster with [`THREADS`]` * 16` bytes of shared memory.

use std::cell::Cell;

use kernweld_ir::kernel::{
    Access, AtomicOp, Builder, Exchange, Op, Order, Place, Scope, Sync, Type, Val, Value,
};
use kernweld_ir::{Kernel, Target};

pub const THREADS: u32 = 128;
const ROW_BYTES: i32 = 16 * THREADS as i32;

const TYPES: [Type; 8] =
    [Type::Bool, Type::I32, Type::U32, Type::I64, Type::U64, Type::F32, Type::F64, Type::Ptr];

/// Every kernel of the corpus that `target` has the features for.
pub fn kernels(target: &Target) -> Vec<Kernel> {
    let ops = Op::ALL.iter().filter(|op| op.is_available(target.features));
    let mut kernels: Vec<_> =
        ops.map(|&op| build(target, &format!("op_{}", op.name()), |p| operation(p, op))).collect();
    kernels.extend([
        build(target, "accesses", accesses),
        build(target, "atomics", atomics),
        build(target, "exchanges", exchanges),
        build(target, "control", control),
        build(target, "copies", copies),
        Kernel { table_words: 5, resident_blocks: 4, ..build(target, "arguments", arguments) },
    ]);
    if target.max_cluster > 1 {
        kernels.push(Kernel { cluster: 2, ..build(target, "peers", peers) });
    }
    kernels
}

fn build(target: &Target, name: &str, body: impl Fn(&Probe)) -> Kernel {
    let k = Builder::new(*target);
    let [source, sink] = ["source", "sink"].map(|name| k.param(name, Type::Ptr));
    let thread = k.thread_index();
    let (source, own_sink) = (source.offset(thread, 16), sink.offset(thread, 16));
    body(&Probe { k: &k, thread, source, sink, own_sink, rows: Cell::new(0) });
    k.finish(name, THREADS)
}

/// A kernel under construction, with this thread's operands and a place for each of its results.
struct Probe<'k> {
    k: &'k Builder,
    thread: Val<'k>,
    source: Val<'k>,
    sink: Val<'k>,
    own_sink: Val<'k>,
    rows: Cell<i32>,
}

impl<'k> Probe<'k> {
    fn source(&self, row: usize, bytes: usize) -> Access {
        Access::new(Place::Global(self.source.into()), bytes).displaced(row as i32 * ROW_BYTES)
    }

    /// A new row of the sink, from `base`.
    fn row(&self, base: Val, bytes: usize) -> Access {
        let row = self.rows.replace(self.rows.get() + 1);
        Access::new(Place::Global(base.into()), bytes).displaced(row * ROW_BYTES)
    }

    fn shared(&self, thread: Val, bytes: usize) -> Access {
        Access::new(Place::Shared((thread * 16).into()), bytes)
    }

    fn operand(&self, row: usize, ty: Type) -> Val<'k> {
        match ty {
            Type::Bool => self.operand(row, Type::I32).lt(0),
            _ => self.k.load(ty, self.source(row, ty.bytes()))[0],
        }
    }

    fn keep(&self, values: &[Val<'k>]) {
        if values[0].ty() == Type::Bool {
            return self.keep(&[values[0].convert(Type::U32)]);
        }
        self.k.store(values, self.row(self.own_sink, values.len() * values[0].ty().bytes()));
    }
}

/// `op` on each list of types that it takes, with a constant in each position or in none.
fn operation(p: &Probe, op: Op) {
    for arity in 0..=3 {
        for choice in 0..TYPES.len().pow(arity) {
            let types: Vec<_> = (0..arity).map(|at| TYPES[choice >> (3 * at) & 7]).collect();
            for result in TYPES.into_iter().filter(|&result| op.accepts(&types, result)) {
                (0..=types.len()).for_each(|constant| apply(p, op, &types, result, constant));
            }
        }
    }
}

fn apply<'k>(p: &Probe<'k>, op: Op, types: &[Type], result: Type, constant: usize) {
    let operand = |(at, &ty): (usize, &Type)| match op {
        _ if at == constant => p.k.constant(ty, if ty.is_signed() && at == 0 { -7 } else { 3 }),
        Op::Offset if at == 2 => p.k.i32(12),
        Op::Div | Op::Rem if at == 1 && ty.is_integer() => (p.operand(at, ty) | 2) & -2,
        Op::Shl | Op::Shr if at == 1 => p.operand(at, ty) & (8 * types[0].bytes() - 1),
        _ => p.operand(at, ty),
    };
    let operands: Vec<Value> = types.iter().enumerate().map(|pair| operand(pair).into()).collect();
    p.keep(&[match op {
        Op::Convert => p.k.val(operands[0]).convert(result),
        Op::Bitcast => p.k.val(operands[0]).bitcast(result),
        _ => p.k.compute(op, &operands),
    }]);
}

fn accesses(p: &Probe) {
    let (k, odd) = (p.k, (p.thread & 1).eq(1));
    for ty in TYPES.into_iter().skip(1) {
        let smallest = if matches!(ty, Type::I32 | Type::U32) { 1 } else { ty.bytes() };
        for bytes in [1, 2, 4, 8, 16].into_iter().filter(|&bytes| bytes >= smallest) {
            let mut values = k.load(ty, Access { streaming: true, ..p.source(0, bytes) });
            k.store(&values, p.shared(p.thread, bytes));
            k.sync(Sync::Barrier);
            p.keep(&k.load(ty, p.shared(p.thread + 1, bytes).displaced(-32).guarded(odd)));
            k.sync(Sync::Barrier);
            values = k.load(ty, p.source(1, bytes).guarded(odd));
            k.store(&values, Access { streaming: true, ..p.row(p.own_sink, bytes) });
            values[0] = k.constant(ty, -2);
            k.store(&values, p.row(p.own_sink, bytes).guarded(odd));
        }
    }
    for (scope, ty) in [(Scope::Block, Type::F32), (Scope::Device, Type::U64)] {
        for (load, store) in [(Order::Relaxed, Order::Relaxed), (Order::Acquire, Order::Release)] {
            for place in [p.row(p.own_sink, ty.bytes()), p.shared(p.thread, ty.bytes())] {
                k.store(&[p.operand(2, ty)], place.clone().ordered(store, scope));
                k.sync(Sync::Fence(scope));
                p.keep(&k.load(ty, place.ordered(load, scope).guarded(odd)));
            }
        }
    }
}

fn atomics(p: &Probe) {
    let k = p.k;
    let orders = [Order::Relaxed, Order::Acquire, Order::Release, Order::AcquireRelease];
    let mut orders =
        orders.into_iter().flat_map(|o| [(o, Scope::Block), (o, Scope::Device)]).cycle();
    for ty in TYPES.into_iter().filter(|ty| ty.is_integer() || ty.is_float()) {
        let (held, value) = ((p.thread % 3 - 1).convert(ty), (p.thread - 64).convert(ty));
        let compare = AtomicOp::SwapIfEqual(k.constant(ty, 1).into());
        let ops =
            [AtomicOp::Add, AtomicOp::Min, AtomicOp::Max, AtomicOp::Or, AtomicOp::Swap, compare];
        for op in ops.into_iter().filter(|&op| ty.is_integer() || op == AtomicOp::Add) {
            for place in [p.row(p.own_sink, ty.bytes()), p.shared(p.thread, ty.bytes())] {
                let (order, scope) = orders.next().unwrap();
                k.store(&[held], place.clone());
                let update = place.clone().ordered(order, scope).guarded(p.thread.ne(5));
                p.keep(&[k.atomic(op, value, update)]);
                p.keep(&k.load(ty, place));
            }
        }
        let total = p.row(p.sink, ty.bytes()).ordered(Order::Relaxed, Scope::Device);
        k.atomic(AtomicOp::Add, k.constant(ty, 3), total);
    }
}

fn exchanges(p: &Probe) {
    let (k, lanes) = (p.k, p.k.target().lanes);
    for width in (1..=lanes.ilog2()).map(|log| 1 << log) {
        let every_other_group = (p.thread & width).eq(0);
        for exchange in [Exchange::Xor, Exchange::Up, Exchange::From] {
            for lane in [1, width / 2, width - 1] {
                p.keep(&[k.shuffle(exchange, p.operand(0, Type::F32), lane, width)]);
            }
            k.when(every_other_group, || {
                let lane = p.operand(1, Type::I32) & (width - 1);
                p.keep(&[k.shuffle(exchange, p.operand(0, Type::I64), lane, width)]);
                p.keep(&[k.shuffle(exchange, p.thread, width / 2, width)]);
            });
        }
    }
    p.keep(&[k.ballot(p.operand(0, Type::Bool))]);
    p.keep(&[k.ballot(k.bool(true))]);
}

fn control(p: &Probe) {
    let k = p.k;
    k.comment("Values trade places, and the loop's condition is one of them.");
    let initial = [p.thread, k.i32(-1), k.i32(0), k.bool(true), k.constant(Type::F64, 0.1)];
    let last = k.repeat(&initial, |state| {
        let then = || vec![state[4] * 3.0, state[2].lt(p.thread % 5)];
        let next = k.branch((p.thread & 2).eq(0), then, || vec![-state[4], k.bool(false)]);
        (vec![state[1], state[0], state[2] + 1, next[1], next[0]], state[3])
    });
    last.iter().for_each(|&value| p.keep(&[value]));
    p.keep(&k.for_range(p.thread, 100, 7, &[k.i32(0)], |index, sum| {
        k.repeat(sum, |sum| (vec![sum[0] + index], k.bool(false)))
    }));
}

fn copies(p: &Probe) {
    let (k, copied) = (p.k, p.thread.lt(100));
    for (row, bytes) in [4, 8, 16].into_iter().enumerate() {
        k.copy(p.source(row, bytes).guarded(copied), p.thread * 16);
        k.await_copies();
        p.keep(&k.load(Type::U32, p.shared(p.thread, bytes).guarded(copied)));
    }
}

fn arguments(p: &Probe) {
    let types = [Type::I32, Type::F64, Type::U32, Type::F32, Type::U64, Type::I64, Type::I32];
    for (index, ty) in types.into_iter().enumerate() {
        p.keep(&[p.k.param(format!("scalar{index}"), ty)]);
    }
    for index in [p.k.i32(4), p.k.block_index() + 1, p.thread % 5] {
        p.keep(&[p.k.table(index)]);
    }
}

fn peers(p: &Probe) {
    let k = p.k;
    let meet = || [Sync::ClusterArrive, Sync::ClusterWait].map(|sync| k.sync(sync));
    let peer = |rank: Val, bytes| {
        Access::new(Place::Peer { rank: rank.into(), offset: (p.thread * 16).into() }, bytes)
    };
    k.sync(Sync::AdmitNext);
    k.sync(Sync::AwaitPrevious);
    meet();
    k.store(&k.load(Type::F32, p.source(0, 16)), peer(k.block_index() ^ 1, 16));
    meet();
    k.when(k.block_index().eq(0), || p.keep(&k.load(Type::F32, peer(k.i32(1), 4).displaced(4))));
    meet();
}
