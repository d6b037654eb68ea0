//! Translates a kernel's IR for the simulated machine. Its pure ops mean what the constant folder says.

use cranelift_entity::{EntityRef, SecondaryMap};
use hlox_kernel::{
    Access, BinaryOp, Cast, Condition, ControlFlow, Edge, Function, GpuOp, Inst, Kind, MatrixElement, Op,
    Partner, Terminator, UnaryOp, Value, evaluate, evaluate_lane, verify,
};
use smallvec::SmallVec;

use crate::{
    CANONICAL_NAN, Code, Collective, Fragments, LOCAL_WINDOW, Lanewise, Launch, Memory, Operation, Register,
    SHARED_WINDOW, Shuffle, Space, Special, Transfer, WARP,
};

/// The most that one thread's access moves, and so the alignment of each stack slot.
const VECTOR_BYTES: usize = 16;
const MAX_THREADS: usize = 1024;
const MAX_GRID: [usize; 2] = [i32::MAX as usize, u16::MAX as usize];

/// One for each lane of a value.
type Registers = SmallVec<[Register; 4]>;

/// A kernel that is ready to launch.
pub struct Kernel<'a> {
    source: &'a hlox_gpu::Kernel,
    code: Code,
}

impl<'a> Kernel<'a> {
    pub fn new(source: &'a hlox_gpu::Kernel) -> Result<Self, String> {
        let hlox_gpu::Kernel { name, function, threads, shared_bytes, arguments, .. } = source;
        let fits = (1..=MAX_THREADS).contains(threads) && threads.is_multiple_of(WARP);
        if !fits || *shared_bytes > hlox_gpu::MAX_SHARED_BYTES || *arguments > hlox_gpu::MAX_ARGUMENTS {
            return Err(format!(
                "kernel {name} cannot have {threads} threads, {shared_bytes} shared bytes and {arguments} arguments"
            ));
        }
        let code = verify(function).and_then(|()| Translator::translate(function));
        let code = code.map_err(|fault| format!("kernel {name}: {fault}"))?;
        Ok(Self { source, code: Code { name: name.clone(), ..code } })
    }

    /// Runs a grid of so many blocks and instances.
    pub fn launch(&self, grid: [usize; 2], arguments: &[u64], memory: &mut Memory) -> Result<(), String> {
        let fits = grid.iter().zip(MAX_GRID).all(|(size, most)| (1..=most).contains(size));
        if !fits || arguments.len() > self.source.arguments {
            return Err(format!(
                "kernel {} cannot take a grid of {grid:?} and {} arguments",
                self.code.name,
                arguments.len()
            ));
        }
        let launch = Launch {
            blocks: [grid[0] as u32, grid[1] as u32, 1],
            threads: [self.source.threads as u32, 1, 1],
            shared_bytes: self.source.shared_bytes,
            parameters: arguments.iter().flat_map(|address| address.to_le_bytes()).collect(),
        };
        let describe = |origin| self.source.function.describe(Value::new(origin));
        launch.run(&self.code, memory).map(drop).map_err(|fault| fault.describe(describe(fault.origin)))
    }
}

struct Translator<'a> {
    function: &'a Function,
    code: Code,
    registers: Vec<Registers>,
    local_offsets: Vec<usize>,
    /// The value that is being translated.
    origin: usize,
}

impl<'a> Translator<'a> {
    fn translate(function: &'a Function) -> Result<Code, String> {
        let registers = vec![Registers::new(); function.value_count()];
        let mut this =
            Self { function, code: Code::default(), registers, local_offsets: Vec::new(), origin: 0 };
        for &bytes in function.locals.values() {
            this.local_offsets.push(this.code.local_bytes);
            this.code.local_bytes += (bytes as usize).next_multiple_of(VECTOR_BYTES);
        }
        let (mut starts, mut jumps) = (SecondaryMap::new(), Vec::new());
        for &block in ControlFlow::new(function).order() {
            starts[block] = this.code.instructions.len();
            for &value in &function.blocks[block].insts {
                this.inst(value).map_err(|fault| format!("`{}`: {fault}", function.describe(value)))?;
            }
            let mut leave =
                |this: &mut Self, edge: &Edge, guard| jumps.push((this.edge(edge, guard), edge.target));
            match &function.blocks[block].terminator {
                Terminator::Jump(edge) => leave(&mut this, edge, None),
                Terminator::Branch(condition, [taken, otherwise]) => {
                    this.origin = condition.index();
                    // The edge's arguments may overwrite the condition.
                    let (condition, copy) = (this.of(*condition), this.code.register());
                    this.push(Operation::Move, &[copy], &condition);
                    leave(&mut this, taken, Some((copy, true)));
                    leave(&mut this, otherwise, None);
                }
                Terminator::Return(_) | Terminator::None => this.push(Operation::Exit, &[], &[]),
            }
        }
        for (position, target) in jumps {
            this.code.instructions[position].operation = Operation::Jump(starts[target]);
        }
        this.code.recycle_registers();
        Ok(this.code)
    }

