//! Runs functions of elements on the simulator, each in a small kernel of its own.

mod accuracy;
mod activations;
mod casts;
mod functions;
mod samples;
mod skew;

use kernweld_ir::graph::Func;
use kernweld_ir::kernel::{Access, Builder, Place, Type, Val};
use kernweld_ir::{Array, DType, Kernel, Scalar, Target};
use kernweld_simulator::{Checks, Executable, Fill, Launch, Memory, Reference, evaluate};

use super::{pack, unpack, word_type};

/// One target with every optional instruction, and one with none.
const TARGETS: [Target; 2] = [Target::SM_90, Target::SM_75];
const THREADS: usize = 64;

/// A kernel in which each thread maps `count` elements of each input to as many of the output.
#[derive(Clone, PartialEq)]
struct Mapping {
    kernel: Kernel,
    target: Target,
    output: DType,
    count: usize,
}

impl Mapping {
    fn new(
        target: Target,
        (inputs, output): (&[DType], DType),
        count: usize,
        body: impl for<'k> Fn(&[Vec<Val<'k>>]) -> Vec<Val<'k>>,
    ) -> Self {
        let builder = Builder::new(target);
        let thread = builder.block_index() * THREADS + builder.thread_index();
        let access = |index: usize, dtype: DType| {
            let bytes = count * dtype.bytes();
            let pointer = builder.param(format!("array{index}"), Type::Ptr);
            Access::new(Place::Global(pointer.offset(thread, bytes).into()), bytes)
        };
        let load = |(index, &dtype): (usize, &DType)| {
            unpack(dtype, &builder.load(word_type(dtype), access(index, dtype)), count)
        };
        let operands: Vec<_> = inputs.iter().enumerate().map(load).collect();
        builder.store(&pack(output, &body(&operands)), access(inputs.len(), output));
        Self { kernel: builder.finish("mapping", THREADS as u32), target, output, count }
    }

    /// A mapping that treats each element alone.
    fn elementwise(
        target: Target,
        types: (&[DType], DType),
        count: usize,
        body: impl for<'k> Fn(&[Val<'k>]) -> Val<'k>,
    ) -> Self {
        Self::new(target, types, count, |inputs| {
            let operands = |at: usize| inputs.iter().map(|input| input[at]).collect::<Vec<_>>();
            (0..count).map(|at| body(&operands(at))).collect()
        })
    }

    fn run(&self, inputs: &[Array]) -> Array {
        let (memory, length) = (Memory::new(), inputs[0].len());
        let blocks = length.div_ceil(THREADS * self.count);
        let allocate = |dtype: DType| {
            memory.allocate(blocks * THREADS * self.count * dtype.bytes(), Fill::Zeroed).unwrap()
        };
        let mut arguments = Vec::new();
        for input in inputs {
            let address = allocate(input.dtype());
            memory.write(address, input.bytes()).unwrap();
            arguments.extend(address.to_le_bytes());
        }
        let output = allocate(self.output);
        arguments.extend(output.to_le_bytes());
        let launch = Launch { blocks: blocks as u32, shared_bytes: 0, arguments: &arguments };
        let executable = Executable::new(&self.kernel, &self.target).unwrap();
        executable.run(&memory, launch, Checks::Basic).unwrap();
        let mut bytes = vec![0; length * self.output.bytes()];
        memory.read(output, &mut bytes).unwrap();
        Array::from_bytes(self.output, &[length], bytes).unwrap()
    }
}

/// What the graph evaluator allows `func` to give.
fn reference(func: Func, inputs: &[Array]) -> Reference {
    let graph = kernweld_ops::Builder::new();
    let input = |(name, array): (&&str, &Array)| graph.input(name, array.dtype(), ["n"]);
    let result = graph.apply(func, func.operands().iter().zip(inputs).map(input));
    evaluate(&graph.finish([("result", result)]).unwrap(), inputs).unwrap().remove(0)
}

fn real_types() -> impl Iterator<Item = DType> {
    DType::ALL.iter().copied().filter(|dtype| !dtype.is_complex())
}

/// The elements, all of one type, as a vector with the same bits.
fn vector(elements: impl IntoIterator<Item = Scalar>) -> Array {
    let elements: Vec<_> = elements.into_iter().collect();
    let bytes = elements.iter().flat_map(Scalar::bytes).copied().collect();
    Array::from_bytes(elements[0].dtype(), &[elements.len()], bytes).unwrap()
}

/// Whether two elements have the same bits, or are both NaN.
fn agree(a: Scalar, b: Scalar) -> bool {
    a == b || a.number().to_f64().is_nan() && b.number().to_f64().is_nan()
}
