//! Builds and runs small kernels by hand.

use std::ops::{Deref, DerefMut};

use hlox_kernel::{BinaryOp, Builder, Cast, Condition, GpuOp, Kind, Terminator, Type, Value};
use hlox_simulator::{Kernel, Memory};

pub const WORD: Type = Type::scalar(Kind::I32);
const SHARED_BYTES: usize = 1024;

pub struct Thread {
    builder: Builder,
    pub number: Value,
    pub block: Value,
    pub input: Value,
    pub output: Value,
    pub shared: Value,
}

impl Thread {
    pub fn word(&mut self, value: i64) -> Value {
        self.int(Kind::I32, value)
    }

    /// The address of word `index` from `base` on.
    pub fn at(&mut self, base: Value, index: Value) -> Value {
        let offset = self.binary_int(BinaryOp::Multiply, index, 4);
        let offset = self.cast(Cast::Signed, offset, Kind::I64);
        self.add(base, offset)
    }

    pub fn get(&mut self, base: Value, index: Value) -> Value {
        let address = self.at(base, index);
        self.load(WORD, address, 0)
    }

    pub fn set(&mut self, base: Value, index: Value, value: Value) {
        let address = self.at(base, index);
        self.store(value, address, 0);
    }

    /// The thread's number, combined with a constant.
    pub fn number_with(&mut self, op: BinaryOp, constant: i64) -> Value {
        self.builder.binary_int(op, self.number, constant)
    }

    pub fn effect(&mut self, op: GpuOp) {
        self.gpu(op, &[], WORD);
    }

    pub fn if_below(&mut self, value: Value, bound: i64, then: impl FnOnce(&mut Self)) {
        let bound = self.word(bound);
        let condition = self.compare(Condition::Lt, value, bound);
        let [inside, after] = [(); 2].map(|()| self.builder.block(&[]).0);
        self.branch(condition, (inside, &[]), (after, &[]));
        self.switch_to(inside);
        then(self);
        self.jump(after, &[]);
        self.switch_to(after);
    }
}

impl Deref for Thread {
    type Target = Builder;

    fn deref(&self) -> &Builder {
        &self.builder
    }
}

impl DerefMut for Thread {
    fn deref_mut(&mut self) -> &mut Builder {
        &mut self.builder
    }
}

/// A kernel whose arguments are an input and an output.
pub fn kernel(threads: usize, body: impl FnOnce(&mut Thread)) -> hlox_gpu::Kernel {
    let (mut builder, _) = Builder::new(0);
    let [number, block] = [GpuOp::ThreadNumber, GpuOp::BlockNumber].map(|op| builder.gpu(op, &[], WORD));
    let [input, output] = [0, 1].map(|position| {
        let position = builder.int(Kind::I32, position);
        builder.gpu(GpuOp::Argument, &[position], Type::ADDRESS)
    });
    let shared = builder.gpu(GpuOp::Shared, &[], Type::ADDRESS);
    let mut thread = Thread { builder, number, block, input, output, shared };
    body(&mut thread);
    thread.builder.terminate(Terminator::Return(input));
    let function = thread.builder.finish();
    hlox_gpu::Kernel {
        has_few_blocks: true,
        name: "planted".to_owned(),
        function,
        threads,
        shared_bytes: SHARED_BYTES,
        arguments: 2,
    }
}

/// The `words` of output that `blocks` of `kernel` leave.
pub fn launch(
    kernel: &hlox_gpu::Kernel,
    blocks: usize,
    input: &[u32],
    words: usize,
) -> Result<Vec<u32>, String> {
    let mut memory = Memory::default();
    let arguments = [memory.upload(bytemuck::cast_slice(input)), memory.allocate(4 * words)];
    Kernel::new(kernel)?.launch([blocks, 1], &arguments, &mut memory)?;
    Ok(memory.read(arguments[1], 4 * words)?.chunks(4).map(bytemuck::pod_read_unaligned).collect())
}