    fn push(&mut self, operation: Operation, results: &[Register], args: &[Register]) {
        self.code.push(operation, results, args, self.origin);
    }

    fn of(&mut self, value: Value) -> Registers {
        if self.registers[value.index()].is_empty() {
            let inst = self.function.inst(value).filter(|inst| inst.op.is_constant());
            let constant = inst.and_then(|inst| evaluate(inst, inst.ty, &[]));
            self.registers[value.index()] = (0..self.function.ty(value).lanes.into())
                .map(|lane| match constant {
                    Some(bits) => self.code.constant(bits[lane]),
                    None => self.code.register(),
                })
                .collect();
        }
        self.registers[value.index()].clone()
    }

    fn of_all(&mut self, values: &[Value]) -> Registers {
        values.iter().flat_map(|&value| self.of(value)).collect()
    }

    /// Gives the position of the jump, whose target is not yet known.
    fn edge(&mut self, edge: &Edge, guard: Option<(Register, bool)>) -> usize {
        let start = self.code.instructions.len();
        if !edge.args.is_empty() {
            let (parameters, args) =
                (self.of_all(&self.function.blocks[edge.target].parameters), self.of_all(&edge.args));
            self.push(Operation::Move, &parameters, &args);
        }
        self.push(Operation::Jump(0), &[], &[]);
        self.code.instructions[start..].iter_mut().for_each(|instruction| instruction.guard = guard);
        self.code.instructions.len() - 1
    }

    fn inst(&mut self, value: Value) -> Result<(), String> {
        self.origin = value.index();
        let inst = self.function.inst(value).expect("the function is verified");
        let results = if inst.op.has_value() { self.of(value) } else { Registers::new() };
        let mut args = self.of_all(&inst.args);
        let operation = match inst.op {
            Op::Prefetch { .. } => return Ok(()),
            Op::Gpu(op) => self.gpu(op, inst.ty.kind, &mut args),
            Op::Load { access, offset } => Operation::Load(transfer(inst, access, offset)?),
            Op::Store { access, offset } => Operation::Store(transfer(inst, access, offset)?),
            Op::Extract(lane) => {
                args = [args[usize::from(lane)]].into_iter().collect();
                Operation::Move
            }
            Op::LocalAddress(local) => {
                self.constant(LOCAL_WINDOW + self.local_offsets[local.index()] as u64, &mut args)
            }
            _ if inst.ty.is_vector() || !inst.op.is_lanewise() => {
                return Err("a GPU has no such instruction".to_owned());
            }
            Op::Select => Operation::Select,
            _ => Operation::Lanewise(lanewise(&inst.op, self.function.ty(inst.args[0]).kind, inst.ty.kind)),
        };
        if matches!(operation, Operation::Poll) {
            self.poll_unless_null(results[0], args[0]);
        } else {
            self.push(operation, &results, &args);
        }
        Ok(())
    }

    fn poll_unless_null(&mut self, result: Register, address: Register) {
        let zero = self.code.constant(0);
        self.push(Operation::Move, &[result], &[zero]);
        self.push(Operation::Poll, &[result], &[address]);
        self.code.instructions.last_mut().expect("it was just added").guard = Some((address, true));
    }

    fn constant(&mut self, bits: u64, args: &mut Registers) -> Operation {
        args.push(self.code.constant(bits));
        Operation::Move
    }

    fn gpu(&mut self, op: GpuOp, kind: Kind, args: &mut Registers) -> Operation {
        let at_address = |bytes| Transfer::new(Space::Generic, 0, bytes);
        match op {
            GpuOp::ThreadNumber => Operation::Special(Special::Thread(0)),
            GpuOp::BlockNumber => Operation::Special(Special::Block(0)),
            GpuOp::InstanceNumber => Operation::Special(Special::Block(1)),
            GpuOp::Argument => {
                let (offset, bytes) = (self.code.register(), size_of::<u64>());
                let scale = Lanewise::new(move |[position, ..]| Some(position * bytes as u64));
                self.push(Operation::Lanewise(scale), &[offset], args);
                args[0] = offset;
                Operation::Load(Transfer::new(Space::Parameter, 0, bytes))
            }
            GpuOp::Shared => self.constant(SHARED_WINDOW, args),
            GpuOp::Barrier => Operation::Barrier,
            GpuOp::WarpBarrier => Operation::Warp(Collective::Barrier),
            GpuOp::Exchange(partner) => Operation::Warp(Collective::Shuffle(match partner {
                Partner::Lane => Shuffle::Index,
                Partner::Xor => Shuffle::Butterfly,
                Partner::Below => Shuffle::Up,
            })),
            GpuOp::RoundToBf16 => Operation::Lanewise(lanewise(&Op::Gpu(op), kind, kind)),
            GpuOp::Poll => Operation::Poll,
            GpuOp::Pack => Operation::Move,
            GpuOp::Atomic(op) => {
                Operation::Atomic(at_address(Access::Full.bytes(kind)), lanewise(&Op::Binary(op), kind, kind))
            }
            GpuOp::LoadMatrices { transposed } => Operation::Warp(Collective::LoadMatrices {
                transfer: at_address(2),
                is_transposed: transposed,
            }),
            GpuOp::MultiplyMatrices(element) => {
                Operation::Warp(Collective::MultiplyMatrices(match element {
                    MatrixElement::Tf32 => Fragments::Tf32,
                    MatrixElement::Bf16 => Fragments::Bf16,
                    MatrixElement::F16 => Fragments::F16,
                }))
            }
        }
    }
}

fn transfer(inst: &Inst, access: Access, offset: i32) -> Result<Transfer, String> {
    let bytes = access.bytes(inst.ty.kind);
    let is_plain = access == Access::Full && inst.mask().is_none();
    if inst.ty.is_vector() && (!is_plain || bytes * usize::from(inst.ty.lanes) > VECTOR_BYTES) {
        return Err("a GPU has no such access".to_owned());
    }
    let signed_bits = matches!(access, Access::I8 | Access::I16).then_some(Kind::I32.bits());
    Ok(Transfer { signed_bits, ..Transfer::new(Space::Generic, offset.into(), bytes) })
}

/// As the constant folder has it, except that `F32` arithmetic makes only one NaN.
#[inline(always)]
fn on_gpu(op: &Op, from: Kind, to: Kind, args: [u64; 3]) -> Option<u64> {
    let bits = evaluate_lane(op, from, to, args)?;
    let moves_bits = match op {
        Op::Binary(op) => op.is_bitwise() || matches!(op, BinaryOp::Min | BinaryOp::Max),
        _ => matches!(op, Op::Unary(UnaryOp::Negate | UnaryOp::Abs) | Op::Cast(Cast::Bits) | Op::Gpu(_)),
    };
    Some(if to == Kind::F32 && !moves_bits && to.read_float(bits).is_nan() { CANONICAL_NAN } else { bits })
}

/// The commonest ops each get a loop of their own, in which the compiler resolves the op.
fn lanewise(op: &Op, from: Kind, to: Kind) -> Lanewise {
    use {BinaryOp::*, Condition::*, Kind::*};
    macro_rules! specialised {
        ($($variant:ident $(($($inner:path),*))?: $from:ident -> $to:ident;)*) => {
            'found: {
                $(specialised!(@each 'found, $variant, $from, $to $($(, $inner)*)?);)*
                let op = op.clone();
                Lanewise::new(move |args| on_gpu(&op, from, to, args))
            }
        };
        (@each $found:lifetime, $variant:ident, $from:ident, $to:ident) => {
            specialised!(@one $found, Op::$variant, $from, $to)
        };
        (@each $found:lifetime, $variant:ident, $from:ident, $to:ident $(, $inner:path)+) => {
            $(specialised!(@one $found, Op::$variant($inner), $from, $to);)+
        };
        (@one $found:lifetime, $op:expr, $from:ident, $to:ident) => {
            if (op, from, to) == (&$op, $from, $to) {
                break $found Lanewise::new(|args| on_gpu(&$op, $from, $to, args));
            }
        };
    }
    let function = specialised! {
        Binary(Add, Subtract, Multiply, And, Or, Xor, Min, Max, MultiplyHighUnsigned): I32 -> I32;
        Binary(ShiftLeft, ShiftRightSigned, ShiftRightUnsigned, RotateLeft): I32 -> I32;
        Binary(Add, Multiply, And, ShiftLeft, ShiftRightUnsigned): I64 -> I64;
        Binary(Add, Subtract, Multiply, Min, Max): F32 -> F32;
        Binary(And, Or, Xor): Bool -> Bool;
        Unary(UnaryOp::Not): Bool -> Bool;
        Fma: F32 -> F32;
        Compare(Eq, Ne, Lt, Le, LtUnsigned): I32 -> Bool;
        Compare(Eq, Lt, LtUnsigned): I64 -> Bool;
        Compare(Eq, Ne, Lt, Le): F32 -> Bool;
        Cast(Cast::Signed, Cast::ZeroExtend): I32 -> I64;
        Cast(Cast::Signed): I64 -> I32;
        Cast(Cast::Bits): I32 -> F32;
        Cast(Cast::Bits): F32 -> I32;
    };
    match op {
        Op::Binary(And) => function.absorbing(0),
        Op::Binary(Or) => function.absorbing(to.truncate(u64::MAX)),
        _ => function,
    }
}
